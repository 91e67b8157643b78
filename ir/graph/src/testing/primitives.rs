//! Steps that each exercise one primitive, with its attributes drawn from their whole range.

use itertools::Itertools;

use super::builder::{Builder, Step};
use crate::{
    BinaryOp as B, CompareOp, DType, Dims, Dot, Id, Op, Padding, Precision, Reducer, Role, ScalarOp, SliceRange,
    Tensor, TensorType, UnaryOp as U, Window,
};

/// A step that is listed twice is taken twice as often.
#[rustfmt::skip]
pub(super) const STEPS: &[Step] = &[
    unary, unary, unary, binary, binary, binary, binary, partial_function, discontinuous, integers, mask, constant,
    broadcast, reshape, reshape, reshape, transpose, transpose, slice, slice, pad, concatenate, concatenate, reverse,
    reduce, reduce, reduce_window, cumulative, dot, dot, gather, scatter, update, sort, opaque, redundant,
];

fn unary(b: &mut Builder) -> Id {
    let (x, op) = (b.any(), b.choose(&[U::Neg, U::Abs, U::Tanh, U::Tanh, U::Sin, U::Cos, U::Erf]));
    b.unary(op, x)
}

fn binary(b: &mut Builder) -> Id {
    let (x, op) = (b.any(), b.choose(&[B::Add, B::Add, B::Sub, B::Mul, B::Mul, B::Max, B::Min]));
    let y = if b.one_in(8) { b.splat(0.5, x) } else { b.shaped(&b.shape(x), x) };
    if b.one_in(2) { b.binary(op, x, y) } else { b.binary(op, y, x) }
}

/// A function that is tame only on part of the line, of an argument between 1 and 3.
fn partial_function(b: &mut Builder) -> Id {
    let x = b.any();
    let bounded = b.unary(U::Tanh, x);
    let positive = b.with_literal(B::Add, bounded, 2.0);
    if b.one_in(2) {
        let op = b.choose(&[U::Exp, U::Expm1, U::Log, U::Log1p, U::Sqrt, U::Rsqrt, U::Cbrt, U::Erfc]);
        return b.unary(op, positive);
    }
    match b.choose(&[B::Div, B::Div, B::Pow, B::Atan2]) {
        B::Pow => b.binary(B::Pow, positive, bounded),
        op => b.binary(op, x, positive),
    }
}

fn discontinuous(b: &mut Builder) -> Id {
    let x = b.exact(0..=4);
    if b.one_in(2) {
        let op = b.choose(&[U::Floor, U::Ceil, U::Round, U::Sign]);
        return b.unary(op, x);
    }
    let narrow = b.choose(&[DType::BF16, DType::F16, DType::F8, DType::Bool]);
    let rounded = b.convert(x, narrow);
    b.convert(rounded, DType::F32)
}

fn integers(b: &mut Builder) -> Id {
    let (x, dtype) = (b.exact(0..=4), b.choose(&[DType::I32, DType::I8]));
    let scaled = b.with_literal(B::Mul, x, 8.0);
    let (i, j) = (b.convert(scaled, dtype), b.parameter(Role::Input, dtype, &b.shape(x)));
    let op = b.choose(&[B::Add, B::Sub, B::Mul, B::Div, B::Rem, B::And, B::Xor, B::ShiftRightArithmetic]);
    let mut result = b.binary(op, i, j);
    if dtype == DType::I8 && b.one_in(2) {
        result = b.push(Op::Map(ScalarOp::Bitcast(DType::U8)), &[result]);
    }
    b.convert(result, DType::F32)
}

fn mask(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let shape = b.shape(x);
    let [left, right] = if b.one_in(2) {
        [b.axis(x), b.axis(x)].map(|axis| b.iota(&shape, axis))
    } else {
        let data = b.parameter(Role::Input, DType::F32, &shape);
        [data, b.splat(0.25, data)]
    };
    let op = b.choose(&[CompareOp::Lt, CompareOp::Le, CompareOp::Gt, CompareOp::Ge, CompareOp::Eq, CompareOp::Ne]);
    let (condition, other) = (b.compare(op, left, right), b.shaped(&shape, x));
    b.select(condition, x, other)
}

fn constant(b: &mut Builder) -> Id {
    let x = b.any();
    let values = Tensor::random(b.graph[x].ty.clone(), b.rng.u64(..), 1.0);
    let literal = b.push(Op::Constant(values), &[]);
    let folded = b.unary(U::Abs, literal);
    b.binary(B::Add, x, folded)
}

fn broadcast(b: &mut Builder) -> Id {
    let x = b.ranked(0..=3);
    let from = b.shape(x);
    let mut axes: Dims = b.permutation(from.len() + 1)[1..].into();
    if !b.one_in(4) {
        axes.sort_unstable();
    }
    let mut shape: Dims = (0..=from.len()).map(|_| b.rng.usize(1..=5)).collect();
    axes.iter().zip(from).filter(|&(_, extent)| extent > 1).for_each(|(&axis, extent)| shape[axis] = extent);
    b.broadcast(x, &shape, &axes)
}

/// Splits an axis, merges two, or cuts their product elsewhere, as from 6x4 to 4x6.
fn reshape(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let (mut shape, axis) = (b.shape(x), b.axis(x));
    let merges = axis + 1 < shape.len() && !b.one_in(3);
    if merges {
        let inner = shape.remove(axis + 1);
        shape[axis] *= inner;
    }
    if !merges || b.one_in(2) {
        let whole = shape[axis];
        let proper = (2..whole).filter(|&factor| whole.is_multiple_of(factor)).collect_vec();
        let factor = if proper.is_empty() { 1 } else { b.choose(&proper) };
        shape[axis] /= factor;
        shape.insert(axis, factor);
    }
    b.push(Op::Reshape(shape), &[x])
}

fn transpose(b: &mut Builder) -> Id {
    let x = b.ranked(2..=4);
    let order = b.permutation(b.shape(x).len());
    b.push(Op::Transpose(order), &[x])
}

fn slice(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let mut ranges = b.shape(x).into_iter().map(SliceRange::whole).collect_vec();
    for axis in b.axes(ranges.len()) {
        let extent = ranges[axis].end;
        let start = b.rng.usize(..extent.div_ceil(2));
        let end = b.rng.usize((start + extent) / 2 + 1..=extent);
        ranges[axis] = SliceRange { start, end, step: b.choose(&[1, 1, 1, 2, 3]) };
    }
    b.push(Op::Slice(ranges), &[x])
}

fn pad(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let shape = b.shape(x);
    let mut padding = vec![Padding::default(); shape.len()];
    for axis in b.axes(shape.len()).into_iter().take(2) {
        let least = if shape[axis] > 2 { -1 } else { 0 };
        let (low, high) = (b.rng.i64(least..3), b.rng.i64(least..3));
        padding[axis] = Padding { low, high, interior: b.choose(&[0, 0, 0, 0, 1, 2]) };
    }
    let value = b.choose(&[0.0, 0.0, -1.5]);
    let fill = if b.one_in(5) { b.shaped(&[], x) } else { b.scalar(DType::F32, value) };
    b.push(Op::Pad(padding), &[x, fill])
}

fn concatenate(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let (axis, mut parts) = (b.axis(x), vec![x]);
    for _ in 0..b.rng.usize(1..=2) {
        let mut shape = b.shape(x);
        shape[axis] = b.choose(&[shape[axis], shape[axis], 1, 2, 5]);
        parts.push(b.shaped(&shape, x));
    }
    b.rng.shuffle(&mut parts);
    b.push(Op::Concatenate(axis), &parts)
}

fn reverse(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let axes = b.axes(b.shape(x).len());
    b.push(Op::Reverse(axes), &[x])
}

fn reduce(b: &mut Builder) -> Id {
    let (x, reducer) = reducible(b);
    let axes = b.axes(b.shape(x).len());
    b.push(Op::Reduce { reducer, axes }, &[x])
}

fn reduce_window(b: &mut Builder) -> Id {
    let (x, reducer) = reducible(b);
    let shape = b.shape(x);
    let mut windows = vec![Window::UNIT; shape.len()];
    for axis in b.axes(shape.len()).into_iter().take(2) {
        let interior = b.choose(&[0, 0, 0, 0, 0, 1]);
        windows[axis] = window(b, shape[axis], interior);
    }
    let reduced = b.push(Op::ReduceWindow { reducer, windows }, &[x]);
    // A window that covers only padding gives an infinite extreme.
    b.unary(U::Tanh, reduced)
}

/// A window with at least one position along an axis.
pub(super) fn window(b: &mut Builder, extent: usize, interior: usize) -> Window {
    let size = b.choose(&[1, 2, 3, 3, 4]);
    let least = if extent > 2 && b.one_in(6) { -1 } else { 0 };
    let padding = Padding { low: b.rng.i64(least..size as i64), high: b.rng.i64(least..size as i64), interior };
    let mut window = Window { size, stride: b.choose(&[1, 1, 1, 2, 3]), dilation: b.choose(&[1, 1, 1, 2]), padding };
    while window.positions(extent) == 0 {
        window.padding.high += 1;
    }
    window
}

fn cumulative(b: &mut Builder) -> Id {
    let (x, reducer) = reducible(b);
    let axis = b.axis(x);
    b.push(Op::Cumulative { reducer, axis }, &[x])
}

/// A reducer, and a value on which it does not overflow.
fn reducible(b: &mut Builder) -> (Id, Reducer) {
    let x = b.ranked(1..=4);
    match b.choose(&[Reducer::Sum, Reducer::Sum, Reducer::Sum, Reducer::Max, Reducer::Min, Reducer::Product]) {
        Reducer::Product => (b.unary(U::Cos, x), Reducer::Product),
        reducer => (x, reducer),
    }
}

/// A contraction with its batch and contracted axes anywhere, or an outer product.
fn dot(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    let shape = b.shape(x);
    let shared = if b.one_in(10) { Dims::new() } else { b.axes(shape.len()) };
    let batch = b.rng.usize(..shared.len().max(1));
    let rank = (shared.len() + b.choose(&[0, 1, 1, 1])).min(4);
    let (places, mut other) = (b.permutation(rank), (0..rank).map(|_| b.extent()).collect::<Dims>());
    shared.iter().zip(&places).for_each(|(&axis, &place)| other[place] = shape[axis]);
    let y = b.shaped(&other, x);
    let mut sides = [(x, &shared[..]), (y, &places[..shared.len()])];
    b.rng.shuffle(&mut sides);
    let (batch, contract) = (sides.map(|(_, axes)| axes[..batch].into()), sides.map(|(_, axes)| axes[batch..].into()));
    let dot = Dot { batch, contract, dtype: DType::F32, precision: Precision::Default };
    b.push(Op::Dot(Box::new(dot)), &sides.map(|(operand, _)| operand))
}

fn gather(b: &mut Builder) -> Id {
    let table = b.ranked(1..=3);
    let positions = positions(b);
    let (axes, sizes, starts) = blocks(b, table, &positions);
    b.push(Op::Gather { axes, sizes }, &[&[table], &starts[..]].concat())
}

fn scatter(b: &mut Builder) -> Id {
    let table = b.ranked(1..=3);
    let positions = positions(b);
    let (axes, sizes, starts) = blocks(b, table, &positions);
    let values = b.shaped(&[&positions[..], &sizes].concat(), table);
    let reducer = b.choose(&[None, Some(Reducer::Sum), Some(Reducer::Sum), Some(Reducer::Max)]);
    b.push(Op::Scatter { axes, reducer }, &[&[table, values], &starts[..]].concat())
}

fn update(b: &mut Builder) -> Id {
    let table = b.ranked(1..=4);
    let (axes, sizes, starts) = blocks(b, table, &[]);
    let block = b.shaped(&sizes, table);
    b.push(Op::Update(axes), &[&[table, block], &starts[..]].concat())
}

fn positions(b: &mut Builder) -> Dims {
    (0..b.choose(&[0, 1, 1, 1, 2])).map(|_| b.rng.usize(1..=5)).collect()
}

/// The indexed axes, the extents and the starts of blocks of `table`. Some starts lie outside it.
fn blocks(b: &mut Builder, table: Id, positions: &[usize]) -> (Dims, Dims, Vec<Id>) {
    let mut sizes = b.shape(table);
    let axes = b.axes(sizes.len());
    for (axis, size) in sizes.iter_mut().enumerate() {
        if axes.contains(&axis) || b.one_in(6) {
            *size = if b.one_in(2) { 1 } else { b.rng.usize(1..=*size) };
        }
    }
    let mut start = || match (b.rng.usize(..5), b.rng.i8(-1..5)) {
        (0, literal) if positions.is_empty() => b.scalar(DType::I32, literal.into()),
        (1, _) => {
            let given = b.parameter(Role::Input, DType::I32, positions);
            b.with_literal(B::Sub, given, 3.0)
        }
        _ => b.parameter(Role::Input, DType::I32, positions),
    };
    let starts = axes.iter().map(|_| start()).collect();
    (axes, sizes, starts)
}

fn sort(b: &mut Builder) -> Id {
    let keys = b.exact(1..=4);
    let (axis, op) = (b.axis(keys), b.choose(&[CompareOp::Lt, CompareOp::Gt]));
    let operands = if b.one_in(2) { vec![keys] } else { vec![keys, b.shaped(&b.shape(keys), keys)] };
    let entries = vec![TensorType::scalar(DType::F32); 2 * operands.len()];
    let before = b.region(&entries, |b, entries| vec![b.compare(op, entries[0], entries[1])]);
    let sorted = b.push(Op::Sort { axis, before }, &operands);
    if operands.len() == 1 { sorted } else { b.push(Op::Result(1), &[sorted]) }
}

fn opaque(b: &mut Builder) -> Id {
    let x = b.any();
    let op = if b.one_in(3) { Op::Copy } else { Op::Barrier };
    b.push(op, &[x])
}

/// What front ends leave behind: a factor of one, a repeated expression, or an empty part.
fn redundant(b: &mut Builder) -> Id {
    let x = b.ranked(1..=4);
    match b.rng.usize(..3) {
        0 => b.with_literal(B::Mul, x, 1.0),
        1 => {
            let [once, again] = [x, x].map(|x| b.unary(U::Sin, x));
            b.binary(B::Add, once, again)
        }
        _ => {
            let (axis, mut ranges) = (b.axis(x), b.shape(x).into_iter().map(SliceRange::whole).collect_vec());
            ranges[axis].end = 0;
            let empty = b.push(Op::Slice(ranges), &[x]);
            b.push(Op::Concatenate(axis), &[empty, x])
        }
    }
}
