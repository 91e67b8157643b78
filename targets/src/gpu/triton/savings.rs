//! The element-wise work of a body that its Triton does not do.

use fusewright_kernel::{Blocks, Body, Count};

/// Takes out of a count the scales that an exponential absorbs, and the masks of a peeled loop's interior tiles.
/// Returns whether any loop is peeled.
pub(super) fn deduct(body: &Body, blocks: &Blocks, count: &mut Count) -> bool {
    for position in 0..count.work.len() {
        let exponent = body.exponent(count.work[position].value).filter(|it| it.maximum.is_some());
        if let Some(scaling) = exponent.and_then(|it| it.scaling) {
            count.work.iter_mut().filter(|it| it.value == scaling).for_each(|it| it.elements.total = 0);
        }
    }
    let mut loops = body.folds().filter_map(|(_, fold)| {
        let mut looped = fold.axes.iter().filter(|&axis| blocks.trips(axis.into()) > 1);
        looped.next().filter(|&axis| looped.next().is_none() && blocks.is_peeled(axis, &fold.visible)).zip(Some(fold))
    });
    let Some((axis, fold)) = loops.next() else { return false };
    // The edge of each inequality crosses as many tiles as the other axes' tiles move it.
    let tile = |axis: fusewright_kernel::Axis| count.extents[axis.index()];
    let reaches = fold.visible.iter().map(|index| {
        index.terms().iter().filter(|term| term.0 != axis).map(|&(other, by)| by.unsigned_abs() * tile(other)).sum()
    });
    let edges: u64 = reaches.map(|reach: u64| reach.div_ceil(tile(axis)).max(1)).sum();
    for work in &mut count.work {
        if body.choice_within(work.value, &fold.visible).is_some()
            || body.truth_within(work.value, &fold.visible).is_some()
        {
            let masked = work.elements.visits.min(edges.saturating_mul(count.blocks));
            work.elements.total = work.elements.tile.saturating_mul(masked);
        }
    }
    true
}
