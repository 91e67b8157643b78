//! Rules on concatenations.

use fusewright_graph::{DType, Graph, Id, Op, Role, Scalar};
use itertools::Itertools;

use super::rewriter::{Draft, Rewriter};

const MAX_PARTS: usize = 16;

/// The most reshapes and slices between a layer and its state.
const MOST_VIEWS: usize = 8;

/// A kernel needs an axis for each part that it joins, so a wide concatenation becomes a tree of narrow ones.
pub(super) fn narrow(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    if !matches!(node.op, Op::Concatenate(_)) || node.operands.len() <= MAX_PARTS {
        return None;
    }
    let joined = node.operands.chunks(MAX_PARTS).map(|parts| rw.add(node.op.clone(), parts));
    let joined: Vec<_> = joined.collect::<Option<_>>()?;
    rw.add(node.op.clone(), &joined)
}

/// One part, between the parts of a state that lie before and after it, is an update of that state. PyTorch spells an
/// assignment to a slice so. A larger part, or another tensor, stays a concatenation, which can be fused with its readers.
pub(super) fn splice(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (&Op::Concatenate(axis), 2..=3) = (node.op, node.operands.len()) else { return None };
    let starts =
        node.operands.iter().scan(0, |end, &part| Some(std::mem::replace(end, *end + rw.ty(part).shape[axis])));
    let kept_from = |&(part, start): &(Id, usize)| match &rw.graph[part].op {
        Op::Slice(ranges) if ranges[axis].start == start && ranges.iter().all(|range| range.step == 1) => {
            Some(rw.graph[part].operands[0]).filter(|&table| rw.ty(table) == node.ty)
        }
        _ => None,
    };
    let parts = node.operands.iter().copied().zip(starts).collect_vec();
    let table = parts.iter().filter_map(kept_from).all_equal_value().ok()?;
    let &(block, start) = parts.iter().filter(|part| kept_from(part).is_none()).exactly_one().ok()?;
    if !is_in_state(&rw.graph, table) || 2 * rw.ty(block).elements() > node.ty.elements() {
        return None;
    }
    let start = rw.scalar(DType::I32, Scalar::from_i64(i32::try_from(start).ok()?.into(), DType::I32))?;
    rw.add(Op::Update([axis][..].into()), &[table, block, start])
}

/// Whether a value is a state or an updated table, or a layer of one.
fn is_in_state(graph: &Graph, value: Id) -> bool {
    let source = |&id: &Id| matches!(graph[id].op, Op::Reshape(_) | Op::Slice(_)).then(|| graph[id].operands[0]);
    let mut sources = std::iter::successors(Some(value), source).take(MOST_VIEWS);
    sources.any(|id| graph.role(id) == Some(Role::State) || graph[id].op.writes_in_place())
}
