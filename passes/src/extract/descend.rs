//! The moves that improve a solution.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::Prices;
use super::solution::Solution;
use crate::Stop;

/// The most sweeps over all classes. Two nearly always reach a local optimum.
const SWEEPS: usize = 4;

/// A later sweep tries only the classes within this many readers of a change.
const NEAR: usize = 3;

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
    let mut is_due = vec![true; choices.classes.len()];
    solution.touched.clear();
    for _ in 0..SWEEPS {
        for class in (0..choices.classes.len()).rev().filter(|&class| is_due[class]) {
            for node in choices.classes[class].clone() {
                _ = solution.node(class).is_some_and(|live| live != node) && solution.improve(&[node], prices);
            }
            drop_shared(solution, class, &readers[class], prices);
        }
        for bundle in choices.bundles.iter().filter(|nodes| nodes.iter().any(|&it| is_due[choices.class_of(it)])) {
            _ = !bundle.iter().all(|&node| solution.is_live(node)) && solution.improve(bundle, prices);
        }
        if solution.touched.is_empty() {
            return Stop::Saturated;
        }
        is_due.fill(false);
        let mut near = std::mem::take(&mut solution.touched);
        for _ in 0..=NEAR {
            near.retain(|&class| !std::mem::replace(&mut is_due[class], true));
            near = near.iter().flat_map(|&class| &readers[class]).map(|&node| choices.class_of(node)).collect();
        }
    }
    Stop::SweepLimit
}

/// No single reader gains by avoiding a value that others keep alive, so they all try together.
fn drop_shared(solution: &mut Solution, class: usize, readers: &[usize], prices: &mut impl Prices) {
    let choices = solution.choices;
    let live = readers.iter().copied().filter(|&node| solution.is_live(node)).take(MAX_READERS + 1).collect_vec();
    if !(2..=MAX_READERS).contains(&live.len()) {
        return;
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
    _ = replacements.is_some_and(|nodes| solution.improve(&nodes, prices));
}
