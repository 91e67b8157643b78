//! Everything that can go wrong. A message starts with `error`, names the cause, then the file, then the remedy.
//!
//! Whatever the input, a message is short and holds no control character from it. Most callers need only [`Error`]: the
//! other types here are what its variants hold.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub use fusewright_emit::EmitError;
use fusewright_graph::{DType, Role, RunError, Source, TensorType};
pub use fusewright_kernel::ExecuteError as KernelError;
pub use fusewright_lang::{Diagnostic, Label, SourceFile};
use fusewright_lang::{nearest, printable};
pub use fusewright_passes::{CompileError, Misfit, TooLarge};
pub use fusewright_runtime::NativeError;
pub use fusewright_schedule::RunError as ExecuteError;
pub use fusewright_targets::{ChipError, Fault as ChipFault, Place};

/// Why a request was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault at some place in a program.
    Program(#[from] Diagnostic),
    /// A step that a [`Builder`](crate::Builder) refused.
    #[non_exhaustive]
    Build {
        /// The caller's own [name](crate::Builder::at) for its node, which may be empty.
        node: String,
        /// What is wrong.
        cause: Box<Diagnostic>,
    },
    /// A fault in a chip's description.
    Chip(#[source] Box<ChipError>),
    /// A fault of a file as a whole.
    #[non_exhaustive]
    File {
        /// The file, as the user named it.
        path: PathBuf,
        /// What is wrong.
        fault: Box<Fault>,
    },
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("cannot read the file: {0}")]
    Read(io::Error),
    #[error("cannot write the file: {0}")]
    Write(io::Error),
    #[error("the file's format is unknown")]
    UnknownFormat { known: Vec<&'static str> },
    #[error("the file is {found}, not {wanted}")]
    WrongKind { found: &'static str, wanted: &'static str, remedy: &'static str },
    #[error("the program has no dim `{name}`")]
    FixedShapes { name: String },
    #[error(transparent)]
    Gradient(#[from] fusewright_graph::GradientError),
    #[error("there is no loss to differentiate: the first output {}", first.as_ref().map_or("is missing".to_owned(), |ty| format!("is {ty}, and must be floating-point")))]
    NoLoss { first: Option<fusewright_graph::TensorType> },
    #[error("`{option}` does not apply to this format")]
    NeedlessOption { option: &'static str, formats: &'static str },
    #[error("the file is not a valid {format} file: {cause}")]
    Malformed { format: &'static str, cause: String },
    #[error("cannot read the array `{name}`: {cause}")]
    DamagedArray { name: String, cause: io::Error },
    #[error("the array `{name}` has elements of type `{found}`, which cannot be read")]
    ElementType { name: String, found: String },
    #[error("no array is given for the {role} `{name}`, {ty}{}", nor(*others))]
    MissingArray { role: Role, name: String, ty: TensorType, others: usize, unused: Vec<String> },
    #[error("the weight `{name}` is in `{location}`, which is not beside the model")]
    MissingData { name: String, location: String },
    #[error("the model's external data `{location}` is outside its folder")]
    OutsideFolder { location: String },
    #[error("the array `{name}` has the shape {found:?}, but the program needs {expected:?}")]
    Shape { name: String, found: Vec<usize>, expected: Vec<usize> },
    #[error("the array `{name}` holds {value}, which {dtype} cannot")]
    OutOfRange { name: String, value: f64, dtype: DType },
    #[error("{problem}")]
    Row { line: usize, problem: String },
    #[error("every row is left out: {reasons}")]
    NoRows { reasons: String },
    #[error("no row names the chip `{target}`")]
    UnusedChip { target: String },
    #[error("{} (give a chip of your own with `--target`)", .0.fault)]
    UnknownChip(ChipError),
    #[error("the chip has no figure that may be fitted")]
    NothingToFit,
    #[error("no kernel has the name `{subject}`, or comes from there")]
    NoKernel { subject: String, remedy: String },
    #[error("{cause}{at}", cause = .0, at = .0.place().map(at).unwrap_or_default())]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Emit(#[from] EmitError),
    #[error("a program that is costed in other types cannot be emitted")]
    EmitRetyped,
    #[error("{found} tensors are given for the program's {expected} {what}")]
    TensorCount { what: &'static str, expected: usize, found: usize },
    #[error(transparent)]
    Interpret(#[from] RunError),
    #[error(transparent)]
    Execute(#[from] ExecuteError),
    #[error(transparent)]
    Native(#[from] NativeError),
    #[error("only native code, on one device, can {what}")]
    NotNative { what: &'static str },
    #[error("a table of measurements cannot say that the program was compiled with `{option}`")]
    Unrecorded { option: &'static str },
    #[error("a table of measurements must name the program's file, and it has none")]
    NoFile,
    #[error("there is no GPU to time it on: {reason}")]
    NoGpu { reason: String },
    #[error("{mismatch}, so no table may hold its times")]
    OtherGpu { mismatch: String },
    #[error("the emitted Triton failed: {reason}")]
    OnGpu { reason: String },
}

impl Error {
    /// The cause alone, in one line.
    pub(crate) fn cause(&self) -> String {
        let cause = match self {
            Self::Program(diagnostic) => diagnostic.message.clone(),
            Self::Build { cause, .. } => cause.message.clone(),
            Self::Chip(error) => error.fault.to_string(),
            Self::File { fault, .. } => fault.to_string(),
        };
        printable(&cause, 400)
    }

    /// The text to show, with ANSI colours or without.
    pub fn render(&self, colour: bool) -> String {
        const LONGEST: usize = 400;
        let title = |message: &str| Diagnostic::new(message).render(colour);
        match self {
            Self::Program(diagnostic) => diagnostic.render(colour),
            Self::Build { cause, .. } => cause.render(colour),
            Self::Chip(error) => {
                let place = error.place.as_ref().map(|place| format!("\n --> {place}"));
                title(&error.fault.to_string()) + &place.unwrap_or_default()
            }
            Self::File { path, fault } => {
                let (cause, path) = (title(&fault.to_string()), printable(&path.to_string_lossy(), LONGEST));
                let help = fault.remedy().map(|remedy| format!("\n  = help: {}", printable(&remedy, LONGEST)));
                let line = if let Fault::Row { line, .. } = **fault { format!(":{line}") } else { String::new() };
                let notes =
                    if let Fault::Compile(CompileError::Rule(refusal)) = &**fault { &refusal.tried[..] } else { &[] };
                let notes = notes
                    .iter()
                    .map(|note| format!("\n  = note: {}", printable(note, LONGEST)))
                    .collect::<Vec<_>>()
                    .concat();
                format!("{cause}\n --> {path}{line}{notes}{}", help.unwrap_or_default())
            }
        }
    }
}

impl From<ChipError> for Error {
    fn from(error: ChipError) -> Self {
        Self::Chip(Box::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl Fault {
    /// The error of having this fault in that file.
    pub(crate) fn at(self, path: impl AsRef<Path>) -> Error {
        Error::File { path: path.as_ref().to_owned(), fault: Box::new(self) }
    }

    fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::UnknownFormat { known } => format!("its name must end in .{}", known.join(" or .")),
            Self::WrongKind { remedy, .. } => (*remedy).to_owned(),
            Self::FixedShapes { .. } => "in this format every shape is fixed, so leave out `--dim`".to_owned(),
            Self::NeedlessOption { formats, .. } => format!("it is for {formats} files, so leave it out"),
            Self::Malformed { .. } | Self::DamagedArray { .. } => "check that it was saved or fetched whole".to_owned(),
            Self::ElementType { .. } => "save it as plain numbers, such as float32".to_owned(),
            Self::MissingArray { role, name, unused, .. } => how_to_supply(*role, name, unused),
            Self::MissingData { .. } => "put that file there, or use `--weights FILE` or `--random SEED`".to_owned(),
            Self::OutsideFolder { .. } => "copy the data itself into that folder, not a link to it".to_owned(),
            Self::Shape { found, expected, .. } if found.iter().rev().eq(expected) => "transpose the array".to_owned(),
            Self::Shape { .. } => "save it in that shape, or change the program's with `--dim`".to_owned(),
            Self::OutOfRange { .. } => "change the value, or declare a type that holds it".to_owned(),
            Self::NoRows { .. } => "check the rows' `target` against the chip's `name`, and any `--groups`".to_owned(),
            Self::UnusedChip { .. } => "make the chip's `name` and the rows' `target` the same".to_owned(),
            Self::NothingToFit => "give some a range, as in `{ value = 0.9, range = [0.6, 1] }`".to_owned(),
            Self::NoKernel { remedy, .. } => remedy.clone(),
            Self::Compile(CompileError::NothingToRetype(_)) => {
                "`fusewright check` lists their names; StableHLO has weights only with `--input-args`".to_owned()
            }
            Self::Compile(CompileError::UnknownRule { name, known }) => {
                let near = nearest(name, known.iter().map(String::as_str));
                near.map(|near| format!("did you mean `{near}`? ")).unwrap_or_default()
                    + "`fusewright rules` lists them"
            }
            Self::Compile(CompileError::Rule(refusal)) => {
                let place = refusal.place.as_ref().map(|place| format!(" (at {place})")).unwrap_or_default();
                format!("mend the rule{place}, or give it a guard that leaves this match out")
            }
            Self::Compile(CompileError::Unpinnable { misfit, .. }) => misfit.remedy(),
            Self::EmitRetyped | Self::Execute(ExecuteError::Retyped) => {
                "`--dtype` changes cost alone, so leave it out".to_owned()
            }
            Self::Native(cause) => cause.remedy()?,
            Self::NotNative { .. } => "compile it for this machine, with `-t host`".to_owned(),
            Self::NoGpu { .. } => "it needs a GPU, and PyTorch and Triton in `python3` or in the Python that \
                FUSEWRIGHT_PYTHON names; time this CPU with `-t host`"
                .to_owned(),
            Self::OtherGpu { .. } => {
                "give `-t` this GPU's chip, or a file with a `name` of its own, which may start from a `base`"
                    .to_owned()
            }
            Self::NoFile => "save the program in a file, and time that".to_owned(),
            Self::Unrecorded { .. } => "leave that option out, or put its change in a file".to_owned(),
            _ => return None,
        })
    }
}

fn how_to_supply(role: Role, name: &str, unused: &[String]) -> String {
    let option = if role == Role::Weight { "--weights" } else { "--inputs" };
    match (nearest(name, unused.iter().map(String::as_str)), unused) {
        (Some(near), _) => format!("rename the array `{near}` to `{name}`"),
        (None, []) => format!("give it with `{option} FILE`, or fill what is missing with `--random SEED`"),
        (None, _) => format!("name an array `{name}`; nothing takes `{}`", unused.join("`, `")),
    }
}

fn nor(others: usize) -> String {
    if others == 0 { String::new() } else { format!(", nor for {others} more") }
}

fn at(place: &Source) -> String {
    if place.as_str().is_empty() { String::new() } else { format!(" (at {})", place.as_str()) }
}
