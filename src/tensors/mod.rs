//! Tensors in files, and how they become a model's arguments.
//!
//! An array is read only if the model needs it, and only once its shape is known to be right. So a file costs no
//! more memory than the model's arguments do, whatever it claims to hold.

mod arguments;
mod memory;
mod npz;
mod random;
mod safetensors;
mod stored;

use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use fusewright_graph::{DType, Op, Storage, Tensor, TensorType, evaluate};
use fusewright_runtime::check_memory;
use indexmap::IndexSet;

pub use self::arguments::{Arguments, Bound};
use crate::file::{self, Content, Input, Kind, Wanted};
use crate::{Fault, Result};

/// A format of files of named arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// NumPy's. It lacks `bf16` and the narrower floats, which are written as `f32`.
    Npz,
    /// Hugging Face's.
    Safetensors,
}

/// An open file of named arrays.
pub struct TensorFile {
    path: PathBuf,
    names: IndexSet<String>,
    archive: Box<dyn Archive>,
}

impl Format {
    /// The format that a file's extension names.
    pub fn of(path: &Path) -> Result<Self> {
        file::by_extension(path, &[("npz", Self::Npz), ("safetensors", Self::Safetensors)])
    }

    /// The content of a file of these arrays. A type that the format lacks is widened, which changes no value.
    pub fn encode(self, arrays: &[(String, Tensor)]) -> io::Result<Vec<u8>> {
        let mut content = io::Cursor::new(Vec::new());
        self.write(arrays, &mut content).map(|()| content.into_inner())
    }

    /// Writes that content, and holds no copy of any array.
    pub fn write(self, arrays: &[(String, Tensor)], file: impl Write + Seek) -> io::Result<()> {
        match self {
            Self::Npz => npz::write(arrays, file),
            Self::Safetensors => safetensors::write(arrays, file),
        }
    }
}

impl TensorFile {
    /// Opens a file, a pipe, or standard input as `-`, and reads its index. The content shows the format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::of(path.as_ref(), Input::open(path.as_ref())?)
    }

    /// Opens a regular file that is no input of the command.
    #[cfg(feature = "cli")]
    pub(crate) fn peek(path: &Path) -> Option<Self> {
        Self::of(path, std::fs::File::open(path).and_then(Input::of).ok()?).ok()
    }

    fn of(path: &Path, Input { kind, content }: Input) -> Result<Self> {
        let wanted = Wanted("a file of named arrays", &[Kind::Npz, Kind::Safetensors, Kind::Binary]);
        let archive = wanted.read(path, kind, || {
            let format = match kind {
                Some(Kind::Npz) => Format::Npz,
                Some(Kind::Safetensors) => Format::Safetensors,
                _ => Format::of(path)?,
            };
            let (format, open): (_, Opener) = match format {
                Format::Npz => (".npz", npz::open),
                Format::Safetensors => (".safetensors", safetensors::open),
            };
            open(content).map_err(|cause| Fault::Malformed { format, cause: cause.to_string() }.at(path))
        })?;
        Ok(Self { path: path.to_owned(), names: archive.names().into_iter().collect(), archive })
    }

    /// Arrays in memory, which stand for a file of this name.
    pub fn holding(name: &str, arrays: impl IntoIterator<Item = (String, Tensor)>) -> Self {
        let archive = Box::new(memory::Memory(arrays.into_iter().collect()));
        Self { path: name.into(), names: archive.names().into_iter().collect(), archive }
    }

    /// The names of the arrays.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// An array that must have this shape, in the element type in which it is stored.
    pub fn read(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        self.read_either(name, shape, None)
    }

    fn read_either(&mut self, name: &str, shape: &[usize], other: Option<&[usize]>) -> Result<Tensor> {
        let array = self.archive.array(name).map_err(|fault| fault.at(&self.path))?;
        let found = match &array {
            Array::Held(tensor) => &tensor.ty().shape[..],
            Array::Unread(array) => &array.ty.shape[..],
        };
        if found != shape && Some(found) != other {
            let (found, expected) = (found.to_vec(), shape.to_vec());
            return Err(Fault::Shape { name: name.to_owned(), found, expected }.at(&self.path));
        }
        match array {
            Array::Held(tensor) => Ok(tensor),
            Array::Unread(array) => {
                check_memory(array.needed_bytes()).map_err(|cause| Fault::from(cause).at(&self.path))?;
                array.read().map_err(|cause| damaged(name, cause).at(&self.path))
            }
        }
    }
}

type Opener = fn(Box<dyn Content>) -> io::Result<Box<dyn Archive>>;

/// What a format provides.
trait Archive {
    fn names(&self) -> Vec<String>;
    fn array(&mut self, name: &str) -> Result<Array<'_>, Fault>;
}

enum Array<'a> {
    Held(Tensor),
    Unread(Unread<'a>),
}

/// An array whose header has been read, and whose elements have not.
struct Unread<'a> {
    ty: TensorType,
    is_big_endian: bool,
    is_column_major: bool,
    data: Box<dyn Read + 'a>,
}

impl Unread<'_> {
    /// A transposition holds both orders, in the interpreter's 8 bytes an element and at their own width.
    fn needed_bytes(&self) -> u64 {
        let (packed, wide) = (self.ty.bytes(), self.ty.with_dtype(DType::F64).bytes());
        if self.is_column_major { packed.saturating_add(wide).saturating_mul(2) } else { packed }
    }

    fn read(self) -> io::Result<Tensor> {
        let Self { mut ty, is_big_endian, is_column_major, mut data } = self;
        let misfit = || io::Error::other("its data does not fill its shape");
        let mut bytes = Storage::zeroed(ty.bytes())?;
        match data.read_exact(&mut bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Err(misfit()),
            outcome => outcome?,
        }
        // Asking for a byte too many reaches the end, where a checksum is verified.
        if data.read(&mut [0])? > 0 {
            return Err(misfit());
        }
        if is_big_endian {
            bytes.chunks_mut(ty.dtype.bytes(1) as usize).for_each(<[u8]>::reverse);
        }
        if is_column_major {
            ty.shape.reverse();
        }
        let reversal = Op::Transpose((0..ty.rank()).rev().collect());
        let stored = Tensor::from_storage(ty, bytes).ok_or_else(misfit)?;
        if is_column_major {
            Ok(evaluate(&reversal, &[&stored]).map_err(io::Error::other)?.swap_remove(0))
        } else {
            Ok(stored)
        }
    }
}

fn damaged(name: &str, cause: impl Into<io::Error>) -> Fault {
    Fault::DamagedArray { name: name.to_owned(), cause: cause.into() }
}

/// The type in which a format stores a tensor, and its code. A type without one becomes its accumulator, which holds it.
fn stored<Code: Copy>(tensor: &Tensor, codes: &[(DType, Code)]) -> (DType, Code) {
    let dtype = tensor.ty().dtype;
    let row = [dtype, dtype.accumulator()].into_iter().find_map(|dtype| codes.iter().find(|row| row.0 == dtype));
    *row.expect("every format has the types of 32 bits and more")
}

/// Writes a tensor's elements in the type in which they are [`stored`].
fn write_elements(tensor: &Tensor, dtype: DType, mut file: impl Write) -> io::Result<()> {
    let own = tensor.ty().dtype;
    if own == dtype {
        return file.write_all(tensor.as_bytes());
    }
    let (mut file, width) = (BufWriter::new(&mut file), dtype.bytes(1) as usize);
    tensor.iter().try_for_each(|it| file.write_all(&it.convert(own, dtype).to_bits(dtype).to_le_bytes()[..width]))?;
    file.flush()
}
