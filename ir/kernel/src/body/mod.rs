//! What a kernel computes: one hash-consed DAG over axes that the whole kernel shares.
//!
//! Invariants: operands precede their users; every node reaches a store; no graph id appears, so equal work gives
//! equal bodies. A [`Draft`] is the only way to make one.

mod condition;
mod draft;
mod exponent;
mod grouped;
mod mask;
mod maxima;
mod moved;
mod node;
mod online;
mod overlap;
mod overwrite;
mod print;
mod retype;
mod rows;
mod sorted;
mod split;
mod stretch;
mod structure;
mod unpack;
mod widen;

use fusewright_graph::{DType, TensorType};
use itertools::Itertools;
use smallvec::SmallVec;

pub(crate) use self::draft::Draft;
pub use self::exponent::Exponent;
pub use self::node::{Access, Binding, Fold, Lookup, Node, Store, Term, Value, Write};
pub(crate) use self::rows::VECTOR_BITS;
pub use self::sorted::Grouping;
use crate::affine::Affine;
use crate::axis::AxisDef;
use crate::{Axis, AxisSet, Layout};

/// The computation of one kernel, before it is tiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Body {
    pub(crate) axes: Vec<AxisDef>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) facts: Vec<Facts>,
    pub(crate) stores: Vec<Store>,
}

/// A tensor in off-chip memory that a kernel reads or writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Buffer {
    /// The tensor's type.
    pub ty: TensorType,
    /// How it lies in memory.
    pub layout: Layout,
    /// What it holds.
    pub kind: BufferKind,
}

/// What a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BufferKind {
    /// Data known at load, which is laid out then to suit its reader's tiles.
    Weight,
    /// An input or a kernel's result.
    Activation,
    /// The results that one launch of a split hands to the other.
    Partial,
}

/// What follows from a node and its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Facts {
    /// In the order that a nest lists them.
    pub operands: SmallVec<[Value; 3]>,
    /// The type of its elements.
    pub dtype: DType,
    /// The axes of its tile.
    pub axes: AxisSet,
    /// The tileable axes whose loops change its tile.
    pub loops: AxisSet,
    /// The length of the longest chain of folds that ends here. Folds of one wave are independent.
    pub wave: usize,
    /// Whether it depends on a buffer that is not a weight.
    pub reads_activations: bool,
}

impl Body {
    /// The kernel's inputs, then its outputs, then any partial results.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// The same body on buffers in these layouts.
    #[doc(hidden)]
    pub fn with_layouts(&self, layouts: impl IntoIterator<Item = Layout>) -> Self {
        let mut body = self.clone();
        body.buffers.iter_mut().zip(layouts).for_each(|(buffer, layout)| buffer.layout = layout);
        body
    }

    /// The number of positions along an axis.
    pub fn extent(&self, axis: Axis) -> usize {
        self.axes[axis.index()].extent
    }

    /// The axes of the results, which a plan may tile, order and spread.
    pub fn parallel_axes(&self) -> AxisSet {
        self.stores.iter().map(|store| store.axes).collect()
    }

    /// The axes that are reduced or contracted, which a plan may tile. As in a softmax, one may also be parallel.
    pub fn folded_axes(&self) -> AxisSet {
        self.folds().map(|(_, fold)| fold.axes).collect()
    }

    /// The axes that each store and each fold runs over.
    pub fn scopes(&self) -> impl Iterator<Item = AxisSet> {
        self.stores.iter().map(|store| store.axes).chain(self.folds().map(|(_, fold)| fold.axes))
    }

    /// The tileable axes whose tiles decide the ranges of `axes`. A halo, for one, follows a pixel and a tap.
    pub fn bases(&self, axes: AxisSet) -> AxisSet {
        axes.iter().map(|axis| self.axes[axis.index()].bases).collect()
    }

    /// Whether the axis's range follows from other axes' tiles, as a halo's does.
    pub fn is_derived(&self, axis: Axis) -> bool {
        self.axes[axis.index()].hull.is_some()
    }

    /// The index and the divisor whose quotient an axis covers, if it is derived from one index.
    #[doc(hidden)]
    pub fn quotient(&self, axis: Axis) -> Option<(&Affine, i64)> {
        self.axes[axis.index()].quotient()
    }

    /// How far one step along an axis moves the store that has most axes, as its buffer is laid out.
    pub fn result_stride(&self, axis: Axis) -> u64 {
        let store = self.stores.iter().max_by_key(|store| store.axes.len());
        store.map_or(0, |store| self.stride(&store.access, axis))
    }

    /// The tileable axes along which some activation is contiguous.
    pub fn contiguous_axes(&self) -> AxisSet {
        let loads =
            self.nodes.iter().filter_map(|node| if let Node::Load(access) = node { Some(access) } else { None });
        let accesses = loads.chain(self.stores.iter().map(|store| &store.access));
        let activations = accesses.filter(|access| self.buffers[access.buffer].kind != BufferKind::Weight);
        self.bases(
            activations.flat_map(|it| it.offset.axes().iter().filter(|&axis| self.stride(it, axis) == 1)).collect(),
        )
    }

    /// That of the outermost of the tensor's axes that one step moves along.
    fn stride(&self, access: &Access, axis: Axis) -> u64 {
        let (Buffer { ty, layout, .. }, step) =
            (&self.buffers[access.buffer], access.offset.coefficient(axis).unsigned_abs());
        let (written, stored) = (Layout::row_major(ty.rank()).strides(&ty.shape), layout.strides(&ty.shape));
        let moved = (0..ty.rank()).find(|&it| ty.shape[it] > 1 && written[it] as u64 <= step);
        moved.map_or(0, |it| step / written[it] as u64 * stored[it] as u64)
    }

    /// The static part of an access as a position in its buffer's axis order, unless that takes a division.
    pub(crate) fn address(&self, access: &Access) -> Option<Affine> {
        self.address_in(access, &self.buffers[access.buffer].layout)
    }

    fn address_in(&self, access: &Access, layout: &Layout) -> Option<Affine> {
        let shape = &self.buffers[access.buffer].ty.shape;
        if layout.is_as_written() {
            let Some([width, pitch]) = layout.padded_row(shape) else { return Some(access.offset.clone()) };
            let (row, column) = access.offset.div_rem(width as i64, &self.axes)?;
            return access.lookups.is_empty().then(|| row * pitch as i64 + &column);
        }
        let strides = layout.pitches(shape);
        let (mut rest, mut address) = (access.offset.clone(), Affine::default());
        for (&extent, &stride) in shape.iter().zip(&strides).rev() {
            let (quotient, remainder) = rest.div_rem(extent as i64, &self.axes)?;
            (rest, address) = (quotient, address + &(remainder * stride as i64));
        }
        // A run-time start would carry from one axis into the next.
        access.lookups.is_empty().then_some(address)
    }

    pub(crate) fn all_axes(&self) -> AxisSet {
        AxisSet::first(self.axes.len())
    }

    #[doc(hidden)]
    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }

    #[doc(hidden)]
    pub fn facts(&self, value: Value) -> &Facts {
        &self.facts[value.0]
    }

    #[doc(hidden)]
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.nodes.len()).map(Value)
    }

    #[doc(hidden)]
    pub fn folds(&self) -> impl Iterator<Item = (Value, &Fold)> {
        self.values().filter_map(|value| match self.node(value) {
            Node::Fold(fold) => Some((value, fold)),
            _ => None,
        })
    }

    /// Whether a value is one of `ends`, or leads to one.
    #[doc(hidden)]
    pub fn feeding(&self, ends: &[Value]) -> impl Fn(Value) -> bool + use<> {
        let reached = self.upstream_of(ends.iter().copied(), |_| true);
        move |value| reached[value.0]
    }

    /// The number of nodes and stores that read a value.
    #[doc(hidden)]
    pub fn readers(&self, value: Value) -> usize {
        let stores = self.stores.iter().filter(|store| store.value == value);
        self.facts.iter().filter(|facts| facts.operands.contains(&value)).count() + stores.count()
    }

    /// The number of element-wise values with all the axes of this one that come before it and are read after it.
    #[doc(hidden)]
    pub fn maps_live_across(&self, value: Value) -> usize {
        let later = self.facts[value.0 + 1..].iter().flat_map(|facts| &facts.operands);
        let is_live = |it: &&Value| {
            it.0 < value.0
                && matches!(self.node(**it), Node::Map(..))
                && self.facts(value).axes.is_subset(self.facts(**it).axes)
        };
        later.filter(is_live).unique().count()
    }

    /// For each node, whether it is one of `ends` or leads to one through nodes that are `open`.
    fn upstream_of(&self, ends: impl IntoIterator<Item = Value>, open: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        ends.into_iter().for_each(|end| reached[end.0] = true);
        for value in self.values().rev() {
            if reached[value.0] && open(self.node(value)) {
                self.facts(value).operands.iter().for_each(|operand| reached[operand.0] = true);
            }
        }
        reached
    }

    /// For each node, whether it is or depends on one that is `marked`.
    pub(crate) fn downstream_of(&self, marked: impl Fn(Value) -> bool) -> Vec<bool> {
        let mut reached: Vec<bool> = Vec::with_capacity(self.nodes.len());
        for (value, facts) in self.values().zip(&self.facts) {
            reached.push(marked(value) || facts.operands.iter().any(|operand| reached[operand.0]));
        }
        reached
    }
}

impl Buffer {
    pub(crate) fn new(ty: TensorType, kind: BufferKind) -> Self {
        Self { layout: Layout::row_major(ty.rank()), ty, kind }
    }
}
