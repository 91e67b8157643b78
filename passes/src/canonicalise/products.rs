//! A product of two widened operands takes them as they were, and sums them in the same type.
//!
//! Before: `x as f32 @ w as f32`, of `bf16`. After: `matmul(x, w, dtype=f32)`.
//!
//! Every term is the same, and matrix units are faster on the narrower type. Floats of 8 bits stay widened, since some
//! units sum those with fewer bits.

use fusewright_graph::{DType, Id, Op, ScalarOp};

use super::rewriter::{Draft, Rewriter};
use super::views::Views;

pub(super) fn narrow_operands(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Dot(_) | Op::Conv(_), &[left, right]) = (node.op, node.operands) else { return None };
    let narrow = |x: Id| {
        let (views, source) = Views::under(rw, x);
        let is_converted = matches!(rw.graph[source].op, Op::Map(ScalarOp::Convert(_)));
        (is_converted && rw.ty(x).dtype == node.ty.dtype).then(|| (views, rw.graph[source].operands[0]))
    };
    let (left, right) = (narrow(left)?, narrow(right)?);
    match (rw.ty(left.1).dtype, rw.ty(right.1).dtype, node.ty.dtype) {
        (DType::BF16, DType::BF16, DType::F32) | (DType::F16, DType::F16, DType::F32) => {}
        (DType::I8 | DType::U8, DType::I8 | DType::U8, DType::I32) => {}
        _ => return None,
    }
    let operands = [left.0.of(rw, left.1)?, right.0.of(rw, right.1)?];
    rw.add(node.op.clone(), &operands)
}
