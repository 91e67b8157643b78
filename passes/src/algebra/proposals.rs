//! What the rules offer an e-graph, and what becomes of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::egraph::{Class, EGraph, Term};
use crate::{Candidates, Statistics};

#[derive(Default)]
pub(super) struct Proposals<'r> {
    kept: Vec<Application<'r>>,
    pruned: FxHashMap<&'r str, u64>,
    /// The age of the node that rules are being tried on, and the position of the first application of this attempt.
    attempt: (usize, usize),
}

/// A proposal that was new to the e-graph.
pub(super) struct Application<'r> {
    pub rule: &'r str,
    pub class: Class,
    pub equal: Class,
    /// The age of the node at which the rule was tried.
    pub matched: usize,
    /// The e-graph's nodes once it had been made.
    pub end: usize,
    /// Whether it comes from the same match as the one before it, for another output of the rule.
    continues: bool,
    /// The nodes that it brought to the class.
    brought: Vec<Term>,
}

impl<'r> Proposals<'r> {
    /// Says that a rule is about to be tried on the node of this age.
    pub fn attempt_at(&mut self, age: usize) {
        self.attempt = (age, self.kept.len());
    }

    /// Merges two classes that a rule says are equal. If they are one already, the proposal is pruned.
    pub fn offer(&mut self, egraph: &mut EGraph, rule: &'r str, class: Class, equal: Class) {
        debug_assert_eq!(egraph.ty(equal), egraph.ty(class), "`{rule}` changes a type");
        if egraph.egg.find(class) == egraph.egg.find(equal) {
            return self.prune(rule);
        }
        let (matched, first) = self.attempt;
        let is_another_output = |it: &Application| egraph.egg.find(it.class) != egraph.egg.find(class);
        let continues = self.kept[first..].first().is_some_and(|it| it.rule == rule && is_another_output(it));
        let (end, brought) = (egraph.egg.nodes().len(), egraph.egg[equal].nodes.clone());
        self.kept.push(Application { rule, class, equal, matched, end, continues, brought });
        egraph.egg.union(class, equal);
    }

    pub fn prune(&mut self, rule: &'r str) {
        *self.pruned.entry(rule).or_default() += 1;
    }

    /// How many have changed the e-graph.
    pub fn kept(&self) -> usize {
        self.kept.len()
    }

    /// In the order in which they were made.
    pub fn all(&self) -> &[Application<'r>] {
        &self.kept
    }

    /// The applications of each match.
    pub fn bundles(&self) -> impl Iterator<Item = &[Application<'r>]> {
        self.kept.chunk_by(|_, next| next.continues)
    }

    /// The position of the application that made the node of this age, if that node was not written.
    pub fn maker(&self, age: usize) -> Option<usize> {
        Some(self.kept.partition_point(|it| it.end <= age)).filter(|&position| position < self.kept.len())
    }

    /// For each application, whether it brought one of the nodes of the result.
    pub fn chosen<'t>(&self, egraph: &EGraph, result: impl IntoIterator<Item = &'t Term>) -> Vec<bool> {
        let result: FxHashSet<&Term> = result.into_iter().collect();
        self.kept.iter().map(|it| it.brought.iter().any(|node| result.contains(&egraph.canonical(node)))).collect()
    }

    /// Enters them in the statistics, given whether each was chosen.
    pub fn tally(&self, chosen: &[bool], statistics: &mut Statistics) {
        for (application, &is_chosen) in self.kept.iter().zip(chosen) {
            statistics.count(application.rule, Candidates { proposed: 1, pruned: 0, chosen: is_chosen.into() });
        }
        for (rule, &pruned) in &self.pruned {
            statistics.count(rule, Candidates { proposed: pruned, pruned, chosen: 0 });
        }
    }
}
