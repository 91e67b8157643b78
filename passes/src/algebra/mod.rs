//! Rewrites a canonical graph by algebraic identities, where that leaves a run less to do.
//!
//! The graph is cut into [islands] at every value with several users, so no rewrite can duplicate work, and
//! whoever read one value still reads one value. Each distinct island is saturated in an e-graph and its cheapest
//! form extracted. An island that gains nothing stays as written. Rules that the caller has [added] may span shared
//! values, so they run before that, in one e-graph of the whole.
//!
//! The result is canonical, and has the same parameters and outputs. Under strict numerics it keeps every rounding.

mod added;
mod channel;
mod egraph;
mod extract;
mod islands;
mod proposals;
mod range;
mod rules;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fusewright_graph::{Graph, Id, Op, Region, TypeError};
use fusewright_kernel::Numerics;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::canonicalise::{Transcript, canonicalise_by, load_times};
use crate::{CompileError, Options, Pass, Statistics, TooLarge};
use added::Search;
pub(crate) use added::{Added, Simple};
pub use added::{AlgebraicRule, Argument, Function, RefusedRule, Right, RuleError, RuleSchema, SideError, Sort};
use egraph::{EGraph, Head, NODE_LIMIT};
use extract::Improved;
use islands::{Expression, Island, Islands};
use proposals::Proposals;
use rules::{RULES, Rule};

/// The canonical form of a graph, after every algebraic rewrite that pays and that the options allow.
pub fn simplify(graph: &Graph, options: &Options, statistics: &mut Statistics) -> Result<Graph, CompileError> {
    let rules = RULES.iter().filter(|rule| options.rules.is_enabled(rule.name)).copied().collect_vec();
    let canonical = |graph: &Graph, statistics: &mut Statistics| {
        statistics.timed(Pass::Canonicalise, |_| canonicalise_by(graph, &options.rules))
    };
    let mut solver = Solver { rules: &rules, options, solved: FxHashMap::default() };
    let mut search = Search::new(options, &rules);
    let mut graph = canonical(graph, statistics)?;
    // What the built-in rules cancel may have hidden a match, so the added ones then have a second turn.
    for turn in 0..2 {
        let added = search
            .as_mut()
            .map(|search| everywhere(&graph, true, &mut |graph, hoists| search.rewrite(graph, hoists, statistics)));
        match added.transpose()?.flatten() {
            Some(rewritten) => graph = canonical(&rewritten, statistics)?,
            None if turn > 0 => break,
            None => {}
        }
        match everywhere(&graph, true, &mut |graph, hoists| Ok(solver.rewrite(graph, hoists, statistics)?))? {
            Some(rewritten) => graph = canonical(&rewritten, statistics)?,
            None => break,
        }
    }
    statistics.remarks.extend(search.iter().flat_map(Search::warnings));
    Ok(graph)
}

/// The names of the built-in rules.
pub(crate) fn rule_names<'a>() -> impl Iterator<Item = &'a str> {
    RULES.iter().map(|rule| rule.name)
}

/// A graph that may be better, if there is one. What it replaces may be left in it, dead.
type Rewritten = Result<Option<Graph>, CompileError>;

/// Rewrites a graph, and those of its loops and branches. Each is told whether its work on weights will be hoisted.
fn everywhere(graph: &Graph, hoists: bool, rewrite: &mut dyn FnMut(&Graph, bool) -> Rewritten) -> Rewritten {
    let outer = rewrite(graph, hoists)?;
    let (graph, mut controls) = (outer.as_ref().unwrap_or(graph), FxHashMap::default());
    for id in graph.ids() {
        let mut changed = false;
        let mut inside = |region: &Region| -> Result<Region, CompileError> {
            let rewritten = everywhere(region, false, rewrite)?;
            changed |= rewritten.is_some();
            Ok(rewritten.map_or_else(|| region.clone(), Arc::new))
        };
        let op = match &graph[id].op {
            Op::Loop { condition, body, trips } => {
                Op::Loop { condition: inside(condition)?, body: inside(body)?, trips: *trips }
            }
            Op::Conditional(branches) => Op::Conditional(branches.iter().map(inside).try_collect()?),
            _ => continue,
        };
        controls.extend(changed.then_some((id, op)));
    }
    if controls.is_empty() {
        return Ok(outer);
    }
    Ok(Some(transcribe(graph, |transcript, id| Some(transcript.copy_as(id, controls.remove(&id)?)))?))
}

/// A copy of a graph, but for the nodes that `replace` writes itself.
fn transcribe(
    graph: &Graph,
    mut replace: impl FnMut(&mut Transcript, Id) -> Option<Result<(), TypeError>>,
) -> Result<Graph, TooLarge> {
    let mut transcript = Transcript::new(graph);
    for id in graph.ids() {
        let copied = replace(&mut transcript, id).unwrap_or_else(|| transcript.copy(id));
        copied.map_err(|cause| TooLarge { cause, place: graph.source(id).clone() })?;
    }
    Ok(transcript.with_outputs())
}

/// Applies the built-in rules, island by island.
struct Solver<'a> {
    rules: &'a [Rule],
    options: &'a Options,
    /// By an island's expression, and whether it must keep its roundings.
    solved: FxHashMap<(Expression, bool), Option<Arc<Improved>>>,
}

impl Solver<'_> {
    fn rewrite(&mut self, graph: &Graph, hoists: bool, statistics: &mut Statistics) -> Result<Option<Graph>, TooLarge> {
        let (islands, mut improved) = (Islands::new(graph, load_times(graph), hoists), FxHashMap::default());
        for id in graph.ids() {
            if let Some(Island { expression, values, feeds_quantiser }) = islands.rooted_at(id) {
                let exact = feeds_quantiser || self.options.numerics == Numerics::Strict;
                improved.extend(self.solve(expression, exact, statistics).map(|better| (id, (better, values))));
            }
        }
        let replace = |transcript: &mut Transcript, id| {
            improved.get(&id).map(|(better, values)| splice(transcript, graph, better, values, id))
        };
        (!improved.is_empty()).then(|| transcribe(graph, replace)).transpose()
    }

    fn solve(&mut self, expression: Expression, exact: bool, statistics: &mut Statistics) -> Option<Arc<Improved>> {
        let rules = self.rules.iter().filter(|rule| rule.exact || !exact);
        let solve = |(expression, _): &(Expression, bool)| {
            let (mut egraph, classes) = EGraph::of(expression, self.options.node_limit.unwrap_or(NODE_LIMIT));
            let (written, mut proposals) =
                (extract::work_as_written(&egraph, expression, &classes), Proposals::default());
            let stop = egraph.saturate(rules, &mut proposals);
            let better = (proposals.kept() > 0).then(|| extract::cheaper_than(written, &egraph, &classes)).flatten();
            statistics.searched(Pass::Algebra, egraph.egg.nodes().len(), egraph.egg.number_of_classes(), stop);
            proposals.tally(&egraph, better.iter().flat_map(|it| it.nodes.iter().cloned()), statistics);
            better.map(Arc::new)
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
