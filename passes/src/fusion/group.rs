//! A set of ops proposed as one kernel.

use fusewright_graph::{Graph, Id, Op};
use fusewright_kernel::Kernel;
use itertools::Itertools;

use super::dataflow::{Dataflow, is_fold};

/// The most nodes in a group made by merging, inlined ones included.
const MAX_OPS: usize = 128;

/// The most buffers that a group made by merging reads.
const MAX_INPUTS: usize = 32;

/// Invariant: every op is needed by the last, which is the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Group {
    ops: Vec<Id>,
    inputs: Vec<Id>,
}

impl Group {
    /// One op alone.
    pub fn single(flow: &Dataflow, op: Id) -> Self {
        Self::new(flow.graph, flow.cone(op))
    }

    /// In order of id.
    pub fn ops(&self) -> &[Id] {
        &self.ops
    }

    /// In the order of the kernel's buffers.
    pub fn inputs(&self) -> &[Id] {
        &self.inputs
    }

    pub fn root(&self) -> Id {
        *self.ops.last().expect("a group has a root")
    }

    /// The table that the root overwrites, if it does.
    pub fn overwrites(&self, graph: &Graph) -> Option<Id> {
        let root = &graph[self.root()];
        root.op.writes_in_place().then(|| root.operands[0])
    }

    /// The group that also computes one of this one's inputs, as `producer` does.
    pub fn absorbing(&self, producer: &Self, flow: &Dataflow) -> Option<Self> {
        let ops = self.ops.iter().merge(&producer.ops).dedup().copied().collect_vec();
        let computes_a_table = ops.iter().any(|&op| flow.table(op).is_some_and(|table| ops.contains(&table)));
        let merged = (ops.len() <= MAX_OPS && !computes_a_table).then(|| Self::new(flow.graph, ops));
        merged.filter(|merged| merged.inputs.len() <= MAX_INPUTS)
    }

    /// How many of the group's ops are of a kind.
    pub fn count(&self, graph: &Graph, is_of_kind: impl Fn(&Op) -> bool) -> usize {
        self.ops.iter().filter(|&&op| is_of_kind(&graph[op].op)).count()
    }

    /// The fraction of a value's readers that are in the group.
    pub fn share_of(&self, value: Id, flow: &Dataflow) -> f64 {
        let readers = self.ops.iter().filter(|&&op| op == self.root() || !flow.is_inlined(op));
        readers.filter(|&&op| flow.reads(op).contains(&value)).count() as f64 / f64::from(flow.readers(value))
    }

    /// For each fold that no other fold of the group reads, the part of the group that computes it.
    /// What remains is the epilogue.
    pub fn cores(&self, graph: &Graph) -> Vec<Self> {
        let mut cores: Vec<Self> = Vec::new();
        for &fold in self.ops.iter().rev().filter(|&&op| is_fold(&graph[op].op)) {
            if !cores.iter().any(|core| core.ops.contains(&fold)) {
                cores.push(self.part_for(fold, graph));
            }
        }
        cores
    }

    fn part_for(&self, root: Id, graph: &Graph) -> Self {
        let mut needed = vec![root];
        for &op in self.ops.iter().rev().filter(|&&op| op < root) {
            if needed.iter().any(|&user| graph[user].operands.contains(&op)) {
                needed.push(op);
            }
        }
        needed.reverse();
        Self::new(graph, needed)
    }

    fn new(graph: &Graph, ops: Vec<Id>) -> Self {
        Self { inputs: Kernel::inputs(graph, &ops), ops }
    }
}
