//! The memory that [executing](Schedule::execute) a schedule takes on the machine that checks it.

use fusewright_graph::{Scalar, TensorType, interpreted_bytes_of};
use fusewright_kernel::Buffer;

use crate::{Schedule, Step, Work};

impl Schedule {
    /// A bound on the bytes that one device holds at once, beside its arguments.
    #[doc(hidden)]
    pub fn executed_bytes(&self) -> u64 {
        let (mut held, mut total, mut most) = (vec![0; self.buffers.len()], 0_u64, 0);
        for step in &self.steps {
            for &buffer in step.reads.iter().chain(&step.writes) {
                let bytes = laid(&self.buffers[buffer].ty, self.buffers[buffer].order.is_sorted());
                total = total.saturating_add(bytes) - std::mem::replace(&mut held[buffer], bytes);
            }
            most = most.max(total.saturating_add(self.passing_bytes(step)));
            step.last_uses.iter().for_each(|&buffer| total = total.saturating_sub(std::mem::take(&mut held[buffer])));
        }
        most.max(total.saturating_add(self.packing_bytes(&self.outputs)))
    }

    /// What a step holds only while it runs.
    fn passing_bytes(&self, step: &Step) -> u64 {
        let mut kernels = step.dispatches.iter().filter(|dispatch| dispatch.launch().is_some());
        if let Some(Work::Kernel(launch)) = kernels.next().map(|dispatch| &dispatch.work) {
            let partials = launch.executed().body.buffers().iter().skip(self.inputs(step).len() + step.writes.len());
            let partials = partials.map(|Buffer { ty, layout, .. }| laid(ty, layout.is_as_written()));
            // A byte on the chip is up to two elements. A grouped product's tiles are bounded by its stand-in's.
            return partials.fold(launch.cost.onchip_bytes.saturating_mul(2 * CELL), u64::saturating_add);
        }
        let regions = step.action.regions().into_iter().map(Self::executed_bytes).max();
        let own = regions.unwrap_or_else(|| interpreted_bytes_of(&self.graph, self.node(step)));
        own.saturating_add(self.packing_bytes(&step.reads))
    }

    /// Each buffer becomes a tensor by way of a row-major copy.
    fn packing_bytes(&self, buffers: &[usize]) -> u64 {
        let types = || buffers.iter().map(|&buffer| &self.buffers[buffer].ty);
        let copy = types().map(|ty| laid(ty, true)).max().unwrap_or(0);
        types().map(TensorType::bytes).fold(copy, u64::saturating_add)
    }
}

const CELL: u64 = size_of::<Scalar>() as u64;

/// In any other order than the written one, each element also has an address.
fn laid(ty: &TensorType, is_as_written: bool) -> u64 {
    (ty.elements() as u64).saturating_mul(if is_as_written { CELL } else { 2 * CELL })
}
