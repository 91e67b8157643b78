//! Element types.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the usual names")]
pub enum DType {
    Bool,
    I4,
    I8,
    I16,
    I32,
    I64,
    U4,
    U8,
    U16,
    U32,
    U64,
    /// E2M1: no infinity and no NaN.
    F4,
    /// E4M3FN: NaN but no infinity.
    F8,
    /// E5M2: the upper byte of an `f16`.
    F8E5M2,
    F16,
    BF16,
    F32,
    F64,
}

impl DType {
    /// The storage that one element takes.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::I4 | Self::U4 | Self::F4 => 4,
            Self::Bool | Self::I8 | Self::U8 | Self::F8 | Self::F8E5M2 => 8,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// The storage that `elements` packed elements take.
    pub fn bytes(self, elements: u64) -> u64 {
        elements.saturating_mul(self.bits().into()).div_ceil(8)
    }

    /// Whether packed elements can be read where `bytes` lie: at a multiple of an element's size.
    #[inline]
    pub fn is_aligned(self, bytes: &[u8]) -> bool {
        bytes.is_empty() || bytes.as_ptr().addr() & (self.bits().div_ceil(8) as usize - 1) == 0
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F4 | Self::F8 | Self::F8E5M2 | Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer type.
    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an unsigned integer type, which `bool` is not.
    #[inline]
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is an integer type, which `bool` is not.
    #[inline]
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The type in which sums and products of this type accumulate: at least 32 bits wide.
    pub fn accumulator(self) -> Self {
        match self {
            _ if self == Self::Bool || self.bits() >= 32 => self,
            _ if self.is_float() => Self::F32,
            _ if self.is_signed() => Self::I32,
            _ => Self::U32,
        }
    }

    /// The type that holds the same numbers in a language that has no 4-bit types.
    #[doc(hidden)]
    pub fn holder(self) -> Self {
        match self {
            Self::I4 => Self::I8,
            Self::U4 => Self::U8,
            Self::F4 => Self::F16,
            _ => self,
        }
    }

    /// The least and the greatest value of an integer type or `bool`.
    pub(crate) fn integer_range(self) -> (i128, i128) {
        let values = if self == Self::Bool { 2 } else { 1 << self.bits() };
        if self.is_signed() { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
    }
}
