//! Finds smaller shapes that a rule still admits, so that it can be tried quickly.

use fusewright_graph::{Graph, Op};
use itertools::Itertools;

use super::draws::literals;
use super::equation::{Attempt, Equation, Stage};
use super::extents::Extents;
use super::schema::{Argument, RuleSchema};
use crate::Rules;
use crate::canonicalise::SETTLE_INDICES;

/// The [`effort`] that is not worth shrinking.
const SMALL: u64 = 1 << 12;

/// The effort that is worth a search for the extents that must shrink together.
const LARGE: u64 = 1 << 16;

/// About how many elements the interpreter computes.
pub(super) fn effort(graph: &Graph) -> u64 {
    let of_node = |id| (graph[id].ty.elements() as u64).saturating_add(graph.product_macs(id) as u64 / 8);
    graph.ids().map(of_node).fold(0, u64::saturating_add)
}

/// The rule at the shapes at which to try it, or none for its own.
///
/// The first are the smallest that it admits. If those lose one of its bounds, as `x[:64]` does below 65 rows, the next
/// keep them all: in every extent at once or, if that takes more than the `most` effort, along one axis at a time.
pub(super) fn shapes_to_try(rule: &dyn RuleSchema, equation: &Equation, most: u64) -> Vec<Option<Equation>> {
    let bounds = Bounds::of(rule, equation);
    let smallest = shrunken(rule, equation, |_| true);
    if smallest.as_ref().is_none_or(|it| bounds.are_kept(it, |_| true)) {
        return vec![smallest];
    }
    let all_kept = shrunken(rule, equation, |it| bounds.are_kept(it, |_| true));
    if effort(&all_kept.as_ref().unwrap_or(equation).graph) <= most {
        return vec![smallest, all_kept];
    }
    let one_kept = |axis| {
        let allowed = |it: &Equation| bounds.are_kept(it, |other| other == axis);
        let smaller = shrunken(rule, equation, allowed);
        // The other axes have had their trial at the smallest shapes, so they may go down to 1 to make room.
        let mut state = Shrinking::new(rule, smaller.as_ref().unwrap_or(equation), &allowed);
        for position in 0..bounds.extents.len() {
            if state.effort > most {
                state.resize_with_others(position, 1);
            }
        }
        state.least.or(smaller)
    };
    let shapes = std::iter::once(smallest).chain((0..bounds.extents.len()).map(one_kept));
    shapes.unique_by(|it| it.as_ref().map(|it| it.arguments.clone())).collect()
}

/// What tells a rule's own shapes from smaller ones.
struct Bounds<'a> {
    rule: &'a dyn RuleSchema,
    graph: &'a Graph,
    /// See [`unsettled`]. There is none for a rule with no positions in it.
    unsettled: Option<Graph>,
    /// Those of all variables.
    extents: Vec<usize>,
    /// By extent, whether it moves a slice that an integer of the match may bound. Such an extent is kept as it is.
    is_sliced: Vec<bool>,
    /// The whole numbers that it mentions.
    numbers: Vec<usize>,
}

impl<'a> Bounds<'a> {
    fn of(rule: &'a dyn RuleSchema, equation: &'a Equation) -> Self {
        let graph = &equation.graph;
        let whole = literals(graph).filter(|it| it.fract() == 0.0).map(|it| it as usize);
        let (arguments, numbers) = (&equation.arguments, whole.chain(rule.bounds()).collect());
        let extents = extents(arguments);
        let has_integers = arguments.iter().any(|it| matches!(it, Argument::Integer(_)));
        let slices = has_integers.then(|| Attempt::new(rule, arguments).slices()).filter(|it| !it.is_empty());
        let is_sliced = |(position, &extent): (usize, &usize)| {
            slices.as_ref().is_some_and(|slices| {
                let grown = Extents::new(rule, arguments, Stage::Degenerate, false).with(position, 2 * extent);
                grown.is_none_or(|it| Attempt::new(rule, &it).slices() != *slices)
            })
        };
        let has_positions = graph.ids().any(|id| matches!(graph[id].op, Op::Iota { .. }));
        let unsettled = has_positions.then(|| unsettled(rule, equation)).flatten();
        Self {
            rule,
            graph,
            unsettled,
            is_sliced: extents.iter().enumerate().map(is_sliced).collect(),
            extents,
            numbers,
        }
    }

    /// Whether a smaller equation has the same ops, and each extent at a `chosen` position still passes every number that it did.
    fn are_kept(&self, smaller: &Equation, chosen: impl Fn(usize) -> bool) -> bool {
        let passes = |(position, (&large, small)): (usize, (&usize, usize))| {
            let is_lost = |number| (small..large).contains(number);
            !chosen(position) || small == large || !self.is_sliced[position] && !self.numbers.iter().any(is_lost)
        };
        let only_settles = |own| unsettled(self.rule, smaller).is_some_and(|it| have_same_ops(own, &it));
        (have_same_ops(self.graph, &smaller.graph) || self.unsettled.as_ref().is_some_and(only_settles))
            && self.extents.iter().zip(extents(&smaller.arguments)).enumerate().all(passes)
    }
}

/// An equation's graph with its tests of positions kept. Shrinking one axis may settle those, and leave another's to try.
fn unsettled(rule: &dyn RuleSchema, equation: &Equation) -> Option<Graph> {
    let mut rules = Rules::default();
    rules.disable(SETTLE_INDICES);
    Equation::new(rule, &equation.arguments, &rules).map(|it| it.graph)
}

/// Whether two graphs differ in nothing but their shapes and attributes.
fn have_same_ops(a: &Graph, b: &Graph) -> bool {
    a.len() == b.len() && a.ids().all(|id| a[id].op.name() == b[id].op.name())
}

/// The rule at the smallest shapes found that it admits and that are `allowed`, if any are smaller.
///
/// Halving everything keeps the ratios that a reshape or a join needs. Equal extents then shrink together, as a
/// product needs, then those that broadcasting lines up, then each alone, since a guard may fix only one of them.
/// If it is still large, each takes with it whatever it is a term or a factor of.
fn shrunken(rule: &dyn RuleSchema, equation: &Equation, allowed: impl Fn(&Equation) -> bool) -> Option<Equation> {
    let mut state = Shrinking::new(rule, equation, &allowed);
    while state.resize(|_, extent| if extent > 8 && extent % 2 == 0 { extent / 2 } else { extent }) {}
    for (ordinal, large) in extents(&state.variables).into_iter().unique().enumerate() {
        smaller(large, ordinal).any(|small| state.resize(|_, extent| if extent == large { small } else { extent }));
    }
    let from_last = state.variables.iter().flat_map(|variable| (0..variable.extents().len()).rev()).collect_vec();
    for (&axis, large) in from_last.iter().zip(extents(&state.variables)).unique() {
        let lines_up = |other: usize, extent| from_last[other] == axis && extent == large;
        smaller(large, axis).any(|small| state.resize(|at, extent| if lines_up(at, extent) { small } else { extent }));
    }
    for (axis, large) in extents(&state.variables).into_iter().enumerate() {
        smaller(large, axis).any(|small| state.resize(|other, extent| if other == axis { small } else { extent }));
    }
    for position in 0..extents(&state.variables).len() {
        let large = extents(&state.variables)[position];
        smaller(large, position).any(|small| state.effort <= LARGE || state.resize_with_others(position, small));
    }
    state.least
}

struct Shrinking<'a> {
    rule: &'a dyn RuleSchema,
    allowed: &'a dyn Fn(&Equation) -> bool,
    /// That of the rule's own shapes, which smaller ones must reach.
    stage: Stage,
    variables: Vec<Argument>,
    effort: u64,
    least: Option<Equation>,
}

impl<'a> Shrinking<'a> {
    fn new(rule: &'a dyn RuleSchema, equation: &Equation, allowed: &'a dyn Fn(&Equation) -> bool) -> Self {
        let (variables, effort) = (equation.arguments.clone(), effort(&equation.graph));
        Self { rule, allowed, stage: equation.stage, variables, effort, least: None }
    }

    /// Changes each extent, given its position among those of all variables, and says whether that was a gain.
    fn resize(&mut self, resized: impl Fn(usize, usize) -> usize) -> bool {
        let mut variables = self.variables.clone();
        let extents = variables.iter_mut().filter_map(Argument::shape_mut).flatten();
        extents.enumerate().for_each(|(position, extent)| *extent = resized(position, *extent));
        self.take(variables)
    }

    fn resize_with_others(&mut self, position: usize, extent: usize) -> bool {
        let changed = Extents::new(self.rule, &self.variables, self.stage, false).with(position, extent);
        let has_grown =
            |it: &[Argument]| extents(it).into_iter().zip(extents(&self.variables)).any(|(new, old)| new > old);
        changed.filter(|it| !has_grown(it)).is_some_and(|variables| self.take(variables))
    }

    fn take(&mut self, variables: Vec<Argument>) -> bool {
        if self.effort <= SMALL || variables == self.variables {
            return false;
        }
        let equation = Equation::new(self.rule, &variables, &Rules::default());
        let Some(equation) =
            equation.filter(|it| it.stage >= self.stage && it.mismatch().is_none() && (self.allowed)(it))
        else {
            return false;
        };
        (self.variables, self.effort, self.least) = (variables, effort(&equation.graph), Some(equation));
        true
    }
}

fn extents(variables: &[Argument]) -> Vec<usize> {
    variables.iter().flat_map(Argument::extents).copied().collect()
}

/// Extents to try in the place of one. The first differs from axis to axis, and is no power of two, by which a
/// division would be exact.
fn smaller(extent: usize, ordinal: usize) -> impl Iterator<Item = usize> {
    let powers = (1..extent.max(1).ilog2()).map(|exponent| 1 << exponent);
    [[3, 5, 7, 6][ordinal % 4]].into_iter().chain(powers).filter(move |&small| small < extent)
}
