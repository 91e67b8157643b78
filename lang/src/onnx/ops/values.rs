//! Ops that make a tensor from attributes or from shapes. None of them stores what a kernel can compute.

use fusewright_graph::{BinaryOp, DType, Id, Op, Tensor, TensorType};

use super::Table;
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::dsl::Value;
use crate::onnx::context::{Context, required};
use crate::onnx::known::SMALL;
use crate::onnx::proto::Kind;
use crate::onnx::tensor::{self, Stored};

pub const OPS: Table = &[
    ("Constant", constant),
    ("ConstantOfShape", constant_of_shape),
    ("Range", range),
    ("Shape", shape),
    ("Size", |cx| cx.integers(&[], [cx.builder.ty(cx.input(0)?).elements() as i64])),
    ("Trilu", trilu),
];

fn constant(cx: &mut Context<'_>) -> Result<Id> {
    let [(name, attribute)] = cx.node.attributes[..] else { bail!("a constant has exactly one attribute") };
    cx.attribute(name, attribute.kind())?;
    let stored = match (attribute.kind(), &attribute.tensor, &attribute.sparse_tensor) {
        (Kind::Int, ..) => return cx.integers(&[], [attribute.int]),
        (Kind::Ints, ..) => return cx.integers(&[attribute.ints.len()], attribute.ints.iter().copied()),
        (Kind::Float, ..) => return cx.number(attribute.float.into(), DType::F32),
        (Kind::Floats, ..) => {
            let ty = TensorType::new(DType::F32, &[attribute.floats.len()]);
            return cx.literal(Tensor::from_f64(ty, attribute.floats.iter().map(|&value| value.into())));
        }
        (_, Some(tensor), _) => Stored::dense(tensor)?,
        (_, _, Some(tensor)) => Stored::sparse(tensor)?,
        _ => bail!("a constant with `{name}` is not supported"),
    };
    cx.stored(&cx.node.outputs[0], stored, SMALL)
}

fn constant_of_shape(cx: &mut Context<'_>) -> Result<Id> {
    let shape = tensor::shape(&required("input", cx.known_ints("input", 0)?)?)?;
    let value = match cx.attribute("value", Kind::Tensor)?.and_then(|attribute| attribute.tensor.as_deref()) {
        Some(value) => cx.stored(&cx.node.outputs[0], Stored::dense(value)?, 1)?,
        None => cx.number(0.0, DType::F32)?,
    };
    let value = cx.builder.reshape(value, &[])?;
    cx.builder.broadcast_to(value, &shape)
}

fn range(cx: &mut Context<'_>) -> Result<Id> {
    let dtype = cx.builder.dtype(cx.input(0)?);
    let mut scalar = |name, position| {
        let value = required(name, cx.known(name, position)?)?;
        let is_scalar = value.ty().elements() == 1 && value.ty().dtype == dtype;
        ensure!(is_scalar, "`{name}` must be one {dtype}, not {}", value.ty());
        Ok(value.element(0))
    };
    let (start, limit, delta) = (scalar("start", 0)?, scalar("limit", 1)?, scalar("delta", 2)?);
    ensure!(delta.to_f64(dtype) != 0.0, "`delta` must not be 0");
    let count = if dtype.is_float() {
        ((limit.as_float() - start.as_float()) / delta.as_float()).ceil() as usize
    } else {
        let (span, step) = (i128::from(limit.as_int()) - i128::from(start.as_int()), i128::from(delta.as_int()));
        (span * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs()) as usize
    };
    let wide =
        if cx.dtype("stash_type")? == Some(DType::F64) && dtype.is_float() { DType::F64 } else { dtype.accumulator() };
    let mut x = cx.builder.push(Op::Iota { ty: TensorType::new(wide, &[count]), axis: 0 }, &[])?;
    for (op, value, neutral) in [(BinaryOp::Mul, delta, 1.0), (BinaryOp::Add, start, 0.0)] {
        if value.to_f64(dtype) != neutral {
            let value = cx.literal(Tensor::scalar(wide, value))?;
            x = cx.builder.binary(op, x, value)?;
        }
    }
    cx.builder.convert(x, dtype)
}

fn shape(cx: &mut Context<'_>) -> Result<Id> {
    let shape = cx.builder.shape(cx.input(0)?);
    let rank = shape.len() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let extents = shape.get(clamped(cx.int_or("start", 0)?)..clamped(cx.int_or("end", rank)?)).unwrap_or_default();
    cx.integers(&[extents.len()], extents.iter().map(|&extent| extent as i64))
}

fn trilu(cx: &mut Context<'_>) -> Result<Id> {
    let diagonal = match cx.optional(1).map(|k| (k, cx.peek_number(k))) {
        None => Value::Integer(0),
        Some((_, Some(known))) => Value::Integer((known as i32).into()),
        Some((k, None)) => {
            let [least, greatest] = [i32::MIN, i32::MAX].map(|bound| Value::Integer(bound.into()));
            let near = cx.call("clip", &[Value::Tensor(k), least, greatest])?;
            Value::Tensor(cx.builder.convert(near, DType::I32)?)
        }
    };
    cx.call(if cx.flag_or("upper", true)? { "triu" } else { "tril" }, &[Value::Tensor(cx.input(0)?), diagonal])
}
