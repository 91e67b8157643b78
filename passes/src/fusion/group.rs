//! A set of ops proposed as one kernel.

use fusewright_graph::{Graph, Id};
use fusewright_kernel::Kernel;
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::dataflow::{Dataflow, is_fold, is_product};

/// The most nodes in a group made by merging, inlined ones included.
const MAX_OPS: usize = 192;

/// The most buffers that a group made by merging reads.
const MAX_INPUTS: usize = 32;

/// Invariant: every op is needed by the last, which is the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Group {
    ops: Vec<Id>,
    inputs: Vec<Id>,
    /// By input, how many of its readers are here.
    readers: SmallVec<[u32; 8]>,
    pub products: usize,
    /// Products included.
    pub folds: usize,
}

impl Group {
    /// One op alone.
    pub fn single(flow: &Dataflow, op: Id) -> Self {
        Self::new(flow, flow.cone(op))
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
        let merged = (ops.len() <= MAX_OPS && !computes_a_table).then(|| Self::new(flow, ops));
        merged.filter(|merged| merged.inputs.len() <= MAX_INPUTS)
    }

    /// The fraction of a value's readers that are in the group. A table that it overwrites has no other.
    pub fn share_of(&self, value: Id, flow: &Dataflow) -> f64 {
        let position = self.inputs.iter().position(|&input| input == value);
        position.map_or(1.0, |position| f64::from(self.readers[position]) / f64::from(flow.readers(value)))
    }

    /// For each product before `end` that no other such reads, the part of the group that computes it.
    pub fn cores(&self, end: usize, flow: &Dataflow) -> Vec<Self> {
        let mut cores: Vec<Self> = Vec::new();
        for &product in self.ops[..end].iter().rev().filter(|&&op| is_product(&flow.graph[op].op)) {
            if !cores.iter().any(|core| core.ops.contains(&product)) {
                cores.push(self.part_for(product, flow));
            }
        }
        cores
    }

    fn part_for(&self, root: Id, flow: &Dataflow) -> Self {
        let mut is_needed = self.ops.iter().map(|&op| op == root).collect_vec();
        for (position, &op) in self.ops.iter().enumerate().rev() {
            for operand in flow.graph[op].operands.iter().filter(|_| is_needed[position]).collect::<SmallVec<[_; 3]>>()
            {
                self.ops.binary_search(operand).into_iter().for_each(|operand| is_needed[operand] = true);
            }
        }
        Self::new(flow, self.ops.iter().zip(is_needed).filter_map(|(&op, needed)| needed.then_some(op)).collect())
    }

    fn new(flow: &Dataflow, ops: Vec<Id>) -> Self {
        let inputs = Kernel::inputs(flow.graph, &ops);
        let mut group = Self { readers: smallvec![0; inputs.len()], inputs, ops, products: 0, folds: 0 };
        let root = group.root();
        for &op in group.ops.iter().filter(|&&op| op == root || !flow.is_inlined(op)) {
            group.products += usize::from(is_product(&flow.graph[op].op));
            group.folds += usize::from(is_fold(&flow.graph[op].op));
            for read in flow.reads(op) {
                group.inputs.iter().position(|input| input == read).into_iter().for_each(|it| group.readers[it] += 1);
            }
        }
        group
    }
}
