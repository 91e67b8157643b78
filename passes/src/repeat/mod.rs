//! Solves a repeated block once.
//!
//! A model is mostly one block, many times over. Fusion runs on a graph with only the first few copies. If its steps
//! then repeat with the block, one period of them is pumped to the full length.

mod find;
#[cfg(test)]
mod tests;

use fusewright_graph::{Graph, Id, Op};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::canonicalise::copy_parameter;
use crate::program::{Action, Slot, Step};
use crate::storage::Storage;

/// The copies that fusion sees: enough for a steady stretch between the first and the last.
const KEPT: usize = 4;

/// The most periods tried, and the most places tried for pumping.
const ATTEMPTS: usize = 12;

/// A stretch of a graph in which each node is like the one a period after it.
pub(crate) struct Repeat<'a> {
    graph: &'a Graph,
    start: usize,
    period: usize,
    copies: usize,
    /// For each value before the stretch that a copy reads, what the next copy reads in its place.
    successors: FxHashMap<Id, Id>,
    ids: Vec<Id>,
}

impl<'a> Repeat<'a> {
    /// The longest such stretch through the middle of a canonical graph, if it has more copies than are kept.
    pub fn find(graph: &'a Graph, storage: &Storage) -> Option<Self> {
        find::longest(graph, storage)
    }

    /// The graph with only the first copies. Nodes up to their end keep their ids, and every parameter stays.
    pub fn shortened(&self) -> Option<Graph> {
        let (graph, mut short) = (self.graph, Graph::default());
        for parameter in graph.parameters() {
            copy_parameter(&mut short, graph, parameter);
        }
        let is_kept = |id: &Id| !(self.kept_end()..self.end()).contains(&id.index());
        for id in graph.ids().skip(short.len()).filter(is_kept) {
            let moved = |&x: &Id| if id.index() < self.end() { Some(x) } else { self.seen_from_the_end(x) };
            let operands: Vec<_> = graph[id].operands.iter().map(moved).collect::<Option<_>>()?;
            short.push(graph[id].op.clone(), &operands, graph.source(id).clone()).ok()?;
        }
        for value in graph.outputs().iter().map(|output| output.value).filter(is_kept) {
            short.output(if value.index() < self.end() { value } else { self.ids[value.index() - self.dropped()] });
        }
        Some(short)
    }

    /// The steps of the whole graph from those of the shortened one, if some period of them can be repeated.
    pub fn pumped(&self, steps: &[Step]) -> Option<Vec<Step>> {
        let position_of: FxHashMap<Slot, usize> =
            steps.iter().enumerate().map(|(at, step)| (step.writes[0], at)).collect();
        let second_copy = self.start + self.period..self.start + 2 * self.period;
        let periods = steps.iter().enumerate().filter(|(_, step)| second_copy.contains(&step.op().index())).filter_map(
            |(from, step)| {
                let to = *position_of.get(&Slot { value: self.next(step.op())?, ..step.writes[0] })?;
                (from < to).then_some((from, to))
            },
        );
        let periods = periods.collect_vec();
        let spaced = periods.iter().step_by(periods.len().div_ceil(ATTEMPTS).max(1));
        spaced.filter_map(|&(from, to)| self.pump(steps, from, to)).find(|steps| self.is_complete(steps))
    }

    /// The node of the shortened graph that is like this one.
    pub fn counterpart(&self, id: Id) -> Id {
        match id.index() {
            index if index < self.kept_end() => id,
            index if index < self.end() => self.ids[self.start + self.period + (index - self.start) % self.period],
            index => self.ids[index - self.dropped()],
        }
    }

    fn pump(&self, steps: &[Step], from: usize, to: usize) -> Option<Vec<Step>> {
        let is_early = |id: Id| (id.index() < self.kept_end()).then_some(id);
        let mut pumped: Vec<_> = steps[..to].iter().map(|step| moved(step, is_early)).collect::<Option<_>>()?;
        for earlier in from..from + (self.copies - KEPT) * (to - from) {
            pumped.push(moved(&pumped[earlier], |id| self.next(id))?);
        }
        let to_the_end = |id: Id| match id.index() {
            index if index >= self.start => Some(self.ids[index + self.dropped()]),
            _ => (KEPT..self.copies).try_fold(id, |id, _| self.next(id)),
        };
        for step in &steps[to..] {
            pumped.push(moved(step, to_the_end)?);
        }
        Some(pumped)
    }

    /// Whether each step finds what it reads, and every output is written.
    fn is_complete(&self, steps: &[Step]) -> bool {
        let mut written = FxHashSet::default();
        let is_there = |slot: &Slot, written: &FxHashSet<Slot>| {
            let is_given = matches!(self.graph[slot.value].op, Op::Parameter(_) | Op::Constant(_) | Op::Device(_));
            written.contains(slot) || is_given && *slot == Slot::written(slot.value)
        };
        let runs = |step: &Step| {
            step.reads.iter().all(|it| is_there(it, &written)) && step.writes.iter().all(|&it| written.insert(it))
        };
        steps.iter().all(runs) && self.graph.outputs().iter().all(|it| is_there(&Slot::written(it.value), &written))
    }

    /// What takes a value's place one copy later. A value that only the first copy reads has no such role.
    fn next(&self, id: Id) -> Option<Id> {
        if id.index() >= self.start {
            return self.ids[..self.end()].get(id.index() + self.period).copied();
        }
        Some(self.successors.get(&id).copied().unwrap_or(id)).filter(|next| next.index() < self.start)
    }

    /// What a node after the stretch reads in the shortened graph. It may reach back into the last copy alone.
    fn seen_from_the_end(&self, id: Id) -> Option<Id> {
        match id.index() {
            index if index + self.period >= self.end() => Some(self.ids[index - self.dropped()]),
            index => (index < self.start && self.next(id) == Some(id)).then_some(id),
        }
    }

    fn kept_end(&self) -> usize {
        self.start + KEPT * self.period
    }

    fn end(&self) -> usize {
        self.start + self.copies * self.period
    }

    fn dropped(&self) -> usize {
        self.end() - self.kept_end()
    }
}

/// The same step on other values.
fn moved(step: &Step, to: impl Fn(Id) -> Option<Id>) -> Option<Step> {
    let slot = |slot: &Slot| Some(Slot { value: to(slot.value)?, ..*slot });
    let slots = |slots: &[Slot]| slots.iter().map(slot).collect::<Option<Vec<_>>>();
    let action = match &step.action {
        Action::Kernel { scheduled, ops, tables, rules } => Action::Kernel {
            rules: *rules,
            scheduled: scheduled.clone(),
            ops: ops.iter().map(|&op| to(op)).collect::<Option<_>>()?,
            tables: tables
                .iter()
                .map(|table| table.as_ref().map_or(Some(None), |it| slot(it).map(Some)))
                .collect::<Option<_>>()?,
        },
        Action::Routine(cost) => Action::Routine(*cost),
        Action::Exchange(priced) => Action::Exchange(priced.clone()),
        Action::Alias => Action::Alias,
        _ => Action::Control,
    };
    Some(Step { action, reads: slots(&step.reads)?, writes: slots(&step.writes)?, numbers: Vec::new() })
}
