//! Why native code could not be built or called.

use std::io;

use fusewright_emit::EmitError;
use fusewright_graph::{DType, TensorType};

/// Why native code could not be built or called.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum NativeError {
    #[error(transparent)]
    Emit(#[from] EmitError),
    #[error("cannot start the C compiler `{command}`: {cause}")]
    NoCompiler { command: String, cause: io::Error },
    #[error("the C compiler `{command}` failed: {message}")]
    Compiler { command: String, message: String },
    #[error("cannot write the temporary files of native code: {0}")]
    Scratch(io::Error),
    #[error("cannot load the compiled code: {0}")]
    Load(String),
    #[error("FUSEWRIGHT_THREADS is `{0}`, and not a number of threads")]
    Threads(String),
    #[error("the program needs about {needed} bytes of memory, and this machine has {present} left for it")]
    TooLarge { needed: u64, present: u64 },
    #[error("there is not enough free memory to run the program")]
    OutOfMemory,
    #[error("a loop exceeds the limit on trips in one run")]
    Trips,
    #[error("the compiled code failed with the status {0}")]
    Status(i32),
    #[error("{found} buffers are given for the program's {expected} {what}")]
    Count { what: &'static str, expected: usize, found: usize },
    #[error("`{name}` must be {expected}, and its buffer holds {bytes} bytes of {dtype}")]
    Buffer { name: String, expected: Box<TensorType>, dtype: DType, bytes: usize },
    #[error("the buffer of `{name}` does not start at a multiple of an element's size")]
    Misaligned { name: String },
    #[error("the buffer of `{name}` holds a bool that is neither 0 nor 1")]
    NotBool { name: String },
    #[error("`{name}` is not state, so it cannot be updated in place")]
    NotState { name: String },
}

impl NativeError {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::NoCompiler { .. } => {
                "install gcc or clang (`apt install gcc`, `dnf install gcc` or `xcode-select --install`), or name one in CC"
                    .to_owned()
            }
            Self::Compiler { .. } => "check that CC names a gcc or a clang that can link against the C library".to_owned(),
            Self::Scratch(_) => "free some space, or name another folder in TMPDIR".to_owned(),
            Self::Load(_) => "check that CC builds for this machine, and that TMPDIR allows programs to run".to_owned(),
            Self::Threads(_) => format!("set it to between 1 and {}, or unset it to use all cores", crate::system::THREADS),
            Self::TooLarge { .. } | Self::OutOfMemory => "run it at a smaller size, with `--dim`".to_owned(),
            Self::Trips => "check that it ends".to_owned(),
            _ => return None,
        })
    }
}
