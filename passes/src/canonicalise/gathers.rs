//! Rules for gathers whose starts follow from positions alone, as frameworks spell slices, resizes and whole rows.

use fusewright_graph::{Dims, Id, Op, Tensor, evaluate};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::no_ops::tight;
use super::rewriter::{Draft, Rewriter};

/// The most nodes that are evaluated to find a vector of starts, and the most elements of each.
const MOST_NODES: usize = 32;
const MOST_ELEMENTS: usize = 1 << 14;

pub(super) fn simpler(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    static_gather(rw, node).or_else(|| repetition(rw, node)).or_else(|| whole_axis(rw, node))
}

/// A gather is a slice if each start is a splat, or rises evenly along an axis of its own and stays in the table.
fn static_gather(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Gather { axes, sizes }, [table, starts @ ..]) = (node.op, node.operands) else { return None };
    let mut ranges = sizes.iter().map(|&size| tight(0, size, 1)).collect_vec();
    let mut places: Dims = (node.ty.rank() - sizes.len()..node.ty.rank()).collect();
    for (&axis, &start) in axes.iter().zip(starts) {
        let last = (rw.ty(*table).shape[axis] - sizes[axis]) as i64;
        if let Some(value) = rw.splat_value(start) {
            ranges[axis] = tight(value.to_position(rw.ty(start).dtype).clamp(0, last) as usize, sizes[axis], 1);
            continue;
        }
        let index = rw.indices.get(start).filter(|it| it.bounds[0] >= 0 && it.bounds[1] <= last.into())?;
        let (along, step) = index.line.as_ref()?.direction()?;
        if step < 0 || sizes[axis] > 1 || places.contains(&along) {
            return None;
        }
        (ranges[axis], places[axis]) = (tight(index.bounds[0] as usize, node.ty.shape[along], step as usize), along);
    }
    let block = rw.add(Op::Slice(ranges), &[*table])?;
    rw.add(Op::Broadcast { shape: node.ty.shape.clone(), axes: places }, &[block])
}

/// A gather of each position several times in a row, as in a nearest upsampling, is a broadcast.
fn repetition(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Gather { axes, sizes }, &[table, starts]) = (node.op, node.operands) else { return None };
    let (axis, shape, count) = (axes[0], rw.ty(table).shape.clone(), rw.ty(starts).elements());
    let times = count / shape[axis];
    let takes_slabs = (0..shape.len()).all(|it| sizes[it] == if it == axis { 1 } else { shape[it] });
    if !takes_slabs || times < 2 || times * shape[axis] != count {
        return None;
    }
    let positions = evaluated(rw, starts, &mut FxHashMap::default(), MOST_NODES)?;
    let position = |at: usize| positions.element(at).to_position(positions.ty().dtype);
    (0..count).all(|at| position(at) == (at / times) as i64).then_some(())?;
    let repeated = [shape[axis], times].into_iter().chain(sizes.iter().copied()).collect();
    let places = (0..shape.len()).map(|it| if it == axis { 0 } else { it + 2 }).collect();
    let repeated = rw.add(Op::Broadcast { shape: repeated, axes: places }, &[table])?;
    rw.reshape(repeated, &node.ty.shape)
}

/// The value of a small expression that reads no parameter.
fn evaluated(rw: &Rewriter, x: Id, known: &mut FxHashMap<Id, Tensor>, depth: usize) -> Option<Tensor> {
    let node = &rw.graph[x];
    let is_light =
        matches!(node.op, Op::Constant(_) | Op::Iota { .. } | Op::Broadcast { .. } | Op::Reshape(_) | Op::Map(_));
    if !known.contains_key(&x) && is_light && known.len() < MOST_NODES && node.ty.elements() <= MOST_ELEMENTS {
        let operands = node.operands.iter().map(|&operand| evaluated(rw, operand, known, depth.checked_sub(1)?));
        let operands: Vec<Tensor> = operands.collect::<Option<_>>()?;
        known.insert(x, evaluate(&node.op, &operands.iter().collect_vec()).ok()?.swap_remove(0));
    }
    known.get(&x).cloned()
}

/// An axis needs no start if a block covers it, or if its starts count through it along an axis that no other start
/// changes on. So `take_along_axis` with a broadcast index takes whole rows.
fn whole_axis(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Gather { axes, sizes }, [table, starts @ ..]) = (node.op, node.operands) else { return None };
    let (shape, grid) = (rw.ty(*table).shape.clone(), rw.ty(*starts.get(1)?).shape.clone());
    let without = |position: usize| {
        let (mut axes, mut starts) = (axes.clone(), starts.to_vec());
        (axes.remove(position), starts.remove(position), axes, starts)
    };
    if let Some(covered) = axes.iter().position(|&axis| sizes[axis] == shape[axis]) {
        let (_, _, axes, starts) = without(covered);
        return rw.add(Op::Gather { axes, sizes: sizes.clone() }, &[&[*table], &starts[..]].concat());
    }
    let (along, axis, axes, starts) = (0..axes.len()).rev().map(without).find_map(|(axis, start, axes, starts)| {
        let line = rw.indices.get(start)?.line.as_ref().filter(|line| line.start == 0 && sizes[axis] == 1)?;
        let (along, _) = line.direction().filter(|&(along, step)| step == 1 && grid[along] == shape[axis])?;
        starts.iter().all(|&start| is_level(rw, start, along)).then_some((along, axis, axes, starts))
    })?;
    let (mut operands, mut sizes) = (vec![*table], sizes.clone());
    for start in starts {
        operands.push(without_axis(rw, start, along)?);
    }
    sizes[axis] = shape[axis];
    let of_block = (0..shape.len()).map(|it| if it == axis { along } else { grid.len() + it });
    let places: Dims = (0..grid.len()).filter(|&it| it != along).chain(of_block).collect();
    let rows = rw.add(Op::Gather { axes, sizes }, &operands)?;
    rw.add(Op::Broadcast { shape: node.ty.shape.clone(), axes: places }, &[rows])
}

/// Whether a value is an iota or a broadcast that does not change along an axis.
fn is_level(rw: &Rewriter, x: Id, along: usize) -> bool {
    match &rw.graph[x].op {
        Op::Iota { axis, .. } => *axis != along,
        Op::Broadcast { axes, .. } => {
            axes.iter().zip(&rw.ty(rw.graph[x].operands[0]).shape).all(|(&axis, &extent)| axis != along || extent == 1)
        }
        _ => false,
    }
}

/// Such a value, less that axis.
fn without_axis(rw: &mut Rewriter, x: Id, along: usize) -> Option<Id> {
    let (node, mut ty) = (rw.graph[x].clone(), rw.ty(x).clone());
    let moved = |axis: usize| axis - usize::from(axis > along);
    ty.shape.remove(along);
    match node.op {
        Op::Iota { axis, .. } => rw.add(Op::Iota { ty, axis: moved(axis) }, &[]),
        Op::Broadcast { axes, .. } => {
            let kept = axes.into_iter().zip(rw.ty(node.operands[0]).shape.clone()).filter(|&(axis, _)| axis != along);
            let (axes, shape): (Dims, Dims) = kept.map(|(axis, extent)| (moved(axis), extent)).unzip();
            let source = rw.reshape(node.operands[0], &shape)?;
            rw.add(Op::Broadcast { shape: ty.shape, axes }, &[source])
        }
        _ => None,
    }
}
