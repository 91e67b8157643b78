//! Rules that broadcast as late, and from as little, as can be.

use fusewright_graph::{Dims, Id, Op};
use itertools::Itertools;

use super::rewriter::{Draft, Rewriter};

/// However copies of one scalar are rearranged, they are a broadcast of it.
pub(super) fn rearranged_scalar(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let scalar = rw.repeated(*node.operands.first()?)?;
    let nothing_else = match node.op {
        Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Reverse(_) | Op::Gather { .. } => true,
        Op::Concatenate(_) => node.operands.iter().all_equal(),
        Op::Pad(_) => node.operands[1] == scalar,
        _ => false,
    };
    nothing_else.then(|| rw.repeat(scalar, &node.ty.shape))?
}

/// `f(broadcast(x), broadcast(y))` is `broadcast(f(x, y))` over the axes along which some operand varies.
/// A row and a column vary along all of them between them, so their sum stays as it is.
pub(super) fn shrink_map(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let Op::Map(_) = node.op else { return None };
    let source = |&x: &Id| match &rw.graph[x].op {
        Op::Broadcast { axes, .. } => Some((rw.graph[x].operands[0], axes.clone())),
        _ => None,
    };
    let sources: Vec<(Id, Dims)> = node.operands.iter().map(source).collect::<Option<_>>()?;
    let mut extents = vec![None; node.ty.rank()];
    for (&axis, &extent) in sources.iter().flat_map(|(x, axes)| axes.iter().zip(&rw.ty(*x).shape)) {
        extents[axis] = extents[axis].max(Some(extent));
    }
    let kept: Dims = extents.iter().positions(Option::is_some).collect();
    let shape: Dims = extents.into_iter().flatten().collect();
    if shape.iter().product::<usize>() == node.ty.elements() {
        return None;
    }
    let widen = |(x, axes): &(Id, Dims)| {
        let axes = axes.iter().map(|axis| kept.partition_point(|before| before < axis)).collect();
        rw.add(Op::Broadcast { shape: shape.clone(), axes }, &[*x])
    };
    let operands: Vec<Id> = sources.iter().map(widen).collect::<Option<_>>()?;
    let smaller = rw.add(node.op.clone(), &operands)?;
    rw.add(Op::Broadcast { shape: node.ty.shape.clone(), axes: kept }, &[smaller])
}

/// A broadcast needs no reshape to add the axes of extent 1 that it then stretches.
pub(super) fn skip_unit_reshape(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let Op::Broadcast { shape, axes } = node.op else { return None };
    let reshaped = &rw.graph[node.operands[0]];
    let (Op::Reshape(extents), &[x]) = (&reshaped.op, &reshaped.operands[..]) else { return None };
    // Both shapes hold as many elements, so if one's extents lie in order among the other's, the rest are 1.
    let mut candidates = extents.iter().zip(axes);
    let place = |extent| candidates.find(|&(candidate, _)| candidate == extent).map(|(_, &axis)| axis);
    let axes = rw.ty(x).shape.iter().map(place).collect::<Option<_>>()?;
    rw.add(Op::Broadcast { shape: shape.clone(), axes }, &[x])
}
