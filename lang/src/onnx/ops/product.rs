//! Matrix products and convolutions. One whose operands are both dequantised multiplies what they were made from.

use fusewright_graph::{BinaryOp, Id};

use super::quantised::{self, Quantised};
use super::{Table, integer, window};
use crate::Result;
use crate::build::{ConvOptions, ProductOptions};
use crate::diagnostic::{bail, ensure};
use crate::onnx::context::Context;

pub const OPS: Table = &[
    ("MatMul", matmul),
    ("Gemm", gemm),
    ("Einsum", |cx| cx.builder.einsum(cx.string_or("equation", "")?, &cx.variadic()?, keeping_type(cx)?)),
    ("Conv", |cx| conv(cx, false)),
    ("ConvTranspose", |cx| conv(cx, true)),
];

/// A convolution as the node's attributes describe it.
pub fn conv_options(cx: &Context<'_>, x: Id, filter: Id, is_transposed: bool) -> Result<ConvOptions> {
    let ty = cx.builder.ty(filter);
    let Some(sizes) = ty.shape.get(2..) else { bail!("a filter has at least 2 axes, unlike {ty}") };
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

fn keeping_type(cx: &Context<'_>) -> Result<ProductOptions> {
    Ok(ProductOptions { dtype: Some(cx.builder.dtype(cx.input(0)?)), ..ProductOptions::default() })
}

fn matmul(cx: &mut Context<'_>) -> Result<Id> {
    let [a, b] = cx.inputs()?;
    let narrow = narrow_product(cx, |cx, [a, b]| integer::scaled_matmul(cx, a, b, None))?;
    narrow.map_or_else(|| cx.builder.matmul(a, b, keeping_type(cx)?), Ok)
}

fn gemm(cx: &mut Context<'_>) -> Result<Id> {
    let [a, b] = cx.inputs()?;
    let (left, right) = (cx.builder.ty(a), cx.builder.ty(b));
    let (rank, takes_any_rank) = (left.rank(), cx.node.opset >= 29);
    let fits = right.rank() == 2 && (rank == 2 || rank > 0 && takes_any_rank);
    ensure!(fits, "cannot multiply {left} by {right}: each must have 2 axes");
    let (left, result) = if cx.flag_or("transA", false)? && rank > 1 { ("...km", "...mn") } else { ("...k", "...n") };
    let right = if cx.flag_or("transB", false)? { "nk" } else { "kn" };
    let narrow = narrow_product(cx, |cx, operands| {
        if rank != 2 {
            return Ok(None);
        }
        let [a, b] = oriented(cx, operands)?;
        integer::scaled_matmul(cx, a, b, None)
    })?;
    let equation = format!("{left},{right}->{result}");
    let product = narrow.map_or_else(|| cx.builder.einsum(&equation, &[a, b], keeping_type(cx)?), Ok)?;
    let product = scaled(cx, product, "alpha")?;
    let Some(bias) = cx.optional(2).filter(|_| cx.float("beta") != Ok(Some(0.0))) else { return Ok(product) };
    let bias = scaled(cx, bias, "beta")?;
    let bias = cx.builder.broadcast_to(bias, &cx.builder.shape(product))?;
    cx.builder.binary(BinaryOp::Add, product, bias)
}

fn conv(cx: &mut Context<'_>, is_transposed: bool) -> Result<Id> {
    let [x, filter] = cx.inputs()?;
    let options = conv_options(cx, x, filter, is_transposed)?;
    let narrow = narrow_product(cx, |cx, [x, filter]| match is_transposed {
        true => integer::scaled_conv_transpose(cx, x, filter, options.clone()),
        false => integer::scaled_conv(cx, x, filter, None, options.clone()),
    })?;
    let y = match narrow {
        Some(y) => y,
        None if is_transposed => cx.builder.conv_transpose(x, filter, options)?,
        None => cx.builder.conv(x, filter, options)?,
    };
    let Some(bias) = cx.optional(2) else { return Ok(y) };
    let bias = by_channel(cx, bias, y)?;
    cx.builder.binary(BinaryOp::Add, y, bias)
}

/// The product of the node's first two inputs, if both were dequantised and their scales can wait until after it.
fn narrow_product(
    cx: &mut Context<'_>,
    multiply: impl FnOnce(&mut Context<'_>, [Quantised; 2]) -> Result<Option<Id>>,
) -> Result<Option<Id>> {
    let [a, b] = cx.inputs()?;
    let (Some(left), Some(right)) = (quantised::origin(cx, a)?, quantised::origin(cx, b)?) else { return Ok(None) };
    let dtype = cx.builder.dtype(a);
    let Some(product) = multiply(cx, [left, right])? else {
        cx.builder.warn(&format!("its operands' quantisation allows no 8-bit product, so it multiplies in {dtype}"));
        return Ok(None);
    };
    cx.builder.convert(product, dtype).map(Some)
}
