//! Applies the rules that only ever remove work, island by island.

use std::sync::Arc;

use fusewright_graph::{Graph, Id, TypeError};
use fusewright_kernel::Numerics;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::derivation::Rewrite;
use super::egraph::{EGraph, Head, NODE_LIMIT};
use super::extract::{self, Improved};
use super::islands::{Expression, Island, Islands};
use super::proposals::Proposals;
use super::regions::transcribe;
use super::rules::{RULES, Rule};
use crate::canonicalise::{Transcript, load_times};
use crate::{Options, Pass, Statistics, TooLarge};

pub(super) struct Tidier<'a> {
    pub rules: Vec<Rule>,
    options: &'a Options,
    /// By an island's expression, and whether it must keep its roundings.
    solved: FxHashMap<(Expression, bool), Option<Arc<Solved>>>,
}

struct Solved {
    better: Improved,
    /// The rules that made it, in the order in which they fired.
    rules: Vec<&'static str>,
}

impl<'a> Tidier<'a> {
    pub fn new(options: &'a Options) -> Self {
        let rules = RULES.iter().filter(|rule| options.rules.is_enabled(rule.name)).copied().collect();
        Self { rules, options, solved: FxHashMap::default() }
    }

    /// The graph with its better islands, if it has any. The `followed` ids move to it.
    pub fn rewrite(
        &mut self,
        graph: &Graph,
        hoists: bool,
        followed: &mut [Option<Id>],
        statistics: &mut Statistics,
    ) -> Result<Option<Graph>, TooLarge> {
        let (islands, mut improved) = (Islands::new(graph, load_times(graph), hoists), FxHashMap::default());
        for id in graph.ids() {
            let Some(Island { expression, values, feeds_quantiser }) = islands.rooted_at(id) else { continue };
            let exact = feeds_quantiser || self.options.numerics == Numerics::Strict;
            let Some(solved) = self.solve(expression, exact, statistics) else { continue };
            let computed =
                solved.better.steps.iter().zip(&solved.better.origins).filter(|(step, _)| !step.operands.is_empty());
            let sources = computed.map(|(_, &origin)| graph.source(values[origin])).dedup();
            for (rule, source) in solved.rules.iter().cartesian_product(sources) {
                statistics.rewrites.insert(Rewrite {
                    rule: (*rule).to_owned(),
                    source: source.clone(),
                    is_taken: true,
                });
            }
            improved.insert(id, (solved, values));
        }
        let replace = |transcript: &mut Transcript, id| {
            improved.get(&id).map(|(solved, values)| splice(transcript, graph, &solved.better, values, id))
        };
        (!improved.is_empty()).then(|| transcribe(graph, followed, replace)).transpose()
    }

    fn solve(&mut self, expression: Expression, exact: bool, statistics: &mut Statistics) -> Option<Arc<Solved>> {
        let rules = self.rules.iter().filter(|rule| rule.exact || !exact);
        let solve = |(expression, _): &(Expression, bool)| {
            let (mut egraph, classes) = EGraph::of(expression, self.options.node_limit.unwrap_or(NODE_LIMIT));
            let (written, mut proposals) =
                (extract::work_as_written(&egraph, expression, &classes), Proposals::default());
            let stop = egraph.saturate(rules, &mut proposals);
            let better = (proposals.kept() > 0).then(|| extract::cheaper_than(written, &egraph, &classes)).flatten();
            statistics.searched(Pass::Algebra, egraph.egg.nodes().len(), egraph.egg.number_of_classes(), stop);
            let chosen = proposals.chosen(&egraph, better.iter().flat_map(|it| &it.nodes));
            proposals.tally(&chosen, statistics);
            let fired = proposals.all().iter().zip(chosen).filter(|(_, is_chosen)| *is_chosen).map(|(it, _)| it.rule);
            let name = |rule: &str| RULES.iter().find(|it| it.name == rule).map(|it| it.name);
            better.map(|better| Arc::new(Solved { better, rules: fired.unique().filter_map(name).collect() }))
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
