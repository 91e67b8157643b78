//! Saturates a whole graph with the added rules. The built-in ones join in wherever those have added something.

use std::collections::hash_map::Entry;

use fusewright_graph::{Graph, Role};
use fusewright_kernel::Numerics;
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::choose::choose;
use super::equation::{Declined, Equation, Variable};
use super::matching::{STEPS, is_present};
use super::trial::{self, Verdict};
use super::whole::Whole;
use super::{Added, RefusedRule};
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

struct InUse<'a> {
    rule: &'a Added,
    /// By the variables. There is none where the left side cannot be built.
    instances: FxHashMap<Vec<Variable>, Option<Instance>>,
    has_applied: bool,
    /// Why the latest match came to nothing.
    hindrance: Option<String>,
    fills_gaps: bool,
    /// A counter-example in a type that is too narrow for a rule that is right in others.
    overflow: Option<String>,
    /// Whether a limit has stopped the search for its left side, or the e-graph while it was still adding to it.
    was_stopped: bool,
}

struct Instance {
    equation: Equation,
    /// The trial waits for an exact match.
    verdict: Option<Result<Verdict, RefusedRule>>,
}

/// The saturation of one graph.
struct Round<'a, 'g> {
    whole: Whole<'g>,
    proposals: Proposals<'a>,
    /// Where an added rule has given something new.
    matched: Vec<Class>,
    /// Values that must keep their roundings whatever the numerics.
    quantised: Vec<Class>,
    steps: usize,
    step_limit: usize,
}

impl Round<'_, '_> {
    fn is_at_limit(&self) -> bool {
        self.whole.egraph.is_full() || self.steps >= self.step_limit
    }
}

impl<'a> Search<'a> {
    /// There is none unless some rule is added and left on.
    pub fn new(options: &'a Options, built_in: &'a [Rule]) -> Option<Self> {
        let enabled = options.rules.algebraic.iter().filter(|rule| options.rules.is_enabled(&rule.name));
        let added = enabled.map(InUse::new).collect_vec();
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
        let (whole, step_limit) = (Whole::new(graph, hoists, limit), limit * STEPS_PER_NODE);
        let quantised = feeding_quantisers(graph).map(|id| whole.class(id)).collect();
        let mut round =
            Round { whole, proposals: Proposals::default(), matched: Vec::new(), quantised, steps: 0, step_limit };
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
        self.added.iter().flat_map(|it| {
            let unmatched = "its left side matches nothing in the canonical program";
            let remarks = [
                (!it.has_applied).then(|| format!("never applied: {}", it.hindrance.as_deref().unwrap_or(unmatched))),
                it.fills_gaps
                    .then(|| "gives a number where its left side gives NaN, which is assumed not to occur".into()),
                it.overflow.as_ref().map(|example| format!("is refused in a type where it overflows: {example}")),
                it.was_stopped.then(|| "was still at work when the search reached a limit; it may loop".into()),
            ];
            let place = it.rule.rule.place().map(|place| format!("{place}: ")).unwrap_or_default();
            remarks.into_iter().flatten().map(move |remark| format!("{place}the rule `{}` {remark}", it.rule.name))
        })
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
        active.into_iter().flatten().for_each(|position| self.added[position].was_stopped = true);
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
                    *is_active |= rule.apply(round, class, exact, self.options)?;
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

impl<'a> InUse<'a> {
    fn new(rule: &'a Added) -> Self {
        let hindrance = rule.outlines.is_empty().then(|| "its left side does not depend on every variable".to_owned());
        Self {
            rule,
            instances: FxHashMap::default(),
            has_applied: false,
            hindrance,
            fills_gaps: false,
            overflow: None,
            was_stopped: false,
        }
    }

    /// Adds the right side wherever a class is the left, and says whether that was new.
    ///
    /// A broadcast operand can be bound before or after its broadcast. A rule is wrong only if it is right in neither way.
    fn apply(
        &mut self,
        round: &mut Round<'a, '_>,
        class: Class,
        exact: bool,
        options: &Options,
    ) -> Result<bool, RefusedRule> {
        let (mut bindings, mut refusal, mut is_right) = (IndexSet::default(), None, false);
        if round.is_at_limit() {
            self.hindrance.get_or_insert_with(|| "it had matched nothing when the node limit was reached".to_owned());
            return Ok(false);
        }
        for outline in &*self.rule.outlines {
            let steps = outline.suggest(&round.whole.egraph, class, &mut bindings);
            self.was_stopped |= steps > STEPS;
            round.steps += steps;
        }
        let before = round.proposals.kept();
        for binding in bindings {
            let (egraph, rule) = (&round.whole.egraph, &*self.rule.rule);
            let variable = |&x: &Class| {
                let role = if egraph.facts(x).known == Known::AtRun { Role::Input } else { Role::Weight };
                Variable { ty: egraph.ty(x).clone(), role }
            };
            let instance = match self.instances.entry(binding.iter().map(variable).collect()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let equation = Equation::new(rule, new.key(), &options.rules).ok();
                    new.insert(equation.map(|equation| Instance { equation, verdict: None }))
                }
            };
            let Some(Instance { equation, verdict }) = instance else { continue };
            if round.is_at_limit() || !is_present(egraph, equation, &binding, class, &mut round.steps) {
                continue;
            }
            let hindrance = match equation.right {
                Err(Declined::Guard) => "its guard holds at no match".to_owned(),
                Err(Declined::Unbuildable(_)) => format!("its right side cannot be built with {}", equation.types()),
                Ok(right) if right == equation.left => "its sides are the same once canonical".to_owned(),
                Ok(right) => match verdict.get_or_insert_with(|| trial::judge(rule, equation)) {
                    Err(wrong) => {
                        refusal.get_or_insert_with(|| wrong.clone());
                        continue;
                    }
                    Ok(Verdict { overflow: Some(example), .. }) => {
                        is_right = true;
                        self.overflow.get_or_insert_with(|| example.clone());
                        "its right side overflows".to_owned()
                    }
                    Ok(verdict) if exact && !verdict.exact => {
                        is_right = true;
                        "it changes roundings, which strict numerics or a later quantisation forbid".to_owned()
                    }
                    Ok(verdict) => {
                        (is_right, self.has_applied) = (true, true);
                        self.fills_gaps |= verdict.fills_gaps;
                        let equal = round.whole.add_side(equation, right, &binding);
                        round.proposals.offer(&mut round.whole.egraph, &self.rule.name, class, equal);
                        continue;
                    }
                },
            };
            round.proposals.prune(&self.rule.name);
            self.hindrance = Some(hindrance);
        }
        let is_new = round.proposals.kept() > before;
        round.matched.extend(is_new.then_some(class));
        refusal.filter(|_| !is_right).map_or(Ok(is_new), Err)
    }
}
