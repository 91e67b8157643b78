//! Which values the interpreter holds, and whether they fit.

use super::{Device, RunError};
use crate::{Graph, Id, TensorType, limits};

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
