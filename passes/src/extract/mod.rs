//! Extracts a cheap DAG from an acyclic e-graph.
//!
//! egg's `Extractor` sums over a tree, so it pays for a shared value once for each path to it, which doubles with
//! every residual block. This one starts from choices that share each cost among its readers, keeps the better start
//! in each region where two differ, and then descends with reference counts, which give the true cost of a change.
//!
//! Prices start as estimates, and only nodes that are about to be chosen get exact ones.

mod descend;
mod exact;
mod solution;
mod start;
#[cfg(test)]
mod tests;

use std::ops::Range;

use smallvec::SmallVec;

pub(crate) use self::exact::{Unproven, exact};
use crate::Stop;

/// A cost in whole units, so that sums are exact and a descent ends.
pub(crate) type Score = i128;

/// The score of a node that cannot run.
pub(crate) const REFUSED: Score = 1 << 100;

/// A bit for each restricted way to solve the whole problem that a node belongs to, such as greedy fusion.
pub(crate) type Habits = u8;

pub(crate) trait Prices {
    /// The exact score if it has been asked for, and otherwise an estimate.
    fn known(&self, node: usize) -> Score;

    fn exact(&mut self, node: usize) -> Score;
}

/// An e-graph with its classes numbered in topological order, and its nodes class by class.
#[derive(Default)]
pub(crate) struct Choices {
    pub roots: Vec<usize>,
    classes: Vec<Range<usize>>,
    nodes: Vec<Choice>,
}

struct Choice {
    class: usize,
    /// The classes read, each with the fraction of its cost that this reader is expected to bear.
    children: SmallVec<[(usize, f64); 3]>,
    habits: Habits,
}

impl Choices {
    /// Starts the next class, and returns its number.
    pub fn open_class(&mut self) -> usize {
        self.classes.push(self.nodes.len()..self.nodes.len());
        self.classes.len() - 1
    }

    /// Adds a node to the last class. The nodes of each habit alone must make a solution.
    pub fn add_node(&mut self, children: impl Iterator<Item = (usize, f64)>, habits: Habits) {
        let class = self.classes.len() - 1;
        self.nodes.push(Choice { class, children: children.collect(), habits });
        self.classes[class].end += 1;
    }

    fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        self.nodes[node].children.iter().map(|child| child.0)
    }
}

/// The chosen node of each class that the roots need, in topological order, and why the descent ended.
pub(crate) fn extract(choices: &Choices, prices: &mut impl Prices) -> (Vec<usize>, Stop) {
    let mut solution = start::by_shared_cost(choices, prices, 0);
    let (some, all) = choices.nodes.iter().fold((0, !0), |(some, all), node| (some | node.habits, all & node.habits));
    for habit in (0..Habits::BITS).map(|bit| 1 << bit).filter(|habit| habit & some & !all != 0) {
        let restricted = start::by_shared_cost(choices, prices, habit);
        descend::adopt_better_regions(&mut solution, &restricted, prices);
    }
    let stop = descend::descend(&mut solution, prices);
    (solution.live_nodes().collect(), stop)
}
