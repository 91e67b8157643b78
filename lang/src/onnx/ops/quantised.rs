//! Tensors that stand for `(values - zero) * scale`, and the ops that make and undo them.
//!
//! Each dequantised tensor remembers what it was made from. A product of two of them multiplies those instead, which
//! leaves the dequantisation unused.

use fusewright_graph::{BinaryOp, CompareOp, DType, Dims, Id, Op, Reducer, ScalarOp, UnaryOp};
use rustc_hash::FxHashMap;

use super::movement::narrow;
use super::{Table, elementwise};
use crate::Result;
use crate::diagnostic::ensure;
use crate::dsl::Value;
use crate::onnx::context::Context;

pub const OPS: Table = &[
    ("QuantizeLinear", quantize_linear),
    ("DequantizeLinear", dequantize_linear),
    ("DynamicQuantizeLinear", |cx| {
        let Quantised { values, scale, zero } = dynamic(cx, cx.input(0)?)?;
        cx.set_outputs([values, scale].into_iter().chain(zero))
    }),
    ("com.microsoft.QuantizeLinear", quantize_linear),
    ("com.microsoft.DequantizeLinear", dequantize_linear),
];

/// What each dequantised tensor was made from.
pub type Dequantised = FxHashMap<Id, Quantised>;

/// A quantised tensor. Its scale and its zero point each have either no axis, or as many as its values.
#[derive(Clone, Copy)]
pub struct Quantised {
    pub values: Id,
    pub scale: Id,
    /// Absent where it is known to be 0.
    pub zero: Option<Id>,
}

impl Quantised {
    /// The node's inputs at these positions: values, scale and zero point. A vector runs along `axis`.
    pub fn inputs(cx: &mut Context<'_>, [values, scale, zero]: [usize; 3], axis: i64) -> Result<Self> {
        Self::new(cx, cx.input(values)?, cx.input(scale)?, cx.optional(zero), axis)
    }

    pub fn new(cx: &mut Context<'_>, values: Id, scale: Id, zero: Option<Id>, axis: i64) -> Result<Self> {
        let zero = zero.filter(|&zero| cx.peek(zero).is_none_or(|known| known.to_f64().iter().any(|&it| it != 0.0)));
        let zero = zero.map(|zero| aligned(cx, zero, values, axis)).transpose()?;
        Ok(Self { values, scale: aligned(cx, scale, values, axis)?, zero })
    }

    /// Whether the scale or the zero point differs along an axis.
    pub fn varies(self, cx: &Context<'_>, axis: usize) -> bool {
        let mut parameters = self.zero.into_iter().chain([self.scale]);
        parameters.any(|parameter| cx.builder.ty(parameter).shape.get(axis).is_some_and(|&extent| extent != 1))
    }

    pub fn transposed(self, cx: &mut Context<'_>, order: &[usize]) -> Result<Self> {
        let values = cx.builder.transpose(self.values, order)?;
        let mut moved = |x: Id| if cx.builder.rank(x) == 0 { Ok(x) } else { cx.builder.transpose(x, order) };
        Ok(Self { values, scale: moved(self.scale)?, zero: self.zero.map(moved).transpose()? })
    }

    /// What the values stand for, in the scale's type unless another is given.
    pub fn dequantise(self, cx: &mut Context<'_>, dtype: Option<DType>) -> Result<Id> {
        let (zero, dtype) =
            (self.zero.map_or(Value::Integer(0), Value::Tensor), dtype.map_or(Value::None, Value::DType));
        cx.call("dequantize", &[Value::Tensor(self.values), Value::Tensor(self.scale), zero, Value::None, dtype])
    }

    /// Takes the values as real ones, and gives the nearest of `dtype` that stand for them. Like ONNX Runtime, it
    /// divides in at least 32 bits unless the node names a `precision`.
    pub fn quantise(self, cx: &mut Context<'_>, dtype: DType) -> Result<Id> {
        let precision = cx.dtype("precision")?.unwrap_or(cx.builder.dtype(self.scale).accumulator());
        let precision = if precision.is_float() { precision } else { DType::F32 };
        let (x, scale) = (cx.builder.convert(self.values, precision)?, cx.builder.convert(self.scale, precision)?);
        let (quotient, wide) = (cx.builder.binary(BinaryOp::Div, x, scale)?, precision.accumulator());
        let mut y = cx.builder.convert(quotient, wide)?;
        if !dtype.is_float() {
            y = cx.builder.map(ScalarOp::Unary(UnaryOp::Round), &[y])?;
        }
        if let Some(zero) = self.zero {
            let zero = cx.builder.convert(zero, wide)?;
            y = cx.builder.binary(BinaryOp::Add, y, zero)?;
        }
        if !dtype.is_float() {
            let bound = |reducer: Reducer| Value::Float(reducer.identity(dtype).to_f64(dtype));
            y = cx.call("clip", &[Value::Tensor(y), bound(Reducer::Max), bound(Reducer::Min)])?;
        }
        elementwise::convert(cx, y, dtype)
    }
}

/// What `x` is the dequantisation of, if it is one or the transpose of one.
pub fn origin(cx: &mut Context<'_>, x: Id) -> Result<Option<Quantised>> {
    let node = cx.builder.graph[x].clone();
    match (cx.dequantised.get(&x), &node.op) {
        (None, Op::Transpose(order)) => {
            cx.dequantised.get(&node.operands[0]).copied().map(|it| it.transposed(cx, order)).transpose()
        }
        (found, _) => Ok(found.copied()),
    }
}

/// Quantises to `u8`, with the scale and the zero point that cover the values and 0.
pub fn dynamic(cx: &mut Context<'_>, x: Id) -> Result<Quantised> {
    let (dtype, axes) = (cx.builder.dtype(x), (0..cx.builder.rank(x)).collect::<Dims>());
    let [nought, one, steps] = [cx.number(0.0, dtype)?, cx.number(1.0, dtype)?, cx.number(u8::MAX.into(), dtype)?];
    let mut extreme = |reducer: Reducer| {
        let extreme = cx.builder.reduce(reducer, x, &axes, false)?;
        cx.builder.binary(reducer.binary(), extreme, nought)
    };
    let (least, greatest) = (extreme(Reducer::Min)?, extreme(Reducer::Max)?);
    let span = cx.builder.binary(BinaryOp::Sub, greatest, least)?;
    let (is_flat, scale) =
        (cx.builder.compare(CompareOp::Eq, span, nought)?, cx.builder.binary(BinaryOp::Div, span, steps)?);
    let scale = cx.builder.select(is_flat, one, scale)?;
    let depth = cx.builder.map(ScalarOp::Unary(UnaryOp::Neg), &[least])?;
    let zero = Some(Quantised { values: depth, scale, zero: None }.quantise(cx, DType::U8)?);
    Ok(Quantised { values: Quantised { values: x, scale, zero }.quantise(cx, DType::U8)?, scale, zero })
}

fn quantize_linear(cx: &mut Context<'_>) -> Result<Id> {
    let dtype = cx.optional(2).map(|zero| cx.builder.dtype(zero)).or(cx.dtype("output_dtype")?).unwrap_or(DType::U8);
    Quantised::inputs(cx, [0, 1, 2], cx.int_or("axis", 1)?)?.quantise(cx, dtype)
}

fn dequantize_linear(cx: &mut Context<'_>) -> Result<Id> {
    let quantised = Quantised::inputs(cx, [0, 1, 2], cx.int_or("axis", 1)?)?;
    let real = quantised.dequantise(cx, cx.dtype("output_dtype")?)?;
    cx.dequantised.insert(real, quantised);
    Ok(real)
}

/// A scale or a zero point, shaped to broadcast against `values`.
fn aligned(cx: &mut Context<'_>, parameter: Id, values: Id, axis: i64) -> Result<Id> {
    let (ty, of) = (cx.builder.ty(parameter).clone(), cx.builder.ty(values).clone());
    if ty.elements() == 1 {
        return cx.builder.reshape(parameter, &[]);
    }
    let (axis, block) = (cx.builder.axis(values, axis)?, cx.int_or("block_size", 0)?);
    if block > 0 {
        return by_block(cx, parameter, values, axis, block as usize);
    }
    let shape: Dims = match ty.rank() {
        1 => (0..of.rank()).map(|other| if other == axis { ty.shape[0] } else { 1 }).collect(),
        _ => ty.shape.clone(),
    };
    let fits = shape.len() == of.rank() && shape.iter().zip(&of.shape).all(|(own, extent)| *own == 1 || own == extent);
    ensure!(fits, "{ty} does not have a value for each position along axis {axis} of {of}");
    cx.builder.reshape(parameter, &shape)
}

/// Repeats each element for its block, of which the last may be short.
fn by_block(cx: &mut Context<'_>, parameter: Id, values: Id, axis: usize, block: usize) -> Result<Id> {
    let mut blocks = cx.builder.ty(values).clone();
    let extent = blocks.shape[axis];
    blocks.shape[axis] = extent.div_ceil(block);
    let ty = cx.builder.ty(parameter);
    ensure!(ty.shape == blocks.shape, "{ty} does not have a value for each block of {}", cx.builder.ty(values));
    let arguments = [Value::Tensor(parameter), Value::Integer(block.min(extent) as i64), Value::Integer(axis as i64)];
    let repeated = cx.call("repeat", &arguments)?;
    narrow(cx, repeated, axis, 0, extent)
}
