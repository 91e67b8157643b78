//! Tensors cross as little-endian, row-major bytes, so the extension needs nothing of NumPy's.

use std::path::PathBuf;

use fusewright::graph::{DType, Role, Tensor, TensorType};
use fusewright::tensors::{Arguments, Bound, TensorFile};
use fusewright::{Diagnostic, Model};
use indexmap::IndexMap;
use itertools::Itertools;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::Result;

/// An element type's name, a shape, and the elements.
#[derive(FromPyObject)]
pub struct Array(String, Vec<usize>, PyBackedBytes);

/// Arrays by name, or a file of them.
#[derive(FromPyObject)]
enum Arrays {
    Held(IndexMap<String, Array>),
    File(PathBuf),
}

/// The inputs, the weights, and a seed for the rest.
#[derive(FromPyObject)]
pub struct Given(Option<Arrays>, Option<Arrays>, Option<u64>);

/// The declared type, the type in which NumPy can hold it, the shape, and the elements.
type Output = (&'static str, &'static str, Vec<usize>, Vec<u8>);

/// A run's results, and its warnings.
pub type Results = (Vec<Output>, Vec<String>);

impl Array {
    pub fn tensor(&self) -> Result<Tensor> {
        let Self(dtype, shape, bytes) = self;
        let tensor = dtype.parse().ok().and_then(|dtype| Tensor::from_le_bytes(TensorType::new(dtype, shape), bytes));
        Ok(tensor.ok_or_else(|| Diagnostic::new(format!("the bytes are not those of a {dtype}{shape:?}")))?)
    }
}

impl Arrays {
    fn open(self, label: &str) -> Result<TensorFile> {
        match self {
            Self::File(path) => Ok(TensorFile::open(path)?),
            Self::Held(arrays) => {
                let tensors = arrays.into_iter().map(|(name, array)| array.tensor().map(|tensor| (name, tensor)));
                tensors.process_results(|tensors| TensorFile::holding(label, tensors))
            }
        }
    }
}

impl Given {
    /// The arguments for the parameters of some roles, in their declared types.
    pub fn bind(self, model: &Model, is_wanted: fn(Role) -> bool) -> Result<Bound> {
        let mut arguments = Arguments::default();
        arguments.inputs = self.0.map(|arrays| arrays.open("the inputs")).transpose()?;
        arguments.weights = self.1.map(|arrays| arrays.open("the weights")).transpose()?;
        arguments.seed = self.2;
        Ok(arguments.bind_only(model, is_wanted)?)
    }
}

pub fn results(outputs: &[Tensor], warnings: Vec<String>) -> Results {
    let output = |tensor: &Tensor| {
        let TensorType { dtype, shape } = tensor.ty();
        let is_numpys = !matches!(dtype, DType::I4 | DType::U4 | DType::F4 | DType::F8 | DType::F8E5M2 | DType::BF16);
        let held = if is_numpys { *dtype } else { dtype.accumulator() };
        (dtype.into(), held.into(), shape.to_vec(), tensor.convert(held).to_le_bytes())
    };
    (outputs.iter().map(output).collect(), warnings)
}
