//! Finds types at which a rule can be built, before any program is known.

use fusewright_graph::{DType, Role, TensorType};
use itertools::{Itertools, iproduct};

use super::equation::{Declined, Equation, Variable, describe};
use super::matching::Outline;
use super::shrink::effort;
use super::{AlgebraicRule, RefusedRule, RuleError, SideError, trial};
use crate::Rules;

/// The likeliest first.
const DTYPES: [DType; 6] = [DType::F32, DType::I32, DType::Bool, DType::BF16, DType::F16, DType::I8];
const RANKS: [usize; 5] = [2, 3, 4, 1, 5];
const EXTENTS: [usize; 3] = [4, 64, 1024];

/// Shapes that take more [`effort`] are tried only where they match.
const EFFORT_WHEN_READ: u64 = 1 << 20;

/// The most probes of one rule. The fewer are for one whose left side has been seen.
const PROBES: usize = 2_000;
const PROBES_OF_GUARD: usize = 400;

/// Tries a rule at the first types that it admits, and gives the outlines of its left side.
///
/// Other types wait for a match. Many a rule is meant for matrices or for floats alone, and never meets anything else.
pub(super) fn examine(rule: &dyn AlgebraicRule) -> Result<Vec<Outline>, RuleError> {
    let (mut outlines, mut is_tried, mut is_guarded) = (Vec::new(), false, false);
    let [mut left_error, mut right_error]: [Option<(Vec<Variable>, SideError)>; 2] = [None, None];
    for (count, variables) in probes(rule).take(PROBES).enumerate() {
        let is_built = is_guarded || right_error.is_some();
        if is_tried && count >= DTYPES.len() * RANKS.len() || is_built && count >= PROBES_OF_GUARD {
            break;
        }
        let equation = match Equation::new(rule, &variables, &Rules::default()) {
            Ok(equation) => equation,
            Err(cause) => {
                left_error.get_or_insert((variables, cause));
                continue;
            }
        };
        outlines.extend(Outline::of(&equation).filter(|outline| !outlines.contains(outline)));
        match equation.right {
            Ok(_) if is_tried => {}
            Ok(_) => {
                first_trial(rule, &equation)?;
                is_tried = true;
            }
            Err(Declined::Guard) => is_guarded = true,
            Err(Declined::Unbuildable(cause)) => drop(right_error.get_or_insert((variables, cause))),
        }
    }
    // A guard that can be evaluated and never holds may yet hold in a program.
    match right_error.or(left_error).filter(|_| !is_tried && !is_guarded) {
        Some((variables, cause)) => {
            Err(RuleError::Unbuildable { rule: rule.name(), types: describe(rule.variables(), &variables), cause })
        }
        None => Ok(outlines),
    }
}

/// Tries a rule at a probe, at unequal extents, and past the bounds that it mentions.
fn first_trial(rule: &dyn AlgebraicRule, probe: &Equation) -> Result<(), RefusedRule> {
    let at = |variables: Vec<Variable>| {
        Equation::new(rule, &variables, &Rules::default()).ok().filter(|it| it.right.is_ok())
    };
    let largest = rule.bounds().into_iter().filter(|bound| (EXTENTS[0]..=EXTENTS[2]).contains(bound)).max();
    let large = largest.and_then(|bound| at(cubes(probe.variables(), 2 * bound)));
    let others = [at(uneven(probe.variables())), large.filter(|it| effort(&it.graph) <= EFFORT_WHEN_READ)];
    for equation in std::iter::once(probe).chain(others.iter().flatten()) {
        if let Some(example) = trial::judge(rule, equation)?.overflow {
            return Err(RefusedRule::new(rule, format!("is wrong, as its right side overflows: {example}")));
        }
    }
    Ok(())
}

/// The same ranks with one extent throughout.
fn cubes(mut variables: Vec<Variable>, extent: usize) -> Vec<Variable> {
    variables.iter_mut().for_each(|variable| variable.ty.shape.fill(extent));
    variables
}

/// Types for the variables: all alike, then with a few of another rank or element type, as a mask or a bias is.
fn probes(rule: &dyn AlgebraicRule) -> impl Iterator<Item = Vec<Variable>> {
    let count = rule.variables().len();
    let cube = |dtype, rank, extent| TensorType::new(dtype, &vec![extent; rank]);
    let alike = iproduct!([Role::Input, Role::Weight], EXTENTS, DTYPES, RANKS)
        .filter(|&(role, extent, dtype, _)| dtype == DType::F32 || (role, extent) == (Role::Input, EXTENTS[0]))
        .map(move |(role, extent, dtype, rank)| vec![Variable { ty: cube(dtype, rank, extent), role }; count]);
    let mixed = (0..count).powerset().skip(1).cartesian_product(RANKS).flat_map(move |(odd, rank)| {
        let usual = cube(DType::F32, rank, EXTENTS[0]);
        let dtypes = DTYPES[1..].iter().map(move |&dtype| cube(dtype, rank, EXTENTS[0]));
        dtypes.chain((0..rank).map(move |lower| cube(DType::F32, lower, EXTENTS[0]))).map(move |other| {
            let ty = |position| if odd.contains(&position) { other.clone() } else { usual.clone() };
            (0..count).map(|position| Variable { ty: ty(position), role: Role::Input }).collect_vec()
        })
    });
    alike.chain(mixed).map(|mut variables| {
        for (position, variable) in variables.iter_mut().enumerate() {
            rule.example(position).into_iter().for_each(|ty| variable.ty = ty);
        }
        variables
    })
}

/// The same ranks with unequal extents, at which a rule that confuses two axes fails.
fn uneven(mut variables: Vec<Variable>) -> Vec<Variable> {
    for Variable { ty, .. } in &mut variables {
        ty.shape.iter_mut().rev().zip([5, 3, 2, 6, 7]).for_each(|(extent, other)| *extent = other);
    }
    variables
}
