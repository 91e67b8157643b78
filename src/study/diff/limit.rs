//! What counts as a regression.

use std::str::FromStr;

use itertools::Itertools;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::saved::SavedReport;
use super::{Diff, ROUNDING};
use crate::render::text::change;

/// A total of a report, of which less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Measure {
    /// The time of one run.
    #[serde(rename = "latency_s")]
    Latency,
    /// Its energy.
    #[serde(rename = "energy_j")]
    Energy,
    /// Its off-chip traffic.
    #[serde(rename = "dram_bytes")]
    Traffic,
    /// Its launches.
    #[serde(rename = "kernel_count")]
    Kernels,
    /// Its peak memory.
    #[serde(rename = "peak_memory_bytes")]
    Memory,
}

/// The most that a total may grow. It reads as `energy=5%`, or for the latency as `5%`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limit {
    /// Which total.
    pub measure: Measure,
    /// In per cent of the old one.
    pub percent: f64,
}

impl Diff {
    /// A sentence for each limit that a chip passes. Under any limit, losing a chip's report is a regression too.
    pub fn regressions(&self, limits: &[Limit]) -> Vec<String> {
        let passed = self.chips.iter().cartesian_product(limits).filter_map(|(chip, Limit { measure, percent })| {
            let total = chip.totals[measure];
            (total.new > total.old * (1.0 + percent / 100.0 + ROUNDING)).then(|| {
                let by = if total.old > 0.0 { "by " } else { "" };
                format!(
                    "{measure} on {} changed {by}{}, over the limit of {percent}%",
                    chip.target,
                    change(total.old, total.new)
                )
            })
        });
        let lost = self.unmatched.iter().filter(|chip| chip.is_lost && !limits.is_empty());
        passed.chain(lost.map(|chip| format!("{} {}", chip.target, chip.reason))).collect()
    }
}

impl Measure {
    pub(super) fn of(self, report: &SavedReport) -> f64 {
        match self {
            Self::Latency => report.latency_s,
            Self::Energy => report.energy_j,
            Self::Traffic => report.dram_bytes,
            Self::Kernels => report.kernel_count,
            Self::Memory => report.peak_memory_bytes,
        }
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (measure, limit) = text.split_once('=').unwrap_or(("latency", text));
        let measure = measure.trim().parse();
        let measure = measure.map_err(|_| format!("the measure must be one of {}", Measure::iter().join(", ")))?;
        // A bare 0.05 might mean five per cent or a twentieth of one, so only 0 may leave out the sign.
        let number = limit.trim().strip_suffix('%').or(Some(limit.trim()).filter(|&limit| limit == "0"));
        let percent =
            number.and_then(|number| number.trim().parse().ok()).filter(|it| (0.0..f64::INFINITY).contains(it));
        Ok(Self { measure, percent: percent.ok_or("expected a share of 0% or more with its sign, as in `2%`")? })
    }
}
