//! The layouts on offer: each tensor as written, and at most one other that the target or a product prefers.

use fusewright_graph::{Dims, Id, Op};
use fusewright_kernel::{Layout, Target};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::dataflow::{Dataflow, Origin};
use super::group::Group;
use super::price_list::PriceList;
use crate::LayoutMode;
use crate::operands::operand_order;
use crate::program::Order;

pub(super) struct Layouts<'a> {
    flow: &'a Dataflow<'a>,
    target: &'a dyn Target,
    preferred: Vec<Option<Dims>>,
    open: FxHashSet<Id>,
}

/// The layouts in which a kernel reads and stores. It picks a policy for its inputs, never a layout for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Variant {
    pub reads: Reading,
    pub stores: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// What kernels store is read in its preferred layout, and the rest as it arrives.
    Computed,
    /// Everything is read in its preferred layout, copied there if need be.
    Preferred,
    Written,
}

impl<'a> Layouts<'a> {
    pub fn new(flow: &'a Dataflow, prices: &PriceList<'a>, mode: LayoutMode) -> Self {
        let (graph, target) = (flow.graph, prices.target());
        let mut preferred = vec![None; graph.len()];
        if mode == LayoutMode::Auto {
            let mut of_products = FxHashMap::default();
            for (id, side) in graph.ids().filter(|&id| graph[id].op.is_product()).cartesian_product([0, 1]) {
                let operand = graph[id].operands[side];
                if let Some(order) = operand_order(graph, id, side, flow.storage.dtype(operand), prices.request.codegen)
                {
                    of_products.entry(operand).or_insert(order);
                }
            }
            for (id, channels) in graph.ids().zip(channel_axes(flow)) {
                let ty = &graph[id].ty;
                let moves = |order: &Dims| !order.iter().filter(|&&axis| ty.shape[axis] > 1).is_sorted();
                if !flow.is_weight(id) && !flow.is_inlined(id) && ty.elements() > 0 {
                    preferred[id.index()] =
                        target.preferred_order(ty, channels).or_else(|| of_products.remove(&id)).filter(moves);
                }
            }
        }
        // A write in place cannot change its table's layout.
        for id in graph.ids().filter(|&id| graph[id].op.writes_in_place()) {
            (preferred[id.index()], preferred[graph[id].operands[0].index()]) = (None, None);
        }
        Self { flow, target, preferred, open: FxHashSet::default() }
    }

    /// The same layouts for a part of a program, whose neighbours can give or take these values in either.
    pub fn opening(self, values: &[Id]) -> Self {
        Self { open: values.iter().copied().filter(|&value| self.has_preferred(value)).collect(), ..self }
    }

    /// Whether an input arrives, or an output may leave, in either of two layouts.
    pub fn is_open(&self, value: Id) -> bool {
        self.open.contains(&value)
    }

    /// Gives a value the second layout that it has in a finished program, where a pin may have chosen it.
    pub fn prefer(&mut self, value: Id, order: Dims) {
        self.preferred[value.index()] = Some(order);
    }

    pub fn has_preferred(&self, value: Id) -> bool {
        self.preferred[value.index()].is_some()
    }

    pub fn layout(&self, value: Id, order: Order) -> Layout {
        let ty = &self.flow.graph[value].ty;
        let preferred = self.preferred[value.index()].clone().filter(|_| order == Order::Preferred);
        Layout {
            order: preferred.unwrap_or_else(|| (0..ty.rank()).collect()),
            tile: self.target.native_tile(self.flow.storage.dtype(value)),
        }
    }

    /// The memory that a value takes. A weight is packed at load, and the rest is padded to the chip's tiles.
    pub fn bytes(&self, value: Id, order: Order) -> u64 {
        let ty = &self.flow.graph[value].ty;
        let cells = if self.flow.is_weight(value) { ty.elements() } else { self.layout(value, order).cells(&ty.shape) };
        self.flow.storage.dtype(value).bytes(cells as u64)
    }

    /// The layout in which a kernel with this policy reads a value.
    pub fn read_order(&self, value: Id, reading: Reading) -> Order {
        let prefers = match reading {
            Reading::Computed => self.flow.origin(value) == Origin::Kernel || self.is_open(value),
            Reading::Preferred => true,
            Reading::Written => false,
        };
        if prefers && self.has_preferred(value) { Order::Preferred } else { Order::Written }
    }

    /// The variant in which fusion rules judge a group: the one that needs no copy if every kernel uses it.
    pub fn natural(&self, group: &Group) -> Variant {
        Variant { reads: Reading::Computed, stores: self.read_order(group.root(), Reading::Computed) }
    }

    /// The variants that differ from the natural one and from each other.
    pub fn alternatives(&self, group: &Group) -> SmallVec<[Variant; 5]> {
        let differs = |reading| {
            let order = |value, reading| self.read_order(value, reading);
            reading == Reading::Computed
                || group.inputs().iter().any(|&x| order(x, reading) != order(x, Reading::Computed))
        };
        let readings = [Reading::Computed, Reading::Preferred, Reading::Written].into_iter().filter(|&it| differs(it));
        let orders =
            [Order::Written, Order::Preferred].into_iter().take(1 + usize::from(self.has_preferred(group.root())));
        let variants = readings.flat_map(|reads| orders.clone().map(move |stores| Variant { reads, stores }));
        variants.filter(|&variant| variant != self.natural(group)).collect()
    }
}

/// By value, the axis that holds the channels of a convolution which it reaches through ops that keep axes in place.
fn channel_axes(flow: &Dataflow) -> Vec<Option<usize>> {
    let graph = flow.graph;
    let mut alike = UnionFind::new(graph.len());
    for id in graph.ids() {
        let node = &graph[id];
        if let Op::Map(_) | Op::Pad(_) | Op::Slice(_) | Op::Concatenate(_) | Op::Reverse(_) | Op::ReduceWindow { .. } =
            node.op
        {
            let operands = node.operands.iter().filter(|&&x| !flow.is_free(x) && graph[x].ty.rank() == node.ty.rank());
            for operand in operands {
                alike.union(id.index(), operand.index());
            }
        }
    }
    let mut channels = vec![None; graph.len()];
    for id in graph.ids() {
        if let Op::Conv(conv) = &graph[id].op {
            channels[alike.find_mut(graph[id].operands[0].index())].get_or_insert(conv.input[1]);
            channels[alike.find_mut(id.index())].get_or_insert(conv.output[1]);
        }
    }
    (0..graph.len()).map(|value| channels[alike.find_mut(value)]).collect()
}
