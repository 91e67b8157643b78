//! Pools, and the attributes that they share with convolutions.

use fusewright_graph::{BinaryOp, Dims, Id, Op, Padding, Reducer, Window, limits};
use itertools::{Itertools, izip};

use super::Table;
use crate::Result;
use crate::build::Builder;
use crate::diagnostic::{bail, ensure};
use crate::onnx::context::{Context, required};
use crate::onnx::tensor;

pub const OPS: Table = &[("MaxPool", |cx| pool(cx, Reducer::Max, cx.input(0)?)), ("AveragePool", average_pool)];

/// Windows of these sizes over the axes of `x` after its channels.
pub fn windows(cx: &Context<'_>, x: Id, sizes: &[usize]) -> Result<Vec<Window>> {
    let (mut windows, shape) = (explicit_windows(cx, x, sizes)?, cx.builder.shape(x));
    if let Some(is_upper) = same_padding(cx)? {
        for (window, &extent) in windows.iter_mut().zip(&shape[2..]) {
            let Padding { low, high, .. } = Builder::same_padding(window, extent);
            window.padding = halves(low + high, is_upper);
        }
    }
    Ok(windows)
}

/// The windows of the convolution that a `ConvTranspose` of `x` is the transpose of.
pub fn transposed_windows(cx: &Context<'_>, x: Id, sizes: &[usize]) -> Result<Vec<Window>> {
    let (mut windows, shape) = (explicit_windows(cx, x, sizes)?, cx.builder.shape(x));
    let (same, extras) = (same_padding(cx)?, each(cx, "output_padding", sizes.len(), 0)?);
    let asked = cx.has("output_shape").then(|| each(cx, "output_shape", sizes.len(), 0)).transpose()?;
    for (axis, (window, &extent, extra)) in izip!(&mut windows, &shape[2..], extras).enumerate() {
        let [extent, size, stride, dilation] = [extent, window.size, window.stride, window.dilation].map(|n| n as i128);
        if let Some(wanted) = asked.as_ref().map(|asked| asked[axis].into()).or(same.map(|_| extent * stride)) {
            let total = stride * (extent - 1) + i128::from(extra) + (size - 1) * dilation + 1 - wanted;
            let Ok(total) = i32::try_from(total) else { bail!("the padding exceeds the limit of 2^31 elements") };
            window.padding = halves(total.max(0).into(), same == Some(true));
            window.padding.high += i64::from(total.min(0));
        }
        window.padding.high -= extra;
    }
    Ok(windows)
}

/// Pools `x` as the node's attributes say.
pub fn pool(cx: &mut Context<'_>, reducer: Reducer, x: Id) -> Result<Id> {
    let windows = pool_windows(cx, x)?;
    cx.builder.pool(reducer, x, &windows, cx.flag_or("ceil_mode", false)?)
}

fn pool_windows(cx: &Context<'_>, x: Id) -> Result<Vec<Window>> {
    windows(cx, x, &tensor::shape(required("kernel_shape", cx.ints("kernel_shape")?)?)?)
}

fn average_pool(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let dtype = cx.builder.dtype(x);
    let wide = cx.builder.convert(x, dtype.accumulator())?;
    let total = pool(cx, Reducer::Sum, wide)?;
    let count = counted_taps(cx, wide, total)?;
    let mean = cx.builder.binary(BinaryOp::Div, total, count)?;
    cx.builder.convert(mean, dtype)
}

/// The divisor of each total. What `ceil_mode` adds to the padding never counts.
fn counted_taps(cx: &mut Context<'_>, x: Id, total: Id) -> Result<Id> {
    let Op::ReduceWindow { windows, .. } = &cx.builder.graph[total].op else { unreachable!("a pool is one op") };
    let (mut windows, mut pixels) = (windows[2..].to_vec(), Dims::from_slice(&cx.builder.ty(x).shape[2..]));
    if cx.flag_or("count_include_pad", false)? {
        for (window, extent, counted) in izip!(&mut windows, &mut pixels, pool_windows(cx, x)?) {
            *extent = counted.padding.apply(*extent).max(0) as usize;
            window.padding = Padding { high: window.padding.high - counted.padding.high, ..Padding::default() };
            // Without a dilation PyTorch settles the question, and ONNX Runtime follows it.
            ensure!(
                window.padding.high == 0 || window.dilation == 1,
                "runtimes disagree on the divisor of a dilated window that overhangs its padding";
                help: "clear `ceil_mode` or `count_include_pad`"
            );
        }
    }
    let dtype = cx.builder.dtype(x);
    if windows.iter().all(|window| window.padding == Padding::default()) {
        return cx.number(windows.iter().map(|window| window.size as f64).product(), dtype);
    }
    let one = cx.number(1.0, dtype)?;
    let ones = cx.builder.broadcast_to(one, &pixels)?;
    cx.builder.pool(Reducer::Sum, ones, &windows, false)
}

fn explicit_windows(cx: &Context<'_>, x: Id, sizes: &[usize]) -> Result<Vec<Window>> {
    let (count, ty) = (sizes.len(), cx.builder.ty(x));
    ensure!(ty.rank() == count + 2, "a window of {sizes:?} needs an input of {} axes, not {ty}", count + 2);
    let are_small = sizes.iter().all(|&size| size <= limits::ELEMENTS);
    ensure!(are_small, "a window of {sizes:?} exceeds the limit of 2^{}", limits::ELEMENTS.ilog2());
    let strides = tensor::shape(&each(cx, "strides", count, 1)?)?;
    let dilations = tensor::shape(&each(cx, "dilations", count, 1)?)?;
    let mut pads = each(cx, "pads", 2 * count, 0)?;
    if cx.string_or("auto_pad", "NOTSET")? == "VALID" {
        pads.fill(0);
    }
    let windows =
        izip!(sizes, strides, dilations, &pads, &pads[count..]).map(|(&size, stride, dilation, &low, &high)| Window {
            size,
            stride,
            dilation,
            padding: Padding { low, high, interior: 0 },
        });
    Ok(windows.collect_vec())
}

/// An attribute of `count` integers, each small enough for 64-bit arithmetic.
fn each(cx: &Context<'_>, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    let values = cx.ints(name)?.filter(|values| !values.is_empty()).map_or(vec![default; count], <[i64]>::to_vec);
    ensure!(values.len() == count, "`{name}` must have {count} values, unlike {values:?}");
    let are_small = values.iter().all(|value| value.unsigned_abs() <= limits::ELEMENTS as u64);
    ensure!(are_small, "`{name}` exceeds the limit of 2^{}", limits::ELEMENTS.ilog2());
    Ok(values)
}

/// If `auto_pad` asks to keep the extents, whether an odd element of padding goes at the end.
fn same_padding(cx: &Context<'_>) -> Result<Option<bool>> {
    match cx.string_or("auto_pad", "NOTSET")? {
        "SAME_UPPER" => Ok(Some(true)),
        "SAME_LOWER" => Ok(Some(false)),
        "NOTSET" | "VALID" | "" => Ok(None),
        other => bail!("`auto_pad` must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not `{other}`"),
    }
}

fn halves(total: i64, is_upper: bool) -> Padding {
    let low = if is_upper { total / 2 } else { total - total / 2 };
    Padding { low, high: total - low, interior: 0 }
}
