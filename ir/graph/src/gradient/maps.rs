//! The cotangents of element-wise ops.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::Built;
use super::emitter::Emitter;
use crate::{BinaryOp, CompareOp, Id, Op, ScalarOp, UnaryOp};

/// That of one operand, given the result `y` and its cotangent `g`.
pub(super) fn cotangent(b: &Emitter, op: ScalarOp, operands: &[Id], y: Id, g: Id, position: usize) -> Built {
    let x = operands[position];
    let (cotangent, is_bounded) = match op {
        ScalarOp::Unary(op) => of_unary(b, op, x, y, g)?,
        ScalarOp::Binary(op) => of_binary(b, op, [operands[0], operands[1]], y, g, position)?,
        ScalarOp::Select if position == 1 => return b.only(operands[0], g),
        ScalarOp::Select => return b.unless(operands[0], g),
        _ => return b.convert(g, b.dtype(x)),
    };
    // What the loss does not depend on passes nothing back, even through an infinite slope. Otherwise a sigmoid far
    // below 0, and the side of a `where` that is not taken, would give NaN.
    if is_bounded { Ok(cotangent) } else { b.unless(b.is_zero(g)?, cotangent) }
}

/// The cotangent, and whether the slope is finite wherever the operand is.
fn of_unary(b: &Emitter, op: UnaryOp, x: Id, y: Id, g: Id) -> Built<(Id, bool)> {
    let bounded = |slope: Id| Ok((b.mul(g, slope)?, true));
    let unbounded = match op {
        UnaryOp::Neg => return Ok((b.unary(UnaryOp::Neg, g)?, true)),
        UnaryOp::Abs => return bounded(b.unary(UnaryOp::Sign, x)?),
        UnaryOp::Sin => return bounded(b.unary(UnaryOp::Cos, x)?),
        UnaryOp::Cos => return bounded(b.unary(UnaryOp::Neg, b.unary(UnaryOp::Sin, x)?)?),
        UnaryOp::Tanh => return bounded(b.mul(b.plus(y, 1.0)?, b.binary(BinaryOp::Sub, b.like(y, 1.0)?, y)?)?),
        UnaryOp::Erf | UnaryOp::Erfc => {
            let bell = b.unary(UnaryOp::Exp, b.unary(UnaryOp::Neg, b.mul(x, x)?)?)?;
            return bounded(b.scaled(bell, if op == UnaryOp::Erf { FRAC_2_SQRT_PI } else { -FRAC_2_SQRT_PI })?);
        }
        UnaryOp::Sqrt => b.div(b.scaled(g, 0.5)?, y),
        UnaryOp::Rsqrt => b.div(b.mul(b.scaled(g, -0.5)?, y)?, x),
        UnaryOp::Cbrt => b.div(g, b.scaled(b.mul(y, y)?, 3.0)?),
        UnaryOp::Exp => b.mul(g, y),
        UnaryOp::Expm1 => b.mul(g, b.unary(UnaryOp::Exp, x)?),
        UnaryOp::Log => b.div(g, x),
        UnaryOp::Log1p => b.div(g, b.plus(x, 1.0)?),
        UnaryOp::Tan => b.mul(g, b.plus(b.mul(y, y)?, 1.0)?),
        // These take integers or give steps, so no gradient reaches them.
        UnaryOp::Not | UnaryOp::PopCount | UnaryOp::LeadingZeros => b.like(x, 0.0),
        UnaryOp::Sign | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round => b.like(x, 0.0),
    };
    Ok((unbounded?, false))
}

fn of_binary(b: &Emitter, op: BinaryOp, [u, v]: [Id; 2], y: Id, g: Id, position: usize) -> Built<(Id, bool)> {
    let ([own, other], negated) = (if position == 0 { [u, v] } else { [v, u] }, || b.unary(UnaryOp::Neg, g));
    Ok(match (op, position) {
        (BinaryOp::Add, _) | (BinaryOp::Sub | BinaryOp::Rem, 0) => (g, true),
        (BinaryOp::Sub, _) => (negated()?, true),
        (BinaryOp::Mul, _) => (b.mul(g, other)?, true),
        (BinaryOp::Div, 0) => (b.div(g, v)?, is_literal(b, v)),
        (BinaryOp::Div, _) => (b.div(b.mul(negated()?, y)?, v)?, false),
        (BinaryOp::Rem, _) => {
            let quotient = b.unary(UnaryOp::Round, b.div(b.binary(BinaryOp::Sub, u, y)?, v)?)?;
            (b.mul(negated()?, quotient)?, false)
        }
        (BinaryOp::Pow, 0) => {
            let slope = b.mul(v, b.binary(BinaryOp::Pow, u, b.plus(v, -1.0)?)?)?;
            (b.unless(b.is_zero(v)?, b.mul(g, slope)?)?, false)
        }
        (BinaryOp::Pow, _) => (b.unless(b.is_zero(u)?, b.mul(b.mul(g, y)?, b.unary(UnaryOp::Log, u)?)?)?, false),
        // Equal operands take half each. With `abs` flat at 0, that gives a softplus its true slope there.
        (BinaryOp::Max | BinaryOp::Min, _) => {
            let beats = b.compare(if op == BinaryOp::Max { CompareOp::Gt } else { CompareOp::Lt }, own, other)?;
            (b.select(beats, g, b.only(b.compare(CompareOp::Eq, own, other)?, b.scaled(g, 0.5)?)?)?, true)
        }
        (BinaryOp::Atan2, _) => {
            let signed = if position == 0 { g } else { negated()? };
            (b.div(b.mul(signed, other)?, b.add(b.mul(u, u)?, b.mul(v, v)?)?)?, false)
        }
        (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor, _)
        | (BinaryOp::ShiftLeft | BinaryOp::ShiftRightLogical | BinaryOp::ShiftRightArithmetic, _) => {
            (b.like(own, 0.0)?, true)
        }
    })
}

/// Whether a value is one constant throughout, as the divisor of a mean is.
fn is_literal(b: &Emitter, x: Id) -> bool {
    let node = b.node(x);
    match node.op {
        Op::Broadcast { .. } => is_literal(b, node.operands[0]),
        op => matches!(op, Op::Constant(tensor) if tensor.ty().elements() == 1),
    }
}
