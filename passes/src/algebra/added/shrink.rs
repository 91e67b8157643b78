//! Finds smaller shapes that a rule still admits, so that it can be tried quickly.

use fusewright_graph::Graph;
use itertools::Itertools;

use super::AlgebraicRule;
use super::equation::{Equation, Variable};
use crate::Rules;

/// The [`effort`] that is not worth shrinking.
const SMALL: u64 = 1 << 12;

/// About how many elements the interpreter computes.
pub(super) fn effort(graph: &Graph) -> u64 {
    let of_node = |id| (graph[id].ty.elements() as u64).saturating_add(graph.product_macs(id) as u64 / 8);
    graph.ids().map(of_node).fold(0, u64::saturating_add)
}

/// The rule at the smallest shapes found, if any are smaller.
///
/// Halving everything keeps the ratios that a reshape or a join needs. Equal extents then shrink together, as a
/// product needs, and last each alone, since a guard may fix only one of them.
pub(super) fn shrunken(rule: &dyn AlgebraicRule, equation: &Equation) -> Option<Equation> {
    let mut state = Shrinking { rule, variables: equation.variables(), effort: effort(&equation.graph), least: None };
    while state.resize(|_, extent| if extent > 8 && extent % 2 == 0 { extent / 2 } else { extent }) {}
    for (ordinal, large) in extents(&state.variables).into_iter().unique().enumerate() {
        smaller(large, ordinal).any(|small| state.resize(|_, extent| if extent == large { small } else { extent }));
    }
    for (axis, large) in extents(&state.variables).into_iter().enumerate() {
        smaller(large, axis).any(|small| state.resize(|other, extent| if other == axis { small } else { extent }));
    }
    state.least
}

struct Shrinking<'a> {
    rule: &'a dyn AlgebraicRule,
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
        let Some(equation) = equation.ok().filter(Equation::is_well_typed) else { return false };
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
