//! Memory that a caller lends to one call.

use fusewright_graph::{DType, Tensor};

/// Borrowed elements in row-major order, laid out as in a [`Tensor`].
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    /// The type of each element.
    pub dtype: DType,
    /// The elements.
    pub bytes: &'a [u8],
}

/// A [`Slice`] that a call writes.
#[derive(Debug)]
pub struct SliceMut<'a> {
    /// The type of each element.
    pub dtype: DType,
    /// The elements.
    pub bytes: &'a mut [u8],
}

/// The buffer of an input, or of state.
#[derive(Debug)]
pub enum Input<'a> {
    /// It is only read.
    Read(Slice<'a>),
    /// State that the call overwrites with its next value. The output that holds that value then takes no buffer.
    Update(SliceMut<'a>),
}

/// A type of Rust's that is also an element type. For any other, fill in a [`Slice`]'s fields.
pub trait Element: bytemuck::Pod {
    /// The element type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty: $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

impl<'a> Slice<'a> {
    /// Borrows some numbers.
    pub fn of<T: Element>(elements: &'a [T]) -> Self {
        Self { dtype: T::DTYPE, bytes: bytemuck::cast_slice(elements) }
    }
}

impl<'a> SliceMut<'a> {
    /// Borrows some numbers.
    pub fn of<T: Element>(elements: &'a mut [T]) -> Self {
        Self { dtype: T::DTYPE, bytes: bytemuck::cast_slice_mut(elements) }
    }

    /// The same elements, to read.
    pub fn as_slice(&self) -> Slice<'_> {
        Slice { dtype: self.dtype, bytes: self.bytes }
    }
}

impl<'a> Input<'a> {
    /// Numbers to read.
    pub fn read<T: Element>(elements: &'a [T]) -> Self {
        Self::Read(Slice::of(elements))
    }

    /// State to update in place.
    pub fn update<T: Element>(elements: &'a mut [T]) -> Self {
        Self::Update(SliceMut::of(elements))
    }

    /// The elements as they are before the call.
    pub fn as_slice(&self) -> Slice<'_> {
        match self {
            Self::Read(slice) => *slice,
            Self::Update(slice) => slice.as_slice(),
        }
    }
}

impl<'a> From<&'a Tensor> for Slice<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.ty().dtype, bytes: tensor.as_bytes() }
    }
}
