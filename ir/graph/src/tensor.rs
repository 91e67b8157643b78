//! Tensors with values.

use std::sync::Arc;

use crate::{DType, Scalar, TensorType};

/// A tensor's elements in row-major order, each already rounded to its type. Cloning shares them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    ty: TensorType,
    elements: Arc<Vec<Scalar>>,
}

impl Tensor {
    /// A tensor of elements that `ty` already holds exactly.
    ///
    /// # Panics
    /// If their number is not the type's.
    pub fn new(ty: TensorType, elements: Vec<Scalar>) -> Self {
        assert_eq!(ty.elements(), elements.len(), "the elements must fill {ty}");
        Self { ty, elements: Arc::new(elements) }
    }

    /// A tensor with no axes.
    pub fn scalar(dtype: DType, value: Scalar) -> Self {
        Self::new(TensorType::scalar(dtype), vec![value])
    }

    /// The tensor's type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> &[Scalar] {
        &self.elements
    }
}
