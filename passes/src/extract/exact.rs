//! The cheapest DAG, as an integer program.
//!
//! There is a variable for each node. A root has a node, and so does each class that a chosen node reads. Those rows
//! alone relax so loosely that a block of a hundred ops goes unsolved, so others say that every op is in some kernel.

use std::collections::BTreeMap;

use itertools::Itertools;
use microlp::{ComparisonOp, OptimizationDirection, Problem, SolutionStatus, SolveOptions, SolveOutcome};

use super::solution::Solution;
use super::{Choices, Prices, REFUSED, Score};

/// The most nodes of an e-graph that is attempted.
const MOST_CHOICES: usize = 2500;

/// The most nodes of the search tree.
const NODE_LIMIT: u64 = 2000;

/// Why a choice is not known to be the cheapest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unproven {
    #[error("the e-graph exceeds the limit of {MOST_CHOICES} nodes, which suits a single block")]
    TooLarge,
    #[error("the solver reached its limit of {NODE_LIMIT} nodes")]
    NodeLimit,
    #[error("the solver failed")]
    Failed,
}

/// Improves on the `incumbent` nodes as far as the limits allow. Each of `covers` lists nodes of which every solution
/// has one.
pub(crate) fn exact(
    choices: &Choices,
    covers: &[Vec<usize>],
    incumbent: &mut Vec<usize>,
    prices: &mut impl Prices,
) -> Result<(), Unproven> {
    if choices.nodes.len() > MOST_CHOICES {
        return Err(Unproven::TooLarge);
    }
    let scores = (0..choices.nodes.len()).map(|node| prices.exact(node)).collect_vec();
    let total = |nodes: &[usize]| nodes.iter().map(|&node| scores[node]).sum::<Score>();
    let bound = total(incumbent).clamp(1, REFUSED - 1);
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let variable = |&score: &Score| match score {
        _ if score > bound => problem.add_integer_var(0.0, (0.0, 0.0)),
        _ => problem.add_binary_var(1e3 * score as f64 / bound as f64),
    };
    let variables = scores.iter().map(variable).collect_vec();
    let sum =
        |nodes: &mut dyn Iterator<Item = usize>, sign: f64| nodes.map(|node| (variables[node], sign)).collect_vec();

    for nodes in &choices.classes {
        problem.add_constraint(sum(&mut nodes.clone(), 1.0), ComparisonOp::Le, 1.0);
        let mut readers: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for node in nodes.clone() {
            choices.children(node).unique().for_each(|child| readers.entry(child).or_default().push(node));
        }
        for (child, readers) in readers {
            let row = [sum(&mut choices.classes[child].clone(), 1.0), sum(&mut readers.into_iter(), -1.0)].concat();
            problem.add_constraint(row, ComparisonOp::Ge, 0.0);
        }
    }
    for (tuple, projections) in choices.classes.iter().zip(&choices.projections) {
        for &projection in projections {
            let row = [sum(&mut tuple.clone(), 1.0), sum(&mut [projection].into_iter(), -1.0)].concat();
            problem.add_constraint(row, ComparisonOp::Eq, 0.0);
        }
    }
    let roots = choices.roots.iter().map(|&root| choices.classes[root].clone().collect_vec()).collect_vec();
    for nodes in roots.iter().chain(covers) {
        problem.add_constraint(sum(&mut nodes.iter().copied(), 1.0), ComparisonOp::Ge, 1.0);
    }

    let mut options = SolveOptions::default();
    options.node_limit = Some(NODE_LIMIT);
    let stored = incumbent.iter().flat_map(|&node| &choices.projections[choices.class_of(node)]).collect_vec();
    let is_held = |node: usize| incumbent.contains(&node) || stored.contains(&&node);
    options.warm_start = Some(variables.iter().enumerate().map(|(node, &it)| (it, is_held(node).into())).collect());
    let SolveOutcome::Solution(found) = problem.solve_with(options).map_err(|_| Unproven::Failed)? else {
        return Err(Unproven::NodeLimit);
    };
    let is_chosen = |&node: &usize| found.var_value(variables[node]) > 0.5;
    let chosen = choices.classes.iter().map(|nodes| nodes.clone().find(is_chosen).unwrap_or(nodes.start));
    let solution = Solution::new(choices, chosen.collect());
    let nodes = solution.in_order();
    if nodes.len() < solution.live_nodes().count() {
        return Err(Unproven::Failed);
    }
    if total(&nodes) < total(incumbent) {
        *incumbent = nodes;
    }
    if found.status() == SolutionStatus::Optimal { Ok(()) } else { Err(Unproven::NodeLimit) }
}
