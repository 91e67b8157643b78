//! Saturates a whole graph with the identities, and with the rules that the caller has added.

use fusewright_kernel::Numerics;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::added::{Budget, InUse};
use super::egraph::Class;
use super::identities::Identity;
use super::islands::feeding_quantisers;
use super::proposals::Proposals;
use super::rules::Rule;
use super::whole::Whole;
use crate::canonicalise::Known;
use crate::{RefusedRule, Stop};

/// A sweep extends a chain of added rules by one at least.
const SWEEP_LIMIT: usize = 30;

/// The steps of matching that each node of the limit allows. In a dense e-graph they grow much faster than the nodes.
const STEPS_PER_NODE: usize = 2_000;

/// The most rules in a row that lead to a node on which identities are still tried. Some undo each other.
const GENERATIONS: u8 = 3;

/// The saturation of one graph.
pub(super) struct Saturation<'a, 'r, 'g> {
    pub whole: Whole<'g>,
    pub proposals: Proposals<'a>,
    identities: &'r [Identity],
    /// The rules of the islands. They also work on what added rules make.
    tidying: &'r [Rule],
    added: &'r mut [InUse<'a>],
    budget: Budget,
    is_strict: bool,
    /// The nodes that must keep their roundings whatever the numerics.
    quantised: FxHashSet<usize>,
    /// By node, how many rules in a row led to it.
    generations: Vec<u8>,
    /// The nodes before this one have met the identities.
    next: usize,
}

impl<'a, 'r, 'g> Saturation<'a, 'r, 'g> {
    pub fn new(
        whole: Whole<'g>,
        (identities, tidying, added): (&'r [Identity], &'r [Rule], &'r mut [InUse<'a>]),
        numerics: Numerics,
        node_limit: usize,
    ) -> Self {
        Self {
            proposals: Proposals::default(),
            identities,
            tidying,
            added,
            budget: Budget::new(node_limit * STEPS_PER_NODE),
            is_strict: numerics == Numerics::Strict,
            quantised: feeding_quantisers(whole.graph).map(|id| id.index()).collect(),
            generations: vec![0; whole.graph.len()],
            next: 0,
            whole,
        }
    }

    pub fn run(&mut self) -> Result<Stop, RefusedRule> {
        let (mut stop, mut active) = (Stop::SweepLimit, [Vec::new(), Vec::new()]);
        for _ in 0..SWEEP_LIMIT {
            let before = self.proposals.kept();
            // A sweep that a limit cuts short may not reach the rule at fault, so the one before it counts too.
            active = [self.sweep()?, std::mem::take(&mut active[0])];
            // The added rules go first, so that a form which both find is credited to them.
            self.apply_identities();
            if self.proposals.kept() > before {
                self.whole.egraph.egg.rebuild();
            }
            if self.whole.egraph.is_full() || self.budget.is_spent() {
                stop = Stop::NodeLimit;
                break;
            } else if self.proposals.kept() == before || self.added.is_empty() {
                return Ok(Stop::Saturated);
            }
        }
        active.into_iter().flatten().for_each(|position| self.added[position].note_stopped());
        Ok(stop)
    }

    /// Tries the identities once on each node, those that they make included.
    fn apply_identities(&mut self) {
        while self.next < self.whole.egraph.egg.nodes().len() && !self.whole.egraph.is_full() {
            let age = self.next;
            self.next += 1;
            let Some(node) = self.whole.egraph.node_at(age).filter(|_| self.generations[age] < GENERATIONS) else {
                continue;
            };
            if self.whole.egraph.facts(node.class).known != Known::AtRun {
                continue;
            }
            let exact = self.is_strict || self.quantised.contains(&age);
            for identity in self.identities.iter().filter(|identity| identity.exact || !exact) {
                self.proposals.attempt_at(age);
                match (identity.rewrite)(&mut self.whole, &node) {
                    Some(equal) => self.proposals.offer(&mut self.whole.egraph, identity.name, node.class, equal),
                    // What a rule has built before it gave up is part of no form.
                    None => self.generations.resize(self.whole.egraph.egg.nodes().len(), GENERATIONS),
                }
                self.inherit(age, exact);
            }
        }
    }

    /// Tries the added rules on every class, and gives the positions of those that gave something new.
    fn sweep(&mut self) -> Result<Vec<usize>, RefusedRule> {
        let (mut active, mut seen) = (vec![false; self.added.len()], FxHashSet::default());
        let egg = &self.whole.egraph.egg;
        let quantised: FxHashSet<Class> = self.quantised.iter().map(|&age| egg.find(age.into())).collect();
        for age in 0..if self.added.is_empty() { 0 } else { egg.nodes().len() } {
            let egraph = &mut self.whole.egraph;
            let class = egraph.egg.find(age.into());
            let exact = self.is_strict || quantised.contains(&class) || self.quantised.contains(&age);
            let has_new_operand = egg::Language::any(&egraph.egg.nodes()[age], |x| egraph.egg[x].len() > 1);
            if age >= self.whole.graph.len() || has_new_operand {
                self.proposals.attempt_at(age);
                egraph.apply_at(age, self.tidying.iter().filter(|rule| rule.exact || !exact), &mut self.proposals);
            }
            if seen.insert(class) && egraph.facts(class).known != Known::Always {
                for (rule, is_active) in self.added.iter_mut().zip(&mut active) {
                    self.proposals.attempt_at(age);
                    *is_active |= rule.apply(egraph, &mut self.proposals, &mut self.budget, class, exact)?;
                }
            }
            self.inherit(age, exact);
        }
        Ok(active.into_iter().positions(|is_active| is_active).collect())
    }

    /// Records that the newest nodes derive from the one of this age.
    fn inherit(&mut self, age: usize, exact: bool) {
        let new = self.generations.len()..self.whole.egraph.egg.nodes().len();
        self.generations.resize(new.end, self.generations[age].saturating_add(1));
        self.quantised.extend(new.filter(|_| exact && !self.is_strict));
        self.whole.attribute_to(age.into());
    }
}
