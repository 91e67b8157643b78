//! How much of a chip's datasheet peaks a run uses.

use fusewright_graph::DType;
use fusewright_schedule::Kind;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ratio;
use crate::{Compiled, Report};

/// Shares of the datasheet's peaks, over the latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Utilisation {
    /// The lesser of `macs` and `executed_macs`, each product against the peak for its type, if a run has any.
    pub compute: Option<f64>,
    /// Off-chip traffic.
    pub memory: Option<f64>,
}

impl Utilisation {
    pub(super) fn new(compiled: &Compiled, report: &Report) -> Self {
        let (target, spans) = (&*compiled.target, compiled.compilation.kernels());
        // Each product counts for the time that it would take at its own type's peak. The host's use none of the chip.
        let mut by_type = IndexMap::<DType, f64>::new();
        for span in spans.iter().filter(|span| span.kind != Kind::Host) {
            for &(dtype, macs) in &span.products {
                *by_type.entry(dtype).or_default() += macs as f64 * span.count as f64;
            }
        }
        let at_peak_s = by_type.into_iter().fold(0.0, |sum, (dtype, macs)| sum + macs / target.peaks(dtype).macs_per_s);
        let useful = ratio(report.useful_macs() as f64, report.executed_macs as f64);
        Self {
            compute: useful.and_then(|useful| ratio(useful * at_peak_s, report.latency_s)),
            memory: ratio(report.dram_bytes as f64, target.peaks(DType::F32).bytes_per_s * report.latency_s),
        }
    }
}
