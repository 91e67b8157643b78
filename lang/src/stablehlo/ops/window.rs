//! Sliding windows: pooling, running sums, and the gradient of pooling.

use fusewright_graph::{
    BinaryOp, DType, Dims, Id, Op, Padding, Reducer, ScalarOp, SliceRange, Tensor, TensorType, UnaryOp, Window, infer,
};
use itertools::{Itertools, izip};

use super::Lowering::{Many, One};
use super::combiner::Combiner;
use super::reduce::{Reduction, is_identity, with_initial};
use super::{Site, Table, formula, integer};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::dsl::Value;
use crate::stablehlo::importer::{Ids, Importer};
use crate::stablehlo::limits;

pub const OPS: Table =
    &[("stablehlo.reduce_window", Many(reduce_window)), ("stablehlo.select_and_scatter", One(select_and_scatter))];

/// The windows of these sizes, with the op's strides and dilations. `padding` has two entries an axis.
pub fn windows(site: &Site<'_>, sizes: &[usize], padding: &[i64]) -> Result<Vec<Window>> {
    let rank = sizes.len();
    ensure!(padding.len() == 2 * rank, "the padding needs {} entries, not {}", 2 * rank, padding.len());
    let strides = site.attribute(&["stride", "window_strides"]).steps(rank)?;
    let spacings = site.attribute(&["lhs_dilate", "lhs_dilation", "base_dilations"]).steps(rank)?;
    let dilations = site.attribute(&["rhs_dilate", "rhs_dilation", "window_dilations"]).steps(rank)?;
    let window = |(&size, stride, dilation, spacing, ends): (_, _, _, usize, &[i64])| Window {
        size,
        stride,
        dilation,
        padding: Padding { low: ends[0], high: ends[1], interior: spacing - 1 },
    };
    Ok(izip!(sizes, strides, dilations, spacings, padding.chunks(2)).map(window).collect())
}

/// The windows of a pooling over `x`, and the shape of their positions.
fn pooling(cx: &Importer<'_>, site: &Site<'_>, x: Id) -> Result<(Vec<Window>, Dims)> {
    let sizes = site.attribute(&["window_dimensions"]).dims()?;
    let windows = windows(site, &sizes, &site.attribute(&["padding"]).integers_or(0, 2 * sizes.len())?)?;
    let pooled = infer(&Op::ReduceWindow { reducer: Reducer::Max, windows: windows.clone() }, &[cx.b.ty(x)])?;
    Ok((windows, pooled[0].shape.clone()))
}

fn reduce_window<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let reduction = Reduction::read(cx, site)?;
    let (windows, _) = pooling(cx, site, reduction.inputs[0])?;
    let Some(reducers) = reduction.combiner.reducers() else { return reduction.in_general(cx, windows) };
    let each = |(reducer, &input, &initial)| {
        let (mut input, mut windows) = (input, windows.clone());
        // Padding holds the initial value, which a sum or a product then counts each time.
        if matches!(reducer, Reducer::Sum | Reducer::Product) && !is_identity(cx, reducer, initial) {
            input = cx.b.pad(input, initial, windows.iter_mut().map(|it| std::mem::take(&mut it.padding)).collect())?;
        }
        let pooled = pool(cx, reducer, input, windows)?;
        with_initial(cx, reducer, pooled, initial)
    };
    izip!(reducers, &reduction.inputs, &reduction.initial).map(each).collect()
}

/// A window as long as its axis, which padding lets slide in from one end, is a running total.
fn pool(cx: &mut Importer<'_>, reducer: Reducer, x: Id, windows: Vec<Window>) -> Result<Id> {
    if let Ok((axis, &window)) = windows.iter().enumerate().filter(|(_, it)| **it != Window::UNIT).exactly_one() {
        let size = cx.b.shape(x)[axis];
        let running = |low, high| Window { size, padding: Padding { low, high, interior: 0 }, ..Window::UNIT };
        let (forwards, backwards) = (running(size as i64 - 1, 0), running(0, size as i64 - 1));
        if window == forwards || window == backwards {
            let reversed: &[usize] = if window == forwards { &[] } else { &[axis] };
            let x = cx.b.reverse(x, reversed)?;
            let totals = cx.b.push(Op::Cumulative { reducer, axis }, &[x])?;
            return cx.b.reverse(totals, reversed);
        }
    }
    cx.b.push(Op::ReduceWindow { reducer, windows }, &[x])
}

fn select_and_scatter<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Id> {
    let [x, source, initial] = site.operands()?;
    let (windows, positions) = pooling(cx, site, x)?;
    let (expected, found) = (TensorType::new(cx.b.dtype(x), &positions), cx.b.ty(source));
    ensure!(*found == expected, "the source must be {expected}, not {found}");
    let (select, scatter) = (Combiner::read(cx, site, 0)?, Combiner::read(cx, site, 1)?);
    let (source, initial) = (scatter.promote(cx, &[source])?[0], scatter.promote(cx, &[initial])?[0]);
    let Some(reducer) = scatter.reducer(0) else {
        bail!("`select_and_scatter` is supported only where it adds, multiplies, or takes a maximum or minimum");
    };
    let shape = cx.b.shape(x);
    if positions.contains(&0) {
        return cx.b.broadcast_to(initial, &shape);
    }
    let (steps, dtype) = numbering(&windows, &shape)?;
    let taps = selected_taps(cx, &select, x, &windows, &positions, (&steps, dtype))?;
    let identity = Tensor::scalar(cx.b.dtype(source), reducer.identity(cx.b.dtype(source)));
    let identity = cx.b.push(Op::Constant(identity), &[])?;
    let each = |setting: fn(&Window) -> Value| Value::list(windows.iter().map(setting).collect());
    let settings = [
        Value::String(reducer.to_string().into()),
        Value::list(steps.into_iter().map(Value::Integer).collect())?,
        Value::list(shape.iter().copied().map(integer).collect())?,
        each(|window| integer(window.size))?,
        each(|window| integer(window.stride))?,
        each(|window| Value::Integer(window.padding.low))?,
    ];
    let scattered = formula(cx, "unpool", &[source, taps, identity], &settings)?;
    with_initial(cx, reducer, scattered, initial)
}

/// What a step along each axis adds to a number that tells apart all the elements under the windows, padding included,
/// and a type that holds those numbers. An axis that is not pooled adds nothing.
fn numbering(windows: &[Window], shape: &[usize]) -> Result<(Vec<i64>, DType)> {
    let (mut steps, mut count) = (vec![0; shape.len()], 1_i64);
    for (axis, window) in windows.iter().enumerate().rev().filter(|(_, window)| **window != Window::UNIT) {
        let Padding { low, high, .. } = window.padding;
        let extent = (shape[axis] as i64).saturating_add(low.max(0)).saturating_add(high.max(0));
        (steps[axis], count) = (count, count.saturating_mul(extent));
    }
    ensure!(count < i64::MAX, "the padded operand has too many elements");
    Ok((steps, if count <= i32::MAX.into() { DType::I32 } else { DType::I64 }))
}

/// For each window, the tap that is selected, as its position times `steps`. Padding is selected only if all else is.
fn selected_taps(
    cx: &mut Importer<'_>,
    select: &Combiner,
    x: Id,
    windows: &[Window],
    positions: &[usize],
    (steps, dtype): (&[i64], DType),
) -> Result<Id> {
    let (count, limit) = (windows.iter().fold(1_usize, |n, it| n.saturating_mul(it.size)), limits::SELECTION_WINDOW);
    ensure!(count <= limit, "a window of {count} elements exceeds the limit of {limit}");
    let padding = windows.iter().map(|window| window.padding).collect_vec();
    let is_padded = padding.iter().any(|&axis| axis != Padding::default());
    let (zero, no, yes) = (cx.b.scalar(0, cx.b.dtype(x))?, cx.b.scalar(0, DType::Bool)?, cx.b.scalar(1, DType::Bool)?);
    let nowhere = cx.b.broadcast_to(no, &cx.b.shape(x))?;
    let (padded, is_padding) = (cx.b.pad(x, zero, padding.clone())?, cx.b.pad(nowhere, yes, padding)?);

    let mut selected: Option<[Id; 3]> = None;
    for tap in windows.iter().map(|window| 0..window.size).multi_cartesian_product() {
        let number = cx.b.scalar(izip!(&tap, steps).map(|(&at, step)| at as i64 * step).sum::<i64>(), dtype)?;
        let range = |(start, window, &count): (usize, &Window, &usize)| SliceRange {
            start,
            end: start + (count - 1) * window.stride + 1,
            step: window.stride,
        };
        let ranges = izip!(tap, windows, positions).map(range).collect_vec();
        let mut next = [cx.b.slice(padded, ranges.clone())?, number, cx.b.slice(is_padding, ranges)?];
        if let Some(old) = selected {
            let [mut keeps] = select.apply(cx, &[old[0], next[0]])?[..] else { bail!("`select` must give one value") };
            if is_padded {
                let is_real = cx.b.map(ScalarOp::Unary(UnaryOp::Not), &[old[2]])?;
                keeps = cx.b.binary(BinaryOp::And, keeps, is_real)?;
                keeps = cx.b.binary(BinaryOp::Or, keeps, next[2])?;
            }
            for (old, next) in old.into_iter().zip(&mut next) {
                *next = cx.b.select(keeps, old, *next)?;
            }
        }
        selected = Some(next);
    }
    cx.b.broadcast_to(selected.expect("a window has a tap")[1], positions)
}
