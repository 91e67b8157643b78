//! The choices that turn a body into loops.

use smallvec::SmallVec;

use crate::simd::Simd;
use crate::{Axis, Body, Tile};

/// A tile size for each axis, a loop order, and the number of outer loops spread over cores.
///
/// Every plan of a body is legal and computes the same values, up to the order of its sums.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Plan {
    /// The tile size by [`Axis::index`], from 1 to the extent. An axis in one tile has no loop.
    /// A derived axis's entry stays at its extent.
    pub tiles: SmallVec<[usize; 12]>,
    /// A permutation of the body's [parallel axes](Body::parallel_axes), outermost first. A fold's loops always lie
    /// inside those that its result depends on.
    pub order: SmallVec<[Axis; 12]>,
    /// How many of the first axes in `order` are spread: each of their tiles is an independent block of work, which
    /// shares nothing on chip with the others.
    pub spread: usize,
    /// On a CPU, the vector axes and the register tiles.
    pub simd: Option<Simd>,
}

impl Plan {
    /// Everything in one tile, with the axes in their own order and all of them spread.
    pub fn whole(body: &Body) -> Self {
        let order: SmallVec<_> = body.parallel_axes().iter().collect();
        Self { tiles: body.axes.iter().map(|axis| axis.extent).collect(), spread: order.len(), order, simd: None }
    }

    /// The tile size of an axis.
    pub fn tile(&self, axis: Axis) -> usize {
        self.tiles[axis.index()]
    }

    /// The number of tiles along an axis.
    pub fn trips(&self, body: &Body, axis: Axis) -> usize {
        // Most axes are whole, and a division is dear.
        let (extent, tile) = (body.extent(axis), self.tile(axis));
        if extent == tile { 1 } else { extent.div_ceil(tile) }
    }

    /// The tile sizes of the parallel axes, then after a slash those of the axes that are only folded.
    pub fn describe(&self, body: &Body) -> String {
        Tile::of(self, body).to_string()
    }
}
