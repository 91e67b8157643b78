//! What became of each kernel.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::matching::matches;
use super::{Kernel, Pair, ROUNDING};

/// Some old kernels, and the new ones that do their work.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What happened.
    pub kind: Kind,
    /// How often the same happened, as in each layer of a model.
    pub times: usize,
    /// The kernels of the first time.
    pub kernels: Pair<Vec<Kernel>>,
    /// Over all the times and their launches, without what prefetch hides.
    pub latency_s: Pair<f64>,
    /// Over all the times and their launches.
    pub energy_j: Pair<f64>,
}

/// How the two sides of a [`Change`] differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Not in their ops, schedules or costs.
    Same,
    /// In one of those, with as many launches as before.
    Changed,
    /// There are fewer kernels.
    Merged,
    /// There are more.
    Split,
    /// No old kernel did this work.
    Added,
    /// No new one does.
    Removed,
}

/// The greatest change of latency comes first.
pub(super) fn changes(old: &[Kernel], new: &[Kernel]) -> Vec<Change> {
    let mut alike = IndexMap::<_, Vec<[Vec<&Kernel>; 2]>>::new();
    for [before, after] in matches(old, new) {
        let sides =
            [(before, old), (after, new)].map(|(found, all)| found.into_iter().map(|it| &all[it]).collect_vec());
        let traits =
            sides.each_ref().map(|side| side.iter().map(|it| (it.schedule(), it.latency_s.to_bits())).collect_vec());
        alike.entry(traits).or_default().push(sides);
    }
    let size = |change: &Change| (change.latency_s.new - change.latency_s.old).abs();
    alike.values().map(|times| Change::new(times)).sorted_by(|a, b| size(b).total_cmp(&size(a))).collect()
}

impl Change {
    fn new(times: &[[Vec<&Kernel>; 2]]) -> Self {
        let total = |each: fn(&Kernel) -> f64| {
            let kernels = |side: usize| times.iter().flat_map(move |sides| &sides[side]);
            let [old, new] = [0, 1].map(|side| kernels(side).fold(0.0, |sum, it| sum + it.count as f64 * each(it)));
            Pair { old, new }
        };
        let (latency_s, energy_j) = (total(|it| it.latency_s - it.overlap_s), total(|it| it.energy_j));
        let [old, new] = times[0].each_ref().map(|side| side.iter().map(|&it| it.clone()).collect_vec());
        let is_level = [latency_s, energy_j].iter().all(|it| (it.new - it.old).abs() <= ROUNDING * it.old);
        let kind = match (old.len(), new.len()) {
            (0, _) => Kind::Added,
            (_, 0) => Kind::Removed,
            (before, after) if after < before => Kind::Merged,
            (before, after) if after > before => Kind::Split,
            _ if is_level && old.iter().map(Kernel::schedule).eq(new.iter().map(Kernel::schedule)) => Kind::Same,
            _ => Kind::Changed,
        };
        Self { kind, times: times.len(), kernels: Pair { old, new }, latency_s, energy_j }
    }
}

impl Kernel {
    fn schedule(&self) -> ([&str; 4], u64) {
        ([&self.ops, &self.tile, &self.layout, &self.mapping], self.count)
    }
}
