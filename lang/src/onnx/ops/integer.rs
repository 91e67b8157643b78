//! Products of quantised tensors, whose operands stay as narrow as they are stored.
//!
//! Subtracting a zero point first would widen an operand, so the sum of `k` terms is corrected afterwards:
//!
//! ```text
//! Σ (a - za)(b - zb) = Σ ab - za (Σ b - k zb) - zb Σ a
//! ```
//!
//! Where `b` is a weight, the middle term is work on weights alone. No correction is a product, so the count of
//! multiply-accumulates is that of the file. This needs zero points and scales that do not vary along the sum; where
//! they do, or where the operands are wider than 8 bits, the `scaled_` functions give `None`.

use fusewright_graph::{BinaryOp, DType, Dims, Id, Padding, Reducer, Window};

use super::product::by_channel;
use super::quantised::Quantised;
use crate::Result;
use crate::build::{ConvOptions, ProductOptions};
use crate::onnx::context::Context;

/// The product of what two matrices stand for, in `f32`. The bias is in units of their scales' product.
pub fn scaled_matmul(cx: &mut Context<'_>, a: Quantised, b: Quantised, bias: Option<Id>) -> Result<Option<Id>> {
    let (left, right) = (cx.builder.rank(a.values), cx.builder.rank(b.values));
    let [scale, other] = [a.scale, b.scale].map(|scale| cx.builder.rank(scale));
    let is_aligned = (left > 1 && right > 1) || scale + other == 0;
    if !are_narrow(cx, a, b)
        || !is_aligned
        || a.varies(cx, left.saturating_sub(1))
        || b.varies(cx, right.saturating_sub(2))
    {
        return Ok(None);
    }
    let total = matmul(cx, a, b)?;
    rescale(cx, total, bias, [a.scale, b.scale]).map(Some)
}

/// As [`scaled_matmul`], for a convolution.
pub fn scaled_conv(
    cx: &mut Context<'_>,
    x: Quantised,
    filter: Quantised,
    bias: Option<Id>,
    options: ConvOptions,
) -> Result<Option<Id>> {
    if !are_narrow(cx, x, filter) || !is_by_channel(cx, x, filter, 0) {
        return Ok(None);
    }
    let total = conv(cx, x, filter, options)?;
    let (scale, bias) = (by_channel(cx, filter.scale, total)?, bias.map(|bias| by_channel(cx, bias, total)));
    rescale(cx, total, bias.transpose()?, [x.scale, scale]).map(Some)
}

/// A zero point would need a correction for each pixel, since the number of terms differs between them.
pub fn scaled_conv_transpose(
    cx: &mut Context<'_>,
    x: Quantised,
    filter: Quantised,
    mut options: ConvOptions,
) -> Result<Option<Id>> {
    let is_centred = x.zero.is_none() && filter.zero.is_none();
    let has_all_scales = options.groups == 1 || !filter.varies(cx, 1);
    if !are_narrow(cx, x, filter) || !is_by_channel(cx, x, filter, 1) || !is_centred || !has_all_scales {
        return Ok(None);
    }
    options.product = widening(cx, x);
    let total = cx.builder.conv_transpose(x.values, filter.values, options)?;
    let scale = by_channel(cx, filter.scale, total)?;
    rescale(cx, total, None, [x.scale, scale]).map(Some)
}

/// The product of two matrices less their zero points, which must not vary along the sum.
pub fn matmul(cx: &mut Context<'_>, a: Quantised, b: Quantised) -> Result<Id> {
    let mut total = cx.builder.matmul(a.values, b.values, widening(cx, a))?;
    let (left, right) = (cx.builder.rank(a.values), cx.builder.rank(b.values));
    // A vector gives the result no axis, so the other operand's sums need none either.
    let keeps_axis = left > 1 && right > 1;
    if let Some(zero) = a.zero {
        let columns = centred_sum(cx, b, &[right.saturating_sub(2)], keeps_axis)?;
        total = less_product(cx, total, zero, columns)?;
    }
    if let Some(zero) = b.zero {
        let rows = sum(cx, a.values, &[left - 1], keeps_axis)?;
        total = less_product(cx, total, zero, rows)?;
    }
    Ok(total)
}

/// As [`matmul`]. The input has one zero point, and is padded with it, so that every sum has as many terms.
pub fn conv(cx: &mut Context<'_>, x: Quantised, filter: Quantised, mut options: ConvOptions) -> Result<Id> {
    let mut input = x.values;
    if let Some(zero) = x.zero {
        let spatial = options.windows.iter_mut().map(|window| std::mem::take(&mut window.padding));
        input = cx.builder.pad(input, zero, [Padding::default(); 2].into_iter().chain(spatial).collect())?;
    }
    options.product = widening(cx, x);
    let mut total = cx.builder.conv(input, filter.values, options.clone())?;
    if let Some(zero) = x.zero {
        let taps = centred_sum(cx, filter, &(1..cx.builder.rank(input)).collect::<Dims>(), true)?;
        let taps = by_channel(cx, taps, total)?;
        total = less_product(cx, total, zero, taps)?;
    }
    if let Some(zero) = filter.zero {
        let (zero, covered) =
            (by_channel(cx, zero, total)?, window_sums(cx, input, total, &options.windows, options.groups)?);
        total = less_product(cx, total, zero, covered)?;
    }
    Ok(total)
}

/// Whether the input is quantised as a whole, and the filter at most along this one axis.
pub fn is_by_channel(cx: &Context<'_>, x: Quantised, filter: Quantised, channels: usize) -> bool {
    (0..cx.builder.rank(x.values)).all(|axis| !x.varies(cx, axis) && (axis == channels || !filter.varies(cx, axis)))
}

/// Both are integers of at most 8 bits, whose sums fit in 32, or both are of one such float type.
fn are_narrow(cx: &Context<'_>, a: Quantised, b: Quantised) -> bool {
    let (left, right) = (cx.builder.dtype(a.values), cx.builder.dtype(b.values));
    let are_alike = (left.is_integer() && right.is_integer()) || (left.is_float() && left == right);
    are_alike && left.bits().max(right.bits()) <= 8
}

fn widening(cx: &Context<'_>, operand: Quantised) -> ProductOptions {
    ProductOptions { dtype: Some(total_dtype(cx, operand.values)), ..ProductOptions::default() }
}

fn total_dtype(cx: &Context<'_>, x: Id) -> DType {
    if cx.builder.dtype(x).is_float() { DType::F32 } else { DType::I32 }
}

/// For each element of a convolution's result, the sum of the input under its window.
fn window_sums(cx: &mut Context<'_>, input: Id, result: Id, windows: &[Window], groups: usize) -> Result<Id> {
    let (from, to) = (cx.builder.shape(input), cx.builder.shape(result));
    let grouped = |shape: &[usize]| [&[shape[0], groups, shape[1] / groups], &shape[2..]].concat();
    let input = cx.builder.reshape(input, &grouped(&from))?;
    let by_group = sum(cx, input, &[2], true)?;
    let covered = cx.builder.pool(Reducer::Sum, by_group, windows, false)?;
    let covered = cx.builder.broadcast_to(covered, &grouped(&to))?;
    cx.builder.reshape(covered, &to)
}

fn sum(cx: &mut Context<'_>, x: Id, axes: &[usize], keep_axes: bool) -> Result<Id> {
    let wide = cx.builder.convert(x, total_dtype(cx, x))?;
    cx.builder.reduce(Reducer::Sum, wide, axes, keep_axes)
}

fn centred_sum(cx: &mut Context<'_>, x: Quantised, axes: &[usize], keep_axes: bool) -> Result<Id> {
    let total = sum(cx, x.values, axes, keep_axes)?;
    let Some(zero) = x.zero else { return Ok(total) };
    let terms: usize = axes.iter().map(|&axis| cx.builder.ty(x.values).shape[axis]).product();
    let terms = cx.builder.scalar(terms as i64, cx.builder.dtype(total))?;
    less_product(cx, total, zero, terms)
}

/// `total - zero * factor`.
fn less_product(cx: &mut Context<'_>, total: Id, zero: Id, factor: Id) -> Result<Id> {
    let zero = cx.builder.convert(zero, cx.builder.dtype(total))?;
    let product = cx.builder.binary(BinaryOp::Mul, zero, factor)?;
    cx.builder.binary(BinaryOp::Sub, total, product)
}

fn rescale(cx: &mut Context<'_>, total: Id, bias: Option<Id>, [left, right]: [Id; 2]) -> Result<Id> {
    let total = bias.map_or(Ok(total), |bias| cx.builder.binary(BinaryOp::Add, total, bias))?;
    let (left, right) = (cx.builder.convert(left, DType::F32)?, cx.builder.convert(right, DType::F32)?);
    let (total, scale) = (cx.builder.convert(total, DType::F32)?, cx.builder.binary(BinaryOp::Mul, left, right)?);
    cx.builder.binary(BinaryOp::Mul, total, scale)
}
