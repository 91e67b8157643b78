//! Applies an added rule at one class of an e-graph, and remembers what a user should be told of the rule.

use std::collections::hash_map::Entry;

use fusewright_graph::{Id, Op, Role};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::equation::{Declined, Equation, Variable};
use super::matching::{STEPS, is_present, mirrored};
use super::trial::{self, Verdict};
use super::{Added, RefusedRule};
use crate::Rules;
use crate::algebra::egraph::{Class, EGraph, Head, Operands};
use crate::algebra::proposals::Proposals;
use crate::canonicalise::Known;

/// The matching that the added rules may do in one e-graph. It must not be used for another.
pub(in crate::algebra) struct Budget {
    steps: usize,
    limit: usize,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self { steps: 0, limit: steps }
    }

    pub fn is_spent(&self) -> bool {
        self.steps >= self.limit
    }
}

/// An added rule during one compilation, which may have several e-graphs.
pub(in crate::algebra) struct InUse<'a> {
    rule: &'a Added,
    /// Those that canonicalise its sides.
    rules: &'a Rules,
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

impl<'a> InUse<'a> {
    /// The added rules that are left on.
    pub fn all(rules: &'a Rules) -> Vec<Self> {
        rules.algebraic.iter().filter(|rule| rules.is_enabled(&rule.name)).map(|rule| Self::new(rule, rules)).collect()
    }

    /// Notes that it was still adding to an e-graph when a limit stopped the search.
    pub fn note_stopped(&mut self) {
        self.was_stopped = true;
    }

    /// What a user should know of it, once every graph has been rewritten.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unmatched = "its left side matches nothing in the canonical program";
        let remarks = [
            (!self.has_applied).then(|| format!("never applied: {}", self.hindrance.as_deref().unwrap_or(unmatched))),
            self.fills_gaps
                .then(|| "gives a number where its left side gives NaN, which is assumed not to occur".into()),
            self.overflow.as_ref().map(|example| format!("is refused in a type where it overflows: {example}")),
            self.was_stopped.then(|| "was still at work when the search reached a limit; it may loop".into()),
        ];
        let place = self.rule.rule.place().map(|place| format!("{place}: ")).unwrap_or_default();
        remarks.into_iter().flatten().map(move |remark| format!("{place}the rule `{}` {remark}", self.rule.name))
    }

    fn new(rule: &'a Added, rules: &'a Rules) -> Self {
        let hindrance = rule.outlines.is_empty().then(|| "its left side does not depend on every variable".to_owned());
        Self {
            rule,
            rules,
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
    pub fn apply(
        &mut self,
        egraph: &mut EGraph,
        proposals: &mut Proposals<'a>,
        budget: &mut Budget,
        class: Class,
        exact: bool,
    ) -> Result<bool, RefusedRule> {
        let (mut bindings, mut refusal, mut is_right) = (IndexSet::default(), None, false);
        if egraph.is_full() || budget.is_spent() {
            self.hindrance.get_or_insert_with(|| "it had matched nothing when the node limit was reached".to_owned());
            return Ok(false);
        }
        for outline in &*self.rule.outlines {
            let steps = outline.suggest(egraph, class, &mut bindings);
            self.was_stopped |= steps > STEPS;
            budget.steps += steps;
        }
        let before = proposals.kept();
        for binding in bindings {
            let rule = &*self.rule.rule;
            let variable = |&x: &Class| {
                let role = if egraph.facts(x).known == Known::AtRun { Role::Input } else { Role::Weight };
                Variable { ty: egraph.ty(x).clone(), role }
            };
            let instance = match self.instances.entry(binding.iter().map(variable).collect()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let equation = Equation::new(rule, new.key(), self.rules).ok();
                    new.insert(equation.map(|equation| Instance { equation, verdict: None }))
                }
            };
            let Some(Instance { equation, verdict }) = instance else { continue };
            if egraph.is_full()
                || budget.is_spent()
                || !is_present(egraph, equation, &binding, class, &mut budget.steps)
            {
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
                        let equal = add_side(egraph, equation, right, &binding);
                        proposals.offer(egraph, &self.rule.name, class, equal);
                        continue;
                    }
                },
            };
            proposals.prune(&self.rule.name);
            self.hindrance = Some(hindrance);
        }
        let is_new = proposals.kept() > before;
        refusal.filter(|_| !is_right).map_or(Ok(is_new), Err)
    }
}

/// Adds one side of an equation on the values of its variables.
fn add_side(egraph: &mut EGraph, equation: &Equation, side: Id, binding: &[Class]) -> Class {
    let (graph, mut classes) = (&equation.graph, FxHashMap::default());
    let in_side = graph.needed([side], |_| false);
    for id in graph.ids().filter(|id| in_side[id.index()]) {
        let (op, operands): (_, Operands) = (&graph[id].op, graph[id].operands.iter().map(|x| classes[x]).collect());
        let class = match *op {
            Op::Parameter(variable) => binding[variable],
            _ => mirrored(op)
                .and_then(|op| egraph.lookup(op, &[operands[1], operands[0]]))
                .unwrap_or_else(|| egraph.insert(Head::Op(op.clone(), None), operands)),
        };
        classes.insert(id, class);
    }
    classes[&side]
}
