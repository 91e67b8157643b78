//! The most off-chip memory that a program holds at once.
//!
//! A buffer lives from the step that writes it to the last that reads it under any name. Buffers are taken to pack
//! without gaps.

use fusewright_graph::{Op, Role};
use fusewright_kernel::BufferKind;
use rustc_hash::FxHashMap;

use super::{Action, Program, Slot};

/// Inputs and state count throughout. So does each weight, unless it was only needed at load.
pub(super) fn peak_bytes(program: &Program) -> u64 {
    let graph = &program.graph;
    let uses = graph.use_counts();
    let resident = graph.parameters().iter().filter(|it| it.role != Role::Weight || uses[it.id.index()] > 0);
    resident
        .map(|parameter| program.bytes(Slot::written(parameter.id)))
        .fold(beyond_parameters(program), u64::saturating_add)
}

/// Names the input or result that the chip's tiles pad most, if that is by much. Its axis order is the caller's to
/// choose, so two files of one network can differ by it.
pub(super) fn padding_warning(program: &Program) -> Option<String> {
    const NOTABLE_BYTES: u64 = 1 << 20;
    let graph = &program.graph;
    let inputs = graph.parameters().iter().map(|parameter| (parameter.id, format!("`{}`", parameter.name)));
    let results = graph.outputs().iter().enumerate().map(|(position, it)| (it.value, format!("result {position}")));
    let sized = inputs
        .chain(results)
        .map(|(id, name)| (program.bytes(Slot::written(id)), program.storage.bytes(graph, id), id, name));
    let notable = sized.filter(|&(padded, own, ..)| padded > NOTABLE_BYTES && padded / 2 > own);
    let (padded, own, id, name) = notable.max_by_key(|sized| sized.0)?;
    let (ty, times) = (&graph[id].ty, padded / own);
    Some(format!(
        "{name}, {ty}, keeps its written axis order, in which the chip's tiles pad it to {times} times its size"
    ))
}

fn beyond_parameters(program: &Program) -> u64 {
    let graph = &program.graph;
    let tables = graph.ids().filter(|&id| matches!(&graph[id].op, Op::Constant(tensor) if tensor.ty().rank() > 0));
    let mut heap = Heap { live: tables.map(|id| program.bytes(Slot::written(id))).sum(), ..Heap::default() };
    let mut peak = heap.live;
    for (step, dying) in program.steps.iter().zip(program.deaths()) {
        match step.action {
            Action::Alias => heap.share(step.writes[0], step.reads[0]),
            Action::Kernel { ref tables, .. } => {
                step.writes.iter().zip(tables).for_each(|(&slot, table)| match table {
                    Some(table) => heap.share(slot, *table),
                    None => heap.allot(slot, program.bytes(slot)),
                })
            }
            // A loop takes over the buffers that nothing else needs, but may not overwrite an input.
            Action::Repeat { .. } | Action::While { .. } => step.writes.iter().for_each(|&slot| {
                let initial = step.reads[slot.position(graph)];
                if dying.contains(&initial) && graph.role(initial.value) != Some(Role::Input) {
                    heap.share(slot, initial);
                } else {
                    heap.allot(slot, program.bytes(slot));
                }
            }),
            _ => step.writes.iter().for_each(|&slot| heap.allot(slot, program.bytes(slot))),
        }
        peak = peak.max(heap.live.saturating_add(scratch_bytes(&step.action)));
        dying.into_iter().for_each(|slot| heap.release(slot));
    }
    peak
}

/// What a step holds beside its operands and results.
fn scratch_bytes(action: &Action) -> u64 {
    match action {
        Action::Kernel { scheduled, .. } => {
            let buffers = scheduled.launches[0].body.buffers().iter();
            buffers.filter(|buffer| buffer.kind == BufferKind::Partial).map(|buffer| buffer.ty.bytes()).sum()
        }
        Action::Branch(branches) => branches.iter().map(beyond_parameters).max().unwrap_or(0),
        action => action.regions().into_iter().map(|(region, _)| beyond_parameters(region)).max().unwrap_or(0),
    }
}

/// The buffers that steps have written. A parameter's is not among them.
#[derive(Default)]
struct Heap {
    live: u64,
    /// Each with its bytes and the number of slots that name it.
    buffers: Vec<(u64, usize)>,
    named: FxHashMap<Slot, usize>,
}

impl Heap {
    fn allot(&mut self, slot: Slot, bytes: u64) {
        self.named.insert(slot, self.buffers.len());
        self.buffers.push((bytes, 1));
        self.live = self.live.saturating_add(bytes);
    }

    fn share(&mut self, slot: Slot, with: Slot) {
        if let Some(&buffer) = self.named.get(&with) {
            self.named.insert(slot, buffer);
            self.buffers[buffer].1 += 1;
        }
    }

    fn release(&mut self, slot: Slot) {
        if let Some((bytes, names)) = self.named.remove(&slot).map(|buffer| &mut self.buffers[buffer]) {
            *names -= 1;
            self.live = self.live.saturating_sub(if *names == 0 { *bytes } else { 0 });
        }
    }
}
