//! Examines a rule when it is added: tries it at the first arguments that it admits, and collects its outlines.
//!
//! Other ranks and types wait for a match. Many a rule is meant for matrices or for floats alone, and never meets anything else.

use fusewright_graph::DType;
use itertools::{Itertools, iproduct};

use super::arguments::{DTYPES, EXTENT, RANKS, Search, cubes, declared_equal, declared_unequal, other_axes};
use super::equation::{Attempt, Equation, Stage};
use super::extents::Extents;
use super::outline::{Outline, Unmatchable};
use super::schema::{Argument, RuleSchema, Sort, describe};
use super::trial::{Occasion, judge};
use super::{RefusedRule, RuleError};
use crate::Rules;

/// The most attempts to build a rule: at all, once its guard has declined, and for each further choice of axes.
const ATTEMPTS: usize = 4_000;
const ATTEMPTS_OF_GUARD: usize = 1_200;
const ATTEMPTS_OF_AXES: usize = 100;

/// The most choices of ranks at which a rule must fail to be refused, where its tensors cannot all have one.
const GUESSES: usize = 4;

/// The most choices of axes that are tried.
const AXES: usize = 9;

/// The largest of a rule's bounds that its extents are made to pass.
const BOUND: usize = 1 << 20;

type Probe = Vec<Argument>;

/// Tries a rule, and gives the outlines of its left side.
pub(super) fn examine(rule: &dyn RuleSchema) -> Result<Result<Vec<Outline>, Unmatchable>, RuleError> {
    let mut search = Search::new(rule, false);
    let Some(first) = first_probe(rule, &mut search) else {
        // A guard that can be evaluated and never holds may yet hold in a program.
        let Some((guarded, _)) = search.furthest.remove(&Stage::Guarded) else { return Err(unbuildable(rule, search)) };
        return Ok(outlines(rule, variations(rule, guarded, Stage::Guarded)));
    };
    let mut guessed = vec![ranks(&first)];
    let outcome = try_around(rule, first);
    // Where the search had to guess which tensors have fewer axes, the rule may mean others.
    while outcome.is_err() && !guessed[0].iter().all_equal() && guessed.len() < GUESSES {
        let Some(other) = search.run(|_| ATTEMPTS_OF_GUARD) else { break };
        if !guessed.contains(&ranks(&other)) && other.iter().all(|it| !it.extents().contains(&1)) {
            guessed.push(ranks(&other));
            if let Ok(probes) = try_around(rule, other) {
                return Ok(outlines(rule, probes));
            }
        }
    }
    Ok(outlines(rule, outcome?))
}

/// Tries a rule at a probe and its variations, and gives those.
fn try_around(rule: &dyn RuleSchema, first: Probe) -> Result<Vec<Probe>, RefusedRule> {
    // Shapes at which the sides differ in type are wanted too, since they refute the rule.
    let stage = Attempt::new(rule, &first).stage.min(Stage::IllTyped);
    let (probes, mut tried) = (variations(rule, first, stage), Vec::new());
    for (position, probe) in probes.iter().enumerate() {
        let occasion = if position == 0 { Occasion::Reading } else { Occasion::OtherShapes };
        if let Some(equation) = Equation::new(rule, probe, &Rules::default()).filter(|it| it.right.is_ok()) {
            judge(rule, &equation, occasion, &mut tried)?;
        }
    }
    check_named_extents(rule, &probes[0], tried)?;
    Ok(probes)
}

fn ranks(probe: &[Argument]) -> Vec<usize> {
    probe.iter().filter(|it| matches!(it, Argument::Tensor(..))).map(|it| it.extents().len()).collect()
}

/// Arguments at which both sides can be built. The sides differ in shape there only if the rule is wrong.
fn first_probe(rule: &dyn RuleSchema, search: &mut Search) -> Option<Probe> {
    // In a matrix, a permutation is its own inverse, and one axis decides the other.
    let count = |wanted| rule.variables().iter().filter(|(_, sort)| *sort == wanted).count();
    let permutes = count(Sort::Axes) > 0 || count(Sort::Axis) > 1;
    let mut unlike_ranks = None;
    for rank in permutes.then_some(3).into_iter().chain(RANKS) {
        let probe = cubes(rule, DType::F32, rank);
        match search.visit(&probe) {
            // The rule may mean a tensor of fewer axes, as it does in `w * scale[:, None]`.
            Some(Stage::IllTyped) if Attempt::new(rule, &probe).has_unlike_ranks() => {
                unlike_ranks = unlike_ranks.or(Some(probe));
            }
            Some(Stage::IllTyped | Stage::Built) if unlike_ranks.is_none() => return Some(probe),
            _ => {}
        }
    }
    let most = |it: &Search| if it.furthest.contains_key(&Stage::Guarded) { ATTEMPTS_OF_GUARD } else { ATTEMPTS };
    let found = search.run(most).filter(|probe| unlike_ranks.is_none() || !ranks(probe).iter().all_equal());
    found.or(unlike_ranks).or_else(|| Some(search.furthest.range(Stage::Degenerate..).next_back()?.1.0.clone()))
}

/// A probe, and others that reach the same stage: with unequal extents, past the rule's bounds, and along other axes.
fn variations(rule: &dyn RuleSchema, first: Probe, stage: Stage) -> Vec<Probe> {
    let large = past_bounds(rule, &first, stage);
    let rank = first.iter().map(|it| it.extents().len()).max().unwrap_or(0);
    let choices = first.iter().map(|it| [vec![it.clone()], other_axes(it, rank)].concat().into_iter().unique());
    let along_others = choices.multi_cartesian_product().skip(1).take(AXES).filter_map(|probe| {
        let mut search = Search::new(rule, true);
        if search.visit(&probe)? >= stage { Some(probe) } else { search.run(|_| ATTEMPTS_OF_AXES) }
    });
    let others = [first.clone()].into_iter().chain(along_others).map(|probe| unequal(rule, &probe, stage));
    [first.clone()].into_iter().chain(others).chain(large).unique().collect()
}

/// A probe with extents above every number that the rule mentions, if it mentions any that are not small.
fn past_bounds(rule: &dyn RuleSchema, probe: &[Argument], stage: Stage) -> Option<Probe> {
    let bound = rule.bounds().into_iter().filter(|bound| (EXTENT..=BOUND).contains(bound)).max()?;
    let declared = Some(declared_equal(rule, probe, 2 * bound)).filter(|it| Attempt::new(rule, it).stage >= stage);
    Some(Extents::new(rule, declared.as_deref().unwrap_or(probe), stage, false).above(bound))
}

/// A probe with extents as unequal as the rule allows, at which one that confuses two axes fails.
fn unequal(rule: &dyn RuleSchema, probe: &[Argument], stage: Stage) -> Probe {
    let is_declared = |variable| rule.declares_shape(variable);
    let samples = declared_unequal(rule, probe).filter(|_| (0..probe.len()).any(is_declared));
    let declared = { samples }.find(|it| Attempt::new(rule, it).stage >= stage);
    let start = declared.as_deref().unwrap_or(probe);
    Extents::new(rule, start, stage, true).unequal(|variable| declared.is_some() && is_declared(variable))
}

/// Refuses a rule that names all its extents, and has a right side only where they are equal.
fn check_named_extents(rule: &dyn RuleSchema, probe: &[Argument], tried: Vec<String>) -> Result<(), RefusedRule> {
    let is_free = |(variable, it): (usize, &Argument)| !it.extents().is_empty() && !rule.declares_shape(variable);
    if probe.iter().enumerate().any(is_free) || declared_equal(rule, probe, EXTENT) != probe {
        return Ok(());
    }
    let mut failure = None;
    for sample in declared_unequal(rule, probe) {
        match Attempt::new(rule, &sample) {
            Attempt { stage: Stage::NoRight, error: Some(cause), .. } => failure = failure.or(Some((sample, cause))),
            attempt if attempt.stage > Stage::NoRight => return Ok(()),
            _ => {}
        }
    }
    let Some((sample, cause)) = failure else { return Ok(()) };
    let (types, cause) = (describe(rule, &sample), super::first_line(&cause));
    let finding =
        format!("holds only where extents of different names are equal: with {types}, its right side fails: {cause}");
    Err(RefusedRule { tried, ..RefusedRule::new(rule, finding) })
}

/// Those at the probes, at the last of them in other types, and at cubes of every rank and type.
fn outlines(rule: &dyn RuleSchema, mut probes: Vec<Probe>) -> Result<Vec<Outline>, Unmatchable> {
    // A slice such as `x[:64]` is there only past its bound, whether or not the right side can then be built.
    probes.extend(past_bounds(rule, &probes[0], Stage::Guarded));
    let retyped = DTYPES[1..].iter().map(|&dtype| {
        let retype = |it: &Argument| match it {
            Argument::Tensor(ty, role) if ty.dtype == DType::F32 => Argument::Tensor(ty.with_dtype(dtype), *role),
            _ => it.clone(),
        };
        probes[probes.len() - 1].iter().map(retype).collect_vec()
    });
    let alike = iproduct!(DTYPES, RANKS).map(|(dtype, rank)| cubes(rule, dtype, rank));
    let all = probes.iter().cloned().chain(retyped).chain(alike).unique();
    let (mut outlines, mut fault) = (Vec::new(), None);
    for probe in all.filter(|probe| Attempt::new(rule, probe).stage > Stage::Empty) {
        match Outline::of(rule, &probe) {
            Ok(outline) if outlines.contains(&outline) => {}
            Ok(outline) => outlines.push(outline),
            Err(cause) => fault = fault.or(Some(cause)),
        }
    }
    fault.filter(|_| outlines.is_empty()).map_or(Ok(outlines), Err)
}

fn unbuildable(rule: &dyn RuleSchema, mut search: Search) -> RuleError {
    const SHOWN: usize = 3;
    let (_, (furthest, attempt)) = search.furthest.pop_last().expect("the search has made an attempt");
    let others = search.tried.iter().filter(|it| **it != furthest);
    let examples = others.step_by(search.tried.len().div_ceil(SHOWN)).map(|it| format!("({})", describe(rule, it)));
    RuleError::Unbuildable {
        rule: rule.name(),
        types: describe(rule, &furthest),
        cause: attempt
            .error
            .filter(|_| attempt.stage != Stage::Empty)
            .unwrap_or_else(|| "the left side is empty".into()),
        tried: format!("{} other choices were tried, such as {}", search.tried.len() - 1, { examples }.join(", ")),
    }
}
