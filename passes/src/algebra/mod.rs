//! Rewrites a canonical graph by algebraic identities, where that leaves a run less to do.
//!
//! The graph is cut into [islands] at every value with several users, so no rewrite can duplicate work, and
//! whoever read one value still reads one value. Each distinct island is saturated in an e-graph and its cheapest
//! form extracted. An island that gains nothing stays as written.
//!
//! The result is canonical, and has the same parameters and outputs. Under strict numerics it keeps every rounding.

mod channel;
mod egraph;
mod extract;
mod islands;
mod rules;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fusewright_graph::{Graph, Id, Op, Region, TypeError};
use fusewright_kernel::Numerics;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::canonicalise::{Transcript, load_times};
use crate::{TooLarge, canonicalise};
use egraph::{EGraph, Head};
use extract::Improved;
use islands::{Expression, Island, Islands};
use rules::{RULES, Rule};

/// The canonical form of a graph, after every algebraic rewrite that pays.
pub fn simplify(graph: &Graph, numerics: Numerics) -> Result<Graph, TooLarge> {
    simplify_by(RULES, graph, numerics)
}

/// The names of the built-in rules.
pub(crate) fn rule_names<'a>() -> impl Iterator<Item = &'a str> {
    RULES.iter().map(|rule| rule.name)
}

fn simplify_by(rules: &[Rule], graph: &Graph, numerics: Numerics) -> Result<Graph, TooLarge> {
    let canonical = canonicalise(graph)?;
    let mut solver = Solver { rules, numerics, solved: FxHashMap::default() };
    solver.rewrite(&canonical, true)?.map_or(Ok(canonical), |rewritten| canonicalise(&rewritten))
}

struct Solver<'a> {
    rules: &'a [Rule],
    numerics: Numerics,
    /// By an island's expression, and whether it must keep its roundings.
    solved: FxHashMap<(Expression, bool), Option<Arc<Improved>>>,
}

impl Solver<'_> {
    /// The graph with its islands improved, if any is. What they replace is left behind, dead.
    fn rewrite(&mut self, graph: &Graph, hoists: bool) -> Result<Option<Graph>, TooLarge> {
        let (mut improved, mut controls) = (FxHashMap::default(), FxHashMap::default());
        let islands = Islands::new(graph, load_times(graph), hoists);
        for id in graph.ids() {
            if let Some(Island { expression, values, feeds_quantiser }) = islands.rooted_at(id) {
                let exact = feeds_quantiser || self.numerics == Numerics::Strict;
                improved.extend(self.solve(expression, exact).map(|better| (id, (better, values))));
            }
            controls.extend(self.rewrite_regions(&graph[id].op)?.map(|op| (id, op)));
        }
        if improved.is_empty() && controls.is_empty() {
            return Ok(None);
        }
        let mut transcript = Transcript::new(graph);
        for id in graph.ids() {
            let copied = match (improved.get(&id), controls.remove(&id)) {
                (Some((better, values)), _) => splice(&mut transcript, graph, better, values, id),
                (_, Some(op)) => transcript.copy_as(id, op),
                _ => transcript.copy(id),
            };
            copied.map_err(|cause| TooLarge { cause, place: graph.source(id).clone() })?;
        }
        Ok(Some(transcript.with_outputs()))
    }

    /// A loop or a conditional with its regions rewritten, if any is.
    fn rewrite_regions(&mut self, op: &Op) -> Result<Option<Op>, TooLarge> {
        let mut changed = false;
        let mut rewrite = |region: &Region| {
            let rewritten = self.rewrite(region, false)?;
            changed |= rewritten.is_some();
            Ok(rewritten.map_or_else(|| region.clone(), Arc::new))
        };
        let op = match op {
            Op::Loop { condition, body, trips } => {
                Op::Loop { condition: rewrite(condition)?, body: rewrite(body)?, trips: *trips }
            }
            Op::Conditional(branches) => Op::Conditional(branches.iter().map(rewrite).try_collect()?),
            _ => return Ok(None),
        };
        Ok(changed.then_some(op))
    }

    fn solve(&mut self, expression: Expression, exact: bool) -> Option<Arc<Improved>> {
        let rules = self.rules.iter().filter(|rule| rule.exact || !exact);
        let solve = |(expression, _): &(Expression, bool)| {
            let (mut egraph, classes) = EGraph::of(expression);
            let written = extract::work_as_written(&egraph, expression, &classes);
            egraph.saturate(rules).then(|| extract::cheaper_than(written, &egraph, &classes))?.map(Arc::new)
        };
        self.solved.entry((expression, exact)).or_insert_with_key(solve).clone()
    }
}

/// Puts `better` in the place of the island at `root`, whose steps compute `values`.
fn splice(into: &mut Transcript, graph: &Graph, better: &Improved, values: &[Id], root: Id) -> Result<(), TypeError> {
    let mut added: Vec<Id> = Vec::with_capacity(better.steps.len());
    for (step, &origin) in better.steps.iter().zip(&better.origins) {
        added.push(match &step.head {
            Head::Leaf(position, _) => into.counterpart(values[*position]),
            Head::Op(op, _) => {
                let operands = step.operands.iter().map(|&operand| added[operand]).collect_vec();
                into.graph.push(op.clone(), &operands, graph.source(values[origin]).clone())?
            }
        });
    }
    into.bind(root, added[added.len() - 1]);
    Ok(())
}
