//! Rules that compute what is already known, but never a constant larger than those it comes from.

use fusewright_graph::{BinaryOp, DType, Id, Op, Reducer, Scalar, ScalarOp, Tensor, evaluate};
use itertools::Itertools;

use super::rewriter::{Draft, Rewriter};

/// The most elements that folding spends on a splat, or on an op whose work outgrows its operands.
const SMALL: usize = 4096;

/// A constant or an iota whose elements are all equal is a splat.
pub(super) fn uniform(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let value = match node.op {
        Op::Constant(tensor) => tensor.iter().all_equal_value().ok()?,
        Op::Iota { ty, axis } if ty.shape[*axis] == 1 => Scalar::ZERO,
        _ => return None,
    };
    rw.splat(node.ty, value)
}

/// An extreme or a sum of a splat of any size. In `f64` there is no wider type in which the sum is a product.
pub(super) fn reduced_splat(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Reduce { reducer, .. }, &[x]) = (node.op, node.operands) else { return None };
    let (value, dtype) = (rw.splat_value(x)?, node.ty.dtype);
    let terms = (rw.ty(x).elements() / node.ty.elements()) as i64;
    let total = match reducer {
        Reducer::Max | Reducer::Min => value,
        Reducer::Sum if dtype != DType::F64 => {
            let wide = if dtype.is_float() { DType::F64 } else { DType::I64 };
            ScalarOp::Binary(BinaryOp::Mul).apply(wide, &[value, Scalar::from_i64(terms, wide)]).convert(wide, dtype)
        }
        _ => return None,
    };
    rw.splat(node.ty, total)
}

/// Evaluates an op on constants. Masks, broadcasts and widening casts stay symbolic, since a kernel computes them
/// for less than it would pay to load them.
pub(super) fn fold(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    if node.operands.is_empty() || matches!(node.op, Op::Broadcast { .. } | Op::Barrier | Op::Copy | Op::Collective(_))
    {
        return None;
    }
    let stored = |&x: &Id| match &rw.graph[rw.repeated(x).unwrap_or(x)].op {
        Op::Constant(tensor) => Some(tensor),
        _ => None,
    };
    let inputs: Vec<&Tensor> = node.operands.iter().unique().map(stored).collect::<Option<_>>()?;
    let room = match node.op {
        Op::Dot(_) | Op::Conv(_) | Op::ReduceWindow { .. } => SMALL,
        _ => inputs.iter().map(|tensor| tensor.ty().elements()).sum::<usize>().max(SMALL),
    };
    if node.operands.iter().map(|&x| rw.ty(x)).chain([node.ty]).any(|ty| ty.elements() > room) {
        return None;
    }
    let value = |x: &Id| rw.splat_value(*x).map(|it| Tensor::splat(rw.ty(*x).clone(), it)).or(stored(x).cloned());
    let values: Vec<Tensor> = node.operands.iter().map(value).collect::<Option<_>>()?;
    let result = evaluate(node.op, &values.iter().collect_vec()).ok()?.swap_remove(0);
    let no_larger = node.ty.bytes() <= inputs.iter().map(|tensor| tensor.ty().bytes()).sum();
    (no_larger || result.iter().all_equal()).then(|| rw.add(Op::Constant(result), &[]))?
}
