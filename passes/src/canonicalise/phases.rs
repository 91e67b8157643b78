//! Rewrites a transposed convolution so that it multiplies none of the zeros between its input's pixels.
//!
//! With the pixels `s` apart, only every `s`th tap meets one, and which taps do repeats with period `s` along the
//! result. Each of these `s` *phases* is an ordinary convolution with `ceil(size / s)` taps. All phases run as one
//! convolution with `s` times the channels, which are then interleaved:
//!
//! ```text
//! conv([a, 0, b, 0, c], [w0, w1, w2, w3])  =  interleave(conv([a, b, c], [w1, w3]), conv([a, b, c], [w0, w2]))
//! ```
//!
//! A filter whose size `s` does not divide gains zero taps. They cost arithmetic, and make a NaN of an infinite pixel
//! just outside the window. A window that also has a stride or a dilation is left to explicit padding.

use fusewright_graph::{Conv, Dims, Id, Op, Padding, Scalar, SliceRange, Window, limits};
use itertools::Itertools;

use super::no_ops::tight;
use super::rewriter::{Draft, Rewriter};

pub(super) fn split_into_phases(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Conv(conv), &[input, filter]) = (node.op, node.operands) else { return None };
    let spread = conv.windows.iter().positions(|window| window.padding.interior > 0).collect_vec();
    let plain = spread.iter().all(|&axis| conv.windows[axis].stride == 1 && conv.windows[axis].dilation == 1);
    if spread.is_empty() || !plain || node.ty.rank() + spread.len() > limits::RANK {
        return None;
    }
    let mut dense = Conv { transposed: false, ..(**conv).clone() };
    let (mut zero_taps, mut ranges) = (vec![Padding::default(); node.ty.rank()], whole(&node.ty.shape));
    let (mut in_filter, mut in_result) = (Vec::new(), Vec::new());
    for axis in spread {
        let [input_axis, filter_axis, result_axis] = [&conv.input, &conv.filter, &conv.output].map(|it| it[axis + 2]);
        let (window, positions) = (conv.windows[axis], node.ty.shape[result_axis]);
        let (phase_window, skipped) = phase_window(&window, rw.ty(input).shape[input_axis], positions);
        let count = window.padding.interior + 1;
        dense.windows[axis] = phase_window;
        zero_taps[filter_axis].low = (phase_window.size * count - window.size) as i64;
        ranges[result_axis] = tight(skipped, positions, 1);
        in_filter.push(Phases { axis: filter_axis, count });
        in_result.push(Phases { axis: result_axis, count });
    }
    let zero = rw.scalar(rw.ty(filter).dtype, Scalar::ZERO)?;
    let filter = rw.add(Op::Pad(zero_taps), &[filter, zero])?;
    let filter = taps_to_channels(rw, filter, conv.filter[0], &in_filter)?;
    let stacked = rw.add(Op::Conv(Box::new(dense)), &[input, filter])?;
    let interleaved = channels_to_pixels(rw, stacked, conv.output[1], &in_result)?;
    rw.add(Op::Slice(ranges), &[interleaved])
}

/// The phases of one spatial axis.
struct Phases {
    axis: usize,
    count: usize,
}

/// One factor of an axis, when phases are axes of their own.
#[derive(Clone, Copy, PartialEq)]
enum Factor {
    /// What is left of this axis.
    Rest(usize),
    /// The phase along this axis.
    Phase(usize),
}

/// The window that every phase slides over `extent` pixels, and how many interleaved results come before the first
/// of the `positions` that are wanted.
fn phase_window(window: &Window, extent: usize, positions: usize) -> (Window, usize) {
    let (period, size) = (window.padding.interior as i64 + 1, window.size.div_ceil(window.padding.interior + 1));
    // Where the first window's last tap lies, counted from the first pixel.
    let first = window.size as i64 - 1 - window.padding.low;
    let last = first + positions as i64 - 1;
    let low = size as i64 - 1 - first.div_euclid(period);
    let high = last.div_euclid(period) + 1 - extent as i64;
    (Window { size, padding: Padding { low, high, interior: 0 }, ..Window::UNIT }, first.rem_euclid(period) as usize)
}

fn taps_to_channels(rw: &mut Rewriter, filter: Id, channel: usize, phases: &[Phases]) -> Option<Id> {
    let mut rest = rw.ty(filter).shape.clone();
    phases.iter().for_each(|phases| rest[phases.axis] /= phases.count);
    let (from, to) = (beside_their_axes(rest.len(), phases), beside_the_channel(rest.len(), channel, phases));
    let split = split(rw, filter, &from, &rest, phases)?;
    // As the window moves on, a pixel meets an earlier tap.
    let phase_axes = from.iter().flatten().positions(|factor| matches!(factor, Factor::Phase(_))).collect();
    let reversed = rw.add(Op::Reverse(phase_axes), &[split])?;
    regroup(rw, reversed, &from, &to)
}

fn channels_to_pixels(rw: &mut Rewriter, stacked: Id, channel: usize, phases: &[Phases]) -> Option<Id> {
    let mut rest = rw.ty(stacked).shape.clone();
    phases.iter().for_each(|phases| rest[channel] /= phases.count);
    let (from, to) = (beside_the_channel(rest.len(), channel, phases), beside_their_axes(rest.len(), phases));
    let split = split(rw, stacked, &from, &rest, phases)?;
    regroup(rw, split, &from, &to)
}

/// The factors of each axis, outermost first.
type Factoring = Vec<Vec<Factor>>;

fn beside_their_axes(rank: usize, phases: &[Phases]) -> Factoring {
    factoring(rank, phases, |axis| axis)
}

/// The channel stays outermost, so that its groups stay whole.
fn beside_the_channel(rank: usize, channel: usize, phases: &[Phases]) -> Factoring {
    factoring(rank, phases, |_| channel)
}

fn factoring(rank: usize, phases: &[Phases], host: impl Fn(usize) -> usize) -> Factoring {
    let mut factors = (0..rank).map(|axis| vec![Factor::Rest(axis)]).collect_vec();
    phases.iter().for_each(|phases| factors[host(phases.axis)].push(Factor::Phase(phases.axis)));
    factors
}

/// Gives each factor an axis of its own.
fn split(rw: &mut Rewriter, x: Id, factors: &Factoring, rest: &[usize], phases: &[Phases]) -> Option<Id> {
    let extent = |factor: &Factor| match *factor {
        Factor::Rest(axis) => Some(rest[axis]),
        Factor::Phase(axis) => phases.iter().find(|phases| phases.axis == axis).map(|phases| phases.count),
    };
    rw.reshape(x, &factors.iter().flatten().map(extent).collect::<Option<Dims>>()?)
}

/// Merges the axes of a tensor that is split as `from` into those of `to`.
fn regroup(rw: &mut Rewriter, x: Id, from: &Factoring, to: &Factoring) -> Option<Id> {
    let place = |factor| from.iter().flatten().position(|other| other == factor);
    let moved = rw.add(Op::Transpose(to.iter().flatten().map(place).collect::<Option<_>>()?), &[x])?;
    let mut extents = rw.ty(moved).shape.iter();
    let shape: Dims = to.iter().map(|factors| extents.by_ref().take(factors.len()).product()).collect();
    rw.reshape(moved, &shape)
}

fn whole(shape: &[usize]) -> Vec<SliceRange> {
    shape.iter().copied().map(SliceRange::whole).collect()
}
