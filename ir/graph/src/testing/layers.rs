//! Steps that build the compositions found in real models.

use super::builder::{Builder, Step};
use super::primitives::window;
use crate::{
    BinaryOp as B, CompareOp, Conv, DType, Dims, Id, Op, Padding, Precision, Reducer, Role, SliceRange, TensorType,
    UnaryOp as U, Window,
};

/// A step that is listed twice is taken twice as often.
#[rustfmt::skip]
pub(super) const STEPS: &[Step] = &[
    linear, linear, quantised_linear, gated_halves, softmax, attention, attention, norm, norm,
    convolution, convolution, transposed_convolution, residual_block, pooling, cache_update, recurrence, conditional,
];

fn linear(b: &mut Builder) -> Id {
    let (x, features) = (b.ranked(1..=3), b.extent());
    let product = project(b, x, features);
    let bias = b.shaped(&b.shape(product), product);
    let biased = b.binary(B::Add, product, bias);
    b.with_literal(B::Max, biased, 0.0)
}

/// An integer product, or a float product with weights that are stored as integers.
fn quantised_linear(b: &mut Builder) -> Id {
    let (x, features) = (b.exact(1..=3), b.extent());
    let weight = b.parameter(Role::Weight, DType::I8, &[last_extent(b, x), features]);
    if b.one_in(2) {
        let wide = b.convert(weight, DType::F32);
        let centred = b.with_literal(B::Sub, wide, 3.5);
        return b.dot(x, centred, 0, 0);
    }
    let scaled = b.with_literal(B::Mul, x, 8.0);
    let narrow = b.convert(scaled, DType::I8);
    let product = b.dot(narrow, weight, 0, 0);
    b.convert(product, DType::F32)
}

/// Two slices of one product, combined.
fn gated_halves(b: &mut Builder) -> Id {
    let (x, half) = (b.ranked(1..=3), b.rng.usize(1..=6));
    let product = project(b, x, 2 * half);
    let [gate, value] = [0, half].map(|start| {
        let mut ranges: Vec<_> = b.shape(product).into_iter().map(SliceRange::whole).collect();
        ranges.pop();
        ranges.push(SliceRange { start, end: start + half, step: 1 });
        b.push(Op::Slice(ranges), &[product])
    });
    let gate = b.unary(U::Tanh, gate);
    b.binary(B::Mul, gate, value)
}

fn softmax(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let axis = b.axis(x);
    softmax_along(b, x, axis)
}

fn attention(b: &mut Builder) -> Id {
    let queries = b.ranked(2..=3);
    let mut shape = b.shape(queries);
    let (row, column) = (shape.len() - 2, shape.len() - 1);
    shape[row] = if b.one_in(2) { shape[row] } else { b.extent() };
    let [keys, values] = [queries; 2].map(|beside| b.shaped(&shape, beside));
    let products = b.dot(queries, keys, row, column);
    let mut scores = b.with_literal(B::Mul, products, 0.25);
    if !b.one_in(3) {
        let [query, key] = [row, column].map(|axis| b.iota(&b.shape(scores), axis));
        let (visible, hidden) = (b.compare(CompareOp::Ge, query, key), b.splat(f64::NEG_INFINITY, scores));
        scores = b.select(visible, scores, hidden);
    }
    let weights = softmax_along(b, scores, column);
    b.dot(weights, values, row, row)
}

/// A layer norm or an RMS norm.
fn norm(b: &mut Builder) -> Id {
    let mut x = b.ranked(1..=4);
    let axis = if b.one_in(3) { b.axis(x) } else { b.shape(x).len() - 1 };
    let mean = |b: &mut Builder, x| {
        let sum = b.statistic(Reducer::Sum, x, axis);
        b.with_literal(B::Div, sum, b.shape(x)[axis] as f64)
    };
    if b.one_in(2) {
        let centre = mean(b, x);
        x = b.binary(B::Sub, x, centre);
    }
    let squares = b.binary(B::Mul, x, x);
    let variance = mean(b, squares);
    // A small epsilon would magnify the rounding errors of a row that is nearly constant.
    let shifted = b.with_literal(B::Add, variance, 0.25);
    let scale = b.unary(U::Rsqrt, shifted);
    b.binary(B::Mul, x, scale)
}

fn convolution(b: &mut Builder) -> Id {
    let x = b.ranked(3..=4);
    let layout = layout(b, x);
    let windows = layout[2..].iter().map(|&axis| window(b, b.shape(x)[axis], 0)).collect();
    convolve(b, x, layout, windows, None)
}

fn transposed_convolution(b: &mut Builder) -> Id {
    let x = b.ranked(3..=4);
    let layout = layout(b, x);
    let spread = |&axis: &usize| {
        let interior = b.choose(&[0, 1, 1, 1, 2]);
        let window = window(b, b.shape(x)[axis], interior);
        if b.one_in(5) { window } else { Window { stride: 1, ..window } }
    };
    let windows = layout[2..].iter().map(spread).collect();
    convolve(b, x, layout, windows, None)
}

/// Two convolutions that keep the shape, with a shortcut around them.
fn residual_block(b: &mut Builder) -> Id {
    let x = b.ranked(3..=4);
    let layout = layout(b, x);
    let channels = b.shape(x)[layout[1]];
    let same = |b: &mut Builder, x| {
        let halo = b.choose(&[0, 1, 1]);
        let padding = Padding { low: halo, high: halo, interior: 0 };
        let windows = vec![Window { size: 2 * halo as usize + 1, padding, ..Window::UNIT }; layout.len() - 2];
        convolve(b, x, layout.clone(), windows, Some(channels))
    };
    let first = same(b, x);
    let active = b.with_literal(B::Max, first, 0.0);
    let second = same(b, active);
    b.binary(B::Add, second, x)
}

fn pooling(b: &mut Builder) -> Id {
    let x = b.ranked(3..=4);
    let mut windows = vec![Window::UNIT; b.shape(x).len()];
    let (size, stride) = (b.rng.usize(2..=3), b.rng.usize(1..=2));
    let pool = Window { size, stride, dilation: 1, padding: Padding { low: 1, high: 1, interior: 0 } };
    layout(b, x)[2..].iter().for_each(|&axis| windows[axis] = pool);
    let reducer = b.choose(&[Reducer::Max, Reducer::Sum]);
    b.push(Op::ReduceWindow { reducer, windows }, &[x])
}

/// Writes a value into a state tensor at a run-time position.
fn cache_update(b: &mut Builder) -> Id {
    let entry = b.ranked(1..=4);
    let (mut shape, axis) = (b.shape(entry), b.axis(entry));
    shape[axis] += b.rng.usize(1..=6);
    let state = b.graph.parameters().len();
    let (cache, position) = (b.parameter(Role::State, DType::F32, &shape), b.parameter(Role::Input, DType::I32, &[]));
    let updated = b.push(Op::Update([axis][..].into()), &[cache, entry, position]);
    b.graph.output_replacing(updated, state).expect("an update keeps the type");
    updated
}

/// A loop that steps a hidden state and records each step, as a scan does.
fn recurrence(b: &mut Builder) -> Id {
    let (hidden, trips) = (b.ranked(1..=2), b.rng.usize(..=3));
    let (width, step_shape) = (last_extent(b, hidden), [&[1], &b.shape(hidden)[..]].concat());
    let history = b.shaped(&[&[trips.max(1)], &step_shape[1..]].concat(), hidden);
    let carried = [hidden, history, b.weight(&[width, width]), b.scalar(DType::I32, 0.0)];
    let types = carried.map(|x| b.graph[x].ty.clone());
    let condition = b.region(&types, |b, carried| {
        let end = b.scalar(DType::I32, trips as f64);
        vec![b.compare(CompareOp::Lt, carried[3], end)]
    });
    let body = b.region(&types, |b, carried| {
        let product = b.dot(carried[0], carried[2], 0, 0);
        let next = b.unary(U::Tanh, product);
        let step = b.push(Op::Reshape(step_shape.into()), &[next]);
        let history = b.push(Op::Update([0][..].into()), &[carried[1], step, carried[3]]);
        vec![next, history, carried[2], b.with_literal(B::Add, carried[3], 1.0)]
    });
    let trips = (!b.one_in(3)).then_some(trips as u64);
    let last = b.push(Op::Loop { condition, body, trips }, &carried);
    if b.one_in(2) { last } else { b.push(Op::Result(1), &[last]) }
}

fn conditional(b: &mut Builder) -> Id {
    let x = b.any();
    let (y, given) = (b.shaped(&b.shape(x), x), b.parameter(Role::Input, DType::I32, &[]));
    let choice = b.with_literal(B::Rem, given, 3.0);
    let types: [TensorType; 2] = [x, y].map(|value| b.graph[value].ty.clone());
    let branch = |op| b.region(&types, |b, values| vec![b.binary(op, values[0], values[1]), values[1]]);
    let branches = [B::Add, B::Mul].map(branch).into();
    let chosen = b.push(Op::Conditional(branches), &[choice, x, y]);
    let second = b.push(Op::Result(1), &[chosen]);
    b.binary(B::Sub, chosen, second)
}

fn softmax_along(b: &mut Builder, x: Id, axis: usize) -> Id {
    let peak = b.statistic(Reducer::Max, x, axis);
    let shifted = b.binary(B::Sub, x, peak);
    let weights = b.unary(U::Exp, shifted);
    let total = b.statistic(Reducer::Sum, weights, axis);
    b.binary(B::Div, weights, total)
}

/// The product of `x` and a weight, which is sometimes stored transposed.
fn project(b: &mut Builder, x: Id, features: usize) -> Id {
    let weight = if b.one_in(3) {
        let stored = b.weight(&[features, last_extent(b, x)]);
        b.push(Op::Transpose([1, 0][..].into()), &[stored])
    } else {
        b.weight(&[last_extent(b, x), features])
    };
    b.dot(x, weight, 0, 0)
}

/// The batch, channel and spatial axes of an image: channels first, channels last, or any order.
fn layout(b: &mut Builder, x: Id) -> Dims {
    let rank = b.shape(x).len();
    match b.rng.usize(..5) {
        0 => b.permutation(rank),
        1 | 2 => [0, rank - 1].into_iter().chain(1..rank - 1).collect(),
        _ => (0..rank).collect(),
    }
}

/// Convolves with a new weight. A given number of `channels` also keeps the layout.
fn convolve(b: &mut Builder, x: Id, input: Dims, windows: Vec<Window>, channels: Option<usize>) -> Id {
    let inputs = b.shape(x)[input[1]];
    let groups = b.choose(&[1, 1, inputs, if inputs.is_multiple_of(2) { 2 } else { 1 }]);
    let output = if channels.is_none() && b.one_in(4) { layout(b, x) } else { input.clone() };
    let outputs = channels.unwrap_or_else(|| groups * b.rng.usize(1..=(6 / groups).max(2)));
    let (filter, mut shape) = (layout(b, x), input.clone());
    let extents = [outputs, inputs / groups].into_iter().chain(windows.iter().map(|window| window.size));
    filter.iter().zip(extents).for_each(|(&axis, extent)| shape[axis] = extent);
    let weight = b.weight(&shape);
    let transposed = windows.iter().any(|window| window.padding.interior > 0);
    let (dtype, precision) = (DType::F32, Precision::Default);
    let conv = Conv { input, filter, output, windows, groups, transposed, dtype, precision };
    b.push(Op::Conv(Box::new(conv)), &[x, weight])
}

fn last_extent(b: &Builder, x: Id) -> usize {
    b.shape(x).last().copied().unwrap_or(1)
}
