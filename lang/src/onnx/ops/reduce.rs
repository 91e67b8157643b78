//! Reductions, and the softmax and norms that are made of them.

use fusewright_graph::{DType, Dims, Id, ScalarOp, UnaryOp};

use super::Table;
use crate::Result;
use crate::diagnostic::ensure;
use crate::dsl::Value;
use crate::onnx::context::{Context, axis_list};

pub const OPS: Table = &[
    ("ReduceSum", |cx| reduce(cx, "sum", cx.input(0)?)),
    ("ReduceProd", |cx| reduce(cx, "prod", cx.input(0)?)),
    ("ReduceMax", |cx| reduce(cx, "max", cx.input(0)?)),
    ("ReduceMin", |cx| reduce(cx, "min", cx.input(0)?)),
    ("ReduceMean", |cx| reduce_floats(cx, "mean")),
    ("ReduceL2", |cx| reduce_floats(cx, "norm")),
    ("ReduceLogSumExp", |cx| reduce_floats(cx, "logsumexp")),
    ("ReduceL1", |cx| sum_of(cx, "abs")),
    ("ReduceSumSquare", |cx| sum_of(cx, "square")),
    ("ReduceLogSum", log_sum),
    ("GlobalAveragePool", |cx| over_pixels(cx, "mean")),
    ("GlobalMaxPool", |cx| over_pixels(cx, "max")),
    ("Softmax", |cx| softmax(cx, "softmax")),
    ("LogSoftmax", |cx| softmax(cx, "log_softmax")),
    ("LayerNormalization", layer_norm),
    ("BatchNormalization", batch_norm),
];

/// Reduces `x` along the node's axes, to the type of the node's input.
fn reduce(cx: &mut Context<'_>, function: &str, x: Id) -> Result<Id> {
    let reduced = along_axes(cx, function, x)?;
    cx.builder.convert(reduced, cx.builder.dtype(cx.input(0)?))
}

fn along_axes(cx: &mut Context<'_>, function: &str, x: Id) -> Result<Id> {
    let none_means_all = !cx.flag_or("noop_with_empty_axes", false)?;
    let axes: Dims = match cx.known_ints("axes", 1)?.unwrap_or_default() {
        none if none.is_empty() && none_means_all => (0..cx.builder.rank(x)).collect(),
        axes => cx.axes(x, &axes)?,
    };
    cx.call(function, &[Value::Tensor(x), axis_list(axes)?, Value::Bool(cx.flag_or("keepdims", true)?)])
}

fn log_sum(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let dtype = cx.builder.dtype(x);
    let terms = cx.builder.convert(x, if dtype.is_float() { dtype.accumulator() } else { DType::F64 })?;
    let sum = along_axes(cx, "sum", terms)?;
    let logarithm = cx.builder.map(ScalarOp::Unary(UnaryOp::Log), &[sum])?;
    cx.builder.convert(logarithm, dtype)
}

fn reduce_floats(cx: &mut Context<'_>, function: &str) -> Result<Id> {
    let x = cx.input(0)?;
    let x = if cx.builder.dtype(x).is_float() { x } else { cx.builder.convert(x, DType::F64)? };
    reduce(cx, function, x)
}

fn sum_of(cx: &mut Context<'_>, function: &str) -> Result<Id> {
    let x = cx.input(0)?;
    let wide = cx.builder.convert(x, cx.builder.dtype(x).accumulator())?;
    let terms = cx.call(function, &[Value::Tensor(wide)])?;
    reduce(cx, "sum", terms)
}

fn over_pixels(cx: &mut Context<'_>, function: &str) -> Result<Id> {
    let x = cx.input(0)?;
    cx.call(function, &[Value::Tensor(x), axis_list(2..cx.builder.rank(x))?, Value::Bool(true)])
}

/// Before opset 13 it spans every axis from `axis` on.
fn softmax(cx: &mut Context<'_>, function: &str) -> Result<Id> {
    let x = cx.input(0)?;
    let axes = match cx.node.opset {
        13.. => axis_list([cx.axis_or(x, -1)?]),
        _ => axis_list(cx.axis_or(x, 1)?..cx.builder.rank(x)),
    };
    cx.call(function, &[Value::Tensor(x), axes?])
}

fn layer_norm(cx: &mut Context<'_>) -> Result<Id> {
    let [x, scale] = cx.inputs()?;
    let (axes, epsilon) = (axis_list(cx.axis_or(x, -1)?..cx.builder.rank(x))?, cx.float_or("epsilon", 1e-5)?);
    let (dtype, stash) = (cx.builder.dtype(x), cx.dtype("stash_type")?.unwrap_or(DType::F32));
    let x = cx.builder.convert(x, if stash == DType::F64 { stash } else { dtype })?;
    if cx.wants(1) || cx.wants(2) {
        let wide = cx.builder.convert(x, cx.builder.dtype(x).accumulator())?;
        let arguments = [Value::Tensor(wide), axes.clone(), Value::Bool(true)];
        let (mean, variance) = (cx.call("mean", &arguments)?, cx.call("var", &arguments)?);
        let shifted = cx.call("sum", &[Value::list(vec![Value::Tensor(variance), Value::Float(epsilon)])?])?;
        let inverse_deviation = cx.builder.map(ScalarOp::Unary(UnaryOp::Rsqrt), &[shifted])?;
        for (position, statistic) in [(1, mean), (2, inverse_deviation)] {
            let stashed = cx.builder.convert(statistic, stash)?;
            cx.set_output(position, stashed);
        }
    }
    let bias = cx.optional(2).map_or(Value::None, Value::Tensor);
    let y = cx.call("layer_norm", &[Value::Tensor(x), Value::Tensor(scale), bias, Value::Float(epsilon), axes])?;
    cx.builder.convert(y, dtype)
}

fn batch_norm(cx: &mut Context<'_>) -> Result<Id> {
    let is_training = cx.flag_or("training_mode", false)? || cx.wants(1);
    ensure!(!is_training, "training mode is not supported"; help: "export the model for inference");
    ensure!(cx.flag_or("spatial", true)?, "`spatial` must be 1"; help: "export with opset 11 or later");
    let [x, scale, bias, mean, variance] = cx.inputs()?.map(Value::Tensor);
    cx.call("batch_norm", &[x, mean, variance, scale, bias, Value::Float(cx.float_or("epsilon", 1e-5)?)])
}
