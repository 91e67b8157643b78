//! Into how many parts to split a fold, so that a small grid fills the SMs.

use fusewright_kernel::{Body, Codegen};

use crate::product::Sliding;
use crate::split::{Cuts, LongestFold, elements, parts};

/// A split leaves each part at least this many terms.
const SHORTEST_PART: usize = 64;

/// The same for a library's forward convolution, which is hardly ever split.
const SHORTEST_CONVOLVED_PART: usize = 4096;

/// The most parts of a split.
const MOST_PARTS: usize = 4096;

/// Emitted kernels are also tried with this many blocks for each SM, since one block alone keeps few bytes in flight.
const DEEP_QUEUE: usize = 4;

/// The cuts to try, given how many parts would give each SM a block.
pub(super) fn candidates(body: &Body, filling: usize, codegen: Codegen) -> Vec<Cuts> {
    let Some(fold) = LongestFold::of(body) else { return Vec::new() };
    let most = (fold.terms() / SHORTEST_PART).min(MOST_PARTS);
    let mut candidates = if codegen == Codegen::Blocks {
        [filling.max(2), filling * DEEP_QUEUE].map(|wanted| even_cuts(&fold, wanted.min(most), codegen)).into()
    } else {
        let convolved = body.products().filter(|product| Sliding::of(body, product.taps) == Sliding::OverPixels);
        let most = convolved.map(|it| elements(body, it.depth) / SHORTEST_CONVOLVED_PART).fold(most, usize::min);
        vec![even_cuts(&fold, most.min(filling.max(2)), codegen)]
    };
    candidates.dedup();
    candidates
}

/// The cuts for a pinned number of parts: those that the search would make, or else along the longest axis alone.
pub(super) fn pinned(body: &Body, wanted: usize, codegen: Codegen) -> Option<Cuts> {
    let fold = LongestFold::of(body)?;
    let searched = even_cuts(&fold, wanted, codegen);
    Some(if parts(&searched) == wanted { searched } else { vec![(fold.longest_axis(), wanted)] })
}

/// Up to `most` parts, equal if they can be, and for emitted code of whole steps. That wastes nothing, but is not
/// worth half the SMs.
fn even_cuts(fold: &LongestFold, most: usize, codegen: Codegen) -> Cuts {
    let unit = if codegen == Codegen::Blocks { SHORTEST_PART } else { 1 };
    fold.cuts(most, |extent, most| {
        let dividing = |unit| ((most / 2).max(2)..=most).rev().find(|&parts| extent.is_multiple_of(parts * unit));
        let length = extent.div_ceil(most);
        // Unequal parts that end just past a tile would waste most of another.
        let length = if length > unit { length.next_multiple_of(unit) } else { length };
        dividing(unit).or_else(|| dividing(1)).unwrap_or_else(|| extent.div_ceil(length))
    })
}
