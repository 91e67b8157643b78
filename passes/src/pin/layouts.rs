//! Pins a layout, which also concerns the kernel's neighbours.
//!
//! The other kernels that use a computed tensor follow it into its new layout. Inputs, results and the operands of
//! other steps lie as written, so copies are added where those need them, and dropped where nothing does.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusewright_graph::{Dims, Id};
use fusewright_kernel::{Body, Layout};
use fusewright_schedule::{AxisOrder, telling_buffers};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Misfit, Pinning};
use crate::fusion::copy_body;
use crate::in_place::buffers;
use crate::memory::pad_rows;
use crate::program::{Action, Order, Program, RELAYOUT, Scheduled, Slot, Step, kernel_names};

/// What a pin asks of one region.
#[derive(Default)]
struct Moves {
    /// By step and value, the order in which a pinned kernel uses the value.
    uses: FxHashMap<(usize, Id), Order>,
    /// The values whose use changes, each with its new order unless that is the written one.
    values: BTreeMap<Id, Option<Dims>>,
    anchored: FxHashSet<Id>,
}

impl Pinning<'_> {
    pub(super) fn lay_out(&mut self, program: &mut Program, orders: &[AxisOrder; 2]) {
        let mut moves = Moves { anchored: anchored(program), ..Moves::default() };
        for step in 0..program.steps.len() {
            for (_, kernel) in self.matches(program, &program.steps[step]) {
                let outcome = moves.add(program, step, orders, &kernel);
                self.record(kernel, outcome);
            }
        }
        if !moves.values.is_empty()
            && let Err(misfit) = self.relay(program, &moves)
        {
            self.held.clear();
            self.misfits.push(misfit);
        }
    }

    /// Rebuilds the steps with each moved value in its new layout.
    fn relay(&self, program: &mut Program, moves: &Moves) -> Result<(), Misfit> {
        let mut relaid = Relaid { pinning: self, moves, copies: FxHashMap::default(), present: FxHashMap::default() };
        let mut steps = Vec::new();
        for (position, mut step) in std::mem::take(&mut program.steps).into_iter().enumerate() {
            if step.is_copy() && moves.values.contains_key(&step.op()) {
                relaid.copies.insert(step.op(), step);
                continue;
            }
            relaid.follow(program, position, &mut step)?;
            for &slot in &step.reads {
                steps.extend(relaid.supply(program, slot)?);
            }
            relaid.present.extend(step.writes.iter().map(|slot| (slot.value, vec![slot.order])));
            steps.push(step);
        }
        for output in program.graph.clone().outputs() {
            steps.extend(relaid.supply(program, Slot::written(output.value))?);
        }
        for (&value, order) in moves.values.iter().filter_map(|(value, order)| Some((value, order.as_ref()?))) {
            let cells = self.layout(program, value, order.clone()).cells(&program.graph[value].ty.shape);
            program.sizes[value.index()][Order::Preferred as usize] = program.storage.dtype(value).bytes(cells as u64);
        }
        program.steps = steps;
        let padded = pad_rows(program, self.target, self.request);
        padded.map(drop).map_err(|refusal| Misfit::Refused { kernel: RELAYOUT.to_owned(), reason: refusal.to_string() })
    }

    fn layout(&self, program: &Program, value: Id, order: Dims) -> Layout {
        Layout { order, tile: self.target.native_tile(program.storage.dtype(value)) }
    }
}

impl Moves {
    /// An order concerns a tensor only if it has as many axes.
    fn add(&mut self, program: &Program, position: usize, orders: &[AxisOrder; 2], name: &str) -> Result<(), Misfit> {
        let (step, kernel) = (&program.steps[position], name.to_owned());
        let Action::Kernel { scheduled, .. } = &step.action else { return Err(Misfit::Untiled { kernel }) };
        let (buffers, slots) = (scheduled.body.buffers(), step.inputs().iter().chain(&step.writes).collect_vec());
        let told = telling_buffers(&scheduled.body).into_iter().zip(orders);
        let asked = told.filter_map(|(buffer, order)| Some((buffer?, order)));
        let asked =
            asked.filter(|&(buffer, order)| order.0.as_ref().is_none_or(|it| it.len() == buffers[buffer].ty.rank()));
        let asked = asked.collect_vec();
        let changes = asked.iter().filter(|&&(buffer, order)| AxisOrder::new(&buffers[buffer].layout.order) != *order);
        let changes = changes.map(|&(buffer, order)| (slots[buffer].value, order.0.clone())).collect_vec();
        let is_taken = |value: &Id, order: &Option<Dims>| self.values.get(value).is_some_and(|other| other != order);
        if asked.is_empty() {
            return Err(Misfit::LayoutAxes { kernel });
        } else if step.is_copy() && !changes.is_empty() {
            return Err(Misfit::OnlyCopies { kernel });
        } else if changes.iter().any(|(value, order)| is_taken(value, order) || self.anchored.contains(value)) {
            return Err(Misfit::Immovable { kernel });
        }
        self.uses.extend(asked.iter().map(|&(buffer, order)| ((position, slots[buffer].value), slot_for(&order.0))));
        self.values.extend(changes);
        Ok(())
    }
}

/// The state of a walk over the steps.
struct Relaid<'a> {
    pinning: &'a Pinning<'a>,
    moves: &'a Moves,
    /// The copies of moved values that there were. One that is needed again keeps its name.
    copies: FxHashMap<Id, Step>,
    /// By value that a step has written, the orders in which it lies so far.
    present: FxHashMap<Id, Vec<Order>>,
}

impl Relaid<'_> {
    /// Points a kernel at the new layouts, and searches it again if they differ from its old ones.
    fn follow(&self, program: &Program, position: usize, step: &mut Step) -> Result<(), Misfit> {
        let (inputs, kernel) = (step.inputs().len(), kernel_names(&program.graph, step).next());
        let Step { action: Action::Kernel { scheduled, .. }, reads, writes, .. } = step else { return Ok(()) };
        let mut layouts = scheduled.body.buffers().iter().map(|buffer| buffer.layout.clone()).collect_vec();
        for (buffer, slot) in reads[..inputs].iter_mut().chain(writes).enumerate() {
            let Some(order) = self.moves.values.get(&slot.value) else { continue };
            let is_computed =
                buffer >= inputs || self.present.get(&slot.value).is_some_and(|it| it[0] == slot_for(order));
            let unpinned = if is_computed { slot_for(order) } else { slot.order };
            slot.order = self.moves.uses.get(&(position, slot.value)).copied().unwrap_or(unpinned);
            match (slot.order, order) {
                (Order::Written, _) => layouts[buffer].order.sort_unstable(),
                (Order::Preferred, Some(order)) => layouts[buffer].order.clone_from(order),
                (Order::Preferred, None) => {}
            }
        }
        if !layouts.iter().eq(scheduled.body.buffers().iter().map(|buffer| &buffer.layout)) {
            *scheduled = self.search(scheduled.body.with_layouts(layouts), kernel)?;
        }
        Ok(())
    }

    /// The copy that a step needs before it can read a slot, if any.
    fn supply(&mut self, program: &Program, slot: Slot) -> Result<Option<Step>, Misfit> {
        let Some(order) = self.moves.values.get(&slot.value) else { return Ok(None) };
        let present = self.present.entry(slot.value).or_insert_with(|| vec![Order::Written]);
        if present.contains(&slot.order) {
            return Ok(None);
        }
        let (value, source) = (slot.value, Slot { order: present[0], ..slot });
        present.push(slot.order);
        let earlier = self.copies.remove(&value);
        // Only the other kernels' order can be wanted here, and they had a copy for it.
        let Some(order) = order else { return Ok(earlier) };
        let layouts = [source, slot].map(|slot| {
            let order =
                if slot.order == Order::Written { order.iter().copied().sorted().collect() } else { order.clone() };
            self.pinning.layout(program, value, order)
        });
        let body = copy_body(&program.graph[value].ty).with_layouts(layouts);
        let scheduled = self.search(body.retyped([program.storage.dtype(value); 2], program.storage.floats), None)?;
        let action = Action::Kernel { scheduled, ops: Vec::new(), tables: vec![None], rules: Default::default() };
        let numbers = earlier.map(|step| step.numbers).unwrap_or_default();
        Ok(Some(Step { action, reads: vec![source], writes: vec![slot], numbers }))
    }

    fn search(&self, body: Body, kernel: Option<String>) -> Result<Arc<Scheduled>, Misfit> {
        let body = Arc::new(body);
        let launches = body.schedule(self.pinning.target, self.pinning.request).map_err(|refusal| Misfit::Refused {
            kernel: kernel.unwrap_or_else(|| RELAYOUT.to_owned()),
            reason: refusal.to_string(),
        })?;
        Ok(Arc::new(Scheduled { body, launches }))
    }
}

fn slot_for(order: &Option<Dims>) -> Order {
    if order.is_some() { Order::Preferred } else { Order::Written }
}

/// The values that must keep their layouts. A write in place cannot change its table's under any name, and a value
/// that two kernels store has both in use.
fn anchored(program: &Program) -> FxHashSet<Id> {
    let (steps, buffers) = (|| program.steps.iter().filter(|step| !step.is_copy()), buffers(&program.graph));
    let updates = steps().flat_map(|step| {
        step.writes.iter().enumerate().filter_map(|(write, slot)| Some([slot.value, step.table(write)?.value]))
    });
    let updated: FxHashSet<Id> = updates.flatten().map(|value| buffers[value.index()]).collect();
    let names = program.graph.ids().filter(|value| updated.contains(&buffers[value.index()]));
    names.chain(steps().flat_map(|step| &step.writes).map(|slot| slot.value).duplicates()).collect()
}
