//! What operators mean, on tensors and on compile-time values.

use std::cmp::Ordering;

use fusewright_graph::{BinaryOp, CompareOp, DType, Id, Scalar, ScalarOp, UnaryOp};

use super::syntax::ast::{Operator, Prefix};
use super::value::{Value, check_list_size};
use crate::build::{Builder, ProductOptions};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

pub fn prefix(builder: &mut Builder, prefix: Prefix, operand: &Value) -> Result<Value> {
    Ok(match (prefix, operand) {
        (Prefix::Negate, Value::Integer(value)) => Value::Integer(value.checked_neg().ok_or_else(overflow)?),
        (Prefix::Negate, Value::Float(value)) => Value::Float(-value),
        (Prefix::Negate, &Value::Tensor(x)) => Value::Tensor(builder.map(ScalarOp::Unary(UnaryOp::Neg), &[x])?),
        (Prefix::Not, Value::Bool(value)) => Value::Bool(!value),
        (Prefix::Not, Value::Integer(value)) => Value::Integer(!value),
        (Prefix::Not, &Value::Tensor(x)) => Value::Tensor(builder.map(ScalarOp::Unary(UnaryOp::Not), &[x])?),
        _ => bail!("this operator is not defined for {}", builder.describe(operand)),
    })
}

pub fn infix(builder: &mut Builder, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
    use Value::{Bool, Integer, List, Tensor};
    let result = match (operator, left, right) {
        (Operator::As, _, _) => Some(Tensor(cast(builder, left, right)?)),
        (Operator::Compare(op), Value::None, _) | (Operator::Compare(op), _, Value::None) => equality(op, left, right),
        (Operator::Power, &Tensor(x), Integer(2)) => Some(Tensor(builder.binary(BinaryOp::Mul, x, x)?)),
        (Operator::Power, &Tensor(x), number) | (Operator::Power, number, &Tensor(x))
            if rounds(builder.dtype(x), number) =>
        {
            Some(Tensor(wide_power(builder, [left, right], builder.dtype(x))?))
        }
        (_, Tensor(_), _) | (_, _, Tensor(_)) => {
            let [a, b] = builder.operands([left, right])?;
            Some(Tensor(on_tensors(builder, operator, a, b)?))
        }
        (_, &Integer(a), &Integer(b)) => on_integers(operator, a, b)?,
        (Operator::And | Operator::AndThen, Bool(a), Bool(b)) => Some(Bool(a & b)),
        (Operator::Or | Operator::OrElse, Bool(a), Bool(b)) => Some(Bool(a | b)),
        (Operator::Xor, Bool(a), Bool(b)) => Some(Bool(a ^ b)),
        (Operator::Add, List(_), List(_)) => Some(Value::list([left.spread(), right.spread()].concat())?),
        (Operator::Multiply, List(_), &Integer(times)) => Some(repeat(left.spread(), times)?),
        _ => match (operator, left.number().zip(right.number())) {
            (_, Some((a, b))) => on_floats(operator, a, b),
            (Operator::Compare(op), None) => equality(op, left, right),
            _ => None,
        },
    };
    result.ok_or_else(|| {
        let (left, right) = (builder.describe(left), builder.describe(right));
        Diagnostic::new(format!("this operator is not defined for {left} and {right}"))
    })
}

pub fn overflow() -> Diagnostic {
    Diagnostic::new("integer arithmetic exceeds the limit of 64 bits")
}

fn cast(builder: &mut Builder, value: &Value, to: &Value) -> Result<Id> {
    let &Value::DType(dtype) = to else { bail!("`as` needs an element type, not {}", builder.describe(to)) };
    let x = builder.tensor_or_literal(
        value,
        if matches!(value, Value::Float(_)) && !dtype.is_float() { DType::F64 } else { dtype },
    )?;
    builder.convert(x, dtype)
}

fn on_tensors(builder: &mut Builder, operator: Operator, a: Id, b: Id) -> Result<Id> {
    let dtype = builder.dtype(a);
    let op = match operator {
        Operator::MatMul => return builder.matmul(a, b, ProductOptions::default()),
        Operator::Compare(op) => return builder.compare(op, a, b),
        Operator::Remainder => return remainder(builder, a, b),
        Operator::Divide if dtype.is_integer() && builder.dtype(b) == dtype => {
            bail!("`/` is not defined for {dtype}"; help: "convert with `as f32`, or use `floor_divide`")
        }
        Operator::AndThen | Operator::OrElse if dtype != DType::Bool => {
            bail!("a condition must be bool, not {}", builder.ty(a))
        }
        Operator::Add => BinaryOp::Add,
        Operator::Subtract => BinaryOp::Sub,
        Operator::Multiply => BinaryOp::Mul,
        Operator::Divide => BinaryOp::Div,
        Operator::Power => BinaryOp::Pow,
        Operator::And | Operator::AndThen => BinaryOp::And,
        Operator::Or | Operator::OrElse => BinaryOp::Or,
        Operator::Xor => BinaryOp::Xor,
        Operator::ShiftLeft => BinaryOp::ShiftLeft,
        Operator::ShiftRight if dtype.is_signed() => BinaryOp::ShiftRightArithmetic,
        Operator::ShiftRight => BinaryOp::ShiftRightLogical,
        Operator::As => unreachable!("the right of `as` is a type"),
    };
    builder.binary(op, a, b)
}

/// Whether a float type of under 32 bits would change a number.
fn rounds(dtype: DType, number: &Value) -> bool {
    let is_narrow = dtype.is_float() && dtype != dtype.accumulator();
    is_narrow && number.number().is_some_and(|exact| Scalar::from_f64(exact, dtype).as_float() != exact)
}

/// A power magnifies the rounding of either operand, so it is taken in 32 bits and then rounded to `dtype`.
fn wide_power(builder: &mut Builder, operands: [&Value; 2], dtype: DType) -> Result<Id> {
    let [base, exponent] = operands.map(|operand| cast(builder, operand, &Value::DType(dtype.accumulator())));
    let power = builder.binary(BinaryOp::Pow, base?, exponent?)?;
    builder.convert(power, dtype)
}

/// The remainder with the divisor's sign, as in Python.
fn remainder(builder: &mut Builder, a: Id, b: Id) -> Result<Id> {
    let rest = builder.binary(BinaryOp::Rem, a, b)?;
    if builder.dtype(a).is_unsigned() {
        return Ok(rest);
    }
    let zero = builder.scalar(0, builder.dtype(a))?;
    let (below, above) = (builder.compare(CompareOp::Lt, rest, zero)?, builder.compare(CompareOp::Gt, rest, zero)?);
    let divisor_is_negative = builder.compare(CompareOp::Lt, b, zero)?;
    let has_wrong_sign = builder.select(divisor_is_negative, above, below)?;
    let shifted = builder.binary(BinaryOp::Add, rest, b)?;
    builder.select(has_wrong_sign, shifted, rest)
}

fn on_integers(operator: Operator, a: i64, b: i64) -> Result<Option<Value>> {
    ensure!(b != 0 || !matches!(operator, Operator::Divide | Operator::Remainder), "{a} is divided by zero");
    let exponent = u32::try_from(b).ok();
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide if a.wrapping_rem(b) != 0 => {
            bail!("{a} is not a multiple of {b}"; help: "use `floor_divide` to round down, or `float` for a fraction")
        }
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => {
            let rest = a.wrapping_rem(b);
            Some(if rest.signum() == -b.signum() { rest + b } else { rest })
        }
        Operator::Power if b >= 0 => exponent.and_then(|exponent| a.checked_pow(exponent)),
        Operator::ShiftLeft if b >= 0 => exponent.and_then(|exponent| a.checked_mul(2_i64.checked_pow(exponent)?)),
        Operator::ShiftRight if b >= 0 => Some(a >> b.min(63)),
        Operator::And => Some(a & b),
        Operator::Or => Some(a | b),
        Operator::Xor => Some(a ^ b),
        Operator::Compare(op) => return Ok(Some(comparison(op, a.partial_cmp(&b)))),
        _ => return Ok(on_floats(operator, a as f64, b as f64)),
    };
    Ok(Some(Value::Integer(result.ok_or_else(overflow)?)))
}

fn on_floats(operator: Operator, a: f64, b: f64) -> Option<Value> {
    Some(Value::Float(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Remainder if a % b != 0.0 && (a < 0.0) != (b < 0.0) => a % b + b,
        Operator::Remainder => a % b,
        Operator::Power => libm::pow(a, b),
        Operator::Compare(op) => return Some(comparison(op, a.partial_cmp(&b))),
        _ => return None,
    }))
}

fn comparison(op: CompareOp, order: Option<Ordering>) -> Value {
    Value::Bool(match op {
        CompareOp::Eq => order.is_some_and(Ordering::is_eq),
        CompareOp::Ne => order.is_none_or(Ordering::is_ne),
        CompareOp::Lt => order.is_some_and(Ordering::is_lt),
        CompareOp::Le => order.is_some_and(Ordering::is_le),
        CompareOp::Gt => order.is_some_and(Ordering::is_gt),
        CompareOp::Ge => order.is_some_and(Ordering::is_ge),
    })
}

fn equality(op: CompareOp, left: &Value, right: &Value) -> Option<Value> {
    matches!(op, CompareOp::Eq | CompareOp::Ne).then(|| Value::Bool((left == right) == (op == CompareOp::Eq)))
}

fn repeat(items: &[Value], times: i64) -> Result<Value> {
    let length = items.len().saturating_mul(times.try_into().unwrap_or(0));
    check_list_size(length)?;
    Value::list(items.iter().cycle().take(length).cloned().collect())
}
