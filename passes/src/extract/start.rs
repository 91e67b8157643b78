//! A first solution, by dynamic programming over costs that readers share.

use super::solution::Solution;
use super::{Choices, Habits, Prices, REFUSED, Score};

/// How often the choice is made again after exact prices have corrected its estimates.
const ROUNDS: usize = 3;

/// It is made up to this often while the corrections still exceed one part in [`LARGE`] of the whole.
const MOST_ROUNDS: usize = 8;
const LARGE: Score = 20;

/// In each class, the node with this habit of least cost together with its share of its children's. All live nodes are priced exactly.
pub(super) fn by_shared_cost<'c>(choices: &'c Choices, prices: &mut impl Prices, habit: Habits) -> Solution<'c> {
    let mut round = 0;
    loop {
        round += 1;
        let mut best: Vec<(f64, usize)> = Vec::with_capacity(choices.classes.len());
        for class in &choices.classes {
            let with_children = |node: usize| {
                let children = choices.nodes[node].children.iter().map(|&(child, share)| share * best[child].0);
                let own = if choices.nodes[node].habits & habit != habit { REFUSED } else { prices.known(node) };
                (own as f64 + children.sum::<f64>(), node)
            };
            best.push(class.clone().map(with_children).reduce(cheaper).expect("a class has a node"));
        }
        let solution = Solution::new(choices, best.into_iter().map(|(_, node)| node).collect());
        let surprise: Score = solution.live_nodes().map(|node| (-prices.known(node) + prices.exact(node)).abs()).sum();
        let total: Score = solution.live_nodes().map(|node| prices.known(node)).sum();
        let rounds = if surprise > total / LARGE { MOST_ROUNDS } else { ROUNDS };
        // Each further round rules a refused node out, so there is a last one.
        if surprise == 0 || round >= rounds && surprise < REFUSED / 2 {
            return solution;
        }
    }
}

/// The first, unless the second is cheaper by more than rounding explains, so that equal layers choose alike.
fn cheaper(first: (f64, usize), second: (f64, usize)) -> (f64, usize) {
    if second.0 < first.0 * (1.0 - 1e-12) { second } else { first }
}
