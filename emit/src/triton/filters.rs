//! The layouts that filters and matrices of odd width take at load. An estimate assumes that a weight lies as suits its reader.

use fusewright_graph::Dims;
use fusewright_kernel::lowered::{Lowered, Node};
use fusewright_kernel::{AxisSet, BufferKind, Launch};
use itertools::Itertools;

/// The axis order that puts a weight's taps outermost, if they are innermost as written.
/// A block holds many channels of few taps, so its loads would otherwise touch a sliver of each line.
/// A matrix is transposed if only its columns can be read in vectors.
pub(super) fn order_at_load(launch: &Launch, buffer: usize) -> Option<Dims> {
    if launch.body.is_transposed_at_load(buffer) {
        return Some([1, 0].into_iter().collect());
    }
    let taps: AxisSet = launch.body.products().map(|product| product.taps).collect();
    if taps.is_empty() || launch.body.buffers()[buffer].kind != BufferKind::Weight {
        return None;
    }
    let lowered = Lowered::new(&launch.body, &launch.plan);
    let offsets = (0..lowered.nest().tiles.len()).filter_map(|tile| match lowered.node(tile) {
        Node::Load(access) if access.buffer == buffer => Some(&access.offset),
        _ => None,
    });
    let steps = offsets.flat_map(|offset| taps.iter().map(|tap| offset.coefficient(tap).unsigned_abs() as usize));
    let (steps, axes) = (steps.collect_vec(), lowered.strides(buffer));
    let is_tap = |[extent, stride, _]: [usize; 3]| steps.iter().any(|step| (stride..stride * extent).contains(step));
    let order: Dims = (0..axes.len()).sorted_by_key(|&axis| !is_tap(axes[axis])).collect();
    (steps.contains(&1) && !order.is_sorted()).then_some(order)
}
