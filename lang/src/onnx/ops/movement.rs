//! Ops that move elements and compute nothing.

use fusewright_graph::{Dims, Id, SliceRange};
use itertools::{Itertools, izip};

use super::Table;
use crate::build::{broadcast_shapes, position};
use crate::diagnostic::{bail, ensure};
use crate::onnx::context::{Context, required};
use crate::onnx::tensor;
use crate::{Diagnostic, Result};

pub const OPS: Table = &[
    ("Concat", concat),
    ("Expand", expand),
    ("Flatten", flatten),
    ("Gather", gather),
    ("Reshape", reshape),
    ("Slice", slice),
    ("Split", split),
    ("Squeeze", squeeze),
    ("Transpose", transpose),
    ("Unsqueeze", unsqueeze),
];

/// The positions `start..start + length` of one axis.
pub fn narrow(cx: &mut Context<'_>, x: Id, axis: usize, start: usize, length: usize) -> Result<Id> {
    let mut ranges = cx.builder.shape(x).into_iter().map(SliceRange::whole).collect_vec();
    ranges[axis] = SliceRange { start, end: start.saturating_add(length), step: 1 };
    cx.builder.slice(x, ranges)
}

fn reshape(cx: &mut Context<'_>) -> Result<Id> {
    let (x, mut extents) = (cx.input(0)?, required("shape", cx.known_ints("shape", 1)?)?);
    if !cx.flag_or("allowzero", false)? {
        for (axis, extent) in extents.iter_mut().enumerate().filter(|(_, extent)| **extent == 0) {
            *extent = cx.builder.ty(x).shape[cx.builder.axis(x, axis as i64)?] as i64;
        }
    }
    cx.builder.reshape_inferring(x, &extents)
}

fn flatten(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let shape = cx.builder.shape(x);
    let axis = if cx.int_or("axis", 1)? == shape.len() as i64 { shape.len() } else { cx.axis_or(x, 1)? };
    cx.builder.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

fn squeeze(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let shape = cx.builder.shape(x);
    let axes = match cx.known_ints("axes", 1)? {
        Some(axes) if !axes.is_empty() => cx.axes(x, &axes)?,
        _ => shape.iter().positions(|&extent| extent == 1).collect(),
    };
    if let Some(axis) = axes.iter().find(|&&axis| shape[axis] != 1) {
        bail!("cannot squeeze axis {axis} of {}", cx.builder.ty(x));
    }
    let kept: Dims = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
    cx.builder.reshape(x, &kept)
}

fn unsqueeze(cx: &mut Context<'_>) -> Result<Id> {
    let (x, axes) = (cx.input(0)?, required("axes", cx.known_ints("axes", 1)?)?);
    let mut shape = cx.builder.shape(x);
    let added = axes.iter().filter_map(|&axis| position(axis, shape.len() + axes.len())).sorted().dedup().collect_vec();
    ensure!(added.len() == axes.len(), "cannot add the axes {axes:?} to {}", cx.builder.ty(x));
    added.into_iter().for_each(|axis| shape.insert(axis, 1));
    cx.builder.reshape(x, &shape)
}

fn transpose(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let order =
        cx.ints("perm")?.map_or_else(|| Ok((0..cx.builder.rank(x)).rev().collect()), |perm| cx.axes(x, perm))?;
    cx.builder.transpose(x, &order)
}

fn expand(cx: &mut Context<'_>) -> Result<Id> {
    let (x, asked) = (cx.input(0)?, tensor::shape(&required("shape", cx.known_ints("shape", 1)?)?)?);
    let ty = cx.builder.ty(x);
    let conflict = |_| Diagnostic::new(format!("cannot expand {ty} to {asked:?}"));
    let shape = broadcast_shapes(&ty.shape, &asked).map_err(conflict)?;
    cx.builder.broadcast_to(x, &shape)
}

/// PyTorch starts a cache as an empty vector, whatever the rank of what is then joined to it.
fn concat(cx: &mut Context<'_>) -> Result<Id> {
    let mut parts = cx.variadic()?;
    if parts.iter().any(|&part| cx.builder.rank(part) > 1) {
        parts.retain(|&part| cx.builder.ty(part).shape[..] != [0]);
    }
    let axis = cx.builder.axis(parts[0], required("axis", cx.int("axis")?)?)?;
    cx.builder.concatenate(&parts, axis)
}

fn split(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let (axis, count) = (cx.axis_or(x, 0)?, cx.node.outputs.len());
    let (extent, stated) = (cx.builder.ty(x).shape[axis], cx.int_or("num_outputs", count as i64)?);
    ensure!(stated == count as i64, "`num_outputs` is {stated}, but the node has {count} outputs");
    let sizes = match cx.known_ints("split", 1)? {
        Some(sizes) => tensor::shape(&sizes)?,
        None => {
            let size = extent.div_ceil(count);
            (0..count).map(|part| size.min(extent.saturating_sub(part * size))).collect()
        }
    };
    let covers = sizes.len() == count && sizes.iter().map(|&size| size as u128).sum::<u128>() == extent as u128;
    ensure!(covers, "cannot split axis {axis} of {} into {count} parts of sizes {sizes:?}", cx.builder.ty(x));
    let (mut parts, mut start) = (Vec::new(), 0);
    for size in sizes {
        parts.push(narrow(cx, x, axis, start, size)?);
        start += size;
    }
    cx.set_outputs(parts)
}

fn slice(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let (starts, ends) =
        (required("starts", cx.known_ints("starts", 1)?)?, required("ends", cx.known_ints("ends", 2)?)?);
    let axes = cx.known_ints("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = cx.known_ints("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let are_aligned = [&starts, &ends, &axes, &steps].iter().map(|list| list.len()).all_equal();
    ensure!(are_aligned, "`starts`, `ends`, `axes` and `steps` must have the same length");
    ensure!(!steps.contains(&0), "a step must not be 0");
    let mut ranges = cx.builder.shape(x).into_iter().map(SliceRange::whole).collect_vec();
    let mut reversed = Dims::new();
    for (axis, start, end, step) in izip!(cx.axes(x, &axes)?, starts, ends, steps) {
        ranges[axis] = ascending(start, end, step, ranges[axis].end as i64);
        reversed.extend((step < 0).then_some(axis));
    }
    let sliced = cx.builder.slice(x, ranges)?;
    cx.builder.reverse(sliced, &reversed)
}

/// The positions that a slice takes, lowest first.
fn ascending(start: i64, end: i64, step: i64, extent: i64) -> SliceRange {
    let [start, end] = [start, end].map(|bound| if bound < 0 { bound + extent } else { bound });
    let stride = step.unsigned_abs().min(extent.max(1) as u64) as i64;
    let (low, high) = if step > 0 {
        (start.clamp(0, extent), end.clamp(0, extent))
    } else {
        let (first, end) = (start.max(0).min(extent - 1), end.clamp(-1, extent - 1));
        (end + 1 + (first - end - 1).max(0) % stride, first + 1)
    };
    SliceRange { start: low.min(high) as usize, end: high as usize, step: stride as usize }
}

fn gather(cx: &mut Context<'_>) -> Result<Id> {
    let [x, indices] = cx.inputs()?;
    let (axis, shape) = (cx.axis_or(x, 0)?, cx.builder.shape(x));
    ensure!(cx.builder.dtype(indices).is_integer(), "indices must be integers, not {}", cx.builder.ty(indices));
    let Some(index) = cx.peek_number(indices) else {
        let indices = cx.builder.wrap_indices(indices, shape[axis])?;
        return cx.builder.take(x, &[axis], &[indices]);
    };
    let Some(start) = position(index as i64, shape[axis]) else {
        bail!("the index {index} is outside axis {axis} of {}", cx.builder.ty(x));
    };
    let row = narrow(cx, x, axis, start, 1)?;
    cx.builder.reshape(row, &[&shape[..axis], &cx.builder.shape(indices), &shape[axis + 1..]].concat())
}
