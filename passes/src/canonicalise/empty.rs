//! Rules that leave no op to compute or read an empty tensor.

use fusewright_graph::{Id, Op, Scalar, TensorType};
use itertools::Itertools;
use smallvec::SmallVec;

use super::rewriter::{Draft, Rewriter};

pub(super) fn empty_result(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    (node.ty.elements() == 0).then(|| rw.empty(node.ty))?
}

/// The ops here are all those that can make something of nothing.
pub(super) fn empty_operand(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    node.operands.iter().find(|&&x| rw.ty(x).elements() == 0)?;
    match node.op {
        Op::Reduce { reducer, .. } | Op::ReduceWindow { reducer, .. } => {
            rw.splat(node.ty, reducer.identity(node.ty.dtype))
        }
        Op::Dot(_) | Op::Conv(_) => rw.splat(node.ty, Scalar::ZERO),
        Op::Pad(_) => rw.repeat(node.operands[1], &node.ty.shape),
        Op::Concatenate(_) => rw.add(node.op.clone(), &filled(rw, node.operands)),
        Op::Scatter { .. } | Op::Update(_) => Some(node.operands[0]),
        _ => None,
    }
}

/// Adds a variadic op that has lost its empty results, as its regions have, and returns its results as they were.
pub(super) fn add_variadic(
    rw: &mut Rewriter,
    op: Op,
    operands: &[Id],
    types: &[TensorType],
) -> Option<SmallVec<[Id; 1]>> {
    if matches!(op, Op::ReduceWith { .. }) && rw.ty(operands[0]).elements() == 0 {
        return operands[types.len()..].iter().zip(types).map(|(&initial, ty)| rw.repeat(initial, &ty.shape)).collect();
    }
    let mut computed = Vec::new();
    for position in 0..types.iter().filter(|ty| ty.elements() > 0).count() {
        computed.push(match position {
            0 => rw.share(op.clone(), &filled(rw, operands))?,
            _ => rw.share(Op::Result(position), &computed[..1])?,
        });
    }
    let mut computed = computed.into_iter();
    types.iter().map(|ty| if ty.elements() == 0 { rw.empty(ty) } else { computed.next() }).collect()
}

fn filled(rw: &Rewriter, operands: &[Id]) -> Vec<Id> {
    operands.iter().copied().filter(|&x| rw.ty(x).elements() > 0).collect_vec()
}
