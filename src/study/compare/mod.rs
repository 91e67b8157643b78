//! One model on several chips: which is the fastest, the most frugal and the cheapest, and how sure that is.
//!
//! ```
//! use fusewright::{LoadOptions, Model, Options, Scenario, load_chip};
//!
//! let model = Model::parse("square.fw", "fn main(x: f16[1024, 1024]) { return x @ x; }", &LoadOptions::default())?;
//! let (gpu, npu) = (load_chip("h100", &[])?, load_chip("edge-npu", &[])?);
//! let comparison = model.compare(&[gpu, npu], &Options::default(), &Scenario::default())?;
//! assert_eq!(comparison.rows[comparison.ranking.fastest.unwrap().row].target, "h100");
//! # Ok::<(), fusewright::Error>(())
//! ```

pub(crate) mod csv;
mod ranking;
mod row;

use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Serialize, Serializer};

pub(crate) use self::csv::{Extra, to_csv};
pub use self::ranking::{Lead, Ranking};
pub use self::row::{Figures, Ratios, Row};
pub(crate) use self::row::{attributed, shared_warnings};
use crate::report::SCHEMA;
use crate::{Diagnostic, Model, Observer, Options, Report, Result, Scenario, Target};

/// One model on several chips. Serialised, it is the list of their reports, with an `error` in place of any that failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// A row for each chip, in the order given.
    pub rows: Vec<Row>,
    /// Each row's whole report, unless it failed.
    pub reports: Vec<Option<Report>>,
    /// The best rows.
    pub ranking: Ranking,
}

impl Model {
    /// Compiles for each chip, on all cores. A chip that fails keeps its row, and only the failure of all is an error.
    ///
    /// Rows are known by their chips' names, which must differ. A [sweep](crate::sweep) varies one chip's fields.
    pub fn compare<T: Target + Clone + 'static>(
        &self,
        targets: &[T],
        options: &Options,
        scenario: &Scenario,
    ) -> Result<Comparison> {
        if let Some(name) = targets.iter().map(Target::name).duplicates().next() {
            let refusal = Diagnostic::new(format!("two of the chips are named `{name}`"));
            return Err(refusal.help("list each once, and give a chip's file a `name` of its own").into());
        }
        let (mut quiet, done) = (options.clone(), AtomicUsize::new(0));
        quiet.observer = Observer::default();
        options.observer.reach("compiling for each chip", 0, targets.len());
        let estimate = |target: &T| {
            let report = self.compile(target, &quiet).and_then(|compiled| compiled.report_for(scenario));
            options.observer.reach("compiling for each chip", done.fetch_add(1, Ordering::Relaxed) + 1, targets.len());
            report
        };
        let reports: Vec<_> = targets.par_iter().map(estimate).collect();
        if reports.iter().all(Result::is_err) {
            let first = reports.into_iter().find_map(Result::err);
            return Err(first.unwrap_or_else(|| Diagnostic::new("there is no chip to compare").into()));
        }
        let rows = targets.iter().zip(&reports).map(|(target, report)| Row::new(target.name(), report.as_ref()));
        let rows = rows.collect_vec();
        Ok(Comparison { ranking: Ranking::of(&rows), rows, reports: reports.into_iter().map(Result::ok).collect() })
    }
}

impl Comparison {
    /// A line for each row. An unknown figure is an empty cell, and no cell is a formula.
    pub fn to_csv(&self) -> String {
        to_csv(&self.rows, &self.ranking, &[])
    }

    /// The warnings that do not depend on the chip, then those of any chip that qualify its trust or its rate.
    pub fn warnings(&self) -> Vec<String> {
        shared_warnings(&self.rows)
    }
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Entry<'a> {
            Report(&'a Report),
            Failure { schema: u32, target: &'a str, error: Option<&'a str> },
        }
        serializer.collect_seq(self.rows.iter().zip(&self.reports).map(|(row, report)| {
            let failure = Entry::Failure { schema: SCHEMA, target: &row.target, error: row.error.as_deref() };
            report.as_ref().map_or(failure, Entry::Report)
        }))
    }
}
