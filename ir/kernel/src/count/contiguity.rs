//! How the axes of an access run through a buffer's memory.

use smallvec::SmallVec;

use super::Contiguity;
use crate::body::{Access, Node};
use crate::{Axis, Body, BufferKind, Layout};

/// The order in which one load or store runs through memory, whatever the plan. A search shapes its tiles by this.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Walk {
    /// The tileable axes, from the least distance in memory to the greatest. A halo stands for those that move it.
    pub axes: SmallVec<[Axis; 8]>,
    /// The size of the tensor.
    pub bytes: u64,
    /// Whether the tensor is laid out at load, so that any order suits it.
    pub is_weight: bool,
}

impl Body {
    /// The walk of each load and store: activations before weights, and larger tensors first.
    #[doc(hidden)]
    pub fn walks(&self) -> Vec<Walk> {
        let loads =
            self.nodes.iter().filter_map(|node| if let Node::Load(access) = node { Some(access) } else { None });
        let walk = |access: &Access| {
            let Strides { pieces, is_weight } = Strides::of(self, access);
            let axes = pieces.iter().flat_map(|piece| self.bases(piece.axis.into()).iter()).collect();
            Walk { axes, bytes: self.buffers[access.buffer].ty.bytes(), is_weight }
        };
        let mut walks: Vec<Walk> = loads.chain(self.stores.iter().map(|store| &store.access)).map(walk).collect();
        walks.sort_by_key(|walk| (walk.is_weight, std::cmp::Reverse(walk.bytes)));
        walks
    }
}

/// The pieces of an access's axes, from the least distance in memory to the greatest.
#[derive(Clone, Debug)]
pub(super) struct Strides {
    pieces: SmallVec<[Piece; 5]>,
    is_weight: bool,
}

/// The part of an axis that runs along one dimension. An axis that spans several has a piece in each.
#[derive(Clone, Debug)]
struct Piece {
    axis: Axis,
    /// The dimension's place in the layout, counted from the minor one.
    place: usize,
    stride: u64,
    /// The positions of the axis that one position of the piece stands for.
    unit: u64,
    extent: u64,
}

impl Strides {
    pub fn of(body: &Body, access: &Access) -> Self {
        let buffer = &body.buffers[access.buffer];
        let shape = &buffer.ty.shape;
        let (written, stored) = (Layout::row_major(shape.len()).strides(shape), buffer.layout.strides(shape));
        // Dimensions of extent 1 are no reason to pad.
        let place = |dimension| {
            buffer.layout.order.iter().rev().take_while(|&&d| d != dimension).filter(|&&d| shape[d] > 1).count()
        };
        let mut pieces: SmallVec<[Piece; 5]> = SmallVec::new();
        for &(axis, coefficient) in access.offset.terms() {
            let (mut step, mut unit, mut left) = (coefficient.unsigned_abs() as usize, 1, body.extent(axis));
            while left > 1
                && let Some(dimension) = written.iter().position(|&stride| stride <= step)
            {
                let wraps_at = written[dimension] * shape[dimension];
                let spills = dimension > 0 && wraps_at > step && wraps_at.is_multiple_of(step);
                let extent = if spills { left.min(wraps_at / step) } else { left };
                let stride = step / written[dimension] * stored[dimension] + step % written[dimension];
                pieces.push(Piece {
                    axis,
                    place: place(dimension),
                    stride: stride as u64,
                    unit,
                    extent: extent as u64,
                });
                (step, unit, left) = (wraps_at, unit * extent as u64, left.div_ceil(extent));
            }
        }
        pieces.sort_by_key(|piece| piece.stride);
        Self { pieces, is_weight: buffer.kind == BufferKind::Weight && access.lookups.is_empty() }
    }

    /// How a tile of these lengths, by axis, lies in memory.
    pub fn contiguity(&self, lengths: &[u64]) -> Contiguity {
        let minor_axis = self.pieces.first().filter(|_| !self.is_weight).map(|piece| piece.axis);
        let mut tile = Contiguity { minor_axis, run: 1, step: 1, minor_tile: [1, 1] };
        let mut unbroken = true;
        for piece in &self.pieces {
            let length = lengths[piece.axis.index()];
            let length = if piece.unit == 1 { length } else { length.div_ceil(piece.unit) }.min(piece.extent);
            if length < 2 {
                continue;
            }
            if tile.run == 1 && !self.is_weight {
                tile.step = piece.stride;
            }
            unbroken &= self.is_weight || piece.stride == tile.step.saturating_mul(tile.run);
            if unbroken {
                tile.run = tile.run.saturating_mul(length);
            }
            if let Some(covered) = tile.minor_tile.iter_mut().rev().nth(piece.place) {
                *covered = covered.saturating_mul(length);
            }
        }
        tile
    }
}
