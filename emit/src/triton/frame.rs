//! The variables of one schedule, and which of them a kernel may overwrite.
//!
//! Every value is a tensor of its written shape, whose strides are its layout. A kernel overwrites a table only if
//! the tensor is its own: one that a step made, the program's state, or a copy.

use fusewright_graph::Id;
use fusewright_schedule::{Content, Schedule};
use rustc_hash::FxHashSet;

use super::syntax::Lines;

/// The statements of one schedule.
pub(super) struct Frame<'a> {
    pub schedule: &'a Schedule,
    pub arguments: &'a [String],
    pub lines: Lines,
    /// The buffers whose memory no other value shares.
    pub own: FxHashSet<usize>,
    uses: Vec<usize>,
}

impl<'a> Frame<'a> {
    pub fn new(schedule: &'a Schedule, arguments: &'a [String]) -> Self {
        let (lines, own) = Default::default();
        Self { schedule, arguments, lines, own, uses: schedule.graph.use_counts() }
    }

    pub fn value(&self, buffer: usize) -> Id {
        self.schedule.buffers[buffer].value
    }

    pub fn is_computed(&self, buffer: usize) -> bool {
        self.schedule.buffers[buffer].is_computed()
    }

    pub fn variable(&self, buffer: usize) -> String {
        let buffer = &self.schedule.buffers[buffer];
        format!("t{}{}", buffer.value.index(), if buffer.order.is_sorted() { "" } else { "_laid" })
    }

    /// A parameter is only ever a table if it is state, or is carried by a loop, which then owns it.
    pub fn may_overwrite(&self, table: usize) -> bool {
        self.own.contains(&table) || parameter(self.schedule, table).is_some()
    }

    /// Whether a loop may overwrite its operand.
    pub fn may_give_away(&self, buffer: usize) -> bool {
        let successor = parameter(self.schedule, buffer).and_then(|position| self.schedule.graph.replacement(position));
        self.uses[self.value(buffer).index()] == 1 && (successor.is_some() || self.own.contains(&buffer))
    }
}

/// The positions of the parameters that a schedule's kernels update.
pub(super) fn overwritten(schedule: &Schedule) -> Vec<usize> {
    let tables = schedule.steps.iter().flat_map(|step| &step.reads[schedule.inputs(step).len()..]);
    tables.filter_map(|&table| parameter(schedule, table)).collect()
}

fn parameter(schedule: &Schedule, buffer: usize) -> Option<usize> {
    if let Content::Parameter(position) = schedule.buffers[buffer].content { Some(position) } else { None }
}
