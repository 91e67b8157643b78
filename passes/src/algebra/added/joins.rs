//! Keeps a rule with several outputs from feeding on itself.
//!
//! What such a rule builds usually matches it again: a merged product shares an operand with the products that it was
//! merged from. So each new value remembers the outputs that it joins, and the rule joins a set of outputs only once.

use std::ops::Range;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::algebra::egraph::{Class, EGraph};

/// The most joins that one output takes part in. Four siblings need seven each to be joined in every way.
const JOINS: usize = 7;

/// What one direction of a rule has joined in one e-graph.
#[derive(Default)]
pub(super) struct Joins {
    /// By each class that a join has added, the outputs that it was added for.
    members: FxHashMap<Class, Vec<Class>>,
    done: FxHashSet<Vec<Class>>,
    counts: FxHashMap<Class, usize>,
}

impl Joins {
    /// The first outputs that these stand for, unless they overlap, have been joined, or have been in too many joins.
    pub fn admit(&self, egraph: &EGraph, outputs: &[Class]) -> Option<Vec<Class>> {
        let members =
            outputs.iter().flat_map(|it| self.members.get(it).map_or(std::slice::from_ref(it), Vec::as_slice));
        let members = members.map(|&it| egraph.egg.find(it)).sorted().collect_vec();
        let has_room = members.iter().all(|it| self.counts.get(it).is_none_or(|&count| count < JOINS));
        (has_room && members.iter().all_unique() && !self.done.contains(&members)).then_some(members)
    }

    /// Notes a join, and the positions of the nodes that it added.
    pub fn record(&mut self, members: Vec<Class>, added: Range<usize>) {
        members.iter().for_each(|&it| *self.counts.entry(it).or_default() += 1);
        self.members.extend(added.map(|position| (position.into(), members.clone())));
        self.done.insert(members);
    }
}
