//! Element-wise ops, and others that are a formula over them.

use fusewright_graph::{BinaryOp as B, CompareOp, DType, Id, Op, ScalarOp, UnaryOp as U};

use super::Lowering::{Formula, Many, Map, One};
use super::combiner::Combiner;
use super::{Lowering, Site, Table, check_axes, formula, formulas, integer};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::dsl::Value;
use crate::stablehlo::importer::{Ids, Importer};

pub const OPS: Table = &[
    ("stablehlo.abs", unary(U::Abs)),
    ("stablehlo.cbrt", unary(U::Cbrt)),
    ("stablehlo.ceil", unary(U::Ceil)),
    ("stablehlo.cosine", unary(U::Cos)),
    ("stablehlo.count_leading_zeros", unary(U::LeadingZeros)),
    ("stablehlo.exponential", unary(U::Exp)),
    ("stablehlo.exponential_minus_one", unary(U::Expm1)),
    ("stablehlo.floor", unary(U::Floor)),
    ("stablehlo.log", unary(U::Log)),
    ("stablehlo.log_plus_one", unary(U::Log1p)),
    ("stablehlo.negate", unary(U::Neg)),
    ("stablehlo.not", unary(U::Not)),
    ("stablehlo.popcnt", unary(U::PopCount)),
    ("stablehlo.round_nearest_even", unary(U::Round)),
    ("stablehlo.rsqrt", unary(U::Rsqrt)),
    ("stablehlo.sign", unary(U::Sign)),
    ("stablehlo.sine", unary(U::Sin)),
    ("stablehlo.sqrt", unary(U::Sqrt)),
    ("stablehlo.tan", unary(U::Tan)),
    ("stablehlo.tanh", unary(U::Tanh)),
    ("chlo.erf", unary(U::Erf)),
    ("chlo.erfc", unary(U::Erfc)),
    ("chlo.tan", unary(U::Tan)),
    ("@mhlo.erf", unary(U::Erf)),
    ("@mhlo.tan", unary(U::Tan)),
    ("stablehlo.add", binary(B::Add)),
    ("stablehlo.and", binary(B::And)),
    ("stablehlo.atan2", binary(B::Atan2)),
    ("stablehlo.divide", binary(B::Div)),
    ("stablehlo.maximum", binary(B::Max)),
    ("stablehlo.minimum", binary(B::Min)),
    ("stablehlo.multiply", binary(B::Mul)),
    ("stablehlo.or", binary(B::Or)),
    ("stablehlo.power", binary(B::Pow)),
    ("stablehlo.remainder", binary(B::Rem)),
    ("stablehlo.shift_left", binary(B::ShiftLeft)),
    ("stablehlo.shift_right_arithmetic", binary(B::ShiftRightArithmetic)),
    ("stablehlo.shift_right_logical", binary(B::ShiftRightLogical)),
    ("stablehlo.subtract", binary(B::Sub)),
    ("stablehlo.xor", binary(B::Xor)),
    ("stablehlo.bitcast_convert", One(bitcast)),
    ("stablehlo.clamp", One(clamp)),
    ("stablehlo.compare", One(compare)),
    ("stablehlo.convert", One(convert)),
    ("stablehlo.uniform_quantize", One(convert)),
    ("stablehlo.uniform_dequantize", One(convert)),
    ("stablehlo.map", Many(apply)),
    ("stablehlo.reduce_precision", One(reduce_precision)),
    ("stablehlo.select", One(select)),
    ("chlo.square", One(square)),
    ("stablehlo.imag", Formula("zeros_like", 1)),
    ("stablehlo.is_finite", Formula("is_finite", 1)),
    ("stablehlo.logistic", Formula("sigmoid", 1)),
    ("stablehlo.real", Formula("real", 1)),
    ("stablehlo.round_nearest_afz", Formula("round_away", 1)),
    ("chlo.acos", Formula("acos", 1)),
    ("chlo.acosh", Formula("acosh", 1)),
    ("chlo.asin", Formula("asin", 1)),
    ("chlo.asinh", Formula("asinh", 1)),
    ("chlo.atan", Formula("atan", 1)),
    ("chlo.atanh", Formula("atanh", 1)),
    ("chlo.bessel_i1e", Formula("bessel_i1e", 1)),
    ("chlo.cosh", Formula("cosh", 1)),
    ("chlo.digamma", Formula("digamma", 1)),
    ("chlo.erf_inv", Formula("erf_inv", 1)),
    ("chlo.is_inf", Formula("isinf", 1)),
    ("chlo.lgamma", Formula("lgamma", 1)),
    ("chlo.mulhi", Formula("high_product", 2)),
    ("chlo.next_after", Formula("next_after", 2)),
    ("chlo.polygamma", Formula("polygamma", 2)),
    ("chlo.sinh", Formula("sinh", 1)),
    ("chlo.zeta", Formula("zeta", 2)),
    ("stablehlo.batch_norm_grad", Many(|cx, site| batch_norm(cx, site, "batch_norm_grad", 5))),
    ("stablehlo.batch_norm_inference", Many(|cx, site| batch_norm(cx, site, "batch_norm_inference", 5))),
    ("stablehlo.batch_norm_training", Many(|cx, site| batch_norm(cx, site, "batch_norm_training", 3))),
];

/// Applies a primitive. StableHLO also adds and multiplies `bool`s.
pub fn map(cx: &mut Importer<'_>, op: ScalarOp, operands: &[Id]) -> Result<Id> {
    let op = match (op, cx.b.dtype(operands[0])) {
        (ScalarOp::Binary(B::Add), DType::Bool) => ScalarOp::Binary(B::Or),
        (ScalarOp::Binary(B::Mul), DType::Bool) => ScalarOp::Binary(B::And),
        _ => op,
    };
    cx.b.push(Op::Map(op), operands)
}

const fn unary(op: U) -> Lowering {
    Map(ScalarOp::Unary(op))
}

const fn binary(op: B) -> Lowering {
    Map(ScalarOp::Binary(op))
}

fn square(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    map(cx, ScalarOp::Binary(B::Mul), &[x, x])
}

fn convert(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    cx.b.convert(x, site.result()?.dtype)
}

fn bitcast(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    let (from, to) = (cx.b.dtype(x), site.result()?.dtype);
    match from.bits().cmp(&to.bits()) {
        _ if from == to => Ok(x),
        _ if from == DType::Bool || to == DType::Bool => bail!("a bitcast from {from} to {to} is not supported"),
        std::cmp::Ordering::Equal => map(cx, ScalarOp::Bitcast(to), &[x]),
        std::cmp::Ordering::Greater => formula(cx, "split_bits", &[x], &[Value::DType(to)]),
        std::cmp::Ordering::Less => formula(cx, "join_bits", &[x], &[Value::DType(to)]),
    }
}

fn compare(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    let directions = [("EQ", Eq), ("NE", Ne), ("LT", Lt), ("LE", Le), ("GT", Gt), ("GE", Ge)];
    let op = site.attribute(&["comparison_direction"]).case(&directions)?;
    let mut operands: [Id; 2] = site.operands()?;
    let (dtype, kind) = (cx.b.dtype(operands[0]), site.attribute(&["compare_type"]));
    // The cases that suit the operands, and whether each asks for the total order of floats.
    let kinds: &[_] = match dtype {
        _ if dtype.is_float() => &[("FLOAT", false), ("TOTALORDER", true), ("NOTYPE", false)],
        _ if dtype.is_signed() => &[("SIGNED", false), ("NOTYPE", false)],
        _ => &[("UNSIGNED", false), ("NOTYPE", false)],
    };
    if kind.is_present() && kind.case(kinds)? {
        for operand in &mut operands {
            *operand = formula(cx, "total_order", &[*operand], &[])?;
        }
    }
    map(cx, ScalarOp::Compare(op), &operands)
}

fn select(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [condition, then, otherwise] = site.operands()?;
    let condition = spread_scalar(cx, condition, then)?;
    map(cx, ScalarOp::Select, &[condition, then, otherwise])
}

fn clamp(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [least, x, greatest] = site.operands()?;
    let (least, greatest) = (spread_scalar(cx, least, x)?, spread_scalar(cx, greatest, x)?);
    let raised = map(cx, ScalarOp::Binary(B::Max), &[x, least])?;
    map(cx, ScalarOp::Binary(B::Min), &[raised, greatest])
}

fn spread_scalar(cx: &mut Importer<'_>, x: Id, like: Id) -> Result<Id> {
    if cx.b.rank(x) == 0 { cx.b.broadcast_to(x, &cx.b.shape(like)) } else { Ok(x) }
}

fn apply<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let axes = site.attribute(&["dimensions"]).dims()?;
    ensure!(axes.iter().copied().eq(0..axes.len()), "`dimensions` must list the axes in order, unlike {axes:?}");
    Combiner::read(cx, site, 0)?.apply(cx, &site.operands)
}

fn reduce_precision(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let format = site.attribute(&["format"]);
    let (exponent, mantissa) = if format.is_present() {
        let digits = format.word()?.strip_prefix('e').and_then(|rest| rest.split_once('m'));
        let bits = digits.and_then(|(exponent, mantissa)| exponent.parse().ok().zip(mantissa.parse().ok()));
        bits.ok_or_else(|| format.expected("a format such as `e5m10`"))?
    } else {
        (site.attribute(&["exponent_bits"]).index()?, site.attribute(&["mantissa_bits"]).index()?)
    };
    ensure!(exponent > 0, "a format needs at least one bit of exponent");
    formula(cx, "reduce_precision", &site.operands::<1>()?, &[integer(exponent), integer(mantissa)])
}

fn batch_norm(cx: &mut Importer<'_>, site: &Site<'_>, name: &str, arity: usize) -> Result<Ids> {
    site.check_arity(arity)?;
    let (epsilon, axis) =
        (site.attribute(&["epsilon"]).number("a number")?, site.attribute(&["feature_index"]).index()?);
    check_axes(&[axis], cx.b.ty(site.operands[0]))?;
    formulas(cx, name, &site.operands, &[Value::Float(epsilon), integer(axis)])
}
