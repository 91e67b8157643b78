//! One element of any type.

use crate::DType;
use crate::float::{self, Format};

/// One element, in 64 bits whatever its type, so that moving data needs no dispatch on the type.
///
/// A float is held as the `f64` of equal value; an integer or a `bool` as its value, sign- or zero-extended.
/// The type travels beside it. Equality compares bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scalar(u64);

impl Scalar {
    /// Zero, or false, in every type.
    pub const ZERO: Self = Self(0);

    /// A float, not yet rounded to any type.
    #[inline]
    pub fn float(value: f64) -> Self {
        Self(value.to_bits())
    }

    /// An integer, not yet wrapped to any type.
    #[inline]
    pub fn int(value: i64) -> Self {
        Self(value.cast_unsigned())
    }

    /// The value of an element of a floating-point type.
    #[inline]
    pub fn as_float(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// The value of an element of an integer type or `bool`. A `u64` gives its bits.
    #[inline]
    pub fn as_int(self) -> i64 {
        self.0.cast_signed()
    }

    /// The element of `dtype` that an `f64` [converts](crate::ScalarOp::Convert) to.
    #[inline]
    pub fn from_f64(value: f64, dtype: DType) -> Self {
        match dtype {
            _ if dtype.is_float() => Self::float(float::round(value, dtype)),
            DType::Bool => Self((value != 0.0).into()),
            _ => {
                let (least, greatest) = dtype.integer_range();
                Self((value as i128).clamp(least, greatest) as u64)
            }
        }
    }

    /// The element of `dtype` that an `i64` [converts](crate::ScalarOp::Convert) to.
    #[inline]
    pub fn from_i64(value: i64, dtype: DType) -> Self {
        Self::int(value).convert(DType::I64, dtype)
    }

    /// The element of `dtype` that is stored as the low bits of `bits`.
    #[inline]
    pub fn from_bits(bits: u64, dtype: DType) -> Self {
        let unused = u64::BITS - dtype.bits();
        match dtype {
            // The processor's own conversion would quieten a signalling NaN.
            DType::F32 if !f32::from_bits(bits as u32).is_nan() => Self::float(f32::from_bits(bits as u32).into()),
            DType::Bool => Self((bits << unused != 0).into()),
            _ if dtype.is_signed() => Self::int((bits << unused).cast_signed() >> unused),
            _ if dtype.is_unsigned() => Self(bits << unused >> unused),
            _ => Format::of(dtype).map_or(Self(bits), |format| Self::float(format.decode(bits))),
        }
    }

    /// The bits in which an element of `dtype` is stored, zero-extended.
    #[inline]
    pub fn to_bits(self, dtype: DType) -> u64 {
        if dtype == DType::F32 && !self.as_float().is_nan() {
            return (self.as_float() as f32).to_bits().into();
        }
        match Format::of(dtype) {
            Some(format) => format.encode(self.as_float()),
            None => self.0 & u64::MAX >> (u64::BITS - dtype.bits()),
        }
    }

    /// The `f64` nearest to an element of `dtype`.
    #[inline]
    pub fn to_f64(self, dtype: DType) -> f64 {
        match dtype {
            _ if dtype.is_float() => self.as_float(),
            DType::U64 => self.0 as f64,
            _ => self.as_int() as f64,
        }
    }

    /// An element of an integer type, as an index. A `u64` saturates.
    #[inline]
    #[doc(hidden)]
    pub fn to_position(self, dtype: DType) -> i64 {
        i64::try_from(self.to_i128(dtype)).unwrap_or(i64::MAX)
    }

    /// An element of `from`, [converted](crate::ScalarOp::Convert) to `to`.
    #[inline]
    pub fn convert(self, from: DType, to: DType) -> Self {
        match to {
            _ if from == to => self,
            _ if from.is_float() => Self::from_f64(self.as_float(), to),
            DType::Bool => Self((self.0 != 0).into()),
            DType::F64 => Self::float(self.to_f64(from)),
            _ if to.is_float() => {
                let value = self.to_i128(from);
                let magnitude = float::round_to_odd(value.unsigned_abs() as u64);
                Self::from_f64(if value < 0 { -magnitude } else { magnitude }, to)
            }
            _ => Self::from_bits(self.0, to),
        }
    }

    /// The value of an element of an integer type or `bool`.
    #[inline]
    pub(crate) fn to_i128(self, dtype: DType) -> i128 {
        if dtype == DType::U64 { self.0.into() } else { self.as_int().into() }
    }
}
