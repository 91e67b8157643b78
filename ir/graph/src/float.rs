//! Binary floating-point formats narrower than `f64`.
//!
//! A value is rounded once, straight from `f64`, to nearest with ties to even. Overflow follows XLA and `ml_dtypes`.

use crate::DType;

/// A sign bit, an exponent and a mantissa, with subnormals.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    exponent: u32,
    mantissa: u32,
    specials: Specials,
}

/// What the largest exponent encodes.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    InfinityAndNan,
    /// Numbers, but for a mantissa of all ones.
    Nan,
    None,
}

const F64_MANTISSA: u32 = 52;
const F64_BIAS: i32 = 1023;

/// The value of the floating-point type `dtype` that is nearest to `value`.
#[inline]
pub(crate) fn round(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F64 => value,
        DType::F32 => f64::from(value as f32),
        _ => Format::of(dtype).map_or(value, |format| format.round(value)),
    }
}

/// An `f64` that rounds to every narrower format as `magnitude` itself would: the bits that do not fit are
/// gathered in its last bit, so that they still break a tie.
pub(crate) fn round_to_odd(magnitude: u64) -> f64 {
    let excess = (u64::BITS - magnitude.leading_zeros()).saturating_sub(F64_MANTISSA + 1);
    let kept = magnitude >> excess << excess;
    (kept | u64::from(kept != magnitude) << excess) as f64
}

impl Format {
    /// The format of a float narrower than `f64`.
    pub(crate) fn of(dtype: DType) -> Option<Self> {
        let (exponent, mantissa, specials) = match dtype {
            DType::F4 => (2, 1, Specials::None),
            DType::F8 => (4, 3, Specials::Nan),
            DType::F8E5M2 => (5, 2, Specials::InfinityAndNan),
            DType::F16 => (5, 10, Specials::InfinityAndNan),
            DType::BF16 => (8, 7, Specials::InfinityAndNan),
            DType::F32 => (8, 23, Specials::InfinityAndNan),
            _ => return None,
        };
        Some(Self { exponent, mantissa, specials })
    }

    /// The bits of a value that the format holds exactly. A NaN keeps the top of its payload.
    pub(crate) fn encode(self, value: f64) -> u64 {
        let magnitude = if value.is_finite() {
            let exponent = self.exponent_of(value);
            let significand = (value.abs() * power_of_two(self.mantissa as i32 - exponent)) as u64;
            // A normal number's leading one carries into the exponent.
            (((exponent - self.least_exponent()) as u64) << self.mantissa) + significand
        } else if self.specials == Specials::Nan {
            self.sign_bit() - 1
        } else {
            let payload = value.to_bits() >> (F64_MANTISSA - self.mantissa) & self.mantissa_mask();
            self.largest_code() + 1 + payload.max(value.is_nan().into())
        };
        magnitude | if value.is_sign_negative() { self.sign_bit() } else { 0 }
    }

    /// The value of the low bits of `bits`.
    pub(crate) fn decode(self, bits: u64) -> f64 {
        let code = bits & (self.sign_bit() - 1);
        let (field, fraction) = (code >> self.mantissa, code & self.mantissa_mask());
        let magnitude = if code > self.largest_code() {
            f64::from_bits(f64::INFINITY.to_bits() | fraction << (F64_MANTISSA - self.mantissa))
        } else {
            let significand = fraction | field.min(1) << self.mantissa;
            let exponent = self.least_exponent() + field.saturating_sub(1) as i32;
            significand as f64 * power_of_two(exponent - self.mantissa as i32)
        };
        if bits & self.sign_bit() == 0 { magnitude } else { -magnitude }
    }

    fn round(self, value: f64) -> f64 {
        if value.is_nan() {
            return if self.specials == Specials::None { -0.0 } else { value };
        }
        let spacing = power_of_two(self.exponent_of(value) - self.mantissa as i32);
        let rounded = (value / spacing).round_ties_even() * spacing;
        let largest = self.decode(self.largest_code());
        match self.specials {
            _ if rounded.abs() <= largest => rounded,
            Specials::InfinityAndNan => f64::INFINITY.copysign(value),
            Specials::Nan => f64::NAN.copysign(value),
            Specials::None => largest.copysign(value),
        }
    }

    /// The exponent with which the format would write `value`. Subnormals share the least.
    fn exponent_of(self, value: f64) -> i32 {
        ((value.abs().to_bits() >> F64_MANTISSA) as i32 - F64_BIAS).max(self.least_exponent())
    }

    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    /// The bits of the largest finite value.
    fn largest_code(self) -> u64 {
        let special_codes = match self.specials {
            Specials::InfinityAndNan => 1 << self.mantissa,
            Specials::Nan => 1,
            Specials::None => 0,
        };
        self.sign_bit() - 1 - special_codes
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent + self.mantissa)
    }

    fn mantissa_mask(self) -> u64 {
        (1 << self.mantissa) - 1
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + F64_BIAS) as u64) << F64_MANTISSA)
}
