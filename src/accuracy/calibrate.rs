//! Fits a chip's free figures to measurements.
//!
//! Compiling a row takes milliseconds, and pricing its [ledger](Ledger) microseconds. So each round compiles every row
//! once, and least squares then runs on those fixed schedules.

use fusewright_kernel::{Evidence, Quantity};
use fusewright_passes::Ledger;
use fusewright_targets::{Figure, Fit};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::errors::spread;
use super::fit::{Problem, Unknown};
use super::{GroupErrors, Groups, Measurement, compile_all};
use crate::measurements::Group;
use crate::{Chip, Compiled, Error, Fault, Observer, Result};

/// The most times that the rows are compiled. A round that gains less than the share is the last.
const ROUNDS: usize = 6;
const LEAST_GAIN: f64 = 0.003;

/// Each row is held out of one of this many fits.
const FOLDS: usize = 5;

/// The rows of one group share their timer's and their library's faults, so more than this many say little more.
const INDEPENDENT_ROWS: f64 = 100.0;

/// The shares of a figure's uncertainty above which the rows determine it barely, and not at all.
const DOUBTS: [f64; 2] = [0.6, 0.95];

/// A kind of kernel counts as measured by rows in which it takes this share of the time, on average.
const FAIR_SHARE: f64 = 0.15;

/// A chip, fitted to measurements.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The chip's name.
    pub target: String,
    /// Its free figures.
    pub constants: Vec<Constant>,
    /// The error of each row under a fit that did not see it, nor any row of the same shape or network.
    pub held_out: Vec<GroupErrors>,
    /// The rows that are of another chip, or in no group that counts.
    pub rows_left_out: usize,
    /// The new chip file.
    #[serde(skip)]
    pub chip_file: String,
}

/// A free figure, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Constant {
    /// Its dotted key.
    pub key: String,
    /// The value toward which the fit is pulled.
    pub default: f64,
    /// The least and the most that it may be.
    pub range: [f64; 2],
    /// The result.
    pub value: f64,
    /// How much the rows say of it.
    pub determined: Determined,
}

/// How much a set of measurements says of a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Determined {
    /// They settle it.
    Well,
    /// They move it, but its default still counts for more.
    Barely,
    /// It keeps its default.
    No,
}

/// Fits the figures of `chip` that have a range to the rows that name it, or to all the rows if they name one chip.
pub fn calibrate(rows: &[Measurement], groups: &Groups, chip: &Chip, observer: &Observer) -> Result<Calibration> {
    let is_one_chip = rows.iter().map(|row| &row.target).all_equal();
    let is_its_own = |row: &Measurement| is_one_chip || row.target.eq_ignore_ascii_case(chip.name());
    let counted =
        rows.iter().filter(|row| is_its_own(row) && groups.count(row) && row.op != "all_reduce").collect_vec();
    let figures = chip.figures().iter().filter(|figure| figure.freedom.is_some()).collect_vec();
    if figures.is_empty() {
        return Err(Fault::NothingToFit.at(chip.name()));
    }
    if counted.is_empty() {
        let others = rows.iter().map(|row| row.target.clone()).unique().collect();
        let table = rows.first().map_or(chip.name().as_ref(), |row| row.table.as_path());
        return Err(Fault::NoRows { target: chip.name().to_owned(), others }.at(table));
    }
    let mut study = Study::new(chip, figures, groups.of(&counted), &counted);
    let first = study.converge(&study.defaults(), observer)?;
    let doubts = study.problem(&first.schedules, &study.weights, |problem| problem.doubts(&first.values));
    let constants = study.constants(&doubts);
    // What the rows say nothing of goes back to its default, and the rest make up for that.
    for (unknown, constant) in study.unknowns.iter_mut().zip(&constants) {
        if constant.determined == Determined::No {
            unknown.range = unknown.default..=unknown.default;
        }
    }
    let settled =
        study.unknowns.iter().zip(&first.values).map(|(it, value)| value.clamp(*it.range.start(), *it.range.end()));
    let best = study.converge(&settled.collect_vec(), observer)?;
    let constants = constants.into_iter().zip(&best.values).map(|(it, &value)| Constant { value, ..it }).collect_vec();

    observer.begin("holding out rows");
    let held_out = study.held_out(&best);
    let mut fit = Fit::default();
    let moved = constants.iter().filter(|constant| constant.determined != Determined::No);
    fit.values = moved.map(|constant| (constant.key.clone(), constant.value)).collect();
    fit.data = sources(&counted);
    fit.evidence = study.evidence(&best.schedules, &held_out);
    let (target, chip_file) = (chip.name().to_owned(), chip.fitted_text(&fit));
    // Ranges that are each sound can still meet in a chip that is not.
    Chip::parse(&target, &chip_file, &[])?;
    Ok(Calibration { target, constants, held_out, rows_left_out: rows.len() - counted.len(), chip_file })
}

struct Study<'a> {
    chip: &'a Chip,
    figures: Vec<&'a Figure>,
    groups: Vec<Group>,
    rows: &'a [&'a Measurement],
    /// The figures, then each group's offset.
    unknowns: Vec<Unknown>,
    /// For each member of each group in turn.
    weights: Vec<f64>,
}

/// A value for each unknown, and each row's schedule on that chip.
struct Round {
    values: Vec<f64>,
    schedules: Vec<Scheduled>,
    noise: f64,
}

struct Scheduled {
    ledger: Ledger,
    /// Each kernel's kind, and its share of the time.
    kinds: Vec<(String, f64)>,
}

impl<'a> Study<'a> {
    fn new(chip: &'a Chip, figures: Vec<&'a Figure>, groups: Vec<Group>, rows: &'a [&'a Measurement]) -> Self {
        let free = figures.iter().filter_map(|figure| figure.freedom.clone());
        let offsets = groups.iter().map(|group| group.offset.clone());
        let offsets = offsets.map(|range| Unknown { default: range.start().midpoint(*range.end()), range });
        let unknowns = free.map(|it| Unknown { default: it.default, range: it.range }).chain(offsets).collect();
        let sizes = groups.iter().map(|group| group.members.len());
        let weights = sizes.flat_map(|rows| vec![(INDEPENDENT_ROWS / rows as f64).min(1.0); rows]).collect();
        Self { chip, figures, groups, rows, unknowns, weights }
    }

    fn defaults(&self) -> Vec<f64> {
        self.unknowns.iter().map(|unknown| unknown.default).collect()
    }

    /// Compiles and solves in turn, for as long as the errors of the real pipeline fall.
    fn converge(&self, start: &[f64], observer: &Observer) -> Result<Round> {
        let mut best = self.round(start.to_vec(), observer)?;
        for _ in 1..ROUNDS {
            observer.begin("fitting");
            let values = self.problem(&best.schedules, &self.weights, |problem| problem.explore(&best.values));
            let next = self.round(values, observer)?;
            let gain = 1.0 - next.noise / best.noise;
            best = if gain > 0.0 { next } else { best };
            if gain < LEAST_GAIN {
                break;
            }
        }
        Ok(best)
    }

    fn round(&self, values: Vec<f64>, observer: &Observer) -> Result<Round> {
        let chip = self.chip_at(&values)?;
        let schedules = compile_all(self.rows, |_| &chip, observer, Scheduled::of)?;
        let noise = self.problem(&schedules, &self.weights, |problem| problem.noise(&values));
        Ok(Round { values, schedules, noise })
    }

    fn chip_at(&self, values: &[f64]) -> Result<Chip> {
        let overrides =
            self.figures.iter().zip(values).map(|(figure, value)| (figure.key.clone(), format!("{value:e}")));
        self.chip.with(overrides).map_err(Error::from)
    }

    fn problem<T>(&self, schedules: &[Scheduled], weights: &[f64], ask: impl FnOnce(Problem<'_>) -> T) -> T {
        // An offset can take an estimate below zero, and figures can contradict each other. Both count as far off.
        const LEAST_RATIO: f64 = 1e-3;
        let errors = |values: &[f64]| {
            let estimates = self.estimates(schedules, values).unwrap_or_else(|_| vec![0.0; weights.len()]);
            let measured = self.groups.iter().flat_map(|group| &group.members);
            estimates
                .iter()
                .zip(measured)
                .map(|(estimate, (_, it))| libm::log((estimate / it).max(LEAST_RATIO)))
                .collect()
        };
        ask(Problem { unknowns: &self.unknowns, errors: &errors, weights })
    }

    /// For each member of each group in turn, with its offset.
    fn estimates(&self, schedules: &[Scheduled], values: &[f64]) -> Result<Vec<f64>> {
        let chip = self.chip_at(values)?;
        let totals = schedules.iter().map(|schedule| schedule.ledger.price(&chip)).collect_vec();
        let mut estimates = Vec::with_capacity(self.weights.len());
        for (group, offset) in self.groups.iter().zip(&values[self.figures.len()..]) {
            estimates.extend(group.members.iter().map(|&(row, _)| match group.key.quantity {
                Quantity::Latency => totals[row].0.0 + offset,
                Quantity::Energy => totals[row].1.0,
            }));
        }
        Ok(estimates)
    }

    fn constants(&self, doubts: &[f64]) -> Vec<Constant> {
        let constant = |(figure, Unknown { default, range }, &doubt): (&&Figure, &Unknown, &f64)| {
            let levels = [Determined::Well, Determined::Barely, Determined::No];
            let determined = levels[DOUBTS.iter().filter(|&&limit| doubt > limit).count()];
            let (key, range) = (figure.key.clone(), [*range.start(), *range.end()]);
            Constant { key, default: *default, range, value: *default, determined }
        };
        itertools::izip!(&self.figures, &self.unknowns, doubts).map(constant).collect()
    }

    /// Cross-validates on the final schedules. Kin are dealt to the folds in turn, in the order of their names.
    fn held_out(&self, best: &Round) -> Vec<GroupErrors> {
        let kin = self.rows.iter().map(|row| row.kin()).collect_vec();
        let names = kin.iter().sorted().dedup().collect_vec();
        let members = self.groups.iter().flat_map(|group| &group.members);
        let folds = members.map(|&(row, _)| names.partition_point(|&name| *name < kin[row]) % FOLDS).collect_vec();
        let by_fold = (0..FOLDS.min(names.len())).map(|fold| {
            let weights = self.weights.iter().zip(&folds).map(|(&weight, &it)| if it == fold { 0.0 } else { weight });
            let values = self.problem(&best.schedules, &weights.collect_vec(), |problem| problem.solve(&best.values));
            self.estimates(&best.schedules, &values).unwrap_or_else(|_| vec![0.0; folds.len()])
        });
        let by_fold = by_fold.collect_vec();
        let mut estimates = folds.iter().enumerate().map(|(member, &fold)| by_fold[fold][member]);
        let groups = self.groups.iter().zip(&best.values[self.figures.len()..]);
        let errors = |(group, &offset): (&Group, &f64)| {
            GroupErrors::new(group, self.rows, estimates.by_ref().take(group.members.len()), offset)
        };
        groups.map(errors).collect()
    }

    /// Pools the groups of each quantity and op.
    fn evidence(&self, schedules: &[Scheduled], held_out: &[GroupErrors]) -> Vec<Evidence> {
        let pools = self.groups.iter().zip(held_out).into_group_map_by(|(it, _)| (it.key.quantity, it.key.op.clone()));
        let evidence = pools.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|((quantity, op), groups)| {
            let kinds = groups.iter().flat_map(|(group, _)| main_kinds(group, schedules)).sorted().dedup().collect();
            let errors = groups.iter().flat_map(|(_, errors)| &errors.rows).map(|row| row.error);
            Evidence::new(quantity, op, kinds, errors.clone().count(), Some(spread(errors)))
        });
        evidence.collect()
    }
}

impl Scheduled {
    fn of(compiled: &Compiled<'_>) -> Self {
        let times = compiled.schedule.kernels().iter().map(|it| (it.kind.clone(), it.cost.latency.0 * it.count as f64));
        let total: f64 = times.clone().map(|(_, time)| time).sum();
        Self { ledger: compiled.schedule.ledger(), kinds: times.map(|(kind, time)| (kind, time / total)).collect() }
    }
}

fn main_kinds(group: &Group, schedules: &[Scheduled]) -> Vec<String> {
    let mut shares = IndexMap::<&String, f64>::new();
    for (kind, share) in group.members.iter().flat_map(|&(row, _)| &schedules[row].kinds) {
        *shares.entry(kind).or_default() += share / group.members.len() as f64;
    }
    shares.into_iter().filter(|&(_, share)| share >= FAIR_SHARE).map(|(kind, _)| kind.clone()).collect()
}

/// The rows' sources in one short line, without what follows a slash.
fn sources(rows: &[&Measurement]) -> String {
    let names = rows.iter().filter_map(|row| row.source.split('/').next()).filter(|name| !name.is_empty());
    let names = fusewright_lang::printable(&names.sorted().dedup().join(", "), 80);
    if names.is_empty() { format!("{} rows", rows.len()) } else { names }
}
