//! Arithmetic, comparisons, logic, casts and the common activations.

use fusewright_graph::{BinaryOp, CompareOp, DType, Id, Scalar, ScalarOp, UnaryOp};
use itertools::Itertools;

use super::Table;
use crate::Result;
use crate::diagnostic::ensure;
use crate::dsl::Value;
use crate::onnx::context::{Context, required};

pub const OPS: Table = &[
    ("Abs", |cx| unary(cx, UnaryOp::Abs)),
    ("Ceil", |cx| unary(cx, UnaryOp::Ceil)),
    ("Cos", |cx| unary(cx, UnaryOp::Cos)),
    ("Erf", |cx| unary(cx, UnaryOp::Erf)),
    ("Exp", |cx| unary(cx, UnaryOp::Exp)),
    ("Floor", |cx| unary(cx, UnaryOp::Floor)),
    ("Log", |cx| unary(cx, UnaryOp::Log)),
    ("Neg", |cx| unary(cx, UnaryOp::Neg)),
    ("Not", |cx| unary(cx, UnaryOp::Not)),
    ("Round", |cx| unary(cx, UnaryOp::Round)),
    ("Sin", |cx| unary(cx, UnaryOp::Sin)),
    ("Sqrt", |cx| unary(cx, UnaryOp::Sqrt)),
    ("Tanh", |cx| unary(cx, UnaryOp::Tanh)),
    ("Add", |cx| binary(cx, ScalarOp::Binary(BinaryOp::Add))),
    ("Sub", |cx| binary(cx, ScalarOp::Binary(BinaryOp::Sub))),
    ("Mul", |cx| binary(cx, ScalarOp::Binary(BinaryOp::Mul))),
    ("Div", |cx| binary(cx, ScalarOp::Binary(BinaryOp::Div))),
    ("And", |cx| binary(cx, ScalarOp::Binary(BinaryOp::And))),
    ("Or", |cx| binary(cx, ScalarOp::Binary(BinaryOp::Or))),
    ("Xor", |cx| binary(cx, ScalarOp::Binary(BinaryOp::Xor))),
    ("Equal", |cx| binary(cx, ScalarOp::Compare(CompareOp::Eq))),
    ("Less", |cx| binary(cx, ScalarOp::Compare(CompareOp::Lt))),
    ("LessOrEqual", |cx| binary(cx, ScalarOp::Compare(CompareOp::Le))),
    ("Greater", |cx| binary(cx, ScalarOp::Compare(CompareOp::Gt))),
    ("GreaterOrEqual", |cx| binary(cx, ScalarOp::Compare(CompareOp::Ge))),
    ("Max", |cx| combine(cx, BinaryOp::Max)),
    ("Min", |cx| combine(cx, BinaryOp::Min)),
    ("Sum", sum),
    ("Pow", pow),
    ("Where", |cx| cx.builder.select(cx.input(0)?, cx.input(1)?, cx.input(2)?)),
    ("IsNaN", |cx| prelude(cx, "isnan")),
    ("Reciprocal", |cx| prelude(cx, "reciprocal")),
    ("Relu", |cx| prelude(cx, "relu")),
    ("Sigmoid", |cx| prelude(cx, "sigmoid")),
    ("Gelu", |cx| cx.call("gelu", &[Value::Tensor(cx.input(0)?), Value::string(cx.string_or("approximate", "none")?)])),
    ("Clip", clip),
    ("Cast", |cx| cast(cx, required("to", cx.dtype("to")?)?)),
    ("CastLike", |cx| cast(cx, cx.builder.dtype(cx.input(1)?))),
    ("Identity", |cx| cx.input(0)),
    ("Dropout", dropout),
];

/// Converts a tensor. With `saturate`, what is too large for an 8-bit float becomes its greatest value.
pub fn convert(cx: &mut Context<'_>, mut x: Id, to: DType) -> Result<Id> {
    let greatest = match to {
        DType::F8 => 448.0,
        DType::F8E5M2 => 57344.0,
        _ => return cx.builder.convert(x, to),
    };
    if cx.flag_or("saturate", true)? {
        let from = cx.builder.dtype(x);
        x = cx.builder.convert(x, if from.is_float() { from.accumulator() } else { DType::F32 })?;
        x = cx.call("clip", &[Value::Tensor(x), Value::Float(-greatest), Value::Float(greatest)])?;
    }
    cx.builder.convert(x, to)
}

fn unary(cx: &mut Context<'_>, op: UnaryOp) -> Result<Id> {
    cx.builder.map(ScalarOp::Unary(op), &[cx.input(0)?])
}

fn binary(cx: &mut Context<'_>, op: ScalarOp) -> Result<Id> {
    ensure!(!cx.has("axis"), "broadcasting along `axis` is not supported"; help: "export with opset 11 or later");
    cx.builder.map(op, &cx.inputs::<2>()?)
}

fn combine(cx: &mut Context<'_>, op: BinaryOp) -> Result<Id> {
    let inputs = cx.variadic()?;
    inputs[1..].iter().try_fold(inputs[0], |all, &x| cx.builder.binary(op, all, x))
}

/// Rounds once, however many terms there are.
fn sum(cx: &mut Context<'_>) -> Result<Id> {
    let terms = cx.variadic()?;
    let dtype = cx.builder.dtype(terms[0]);
    if terms.len() <= 2 {
        return combine(cx, BinaryOp::Add);
    }
    let wide = terms.iter().map(|&term| cx.builder.convert(term, cx.builder.dtype(term).accumulator()));
    let wide = Value::list(wide.map_ok(Value::Tensor).try_collect()?)?;
    let total = cx.call("sum", &[wide])?;
    cx.builder.convert(total, dtype)
}

fn prelude(cx: &mut Context<'_>, function: &str) -> Result<Id> {
    cx.call(function, &[Value::Tensor(cx.input(0)?)])
}

fn cast(cx: &mut Context<'_>, to: DType) -> Result<Id> {
    convert(cx, cx.input(0)?, to)
}

/// The exponent may have another type than the base, and the result has the base's.
fn pow(cx: &mut Context<'_>) -> Result<Id> {
    let [x, y] = cx.inputs()?;
    let (base, exponent) = (cx.builder.dtype(x), cx.builder.dtype(y));
    let known = cx.peek_number(y).filter(|_| cx.builder.rank(y) <= cx.builder.rank(x));
    // A negative base needs the parity of a whole exponent, which `f32` loses past 2^24.
    let is_exact = exponent.bits() < 32 || exponent == DType::F32 || known.is_some_and(|it| f64::from(it as f32) == it);
    let wide = match base.is_float() {
        true if base == exponent && !matches!(known, Some(3.0 | 4.0)) => base,
        true if is_exact => base.accumulator(),
        false if !exponent.is_float() => base,
        _ => DType::F64,
    };
    let x = cx.builder.convert(x, wide)?;
    let power = match known {
        Some(count @ (1.0 | 2.0 | 3.0 | 4.0)) => {
            (1..count as usize).try_fold(x, |power, _| cx.builder.binary(BinaryOp::Mul, power, x))?
        }
        Some(0.5) => root(cx, UnaryOp::Sqrt, x)?,
        Some(-0.5) => root(cx, UnaryOp::Rsqrt, x)?,
        _ => {
            let y = cx.builder.convert(y, wide)?;
            cx.builder.binary(BinaryOp::Pow, x, y)?
        }
    };
    cx.builder.convert(power, base)
}

/// A square root or its reciprocal as a power gives them: -0 and -inf count as 0 and inf.
fn root(cx: &mut Context<'_>, op: UnaryOp, x: Id) -> Result<Id> {
    let dtype = cx.builder.dtype(x);
    let (lowest, size) = (cx.number(f64::NEG_INFINITY, dtype)?, cx.builder.map(ScalarOp::Unary(UnaryOp::Abs), &[x])?);
    let (is_lowest, is_size) =
        (cx.builder.compare(CompareOp::Eq, x, lowest)?, cx.builder.compare(CompareOp::Eq, x, size)?);
    let has_root = cx.builder.binary(BinaryOp::Or, is_lowest, is_size)?;
    let radicand = cx.builder.select(has_root, size, x)?;
    cx.builder.map(ScalarOp::Unary(op), &[radicand])
}

/// A bound that is left out is the type's lowest or greatest finite value, so no infinity passes.
fn clip(cx: &mut Context<'_>) -> Result<Id> {
    let x = cx.input(0)?;
    let greatest = match cx.builder.dtype(x) {
        dtype @ (DType::F16 | DType::BF16 | DType::F32 | DType::F64) => {
            Some(Scalar::from_bits(Scalar::float(f64::INFINITY).to_bits(dtype) - 1, dtype).as_float())
        }
        _ => None,
    };
    let bound = |name, position, sign: f64| -> Result<Value> {
        let number = cx.float(name)?.or(greatest.map(|greatest| sign * greatest));
        Ok(cx.optional(position).map(Value::Tensor).or(number.map(Value::Float)).unwrap_or(Value::None))
    };
    cx.call("clip", &[Value::Tensor(x), bound("min", 1, -1.0)?, bound("max", 2, 1.0)?])
}

fn dropout(cx: &mut Context<'_>) -> Result<Id> {
    let (x, _ratio) = (cx.input(0)?, cx.optional(1));
    let is_training = cx.known("training_mode", 2)?.is_some_and(|mode| mode.to_f64() != [0.0]);
    let drops = is_training && cx.known("ratio", 1)?.is_none_or(|ratio| ratio.to_f64() != [0.0]);
    ensure!(!drops, "dropout in training mode is not supported"; help: "export the model for inference");
    let kept = cx.builder.scalar(1, DType::Bool)?;
    let mask = cx.builder.broadcast_to(kept, &cx.builder.shape(x))?;
    cx.set_outputs([x, mask])
}
