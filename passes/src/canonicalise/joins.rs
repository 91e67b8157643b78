//! A kernel needs an axis for each part that it joins, so a wide concatenation becomes a tree of narrow ones.

use fusewright_graph::{Id, Op};

use super::rewriter::{Draft, Rewriter};

const MAX_PARTS: usize = 16;

pub(super) fn narrow(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    if !matches!(node.op, Op::Concatenate(_)) || node.operands.len() <= MAX_PARTS {
        return None;
    }
    let joined = node.operands.chunks(MAX_PARTS).map(|parts| rw.add(node.op.clone(), parts));
    let joined: Vec<_> = joined.collect::<Option<_>>()?;
    rw.add(node.op.clone(), &joined)
}
