//! Finds types at which a rule can be built, before any program is known.

use fusewright_graph::{DType, Role, TensorType};
use itertools::{Itertools, iproduct};

use super::equation::{Declined, Equation, Variable, describe};
use super::matching::Outline;
use super::{AlgebraicRule, RuleError, SideError, trial};
use crate::Rules;

/// The likeliest first.
const DTYPES: [DType; 6] = [DType::F32, DType::I32, DType::Bool, DType::BF16, DType::F16, DType::I8];
const RANKS: [usize; 5] = [2, 3, 4, 1, 5];
const EXTENTS: [usize; 3] = [4, 64, 1024];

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
                trial::judge(rule, &equation)?;
                let uneven = Equation::new(rule, &uneven(variables), &Rules::default()).ok();
                uneven.filter(|it| it.right.is_ok()).map(|it| trial::judge(rule, &it)).transpose()?;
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
