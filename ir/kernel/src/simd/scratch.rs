//! Where a thread's scratch tiles lie.

use smallvec::SmallVec;

use super::{Extent, Vectorised};

/// The bytes of a cache line, at which every tile starts.
const LINE: u64 = 64;

/// Rows that are a multiple of this many bytes apart would fall into a few sets of the first cache.
const CONFLICTING: u64 = 1024;

/// The scratch memory of one thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScratchLayout {
    /// By [`Vectorised::scratch`].
    pub tiles: SmallVec<[PlacedTile; 4]>,
    /// Of them all.
    pub bytes: u64,
}

/// The place of one scratch tile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlacedTile {
    /// In bytes.
    pub offset: u64,
    /// Its size, with padding.
    pub bytes: u64,
    /// By dimension, the elements between neighbours.
    pub pitches: SmallVec<[u64; 4]>,
}

impl Vectorised {
    /// The tiles one after another, each row starting at a whole vector unless it is far shorter than one.
    pub fn scratch_layout(&self, extents: &[Extent], lanes: usize) -> ScratchLayout {
        let mut layout = ScratchLayout { tiles: SmallVec::new(), bytes: 0 };
        for scratch in &self.scratch {
            let (mut pitches, mut elements) = (SmallVec::from_elem(0, scratch.dims.len()), 1_u64);
            for (position, &dim) in scratch.dims.iter().enumerate().rev() {
                pitches[position] = elements;
                elements = elements.saturating_mul(extents[self.exprs.span(dim)].longest.max(1) as u64);
                if position + 1 == scratch.dims.len() && 2 * elements > lanes as u64 {
                    elements = elements.next_multiple_of(lanes as u64);
                    let conflicts = position > 0 && scratch.dtype.bytes(elements).is_multiple_of(CONFLICTING);
                    elements += u64::from(conflicts) * LINE / scratch.dtype.bytes(1);
                }
            }
            let bytes = scratch.dtype.bytes(elements).next_multiple_of(LINE);
            layout.tiles.push(PlacedTile { offset: layout.bytes, bytes, pitches });
            layout.bytes = layout.bytes.saturating_add(bytes);
        }
        layout
    }
}
