//! Finds the nodes of one kernel.

use std::collections::BTreeSet;

use fusewright_graph::{Graph, Id};

/// The roots and all that they need, as far as the nodes at which the walk `stops`, which are among them.
///
/// It visits nothing else. [`Graph::needed`] passes over the whole graph, which for each kernel would be quadratic.
pub(crate) fn reached(graph: &Graph, roots: impl IntoIterator<Item = Id>, stops: impl Fn(Id) -> bool) -> BTreeSet<Id> {
    let (mut pending, mut reached) = (Vec::from_iter(roots), BTreeSet::new());
    while let Some(id) = pending.pop() {
        if reached.insert(id) && !stops(id) {
            pending.extend(&graph[id].operands);
        }
    }
    reached
}
