//! The cotangents of reductions, over axes, windows and devices.

use std::sync::Arc;

use itertools::izip;

use super::Built;
use super::emitter::Emitter;
use super::products::transposed;
use crate::{BinaryOp, Collective, CompareOp, DType, Id, Node, Op, Reducer};

/// That of the only operand, given the result `y` and its cotangent `g`. A window or a running fold is a sum.
pub(super) fn cotangent(b: &Emitter, node: &Node, y: Id, g: Id) -> Built {
    let (x, shape) = (node.operands[0], b.shape(node.operands[0]));
    match &node.op {
        Op::Reduce { reducer, axes } => {
            let spread = |folded: Id| b.broadcast(folded, &shape, (0..shape.len()).filter(|axis| !axes.contains(axis)));
            let fold = |reducer, values: &[Id]| spread(b.push(Op::Reduce { reducer, axes: axes.clone() }, values)?);
            share(b, *reducer, &[x], 0, [spread(y)?, spread(g)?], fold)
        }
        Op::ReduceWindow { windows, .. } => {
            let windows = izip!(windows, &shape, &node.ty.shape).map(|(it, &from, &to)| transposed(it, from, to));
            b.push(Op::ReduceWindow { reducer: Reducer::Sum, windows: windows.collect() }, &[g])
        }
        &Op::Cumulative { axis, .. } => {
            let reversed = |x: Id| b.push(Op::Reverse([axis][..].into()), &[x]);
            reversed(b.push(node.op.clone(), &[reversed(g)?])?)
        }
        Op::Collective(collective) => of_collective(b, collective, x, y, g),
        op => Err(b.missing(op.name(), "it is no reduction")),
    }
}

/// The cotangent of one of several `parts` that are folded together.
///
/// The result `y` and its cotangent `g` are given at each element of that part. So is what `fold` makes of a value for
/// each part. Equal extremes share equally, and a product's slope is right at its zeros too.
pub(super) fn share(
    b: &Emitter,
    reducer: Reducer,
    parts: &[Id],
    position: usize,
    [y, g]: [Id; 2],
    fold: impl Fn(Reducer, &[Id]) -> Built,
) -> Built {
    let each = |map: &dyn Fn(Id) -> Built| parts.iter().map(|&part| map(part)).collect::<Built<Vec<Id>>>();
    match reducer {
        Reducer::Sum => Ok(g),
        Reducer::Max | Reducer::Min => {
            let wins = b.compare(CompareOp::Eq, parts[position], y)?;
            shared_among(b, wins, g, fold(Reducer::Sum, &[b.convert(wins, DType::I32)?])?)
        }
        Reducer::Product => {
            let zeros = each(&|part| b.convert(b.is_zero(part)?, DType::I32))?;
            let factors = each(&|part| b.select(b.is_zero(part)?, b.like(part, 1.0)?, part))?;
            let others_have_none =
                b.is_zero(b.binary(BinaryOp::Sub, fold(Reducer::Sum, &zeros)?, zeros[position])?)?;
            b.only(others_have_none, b.mul(g, b.div(fold(Reducer::Product, &factors)?, factors[position])?)?)
        }
    }
}

/// An equal part of `g` for each of `count` winners.
pub(super) fn shared_among(b: &Emitter, wins: Id, g: Id, count: Id) -> Built {
    let wide = b.dtype(g).accumulator();
    b.only(wins, b.convert(b.div(b.convert(g, wide)?, b.convert(count, wide)?)?, b.dtype(g))?)
}

fn of_collective(b: &Emitter, collective: &Collective, x: Id, y: Id, g: Id) -> Built {
    let exchange = |collective: Collective, x: Id| b.push(Op::Collective(Box::new(collective)), &[x]);
    let all_reduce =
        |groups: &crate::Groups, reducer, x| exchange(Collective::AllReduce { groups: groups.clone(), reducer }, x);
    match collective.clone() {
        Collective::AllReduce { groups, reducer } => {
            let total = all_reduce(&groups, Reducer::Sum, g)?;
            share(b, reducer, &[x], 0, [y, total], |reducer, values| all_reduce(&groups, reducer, values[0]))
        }
        Collective::ReduceScatter { groups, reducer, axis } => {
            let whole = |part: Id| exchange(Collective::AllGather { groups: groups.clone(), axis }, part);
            share(b, reducer, &[x], 0, [whole(y)?, whole(g)?], |reducer, values| {
                all_reduce(&groups, reducer, values[0])
            })
        }
        Collective::AllGather { groups, axis } => {
            exchange(Collective::ReduceScatter { groups, reducer: Reducer::Sum, axis }, g)
        }
        Collective::AllToAll { groups, split, join } => {
            exchange(Collective::AllToAll { groups, split: join, join: split }, g)
        }
        Collective::Permute { devices, pairs } => {
            let pairs: Arc<[_]> = pairs.iter().map(|&[from, to]| [to, from]).collect();
            exchange(Collective::Permute { devices, pairs }, g)
        }
    }
}
