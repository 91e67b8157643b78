//! Applies an added rule at one class of an e-graph, and remembers what a user should be told of the rule.

use fusewright_graph::{Id, Op};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::attributes::choices;
use super::equation::{Declined, Equation};
use super::joins::Joins;
use super::matching::{Binding, STEPS, Suggestions, is_present, suggest};
use super::outline::mirrored;
use super::schema::{Argument, RuleSchema, Sort, describe};
use super::trial::{Occasion, Verdict, judge};
use super::{Added, FROM_RIGHT_TO_LEFT, RefusedRule, first_line};
use crate::Rules;
use crate::algebra::egraph::{Class, EGraph, Head, Operands};
use crate::algebra::proposals::Proposals;

/// The most choices of axes, integers and shapes that are tried at one match.
const CHOICES: usize = 16_384;

/// The matching that the added rules may do in one e-graph. It must not be used for another.
pub(in crate::algebra) struct Budget {
    steps: usize,
    limit: usize,
    /// By each class at which a rule with several outputs has been applied, whether it had to be exact there.
    must_be_exact: FxHashMap<Class, bool>,
    /// By a rule's name and direction.
    joins: FxHashMap<(String, usize), Joins>,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self { steps: 0, limit: steps, must_be_exact: FxHashMap::default(), joins: FxHashMap::default() }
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
    sorts: Vec<Sort>,
    /// By the direction and the arguments. There is none where the left side cannot be built.
    instances: FxHashMap<(usize, Vec<Argument>), Option<Instance>>,
    has_applied: bool,
    /// Why the latest match came to nothing.
    hindrance: Option<String>,
    fills_gaps: bool,
    /// A counter-example in a type that is too narrow for a rule that is right in others.
    overflow: Option<String>,
    /// Whether a limit has stopped the search for its left side, or the e-graph while it was still adding to it.
    was_stopped: bool,
}

/// Where a rule is being applied.
struct Site<'a, 'e> {
    egraph: &'e mut EGraph,
    proposals: &'e mut Proposals<'a>,
    budget: &'e mut Budget,
    class: Class,
    exact: bool,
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
        let place = self.rule.directions[0].rule.place().map(|place| format!("{place}: ")).unwrap_or_default();
        remarks.into_iter().flatten().map(move |remark| format!("{place}the rule `{}` {remark}", self.rule.name))
    }

    fn new(rule: &'a Added, rules: &'a Rules) -> Self {
        let fault = rule.directions[0].outlines.as_ref().err();
        Self {
            rule,
            rules,
            sorts: rule.directions[0].rule.variables().into_iter().map(|(_, sort)| sort).collect(),
            instances: FxHashMap::default(),
            has_applied: false,
            hindrance: fault.map(|fault| format!("its left side {fault}")),
            fills_gaps: false,
            overflow: None,
            was_stopped: false,
        }
    }

    /// Adds the other side wherever a class is one side of the rule, and says whether that was new.
    ///
    /// A rule with several outputs looks for the others among the classes that it has been applied at, since it then
    /// knows whether each must be exact. It offers the equalities of one match in a row.
    pub fn apply(
        &mut self,
        egraph: &mut EGraph,
        proposals: &mut Proposals<'a>,
        budget: &mut Budget,
        class: Class,
        exact: bool,
    ) -> Result<bool, RefusedRule> {
        if egraph.is_full() || budget.is_spent() {
            self.hindrance.get_or_insert_with(|| "it had matched nothing when the node limit was reached".to_owned());
            return Ok(false);
        }
        let before = proposals.kept();
        for direction in 0..self.rule.directions.len() {
            self.apply_direction(direction, &mut Site { egraph, proposals, budget, class, exact })?;
        }
        Ok(proposals.kept() > before)
    }

    /// A broadcast operand can be bound before or after its broadcast. A rule is wrong only if it is right in neither way.
    fn apply_direction(&mut self, direction: usize, site: &mut Site<'a, '_>) -> Result<(), RefusedRule> {
        let rule = self.rule;
        let Ok(outlines) = &rule.directions[direction].outlines else { return Ok(()) };
        let (mut suggestions, mut refusal, mut is_right) = (Suggestions::default(), None, false);
        for outline in outlines {
            if outline.roots.len() > 1 {
                site.budget.must_be_exact.insert(site.egraph.egg.find(site.class), site.exact);
            }
            let eligible = |class| site.budget.must_be_exact.contains_key(&class);
            let steps = suggest(outline, site.egraph, site.class, &eligible, &mut suggestions);
            self.was_stopped |= steps > STEPS;
            site.budget.steps += steps;
        }
        for (binding, reached) in suggestions {
            let choices = choices(site.egraph, &self.sorts, outlines, &binding, &reached);
            for (count, arguments) in choices.into_iter().multi_cartesian_product().enumerate() {
                if count == CHOICES || site.egraph.is_full() || site.budget.is_spent() {
                    self.was_stopped |= count == CHOICES;
                    break;
                }
                match self.apply_at(direction, arguments, &binding, site) {
                    Ok(holds) => is_right |= holds,
                    Err(wrong) => refusal = refusal.or(Some(wrong)),
                }
            }
        }
        refusal.filter(|_| !is_right).map_or(Ok(()), Err)
    }

    /// Applies the rule at some arguments if its left side is there, and says whether it has been found right.
    fn apply_at(
        &mut self,
        direction: usize,
        arguments: Vec<Argument>,
        binding: &Binding,
        site: &mut Site<'a, '_>,
    ) -> Result<bool, RefusedRule> {
        let (name, rule) = (self.rule.name.as_str(), &*self.rule.directions[direction].rule);
        let joins = || (name.to_owned(), direction);
        let members = match &binding.outputs[..] {
            [_] => None,
            outputs => match site.budget.joins.entry(joins()).or_default().admit(site.egraph, outputs) {
                None => return Ok(false),
                members => members,
            },
        };
        let instance = self.instances.entry((direction, arguments)).or_insert_with_key(|(_, arguments)| {
            Equation::new(rule, arguments, self.rules).map(|equation| Instance { equation, verdict: None })
        });
        site.budget.steps += 1;
        let Some(Instance { equation, verdict }) = instance else { return Ok(false) };
        if !is_present(site.egraph, equation, binding, &mut site.budget.steps) {
            return Ok(false);
        }
        let is_exact = |class| site.budget.must_be_exact.get(class) == Some(&true);
        let exact = site.exact || members.is_some() && binding.outputs.iter().any(is_exact);
        let (hindrance, is_right) = match &equation.right {
            Err(Declined::Guard) => ("its guard holds at no match".to_owned(), false),
            Err(Declined::Unbuildable(cause)) => {
                let types = describe(rule, &equation.arguments);
                (format!("its right side cannot be built with {types}: {}", first_line(cause)), false)
            }
            Ok(right) if *right == equation.left => ("its sides are the same once canonical".to_owned(), false),
            Ok(right) => match verdict.get_or_insert_with(|| judge_match(rule, equation, direction)) {
                Err(wrong) => return Err(wrong.clone()),
                Ok(Verdict { overflow: Some(example), .. }) => {
                    self.overflow.get_or_insert_with(|| example.clone());
                    ("its right side overflows".to_owned(), true)
                }
                Ok(verdict) if exact && !verdict.exact => {
                    ("it changes roundings, which strict numerics or a later quantisation forbid".to_owned(), true)
                }
                Ok(verdict) => {
                    self.has_applied = true;
                    self.fills_gaps |= verdict.fills_gaps;
                    let first_new = site.egraph.egg.nodes().len();
                    let equal = add_side(site.egraph, equation, right, &binding.tensors);
                    if let Some(members) = members {
                        let added = first_new..site.egraph.egg.nodes().len();
                        site.budget.joins.entry(joins()).or_default().record(members, added);
                    }
                    for (&output, equal) in binding.outputs.iter().zip(equal) {
                        site.proposals.offer(site.egraph, name, output, equal);
                    }
                    return Ok(true);
                }
            },
        };
        site.proposals.prune(name);
        self.hindrance = Some(hindrance);
        Ok(is_right)
    }
}

fn judge_match(rule: &dyn RuleSchema, equation: &Equation, direction: usize) -> Result<Verdict, RefusedRule> {
    let mut tried = vec![format!("it matches with {}", describe(rule, &equation.arguments))];
    tried.extend((direction > 0).then(|| FROM_RIGHT_TO_LEFT.to_owned()));
    judge(rule, equation, Occasion::Match, &mut tried)
}

/// Adds one side of an equation on the values of its variables.
fn add_side(egraph: &mut EGraph, equation: &Equation, side: &[Id], binding: &[Class]) -> Vec<Class> {
    let (graph, mut classes) = (&equation.graph, FxHashMap::default());
    let in_side = graph.needed(side.iter().copied(), |_| false);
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
    side.iter().map(|id| classes[id]).collect()
}
