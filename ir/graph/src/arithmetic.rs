//! What each operation on single elements computes.
//!
//! Floats are computed in `f64` and rounded once, which is the correctly rounded result of `+ - * /` and `sqrt` in
//! every narrower type. Other functions come from `libm`, so they are the same on every platform.

use crate::{BinaryOp, CompareOp, DType, Reducer, Scalar, ScalarOp, UnaryOp};

impl ScalarOp {
    /// The result for `args`, of which the last is an element of `dtype`.
    ///
    /// # Panics
    /// If there are too few `args`. It may also if the operation does not [accept](Self::accepts) `dtype`.
    #[inline(always)]
    pub fn apply(self, dtype: DType, args: &[Scalar]) -> Scalar {
        let x = args[0];
        match self {
            Self::Unary(op) if dtype.is_float() => Scalar::from_f64(op.of_float(x.as_float()), dtype),
            Self::Unary(op) => Scalar::from_i64(op.of_integer(x, dtype), dtype),
            Self::Binary(op) if dtype.is_float() => {
                Scalar::from_f64(op.of_floats(x.as_float(), args[1].as_float()), dtype)
            }
            Self::Binary(op) => Scalar::from_i64(op.of_integers(x, args[1], dtype), dtype),
            Self::Compare(op) if dtype.is_float() => op.of(x.as_float(), args[1].as_float()),
            Self::Compare(op) => op.of(x.to_i128(dtype), args[1].to_i128(dtype)),
            Self::Select => args[if x == Scalar::ZERO { 2 } else { 1 }],
            Self::Convert(to) => x.convert(dtype, to),
            Self::Bitcast(to) => Scalar::from_bits(x.to_bits(dtype), to),
        }
    }
}

impl Reducer {
    /// The element of `dtype` that changes no other when combined with it.
    pub fn identity(self, dtype: DType) -> Scalar {
        let greatest = if dtype == DType::F8 { 448.0 } else { f64::INFINITY };
        match self {
            Self::Sum => Scalar::ZERO,
            Self::Product => Scalar::from_i64(1, dtype),
            Self::Max if dtype == DType::Bool => Scalar::ZERO,
            // Of the types without an infinity, all but `f8` saturate.
            Self::Max => Scalar::from_f64(-greatest, dtype),
            Self::Min => Scalar::from_f64(greatest, dtype),
        }
    }
}

impl UnaryOp {
    #[inline(always)]
    fn of_float(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => x,
            Self::Sign => x.signum(),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_ties_even(),
            Self::Sqrt => x.sqrt(),
            Self::Rsqrt => x.sqrt().recip(),
            Self::Cbrt => libm::cbrt(x),
            Self::Exp => libm::exp(x),
            Self::Expm1 => libm::expm1(x),
            Self::Log => libm::log(x),
            Self::Log1p => libm::log1p(x),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tan => libm::tan(x),
            Self::Tanh => libm::tanh(x),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::Not | Self::PopCount | Self::LeadingZeros => unreachable!("`{self}` is not defined for floats"),
        }
    }

    /// The result, not yet wrapped to `dtype`.
    fn of_integer(self, x: Scalar, dtype: DType) -> i64 {
        match self {
            Self::Neg => x.as_int().wrapping_neg(),
            Self::Abs => x.to_i128(dtype).abs() as i64,
            Self::Sign => x.to_i128(dtype).signum() as i64,
            Self::Not if dtype == DType::Bool => x.as_int() ^ 1,
            Self::Not => !x.as_int(),
            Self::PopCount => x.to_bits(dtype).count_ones().into(),
            Self::LeadingZeros => (x.to_bits(dtype).leading_zeros() + dtype.bits() - u64::BITS).into(),
            _ => unreachable!("`{self}` is not defined for integers"),
        }
    }
}

impl BinaryOp {
    #[inline(always)]
    fn of_floats(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => x / y,
            Self::Rem => x % y,
            Self::Pow => libm::pow(x, y),
            Self::Atan2 => libm::atan2(x, y),
            Self::Max | Self::Min if x.is_nan() || y.is_nan() => f64::NAN,
            // The total order puts -0 below 0, which keeps these two commutative.
            Self::Max => std::cmp::max_by(x, y, f64::total_cmp),
            Self::Min => std::cmp::min_by(x, y, f64::total_cmp),
            _ => unreachable!("`{self}` is not defined for floats"),
        }
    }

    /// The result, not yet wrapped to `dtype`.
    #[inline]
    fn of_integers(self, lhs: Scalar, rhs: Scalar, dtype: DType) -> i64 {
        let (x, y) = (lhs.to_i128(dtype), rhs.to_i128(dtype));
        // A shift by a negative amount, or by the width or more, shifts every bit out.
        let shift = || u32::try_from(y).map_or(dtype.bits(), |amount| amount.min(dtype.bits()));
        let exact = match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x.wrapping_mul(y),
            Self::Div => x.checked_div(y).unwrap_or(-1),
            Self::Rem => x.checked_rem(y).unwrap_or(x),
            Self::Pow => integer_power(x, y),
            Self::Max => x.max(y),
            Self::Min => x.min(y),
            Self::And => x & y,
            Self::Or => x | y,
            Self::Xor => x ^ y,
            Self::ShiftLeft => x << shift(),
            Self::ShiftRightLogical => i128::from(lhs.to_bits(dtype)) >> shift(),
            Self::ShiftRightArithmetic => {
                let above = i128::BITS - dtype.bits();
                x << above >> above >> shift()
            }
            Self::Atan2 => unreachable!("`{self}` is not defined for integers"),
        };
        exact as i64
    }
}

impl CompareOp {
    #[inline(always)]
    fn of<T: PartialOrd>(self, x: T, y: T) -> Scalar {
        let holds = match self {
            Self::Eq => x == y,
            Self::Ne => x != y,
            Self::Lt => x < y,
            Self::Le => x <= y,
            Self::Gt => x > y,
            Self::Ge => x >= y,
        };
        Scalar::int(holds.into())
    }
}

/// A wrapping power. A negative exponent truncates the reciprocal, which leaves nothing unless the base is 1 or -1.
fn integer_power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    (0..u64::BITS).rfold(1, |power: i128, bit| {
        let factor = if exponent >> bit & 1 == 1 { base } else { 1 };
        power.wrapping_mul(power).wrapping_mul(factor)
    })
}
