//! Where to split a fold over two launches, so that a small grid fills the SMs.

use fusewright_kernel::{Axis, Body, Codegen};

/// A split leaves each part at least this many terms.
const SHORTEST_PART: usize = 64;

/// The same for a library's convolution. Libraries split only the very long folds of a filter's gradient.
const SHORTEST_CONVOLVED_PART: usize = 4096;

/// The most parts of a split.
const MOST_PARTS: usize = 4096;

/// Emitted kernels are also tried with this many blocks for each SM, since one block alone keeps few bytes in flight.
const DEEP_QUEUE: usize = 4;

pub(super) fn longest_fold(body: &Body) -> Option<Axis> {
    body.folded_axes().iter().filter(|&axis| !body.is_derived(axis)).max_by_key(|&axis| body.extent(axis))
}

/// The numbers of parts to try, given how many would give each SM a block.
pub(super) fn candidates(body: &Body, axis: Axis, filling: usize, codegen: Codegen) -> Vec<usize> {
    let terms = |axes: fusewright_kernel::AxisSet| axes.iter().fold(1, |n, axis| body.extent(axis).saturating_mul(n));
    let extent = body.extent(axis);
    let mut parts = if codegen == Codegen::Blocks {
        let folds = body.folds().filter(|(_, fold)| fold.axes.contains(axis));
        let most = folds.map(|(_, fold)| terms(fold.axes) / SHORTEST_PART).fold(extent.min(MOST_PARTS), usize::min);
        [filling.max(2), filling * DEEP_QUEUE].map(|wanted| even_parts(extent, wanted.min(most), SHORTEST_PART)).into()
    } else {
        let convolved = body.products().filter(|product| !product.taps.is_empty());
        let most = convolved.map(|product| terms(product.depth) / SHORTEST_CONVOLVED_PART).fold(MOST_PARTS, usize::min);
        vec![even_parts(extent, most.min(filling.max(2)).min(extent / SHORTEST_PART), 1)]
    };
    parts.dedup();
    parts
}

/// Up to `most` parts, equal and of whole `unit`s if they can be. That wastes nothing, but is not worth half the SMs.
fn even_parts(extent: usize, most: usize, unit: usize) -> usize {
    let dividing = |unit| ((most / 2).max(2)..=most).rev().find(|&parts| extent.is_multiple_of(parts * unit));
    let length = extent.div_ceil(most.max(1));
    // Unequal parts that end just past a tile would waste most of another.
    let length = if length > unit { length.next_multiple_of(unit) } else { length };
    dividing(unit).or_else(|| dividing(1)).unwrap_or_else(|| extent.div_ceil(length))
}
