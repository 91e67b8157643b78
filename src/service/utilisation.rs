//! How much of a chip's datasheet peaks a run uses.

use fusewright_graph::DType;
use fusewright_schedule::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ratio;
use crate::{Compiled, Report, Target};

/// The types in which chips multiply. A product is held to the best peak among those of its width.
const PRODUCT_TYPES: [DType; 10] = {
    use DType::*;
    [I4, F4, I8, F8, F16, BF16, I16, F32, F64, I64]
};

/// Shares of the datasheet's peaks, over the latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Utilisation {
    /// Multiply-accumulates as written, if there are any. It can pass 1 where a schedule skips some, as under a mask.
    pub compute: Option<f64>,
    /// Off-chip traffic.
    pub memory: Option<f64>,
}

impl Utilisation {
    pub(super) fn new(compiled: &Compiled, report: &Report) -> Self {
        let target = &*compiled.target;
        // Where widths are mixed, each one's peak counts for the time spent in it.
        let (mut possible_macs, mut product_s) = (0.0, 0.0);
        for span in compiled.compilation.kernels() {
            if let Some(peak) = peak_macs_per_s(span.kind, target) {
                let time_s = span.busy().0;
                (possible_macs, product_s) = (possible_macs + peak * time_s, product_s + time_s);
            }
        }
        let share = |amount: u128, peak: f64| ratio(amount as f64, peak * report.latency_s);
        Self {
            compute: ratio(possible_macs, product_s).and_then(|peak| share(report.macs, peak)),
            memory: share(report.dram_bytes, target.peaks(DType::F32).bytes_per_s),
        }
    }
}

fn peak_macs_per_s(kind: Kind, target: &dyn Target) -> Option<f64> {
    let bits = kind.product_bits()?;
    let types = PRODUCT_TYPES.into_iter().filter(|dtype| dtype.bits() == bits);
    types.map(|dtype| target.peaks(dtype).macs_per_s).reduce(f64::max)
}
