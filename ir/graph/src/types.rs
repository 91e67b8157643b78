//! Tensor types.

use std::fmt;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::DType;

/// A shape, a list of axes, or a permutation.
pub type Dims = SmallVec<[usize; 5]>;

/// An element type and a static shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// The type of each element.
    pub dtype: DType,
    /// The extent of each axis, outermost first.
    pub shape: Dims,
}

impl TensorType {
    /// A tensor type. The [limits](crate::limits) are checked when it enters a graph.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: Dims::from_slice(shape) }
    }

    /// The type of a tensor with no axes.
    pub fn scalar(dtype: DType) -> Self {
        Self::new(dtype, &[])
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |product, &extent| product.saturating_mul(extent))
    }

    /// The storage that the elements take, packed.
    pub fn bytes(&self) -> u64 {
        self.dtype.bytes(self.elements() as u64)
    }

    /// The same shape with another element type.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, shape: self.shape.clone() }
    }

    /// Its size with each element in its [holder](DType::holder).
    #[doc(hidden)]
    pub fn held_bytes(&self) -> u64 {
        self.with_dtype(self.dtype.holder()).bytes()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.dtype, self.shape.iter().format(", "))
    }
}
