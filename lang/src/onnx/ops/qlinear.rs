//! Ops that take quantised tensors with their scales and zero points: ONNX's own, and those of ONNX Runtime.

use fusewright_graph::{BinaryOp, DType, Id};
use itertools::Itertools;

use super::quantised::{self, Quantised};
use super::{Table, integer, lower_as, product};
use crate::diagnostic::ensure;
use crate::onnx::context::Context;
use crate::{Diagnostic, Result};

pub const OPS: Table = &[
    ("MatMulInteger", matmul_integer),
    ("ConvInteger", conv_integer),
    ("QLinearMatMul", qlinear_matmul),
    ("QLinearConv", qlinear_conv),
    ("com.microsoft.QGemm", qgemm),
    ("com.microsoft.MatMulIntegerToFloat", |cx| {
        let (a, b) = (Quantised::inputs(cx, [0, 2, 4], ROWS)?, Quantised::inputs(cx, [1, 3, 5], COLUMNS)?);
        biased_matmul(cx, a, b, cx.optional(6))
    }),
    ("com.microsoft.DynamicQuantizeMatMul", |cx| {
        let (a, b) = (quantised::dynamic(cx, cx.input(0)?)?, Quantised::inputs(cx, [1, 2, 3], COLUMNS)?);
        biased_matmul(cx, a, b, cx.optional(4))
    }),
    ("com.microsoft.QLinearAdd", |cx| in_floats(cx, "Add", &[0, 3], 6)),
    ("com.microsoft.QLinearMul", |cx| in_floats(cx, "Mul", &[0, 3], 6)),
    ("com.microsoft.QLinearSigmoid", |cx| in_floats(cx, "Sigmoid", &[0], 3)),
    ("com.microsoft.QLinearLeakyRelu", |cx| in_floats(cx, "LeakyRelu", &[0], 3)),
    ("com.microsoft.QLinearAveragePool", |cx| in_floats(cx, "AveragePool", &[0], 3)),
    ("com.microsoft.QLinearGlobalAveragePool", |cx| in_floats(cx, "GlobalAveragePool", &[0], 3)),
    ("com.microsoft.QLinearConcat", |cx| {
        in_floats(cx, "Concat", &(2..cx.node.inputs.len().max(3)).step_by(3).collect_vec(), 0)
    }),
    ("com.microsoft.QLinearSoftmax", |cx| {
        cx.node.opset = cx.int_or("opset", cx.node.opset)?;
        in_floats(cx, "Softmax", &[0], 3)
    }),
    ("com.microsoft.QLinearWhere", |cx| {
        let (then, otherwise) = (dequantised(cx, 1)?, dequantised(cx, 4)?);
        let chosen = cx.builder.select(cx.input(0)?, then, otherwise)?;
        requantised(cx, chosen, 7, 1)
    }),
];

/// The axes along which a left and a right matrix may have a scale for each position.
const ROWS: i64 = -2;
const COLUMNS: i64 = -1;

fn matmul_integer(cx: &mut Context<'_>) -> Result<Id> {
    let (a, b) = (unscaled(cx, 0, ROWS)?, unscaled(cx, 1, COLUMNS)?);
    let (left, right) = (cx.builder.rank(a.values), cx.builder.rank(b.values));
    let is_uniform = !a.varies(cx, left.saturating_sub(1)) && !b.varies(cx, right.saturating_sub(2));
    supported(is_uniform.then(|| integer::matmul(cx, a, b)).transpose()?)
}

fn conv_integer(cx: &mut Context<'_>) -> Result<Id> {
    let (x, filter) = (unscaled(cx, 0, 1)?, unscaled(cx, 1, 0)?);
    let options = product::conv_options(cx, x.values, filter.values, false)?;
    supported(integer::is_by_channel(cx, x, filter, 0).then(|| integer::conv(cx, x, filter, options)).transpose()?)
}

fn qlinear_matmul(cx: &mut Context<'_>) -> Result<Id> {
    let (a, b) = (Quantised::inputs(cx, [0, 1, 2], ROWS)?, Quantised::inputs(cx, [3, 4, 5], COLUMNS)?);
    let real = biased_matmul(cx, a, b, None)?;
    requantised(cx, real, 6, 0)
}

fn qlinear_conv(cx: &mut Context<'_>) -> Result<Id> {
    let (x, filter) = (Quantised::inputs(cx, [0, 1, 2], 1)?, Quantised::inputs(cx, [3, 4, 5], 0)?);
    let options = product::conv_options(cx, x.values, filter.values, false)?;
    let real = supported(integer::scaled_conv(cx, x, filter, cx.optional(8), options)?)?;
    requantised(cx, real, 6, 0)
}

/// Without a scale for its result, that stays a float.
fn qgemm(cx: &mut Context<'_>) -> Result<Id> {
    let columns = if cx.flag_or("transB", false)? { 0 } else { 1 };
    let operands = [Quantised::inputs(cx, [0, 1, 2], ROWS)?, Quantised::inputs(cx, [3, 4, 5], columns)?];
    let [a, b] = product::oriented(cx, operands)?;
    let real = supported(integer::scaled_matmul(cx, a, b, cx.optional(6))?)?;
    let real = product::scaled(cx, real, "alpha")?;
    if cx.optional(7).is_some() { requantised(cx, real, 7, 0) } else { Ok(real) }
}

/// The bias is a float.
fn biased_matmul(cx: &mut Context<'_>, a: Quantised, b: Quantised, bias: Option<Id>) -> Result<Id> {
    let real = supported(integer::scaled_matmul(cx, a, b, None)?)?;
    bias.map_or(Ok(real), |bias| cx.builder.binary(BinaryOp::Add, real, bias))
}

/// Applies a float op between dequantising the inputs at these positions and quantising by the `scale` at that one.
fn in_floats(cx: &mut Context<'_>, op: &str, positions: &[usize], scale: usize) -> Result<Id> {
    ensure!(!cx.flag_or("channels_last", false)?, "`channels_last` is not supported");
    let inputs: Vec<_> = positions.iter().map(|&position| dequantised(cx, position)).try_collect()?;
    let real = lower_as(cx, op, &inputs)?;
    requantised(cx, real, scale, positions[0])
}

/// The input at this position, which its scale and its zero point follow.
fn dequantised(cx: &mut Context<'_>, position: usize) -> Result<Id> {
    Quantised::inputs(cx, [position, position + 1, position + 2], 1)?.dequantise(cx, None)
}

/// Quantises by the scale at this position and the zero point after it, to its type or else to that of input `like`.
fn requantised(cx: &mut Context<'_>, real: Id, scale: usize, like: usize) -> Result<Id> {
    let zero = cx.optional(scale + 1);
    let dtype = cx.builder.dtype(zero.map_or_else(|| cx.input(like), Ok)?);
    let scale = cx.builder.convert(cx.input(scale)?, cx.builder.dtype(real))?;
    Quantised::new(cx, real, scale, zero, ROWS)?.quantise(cx, dtype)
}

/// An operand of an integer op, whose zero point is two inputs later.
fn unscaled(cx: &mut Context<'_>, position: usize, axis: i64) -> Result<Quantised> {
    let one = cx.number(1.0, DType::F32)?;
    Quantised::new(cx, cx.input(position)?, one, cx.optional(position + 2), axis)
}

fn supported(product: Option<Id>) -> Result<Id> {
    let rule = "the operands must have at most 8 bits, with scales and zero points that do not vary along the sum";
    product.ok_or_else(|| Diagnostic::new(rule))
}
