//! A model under construction.

use fusewright::graph;
use fusewright::{Argument, Diagnostic};
use indexmap::IndexMap;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyList, PyString, PyTuple};

use crate::error::Result;
use crate::model::Model;
use crate::tensors::Array;

/// Deeper than any tensor's rank. It stops at a list that holds itself.
const NESTING: usize = 32;

/// Empty once it is finished.
#[pyclass(module = "fusewright._core")]
pub struct Builder(Option<fusewright::Builder>);

/// A tensor of the model that one `Builder` builds.
#[pyclass(frozen, from_py_object, module = "fusewright")]
#[derive(Clone)]
pub struct Value {
    inner: fusewright::Value,
    ty: graph::TensorType,
}

/// An element type, by its name in the language, as an argument of a `Builder`'s call.
#[pyclass(frozen, module = "fusewright")]
pub struct DType(graph::DType);

#[pymethods]
impl Builder {
    #[new]
    fn new(name: &str) -> Self {
        Self(Some(fusewright::Builder::new(name)))
    }

    fn at(&mut self, node: &str) -> Result<()> {
        self.open()?.at(node);
        Ok(())
    }

    fn input(&mut self, name: &str, dtype: &DType, shape: Vec<usize>) -> Result<Value> {
        self.add(|builder| builder.input(name, dtype.0, &shape))
    }

    fn weight(&mut self, name: &str, dtype: &DType, shape: Vec<usize>) -> Result<Value> {
        self.add(|builder| builder.weight(name, dtype.0, &shape))
    }

    fn state(&mut self, name: &str, dtype: &DType, shape: Vec<usize>) -> Result<Value> {
        self.add(|builder| builder.state(name, dtype.0, &shape))
    }

    fn constant(&mut self, array: Array) -> Result<Value> {
        let tensor = array.0;
        self.add(|builder| builder.constant(tensor))
    }

    fn define(&mut self, file_name: &str, text: &str) -> Result<()> {
        Ok(self.open()?.define(file_name, text)?)
    }

    fn call(
        &mut self,
        name: &str,
        positional: Vec<Bound<'_, PyAny>>,
        keywords: IndexMap<String, Bound<'_, PyAny>>,
    ) -> PyResult<Vec<Value>> {
        let keywords = keywords.iter().map(|(keyword, value)| Ok(Argument::keyword(keyword, argument(value, 0)?)));
        let arguments = positional.iter().map(|value| argument(value, 0)).chain(keywords);
        Ok(self.call_all(name, arguments.collect::<PyResult<_>>()?)?)
    }

    fn assign(&mut self, state: &Value, next: &Value) -> Result<()> {
        Ok(self.open()?.assign(state.inner, next.inner)?)
    }

    fn finish(&mut self, outputs: Vec<Value>) -> Result<Model> {
        Ok(Model(self.0.take().ok_or_else(finished)?.finish(outputs.iter().map(|value| value.inner))?))
    }
}

impl Builder {
    fn open(&mut self) -> Result<&mut fusewright::Builder> {
        Ok(self.0.as_mut().ok_or_else(finished)?)
    }

    fn add(&mut self, step: impl FnOnce(&mut fusewright::Builder) -> Step) -> Result<Value> {
        let inner = step(self.open()?)?;
        self.typed(inner)
    }

    fn call_all(&mut self, name: &str, arguments: Vec<Argument>) -> Result<Vec<Value>> {
        self.open()?.call_all(name, arguments)?.into_iter().map(|inner| self.typed(inner)).collect()
    }

    fn typed(&mut self, inner: fusewright::Value) -> Result<Value> {
        Ok(Value { inner, ty: self.open()?.type_of(inner)?.clone() })
    }
}

#[pymethods]
impl Value {
    /// The name of its element type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.ty.dtype.into()
    }

    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.ty.shape)
    }

    fn __repr__(&self) -> String {
        format!("<fusewright.Value {}>", self.ty)
    }
}

#[pymethods]
impl DType {
    #[new]
    fn new(name: &str) -> Result<Self> {
        let unknown =
            |_| Diagnostic::new(format!("`{name}` is no element type")).help("use a name such as `f32` or `i8`");
        Ok(Self(name.parse().map_err(unknown)?))
    }

    fn __repr__(&self) -> String {
        format!("fusewright.DType('{}')", self.0)
    }
}

type Step = std::result::Result<fusewright::Value, fusewright::Error>;

fn finished() -> Diagnostic {
    Diagnostic::new("the builder is finished").help("start another")
}

fn argument(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Argument> {
    Ok(if let Ok(value) = object.cast::<Value>() {
        value.get().inner.into()
    } else if let Ok(dtype) = object.cast::<DType>() {
        dtype.get().0.into()
    } else if let Ok(flag) = object.cast::<PyBool>() {
        flag.is_true().into()
    } else if let Ok(number) = object.cast::<PyFloat>() {
        number.value().into()
    } else if let Ok(text) = object.cast::<PyString>() {
        (&*text.to_cow()?).into()
    } else if object.is_none() {
        None::<bool>.into()
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        if depth == NESTING {
            return Err(PyValueError::new_err(format!("lists nest deeper than the limit of {NESTING}")));
        }
        object.try_iter()?.map(|item| argument(&item?, depth + 1)).collect::<PyResult<_>>()?
    } else if object.hasattr("__index__")? {
        object.extract::<i64>()?.into()
    } else {
        return Err(PyTypeError::new_err(format!("a function cannot take a {}", object.get_type().name()?)));
    })
}
