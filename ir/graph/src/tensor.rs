//! Tensors with values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::{DType, Scalar, Storage, TensorType};

/// A tensor's elements in row-major order, little-endian and each at its own width. Cloning shares them.
///
/// Of two 4-bit elements the first is the low half of their byte. Equality compares bits.
#[derive(Clone)]
pub struct Tensor {
    ty: TensorType,
    /// Each `bool` is 0 or 1, and a half byte that no element fills is 0, so equal elements have equal bytes.
    bytes: Arc<dyn Deref<Target = [u8]> + Send + Sync + RefUnwindSafe>,
}

impl Tensor {
    /// A tensor of elements that `ty` already holds exactly.
    ///
    /// # Panics
    /// If their number is not the type's.
    pub fn new(ty: TensorType, elements: Vec<Scalar>) -> Self {
        assert_eq!(ty.elements(), elements.len(), "the elements must fill {ty}");
        Self::pack(ty, elements.into_iter())
    }

    /// A tensor with no axes.
    pub fn scalar(dtype: DType, value: Scalar) -> Self {
        Self::splat(TensorType::scalar(dtype), value)
    }

    /// A tensor whose every element is `value`, which `ty` already holds exactly.
    pub fn splat(ty: TensorType, value: Scalar) -> Self {
        // New storage holds zeros already, and takes no memory until it is written.
        let count = if value == Scalar::ZERO { 0 } else { ty.elements() };
        Self::pack(ty, std::iter::repeat_n(value, count))
    }

    /// A tensor of these values, each converted to the element type.
    ///
    /// # Panics
    /// If their number is not the type's.
    pub fn from_f64(ty: TensorType, values: impl IntoIterator<Item = f64>) -> Self {
        let elements = values.into_iter().map(|value| Scalar::from_f64(value, ty.dtype)).collect();
        Self::new(ty, elements)
    }

    /// A copy of the elements that `bytes` store, if they have the type's length and there is memory for the copy.
    pub fn from_le_bytes(ty: TensorType, bytes: &[u8]) -> Option<Self> {
        Self::from_storage(ty, Storage::copy_of(bytes).ok()?)
    }

    /// The elements that `bytes` store, without a copy, if they have the type's length and start at a multiple of an
    /// element's size. A [`Storage`] always does.
    pub fn from_storage<S>(ty: TensorType, mut bytes: S) -> Option<Self>
    where
        S: DerefMut<Target = [u8]> + Send + Sync + RefUnwindSafe + 'static,
    {
        if ty.bytes() != bytes.len() as u64 || !ty.dtype.is_aligned(&bytes) {
            return None;
        }
        if ty.dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
        } else if let Some(last) = bytes.last_mut().filter(|_| ty.dtype.bits() == 4 && ty.elements() % 2 == 1) {
            *last &= 0xf;
        }
        Some(Self { ty, bytes: Arc::new(bytes) })
    }

    /// Floats drawn evenly from `-scale..scale`, integers from `0..8`, or fair `bool`s.
    /// A seed gives the same tensor on every platform.
    pub fn random(ty: TensorType, seed: u64, scale: f64) -> Self {
        Self::random_around(ty, seed, 0.0, scale)
    }

    /// The same, with `centre` added to each float.
    #[doc(hidden)]
    pub fn random_around(ty: TensorType, seed: u64, centre: f64, scale: f64) -> Self {
        let (dtype, mut rng) = (ty.dtype, fastrand::Rng::with_seed(seed));
        let draw = move |_| match dtype {
            DType::Bool => rng.u8(..2).into(),
            _ if dtype.is_integer() => rng.u8(..8).into(),
            _ => centre + scale * (rng.i64(..) as f64 / -(i64::MIN as f64)),
        };
        let elements = (0..ty.elements()).map(draw).map(|value| Scalar::from_f64(value, dtype));
        Self::pack(ty, elements)
    }

    /// The tensor's type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The element at a position in row-major order.
    ///
    /// # Panics
    /// If there is none.
    pub fn element(&self, position: usize) -> Scalar {
        assert!(position < self.ty.elements(), "{} has no element {position}", self.ty);
        read(self.as_bytes(), self.ty.dtype, position)
    }

    /// The elements in row-major order, each decoded as it is reached.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar> + Clone + '_ {
        let (bytes, dtype) = (self.as_bytes(), self.ty.dtype);
        (0..self.ty.elements()).map(move |position| read(bytes, dtype, position))
    }

    /// All the elements in row-major order, decoded to 8 bytes each.
    pub fn elements(&self) -> Vec<Scalar> {
        self.iter().collect()
    }

    /// The nearest `f64` to each element.
    pub fn to_f64(&self) -> Vec<f64> {
        self.iter().map(|element| element.to_f64(self.ty.dtype)).collect()
    }

    /// The elements as they are stored. They start at a multiple of an element's size.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A copy of [`as_bytes`](Self::as_bytes).
    pub fn to_le_bytes(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    /// Each element [converted](crate::ScalarOp::Convert) to `dtype`.
    pub fn convert(&self, dtype: DType) -> Self {
        if dtype == self.ty.dtype {
            return self.clone();
        }
        Self::pack(self.ty.with_dtype(dtype), self.iter().map(|element| element.convert(self.ty.dtype, dtype)))
    }

    /// The same elements, shared, in a shape that holds as many.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Self {
        Self { ty: TensorType::new(self.ty.dtype, shape), bytes: Arc::clone(&self.bytes) }
    }

    /// Stores the first elements, and leaves any others zero. Like a `Vec`, it aborts if memory runs out.
    pub(crate) fn pack(ty: TensorType, elements: impl Iterator<Item = Scalar>) -> Self {
        let Ok(mut storage) = Storage::zeroed(ty.bytes()) else {
            let size = ty.bytes().min(isize::MAX as u64) as usize;
            std::alloc::handle_alloc_error(std::alloc::Layout::from_size_align(size, 1).expect("the size is clamped"))
        };
        let (bytes, dtype) = (&mut storage[..], ty.dtype);
        let bits = elements.map(|element| element.to_bits(dtype));
        match dtype.bits() {
            4 => bits.enumerate().for_each(|(at, bits)| bytes[at / 2] |= (bits as u8) << (at % 2 * 4)),
            8 => write::<1>(bytes, bits),
            16 => write::<2>(bytes, bits),
            32 => write::<4>(bytes, bits),
            _ => write::<8>(bytes, bits),
        }
        Self { ty, bytes: Arc::new(storage) }
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && (Arc::ptr_eq(&self.bytes, &other.bytes) || self.as_bytes() == other.as_bytes())
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.ty, self.as_bytes()).hash(state);
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.ty)?;
        match self.ty.dtype {
            dtype if dtype.is_float() => f.debug_list().entries(self.iter().map(Scalar::as_float)).finish(),
            dtype => f.debug_list().entries(self.iter().map(|element| element.to_i128(dtype))).finish(),
        }
    }
}

#[inline]
fn read(bytes: &[u8], dtype: DType, position: usize) -> Scalar {
    let bits = match dtype.bits() {
        4 => (bytes[position / 2] >> (position % 2 * 4)).into(),
        8 => bytes[position].into(),
        16 => u16::from_le_bytes(bytes.as_chunks().0[position]).into(),
        32 => u32::from_le_bytes(bytes.as_chunks().0[position]).into(),
        _ => u64::from_le_bytes(bytes.as_chunks().0[position]),
    };
    Scalar::from_bits(bits, dtype)
}

fn write<const WIDTH: usize>(bytes: &mut [u8], elements: impl Iterator<Item = u64>) {
    for (word, bits) in bytes.as_chunks_mut::<WIDTH>().0.iter_mut().zip(elements) {
        word.copy_from_slice(&bits.to_le_bytes()[..WIDTH]);
    }
}
