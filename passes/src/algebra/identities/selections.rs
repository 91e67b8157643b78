//! A selection moves up, so that only what it picks is computed. A repetition moves down, so that each value is computed once.

use fusewright_graph::{BinaryOp, Conv, DType, Dims, Op, Scalar, SliceRange, Window};
use itertools::Itertools;

use super::along::{Along, Positions, moving, whole_axes};
use super::push::Passage;
use crate::algebra::egraph::{Class, EGraph, Node};
use crate::algebra::place::{Place, unfolded};
use crate::algebra::whole::Whole;

/// `f(x)[i]` is `f(x[i])` for a slice, a gather or a dynamic slice, through every op that does not mix its axes.
pub(super) fn select_first(whole: &mut Whole, node: &Node) -> Option<Class> {
    let (Op::Slice(_) | Op::Gather { .. }, &x) = (node.op(), node.operands.first()?) else { return None };
    let (g, readers) = (&whole.egraph, &whole.readers);
    let (before, after) = (g.ty(x).elements(), g.ty(node.class).elements());
    if after >= before || g.first(x).is_none() || whole.reader_count(x) > 1 && !readers.select_at_most(x, before / 2) {
        return None;
    }
    match node.op() {
        Op::Slice(ranges) => slice_first(whole, x, ranges),
        Op::Gather { axes, sizes } => gather_first(whole, node, axes, sizes),
        _ => None,
    }
}

/// A product of a value that repeats along some axes is the product of one copy, repeated.
pub(super) fn repeat_last(whole: &mut Whole, node: &Node) -> Option<Class> {
    let places =
        node.op().is_product().then(|| whole.repeats.of(&whole.egraph, node.class)).filter(|it| !it.is_empty())?;
    let (one, g) = (first_along(whole, node.class, &places)?, &mut whole.egraph);
    let (shape, axes) = unfolded(&g.shape(node.class), &places);
    let kept: Dims = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let one = g.reshape(one, &kept.iter().map(|&axis| shape[axis]).collect_vec())?;
    let repeated = g.broadcast(one, &shape, kept)?;
    g.reshape(repeated, &g.shape(node.class))
}

/// A value's first position along some places.
pub(super) fn first_along(whole: &mut Whole, x: Class, places: &[Place]) -> Option<Class> {
    Passage::new(whole, &Along::Slice(SliceRange::whole(1)), (x, places.iter().copied().map(Some).collect()))
        .build(whole)
}

/// Moves the slice of each axis as far as it goes, the narrowest first.
fn slice_first(whole: &mut Whole, mut x: Class, ranges: &[SliceRange]) -> Option<Class> {
    let (shape, mut staying) = (whole.egraph.shape(x), Vec::new());
    let sliced = (0..shape.len()).filter(|&axis| ranges[axis].extent() < shape[axis]).collect_vec();
    for &axis in sliced.iter().sorted_by_key(|&&axis| std::cmp::Reverse(shape[axis] / ranges[axis].extent())) {
        let along = Along::Slice(ranges[axis]);
        let passage = Passage::new(whole, &along, (x, whole_axes(&shape, [axis])));
        let moved = if passage.passes_any() {
            passage.build(whole)
        } else {
            narrowed(&mut whole.egraph, x, axis, ranges[axis])
        };
        staying.extend(moved.is_none().then_some((axis, ranges[axis])));
        x = moved.unwrap_or(x);
    }
    (staying.len() < sliced.len()).then(|| whole.egraph.slice(x, staying))?
}

fn gather_first(whole: &mut Whole, node: &Node, axes: &[usize], sizes: &[usize]) -> Option<Class> {
    let (g, table) = (&mut whole.egraph, node.operands[0]);
    let (shape, count) = (g.shape(table), g.ty(*node.operands.get(1)?).elements());
    // Several blocks that are long along one axis are taken position by position.
    let long = axes.iter().copied().find(|&axis| count > 1 && sizes[axis] > 1);
    let is_plain = |axis| {
        if axes.contains(&axis) {
            shape[axis] > 1 && (count == 1 || sizes[axis] == 1 || long == Some(axis))
        } else {
            sizes[axis] == shape[axis]
        }
    };
    if !(0..shape.len()).all(is_plain) {
        return None;
    }
    let length = long.map_or(1, |axis| sizes[axis]);
    let flat = |(&axis, &starts): (&usize, &Class)| match long {
        _ if count == 1 => g.reshape(starts, &[]),
        None => g.reshape(starts, &[count]),
        Some(long) => positions_in_blocks(g, starts, length, (axis == long).then(|| shape[axis] - length)),
    };
    let starts = axes.iter().zip(&node.operands[1..]).map(flat).collect::<Option<_>>()?;
    let taken = axes.iter().map(|&axis| if long == Some(axis) { 1 } else { sizes[axis] }).collect();
    let along = Along::Take { starts, sizes: taken, count: count * length };
    let positions: Positions = whole_axes(&shape, axes.iter().copied());
    let passage = Passage::new(whole, &along, (table, positions));
    passage.steps.values().find(|step| !matches!(step.node.op(), Op::Reshape(_)))?;
    let (taken, g) = (passage.build(whole)?, &mut whole.egraph);
    let mut blocks = if count == 1 { taken } else { g.transpose(taken, moving(shape.len(), axes[0], 0))? };
    if let Some(long) = long {
        let others = (0..shape.len()).filter(|&axis| axis != long).map(|axis| sizes[axis]);
        let apart = g.reshape(blocks, &[count, length].into_iter().chain(others).collect_vec())?;
        blocks = g.transpose(apart, moving(shape.len() + 1, 1, long + 1))?;
    }
    g.reshape(blocks, &g.shape(node.class))
}

/// Each start once for each position of its block. With `last` it is clamped to that, and counts through the block.
fn positions_in_blocks(g: &mut EGraph, starts: Class, length: usize, last: Option<usize>) -> Option<Class> {
    let (count, dtype) = (g.ty(starts).elements(), g.dtype(starts));
    let flat = g.reshape(starts, &[count])?;
    let mut positions = g.broadcast(flat, &[count, length], [0][..].into())?;
    if let Some(last) = last {
        let ty =
            Some(g.ty(positions).clone()).filter(|_| matches!(dtype, DType::I32 | DType::I64) && last < 1 << 30)?;
        for (op, bound) in [(BinaryOp::Max, 0), (BinaryOp::Min, last as i64)] {
            positions =
                g.splat(&ty, Scalar::from_i64(bound, dtype)).and_then(|bound| g.binary(op, positions, bound))?;
        }
        positions = g.add(Op::Iota { ty, axis: 1 }, &[]).and_then(|steps| g.binary(BinaryOp::Add, positions, steps))?;
    }
    g.reshape(positions, &[count * length])
}

/// A range of an axis that an op shifts or slides a window along, as the same op on less.
pub(super) fn narrowed(g: &mut EGraph, x: Class, axis: usize, range: SliceRange) -> Option<Class> {
    let node = g.first(x)?;
    let last = range.start + (range.extent() - 1) * range.step;
    match node.op() {
        Op::Slice(ranges) => {
            let (mut ranges, outer) = (ranges.clone(), ranges[axis]);
            let at = |position: usize| outer.start + position * outer.step;
            ranges[axis] = SliceRange { start: at(range.start), end: at(last) + 1, step: outer.step * range.step };
            g.add(Op::Slice(ranges), &node.operands)
        }
        Op::Concatenate(_) => {
            let (mut parts, mut offset) = (Vec::new(), 0_usize);
            for &part in &node.operands {
                let start = range.start + offset.saturating_sub(range.start).next_multiple_of(range.step) - offset;
                let end = (last + 1).saturating_sub(offset).min(g.ty(part).shape[axis]);
                offset += g.ty(part).shape[axis];
                if start < end {
                    parts.push(g.slice(part, [(axis, SliceRange { start, end, step: range.step })])?);
                }
            }
            if let [only] = parts[..] { Some(only) } else { g.add(node.op().clone(), &parts) }
        }
        Op::ReduceWindow { reducer, windows } => {
            let mut windows = windows.clone();
            let input = cropped(g, node.operands[0], axis, &mut windows[axis], range)?;
            g.add(Op::ReduceWindow { reducer: *reducer, windows }, &[input])
        }
        Op::Conv(conv) => {
            let (role, mut conv) = (conv.output.iter().position(|&it| it == axis)?, Conv::clone(conv));
            let input =
                cropped(g, node.operands[0], conv.input[role], conv.windows.get_mut(role.checked_sub(2)?)?, range)?;
            g.add(Op::Conv(Box::new(conv)), &[input, node.operands[1]])
        }
        _ => None,
    }
}

/// Changes a window so that it takes only a range of its positions, and returns the part of its input that it then meets.
fn cropped(g: &mut EGraph, x: Class, axis: usize, window: &mut Window, range: SliceRange) -> Option<Class> {
    let (extent, stride) = (g.ty(x).shape[axis] as i64, window.stride * range.step);
    let first = (range.start * window.stride) as i64 - window.padding.low;
    let end = first + ((range.extent() - 1) * stride + (window.size - 1) * window.dilation + 1) as i64;
    let met = first.max(0)..end.min(extent);
    if window.padding.interior > 0 || met.is_empty() {
        return None;
    }
    (window.stride, window.padding.low, window.padding.high) = (stride, met.start - first, end - met.end);
    g.slice(x, [(axis, SliceRange { start: met.start as usize, end: met.end as usize, step: 1 })])
}
