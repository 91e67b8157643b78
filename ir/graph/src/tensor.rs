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

    /// A tensor whose every element is `value`, which `ty` already holds exactly.
    pub fn splat(ty: TensorType, value: Scalar) -> Self {
        let elements = vec![value; ty.elements()];
        Self::new(ty, elements)
    }

    /// A tensor of these values, each converted to the element type.
    ///
    /// # Panics
    /// If their number is not the type's.
    pub fn from_f64(ty: TensorType, values: impl IntoIterator<Item = f64>) -> Self {
        let elements = values.into_iter().map(|value| Scalar::from_f64(value, ty.dtype)).collect();
        Self::new(ty, elements)
    }

    /// The tensor that [`to_le_bytes`](Self::to_le_bytes) stores as `bytes`, if they have the type's length.
    pub fn from_le_bytes(ty: TensorType, bytes: &[u8]) -> Option<Self> {
        if ty.bytes() != bytes.len() as u64 {
            return None;
        }
        let element = |bits| Scalar::from_bits(bits, ty.dtype);
        let elements = match ty.dtype.bits() as usize / 8 {
            0 => (0..ty.elements()).map(|i| element((bytes[i / 2] >> (i % 2 * 4)).into())).collect(),
            width => bytes.chunks(width).map(|word| element(join(word.iter().map(|&byte| byte.into()), 8))).collect(),
        };
        Some(Self::new(ty, elements))
    }

    /// Floats drawn evenly from `-scale..scale`, integers from `0..8`, or fair `bool`s.
    /// A seed gives the same tensor on every platform.
    pub fn random(ty: TensorType, seed: u64, scale: f64) -> Self {
        let (dtype, mut rng) = (ty.dtype, fastrand::Rng::with_seed(seed));
        let draw = move |_| match dtype {
            DType::Bool => rng.u8(..2).into(),
            _ if dtype.is_integer() => rng.u8(..8).into(),
            _ => scale * (rng.i64(..) as f64 / -(i64::MIN as f64)),
        };
        let values = (0..ty.elements()).map(draw);
        Self::from_f64(ty, values)
    }

    /// The tensor's type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> &[Scalar] {
        &self.elements
    }

    /// The nearest `f64` to each element.
    pub fn to_f64(&self) -> Vec<f64> {
        self.elements.iter().map(|element| element.to_f64(self.ty.dtype)).collect()
    }

    /// The elements, packed and little-endian. Of two 4-bit elements the first is the low half of their byte.
    pub fn to_le_bytes(&self) -> Vec<u8> {
        let bits = |element: &Scalar| element.to_bits(self.ty.dtype);
        match self.ty.dtype.bits() as usize / 8 {
            0 => self.elements.chunks(2).map(|pair| join(pair.iter().map(bits), 4) as u8).collect(),
            width => self.elements.iter().flat_map(|x| bits(x).to_le_bytes().into_iter().take(width)).collect(),
        }
    }

    /// Each element [converted](crate::ScalarOp::Convert) to `dtype`.
    pub fn convert(&self, dtype: DType) -> Self {
        if dtype == self.ty.dtype {
            return self.clone();
        }
        let elements = self.elements.iter().map(|element| element.convert(self.ty.dtype, dtype)).collect();
        Self::new(self.ty.with_dtype(dtype), elements)
    }

    /// The same elements, shared, in a shape that holds as many.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Self {
        Self { ty: TensorType::new(self.ty.dtype, shape), elements: Arc::clone(&self.elements) }
    }
}

/// The number that has these digits, least significant first.
fn join(digits: impl DoubleEndedIterator<Item = u64>, digit_bits: u32) -> u64 {
    digits.rfold(0, |number, digit| number << digit_bits | digit)
}
