//! Rules that reduce arithmetic on positions to iotas, which a kernel computes and whose masks it can skip.
//!
//! Before: `ids = cumsum(diff(concat([-1], iota)) != 1)`, and the mask `(key <= query) & (ids[key] == ids[query])`.
//! After: `key <= query`.

use fusewright_graph::{BinaryOp, Id, Op, Scalar, ScalarOp, TensorType};

use super::indices::holds;
use super::line::Line;
use super::rewriter::{Draft, Rewriter};

/// The name of [`settled`].
pub(crate) const SETTLE_INDICES: &str = "settle-indices";

/// A shorter constant is more likely a shape or a pair of bounds than a range of positions.
const SHORTEST_RANGE: usize = 16;

/// An op whose operands' bounds leave it one value, as they do `iota < 0`, is a splat.
pub(super) fn settled(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    if matches!(node.op, Op::Constant(_) | Op::Broadcast { .. } | Op::Barrier | Op::Copy) {
        return None;
    }
    let [low, high] = rw.indices.of(&rw.graph, node)?.bounds;
    (low == high).then(|| rw.splat(node.ty, Scalar::from_i64(low as i64, node.ty.dtype)))?
}

/// A running sum, a concatenation or a broadcast table whose elements lie on a line is a sum of iotas. A broadcast
/// vector of repeated positions is one digit of an iota.
pub(super) fn from_iotas(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    match (node.op, node.operands) {
        (Op::Cumulative { .. } | Op::Concatenate(_), _) => {
            let line = rw.indices.of(&rw.graph, node)?.line?;
            spelled(rw, &line, node.ty)
        }
        (Op::Broadcast { .. }, &[x]) if matches!(rw.graph[x].op, Op::Constant(_)) => {
            let ty = Some(rw.ty(x)).filter(|ty| ty.elements() >= SHORTEST_RANGE)?.clone();
            let line = rw.indices.get(x)?.line.clone()?;
            let x = spelled(rw, &line, &ty)?;
            rw.add(node.op.clone(), &[x])
        }
        (Op::Broadcast { .. }, &[x]) if matches!(rw.graph[x].op, Op::Reshape(_)) => {
            let x = digit(rw, x)?;
            rw.add(node.op.clone(), &[x])
        }
        _ => None,
    }
}

/// A vector that repeats or tiles positions, such as `0, 0, 1, 1`, in arithmetic on its own positions. As a reshape it
/// would cut its readers' axis in two.
fn digit(rw: &mut Rewriter, reshaped: Id) -> Option<Id> {
    let (ty, source) = (rw.ty(reshaped).clone(), rw.graph[reshaped].operands[0]);
    let line = rw.indices.get(source)?.line.clone().filter(|_| ty.shape.contains(&ty.elements()))?;
    let ((axis, step), shape) = (line.direction()?, &rw.ty(source).shape);
    let (extent, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let (count, vector) = (ty.elements(), TensorType::new(ty.dtype, &[ty.elements()][..]));
    if extent == count || !holds(ty.dtype, [0, count as i128]) {
        return None;
    }
    let wraps = (extent * inner < count).then_some((BinaryOp::Rem, extent as i128));
    let steps =
        [Some((BinaryOp::Div, inner as i128)), wraps, Some((BinaryOp::Mul, step)), Some((BinaryOp::Add, line.start))];
    let mut x = rw.add(Op::Iota { ty: vector.clone(), axis: 0 }, &[])?;
    for (op, by) in steps.into_iter().flatten() {
        let by = rw.splat(&vector, Scalar::from_i64(by as i64, ty.dtype))?;
        x = rw.add(Op::Map(ScalarOp::Binary(op)), &[x, by])?;
    }
    rw.reshape(x, &ty.shape)
}

/// Each iota has one axis, so that a reader computes it once for a row or a column.
fn spelled(rw: &mut Rewriter, line: &Line, ty: &TensorType) -> Option<Id> {
    let number = |value: i128| Scalar::from_i64(value as i64, ty.dtype);
    let mut sum = rw.splat(ty, number(line.start))?;
    for (axis, &step) in line.steps.iter().enumerate().filter(|(_, step)| **step != 0) {
        let own = TensorType::new(ty.dtype, &ty.shape[axis..=axis]);
        let (step, iota) = (rw.splat(&own, number(step))?, rw.add(Op::Iota { ty: own, axis: 0 }, &[])?);
        let term = rw.add(Op::Map(ScalarOp::Binary(BinaryOp::Mul)), &[iota, step])?;
        let term = rw.add(Op::Broadcast { shape: ty.shape.clone(), axes: [axis][..].into() }, &[term])?;
        sum = rw.add(Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[term, sum])?;
    }
    Some(sum)
}
