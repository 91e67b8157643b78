//! What a count reports. These are exact figures for a schedule; targets put prices on them.

use std::sync::Arc;

use fusewright_graph::{DType, Precision, Reducer, ScalarOp};
use itertools::Itertools;

use super::Alignment;
use crate::body::Value;
use crate::{Axis, AxisSet, Body, BufferKind};

/// Everything that one launch moves, computes and holds. Totals saturate at `u64::MAX`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Count {
    /// The independent blocks of work: the trips of the spread loops.
    pub blocks: u64,
    /// The trips of all innermost loops, without those skipped.
    pub tiles: u64,
    /// The largest tile along each axis, derived ones included, by [`Axis::index`].
    pub extents: Vec<u64>,
    /// The loads, then the stores.
    pub transfers: Vec<Transfer>,
    /// The work of the matrix units.
    pub products: Vec<Product>,
    /// The work of the vector units.
    pub work: Vec<Work>,
    /// The bytes of product operands that are computed from loads, and so are written on chip a second time.
    pub prologue_bytes: u64,
    /// What one block holds on chip.
    pub footprint: Footprint,
    /// The sets of values that are held together, one at each local peak.
    #[doc(hidden)]
    pub live: Arc<[Vec<Value>]>,
    pub(super) is_attention: bool,
    pub(super) widest_share: f64,
}

/// How much one step of a nest handles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amount {
    /// The elements of all its tiles, in bounds.
    pub total: u64,
    /// The elements of its largest tile.
    pub tile: u64,
    /// How often it runs.
    pub visits: u64,
}

/// One load or store of the nest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// The position of the buffer in the body.
    pub buffer: usize,
    /// What the buffer holds.
    pub kind: BufferKind,
    /// The type of the elements.
    pub dtype: DType,
    /// Whether it writes.
    pub is_store: bool,
    /// Whether its addresses depend on data.
    pub is_indirect: bool,
    /// Whether they do so at many places, as in a gather or scatter, and not at one, as in a dynamic slice.
    pub is_irregular: bool,
    /// Whether it sits in a loop within a block, so that the next tile can be fetched meanwhile.
    pub is_pipelined: bool,
    /// The axes of its tile.
    pub axes: AxisSet,
    /// The elements moved, re-reads included.
    pub elements: Amount,
    /// The elements that it would move if nothing were tiled, but no more than the tensor has.
    pub distinct: u64,
    /// The blocks of its nest. A launch whose results have unlike axes has several nests.
    pub blocks: u64,
    /// The number of blocks that read the same tiles.
    pub sharers: u64,
    /// How a tile lies in memory.
    pub contiguity: Contiguity,
    /// The vectors in which it can be made.
    pub alignment: Option<Alignment>,
    /// What it loads or stores, in the body.
    #[doc(hidden)]
    pub value: Value,
}

/// How a tile lies in memory. A weight's tiles are taken to be laid out whole at load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contiguity {
    /// The axis along which addresses change least, whatever the tile. A weight has none.
    pub minor_axis: Option<Axis>,
    /// The number of evenly spaced elements that come in a row.
    pub run: u64,
    /// Their spacing in elements: 1 where they touch.
    pub step: u64,
    /// The positions that the tile covers of the tensor's second minor dimension, and of its minor one.
    pub minor_tile: [u64; 2],
}

/// One product of the nest, as a batch of matrix products.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Product {
    /// The part that each axis plays.
    pub axes: ProductAxes,
    /// The types of the left and right operands.
    pub dtypes: [DType; 2],
    /// The precision asked for.
    pub precision: Precision,
    /// Whether each operand is computed from weights alone.
    pub is_weight: [bool; 2],
    /// The size of the largest tile.
    pub tile: Extents,
    /// The size if nothing were tiled.
    pub whole: Extents,
    /// The multiply-accumulates. Those on padding count, and those of skipped tiles do not.
    pub macs: Amount,
    /// The elements of the result's tiles, each of which is accumulated over the depth loops.
    pub results: Amount,
    /// For each operand, whether it is unpacked from fewer bits.
    #[doc(hidden)]
    pub unpacked: [Option<Unpacked>; 2],
    /// Its fold, in the body.
    #[doc(hidden)]
    pub value: Value,
    /// The left and the right, in the body.
    pub(super) operands: [Value; 2],
}

/// An operand that is unpacked from fewer bits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Unpacked {
    /// What is loaded for each element.
    pub bits: f64,
    /// Its part of [`Count::prologue_bytes`].
    pub bytes: u64,
}

/// The axes of a product by part. In a convolution the rows are pixels and the columns are output channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProductAxes {
    /// Those of both operands and the result.
    pub batch: AxisSet,
    /// Those of the left operand and the result.
    pub rows: AxisSet,
    /// Those of the right operand and the result.
    pub columns: AxisSet,
    /// Those contracted.
    pub depth: AxisSet,
    /// Those of `depth` that run over a convolution's window.
    pub taps: AxisSet,
}

/// The size of a batch of matrix products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "see `ProductAxes`")]
pub struct Extents {
    pub batch: u64,
    pub rows: u64,
    pub columns: u64,
    pub depth: u64,
}

/// One vector operation of the nest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Work {
    /// What is done to each element.
    pub operation: Operation,
    /// The type of the elements operated on.
    pub dtype: DType,
    /// The axes of its tile.
    pub axes: AxisSet,
    /// The elements, recomputation included.
    pub elements: Amount,
    /// Whether it is a step in unpacking a product's operand to 16 bits.
    #[doc(hidden)]
    pub unpacks: bool,
    /// Whether it divides an attention's floats by a constant, as its scores' scale may.
    #[doc(hidden)]
    pub divides_by_constant: bool,
    /// The node that it is for, in the body.
    #[doc(hidden)]
    pub value: Value,
}

/// What a vector unit does to an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// An element-wise operation.
    Map(ScalarOp),
    /// One step of a reduction.
    Reduce(Reducer),
    /// Producing an index.
    Index,
}

/// The bytes of live buffers at their peak, each at its largest tile and buffered once.
/// The classes may peak at different times, so `total` may be less than their sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// All buffers.
    pub total: u64,
    /// Loaded weights.
    pub weights: u64,
    /// Other loaded tiles.
    pub inputs: u64,
    /// Element-wise results that are kept.
    pub intermediates: u64,
    /// The results of folds.
    pub accumulators: u64,
}

impl Count {
    /// Whether its body [is an attention](crate::Body::is_attention).
    pub fn is_attention(&self) -> bool {
        self.is_attention
    }

    /// How many times longer than the mean the longest block is, where a mask skips tiles or nests are unlike. It is
    /// about 2 under a causal mask, and 1 under a narrow window.
    pub fn imbalance(&self) -> f64 {
        let unskipped = self.products.iter().map(|Product { whole, macs, .. }| {
            let sides = [whole.batch, whole.rows, whole.columns, whole.depth];
            sides.map(|side| side as f64).iter().product::<f64>() / macs.total.max(1) as f64
        });
        unskipped.map(|times| times * self.widest_share).fold(1.0, f64::max) * self.heaviest_nest()
    }

    /// The share of all the work that falls to the busiest of these cores.
    pub fn busiest_share(&self, cores: f64) -> f64 {
        let blocks = self.blocks.max(1) as f64;
        ((blocks / cores).ceil().max(self.heaviest_nest()) / blocks).min(1.0)
    }

    /// How many times the mean block's bytes a block of the heaviest nest moves.
    fn heaviest_nest(&self) -> f64 {
        if self.transfers.iter().all(|it| it.blocks == self.transfers[0].blocks) {
            return 1.0;
        }
        let (mut bytes, mut blocks, mut most) = (0.0, 0.0, 0.0_f64);
        for own in self.transfers.iter().map(|it| it.blocks).sorted_unstable().dedup() {
            let moved: f64 = self.transfers.iter().filter(|it| it.blocks == own).map(|it| it.bytes() as f64).sum();
            (bytes, blocks, most) = (bytes + moved, blocks + own as f64, most.max(moved / own as f64));
        }
        (most * blocks / bytes).max(1.0)
    }

    /// The in-bounds elements loaded and stored by all tiles, in bytes. The executor counts exactly this.
    pub fn tile_bytes(&self) -> u64 {
        let bits = self.transfers.iter().map(|t| u128::from(t.elements.total) * u128::from(t.dtype.bits()));
        bits.sum::<u128>().div_ceil(8).try_into().unwrap_or(u64::MAX)
    }
}

impl Transfer {
    /// The bytes moved, re-reads included.
    pub fn bytes(&self) -> u64 {
        self.dtype.bytes(self.elements.total)
    }

    /// The bytes of the largest tile.
    pub fn tile_bytes(&self) -> u64 {
        self.dtype.bytes(self.elements.tile)
    }
}

impl Product {
    /// The type in which it multiplies: the wider of its operands'.
    pub fn dtype(&self) -> DType {
        std::cmp::max_by_key(self.dtypes[1], self.dtypes[0], |dtype| dtype.bits())
    }

    /// Its multiply-accumulates without those on padding, given the body that was counted.
    ///
    /// Terms that are computed twice, as in a halo, are taken to meet padding as often as the others do.
    pub fn unpadded_macs(&self, body: &Body) -> u64 {
        let on_padding = self.macs.total as f64 * (1.0 - body.unpadded_share(self.operands));
        self.macs.total.saturating_sub(on_padding.round() as u64)
    }
}

impl ProductAxes {
    pub(super) fn extents(&self, lengths: &[u64]) -> Extents {
        let size = |axes| super::volume(axes, lengths);
        Extents { batch: size(self.batch), rows: size(self.rows), columns: size(self.columns), depth: size(self.depth) }
    }
}
