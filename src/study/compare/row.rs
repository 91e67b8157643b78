//! A report without its kernels, which is small enough to keep by the thousand.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::report::{DoubtKind, Trust};
use crate::service::Service;
use crate::{Error, Report};

/// One chip of a comparison, or one point of a sweep. It has either figures or an error.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The chip's name.
    pub target: String,
    /// In a sweep, the value on each axis but the chip's, by the axis's name.
    pub point: IndexMap<String, String>,
    /// Why there are no figures, in one line.
    pub error: Option<String>,
    /// In a sweep that has a baseline, how it compares, unless either failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ratios: Option<Ratios>,
    /// The estimates.
    #[serde(flatten)]
    pub figures: Option<Figures>,
}

/// A row's figures over those of its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ratios {
    /// The position of the baseline's row.
    pub baseline: usize,
    /// Of one run.
    pub latency: f64,
    /// Of one run on all devices.
    pub energy: f64,
}

/// The totals of a [`Report`], under the same names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// The devices that run the program together.
    pub devices: u64,
    /// Of one run.
    pub latency_s: f64,
    /// Of one run on one device.
    pub energy_j: f64,
    /// The bound that accounts for the most time.
    pub bound: String,
    /// Launches.
    pub kernel_count: u128,
    /// On one device.
    pub peak_memory_bytes: u64,
    /// What one device holds.
    pub memory_capacity_bytes: u64,
    /// Whether it holds the peak.
    pub fits: bool,
    /// A lower bound on the chips that could hold it, if more would help.
    pub least_devices: Option<u64>,
    /// Throughput, power, cost and budgets, over all devices.
    #[serde(flatten)]
    pub service: Service,
    /// What measurements stand behind the latency and the energy.
    pub trust: Trust,
    /// Everything that was approximated or assumed.
    pub warnings: Vec<String>,
}

impl Row {
    pub(crate) fn new(target: &str, report: Result<&Report, &Error>) -> Self {
        let (figures, error) = (report.ok().map(Figures::of), report.err().map(Error::cause));
        Self { target: target.to_owned(), point: IndexMap::new(), error, ratios: None, figures }
    }

    /// The chip and its point: `h100 at batch=8, devices=2`, or `8 of h100 at batch=8` if the devices do not vary.
    pub fn label(&self) -> String {
        let point = self.point.iter().map(|(axis, value)| format!("{axis}={value}")).join(", ");
        match self.figures.as_ref().map(|figures| figures.devices) {
            _ if point.is_empty() => self.target.clone(),
            Some(devices @ 2..) if !self.point.contains_key("devices") => {
                format!("{devices} of {} at {point}", self.target)
            }
            _ => format!("{} at {point}", self.target),
        }
    }
}

impl Ratios {
    /// Nothing if only one of two figures is zero, since no mean could take that in.
    pub(crate) fn of(row: &Row, base: &Row, baseline: usize) -> Option<Self> {
        let (own, base) = (row.figures.as_ref()?, base.figures.as_ref()?);
        let over =
            |own: f64, base: f64| if own == base { Some(1.0) } else { Some(own / base).filter(|it| it.is_normal()) };
        let energy = over(own.service.total_energy_j, base.service.total_energy_j)?;
        Some(Self { baseline, latency: over(own.latency_s, base.latency_s)?, energy })
    }
}

impl Figures {
    /// What was fitted to measurements: `calibrated`, `latency only`, `energy only` or `datasheet-only`.
    pub fn basis(&self) -> &'static str {
        match (self.trust.latency.calibrated, self.trust.energy.calibrated) {
            (true, true) => "calibrated",
            (true, false) => "latency only",
            (false, true) => "energy only",
            (false, false) => "datasheet-only",
        }
    }

    /// The kinds of doubt about its latency or its energy, the gravest first.
    pub fn doubts(&self) -> Vec<DoubtKind> {
        let all = self.trust.latency.doubts.iter().chain(&self.trust.energy.doubts);
        all.map(|doubt| doubt.kind).sorted().dedup().collect()
    }

    fn of(report: &Report) -> Self {
        Self {
            devices: report.devices,
            latency_s: report.latency_s,
            energy_j: report.energy_j,
            bound: report.bound_s.keys().next().cloned().unwrap_or_default(),
            kernel_count: report.kernel_count,
            peak_memory_bytes: report.peak_memory_bytes,
            memory_capacity_bytes: report.memory_capacity_bytes,
            fits: report.fits,
            least_devices: report.least_devices,
            service: report.service.clone(),
            trust: report.trust.clone(),
            warnings: report.warnings.clone(),
        }
    }
}

/// The warnings that every row with figures has, the doubts of any row's trust, and what any rate leaves out.
pub fn shared_warnings(rows: &[Row]) -> Vec<String> {
    let compiled = rows.iter().filter_map(|row| Some((&row.target, row.figures.as_ref()?))).collect_vec();
    let is_shared = |warning: &&String| compiled.iter().all(|(_, figures)| figures.warnings.contains(warning));
    let shared = compiled.iter().take(1).flat_map(|(_, figures)| &figures.warnings).filter(is_shared);
    let omitted = compiled.iter().filter_map(|(target, figures)| Some(figures.service.rate?.omissions(target)));
    let doubts = compiled.iter().flat_map(|&(chip, Figures { trust, .. })| {
        // Whether a row fits has a column, and its shortfall would take a line for each point of a sweep.
        let all = trust.latency.doubts.iter().chain(&trust.energy.doubts).filter(|it| it.kind != DoubtKind::DoesNotFit);
        all.map(move |doubt| (chip, &doubt.message))
    });
    let own = doubts.unique().filter(|(_, message)| !is_shared(message)).map(|(chip, it)| attributed(chip, it));
    shared.cloned().chain(own).chain(omitted.flatten()).unique().collect()
}

/// A warning that holds for one chip among several, with that chip's name.
pub fn attributed(chip: &str, warning: &str) -> String {
    if warning.contains(chip) { warning.to_owned() } else { format!("{chip}: {warning}") }
}
