//! Picks the form of an island that leaves a run the least work.
//!
//! egg's extractor sums over a tree. That is exact here, since whatever is shared is a leaf or a view.

use egg::{CostFunction, Extractor, Language};
use fusewright_graph::Op;
use itertools::Itertools;

use super::egraph::{Class, EGraph, Head, Term};
use super::islands::{Expression, Step};
use crate::canonicalise::Known;

/// The multiply-accumulates that take as long as moving one element. A guess, within the range of today's chips.
pub(super) const MACS_PER_ELEMENT: u128 = 64;

/// A cheaper expression for an island.
pub(super) struct Improved {
    pub steps: Expression,
    /// For each step, the written step whose source it takes.
    pub origins: Vec<usize>,
    /// The steps, as nodes of the e-graph.
    pub nodes: Vec<Term>,
}

/// The work of the expression whose steps are in these classes.
pub(super) fn work_as_written(egraph: &EGraph, expression: &Expression, classes: &[Class]) -> u128 {
    let mut totals: Vec<u128> = Vec::with_capacity(expression.len());
    for (step, &class) in expression.iter().zip(classes) {
        let own = work(egraph, &step.head, class, &step.operands.iter().map(|&x| classes[x]).collect_vec());
        totals.push(own + step.operands.iter().map(|&x| totals[x]).sum::<u128>());
    }
    totals[totals.len() - 1]
}

/// The best form of the last of the written `classes`, if it takes less work than `written`.
pub(super) fn cheaper_than(written: u128, egraph: &EGraph, classes: &[Class]) -> Option<Improved> {
    let ((least, _), best) = Extractor::new(&egraph.egg, Work(egraph)).find_best(*classes.last()?);
    if least >= written {
        return None;
    }
    let step = |term: &Term| Step {
        head: egraph.head(term).clone(),
        operands: term.children().iter().map(|&operand| operand.into()).collect(),
    };
    let steps = best.iter().map(step).collect_vec();
    // A value that was written keeps its source, and a new one takes its user's.
    let mut origins = vec![classes.len() - 1; steps.len()];
    let own = egraph.egg.lookup_expr_ids(&best)?;
    for (position, &class) in own.iter().enumerate().rev() {
        let same_value = || classes.iter().position(|&it| egraph.egg.find(it) == class);
        let origin = steps[position].head.written_at().or_else(same_value).unwrap_or(origins[position]);
        for &step in steps[position].operands.iter().chain([&position]) {
            origins[step] = origin;
        }
    }
    let nodes = best.iter().map(|term| term.clone().map_children(|step| own[usize::from(step)])).collect();
    Some(Improved { steps, origins, nodes })
}

struct Work<'a>(&'a EGraph);

impl CostFunction<Term> for Work<'_> {
    /// The work, then the number of nodes, which breaks ties and makes every cycle dearer.
    type Cost = (u128, usize);

    fn cost<C: FnMut(Class) -> Self::Cost>(&mut self, term: &Term, mut costs: C) -> Self::Cost {
        let class = self.0.egg.lookup(term.clone()).expect("the extractor visits the e-graph's own nodes");
        let own = work(self.0, self.0.head(term), class, term.children());
        term.fold((own, 1), |(work, nodes), operand| {
            let (more_work, more_nodes) = costs(operand);
            (work.saturating_add(more_work), nodes.saturating_add(more_nodes))
        })
    }
}

/// What one op costs each run, in multiply-accumulates.
pub(super) fn work(egraph: &EGraph, head: &Head, class: Class, operands: &[Class]) -> u128 {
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
