//! The form in which tensors are computed on.

use std::sync::Arc;

use crate::{DType, Scalar, Tensor, TensorType};

/// A tensor with a [`Scalar`] for each element, so that an op needs no code for each type. Cloning shares them.
///
/// Only the interpreter and the checking executor hold one, while they run.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Unpacked {
    ty: TensorType,
    elements: Arc<Vec<Scalar>>,
}

impl Unpacked {
    /// A tensor of elements that fill `ty`, and that it holds exactly.
    pub fn new(ty: TensorType, elements: Vec<Scalar>) -> Self {
        assert_eq!(ty.elements(), elements.len(), "the elements must fill {ty}");
        Self { ty, elements: Arc::new(elements) }
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> &[Scalar] {
        &self.elements
    }

    pub fn convert(&self, dtype: DType) -> Self {
        if dtype == self.ty.dtype {
            return self.clone();
        }
        let elements = self.elements.iter().map(|element| element.convert(self.ty.dtype, dtype)).collect();
        Self::new(self.ty.with_dtype(dtype), elements)
    }

    pub(super) fn of(tensor: &Tensor) -> Self {
        Self::new(tensor.ty().clone(), tensor.elements())
    }

    pub(super) fn pack(self) -> Tensor {
        Tensor::pack(self.ty, self.elements.iter().copied())
    }

    pub(super) fn scalar(dtype: DType, value: Scalar) -> Self {
        Self::new(TensorType::scalar(dtype), vec![value])
    }

    pub(super) fn splat(ty: TensorType, value: Scalar) -> Self {
        let elements = vec![value; ty.elements()];
        Self::new(ty, elements)
    }

    /// The same elements, shared, in a shape that holds as many.
    pub(super) fn reshaped(&self, shape: &[usize]) -> Self {
        Self { ty: TensorType::new(self.ty.dtype, shape), elements: Arc::clone(&self.elements) }
    }
}
