use fastrand::Rng;
use itertools::Itertools;

use super::solution::Solution;
use super::{Candidate, Choices, Prices, REFUSED, Score, extract};

/// The price that marks a node as a projection.
const PROJECTION: Score = 1;

/// Exact prices, which are estimated at half until asked for.
struct Table {
    exact: Vec<Score>,
    asked: Vec<bool>,
}

impl Prices for Table {
    fn known(&self, node: usize) -> Score {
        if self.asked[node] { self.exact[node] } else { self.exact[node].min(1000) / 2 }
    }

    fn exact(&mut self, node: usize) -> Score {
        self.asked[node] = true;
        self.exact[node]
    }
}

/// Classes of nodes, each a price and the classes read. The last class is the root, and each first node a seed.
fn problem(classes: &[Vec<(Score, Vec<usize>)>]) -> (Choices, Table) {
    let readers = |child: usize| classes.iter().filter(|nodes| nodes[0].1.contains(&child)).count().max(1);
    let nodes = classes.iter().enumerate().flat_map(|(class, nodes)| {
        nodes.iter().enumerate().map(move |(position, (price, children))| Candidate {
            class,
            children: children.iter().map(|&child| (child, 1.0 / readers(child) as f64)).collect(),
            subsets: (position == 0).into(),
            is_projection: *price == PROJECTION,
        })
    });
    let choices = Choices::new(nodes.collect(), vec![classes.len() - 1], 24);
    let exact = classes.iter().flatten().map(|node| node.0).collect_vec();
    (choices, Table { asked: vec![false; exact.len()], exact })
}

fn extracted_cost(classes: &[Vec<(Score, Vec<usize>)>]) -> Score {
    let (choices, mut prices) = problem(classes);
    let solution = extract(&choices, &mut prices, &[1, 0]).0;
    assert_eq!(solution.in_order().len(), solution.live_nodes().count(), "there is a cycle");
    solution.live_nodes().map(|node| prices.exact[node]).sum()
}

#[test]
fn a_shared_value_is_paid_for_once() {
    let mut chain = vec![vec![(10, vec![])]];
    for step in (0..200).step_by(2) {
        chain.extend([vec![(10, vec![step])], vec![(10, vec![step, step + 1])]]);
    }
    assert_eq!(extracted_cost(&chain), 2010);
}

#[test]
fn readers_drop_a_shared_value_together() {
    let (cheap_with_it, dear_with_it) = (vec![(2, vec![0]), (60, vec![])], vec![(10, vec![0]), (20, vec![])]);
    assert_eq!(extracted_cost(&[vec![(100, vec![])], cheap_with_it, dear_with_it, vec![(0, vec![1, 2])]]), 80);
}

#[test]
fn two_values_are_not_each_made_from_the_other() {
    let [first, second] = [1, 0].map(|other| vec![(100, vec![]), (10, vec![other])]);
    assert_eq!(extracted_cost(&[first, second, vec![(0, vec![0, 1])]]), 110);
}

#[test]
fn a_tuple_is_taken_for_all_its_results_or_for_none() {
    let with_tuple = |price| {
        let result = vec![(100, vec![]), (PROJECTION, vec![0])];
        extracted_cost(&[vec![(price, vec![])], result.clone(), result, vec![(0, vec![1, 2])]])
    };
    assert_eq!([with_tuple(150), with_tuple(250)], [150 + 2 * PROJECTION, 200]);
}

#[test]
fn a_refusal_behind_a_low_estimate_is_avoided() {
    assert_eq!(
        extracted_cost(&[vec![(900, vec![])], vec![(900, vec![0]), (REFUSED, vec![]), (REFUSED, vec![])]]),
        1800
    );
}

#[test]
fn random_graphs_never_lose_to_their_seeds_and_come_near_the_optimum() {
    let (mut found, mut optimal) = (0, 0);
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut node =
            |class: usize| (rng.i128(10..100), (class.saturating_sub(4)..class).filter(|_| rng.bool()).collect());
        let classes = (0..9).map(|class| vec![node(class), node(class)]).collect_vec();
        let (choices, prices) = problem(&classes);
        let cost = |chosen| Solution::new(&choices, chosen).live_nodes().map(|node| prices.exact[node]).sum::<Score>();
        let costs = choices.classes.iter().cloned().multi_cartesian_product().map(cost).collect_vec();
        let extracted = extracted_cost(&classes);
        assert!(extracted <= costs[0], "seed {seed}");
        found += extracted;
        optimal += costs.iter().min().unwrap();
    }
    assert!(found * 100 <= optimal * 103, "{found} against {optimal}");
}
