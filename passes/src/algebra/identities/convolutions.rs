//! Convolutions trade stride or upsampling for channels, and take a common window so that they can merge.
//!
//! A filter may gain zero taps. They make a NaN of an infinite pixel just outside the written window.

use fusewright_graph::{Conv, Dims, Op, Padding, Reducer, Window};
use itertools::Itertools;

use super::selections::first_along;
use crate::algebra::egraph::{Class, EGraph, Node, Operands};
use crate::algebra::place::{Place, unfolded};
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// With so many channels, each tap already fills a good part of any matrix unit's depth.
const ENOUGH_CHANNELS: usize = 32;

/// A convolution of stride `s` is one of stride 1 over blocks of `s` pixels, each block's pixels being its channels.
/// The filter is rearranged at load, so it must be a weight.
pub(super) fn stride_to_channels(whole: &mut Whole, node: &Node) -> Option<Class> {
    let (Op::Conv(written), &[input, filter], g) = (node.op(), &node.operands[..], &mut whole.egraph) else {
        return None;
    };
    let is_strided = |it: &Window| it.stride > 1 && it.size >= it.stride && it.dilation == 1 && it.padding.low >= 0;
    let strided = written.windows.iter().positions(is_strided).collect_vec();
    let is_dense = written.groups == 1 && written.windows.iter().all(|it| it.padding.interior == 0);
    if strided.is_empty()
        || !is_dense
        || g.facts(filter).known == Known::AtRun
        || g.ty(input).shape[written.input[1]] >= ENOUGH_CHANNELS
    {
        return None;
    }
    let (mut conv, mut of_input, mut of_filter) = (Conv::clone(written), Vec::new(), Vec::new());
    for number in strided {
        let Window { size, stride, padding, .. } = written.windows[number];
        let [input_axis, filter_axis, result_axis] = [&conv.input, &conv.filter, &conv.output].map(|it| it[number + 2]);
        let (extent, low) = (g.ty(input).shape[input_axis], (padding.low as usize).div_ceil(stride));
        let (shift, blocks) = (low * stride - padding.low as usize, extent.div_ceil(stride));
        let taps = (shift + size).div_ceil(stride);
        let high = (g.ty(node.class).shape[result_axis] + taps - 1) as i64 - (blocks + low) as i64;
        conv.windows[number] =
            Window { size: taps, padding: Padding { low: low as i64, high, interior: 0 }, ..Window::UNIT };
        of_input.push((input_axis, [0, blocks * stride - extent], stride));
        of_filter.push((filter_axis, [shift, taps * stride - shift - size], stride));
    }
    let operands = [to_depth(g, input, conv.input[1], &of_input)?, to_depth(g, filter, conv.filter[1], &of_filter)?];
    g.add(Op::Conv(Box::new(conv)), &operands)
}

/// A convolution of a nearest upsampling is a transposed convolution of the pixels themselves, in which the taps that
/// meet one pixel are summed. The sums must be sure to lie in range, as in `f16` they never are.
pub(super) fn upsampling_to_channels(whole: &mut Whole, node: &Node) -> Option<Class> {
    let (Op::Conv(written), &[input, filter]) = (node.op(), &node.operands[..]) else { return None };
    let (mut conv, mut places, mut zeros) = (Conv::clone(written), Vec::new(), Vec::new());
    let mut sums = vec![Window::UNIT; conv.filter.len()];
    for place in whole.repeats.of(&whole.egraph, input).into_iter().filter(|place| place.stride == 1) {
        let Some(number) = conv.input[2..].iter().position(|&axis| axis == place.axis) else { continue };
        let (Window { size, stride, dilation, padding }, more) = (conv.windows[number], place.extent - 1);
        if size > 1 && stride == 1 && dilation == 1 && padding.interior == 0 && padding.low.min(padding.high) >= 0 {
            let padding = Padding { low: padding.low + more as i64, high: padding.high + more as i64, interior: more };
            conv.windows[number] = Window { size: size + more, padding, ..Window::UNIT };
            sums[conv.filter[number + 2]].size = place.extent;
            zeros.push((conv.filter[number + 2], [more; 2]));
            places.push(place);
        }
    }
    if places.is_empty() {
        return None;
    }
    let padded = whole.egraph.pad(filter, zeros)?;
    let summed = whole.egraph.add(Op::ReduceWindow { reducer: Reducer::Sum, windows: sums }, &[padded])?;
    let operands = [whole.egraph.in_range(summed)?, first_along(whole, input, &places)?];
    whole.egraph.add(Op::Conv(Box::new(conv)), &[operands[1], operands[0]])
}

/// The convolution whose window covers those of several that differ in nothing else, and each one's filter for it.
pub(super) fn with_one_window(g: &mut EGraph, nodes: &[Node]) -> Option<(Conv, Operands)> {
    let conv_of = |node: &Node| if let Op::Conv(conv) = node.op() { Some(Conv::clone(conv)) } else { None };
    let convs: Vec<Conv> = nodes.iter().map(conv_of).collect::<Option<_>>()?;
    let mut common = convs[0].clone();
    if convs.iter().any(|it| Conv { windows: common.windows.clone(), dtype: common.dtype, ..it.clone() } != common) {
        return None;
    }
    let mut zeros = vec![Vec::new(); convs.len()];
    for (number, window) in common.windows.iter_mut().enumerate() {
        let own = convs.iter().map(|conv| conv.windows[number]).collect_vec();
        let (low, dilation) =
            (own.iter().map(|it| it.padding.low).max()?, own.iter().max_by_key(|it| it.size)?.dilation);
        let offset = |it: &Window| {
            let (gap, is_alike) = ((low - it.padding.low) as usize, it.size == 1 || it.dilation == dilation);
            let is_plain =
                it.stride == own[0].stride && it.padding.interior == 0 && it.padding.low.min(it.padding.high) >= 0;
            (is_alike && is_plain && gap.is_multiple_of(dilation)).then_some(gap / dilation)
        };
        let offsets: Vec<usize> = own.iter().map(offset).collect::<Option<_>>()?;
        let size = own.iter().zip(&offsets).map(|(it, offset)| offset + it.size).max()?;
        let after = |position: usize| size - offsets[position] - own[position].size;
        zeros
            .iter_mut()
            .enumerate()
            .for_each(|(at, zeros)| zeros.push((common.filter[number + 2], [offsets[at], after(at)])));
        let padding = Padding { low, high: own[0].padding.high + (after(0) * dilation) as i64, interior: 0 };
        *window = Window { size, stride: own[0].stride, dilation, padding };
    }
    let filters = nodes.iter().zip(zeros).map(|(node, zeros)| g.pad(node.operands[1], zeros)).collect::<Option<_>>()?;
    Some((common, filters))
}

/// Pads some axes, each given with its zeros and its block size, and moves each block's positions into the channels.
fn to_depth(g: &mut EGraph, x: Class, channels: usize, blocked: &[(usize, [usize; 2], usize)]) -> Option<Class> {
    let padded = g.pad(x, blocked.iter().map(|&(axis, zeros, _)| (axis, zeros)))?;
    let mut shape = g.shape(padded);
    let blocks = blocked.iter().map(|&(axis, _, extent)| Place { axis, stride: 1, extent });
    let (split, moved) = unfolded(&shape, &blocks.chain([Place::of(&shape, channels)]).collect_vec());
    let channel_axis = moved[blocked.len()];
    let in_place_of = |axis: usize| {
        if axis == channel_axis { moved.clone() } else { Dims::from_iter((!moved.contains(&axis)).then_some(axis)) }
    };
    for &(axis, _, size) in blocked {
        (shape[axis], shape[channels]) = (shape[axis] / size, shape[channels] * size);
    }
    let unfolded = g.reshape(padded, &split)?;
    let gathered = g.transpose(unfolded, (0..split.len()).flat_map(in_place_of).collect())?;
    g.reshape(gathered, &shape)
}
