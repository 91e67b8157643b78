//! The further copies that emitted C holds of a weight which its launches read in different orders.
//!
//! Tied embeddings are the usual case: a lookup reads the table as written, and the last product reads it packed.

use fusewright_graph::Role;
use fusewright_kernel::Launch;
use fusewright_kernel::simd::{Packing, Structure, Vectorised};
use fusewright_schedule::{Place, Schedule, Step};
use itertools::Itertools;

/// What those copies add to one of each weight. A weight that a loop or a branch takes counts there as read as written.
pub(super) fn further_bytes(schedule: &Schedule) -> u64 {
    let is_weight = |place: Place| match place {
        Place::Parameter(position) => schedule.graph.parameters()[position].role == Role::Weight,
        place => matches!(place, Place::Prepared(_)),
    };
    let reads = schedule.steps.iter().flat_map(|step| {
        let places = step.arguments.iter().enumerate().filter(|&(_, &place)| is_weight(place));
        places.map(move |(position, &place)| (place, (step, position)))
    });
    let shared = reads.into_group_map().into_iter().filter(|(_, readers)| readers.len() > 1);
    let further = shared.map(|(place, readers)| {
        let written = schedule.buffers.iter().find(|buffer| buffer.place == place).map_or(0, |buffer| buffer.bytes);
        let readers =
            readers.into_iter().unique_by(|&(step, position)| (launch(step).map(std::ptr::from_ref), position));
        let copies = readers.flat_map(|(step, position)| orders(step, position)).unique();
        copies
            .map(|packing| packing.map_or(written, |it| it.bytes()))
            .fold(0, u64::saturating_add)
            .saturating_sub(written)
    });
    further.fold(0, u64::saturating_add)
}

fn launch(step: &Step) -> Option<&Launch> {
    step.dispatches.first()?.launch()
}

/// Each packing in which a step reads one of its arguments, or else `None` for as written.
fn orders(step: &Step, position: usize) -> Vec<Option<Packing>> {
    let Some((launch, simd)) = launch(step).and_then(|it| Some((it, it.plan.simd.as_ref()?))) else {
        return vec![None];
    };
    let (body, plan) = (&launch.body, &launch.plan);
    let program = &Vectorised::new(body, &Structure::of(body, plan, simd));
    let extents = &program.exprs.extents(body, plan);
    let packings = program
        .sweeps
        .iter()
        .flat_map(|sweep| sweep.packed.iter().map(move |packed| program.packing(body, sweep, packed, simd, extents).0));
    // Two kernels share a copy though they number the weight differently.
    let own = packings
        .filter(|packing| packing.buffer == position)
        .update(|packing| packing.buffer = 0)
        .map(Some)
        .collect_vec();
    if own.is_empty() { vec![None] } else { own }
}
