//! The cotangents of ops that read or write blocks of a table at run-time positions.

use itertools::izip;

use super::Built;
use super::emitter::Emitter;
use super::folds::{share, shared_among};
use crate::{BinaryOp, CompareOp, DType, Dims, Id, Node, Op, Reducer, Scalar};

/// The cotangent of a gather's table, with `g` added where it was read. Adding in place keeps a loop that reads one
/// block in each trip from touching the whole table in each.
pub(super) fn add_into(b: &Emitter, so_far: Option<Id>, gather: &Node, axes: &Dims, g: Id) -> Built {
    let (ty, starts) = (b.ty(gather.operands[0]), &gather.operands[1..]);
    if gather.ty.rank() == ty.rank() {
        let (table, block) = match so_far {
            Some(table) => (table, b.add(b.push(gather.op.clone(), &[&[table], starts].concat())?, g)?),
            None => (b.splat(&ty, 0.0)?, g),
        };
        return b.push(Op::Update(axes.clone()), &[&[table, block], starts].concat());
    }
    // A row that is read many times sums its cotangents at the accumulator's width.
    let wide = ty.with_dtype(ty.dtype.accumulator());
    let table = so_far.map_or_else(|| b.splat(&wide, 0.0), |table| b.convert(table, wide.dtype))?;
    let operands = [vec![table, b.convert(g, wide.dtype)?], clamped(b, &ty.shape, &gather.ty.shape, axes, starts)?];
    b.convert(b.push(Op::Scatter { axes: axes.clone(), reducer: Some(Reducer::Sum) }, &operands.concat())?, ty.dtype)
}

pub(super) fn of_update(b: &Emitter, node: &Node, axes: &Dims, g: Id, position: usize) -> Built {
    let (block, starts) = (node.operands[1], &node.operands[2..]);
    if position == 0 {
        b.push(node.op.clone(), &[&[g, b.like(block, 0.0)?], starts].concat())
    } else {
        b.push(Op::Gather { axes: axes.clone(), sizes: b.shape(block) }, &[&[g], starts].concat())
    }
}

/// That of the table or of the blocks, given the result `y` and its cotangent `g`.
pub(super) fn of_scatter(
    b: &Emitter,
    node: &Node,
    axes: &Dims,
    reducer: Option<Reducer>,
    [y, g]: [Id; 2],
    position: usize,
) -> Built {
    let (parts, starts, blocks) = (&node.operands[..2], &node.operands[2..], b.ty(node.operands[1]));
    let sizes: Dims = blocks.shape[blocks.rank() - node.ty.rank()..].into();
    let gather =
        |table: Id| b.push(Op::Gather { axes: axes.clone(), sizes: sizes.clone() }, &[&[table], starts].concat());
    let scatter =
        |reducer, parts: &[Id]| b.push(Op::Scatter { axes: axes.clone(), reducer }, &[parts, starts].concat());
    let at_own = |table: Id| if position == 0 { Ok(table) } else { gather(table) };
    let cotangent = match reducer {
        // Writing each block's number as the blocks were written shows which one stands at each element.
        None => {
            let numbered = blocks.with_dtype(if blocks.elements() < 1 << 31 { DType::I32 } else { DType::I64 });
            let count =
                crate::TensorType::new(numbered.dtype, &[blocks.elements() / sizes.iter().product::<usize>().max(1)]);
            let grid = &blocks.shape[..blocks.rank() - sizes.len()];
            let numbers = b.reshape(b.push(Op::Iota { ty: count, axis: 0 }, &[])?, grid)?;
            let own = [
                b.splat(&node.ty.with_dtype(numbered.dtype), -1.0)?,
                b.broadcast(numbers, &blocks.shape, 0..grid.len())?,
            ];
            return b.only(b.compare(CompareOp::Eq, at_own(scatter(None, &own)?)?, own[position])?, at_own(g)?);
        }
        Some(Reducer::Max | Reducer::Min) => {
            let wins = [b.compare(CompareOp::Eq, parts[0], y)?, b.compare(CompareOp::Eq, parts[1], gather(y)?)?];
            let count =
                scatter(Some(Reducer::Sum), &[b.convert(wins[0], DType::I32)?, b.convert(wins[1], DType::I32)?])?;
            shared_among(b, wins[position], at_own(g)?, at_own(count)?)?
        }
        Some(reducer) => {
            let fold = |reducer, values: &[Id]| at_own(scatter(Some(reducer), values)?);
            share(b, reducer, parts, position, [at_own(y)?, at_own(g)?], fold)?
        }
    };
    // A block that does not lie inside was dropped, where a gather has clamped it.
    let mut cotangent = cotangent;
    for (&start, clamped) in
        starts.iter().zip(clamped(b, &node.ty.shape, &blocks.shape, axes, starts)?).filter(|_| position == 1)
    {
        let is_inside = b.compare(CompareOp::Eq, start, clamped)?;
        cotangent = b.only(b.broadcast(is_inside, &blocks.shape, 0..b.ty(start).rank())?, cotangent)?;
    }
    Ok(cotangent)
}

/// The starts at which a gather reads blocks whose extents end `blocks`.
fn clamped(b: &Emitter, table: &[usize], blocks: &[usize], axes: &[usize], starts: &[Id]) -> Built<Vec<Id>> {
    let sizes = &blocks[blocks.len() - table.len()..];
    let clamp = |(&axis, &start): (&usize, &Id)| {
        let (ty, last) = (b.ty(start), (table[axis] - sizes[axis]) as i64);
        let (from_zero, bound) =
            (b.binary(BinaryOp::Max, start, b.like(start, 0.0)?)?, Scalar::from_i64(last, ty.dtype));
        // A type that cannot hold the last start cannot pass it either.
        if bound.to_position(ty.dtype) != last {
            return Ok(from_zero);
        }
        b.binary(BinaryOp::Min, from_zero, b.broadcast(b.scalar(ty.dtype, bound)?, &ty.shape, [])?)
    };
    izip!(axes, starts).map(clamp).collect()
}
