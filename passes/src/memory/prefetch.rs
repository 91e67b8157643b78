//! Starts a kernel's loads during the kernel before, in the room that kept tensors leave.
//!
//! What can come early is whatever is off chip and already final: weights, inputs and older activations.

use fusewright_kernel::Keeper;
use itertools::Itertools;

use super::kernels::Kernels;
use super::liveness::{Liveness, Origin};
use super::residence::Stage;
use crate::program::{Action, Program};

pub(super) fn plan(stages: &mut [Stage], program: &Program, liveness: &Liveness, kernels: &mut Kernels) {
    let running = program.steps.iter().positions(|step| !matches!(step.action, Action::Alias));
    for (before, after) in running.tuple_windows() {
        let (Some(first), Some(second)) = (stages[before].kernel, stages[after].kernel) else { continue };
        let (room, resident) = (stages[before].room.meet(stages[after].room), stages[after].resident);
        let (mut early, mut activations, mut weights) = (resident, 0_u64, 0_u64);
        for (buffer, &slot) in program.steps[after].inputs().iter().enumerate() {
            let tensor = liveness.tensor(slot);
            let is_final = program.steps[before].writes.iter().all(|&write| liveness.tensor(write) != tensor);
            if let Some(bytes) = kernels.foreseeable_bytes(second, buffer)
                && is_final
                && !resident.contains(buffer)
            {
                let is_weight = liveness.tensors[tensor].origin == Origin::Weight;
                let sum = if is_weight { &mut weights } else { &mut activations };
                (*sum, early) = (sum.saturating_add(bytes), early.with(buffer));
            }
        }
        let weights = weights.min(room.weights);
        let most = weights.saturating_add(activations.min(room.activations)).min(room.total);
        if most == 0 || room.keeper == Keeper::Cache {
            continue;
        }
        let during = *kernels.costs(first, stages[before].resident).last().expect("a kernel has a launch");
        let [cost, at_best] = [resident, early].map(|resident| kernels.costs(second, resident)[0]);
        let prefetch = kernels.target.prefetch(&during, &cost, &at_best, most);
        let weights = weights.min(prefetch.bytes);
        for step in [before, after] {
            stages[step].room = stages[step].room.less(prefetch.bytes - weights, weights);
            stages[step].early_bytes += prefetch.bytes;
        }
        (stages[after].early, stages[after].prefetch) = (Some((early, most)), prefetch);
    }
}
