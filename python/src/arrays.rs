//! Lends NumPy's memory to native code, and gives native code's results to NumPy. Neither is copied.
//!
//! An element type that NumPy lacks crosses as unsigned integers that hold its bits. A 4-bit one crosses packed, as one
//! axis of bytes.

use fusewright::graph::{DType, Dims, TensorType};
use fusewright::native::{Element, Input, Recycled, Slice, SliceMut};
use numpy::{
    PyArrayDescr, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyReadwriteArrayDyn,
    PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyMemoryError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

/// A smaller result is NumPy's own, which is quicker to make. A larger one is worth recycling.
const RECYCLED_BYTES: u64 = 64 << 10;

/// Evaluates `$body` with `$T` as the number that Rust reads an element type's array by.
macro_rules! with_number {
    ($dtype:expr, |$T:ident| $body:expr) => {
        with_number!($dtype, $T, $body, F32: f32, F64: f64, I8: i8, I16: i16, I32: i32, I64: i64, U32: u32, U64: u64)
    };
    ($dtype:expr, $T:ident, $body:expr, $($variant:ident: $rust:ty),*) => {
        match $dtype {
            $(DType::$variant => { type $T = $rust; $body })*
            dtype if dtype.bits() == 16 => { type $T = u16; $body }
            _ => { type $T = u8; $body }
        }
    };
}

/// The arrays that stand for tensors of one type.
pub struct Form {
    ty: TensorType,
    shape: Dims,
    descr: Py<PyArrayDescr>,
    /// For `bool` and `f16`, the unsigned integers through which Rust sees them.
    bits: Option<Py<PyArrayDescr>>,
}

/// An array that is borrowed for one call. NumPy's crate refuses a second borrow that would conflict with it.
pub trait Borrowed {
    fn lend(&mut self, dtype: DType) -> Option<Input<'_>>;
}

/// A result while it is written.
pub enum Draft<'py> {
    Small(Bound<'py, PyAny>, Box<dyn Borrowed + 'py>),
    Large(Recycled),
}

/// The owner of a large result's memory. When its last array is dropped, the memory waits for another call.
#[pyclass(frozen, module = "fusewright._core")]
struct Memory {
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyDict>,
    _bytes: Recycled,
}

impl Form {
    pub fn new(py: Python<'_>, ty: &TensorType) -> PyResult<Self> {
        let number = with_number!(ty.dtype, |T| numpy::dtype::<T>(py));
        let (descr, bits) = match ty.dtype {
            DType::Bool => (PyArrayDescr::new(py, "bool")?, Some(number.unbind())),
            DType::F16 => (PyArrayDescr::new(py, "float16")?, Some(number.unbind())),
            _ => (number, None),
        };
        let shape = if ty.dtype.bits() < 8 { Dims::from_slice(&[ty.bytes() as usize]) } else { ty.shape.clone() };
        Ok(Self { ty: ty.clone(), shape, descr: descr.unbind(), bits })
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// Borrows an array that has exactly this form, and lies aligned in row-major order.
    pub fn borrow<'py>(&self, value: &Bound<'py, PyAny>, to_write: bool) -> Option<Box<dyn Borrowed + 'py>> {
        let (py, array) = (value.py(), value.cast_exact::<PyUntypedArray>().ok()?);
        let is_laid_out = array.shape() == &self.shape[..] && array.is_c_contiguous() && array.is_aligned();
        if !is_laid_out || !array.dtype().is_equiv_to(self.descr.bind(py)) {
            return None;
        }
        self.borrow_numbers(&view(value.clone(), self.bits.as_ref()).ok()?, to_write)
    }

    fn borrow_numbers<'py>(&self, array: &Bound<'py, PyAny>, to_write: bool) -> Option<Box<dyn Borrowed + 'py>> {
        with_number!(self.ty.dtype, |T| {
            let array = array.cast::<PyArrayDyn<T>>().ok()?;
            Some(if to_write { Box::new(array.try_readwrite().ok()?) } else { Box::new(array.try_readonly().ok()?) })
        })
    }

    pub fn draft<'py>(&self, py: Python<'py>) -> PyResult<Draft<'py>> {
        let no_room = || PyMemoryError::new_err(format!("there is not enough memory for a result of {}", self.ty));
        if self.ty.bytes() >= RECYCLED_BYTES {
            return Ok(Draft::Large(Recycled::new(self.ty.bytes()).map_err(|_| no_room())?));
        }
        let array = with_number!(self.ty.dtype, |T| PyArrayDyn::<T>::zeros(py, &self.shape[..], false).into_any());
        let borrowed = self.borrow_numbers(&array, true).ok_or_else(no_room)?;
        Ok(Draft::Small(array, borrowed))
    }

    pub fn finish<'py>(&self, py: Python<'py>, draft: Draft<'py>) -> PyResult<Bound<'py, PyAny>> {
        static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match draft {
            Draft::Small(array, _) => view(array, self.bits.as_ref().map(|_| &self.descr)),
            Draft::Large(mut bytes) => {
                let interface = PyDict::new(py);
                interface.set_item(intern!(py, "version"), 3)?;
                interface.set_item(intern!(py, "shape"), PyTuple::new(py, &self.shape)?)?;
                interface.set_item(intern!(py, "typestr"), self.descr.getattr(py, intern!(py, "str"))?)?;
                interface.set_item(intern!(py, "data"), (bytes.as_mut_ptr().expose_provenance(), false))?;
                AS_ARRAY
                    .import(py, "numpy", "asarray")?
                    .call1((Memory { interface: interface.unbind(), _bytes: bytes },))
            }
        }
    }
}

impl Draft<'_> {
    pub fn lend(&mut self, dtype: DType) -> Option<SliceMut<'_>> {
        match self {
            Self::Large(bytes) => Some(SliceMut { dtype, bytes }),
            Self::Small(_, array) => match array.lend(dtype)? {
                Input::Update(slice) => Some(slice),
                Input::Read(_) => None,
            },
        }
    }
}

impl<T: Element + numpy::Element> Borrowed for PyReadonlyArrayDyn<'_, T> {
    fn lend(&mut self, dtype: DType) -> Option<Input<'_>> {
        Some(Input::Read(Slice { dtype, ..Slice::of(self.as_slice().ok()?) }))
    }
}

impl<T: Element + numpy::Element> Borrowed for PyReadwriteArrayDyn<'_, T> {
    fn lend(&mut self, dtype: DType) -> Option<Input<'_>> {
        Some(Input::Update(SliceMut { dtype, ..SliceMut::of(self.as_slice_mut().ok()?) }))
    }
}

/// The same memory with another element type of equal width, if one is given.
fn view<'py>(array: Bound<'py, PyAny>, descr: Option<&Py<PyArrayDescr>>) -> PyResult<Bound<'py, PyAny>> {
    descr.map_or_else(|| Ok(array.clone()), |descr| array.call_method1(intern!(array.py(), "view"), (descr,)))
}
