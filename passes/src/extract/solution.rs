//! A choice of nodes, with the reference counts that price a change to it in the time that the change takes.

use super::{Choices, Prices, Score};

/// How many classes one reassignment may bring to life. A change that reaches further is not a local move.
const REACH: usize = 24;

/// Invariant between moves: a class is live if a root or a live class's node reads it, and live nodes have exact
/// prices. A dead class keeps the node that it would be revived with.
pub(super) struct Solution<'c> {
    pub choices: &'c Choices,
    chosen: Vec<usize>,
    references: Vec<u32>,
    journal: Journal,
}

/// What the move being tried has done.
#[derive(Default)]
struct Journal {
    /// Classes, with their node and reference count before each change.
    before: Vec<(usize, usize, u32)>,
    entered: Vec<usize>,
    left: Vec<usize>,
    pending: Vec<usize>,
}

impl<'c> Solution<'c> {
    pub fn new(choices: &'c Choices, chosen: Vec<usize>) -> Self {
        let mut references = vec![0; chosen.len()];
        choices.roots.iter().for_each(|&root| references[root] += 1);
        for class in (0..chosen.len()).rev() {
            if references[class] > 0 {
                choices.children(chosen[class]).for_each(|child| references[child] += 1);
            }
        }
        Self { choices, chosen, references, journal: Journal::default() }
    }

    /// The node of a class, if it is live.
    pub fn node(&self, class: usize) -> Option<usize> {
        (self.references[class] > 0).then(|| self.chosen[class])
    }

    pub fn is_live(&self, node: usize) -> bool {
        self.node(self.choices.nodes[node].class) == Some(node)
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.chosen.len()).filter_map(|class| self.node(class))
    }

    /// Chooses all these nodes, which are in topological order, if that is cheaper. Returns whether it was.
    pub fn improve(&mut self, nodes: &[usize], prices: &mut impl Prices) -> bool {
        let mut better = self.choose(nodes) && self.change(prices) < 0;
        // Estimates tend to be low, so each exact price is another chance to give up early.
        for position in 0..self.journal.entered.len() {
            let node = self.journal.entered[position];
            if better && self.is_live(node) && prices.known(node) != prices.exact(node) {
                better = self.change(prices) < 0;
            }
        }
        if better {
            self.keep()
        } else {
            self.undo()
        }
        better
    }

    /// By how much choosing these nodes would change the cost, going by the prices known.
    pub fn change_from(&mut self, nodes: &[usize], prices: &impl Prices) -> Option<Score> {
        let change = self.choose(nodes).then(|| self.change(prices));
        self.undo();
        change
    }

    fn change(&self, prices: &impl Prices) -> Score {
        let total = |nodes: &[usize]| nodes.iter().map(|&node| prices.known(node)).sum::<Score>();
        total(&self.journal.entered) - total(&self.journal.left)
    }

    /// Returns false, with the move half made, if it reaches too far.
    fn choose(&mut self, nodes: &[usize]) -> bool {
        for &node in nodes {
            let class = self.choices.nodes[node].class;
            let replaced = self.node(class);
            self.record(class);
            self.chosen[class] = node;
            if let Some(replaced) = replaced {
                // Entering first keeps what both nodes read alive throughout.
                if !self.enter(node, REACH + 3 * nodes.len()) {
                    return false;
                }
                self.leave(replaced);
            }
        }
        true
    }

    fn enter(&mut self, node: usize, reach: usize) -> bool {
        let limit = self.journal.entered.len() + reach;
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
