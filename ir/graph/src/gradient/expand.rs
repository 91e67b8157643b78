//! Spells out the folds that are not linear and that have no closed gradient, as element-wise ops on shifted slices.
//! The sweep then differentiates those, and only what the gradient reads of them is ever computed.

use itertools::{Itertools, izip};

use super::Built;
use super::emitter::Emitter;
use crate::{CompareOp, Graph, Id, Node, Op, Padding, Reducer, SliceRange, Window};

/// The most taps of a window that is spelled out.
const MOST_TAPS: usize = 1024;

/// The results of such a fold, or `None` for any other op.
pub(super) fn into_maps(b: &Emitter, node: &Node) -> Built<Option<Vec<Id>>> {
    let x = node.operands[0];
    Ok(Some(match &node.op {
        &Op::ReduceWindow { reducer, ref windows } if reducer != Reducer::Sum => {
            // The last axis goes first, so that of equal extremes the first in row-major order wins.
            let mut axes = windows.iter().enumerate().rev().filter(|(_, window)| **window != Window::UNIT);
            let along = |x: Id, (axis, window): (usize, &Window)| {
                let mut alone = vec![Window::UNIT; windows.len()];
                alone[axis] = *window;
                let taps = taps(b, node, x, b.scalar(node.ty.dtype, reducer.identity(node.ty.dtype))?, &alone)?;
                taps[1..].iter().try_fold(taps[0], |total, &tap| combined(b, reducer, total, tap))
            };
            vec![axes.try_fold(x, along)?]
        }
        &Op::Cumulative { reducer, axis } if reducer != Reducer::Sum => {
            let distances = std::iter::successors(Some(1), |it| Some(it * 2));
            let doubled = |totals: Id, distance: i64| {
                let mut padding = vec![Padding::default(); node.ty.rank()];
                padding[axis] = Padding { low: distance, high: -distance, interior: 0 };
                let identity = b.scalar(node.ty.dtype, reducer.identity(node.ty.dtype))?;
                combined(b, reducer, b.push(Op::Pad(padding), &[totals, identity])?, totals)
            };
            vec![distances.take_while(|&it| it < node.ty.shape[axis] as i64).try_fold(x, doubled)?]
        }
        Op::ReduceWith { windows, combine } => {
            let (tensors, initial) = node.operands.split_at(node.operands.len() / 2);
            let taps: Vec<_> =
                izip!(tensors, initial).map(|(&x, &fill)| taps(b, node, x, fill, windows)).try_collect()?;
            let totals: Vec<Id> = initial.iter().map(|&it| b.broadcast(it, &node.ty.shape, [])).try_collect()?;
            (0..taps[0].len()).try_fold(totals, |totals, tap| {
                let arguments = totals.into_iter().chain(taps.iter().map(|own| own[tap])).collect_vec();
                elementwise(b, combine, &arguments, &node.ty.shape)
            })?
        }
        _ => return Ok(None),
    }))
}

/// Of two equal extremes, the earlier wins.
fn combined(b: &Emitter, reducer: Reducer, earlier: Id, later: Id) -> Built {
    match reducer {
        Reducer::Max => b.select(b.compare(CompareOp::Gt, later, earlier)?, later, earlier),
        Reducer::Min => b.select(b.compare(CompareOp::Lt, later, earlier)?, later, earlier),
        _ => b.binary(reducer.binary(), earlier, later),
    }
}

/// For each tap in row-major order, what lies under it at every position.
fn taps(b: &Emitter, node: &Node, x: Id, fill: Id, windows: &[Window]) -> Built<Vec<Id>> {
    let count = windows.iter().fold(1_usize, |count, window| count.saturating_mul(window.size));
    if count > MOST_TAPS {
        return Err(b.missing(node.op.name(), format!("its window has {count} taps, and the limit is {MOST_TAPS}")));
    }
    let shape = b.shape(x);
    let padded = b.push(Op::Pad(windows.iter().map(|window| window.padding).collect()), &[x, fill])?;
    let range = |(tap, window, &extent): (usize, &Window, &usize)| {
        let start = tap * window.dilation;
        SliceRange { start, end: start + (window.positions(extent) - 1) * window.stride + 1, step: window.stride }
    };
    let slice = |tap: Vec<usize>| b.push(Op::Slice(izip!(tap, windows, &shape).map(range).collect()), &[padded]);
    windows.iter().map(|window| 0..window.size).multi_cartesian_product().map(slice).collect()
}

/// A region of scalars, applied to each element of tensors of this shape.
fn elementwise(b: &Emitter, region: &Graph, arguments: &[Id], shape: &[usize]) -> Built<Vec<Id>> {
    let mut values = Vec::with_capacity(region.len());
    for node in region.ids().map(|id| &region[id]) {
        let operands: Vec<Id> = node.operands.iter().map(|operand| values[operand.index()]).collect();
        values.push(match &node.op {
            &Op::Parameter(position) => arguments[position],
            Op::Map(_) => b.push(node.op.clone(), &operands)?,
            Op::Constant(_) if node.ty.rank() == 0 => b.broadcast(b.push(node.op.clone(), &[])?, shape, [])?,
            Op::Broadcast { .. } | Op::Reshape(_) if node.ty.rank() == 0 => operands[0],
            op => {
                return Err(
                    b.missing("reduce_with", format!("its combiner holds `{}`, which is not element-wise", op.name()))
                );
            }
        });
    }
    Ok(region.outputs().iter().map(|output| values[output.value.index()]).collect())
}
