//! Ratios to a baseline.
//!
//! Some axes are *compared*: the compiler's options, disabled rules, and any that the caller gives a baseline. A point's
//! baseline has those values on them, and is otherwise the same point: the same file, chip and dims.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::{Point, Space};
use crate::compare::{Ratios, Row};
use crate::{Diagnostic, Result};

/// How the points of a sweep compare with their baselines. Each row has its own [`Ratios`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ablation {
    /// The baseline's value on each axis that is compared.
    pub baseline: IndexMap<String, String>,
    /// One for each chip and each setting of the axes other than the files.
    pub means: Vec<Mean>,
}

/// The geometric means of some rows' ratios, over files.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mean {
    /// The chip's name.
    pub target: String,
    /// The value on each other axis.
    pub point: IndexMap<String, String>,
    /// The positions of the rows, one for each file. A file is left out if it or its baseline failed.
    pub rows: Vec<usize>,
    /// Of the latency.
    pub latency: f64,
    /// Of the energy.
    pub energy: f64,
}

/// By the position of each axis that is compared, the position of its baseline.
pub(super) type Baseline = IndexMap<usize, usize>;

impl Space {
    pub(super) fn compared_axes(&self) -> Result<Baseline> {
        let mut baseline: Baseline = self.axes.iter().positions(|it| it.is_compared()).map(|axis| (axis, 0)).collect();
        let varied = || self.axes.iter().enumerate().filter(|(_, axis)| axis.len() > 1);
        for (name, value) in &self.baseline {
            let (position, axis) = varied().find(|(_, axis)| axis.name() == name).ok_or_else(|| {
                let names = varied().map(|(_, axis)| format!("`{}`", axis.name())).join(", ");
                let remedy =
                    if names.is_empty() { "give it several values".into() } else { format!("it varies {names}") };
                Diagnostic::new(format!("the baseline names `{name}`, which the sweep does not vary")).help(remedy)
            })?;
            let chosen = axis.position(value).ok_or_else(|| {
                let values = (0..axis.len()).map(|at| axis.value(at)).join(", ");
                Diagnostic::new(format!("the baseline `{name}={value}` is not in the sweep"))
                    .help(format!("`{name}` takes {values}"))
            })?;
            baseline.insert(position, chosen);
        }
        baseline.sort_keys();
        Ok(baseline)
    }

    /// Gives each row its ratios, unless no axis is compared.
    pub(super) fn ablate(&self, baseline: &Baseline, points: &[Point], rows: &mut [Row]) -> Option<Ablation> {
        if baseline.is_empty() {
            return None;
        }
        let files = self.file_axis().filter(|axis| !baseline.contains_key(axis));
        let mut alike = IndexMap::<Point, Vec<(usize, Ratios)>>::new();
        for (position, point) in points.iter().enumerate() {
            // The last axis varies fastest, so a row's position is its point read as one number.
            let digits = point.iter().enumerate().map(|(axis, at)| (axis, baseline.get(&axis).unwrap_or(at)));
            let base = digits.fold(0, |base, (axis, at)| base * self.axes[axis].len() + at);
            rows[position].ratios = Ratios::of(&rows[position], &rows[base], base);
            let setting = point.iter().enumerate().filter(|&(axis, _)| Some(axis) != files).map(|(_, &at)| at);
            alike.entry(setting.collect()).or_default().extend(rows[position].ratios.map(|it| (position, it)));
        }
        let mean = |members: &Vec<(usize, Ratios)>| {
            let Row { target, point, .. } = &rows[members.first()?.0];
            let is_kept = |name: &String| files.is_none_or(|axis| self.axes[axis].name() != name);
            let of = |ratio: fn(&Ratios) -> f64| {
                libm::exp(members.iter().map(|(_, it)| libm::log(ratio(it))).sum::<f64>() / members.len() as f64)
            };
            Some(Mean {
                target: target.clone(),
                point: point.clone().into_iter().filter(|(name, _)| is_kept(name)).collect(),
                rows: members.iter().map(|&(row, _)| row).collect(),
                latency: of(|it| it.latency),
                energy: of(|it| it.energy),
            })
        };
        let named = baseline.iter().map(|(&axis, &at)| (self.axes[axis].name().to_owned(), self.axes[axis].value(at)));
        Some(Ablation { baseline: named.collect(), means: alike.values().filter_map(mean).collect() })
    }
}

impl Ablation {
    /// The baseline in words: `fusion=none, disabled=nothing`.
    pub(crate) fn describe(&self) -> String {
        self.baseline.iter().map(|(axis, value)| format!("{axis}={value}")).join(", ")
    }

    /// Whether any mean is over more than one file, and so says more than the rows do.
    pub(crate) fn spans_files(&self) -> bool {
        self.means.iter().any(|mean| mean.rows.len() > 1)
    }
}
