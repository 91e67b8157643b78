//! Two reshapes, transposes, broadcasts or slices in a row are one.

use fusewright_graph::{Dims, Id, Op, SliceRange};

use super::no_ops::tight;
use super::rewriter::{Draft, Rewriter};

/// These ops compute nothing, so merging loses nothing even where the first has other users.
pub(super) fn merge(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let first = &rw.graph[*node.operands.first()?];
    let compose = |outer: &Dims, inner: &Dims| inner.iter().map(|&axis| outer[axis]).collect();
    let op = match (&first.op, node.op) {
        (Op::Reshape(_), Op::Reshape(_)) => node.op.clone(),
        (Op::Transpose(first), Op::Transpose(second)) => Op::Transpose(compose(first, second)),
        (Op::Broadcast { axes: first, .. }, Op::Broadcast { shape, axes: second }) => {
            Op::Broadcast { shape: shape.clone(), axes: compose(second, first) }
        }
        (Op::Slice(first), Op::Slice(second)) => Op::Slice(first.iter().zip(second).map(within).collect()),
        _ => return None,
    };
    rw.add(op, &[first.operands[0]])
}

fn within((first, second): (&SliceRange, &SliceRange)) -> SliceRange {
    tight(first.start + second.start * first.step, second.extent(), first.step * second.step)
}
