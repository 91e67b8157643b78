//! Reductions: over whole axes, over windows, and running.

use itertools::{Itertools, izip};

use super::elementwise::{rounded, widest, with_binary};
use super::movement::repeated;
use super::scalar_region::{ScalarRegion, Scalars};
use super::{Run, RunError};
use crate::{BinaryOp, DType, Dims, Graph, Reducer, Scalar, ScalarOp, TensorType, Unpacked, Window};

pub(super) fn reduce(x: &Unpacked, reducer: Reducer, axes: &[usize], ty: TensorType) -> Unpacked {
    let mut totals = vec![reducer.identity(ty.dtype); ty.elements()];
    if !x.elements().is_empty() {
        let kept: Dims = (0..x.ty().rank()).filter(|axis| !axes.contains(axis)).collect();
        let view = repeated(&ty.shape, &x.ty().shape, &kept);
        with_binary!(reducer.binary(), widest(ty.dtype), fast on F64, |f| view.combine(&mut totals, x.elements(), f));
    }
    rounded(ty, totals)
}

/// Reduces one axis at a time, which a rectangular window allows.
pub(super) fn reduce_window(x: &Unpacked, reducer: Reducer, windows: &[Window], ty: TensorType) -> Unpacked {
    let identity = reducer.identity(ty.dtype);
    if x.elements().is_empty() {
        return Unpacked::splat(ty, identity);
    }
    let (mut shape, mut totals) = (x.ty().shape.clone(), x.elements().to_vec());
    let sliding = (0..ty.rank()).filter(|&axis| windows[axis] != Window::UNIT);
    // The axes that shrink go first, so that no step is larger than both the operand and the result.
    for axis in sliding.sorted_by_key(|&axis| ty.shape[axis] > shape[axis]) {
        let (extent, positions, row) = (shape[axis], ty.shape[axis], shape[axis + 1..].iter().product());
        let mut next = vec![identity; totals.len() / extent * positions];
        for (into, from) in next.chunks_mut(positions * row).zip(totals.chunks(extent * row)) {
            for (position, into) in into.chunks_mut(row).enumerate() {
                for source in windows[axis].sources(position, extent) {
                    accumulate(reducer, ty.dtype, into, &from[source * row..]);
                }
            }
        }
        (shape[axis], totals) = (positions, next);
    }
    rounded(ty, totals)
}

/// The results have the shape of `ty`.
pub(super) fn reduce_with(
    run: &mut Run,
    operands: &[&Unpacked],
    windows: &[Window],
    combine: &Graph,
    ty: &TensorType,
) -> Result<Vec<Unpacked>, RunError> {
    let (tensors, initial) = operands.split_at(operands.len() / 2);
    let initial: Scalars = initial.iter().map(|scalar| scalar.elements()[0]).collect();
    let (mut combine, mut results) = (ScalarRegion::new(combine), vec![Vec::new(); tensors.len()]);
    for position in ty.shape.iter().map(|&extent| 0..extent).multi_cartesian_product() {
        let mut totals = initial.clone();
        for taps in windows.iter().map(|window| 0..window.size).multi_cartesian_product() {
            let mut axes = izip!(windows, &position, taps, &tensors[0].ty().shape);
            let source = axes.try_fold(0, |outer, (window, &at, tap, &extent)| {
                Some(outer * extent + window.source(at, tap, extent)?)
            });
            totals.extend(tensors.iter().zip(&initial).map(|(x, &fill)| source.map_or(fill, |at| x.elements()[at])));
            totals = combine.call(run, &totals)?;
        }
        results.iter_mut().zip(totals).for_each(|(result, total)| result.push(total));
    }
    Ok(tensors.iter().zip(results).map(|(x, result)| Unpacked::new(ty.with_dtype(x.ty().dtype), result)).collect())
}

pub(super) fn cumulative(x: &Unpacked, reducer: Reducer, axis: usize) -> Unpacked {
    let ty = x.ty();
    let row: usize = ty.shape[axis + 1..].iter().product();
    let mut totals = x.elements().to_vec();
    for slab in totals.chunks_mut(ty.shape[axis] * row) {
        for position in 1..ty.shape[axis] {
            let (before, rest) = slab[(position - 1) * row..].split_at_mut(row);
            accumulate(reducer, ty.dtype, rest, before);
        }
    }
    rounded(ty.clone(), totals)
}

/// Combines each term with the total beside it, as far as both reach.
fn accumulate(reducer: Reducer, dtype: DType, totals: &mut [Scalar], terms: &[Scalar]) {
    let pairs = totals.iter_mut().zip(terms);
    with_binary!(reducer.binary(), widest(dtype), fast on F64, |f| pairs.for_each(|(x, &y)| *x = f(*x, y)));
}
