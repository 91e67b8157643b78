//! One element of any type.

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
    pub fn float(value: f64) -> Self {
        Self(value.to_bits())
    }

    /// An integer, not yet wrapped to any type.
    pub fn int(value: i64) -> Self {
        Self(value.cast_unsigned())
    }

    /// The value of an element of a floating-point type.
    pub fn as_float(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// The value of an element of an integer type or `bool`. A `u64` gives its bits.
    pub fn as_int(self) -> i64 {
        self.0.cast_signed()
    }
}
