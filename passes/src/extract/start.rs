//! A first solution, by dynamic programming over costs that readers share.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::solution::Solution;
use super::{Choices, Prices, REFUSED, Score, Subsets};

/// How often the choice is made again after exact prices have corrected its estimates.
const ROUNDS: usize = 3;

/// It is made up to this often while the corrections still exceed one part in [`LARGE`] of the whole.
const MOST_ROUNDS: usize = 8;
const LARGE: Score = 20;

/// By class, its least cost and the node that has it, once those are settled.
type Best = Vec<Option<(f64, usize)>>;

/// In each class, the node of least cost together with its share of its children's. A class that has nodes in the
/// subset takes one of those. All live nodes are priced exactly.
pub(crate) fn by_shared_cost<'c>(choices: &'c Choices, prices: &mut impl Prices, subset: Subsets) -> Solution<'c> {
    let is_restricted = |nodes: &std::ops::Range<usize>| nodes.clone().any(|node| choices.is_within(node, subset));
    let restricted = choices.classes.iter().map(is_restricted).collect_vec();
    let mut round = 0;
    loop {
        round += 1;
        let with_children = |node: usize, best: &Best| {
            let is_barred = restricted[choices.class_of(node)] && !choices.is_within(node, subset);
            let own = if is_barred { REFUSED } else { prices.known(node) };
            let add = |total: f64, &(child, share): &(usize, f64)| Some(total + share * best[child]?.0);
            Some((choices.nodes[node].children.iter().try_fold(own as f64, add)?, node))
        };
        let mut best: Best = vec![None; choices.classes.len()];
        let is_together =
            |a: &usize, b: &usize| choices.components[*a].is_some_and(|it| Some(it) == choices.components[*b]);
        for component in choices.order.chunk_by(is_together) {
            if let &[class] = component {
                best[class] =
                    choices.classes[class].clone().filter_map(|node| with_children(node, &best)).reduce(cheaper);
            } else {
                settle_cycle(choices, component, &mut best, with_children);
            }
        }
        let chosen = best.into_iter().map(|best| best.expect("every class can be computed without a cycle").1);
        let solution = Solution::new(choices, chosen.collect());
        let surprise: Score = solution.live_nodes().map(|node| (-prices.known(node) + prices.exact(node)).abs()).sum();
        let rounds = if surprise > solution.cost(prices) / LARGE { MOST_ROUNDS } else { ROUNDS };
        // Each further round rules a refused node out, so there is a last one.
        if surprise == 0 || round >= rounds && surprise < REFUSED / 2 {
            return solution;
        }
    }
}

/// Settles the cheapest class first, as Dijkstra's algorithm does. A node reads only settled classes, so none is on a cycle.
fn settle_cycle(
    choices: &Choices,
    component: &[usize],
    best: &mut Best,
    with_children: impl Fn(usize, &Best) -> Option<(f64, usize)>,
) {
    let nodes = || component.iter().flat_map(|&class| choices.classes[class].clone());
    let mut readers: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for node in nodes() {
        choices
            .children(node)
            .filter(|&child| best[child].is_none())
            .for_each(|child| readers.entry(child).or_default().push(node));
    }
    // The bits of floats that are not negative are in the order of their values.
    let entry =
        |node: usize, best: &Best| with_children(node, best).map(|(cost, node)| Reverse((cost.to_bits(), node)));
    let mut ready: BinaryHeap<_> = nodes().filter_map(|node| entry(node, best)).collect();
    while let Some(Reverse((cost, node))) = ready.pop() {
        let class = choices.class_of(node);
        if best[class].is_none() {
            best[class] = Some((f64::from_bits(cost), node));
            ready.extend(readers.get(&class).into_iter().flatten().filter_map(|&reader| entry(reader, best)));
        }
    }
}

/// The first, unless the second is cheaper by more than rounding explains, so that equal layers choose alike.
fn cheaper(first: (f64, usize), second: (f64, usize)) -> (f64, usize) {
    if second.0 < first.0 * (1.0 - 1e-12) { second } else { first }
}
