//! A choice of nodes, with the reference counts that price a change to it in the time that the change takes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Choices, Prices, Score};

/// Invariant between moves: a class is live if a root or a live class's node reads it, and live nodes have exact
/// prices. A dead class keeps the node that it would be revived with. The nodes form no cycle, be they live or dead.
#[derive(Clone)]
pub(crate) struct Solution<'c> {
    pub choices: &'c Choices,
    chosen: Vec<usize>,
    references: Vec<u32>,
    journal: Journal,
    /// The classes whose node or readers a move has changed, since the caller last took them.
    pub(super) touched: Vec<usize>,
}

/// What the move being tried has done.
#[derive(Clone, Default)]
struct Journal {
    /// Classes, with their node and reference count before each change.
    before: Vec<(usize, usize, u32)>,
    entered: Vec<usize>,
    left: Vec<usize>,
    pending: Vec<usize>,
}

impl<'c> Solution<'c> {
    pub fn new(choices: &'c Choices, chosen: Vec<usize>) -> Self {
        let (mut references, mut pending) = (vec![0; chosen.len()], choices.roots.clone());
        while let Some(class) = pending.pop() {
            references[class] += 1;
            if references[class] == 1 {
                pending.extend(choices.children(chosen[class]));
            }
        }
        Self { choices, chosen, references, journal: Journal::default(), touched: Vec::new() }
    }

    /// The node of a class, if it is live.
    pub fn node(&self, class: usize) -> Option<usize> {
        (self.references[class] > 0).then(|| self.chosen[class])
    }

    /// The node of a class, be it live or dead.
    pub fn pick(&self, class: usize) -> usize {
        self.chosen[class]
    }

    pub fn is_live(&self, node: usize) -> bool {
        self.node(self.choices.nodes[node].class) == Some(node)
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.chosen.len()).filter_map(|class| self.node(class))
    }

    /// The live nodes, each after those that it reads, and otherwise in the order of their classes. Any on a cycle
    /// are left out.
    pub fn in_order(&self) -> Vec<usize> {
        let (choices, mut ordered) = (self.choices, Vec::new());
        let (mut waits, mut readers) = (vec![0; self.chosen.len()], vec![Vec::new(); self.chosen.len()]);
        let (mut is_done, mut ready) = (vec![false; self.chosen.len()], BinaryHeap::new());
        for node in self.live_nodes() {
            for child in choices.children(node).filter(|&child| !is_done[child]) {
                waits[choices.class_of(node)] += 1;
                readers[child].push(node);
            }
            ready.extend((waits[choices.class_of(node)] == 0).then_some(Reverse(node)));
            while let Some(Reverse(node)) = ready.pop() {
                ordered.push(node);
                is_done[choices.class_of(node)] = true;
                for &reader in &readers[choices.class_of(node)] {
                    waits[choices.class_of(reader)] -= 1;
                    ready.extend((waits[choices.class_of(reader)] == 0).then_some(Reverse(reader)));
                }
            }
        }
        ordered
    }

    pub fn cost(&self, prices: &impl Prices) -> Score {
        self.live_nodes().map(|node| prices.known(node)).sum()
    }

    /// Chooses all these nodes, children first, if that makes no cycle and the caller accepts what the nodes that
    /// enter cost beside those that leave. Returns whether it did.
    pub fn force(&mut self, nodes: &[usize], prices: &impl Prices, accepts: impl Fn(Score, Score) -> bool) -> bool {
        let total = |nodes: &[usize]| nodes.iter().map(|&node| prices.known(node)).sum::<Score>();
        let is_accepted =
            self.choose(nodes, usize::MAX) && accepts(total(&self.journal.entered), total(&self.journal.left));
        self.settle(is_accepted)
    }

    /// Chooses all these nodes, children first, if that is cheaper. Returns whether it was.
    pub fn improve(&mut self, nodes: &[usize], prices: &mut impl Prices) -> bool {
        let mut better = self.choose(nodes, self.choices.reach) && self.change(prices) < 0;
        // Estimates tend to be low, so each exact price is another chance to give up early.
        for position in 0..self.journal.entered.len() {
            let node = self.journal.entered[position];
            if better && self.is_live(node) && prices.known(node) != prices.exact(node) {
                better = self.change(prices) < 0;
            }
        }
        self.settle(better)
    }

    /// By how much choosing these nodes would change the cost, going by the prices known.
    pub fn change_from(&mut self, nodes: &[usize], prices: &impl Prices) -> Option<Score> {
        let change = self.choose(nodes, self.choices.reach).then(|| self.change(prices));
        self.undo();
        change
    }

    fn change(&self, prices: &impl Prices) -> Score {
        let total = |nodes: &[usize]| nodes.iter().map(|&node| prices.known(node)).sum::<Score>();
        total(&self.journal.entered) - total(&self.journal.left)
    }

    /// Returns false, with the move half made, if it reaches too far, closes a cycle or stores a value twice.
    fn choose(&mut self, nodes: &[usize], reach: usize) -> bool {
        for &node in nodes {
            if self.closes_cycle(node) {
                return false;
            }
            let class = self.choices.nodes[node].class;
            let replaced = self.node(class);
            self.record(class);
            self.chosen[class] = node;
            if let Some(replaced) = replaced {
                // Entering first keeps what both nodes read alive throughout.
                if !self.enter(node, reach.saturating_add(3 * nodes.len())) {
                    return false;
                }
                self.leave(replaced);
            }
        }
        let choices = self.choices;
        let entered = self.journal.entered.iter().map(|&node| choices.class_of(node));
        let results = entered.clone().flat_map(|tuple| &choices.projections[tuple]).map(|&node| choices.class_of(node));
        entered.chain(results).all(|class| self.is_stored_once(class))
    }

    fn closes_cycle(&self, node: usize) -> bool {
        let (choices, class) = (self.choices, self.choices.class_of(node));
        let Some(component) = choices.components[class] else { return false };
        let (mut pending, mut seen) = (choices.children(node).collect_vec(), FxHashSet::default());
        while let Some(other) = pending.pop() {
            if choices.components[other] == Some(component) && seen.insert(other) {
                pending.extend(choices.children(self.chosen[other]));
            }
        }
        seen.contains(&class)
    }

    fn is_stored_once(&self, class: usize) -> bool {
        let stores = |&node: &usize| match &self.choices.nodes[node] {
            candidate if candidate.is_projection => self.references[candidate.children[0].0] > 0,
            _ => self.is_live(node),
        };
        self.choices.classes[class].clone().filter(stores).count() <= 1
    }

    fn settle(&mut self, is_kept: bool) -> bool {
        if is_kept {
            self.touched.extend(self.journal.before.iter().map(|change| change.0));
            self.keep();
        } else {
            self.undo();
        }
        is_kept
    }

    fn enter(&mut self, node: usize, reach: usize) -> bool {
        let limit = self.journal.entered.len().saturating_add(reach);
        self.journal.pending.push(node);
        while let Some(node) = self.journal.pending.pop() {
            self.journal.entered.push(node);
            for child in self.choices.children(node) {
                self.record(child);
                self.references[child] += 1;
                self.journal.pending.extend((self.references[child] == 1).then(|| self.chosen[child]));
            }
            if self.journal.entered.len() > limit {
                return false;
            }
        }
        true
    }

    fn leave(&mut self, node: usize) {
        self.journal.pending.push(node);
        while let Some(node) = self.journal.pending.pop() {
            self.journal.left.push(node);
            for child in self.choices.children(node) {
                self.record(child);
                self.references[child] -= 1;
                self.journal.pending.extend((self.references[child] == 0).then(|| self.chosen[child]));
            }
        }
    }

    fn record(&mut self, class: usize) {
        self.journal.before.push((class, self.chosen[class], self.references[class]));
    }

    fn undo(&mut self) {
        for &(class, node, references) in self.journal.before.iter().rev() {
            (self.chosen[class], self.references[class]) = (node, references);
        }
        self.keep();
    }

    fn keep(&mut self) {
        let Journal { before, entered, left, pending } = &mut self.journal;
        before.clear();
        [entered, left, pending].into_iter().for_each(Vec::clear);
    }
}
