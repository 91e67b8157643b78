//! Tensors that are copied, as weights and constants are. They cross as little-endian, row-major bytes.

use std::path::PathBuf;

use fusewright::graph::{DType, Parameter, Storage, Tensor, TensorType};
use fusewright::tensors::{Arguments, Bound, TensorFile};
use fusewright::{Compiled, Model};
use indexmap::IndexMap;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Result;

/// A tensor that was given as an element type's name, a shape, and a buffer of the elements.
pub struct Array(pub Tensor);

/// Arrays by name, or a file of them.
enum Arrays {
    Held(IndexMap<String, Array>),
    File(PathBuf),
}

/// The inputs, the weights, and a seed for the rest.
pub struct Given(Option<Arrays>, Option<Arrays>, Option<u64>);

/// The declared type, the type in which NumPy can hold it, the shape, and the elements.
type Output = (&'static str, &'static str, Vec<usize>, Vec<u8>);

/// A run's results, and its warnings.
pub type Results = (Vec<Output>, Vec<String>);

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (dtype, shape, buffer): (String, Vec<usize>, PyBuffer<u8>) = value.extract()?;
        let mut bytes = Storage::zeroed(buffer.len_bytes() as u64)?;
        buffer.copy_to_slice(value.py(), &mut bytes)?;
        let tensor = dtype.parse().ok().and_then(|dtype| Tensor::from_storage(TensorType::new(dtype, &shape), bytes));
        tensor.map(Self).ok_or_else(|| PyValueError::new_err(format!("the bytes are not those of a {dtype}{shape:?}")))
    }
}

// A derived one would hide a lack of memory behind a `TypeError`.
impl FromPyObject<'_, '_> for Arrays {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyDict>() { value.extract().map(Self::Held) } else { value.extract().map(Self::File) }
    }
}

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        value.extract().map(|(inputs, weights, seed)| Self(inputs, weights, seed))
    }
}

impl Arrays {
    fn open(self, label: &str) -> Result<TensorFile> {
        match self {
            Self::File(path) => Ok(TensorFile::open(path)?),
            Self::Held(arrays) => {
                Ok(TensorFile::holding(label, arrays.into_iter().map(|(name, array)| (name, array.0))))
            }
        }
    }
}

impl Given {
    /// The interpreter's arguments, in their declared types.
    pub fn bind(self, model: &Model) -> Result<Bound> {
        Ok(self.arguments()?.bind(model)?)
    }

    /// Some of a compiled program's arguments, in their declared types.
    pub fn bind_for(self, compiled: &Compiled, is_wanted: impl Fn(&Parameter) -> bool) -> Result<Bound> {
        Ok(self.arguments()?.bind_for(compiled, is_wanted)?)
    }

    fn arguments(self) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        arguments.inputs = self.0.map(|arrays| arrays.open("the inputs")).transpose()?;
        arguments.weights = self.1.map(|arrays| arrays.open("the weights")).transpose()?;
        arguments.seed = self.2;
        Ok(arguments)
    }
}

/// Each output is copied here, again into Python's bytes, and then into an array. Two of the copies exist at once.
pub fn results(model: &Model, outputs: &[Tensor], warnings: Vec<String>) -> Result<Results> {
    let bytes = outputs.iter().map(|tensor| tensor.ty().with_dtype(held(tensor.ty().dtype)).bytes());
    model.check_room(bytes.fold(0, u64::saturating_add).saturating_mul(2))?;
    Ok((outputs.iter().map(output).collect(), warnings))
}

/// An array in a type that NumPy has.
#[pyfunction]
pub fn widen(array: Array) -> Output {
    output(&array.0)
}

fn output(tensor: &Tensor) -> Output {
    let TensorType { dtype, shape } = tensor.ty();
    (dtype.into(), held(*dtype).into(), shape.to_vec(), tensor.convert(held(*dtype)).to_le_bytes())
}

/// The type in which NumPy can hold a type's values.
fn held(dtype: DType) -> DType {
    let is_numpys = !matches!(dtype, DType::I4 | DType::U4 | DType::F4 | DType::F8 | DType::F8E5M2 | DType::BF16);
    if is_numpys { dtype } else { dtype.accumulator() }
}
