//! Pads the rows of a GPU's intermediates to whole vectors, so that emitted kernels can prove their accesses aligned.
//!
//! Only a tensor that kernels alone write and read is padded. Callers, other steps and reshapes expect no gaps.
//! Fusion is over by then, so its choices were priced on rows as written.

use std::sync::Arc;

use fusewright_graph::Op;
use fusewright_kernel::{Body, Codegen, Layout, Refusal, Request, Target};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Action, Program, Scheduled, Slot, Step};

/// Gives each tensor the padding that it can have, whatever it had, and searches again the kernels that this changes.
/// It returns whether there are any, and memory must then be planned again. A refusal leaves its region as it was.
pub(crate) fn pad_rows(program: &mut Program, target: &dyn Target, request: &Request) -> Result<bool, Refusal> {
    if request.codegen != Codegen::Blocks {
        return Ok(false);
    }
    let (padded, mut changes) = (padded_layouts(program), Vec::new());
    let mut searched: FxHashMap<Arc<Body>, Arc<Scheduled>> = FxHashMap::default();
    for (position, step) in program.steps.iter().enumerate() {
        let Action::Kernel { scheduled, .. } = &step.action else { continue };
        let present = || scheduled.body.buffers().iter().map(|buffer| &buffer.layout);
        let wanted =
            |(slot, own): (Slot, &Layout)| Layout { tile: padded.get(&slot).and_then(|it| it.tile), ..own.clone() };
        let layouts = buffers(step).zip(present()).map(wanted).collect_vec();
        if !layouts.iter().eq(present()) {
            let body = Arc::new(scheduled.body.with_layouts(layouts));
            if !searched.contains_key(&body) {
                let launches = body.schedule(target, request)?;
                searched.insert(body.clone(), Arc::new(Scheduled { body: body.clone(), launches }));
            }
            changes.push((position, searched[&body].clone()));
        }
    }
    let mut has_changed = !changes.is_empty();
    for (position, found) in changes {
        if let Action::Kernel { scheduled, .. } = &mut program.steps[position].action {
            *scheduled = found;
        }
    }
    for slot in program.steps.iter().flat_map(|step| &step.writes) {
        let ty = &program.graph[slot.value].ty;
        let cells = padded.get(slot).map_or(ty.elements(), |layout| layout.cells(&ty.shape));
        program.sizes[slot.value.index()][slot.order as usize] = program.storage.dtype(slot.value).bytes(cells as u64);
    }
    for region in program.steps.iter_mut().flat_map(|step| step.action.regions_mut()) {
        has_changed |= pad_rows(region, target, request)?;
    }
    Ok(has_changed)
}

/// The layout of each slot that can be padded. A barrier's result has that of its operand.
fn padded_layouts(program: &Program) -> FxHashMap<Slot, Layout> {
    let (mut padded, mut barriers) = (FxHashMap::default(), Vec::new());
    let mut dense: FxHashSet<Slot> = program.graph.outputs().iter().map(|it| Slot::written(it.value)).collect();
    for step in &program.steps {
        match &step.action {
            // A grouped product looks its rows up, which the body as written does not show.
            Action::Kernel { scheduled, .. } if scheduled.launches.iter().all(|it| it.grouping.is_none()) => {
                let inputs = step.inputs().len();
                dense.extend(&step.reads[inputs..]);
                for (buffer, slot) in buffers(step).enumerate() {
                    match (scheduled.body.with_padded_rows(buffer), buffer.checked_sub(inputs)) {
                        (Some(_), None) => {}
                        (Some(layout), Some(write)) if step.table(write).is_none() => _ = padded.insert(slot, layout),
                        _ => _ = dense.insert(slot),
                    }
                }
            }
            Action::Alias if program.graph[step.op()].op == Op::Barrier => {
                barriers.push([step.reads[0], step.writes[0]])
            }
            _ => dense.extend(&step.reads),
        }
    }
    for [operand, result] in barriers.iter().rev() {
        dense.extend(dense.contains(result).then_some(operand));
    }
    padded.retain(|slot, _| !dense.contains(slot));
    for [operand, result] in barriers {
        padded.extend(padded.get(&operand).cloned().map(|layout| (result, layout)));
    }
    padded
}

/// The slot behind each buffer of a kernel's body.
fn buffers(step: &Step) -> impl Iterator<Item = Slot> {
    step.inputs().iter().chain(&step.writes).copied()
}
