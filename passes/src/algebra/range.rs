//! How far from 1 a value's magnitude may lie, which decides whether a rule may make a new product of two values.
//!
//! A compilation sees no weight, so it relies on the contract of relaxed numerics: a factor lies within `1e±15`. Two
//! such factors fit in `bf16` and `f32`, three do not, and in `f16` not even one is sure to.

use fusewright_graph::{BinaryOp, DType, Op, ScalarOp};

use crate::canonicalise::Known;

/// A constant of more elements is a weight in all but name.
const SCANNED: usize = 4096;

/// A bound on `|log2 |x||` over the elements that are not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Range(u16);

impl Range {
    /// What the contract allows a factor: 2^50 is just above 1e15.
    const FACTOR: Self = Self(50);

    /// The normal numbers of a float of 16 bits or more. Any other type counts as holding none.
    pub fn of_type(dtype: DType) -> Self {
        Self(match dtype {
            DType::F16 => 14,
            DType::BF16 | DType::F32 => 126,
            DType::F64 => 1022,
            _ => 0,
        })
    }

    /// That of an op's result. With no operands given, the op is read as a factor, unless it is a constant.
    pub fn of_result(op: &Op, known: Known, operands: impl IntoIterator<Item = Self>) -> Self {
        let exponents = operands.into_iter().map(|operand| operand.0);
        let exponent = match op {
            // The cast saturates at an infinity.
            Op::Constant(tensor) if tensor.ty().elements() <= SCANNED => {
                tensor.to_f64().into_iter().filter(|&x| x != 0.0).map(|x| x.abs().log2().abs().ceil() as u16).max()
            }
            _ if known == Known::AtRun => None,
            Op::Map(ScalarOp::Binary(BinaryOp::Mul | BinaryOp::Div)) | Op::Dot(_) | Op::Conv(_) => {
                exponents.reduce(u16::saturating_add)
            }
            _ => exponents.max(),
        };
        exponent.map_or(Self::FACTOR, Self)
    }
}
