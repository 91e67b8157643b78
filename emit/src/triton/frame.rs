//! The variables of one program, and which of them a kernel may overwrite.
//!
//! Every value is a tensor of its written shape, whose strides are its layout. A kernel overwrites a table only if
//! the tensor is its own: one that a step made, the program's state, or a copy.

use fusewright_graph::Op;
use fusewright_passes::{Order, Program, Slot};
use rustc_hash::FxHashSet;

use super::syntax::Lines;

/// The statements of one program.
pub(super) struct Frame<'a> {
    pub program: &'a Program,
    pub arguments: &'a [String],
    pub lines: Lines,
    /// The values in memory that no other value shares.
    pub own: FxHashSet<Slot>,
    uses: Vec<usize>,
}

impl<'a> Frame<'a> {
    pub fn new(program: &'a Program, arguments: &'a [String]) -> Self {
        Self {
            program,
            arguments,
            lines: Lines::default(),
            own: FxHashSet::default(),
            uses: program.graph.use_counts(),
        }
    }

    /// Whether a step writes it. The rest is there from the start.
    pub fn is_computed(&self, slot: Slot) -> bool {
        let is_given = matches!(self.program.graph[slot.value].op, Op::Parameter(_) | Op::Constant(_) | Op::Device(_));
        !is_given || slot.order != Order::Written
    }

    /// A parameter is only ever a table if it is state, or is carried by a loop, which then owns it.
    pub fn may_overwrite(&self, table: Slot) -> bool {
        self.own.contains(&table) || self.program.graph.role(table.value).is_some()
    }

    /// Whether a loop may overwrite its operand.
    pub fn may_give_away(&self, slot: Slot) -> bool {
        let graph = &self.program.graph;
        let is_state = matches!(graph[slot.value].op, Op::Parameter(position) if graph.replacement(position).is_some());
        self.uses[slot.value.index()] == 1 && (is_state || self.own.contains(&slot))
    }
}

/// The positions of the parameters that a program writes into.
pub(super) fn overwritten(program: &Program) -> Vec<usize> {
    let tables = program.steps.iter().flat_map(|step| &step.reads[step.inputs().len()..]);
    let position = |table: &Slot| match program.graph[table.value].op {
        Op::Parameter(position) => Some(position),
        _ => None,
    };
    tables.filter_map(position).collect()
}

pub(super) fn variable(slot: Slot) -> String {
    format!("t{}{}", slot.value.index(), if slot.order == Order::Written { "" } else { "_laid" })
}
