//! Another price on a built-in model's schedules.

use fusewright_kernel::{Bound, Cost, Count, Demand};

/// Changes what a [built-in model](crate::BuiltinModel::corrected) says that work costs.
///
/// The model still chooses each kernel's tiles, by its own cost. Fusion, layouts, memory planning and calibration all
/// see the corrected one, and no cost is ever corrected twice. Static energy and the floor follow the new latency.
/// Collectives, and work on a host, keep their costs.
pub trait Correction: Send + Sync {
    /// The cost of a launch with this count. `cost` is the model's, with whatever stays on chip left out of it.
    fn launch(&self, cost: Cost, count: &Count) -> Cost;

    /// The same for a [roofline](fusewright_kernel::Target::roofline), which ranks candidates and prices a sort.
    fn roofline(&self, cost: Cost, demand: &Demand) -> Cost;

    /// What it assumes, one sentence each, for every report.
    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What `correct` makes of a cost, with the terms that depend on the latency brought into line.
pub(crate) fn settled(cost: Cost, correct: impl FnOnce(Cost) -> Cost) -> Cost {
    if cost.bound == Bound::Host {
        return cost;
    }
    let mut corrected = correct(cost);
    corrected.floor = corrected.floor.min(corrected.latency);
    if cost.latency.0 > 0.0 {
        corrected.energy.idle = corrected.energy.idle * (corrected.latency / cost.latency);
    }
    corrected
}
