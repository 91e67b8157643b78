//! Picks the form of an island that leaves a run the least work.

use egg::Language;
use fusewright_graph::Op;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::egraph::{Class, EGraph, Head, Term};
use super::islands::{Expression, Step};
use super::problem::Problem;
use crate::canonicalise::Known;
use crate::extract::{Score, extract};

/// The multiply-accumulates that take as long as moving one element. A guess, within the range of today's chips.
const MACS_PER_ELEMENT: u128 = 64;

/// A cheaper expression for an island.
pub(super) struct Improved {
    pub steps: Expression,
    /// For each step, the written step whose source it takes.
    pub origins: Vec<usize>,
    /// The steps, as nodes of the e-graph.
    pub nodes: Vec<Term>,
}

/// Work decides, and then the number of nodes.
const WORK: Score = 1 << 10;

/// The work of the expression whose steps are in these classes.
pub(super) fn work_as_written(egraph: &EGraph, expression: &Expression, classes: &[Class]) -> u128 {
    let of_step = |(step, &class): (&Step, &Class)| {
        work(egraph, &step.head, class, &step.operands.iter().map(|&x| classes[x]).collect_vec())
    };
    expression.iter().zip(classes).map(of_step).sum()
}

/// The best form of the last of the written `classes`, if it takes less work than `written`.
pub(super) fn cheaper_than(written: u128, egraph: &EGraph, classes: &[Class]) -> Option<Improved> {
    let problem = Problem::new(egraph, classes.len(), &classes[classes.len() - 1..], |term| term.children().into());
    let class = |node: usize| egraph.egg.find(problem.age(node).into());
    let work = |node: usize| work(egraph, egraph.head(problem.term(node)), class(node), problem.term(node).children());
    let mut costs = (0..problem.len()).map(|node| work(node) as Score * WORK + 1).collect_vec();
    let (best, _) = extract(&problem.choices, &mut costs, &[0]);
    if best.live_nodes().map(work).sum::<u128>() >= written {
        return None;
    }
    let mut seen = FxHashSet::default();
    let nodes = problem.below(problem.choices.roots[0], |class| seen.insert(class).then(|| best.pick(class)));
    let position = |child: usize| nodes.iter().position(|&node| problem.choices.class_of(node) == child);
    let step = |&node: &usize| Step {
        head: egraph.head(problem.term(node)).clone(),
        operands: problem.choices.children(node).filter_map(position).collect(),
    };
    let steps = nodes.iter().map(step).collect_vec();
    // A value that was written keeps its source, and a new one takes its user's.
    let mut origins = vec![classes.len() - 1; steps.len()];
    for (position, &node) in nodes.iter().enumerate().rev() {
        let same_value = || classes.iter().position(|&it| egraph.egg.find(it) == class(node));
        let origin = steps[position].head.written_at().or_else(same_value).unwrap_or(origins[position]);
        for &step in steps[position].operands.iter().chain([&position]) {
            origins[step] = origin;
        }
    }
    Some(Improved { steps, origins, nodes: nodes.iter().map(|&node| problem.term(node).clone()).collect() })
}

/// What one op costs each run, in multiply-accumulates.
fn work(egraph: &EGraph, head: &Head, class: Class, operands: &[Class]) -> u128 {
    let (Head::Op(op, _), facts) = (head, egraph.facts(class)) else { return 0 };
    let elements = |x: Class| egraph.ty(x).elements() as u128;
    let product = |side: usize, summed: &[usize]| {
        let depth: u128 = summed.iter().map(|&axis| egraph.ty(operands[side]).shape[axis] as u128).product();
        let moved = elements(class) + elements(operands[0]) + elements(operands[1]);
        elements(class) * depth + moved * MACS_PER_ELEMENT
    };
    match op {
        _ if facts.replaces_weights() => 0,
        Op::Dot(dot) => product(0, &dot.contract[0]),
        Op::Conv(conv) => product(1, &conv.filter[1..]),
        Op::Broadcast { .. } => 0,
        // Rules make these only on the way to a folded weight, or to a vector.
        Op::Map(_) | Op::Reshape(_) if facts.known != Known::AtRun => 0,
        Op::Reshape(_) => 1,
        _ => elements(class) * MACS_PER_ELEMENT,
    }
}
