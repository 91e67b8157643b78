//! How far a report's estimates can be trusted, by what its chip was fitted to and where its time goes.

use fusewright_kernel::{Evidence, Quantity};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Doubt;
use super::doubt::Doubts;
use crate::Compiled;

/// What stands behind a report's two totals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Trust {
    /// Behind `latency_s`.
    pub latency: Basis,
    /// Behind `energy_j`.
    pub energy: Basis,
    /// The messages of the doubts of both, each once. Each is a warning too.
    pub doubts: Vec<String>,
}

/// What stands behind one estimate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Basis {
    /// Whether the chip was fitted to measurements of this quantity, in the code that was compiled for. If not, the estimate is datasheet-only.
    pub calibrated: bool,
    /// The kinds of kernel that those measurements cover.
    pub measured_kinds: Vec<String>,
    /// The share of this program's time that lies in them.
    pub measured_share: f64,
    /// The error to expect, if most of the time lies in kinds that had ten or more held-out rows, and there is no doubt.
    pub error: Option<ErrorRange>,
    /// What undermines the estimate, the gravest first. Any one removes its range, and keeps a limit from being met.
    #[serde(default)]
    pub doubts: Vec<Doubt>,
}

/// The range that held four in five errors on held-out rows, weighted by this program's time in each kind of kernel.
/// An error is the estimate over the measurement, less 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ErrorRange {
    /// The 10th percentile.
    pub low: f64,
    /// The 90th percentile.
    pub high: f64,
    /// The rows behind it.
    pub held_out_rows: usize,
}

/// By kind of kernel, its share of the kernels' time, the greatest first.
type Shares = IndexMap<String, f64>;

impl Trust {
    /// `does_not_fit` is the warning, if there is one.
    pub(super) fn new(compiled: &Compiled, does_not_fit: Option<String>) -> Self {
        let (shares, of_both) = (shares(compiled), Doubts::of_program(compiled, does_not_fit));
        let [latency, energy] =
            [Quantity::Latency, Quantity::Energy].map(|it| Basis::new(it, compiled, &shares, of_both.clone()));
        let doubts = latency.doubts.iter().chain(&energy.doubts).map(|doubt| doubt.message.clone()).unique().collect();
        Self { latency, energy, doubts }
    }
}

impl Basis {
    fn new(quantity: Quantity, compiled: &Compiled, shares: &Shares, mut doubts: Vec<Doubt>) -> Self {
        let evidence = compiled.evidence(quantity);
        let covers = |evidence: &Evidence, kind: &str| evidence.kinds.iter().any(|known| known == kind);
        let measured = shares.iter().filter(|(kind, _)| evidence.iter().any(|it| covers(it, kind)));
        let (mut low, mut high, mut ranged) = (0.0, 0.0, 0.0);
        for (kind, share) in shares {
            // Where several sets of rows speak of a kind, it takes the widest of their ranges.
            let spreads = evidence.iter().filter(|it| covers(it, kind)).filter_map(|it| it.held_out);
            if let Some((least, most)) = spreads.flat_map(|it| [it.low, it.high]).minmax().into_option() {
                (low, high, ranged) = (low + share * least, high + share * most, ranged + share);
            }
        }
        let used = evidence.iter().filter(|it| it.held_out.is_some() && shares.keys().any(|kind| covers(it, kind)));
        let held_out_rows = used.map(|it| it.rows).sum();
        let measured_kinds = evidence.iter().flat_map(|it| it.kinds.clone()).sorted().dedup().collect_vec();
        if !evidence.is_empty() {
            doubts.extend(Doubts::of_unmeasured(compiled, quantity, &measured_kinds));
        }
        let has_range = ranged >= 0.5 && doubts.is_empty();
        Self {
            calibrated: !evidence.is_empty(),
            measured_kinds,
            measured_share: measured.fold(0.0, |sum, (_, share)| sum + share).min(1.0),
            error: has_range.then(|| ErrorRange { low: low / ranged, high: high / ranged, held_out_rows }),
            doubts,
        }
    }
}

impl ErrorRange {
    /// The least and the most that a real run would likely take, if this is its estimate.
    pub fn around(&self, estimate: f64) -> [f64; 2] {
        [estimate / (1.0 + self.high), estimate / (1.0 + self.low)]
    }
}

fn shares(compiled: &Compiled) -> Shares {
    let spans = compiled.compilation.kernels();
    let (mut shares, total) = (Shares::new(), spans.iter().map(|span| span.duration.0).sum::<f64>());
    for span in spans.iter().filter(|span| span.duration.0 > 0.0) {
        *shares.entry(compiled.measured_as(span)).or_default() += span.duration.0 / total;
    }
    shares.sort_by(|_, a, _, b| b.total_cmp(a));
    shares
}
