//! Which values the interpreter holds, and whether they fit.

use super::{Device, RunError};
use crate::{Graph, Id, Op, Scalar, TensorType, limits};

/// Refuses a program that the interpreter could not hold, without allocating any of its tensors.
///
/// [`interpret`](crate::interpret()) does this itself. Call it before making the arguments, which count too.
pub fn check_memory(graph: &Graph) -> Result<(), RunError> {
    check_memory_on(graph, graph.devices().unwrap_or(1))
}

/// As [`check_memory`], for a graph that this many devices run at once.
#[doc(hidden)]
pub fn check_memory_on(graph: &Graph, devices: usize) -> Result<(), RunError> {
    Device::check_count(devices)?;
    check_beside(graph, 0, limits::INTERPRETED_ELEMENTS / devices.max(1))
}

/// A bound on the bytes that interpreting a graph holds at once, beside its arguments.
#[doc(hidden)]
pub fn interpreted_bytes(graph: &Graph) -> u64 {
    let (mut uses, mut unpacked) = (graph.use_counts(), vec![0; graph.len()]);
    let (mut held, mut most) = (0_u64, 0);
    // An argument is unpacked at its first use.
    let hold = |held: &mut u64, unpacked: &mut [u64], id: Id| {
        let bytes = unpacked_bytes(graph, id);
        *held = held.saturating_add(bytes) - std::mem::replace(&mut unpacked[id.index()], bytes);
    };
    for id in graph.ids().filter(|&id| graph.role(id).is_none()) {
        graph[id].operands.iter().chain([&id]).for_each(|&value| hold(&mut held, &mut unpacked, value));
        most = most.max(held.saturating_add(working_bytes(graph, id)));
        release(graph, id, &mut uses, |dead| held = held.saturating_sub(std::mem::take(&mut unpacked[dead.index()])));
    }
    graph.outputs().iter().for_each(|output| hold(&mut held, &mut unpacked, output.value));
    most.max(graph.outputs().iter().map(|output| graph[output.value].ty.bytes()).fold(held, u64::saturating_add))
}

/// The same for one of its ops alone.
#[doc(hidden)]
pub fn interpreted_bytes_of(graph: &Graph, id: Id) -> u64 {
    touched_bytes(graph, id).saturating_add(working_bytes(graph, id))
}

/// What an op holds beside its operands and results: rearranged or widened copies of them, and its regions' values.
fn working_bytes(graph: &Graph, id: Id) -> u64 {
    let copies = match graph[id].op {
        Op::Dot(_) | Op::Conv(_) | Op::Sort { .. } | Op::ReduceWindow { .. } | Op::Collective(_) => 2,
        Op::Reduce { .. } | Op::ReduceWith { .. } | Op::Cumulative { .. } | Op::Iota { .. } => 1,
        Op::Scatter { .. } | Op::Loop { .. } => 1,
        _ => 0,
    };
    let regions = graph[id].op.regions().into_iter().map(|region| interpreted_bytes(region)).max();
    touched_bytes(graph, id).saturating_mul(copies).saturating_add(regions.unwrap_or(0))
}

fn touched_bytes(graph: &Graph, id: Id) -> u64 {
    graph[id].operands.iter().chain([&id]).map(|&value| unpacked_bytes(graph, value)).fold(0, u64::saturating_add)
}

fn unpacked_bytes(graph: &Graph, id: Id) -> u64 {
    let elements = graph.result_types(id).iter().map(TensorType::elements).fold(0, usize::saturating_add);
    (elements as u64).saturating_mul(size_of::<Scalar>() as u64)
}

/// Counts off the uses that `id` makes of its operands, and frees each value that has none left.
pub(super) fn release(graph: &Graph, id: Id, uses: &mut [usize], mut free: impl FnMut(Id)) {
    let mut free_if_dead = |value: Id, left: usize| {
        if left == 0 {
            free(value);
        }
    };
    free_if_dead(id, uses[id.index()]);
    for &operand in &graph[id].operands {
        uses[operand.index()] -= 1;
        free_if_dead(operand, uses[operand.index()]);
    }
}

/// Checks a graph that runs while `held` elements are held outside it, and may hold `room` with them.
fn check_beside(graph: &Graph, mut held: usize, room: usize) -> Result<(), RunError> {
    let size = |id| graph.result_types(id).iter().map(TensorType::elements).fold(0, usize::saturating_add);
    let mut uses = graph.use_counts();
    let (parameters, computed): (Vec<_>, Vec<_>) = graph.ids().partition(|&id| graph.role(id).is_some());
    for id in parameters.into_iter().chain(computed) {
        graph[id].op.regions().into_iter().try_for_each(|region| check_beside(region, held, room))?;
        held = held.saturating_add(size(id));
        if held > room {
            return Err(RunError::Memory { ty: graph[id].ty.clone(), place: graph.source(id).clone() });
        }
        // Arguments stay, since the caller holds them.
        release(graph, id, &mut uses, |dead| held -= if graph.role(dead).is_none() { size(dead) } else { 0 });
    }
    Ok(())
}
