//! What the plan of memory adds to a step.

use std::sync::Arc;

use fusewright_kernel::units::Seconds;
use fusewright_kernel::{BufferSet, Cost, Prefetch, Request};

/// How a kernel runs in its place in a program.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    /// By launch, its cost with the tensors that it finds or leaves on chip.
    pub costs: Arc<[Cost]>,
    /// Its buffers that are on chip.
    pub resident: BufferSet,
    /// If its loads may start early: the buffers that would be on chip if all did, and the most bytes that can.
    pub early: Option<(BufferSet, u64)>,
    /// That of its first launch.
    pub prefetch: Prefetch,
    /// The whole tensors that are on chip while it runs.
    pub kept_bytes: u64,
    /// One core's share of those and of early loads, where they lie beside its tiles.
    pub core_bytes: u64,
}

impl Placement {
    /// That of its launches, less what is hidden.
    pub fn score(&self, request: &Request) -> Seconds {
        let mut first = self.costs[0];
        first.latency = first.latency - self.prefetch.hidden;
        first.energy.idle = first.energy.idle - self.prefetch.energy;
        [&first].into_iter().chain(&self.costs[1..]).map(|cost| request.score(cost)).sum()
    }
}
