//! A chip and its measurements, as a problem of least squares.
//!
//! Compiling a row takes milliseconds, and pricing its [ledger](Ledger) microseconds. So each round compiles every row
//! once, and least squares then runs on those fixed schedules.

use fusewright_kernel::Quantity;
use fusewright_passes::Ledger;
use fusewright_targets::Figure;
use indexmap::IndexMap;
use itertools::Itertools;

use super::fit::{Problem, Unknown};
use super::{GroupErrors, Measurement, compile_all};
use crate::report::measured::timed_as;
use crate::study::measurements::Group;
use crate::{Chip, Compiled, Error, Options, Result};

/// The most times that the rows are compiled. A round that gains less than the share is the last.
const ROUNDS: usize = 6;
const LEAST_GAIN: f64 = 0.003;

/// Each row is held out of one of this many fits.
const FOLDS: usize = 5;

/// The rows of one group share their timer's and their library's faults, so more than this many say little more.
const INDEPENDENT_ROWS: f64 = 100.0;

pub(super) struct Study<'a> {
    chip: &'a Chip,
    figures: &'a [&'a Figure],
    groups: &'a [Group],
    rows: &'a [&'a Measurement],
    /// The figures, then each group's offset.
    unknowns: Vec<Unknown>,
    /// For each member of each group in turn.
    weights: Vec<f64>,
}

/// A value for each unknown, and each row's schedule on that chip.
pub(super) struct Round {
    pub values: Vec<f64>,
    pub schedules: Vec<Scheduled>,
    noise: f64,
}

pub(super) struct Scheduled {
    ledger: Ledger,
    /// By kind of kernel, its share of the time.
    pub shares: IndexMap<String, f64>,
}

impl<'a> Study<'a> {
    pub fn new(chip: &'a Chip, figures: &'a [&'a Figure], groups: &'a [Group], rows: &'a [&'a Measurement]) -> Self {
        let free = figures.iter().filter_map(|figure| figure.freedom.clone());
        let offsets = groups.iter().map(|group| group.offset.clone());
        let offsets = offsets.map(|range| Unknown { default: range.start().midpoint(*range.end()), range });
        let unknowns = free.map(|it| Unknown { default: it.default, range: it.range }).chain(offsets).collect();
        let sizes = groups.iter().map(|group| group.members.len());
        let weights = sizes.flat_map(|rows| vec![(INDEPENDENT_ROWS / rows as f64).min(1.0); rows]).collect();
        Self { chip, figures, groups, rows, unknowns, weights }
    }

    pub fn defaults(&self) -> Vec<f64> {
        self.unknowns.iter().map(|unknown| unknown.default).collect()
    }

    /// Keeps a figure at its default from now on.
    pub fn hold(&mut self, figure: usize) {
        let unknown = &mut self.unknowns[figure];
        unknown.range = unknown.default..=unknown.default;
    }

    /// Compiles and solves in turn, for as long as the errors of the real pipeline fall.
    pub fn converge(&self, start: &[f64], options: &Options) -> Result<Round> {
        let start = self.unknowns.iter().zip(start).map(|(it, value)| value.clamp(*it.range.start(), *it.range.end()));
        let mut best = self.round(start.collect(), options)?;
        for _ in 1..ROUNDS {
            options.observer.begin("fitting");
            let values = self.problem(&best.schedules, &self.weights, |problem| problem.explore(&best.values));
            let next = self.round(values, options)?;
            let gain = 1.0 - next.noise / best.noise;
            best = if gain > 0.0 { next } else { best };
            if gain < LEAST_GAIN {
                break;
            }
        }
        Ok(best)
    }

    /// For each unknown, its [doubt](Problem::doubts) and its [doubt alone](Problem::doubts_alone).
    pub fn doubts(&self, Round { values, schedules, .. }: &Round) -> impl Iterator<Item = (f64, f64)> {
        self.problem(schedules, &self.weights, |it| it.doubts(values).into_iter().zip(it.doubts_alone(values)))
    }

    /// Cross-validates on the final schedules. Kin are dealt to the folds in turn, in the order of their names.
    /// If all the rows are kin, none can be held out.
    pub fn held_out(&self, best: &Round) -> Vec<GroupErrors> {
        let kin = self.rows.iter().map(|row| row.kin()).collect_vec();
        let names = kin.iter().sorted().dedup().collect_vec();
        if names.len() < 2 {
            return Vec::new();
        }
        let members = self.groups.iter().flat_map(|group| &group.members);
        let folds = members.map(|&(row, _)| names.partition_point(|&name| *name < kin[row]) % FOLDS).collect_vec();
        let by_fold = (0..FOLDS.min(names.len())).map(|fold| {
            let weights = self.weights.iter().zip(&folds).map(|(&weight, &it)| if it == fold { 0.0 } else { weight });
            let values = self.problem(&best.schedules, &weights.collect_vec(), |problem| problem.solve(&best.values));
            self.estimates(&best.schedules, &values)
        });
        let by_fold = by_fold.collect_vec();
        let mut estimates = folds.iter().enumerate().map(|(member, &fold)| by_fold[fold][member]);
        let errors = |group: &Group| {
            let estimates = estimates.by_ref().take(group.members.len());
            GroupErrors::new(group, self.rows, estimates, self.offset(group, &best.values))
        };
        self.groups.iter().map(errors).collect()
    }

    fn offset(&self, group: &Group, values: &[f64]) -> f64 {
        values[self.figures.len() + group.timer]
    }

    fn round(&self, values: Vec<f64>, options: &Options) -> Result<Round> {
        let chip = self.chip_at(&values)?;
        let schedules = compile_all(self.rows, |_| &chip, options, Scheduled::of)?;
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
            let estimates = self.estimates(schedules, values);
            let measured = self.groups.iter().flat_map(|group| &group.members);
            estimates
                .iter()
                .zip(measured)
                .map(|(estimate, (_, it))| libm::log((estimate / it).max(LEAST_RATIO)))
                .collect()
        };
        ask(Problem { unknowns: &self.unknowns, errors: &errors, weights })
    }

    /// For each member of each group in turn, with its offset. All are 0 if the figures make no chip.
    fn estimates(&self, schedules: &[Scheduled], values: &[f64]) -> Vec<f64> {
        let Ok(chip) = self.chip_at(values) else { return vec![0.0; self.weights.len()] };
        let totals = schedules.iter().map(|schedule| schedule.ledger.price(&chip)).collect_vec();
        let mut estimates = Vec::with_capacity(self.weights.len());
        for group in self.groups {
            estimates.extend(group.members.iter().map(|&(row, _)| match group.key.quantity {
                Quantity::Latency => totals[row].0.0 + self.offset(group, values),
                Quantity::Energy => totals[row].1.0,
            }));
        }
        estimates
    }
}

impl Scheduled {
    fn of(compiled: &Compiled) -> Self {
        let codegen = compiled.compilation.module().request.codegen;
        let times = compiled.compilation.kernels().iter().map(|it| (timed_as(it, codegen), it.busy().0));
        let (mut shares, total) = (IndexMap::new(), times.clone().map(|(_, time)| time).sum::<f64>());
        times.for_each(|(kind, time)| *shares.entry(kind).or_default() += time / total);
        Self { ledger: compiled.compilation.ledger(), shares }
    }
}
