//! How far a report's estimates can be trusted, by what its chip was fitted to and where its time goes.

use fusewright_kernel::{Evidence, Quantity};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kernel;
use crate::{Compiled, Target};

/// What stands behind a report's two totals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Trust {
    /// Behind `latency_s`.
    pub latency: Basis,
    /// Behind `energy_j`.
    pub energy: Basis,
    /// What takes away from both, such as a change to the chip since it was measured. Each is a warning too.
    pub doubts: Vec<String>,
}

/// What stands behind one estimate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Basis {
    /// Whether the chip was fitted to measurements of this quantity. If not, the estimate is datasheet-only.
    pub calibrated: bool,
    /// The kinds of kernel that those measurements cover.
    pub measured_kinds: Vec<String>,
    /// The share of this program's time that lies in them.
    pub measured_share: f64,
    /// The error to expect, if most of the time lies in kinds that had ten or more held-out rows.
    pub error: Option<ErrorRange>,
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
type Shares<'a> = IndexMap<&'a str, f64>;

impl Trust {
    /// With a warning if most of the time lies in kinds of kernel that nothing measured on a calibrated chip.
    pub(crate) fn new(compiled: &Compiled, kernels: &[Kernel]) -> (Self, Option<String>) {
        let (target, evidence, shares) = (compiled.target.name(), compiled.target.evidence(), shares(kernels));
        let [latency, energy] = [Quantity::Latency, Quantity::Energy].map(|it| Basis::new(it, evidence, &shares));
        let warning = (latency.calibrated && !kernels.is_empty() && latency.measured_share < 0.5).then(|| {
            let unmeasured = shares.keys().filter(|&kind| !latency.measured_kinds.iter().any(|known| known == kind));
            let share = 100.0 * (1.0 - latency.measured_share);
            format!(
                "{share:.0}% of the time is in kinds of kernel never measured on {target}: {}",
                unmeasured.format(", ")
            )
        });
        let mut remote = compiled.compilation.kernels().iter().filter(|span| span.cost.uses_network);
        let is_unchecked = remote.any(|span| !latency.measured_kinds.contains(&span.kind.to_string()));
        let network = is_unchecked
            .then(|| "some collectives span nodes and use the network, which no measurement checks".to_owned());
        let doubts = changes(&*compiled.target).into_iter().chain(network).collect();
        (Self { latency, energy, doubts }, warning)
    }
}

impl Basis {
    fn new(quantity: Quantity, evidence: &[Evidence], shares: &Shares<'_>) -> Self {
        let evidence = evidence.iter().filter(|it| it.quantity == quantity).collect_vec();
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
        Self {
            calibrated: !evidence.is_empty(),
            measured_kinds: evidence.iter().flat_map(|it| it.kinds.clone()).sorted().dedup().collect(),
            measured_share: measured.fold(0.0, |sum, (_, share)| sum + share).min(1.0),
            error: (ranged >= 0.5).then(|| ErrorRange { low: low / ranged, high: high / ranged, held_out_rows }),
        }
    }
}

impl ErrorRange {
    /// The least and the most that a real run would likely take, if this is its estimate.
    pub fn around(&self, estimate: f64) -> [f64; 2] {
        [estimate / (1.0 + self.high), estimate / (1.0 + self.low)]
    }
}

/// What was set in a chip since it was calibrated.
fn changes(target: &dyn Target) -> Option<String> {
    let keys = target.overrides().iter().map(|(key, _)| format!("`{}`", key.trim())).unique().join(", ");
    let is_stale = !keys.is_empty() && !target.evidence().is_empty();
    is_stale.then(|| format!("the measured errors are those of {} before changing {keys}", target.name()))
}

fn shares(kernels: &[Kernel]) -> Shares<'_> {
    let (mut shares, total) = (Shares::new(), kernels.iter().map(Kernel::total_s).sum::<f64>());
    for kernel in kernels.iter().filter(|kernel| kernel.total_s() > 0.0) {
        *shares.entry(&kernel.kind).or_default() += kernel.total_s() / total;
    }
    shares.sort_by(|_, a, _, b| b.total_cmp(a));
    shares
}
