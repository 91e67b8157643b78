//! The moves that improve a solution.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::Prices;
use super::solution::Solution;
use crate::Stop;

/// The most sweeps over all classes. Two nearly always reach a local optimum.
const SWEEPS: usize = 4;

/// The most readers that are re-chosen together.
const MAX_READERS: usize = 8;

/// Takes over each region in which another solution differs and is cheaper. Regions meet only at classes that both
/// solutions compute, so each can be judged alone.
pub(super) fn adopt_better_regions(solution: &mut Solution, other: &Solution, prices: &mut impl Prices) {
    let choices = solution.choices;
    let differs = |&class: &usize| solution.node(class) != other.node(class);
    let mut regions = UnionFind::new(choices.classes.len());
    for class in (0..choices.classes.len()).filter(differs) {
        let children =
            solution.node(class).into_iter().chain(other.node(class)).flat_map(|node| choices.children(node));
        for child in children.filter(|&child| solution.node(child).is_none() || other.node(child).is_none()) {
            regions.union(class, child);
        }
    }
    let changes = other.in_order().into_iter().filter(|&node| !solution.is_live(node));
    let changes = changes.map(|node| (regions.find(choices.class_of(node)), node)).sorted_by_key(|change| change.0);
    for (_, region) in &changes.chunk_by(|change| change.0) {
        solution.improve(&region.map(|change| change.1).collect_vec(), prices);
    }
}

/// Swaps single nodes and bundles, and drops shared values, for as long as any of that helps.
pub(super) fn descend(solution: &mut Solution, prices: &mut impl Prices) -> Stop {
    let choices = solution.choices;
    let mut readers = vec![Vec::new(); choices.classes.len()];
    for node in 0..choices.nodes.len() {
        choices.children(node).dedup().for_each(|child| readers[child].push(node));
    }
    for _ in 0..SWEEPS {
        let mut improved = false;
        for class in (0..choices.classes.len()).rev() {
            for node in choices.classes[class].clone() {
                improved |= solution.node(class).is_some_and(|live| live != node) && solution.improve(&[node], prices);
            }
            improved |= drop_shared(solution, class, &readers[class], prices);
        }
        for bundle in &choices.bundles {
            improved |= !bundle.iter().all(|&node| solution.is_live(node)) && solution.improve(bundle, prices);
        }
        if !improved {
            return Stop::Saturated;
        }
    }
    Stop::SweepLimit
}

/// No single reader gains by avoiding a value that others keep alive, so they all try together.
fn drop_shared(solution: &mut Solution, class: usize, readers: &[usize], prices: &mut impl Prices) -> bool {
    let choices = solution.choices;
    let live = readers.iter().copied().filter(|&node| solution.is_live(node)).take(MAX_READERS + 1).collect_vec();
    if !(2..=MAX_READERS).contains(&live.len()) {
        return false;
    }
    let avoid = |&reader: &usize| {
        let siblings = choices.classes[choices.nodes[reader].class].clone();
        let avoiding = siblings.filter(|&node| node != reader && !choices.children(node).contains(&class));
        // A tuple stores all its results, so no reader of one can leave it alone, even on trial.
        let change = |node: usize| match choices.nodes[reader].is_projection {
            true => (!choices.nodes[node].is_projection).then(|| (prices.known(node), node)),
            false => Some((solution.change_from(&[node], prices)?, node)),
        };
        avoiding.filter_map(change).min().map(|best| best.1)
    };
    let replacements: Option<Vec<_>> = live.iter().map(avoid).collect();
    replacements.is_some_and(|nodes| solution.improve(&nodes, prices))
}
