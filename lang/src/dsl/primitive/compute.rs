//! Primitives that do arithmetic.

use fusewright_graph::{BinaryOp, DType, Id, Padding, Scalar, ScalarOp, UnaryOp, Window};
use itertools::izip;

use super::Call;
use crate::build::{Builder, ConvOptions};
use crate::diagnostic::ensure;
use crate::dsl::operator::overflow;
use crate::dsl::value::Value;
use crate::{Diagnostic, Result};

/// Applies the op of the call's name to a tensor, or in `f64` to a compile-time number.
pub fn unary(call: &mut Call) -> Result<Value> {
    let Ok(op) = call.name.parse::<UnaryOp>() else {
        unreachable!("the prelude declares `{}`, which has no lowering", call.name)
    };
    let on_float = |x| ScalarOp::Unary(op).apply(DType::F64, &[Scalar::float(x)]).as_float();
    let rounds = matches!(op, UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round);
    match *call.value("x") {
        Value::Integer(value) if rounds => Ok(Value::Integer(value)),
        Value::Integer(value) if op == UnaryOp::Abs => value.checked_abs().map(Value::Integer).ok_or_else(overflow),
        Value::Integer(value) if op == UnaryOp::Sign => Ok(Value::Integer(value.signum())),
        Value::Integer(value) => Ok(Value::Float(on_float(value as f64))),
        Value::Float(value) => Ok(Value::Float(on_float(value))),
        Value::Tensor(x) if rounds && call.builder.dtype(x).is_integer() => Ok(Value::Tensor(x)),
        Value::Tensor(x) => {
            let (op, dtype) = (ScalarOp::Unary(op), call.builder.dtype(x));
            ensure!(op.accepts(dtype), "`{}` is not defined for {dtype}", call.name; help: "convert with `as f32`");
            call.builder.map(op, &[x]).map(Value::Tensor)
        }
        _ => Err(call.invalid("x", "a tensor or a number")),
    }
}

pub fn binary(call: &mut Call, op: BinaryOp) -> Result<Value> {
    let [x, y] = call.builder.operands([call.value("x"), call.value("y")])?;
    call.builder.binary(op, x, y).map(Value::Tensor)
}

pub fn select(call: &mut Call) -> Result<Value> {
    let condition = call.builder.tensor_or_literal(call.value("condition"), DType::Bool)?;
    let [x, y] = call.builder.operands([call.value("x"), call.value("y")])?;
    call.builder.select(condition, x, y).map(Value::Tensor)
}

/// A tensor's gradient, or a list of those of a list.
pub fn grad(call: &mut Call) -> Result<Value> {
    let (loss, alone) = (call.tensor("loss")?, call.value("x").tensor());
    let wrt = match alone {
        Some(x) => vec![x],
        None => call.tensors("x").map_err(|_| call.invalid("x", "a tensor or a list of tensors"))?,
    };
    let gradients = call.builder.graph.gradient(loss, &wrt).map_err(|error| Diagnostic::new(error.to_string()))?;
    match alone {
        Some(_) => Ok(Value::Tensor(gradients[0])),
        None => Value::list(gradients.into_iter().map(Value::Tensor).collect()),
    }
}

pub fn iota(call: &mut Call) -> Result<Value> {
    let (shape, axis) = (call.sizes("shape")?, call.integer("axis")?);
    let axis = crate::build::position(axis, shape.len()).ok_or_else(|| call.invalid("axis", "an axis of the shape"))?;
    call.builder.iota(&shape, axis).map(Value::Tensor)
}

pub fn reduce(call: &mut Call) -> Result<Value> {
    let (x, axes) = (call.tensor("x")?, call.axes("x", "axis")?);
    call.builder.reduce(call.reducer("how")?, x, &axes, call.flag("keepdims")?).map(Value::Tensor)
}

pub fn sort(call: &mut Call) -> Result<Value> {
    let operands = call.tensors("x")?;
    let axis = call.builder.axis(operands[0], call.integer("axis")?)?;
    Value::list(call.builder.sort(&operands, axis, call.flag("descending")?)?.into_iter().map(Value::Tensor).collect())
}

pub fn matmul(call: &mut Call) -> Result<Value> {
    let [a, b] = call.builder.operands([call.value("a"), call.value("b")])?;
    call.builder.matmul(a, b, call.product_options()?).map(Value::Tensor)
}

pub fn einsum(call: &mut Call) -> Result<Value> {
    let (equation, operands) = (call.string("equation")?, call.tensors("operands")?);
    call.builder.einsum(equation, &operands, call.product_options()?).map(Value::Tensor)
}

/// A convolution, or with an `output_padding` a transposed one.
pub fn conv(call: &mut Call) -> Result<Value> {
    let count = call.size("spatial")?;
    let (x, filter) = (call.tensor_of_rank("x", count + 2)?, call.tensor_of_rank("weight", count + 2)?);
    let windows = windows(call, x, &call.builder.shape(filter)[2..])?;
    let mut options = ConvOptions { windows, groups: call.size("groups")?, product: call.product_options()? };
    if !call.is_given("output_padding") {
        return call.builder.conv(x, filter, options).map(Value::Tensor);
    }
    ensure!(call.value("padding").kind() != "string", "a transposed convolution takes its padding as integers");
    for (window, extra) in options.windows.iter_mut().zip(call.padding("output_padding", count)?) {
        window.padding.high = window.padding.high.saturating_sub(extra.high);
    }
    call.builder.conv_transpose(x, filter, options).map(Value::Tensor)
}

pub fn pool(call: &mut Call) -> Result<Value> {
    let x = call.tensor("x")?;
    let windows = windows(call, x, &call.steps("kernel_size", call.size("spatial")?)?)?;
    call.builder.pool(call.reducer("how")?, x, &windows, call.flag("ceil_mode")?).map(Value::Tensor)
}

/// Windows of these sizes over the last axes of `x`, from `stride`, `dilation` and `padding`.
fn windows(call: &Call, x: Id, sizes: &[usize]) -> Result<Vec<Window>> {
    let (count, mode) = (sizes.len(), call.string("padding").ok());
    let padding = match mode {
        Some("same" | "valid") => vec![Padding::default(); count],
        Some(_) => return Err(call.invalid("padding", "\"same\", \"valid\" or integers")),
        None => call.padding("padding", count)?,
    };
    let mut windows: Vec<_> = izip!(sizes, call.steps("stride", count)?, call.steps("dilation", count)?, padding)
        .map(|(&size, stride, dilation, padding)| Window { size, stride, dilation, padding })
        .collect();
    if mode == Some("same") {
        for (window, &extent) in windows.iter_mut().rev().zip(call.builder.ty(x).shape.iter().rev()) {
            window.padding = Builder::same_padding(window, extent);
        }
    }
    Ok(windows)
}
