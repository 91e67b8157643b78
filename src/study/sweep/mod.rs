//! Models over every combination of some dims, chips, chip fields and options of the compiler.
//!
//! The rows come in the order of the axes, the last varying fastest, whatever the number of threads. The model is read
//! once for each set of dims, and no schedule outlives its point.
//!
//! ```no_run
//! use fusewright::load_chip;
//! use fusewright::sweep::{Axis, Space};
//!
//! let mut space = Space::new("resnet50.fw", [Axis::targets(["h100", "t4"]), Axis::dim("batch", [1, 8, 64])]);
//! space.scenario.deadline_s = Some(0.01);
//! let sweep = space.sweep(load_chip)?;
//! println!("{:?}", sweep.ranking.cheapest.map(|lead| sweep.rows[lead.row].label()));
//! # Ok::<(), fusewright::Error>(())
//! ```

mod ablation;
mod axis;
mod front;
mod outcome;
mod part;
mod values;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

pub use self::ablation::{Ablation, Mean};
pub use self::axis::Axis;
use self::axis::Setup;
#[doc(hidden)]
pub use self::part::Part;
use crate::compare::{Ranking, Row};
use crate::{Diagnostic, Fault, LoadOptions, Model, Observer, Options, Report, Result, Scenario, Target};

/// The most points that one sweep may have.
pub const MOST_POINTS: usize = 10_000;

/// What to sweep.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Space {
    /// The program, unless an axis lists several.
    pub file: PathBuf,
    /// What varies. One of them lists the chips.
    pub axes: Vec<Axis>,
    /// How to read the program, apart from the dims that vary.
    pub load: LoadOptions,
    /// How to compile it. Its observer hears of each point that is done.
    pub options: Options,
    /// How it is used.
    pub scenario: Scenario,
    /// By an axis's name, the value with which its others are compared. The chips' axis is `target`. Without an entry,
    /// the compiler's options and disabled rules are compared with their first value, and other axes are not compared.
    pub baseline: IndexMap<String, String>,
}

/// What a sweep found. Serialised, it is the JSON that `docs/cli.md` describes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sweep {
    /// [`SCHEMA`](crate::report::SCHEMA).
    pub schema: u32,
    /// A row for each point, failed or not.
    pub rows: Vec<Row>,
    /// The positions of the rows that fit and that no other of their file beats on all of `front_measures`, in order.
    pub front: Vec<usize>,
    /// Latency; throughput, energy and cost in the unit of work; and each size, count or rate of the chip that varies.
    pub front_measures: Vec<String>,
    /// The best rows among those that fit and meet the limits.
    pub ranking: Ranking,
    /// The baseline and the mean ratios to it, if any axis is compared.
    pub ablation: Option<Ablation>,
    /// What holds for the whole sweep. Each row has its own too.
    pub warnings: Vec<String>,
}

/// A position on each axis.
type Point = Vec<usize>;

/// Makes a target from its name and the fields to override.
type Loader<'a, T> = dyn Fn(&str, &[(String, String)]) -> Result<T> + Sync + 'a;

impl Space {
    /// With default options.
    pub fn new(file: impl Into<PathBuf>, axes: impl IntoIterator<Item = Axis>) -> Self {
        let (load, options, scenario, baseline) = Default::default();
        Self { file: file.into(), axes: axes.into_iter().collect(), load, options, scenario, baseline }
    }

    /// Compiles every point, on all cores. A point that fails keeps its row, and only the failure of all is an error.
    ///
    /// `chip` makes a target from its name and the fields to override, as [`load_chip`](crate::load_chip) does.
    pub fn sweep<T: Target + Clone + 'static>(
        &self,
        chip: impl Fn(&str, &[(String, String)]) -> Result<T> + Sync,
    ) -> Result<Sweep> {
        let points = self.checked_points()?;
        self.conclude(&points, self.rows(&points, &chip)?, &chip)
    }

    fn checked_points(&self) -> Result<Vec<Point>> {
        self.scenario.check()?;
        let points = self.points()?;
        self.compared_axes()?;
        self.check_rules()?;
        Ok(points)
    }

    /// A row for each point, which does not yet say where it lies.
    fn rows<T: Target + Clone + 'static>(&self, points: &[Point], chip: &Loader<'_, T>) -> Result<Vec<Row>> {
        let listed = self.axes.iter().flat_map(Axis::chips);
        let names: IndexMap<_, _> =
            listed.map(|it| chip(it, &[]).map(|chip| (it, chip.name().to_owned()))).try_collect()?;
        let done = AtomicUsize::new(0);
        self.options.observer.reach("compiling points", 0, points.len());
        let row = |point: &Point, model: &Result<Model>| {
            let setup = self.setup(point);
            let name = &names[&setup.target];
            let row = match model {
                Ok(model) => Row::new(name, setup.report(model, chip, &self.scenario).as_ref()),
                Err(error) => Row::new(name, Err(error)),
            };
            self.options.observer.reach("compiling points", done.fetch_add(1, Ordering::Relaxed) + 1, points.len());
            row
        };
        let rows_of = |sharers: &Vec<usize>| -> Vec<_> {
            let model = self.setup(&points[sharers[0]]).model();
            sharers.par_iter().map(|&position| (position, row(&points[position], &model))).collect()
        };
        let mut rows: Vec<_> = self.by_model(points).par_iter().flat_map_iter(rows_of).collect();
        rows.sort_by_key(|&(position, _)| position);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// From the rows of all the points.
    fn conclude<T: Target + Clone + 'static>(
        &self,
        points: &[Point],
        mut rows: Vec<Row>,
        chip: &Loader<'_, T>,
    ) -> Result<Sweep> {
        if rows.iter().all(|row| row.error.is_some()) {
            // A row keeps only the cause, so the first point is tried again for its place and remedy.
            let first = self.setup(&points[0]);
            first.report(&first.model()?, chip, &self.scenario)?;
        }
        for (row, point) in rows.iter_mut().zip(points) {
            let labels = self.axes.iter().zip(point).map(|(axis, &at)| Some((axis.name().to_owned(), axis.label(at)?)));
            row.point = labels.flatten().collect();
        }
        Ok(self.judge(points, &self.compared_axes()?, rows))
    }

    fn points(&self) -> Result<Vec<Point>> {
        let count = self.axes.iter().map(Axis::len).fold(1, usize::saturating_mul);
        let refusal = if let Some(name) = self.axes.iter().map(Axis::name).duplicates().next() {
            Diagnostic::new(format!("`{name}` is given twice")).help("give all its values at once, with commas between")
        } else if count > MOST_POINTS {
            let sizes = self
                .axes
                .iter()
                .filter(|axis| axis.len() > 1)
                .map(|axis| format!("{} of `{}`", axis.len(), axis.name()));
            Diagnostic::new(format!("the sweep is over the limit of {MOST_POINTS} points"))
                .note(format!("it has {}", sizes.format(" times ")))
                .help("take fewer values, or split it into several sweeps")
        } else if count == 0 || self.axes.iter().all(|axis| axis.chips().is_empty()) {
            Diagnostic::new("a sweep needs a chip, and a value on every axis")
        } else {
            return Ok(self.axes.iter().map(|axis| 0..axis.len()).multi_cartesian_product().collect());
        };
        Err(refusal.into())
    }

    /// A misspelt rule is refused at once, and not in each of its rows.
    fn check_rules(&self) -> Result<()> {
        let mut options = self.options.clone();
        for name in self.axes.iter().flat_map(Axis::rules) {
            if !self.options.rules.is_enabled(&name) {
                let refusal =
                    Diagnostic::new(format!("the rule `{name}` is off at every point, so it cannot be ablated"));
                return Err(refusal.help("leave it out of `--disable-rule` or of `--ablate`").into());
            }
            options.rules.disable(&name);
        }
        options.check().map_err(|cause| Fault::from(cause).at(&self.file))
    }

    /// The position of the axis of files, if there are several.
    fn file_axis(&self) -> Option<usize> {
        self.axes.iter().position(|axis| axis.lists_files() && axis.len() > 1)
    }

    /// How many programs it sweeps, if there are several. No row then wins, since they do different work.
    pub(crate) fn several_files(&self) -> Option<usize> {
        self.file_axis().map(|axis| self.axes[axis].len())
    }

    /// The file's name, or `3 files`.
    pub(crate) fn subject(&self) -> String {
        let alone = || self.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.several_files().map_or_else(alone, |files| format!("{files} files"))
    }

    /// The positions of the points that share each model.
    fn by_model(&self, points: &[Point]) -> Vec<Vec<usize>> {
        let mut sharers = IndexMap::<Point, Vec<usize>>::new();
        for (position, point) in points.iter().enumerate() {
            let model = self.axes.iter().zip(point).filter(|(axis, _)| axis.changes_model()).map(|(_, &at)| at);
            sharers.entry(model.collect()).or_default().push(position);
        }
        sharers.into_values().collect()
    }

    fn setup(&self, point: &Point) -> Setup {
        let (file, load, options) = (self.file.clone(), self.load.clone(), self.options.clone());
        let mut setup = Setup { file, load, target: String::new(), overrides: Vec::new(), options };
        setup.options.observer = Observer::default();
        self.axes.iter().zip(point).for_each(|(axis, &position)| axis.apply(position, &mut setup));
        setup
    }
}

impl Setup {
    fn model(&self) -> Result<Model> {
        Model::load(&self.file, &self.load)
    }

    fn report<T: Target + Clone + 'static>(
        &self,
        model: &Model,
        chip: &Loader<'_, T>,
        usage: &Scenario,
    ) -> Result<Report> {
        model.compile(&chip(&self.target, &self.overrides)?, &self.options)?.report_for(usage)
    }
}
