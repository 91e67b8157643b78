//! Finds smaller shapes that a rule still admits, so that it can be tried quickly.

use fusewright_graph::Graph;
use itertools::Itertools;

use super::AlgebraicRule;
use super::draws::literals;
use super::equation::{Equation, Variable};
use crate::Rules;

/// The [`effort`] that is not worth shrinking.
const SMALL: u64 = 1 << 12;

/// About how many elements the interpreter computes.
pub(super) fn effort(graph: &Graph) -> u64 {
    let of_node = |id| (graph[id].ty.elements() as u64).saturating_add(graph.product_macs(id) as u64 / 8);
    graph.ids().map(of_node).fold(0, u64::saturating_add)
}

/// The rule at the shapes at which to try it, or none for its own.
///
/// The first are the smallest that it admits. If those lose one of its bounds, as `x[:64]` does below 65 rows, the next
/// keep them all: in every extent at once or, if that takes more than the `most` effort, along one axis at a time.
pub(super) fn shapes_to_try(rule: &dyn AlgebraicRule, equation: &Equation, most: u64) -> Vec<Option<Equation>> {
    let bounds = Bounds::of(rule, equation);
    let smallest = shrunken(rule, equation, |_| true);
    if smallest.as_ref().is_none_or(|it| bounds.are_kept(it, |_| true)) {
        return vec![smallest];
    }
    let all_kept = shrunken(rule, equation, |it| bounds.are_kept(it, |_| true));
    if effort(&all_kept.as_ref().unwrap_or(equation).graph) <= most {
        return vec![smallest, all_kept];
    }
    let one_kept = |axis| shrunken(rule, equation, |it| bounds.are_kept(it, |other| other == axis));
    let shapes = std::iter::once(smallest).chain((0..bounds.extents.len()).map(one_kept));
    shapes.unique_by(|it| it.as_ref().map(Equation::variables)).collect()
}

/// What tells a rule's own shapes from smaller ones.
struct Bounds<'a> {
    graph: &'a Graph,
    /// Those of all variables.
    extents: Vec<usize>,
    /// The whole numbers that it mentions.
    numbers: Vec<usize>,
}

impl<'a> Bounds<'a> {
    fn of(rule: &dyn AlgebraicRule, equation: &'a Equation) -> Self {
        let graph = &equation.graph;
        let whole = literals(graph).filter(|it| it.fract() == 0.0).map(|it| it as usize);
        Self { graph, extents: extents(&equation.variables()), numbers: whole.chain(rule.bounds()).collect() }
    }

    /// Whether a smaller equation has the same ops, and each extent at a `chosen` position still passes every number that it did.
    fn are_kept(&self, smaller: &Equation, chosen: impl Fn(usize) -> bool) -> bool {
        let passes = |(position, (&large, small)): (usize, (&usize, usize))| {
            !chosen(position) || !self.numbers.iter().any(|number| (small..large).contains(number))
        };
        have_same_ops(self.graph, &smaller.graph)
            && self.extents.iter().zip(extents(&smaller.variables())).enumerate().all(passes)
    }
}

/// Whether two graphs differ in nothing but their shapes and attributes.
fn have_same_ops(a: &Graph, b: &Graph) -> bool {
    a.len() == b.len() && a.ids().all(|id| a[id].op.name() == b[id].op.name())
}

/// The rule at the smallest shapes found that it admits and that are `allowed`, if any are smaller.
///
/// Halving everything keeps the ratios that a reshape or a join needs. Equal extents then shrink together, as a
/// product needs, then those that broadcasting lines up, and last each alone, since a guard may fix only one of them.
fn shrunken(rule: &dyn AlgebraicRule, equation: &Equation, allowed: impl Fn(&Equation) -> bool) -> Option<Equation> {
    let (variables, effort) = (equation.variables(), effort(&equation.graph));
    let mut state = Shrinking { rule, allowed: &allowed, variables, effort, least: None };
    while state.resize(|_, extent| if extent > 8 && extent % 2 == 0 { extent / 2 } else { extent }) {}
    for (ordinal, large) in extents(&state.variables).into_iter().unique().enumerate() {
        smaller(large, ordinal).any(|small| state.resize(|_, extent| if extent == large { small } else { extent }));
    }
    let from_last = state.variables.iter().flat_map(|variable| (0..variable.ty.rank()).rev()).collect_vec();
    for (&axis, large) in from_last.iter().zip(extents(&state.variables)).unique() {
        let lines_up = |other: usize, extent| from_last[other] == axis && extent == large;
        smaller(large, axis).any(|small| state.resize(|at, extent| if lines_up(at, extent) { small } else { extent }));
    }
    for (axis, large) in extents(&state.variables).into_iter().enumerate() {
        smaller(large, axis).any(|small| state.resize(|other, extent| if other == axis { small } else { extent }));
    }
    state.least
}

struct Shrinking<'a> {
    rule: &'a dyn AlgebraicRule,
    allowed: &'a dyn Fn(&Equation) -> bool,
    variables: Vec<Variable>,
    effort: u64,
    least: Option<Equation>,
}

impl Shrinking<'_> {
    /// Changes each extent, given its position among those of all variables, and says whether that was a gain.
    fn resize(&mut self, resized: impl Fn(usize, usize) -> usize) -> bool {
        let mut variables = self.variables.clone();
        let extents = variables.iter_mut().flat_map(|variable| &mut variable.ty.shape);
        extents.enumerate().for_each(|(position, extent)| *extent = resized(position, *extent));
        if self.effort <= SMALL || variables == self.variables {
            return false;
        }
        let equation = Equation::new(self.rule, &variables, &Rules::default());
        let Some(equation) = equation.ok().filter(|it| it.is_well_typed() && (self.allowed)(it)) else { return false };
        (self.variables, self.effort, self.least) = (variables, effort(&equation.graph), Some(equation));
        true
    }
}

fn extents(variables: &[Variable]) -> Vec<usize> {
    variables.iter().flat_map(|variable| variable.ty.shape.clone()).collect()
}

/// Extents to try in the place of one. The first differs from axis to axis, and is no power of two, by which a
/// division would be exact.
fn smaller(extent: usize, ordinal: usize) -> impl Iterator<Item = usize> {
    let powers = (1..extent.max(1).ilog2()).map(|exponent| 1 << exponent);
    [[3, 5, 7, 6][ordinal % 4]].into_iter().chain(powers).filter(move |&small| small < extent)
}
