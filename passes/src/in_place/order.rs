//! Orders a program's steps so that each table is read before it is overwritten.
//!
//! Steps keep their order, but that an update waits for its table's readers, and its own readers for it. Where every
//! remaining step waits for another, the smallest table in the way is copied, and the update overwrites the copy.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use fusewright_kernel::{Request, Target};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::CompileError;
use crate::fusion::copy_body;
use crate::program::{Action, Order, Program, Scheduled, Slot, Step};

/// A step, and the position among its writes of one that overwrites a table.
type Update = (usize, usize);

/// The steps must already come after those whose results they read.
pub(crate) fn order_steps(program: &mut Program, target: &dyn Target, request: &Request) -> Result<(), CompileError> {
    let Some((order, copied)) = Sorter::of(program).map(Sorter::sort) else { return Ok(()) };
    let mut steps = std::mem::take(&mut program.steps).into_iter().map(Some).collect_vec();
    for position in order {
        let mut step = steps[position].take().expect("a step has one place in the order");
        for &(_, write) in copied.range((position, 0)..(position + 1, 0)) {
            let copy = copy_table(program, &mut step, write, target, request)?;
            program.steps.push(copy);
        }
        program.steps.push(step);
    }
    Ok(())
}

/// Orders the steps if that takes no copy, and says whether it could.
pub(crate) fn order_without_copies(program: &mut Program) -> bool {
    let Some((order, copied)) = Sorter::of(program).map(Sorter::sort) else { return true };
    if copied.is_empty() {
        program.steps = order.into_iter().map(|position| program.steps[position].clone()).collect();
    }
    copied.is_empty()
}

/// Points an update at a copy of its table, and returns the step that makes the copy. A table has one layout, so its
/// second slot is free to hold it.
fn copy_table(
    program: &mut Program,
    step: &mut Step,
    write: usize,
    target: &dyn Target,
    request: &Request,
) -> Result<Step, CompileError> {
    let (table, layout) = step.table(write).zip(step.layout(write).cloned()).expect("an update is a kernel");
    let (graph, copy) = (&program.graph, Slot { order: Order::Preferred, ..table });
    let body = copy_body(&graph[table.value].ty).with_layouts([layout.clone(), layout]);
    let body = Arc::new(body.retyped([program.storage.dtype(table.value); 2], program.storage.floats));
    let launches = body.schedule(target, request).map_err(|refusal| CompileError::Unschedulable {
        target: target.name().to_owned(),
        op: "copy".to_owned(),
        reason: refusal.to_string(),
        place: graph.source(step.writes[write].value).clone(),
    })?;
    program.sizes[table.value.index()][Order::Preferred as usize] = program.bytes(table);
    let read = step.inputs().len() + (0..write).filter_map(|earlier| step.table(earlier)).count();
    if let Action::Kernel { tables, .. } = &mut step.action {
        (step.reads[read], tables[write]) = (copy, Some(copy));
    }
    let scheduled = Arc::new(Scheduled { body, launches });
    let action = Action::Kernel { scheduled, ops: Vec::new(), tables: vec![None], rules: Default::default() };
    Ok(Step { action, reads: vec![table], writes: vec![copy], numbers: Vec::new() })
}

/// A topological sort, over the steps' data and their anti-dependences.
struct Sorter<'a> {
    program: &'a Program,
    /// By step, those that read its results, once for each read.
    consumers: Vec<Vec<usize>>,
    /// By step, its reads that are not yet written.
    unwritten: Vec<usize>,
    /// By step, the updates of the tables that it reads.
    awaiting: Vec<Vec<Update>>,
    /// By update that must still wait, the reads of its table that have not run.
    unread: FxHashMap<Update, usize>,
}

impl<'a> Sorter<'a> {
    /// There is none if no table has a second reader.
    fn of(program: &'a Program) -> Option<Self> {
        let steps = &program.steps;
        let (mut aliased, mut updates) = (FxHashMap::default(), FxHashMap::default());
        let buffer = |aliased: &FxHashMap<Slot, Slot>, slot: Slot| aliased.get(&slot).copied().unwrap_or(slot);
        for (position, step) in steps.iter().enumerate() {
            if matches!(step.action, Action::Alias) {
                aliased.insert(step.writes[0], buffer(&aliased, step.reads[0]));
            }
            let tables = (0..step.writes.len()).filter_map(|write| Some((step.table(write)?, write)));
            updates.extend(tables.map(|(table, write)| (buffer(&aliased, table), (position, write))));
        }
        let updates_of = |step: &Step| {
            step.inputs().iter().filter_map(|&slot| updates.get(&buffer(&aliased, slot)).copied()).collect_vec()
        };
        let awaiting = steps.iter().map(updates_of).collect_vec();
        let mut unread = FxHashMap::default();
        awaiting.iter().flatten().for_each(|&update| *unread.entry(update).or_default() += 1);
        if unread.is_empty() {
            return None;
        }

        let mut writers: FxHashMap<Slot, usize> = FxHashMap::default();
        let (mut consumers, mut unwritten) = (vec![Vec::new(); steps.len()], vec![0; steps.len()]);
        for (position, step) in steps.iter().enumerate() {
            for &writer in step.reads.iter().filter_map(|slot| writers.get(slot)) {
                consumers[writer].push(position);
                unwritten[position] += 1;
            }
            writers.extend(step.writes.iter().map(|&slot| (slot, position)));
        }
        Some(Self { program, consumers, unwritten, awaiting, unread })
    }

    /// The order of the steps, and the updates that must be given a copy.
    fn sort(mut self) -> (Vec<usize>, BTreeSet<Update>) {
        let steps = &self.program.steps;
        let (mut order, mut copied, mut done) = (Vec::new(), BTreeSet::new(), FxHashSet::default());
        // A step is looked at again whenever something that it waited for is over.
        let mut candidates: BinaryHeap<_> = (0..steps.len()).map(Reverse).collect();
        loop {
            while let Some(Reverse(step)) = candidates.pop() {
                let must_wait = (0..steps[step].writes.len()).any(|write| self.unread.contains_key(&(step, write)));
                if self.unwritten[step] == 0 && !must_wait && done.insert(step) {
                    order.push(step);
                    candidates.extend(self.finish(step).into_iter().map(Reverse));
                }
            }
            let blocked = self.unread.keys().copied().filter(|&(step, _)| self.unwritten[step] == 0);
            let size = |&(step, write): &Update| (self.program.bytes(steps[step].writes[write]), step, write);
            let Some(update) = blocked.min_by_key(size) else { return (order, copied) };
            self.unread.remove(&update);
            copied.insert(update);
            candidates.push(Reverse(update.0));
        }
    }

    /// Notes that a step has run, and returns those that waited for it.
    fn finish(&mut self, step: usize) -> Vec<usize> {
        let mut released = std::mem::take(&mut self.consumers[step]);
        released.iter().for_each(|&consumer| self.unwritten[consumer] -= 1);
        for update in &self.awaiting[step] {
            let Some(unread) = self.unread.get_mut(update) else { continue };
            *unread -= 1;
            if *unread == 0 {
                self.unread.remove(update);
                released.push(update.0);
            }
        }
        released
    }
}
