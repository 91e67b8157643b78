//! Matrix products and convolutions. One whose operands are both dequantised multiplies what they were made from.

use fusewright_graph::{BinaryOp, DType, Id};
use itertools::Itertools;

use super::quantised::{self, Quantised};
use super::{Table, integer, window};
use crate::Result;
use crate::build::{ConvOptions, ProductOptions};
use crate::diagnostic::{bail, ensure};
use crate::onnx::context::Context;

pub const OPS: Table = &[
    ("MatMul", matmul),
    ("Gemm", gemm),
    ("Einsum", einsum),
    ("Conv", |cx| conv(cx, false)),
    ("ConvTranspose", |cx| conv(cx, true)),
];

/// A convolution as the node's attributes describe it.
pub fn conv_options(cx: &Context<'_>, x: Id, filter: Id, is_transposed: bool) -> Result<ConvOptions> {
    let ty = cx.builder.ty(filter);
    let Some(sizes) = ty.shape.get(2..) else { bail!("a filter has at least 2 axes, unlike {ty}") };
    let is_as_stated = cx
        .ints("kernel_shape")?
        .is_none_or(|it| it.is_empty() || it.iter().map(|&size| size as usize).eq(sizes.iter().copied()));
    ensure!(is_as_stated, "`kernel_shape` is not the shape of the filter {ty}");
    let windows =
        if is_transposed { window::transposed_windows(cx, x, sizes)? } else { window::windows(cx, x, sizes)? };
    let groups = cx.int_or("group", 1)?.max(0) as usize;
    Ok(ConvOptions { windows, groups, product: ProductOptions::default() })
}

/// Lines a value for each channel up with the second axis of `x`.
pub fn by_channel(cx: &mut Context<'_>, values: Id, x: Id) -> Result<Id> {
    let (ty, shape) = (cx.builder.ty(values), cx.builder.shape(x));
    if ty.elements() == 1 {
        return cx.builder.reshape(values, &[]);
    }
    ensure!(ty.elements() == shape[1], "{ty} does not have a value for each channel of {}", cx.builder.ty(x));
    let aligned: Vec<_> = (1..shape.len()).map(|axis| if axis == 1 { shape[1] } else { 1 }).collect();
    cx.builder.reshape(values, &aligned)
}

/// `x` times the attribute of this name, which is 1 by default.
pub fn scaled(cx: &mut Context<'_>, x: Id, attribute: &str) -> Result<Id> {
    let (factor, dtype) = (cx.float_or(attribute, 1.0)?, cx.builder.dtype(x));
    if factor == 1.0 {
        return Ok(x);
    }
    ensure!(dtype.is_float() || factor.fract() == 0.0, "`{attribute}` is {factor}, which is not a value of {dtype}");
    let factor = cx.number(factor, dtype)?;
    cx.builder.binary(BinaryOp::Mul, x, factor)
}

/// The matrices of a `Gemm`, transposed as its attributes say.
pub fn oriented(cx: &mut Context<'_>, [a, b]: [Quantised; 2]) -> Result<[Quantised; 2]> {
    let a = if cx.flag_or("transA", false)? { a.transposed(cx, &[1, 0])? } else { a };
    let b = if cx.flag_or("transB", false)? { b.transposed(cx, &[1, 0])? } else { b };
    Ok([a, b])
}

fn summing_in(dtype: DType) -> ProductOptions {
    ProductOptions { dtype: Some(dtype), ..ProductOptions::default() }
}

/// The type of a product's sums: floats that a scale or a bias follows are not rounded until after it.
fn sum_type(dtype: DType, is_followed: bool) -> DType {
    if is_followed && dtype.is_float() { dtype.accumulator() } else { dtype }
}

/// Only the result is rounded, so a chain of products multiplies in at least 32 bits.
fn einsum(cx: &mut Context<'_>) -> Result<Id> {
    let operands = cx.variadic()?;
    let (dtype, is_chain) = (cx.builder.dtype(operands[0]), operands.len() > 2);
    let wide = operands.iter().map(|&x| cx.builder.convert(x, sum_type(cx.builder.dtype(x), is_chain)));
    let wide: Vec<_> = wide.try_collect()?;
    let product = cx.builder.einsum(cx.string_or("equation", "")?, &wide, summing_in(sum_type(dtype, is_chain)))?;
    cx.builder.convert(product, dtype)
}

fn matmul(cx: &mut Context<'_>) -> Result<Id> {
    let [a, b] = cx.inputs()?;
    let dtype = cx.builder.dtype(a);
    let narrow = narrow_product(cx, dtype, |cx, [a, b]| integer::scaled_matmul(cx, a, b, None))?;
    narrow.map_or_else(|| cx.builder.matmul(a, b, summing_in(dtype)), Ok)
}

fn gemm(cx: &mut Context<'_>) -> Result<Id> {
    let [a, b] = cx.inputs()?;
    let (left, right) = (cx.builder.ty(a), cx.builder.ty(b));
    let (rank, takes_any_rank) = (left.rank(), cx.node.opset >= 29);
    let fits = right.rank() == 2 && (rank == 2 || rank > 0 && takes_any_rank);
    ensure!(fits, "cannot multiply {left} by {right}: each must have 2 axes");
    let (left, result) = if cx.flag_or("transA", false)? && rank > 1 { ("...km", "...mn") } else { ("...k", "...n") };
    let right = if cx.flag_or("transB", false)? { "nk" } else { "kn" };
    let (dtype, beta) = (cx.builder.dtype(a), cx.float_or("beta", 1.0)?);
    let bias = cx.optional(2).filter(|_| beta != 0.0);
    let wide = sum_type(dtype, bias.is_some() || cx.float_or("alpha", 1.0)? != 1.0);
    let narrow = narrow_product(cx, wide, |cx, operands| {
        if rank != 2 {
            return Ok(None);
        }
        let [a, b] = oriented(cx, operands)?;
        integer::scaled_matmul(cx, a, b, None)
    })?;
    let equation = format!("{left},{right}->{result}");
    let product = narrow.map_or_else(|| cx.builder.einsum(&equation, &[a, b], summing_in(wide)), Ok)?;
    let product = scaled(cx, product, "alpha")?;
    let Some(bias) = bias else { return cx.builder.convert(product, dtype) };
    let bias = cx.builder.convert(bias, sum_type(cx.builder.dtype(bias), true))?;
    let bias = scaled(cx, bias, "beta")?;
    let bias = cx.builder.broadcast_to(bias, &cx.builder.shape(product))?;
    let total = cx.builder.binary(BinaryOp::Add, product, bias)?;
    cx.builder.convert(total, dtype)
}

fn conv(cx: &mut Context<'_>, is_transposed: bool) -> Result<Id> {
    let [x, filter] = cx.inputs()?;
    let (dtype, bias) = (cx.builder.dtype(x), cx.optional(2));
    let wide = sum_type(dtype, bias.is_some());
    let options = ConvOptions { product: summing_in(wide), ..conv_options(cx, x, filter, is_transposed)? };
    let narrow = narrow_product(cx, wide, |cx, [x, filter]| match is_transposed {
        true => integer::scaled_conv_transpose(cx, x, filter, options.clone()),
        false => integer::scaled_conv(cx, x, filter, None, options.clone()),
    })?;
    let y = match narrow {
        Some(y) => y,
        None if is_transposed => cx.builder.conv_transpose(x, filter, options)?,
        None => cx.builder.conv(x, filter, options)?,
    };
    let Some(bias) = bias else { return Ok(y) };
    let bias = cx.builder.convert(bias, sum_type(cx.builder.dtype(bias), true))?;
    let bias = by_channel(cx, bias, y)?;
    let total = cx.builder.binary(BinaryOp::Add, y, bias)?;
    cx.builder.convert(total, dtype)
}

/// The product of the node's first two inputs, if both were dequantised and their scales can wait until after it.
fn narrow_product(
    cx: &mut Context<'_>,
    result: DType,
    multiply: impl FnOnce(&mut Context<'_>, [Quantised; 2]) -> Result<Option<Id>>,
) -> Result<Option<Id>> {
    let [a, b] = cx.inputs()?;
    let (Some(left), Some(right)) = (quantised::origin(cx, a)?, quantised::origin(cx, b)?) else { return Ok(None) };
    let dtype = cx.builder.dtype(a);
    let Some(product) = multiply(cx, [left, right])? else {
        cx.builder.warn(&format!("its operands' quantisation allows no 8-bit product, so it multiplies in {dtype}"));
        return Ok(None);
    };
    cx.builder.convert(product, result).map(Some)
}
