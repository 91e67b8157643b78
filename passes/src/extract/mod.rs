//! Extracts a cheap DAG from an e-graph: of an island, of a program's forms, or of kernels.
//!
//! egg's `Extractor` sums over a tree, so it pays for a shared value once for each path to it, which doubles with
//! every residual block. This one starts from choices that share each cost among its readers, keeps the better start
//! in each region where two differ, and then descends with reference counts, which give the true cost of a change.
//!
//! Prices start as estimates, and only nodes that are about to be chosen get exact ones.

mod choices;
mod descend;
mod exact;
mod solution;
mod start;
#[cfg(test)]
mod tests;

pub(crate) use self::choices::{Candidate, Choices};
pub(crate) use self::exact::{Unproven, exact};
pub(crate) use self::solution::Solution;
pub(crate) use self::start::by_shared_cost;
use crate::Stop;

/// A cost in whole units, so that sums are exact and a descent ends.
pub(crate) type Score = i128;

/// The score of a node that cannot run.
pub(crate) const REFUSED: Score = 1 << 100;

/// A bit for each subset of the nodes that an extraction can start from, such as the kernels of greedy fusion.
pub(crate) type Subsets = u16;

pub(crate) trait Prices {
    /// The exact score if it has been asked for, and otherwise an estimate.
    fn known(&self, node: usize) -> Score;

    fn exact(&mut self, node: usize) -> Score;
}

/// Scores that are all exact, by node.
impl Prices for Vec<Score> {
    fn known(&self, node: usize) -> Score {
        self[node]
    }

    fn exact(&mut self, node: usize) -> Score {
        self[node]
    }
}

/// A solution that is no dearer than the best within each of the `starts`, and why its descent ended.
pub(crate) fn extract<'c>(choices: &'c Choices, prices: &mut impl Prices, starts: &[Subsets]) -> (Solution<'c>, Stop) {
    let mut solution = by_shared_cost(choices, prices, starts[0]);
    for &subset in starts[1..].iter().filter(|&&subset| choices.tells_apart(starts[0], subset)) {
        let other = by_shared_cost(choices, prices, subset);
        descend::adopt_better_regions(&mut solution, &other, prices);
        if other.cost(prices) < solution.cost(prices) {
            solution = other;
        }
    }
    let stop = descend::descend(&mut solution, prices);
    (solution, stop)
}
