//! The 4-bit types, which neither Triton nor PyTorch has.
//!
//! Invariant: a 4-bit value is held as the same number in a [wider type](DType::holder). So an operation is that of the holder, and
//! its result is wrapped or rounded. Only a kernel's weights are [packed](super::kernel) two to a byte.

use fusewright_graph::{BinaryOp, DType, ScalarOp, UnaryOp};
use itertools::Itertools;

/// The functions that Triton and PyTorch name differently.
pub(super) struct Spelling {
    /// From floats to the bits of the nearest `f4`.
    pub encode: &'static str,
    /// From the low bits of bytes to the `f4` that they stand for.
    pub decode: &'static str,
    pub clamp: &'static str,
}

pub(super) fn is_nibble(dtype: DType) -> bool {
    dtype.bits() == 4
}

impl Spelling {
    /// An operation on `x`, of which the last has `dtype`, if it takes or gives 4 bits. `held` spells any other.
    pub fn expression(
        &self,
        op: ScalarOp,
        dtype: DType,
        x: &[String],
        held: impl Fn(ScalarOp, DType, &[String]) -> String,
    ) -> Option<String> {
        if !is_nibble(dtype) && !is_nibble(op.result(dtype)) {
            return None;
        }
        let own = dtype.holder();
        let converted = |x: &str, from, to| held(ScalarOp::Convert(to), from, &[x.to_owned()]);
        let as_float = |x: &str| converted(x, own, if dtype == DType::F64 { dtype } else { DType::F32 });
        let rounded = |x: String| format!("{}({}({x}))", self.decode, self.encode);
        let on_bits = |bits: String| held(op, own, &[&[bits], &x[1..]].concat());
        Some(match op {
            ScalarOp::Convert(to) | ScalarOp::Bitcast(to) if to == dtype => x[0].clone(),
            ScalarOp::Convert(DType::F4) => rounded(as_float(&x[0])),
            ScalarOp::Convert(to) if is_nibble(to) && dtype.is_float() => {
                let range = if to.is_signed() { "-8, 7" } else { "0, 15" };
                format!("{}({}, {range})", self.clamp, converted(&x[0], own, to.holder()))
            }
            ScalarOp::Bitcast(DType::F4) => format!("{}({})", self.decode, x[0]),
            ScalarOp::Bitcast(to) if dtype == DType::F4 => {
                wrapped(&converted(&format!("{}({})", self.encode, as_float(&x[0])), DType::U8, to.holder()), to)
            }
            ScalarOp::Convert(to) | ScalarOp::Bitcast(to) => wrapped(&converted(&x[0], own, to.holder()), to),
            ScalarOp::Compare(_) | ScalarOp::Select => held(op, own, x),
            _ if dtype == DType::F4 => rounded(held(op, DType::F32, &x.iter().map(|x| as_float(x)).collect_vec())),
            ScalarOp::Unary(UnaryOp::LeadingZeros) => format!("({} - 4)", on_bits(wrapped(&x[0], DType::U4))),
            ScalarOp::Unary(UnaryOp::PopCount) | ScalarOp::Binary(BinaryOp::ShiftRightLogical) => {
                wrapped(&on_bits(wrapped(&x[0], DType::U4)), dtype)
            }
            ScalarOp::Binary(BinaryOp::ShiftRightArithmetic) => wrapped(&on_bits(wrapped(&x[0], DType::I4)), dtype),
            _ => wrapped(&held(op, own, x), dtype),
        })
    }
}

/// The low bits of an integer as a number of this type, if the type has 4.
pub(super) fn wrapped(x: &str, dtype: DType) -> String {
    match dtype {
        DType::I4 => format!("((({x} & 15) ^ 8) - 8)"),
        DType::U4 => format!("({x} & 15)"),
        _ => x.to_owned(),
    }
}
