//! What the rules offer an e-graph, and what becomes of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::egraph::{Class, EGraph, Term};
use crate::{Candidates, Statistics};

#[derive(Default)]
pub(super) struct Proposals<'r> {
    /// Each that was new: its rule, and the nodes that it brought to the class that it was offered for.
    kept: Vec<(&'r str, Vec<Term>)>,
    pruned: FxHashMap<&'r str, u64>,
}

impl<'r> Proposals<'r> {
    /// Merges two classes that a rule says are equal. If they are one already, the proposal is pruned.
    pub fn offer(&mut self, egraph: &mut EGraph, rule: &'r str, class: Class, equal: Class) {
        debug_assert_eq!(egraph.ty(equal), egraph.ty(class), "`{rule}` changes a type");
        if egraph.egg.find(class) == egraph.egg.find(equal) {
            return self.prune(rule);
        }
        self.kept.push((rule, egraph.egg[equal].nodes.clone()));
        egraph.egg.union(class, equal);
    }

    pub fn prune(&mut self, rule: &'r str) {
        *self.pruned.entry(rule).or_default() += 1;
    }

    /// How many have changed the e-graph.
    pub fn kept(&self) -> usize {
        self.kept.len()
    }

    /// Enters them in the statistics, given the nodes of the result.
    pub fn tally(self, egraph: &EGraph, chosen: impl IntoIterator<Item = Term>, statistics: &mut Statistics) {
        let chosen: FxHashSet<Term> = chosen.into_iter().collect();
        for (rule, nodes) in self.kept {
            let is_chosen = nodes.iter().any(|node| chosen.contains(&egraph.canonical(node)));
            statistics.count(rule, Candidates { proposed: 1, pruned: 0, chosen: is_chosen.into() });
        }
        for (rule, pruned) in self.pruned {
            statistics.count(rule, Candidates { proposed: pruned, pruned, chosen: 0 });
        }
    }
}
