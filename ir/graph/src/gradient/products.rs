//! The cotangents of contractions and convolutions, which are products of the same kinds.

use itertools::izip;

use super::Built;
use super::emitter::Emitter;
use crate::{Conv, Dims, Dot, Id, Op, Padding, Window};

pub(super) fn of_dot(b: &Emitter, dot: &Dot, operands: &[Id], g: Id, side: usize) -> Built {
    let (other, batch) = (1 - side, dot.batch[0].len());
    let free = [0, 1].map(|side| dot.free_axes(side, b.ty(operands[side]).rank()));
    let first = batch + if other == 0 { 0 } else { free[0].len() };
    let transposed = Dot {
        batch: [(0..batch).collect(), dot.batch[other].clone()],
        contract: [(first..first + free[other].len()).collect(), free[other].clone()],
        dtype: b.dtype(operands[side]),
        precision: dot.precision,
    };
    let product = b.push(Op::Dot(Box::new(transposed)), &in_one_type(b, [g, operands[other]], 1)?)?;
    let mut contracted: Vec<_> = dot.contract[other].iter().zip(&dot.contract[side]).collect();
    contracted.sort_unstable();
    let places = dot.batch[side].iter().chain(&free[side]).chain(contracted.into_iter().map(|pair| pair.1));
    b.arrange(product, &places.copied().collect::<Dims>())
}

/// A transposed convolution, with the filter flipped and the channels of each group swapped.
pub(super) fn of_image(b: &Emitter, conv: &Conv, operands: &[Id], g: Id) -> Built {
    let (image, result, rank) = (b.shape(operands[0]), b.shape(g), conv.filter.len());
    let mut filter = b.push(Op::Reverse(conv.filter[2..].into()), &[operands[1]])?;
    let mut axes = conv.filter.clone();
    axes.swap(0, 1);
    if conv.groups > 1 {
        filter = b.push(Op::Transpose(conv.filter.clone()), &[filter])?;
        filter = swap_in_groups(b, filter, conv.groups)?;
        axes = (0..rank).collect();
    }
    let along = izip!(&conv.windows, &conv.input[2..], &conv.output[2..]);
    let transposed = Conv {
        input: conv.output.clone(),
        filter: axes,
        output: conv.input.clone(),
        windows: along.map(|(window, &from, &to)| transposed(window, image[from], result[to])).collect(),
        transposed: conv.windows.iter().any(|window| window.stride > 1),
        dtype: b.dtype(operands[0]),
        ..conv.clone()
    };
    b.push(Op::Conv(Box::new(transposed)), &in_one_type(b, [g, filter], 1)?)
}

/// A convolution of the image by the cotangent, in which the batch is what is summed and each channel is an image.
pub(super) fn of_filter(b: &Emitter, conv: &Conv, operands: &[Id], g: Id) -> Built {
    let (mut image, mut input, result) = (operands[0], conv.input.clone(), b.shape(g));
    let window = |(window, &from, &to): (&Window, &usize, &usize)| {
        let reach = (window.size - 1) * window.dilation + (result[to] - 1) * window.stride + 1;
        let high = reach as i64 - Padding { high: 0, ..window.padding }.apply(b.shape(operands[0])[from]) as i64;
        let padding = Padding { high, ..window.padding };
        Window { size: result[to], stride: window.dilation, dilation: window.stride, padding }
    };
    let windows = izip!(&conv.windows, &conv.input[2..], &conv.output[2..]).map(window).collect();
    let [mut filter, mut output] = [conv.output.clone(), conv.filter.clone()];
    [&mut input, &mut filter, &mut output].into_iter().for_each(|axes| axes.swap(0, 1));
    if conv.groups > 1 {
        image = swap_in_groups(b, b.push(Op::Transpose(input), &[image])?, conv.groups)?;
        input = [1, 0].into_iter().chain(2..filter.len()).collect();
    }
    let swapped =
        Conv { input, filter, output, windows, transposed: false, dtype: b.dtype(operands[1]), ..conv.clone() };
    b.push(Op::Conv(Box::new(swapped)), &in_one_type(b, [image, g], 0)?)
}

/// The window that carries the cotangent of each of so many `positions` back to the elements that it covered.
pub(super) fn transposed(window: &Window, extent: usize, positions: usize) -> Window {
    let Window { size, stride, dilation, padding } = *window;
    let low = ((size - 1) * dilation) as i64 - padding.low;
    let high = Padding { high: 0, ..padding }.apply(extent) as i64 - ((positions - 1) * stride + 1) as i64;
    Window { size, stride: padding.interior + 1, dilation, padding: Padding { low, high, interior: stride - 1 } }
}

/// `[groups * a, c, ...]` as `[groups * c, a, ...]`.
fn swap_in_groups(b: &Emitter, x: Id, groups: usize) -> Built {
    let shape = b.shape(x);
    let (a, c, rest) = (shape[0] / groups, shape[1], &shape[2..]);
    let apart = b.reshape(x, &[&[groups, a, c], rest].concat())?;
    let swapped = b.push(Op::Transpose([0, 2, 1].into_iter().chain(3..=shape.len()).collect()), &[apart])?;
    b.reshape(swapped, &[&[groups * c, a], rest].concat())
}

/// A cotangent is multiplied in the type of the forward operand, which is at `forward`, unless that has under 16 bits.
fn in_one_type(b: &Emitter, operands: [Id; 2], forward: usize) -> Built<[Id; 2]> {
    let [own, other] = [forward, 1 - forward].map(|side| b.dtype(operands[side]));
    let dtype = if own.bits() >= 16 { own } else { other };
    Ok([b.convert(operands[0], dtype)?, b.convert(operands[1], dtype)?])
}
