//! Saturates a whole graph with the added rules. The built-in ones join in wherever those have added something.

use fusewright_graph::Graph;
use fusewright_kernel::Numerics;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::RefusedRule;
use super::apply::{Budget, InUse};
use super::choose::choose;
use super::whole::Whole;
use crate::algebra::egraph::{Class, NODE_LIMIT};
use crate::algebra::islands::{ISLAND_OPS, feeding_quantisers};
use crate::algebra::proposals::Proposals;
use crate::algebra::rules::Rule;
use crate::canonicalise::Known;
use crate::{CompileError, Options, Pass, Statistics, Stop};

/// A sweep extends a chain of rules by one at least.
const SWEEP_LIMIT: usize = 30;

/// The steps of matching that each node of the limit allows. In a dense e-graph they grow much faster than the nodes.
const STEPS_PER_NODE: usize = 2_000;

/// The added rules of one compilation, and what has been learnt of them.
pub(in crate::algebra) struct Search<'a> {
    options: &'a Options,
    built_in: &'a [Rule],
    added: Vec<InUse<'a>>,
}

/// The saturation of one graph.
struct Round<'a, 'g> {
    whole: Whole<'g>,
    proposals: Proposals<'a>,
    /// Where an added rule has given something new.
    matched: Vec<Class>,
    /// Values that must keep their roundings whatever the numerics.
    quantised: Vec<Class>,
    budget: Budget,
}

impl Round<'_, '_> {
    fn is_at_limit(&self) -> bool {
        self.whole.egraph.is_full() || self.budget.is_spent()
    }
}

impl<'a> Search<'a> {
    /// There is none unless some rule is added and left on.
    pub fn new(options: &'a Options, built_in: &'a [Rule]) -> Option<Self> {
        let added = InUse::all(&options.rules);
        (!added.is_empty()).then_some(Self { options, built_in, added })
    }

    /// The graph in its cheapest form, if any rule applies. Its regions are left as they are.
    pub fn rewrite(
        &mut self,
        graph: &Graph,
        hoists: bool,
        stats: &mut Statistics,
    ) -> Result<Option<Graph>, CompileError> {
        // The e-graph is as large as those of the islands that it spans could be together.
        let limit = self.options.node_limit.unwrap_or(NODE_LIMIT).saturating_mul(graph.len().div_ceil(ISLAND_OPS));
        let limit = limit.min(Options::MAX_NODE_LIMIT.max(2 * graph.len()));
        let (whole, budget) = (Whole::new(graph, hoists, limit), Budget::new(limit * STEPS_PER_NODE));
        let quantised = feeding_quantisers(graph).map(|id| whole.class(id)).collect();
        let mut round = Round { whole, proposals: Proposals::default(), matched: Vec::new(), quantised, budget };
        let stop = self.saturate(&mut round)?;

        let Round { whole, proposals, matched, .. } = round;
        let matched: FxHashSet<_> = matched.into_iter().map(|class| whole.egraph.egg.find(class)).collect();
        let chosen = (!matched.is_empty()).then(|| choose(&whole, &matched));
        stats.searched(Pass::Algebra, whole.egraph.egg.nodes().len(), whole.egraph.egg.number_of_classes(), stop);
        proposals.tally(&whole.egraph, chosen.iter().flat_map(|chosen| chosen.values().cloned()), stats);
        Ok(chosen.map(|chosen| whole.rebuild(&chosen)).transpose()?)
    }

    /// What a user should know of each rule, once every graph has been rewritten.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.added.iter().flat_map(InUse::warnings)
    }

    fn saturate(&mut self, round: &mut Round<'a, '_>) -> Result<Stop, RefusedRule> {
        let (mut stop, mut active) = (Stop::SweepLimit, [Vec::new(), Vec::new()]);
        for _ in 0..SWEEP_LIMIT {
            let before = round.proposals.kept();
            // A sweep that a limit cuts short may not reach the rule at fault, so the one before it counts too.
            active = [self.sweep(round)?, std::mem::take(&mut active[0])];
            if round.is_at_limit() {
                stop = Stop::NodeLimit;
                break;
            } else if round.proposals.kept() == before {
                return Ok(Stop::Saturated);
            }
        }
        active.into_iter().flatten().for_each(|position| self.added[position].note_stopped());
        Ok(stop)
    }

    /// Visits every class once, and gives the positions of the added rules that gave something new.
    fn sweep(&mut self, round: &mut Round<'a, '_>) -> Result<Vec<usize>, RefusedRule> {
        let mut active = vec![false; self.added.len()];
        let quantised: FxHashSet<_> = round.quantised.iter().map(|&class| round.whole.egraph.egg.find(class)).collect();
        let mut seen = FxHashSet::default();
        for index in 0..round.whole.egraph.egg.nodes().len() {
            let egraph = &mut round.whole.egraph;
            let (class, first_new) = (egraph.egg.find(index.into()), egraph.egg.nodes().len());
            let is_quantised = quantised.contains(&class) || quantised.contains(&index.into());
            let exact = is_quantised || self.options.numerics == Numerics::Strict;
            let has_new_operand = egg::Language::any(&egraph.egg.nodes()[index], |x| egraph.egg[x].len() > 1);
            if index >= round.whole.graph.len() || has_new_operand {
                egraph.apply_at(index, self.built_in.iter().filter(|rule| rule.exact || !exact), &mut round.proposals);
            }
            if seen.insert(class) && egraph.facts(class).known != Known::Always {
                for (rule, is_active) in self.added.iter_mut().zip(&mut active) {
                    if rule.apply(&mut round.whole.egraph, &mut round.proposals, &mut round.budget, class, exact)? {
                        *is_active = true;
                        round.matched.push(class);
                    }
                }
            }
            if is_quantised {
                round.quantised.extend((first_new..round.whole.egraph.egg.nodes().len()).map(Class::from));
            }
        }
        round.whole.egraph.egg.rebuild();
        Ok(active.into_iter().positions(|is_active| is_active).collect())
    }
}
