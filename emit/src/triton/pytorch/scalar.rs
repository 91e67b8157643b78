//! Element-wise operations in PyTorch, with the interpreter's meaning.

use fusewright_graph::{BinaryOp, CompareOp, DType, ScalarOp, UnaryOp};
use itertools::Itertools;

use crate::triton::nibbles::{self, Spelling};
use crate::triton::syntax::{Printed, Unprintable, torch_type};

const NIBBLES: Spelling = Spelling { encode: "_encode_f4", decode: "_decode_f4", clamp: "torch.clamp" };

/// The operation on the tensors `x`, of which the last has `dtype`.
pub(super) fn expression(op: ScalarOp, dtype: DType, x: &[String]) -> Printed<String> {
    let held = |op, dtype, x: &[String]| expression(op, dtype, x).expect("PyTorch has every op of a holder");
    if let Some(value) = NIBBLES.expression(op, dtype, x, held) {
        return Ok(value);
    }
    let result = torch_type(op.result(dtype));
    check_sign(op, dtype)?;
    let wide = x.iter().map(|x| widened(x, dtype)).collect_vec();
    let value = match op {
        ScalarOp::Unary(op) => unary(op, dtype, &wide[0]),
        ScalarOp::Binary(op) => binary(op, dtype, &wide[0], &wide[1]),
        ScalarOp::Compare(op) => return Ok(format!("torch.{op}({}, {})", wide[0], wide[1])),
        ScalarOp::Select => format!("torch.where({}, {}, {})", x[0], wide[1], wide[2]),
        ScalarOp::Convert(to) if dtype.is_float() && to.is_integer() => {
            return Ok(format!("_saturate({}, {result})", x[0]));
        }
        ScalarOp::Convert(to) => return Ok(narrowed(&x[0], to)),
        ScalarOp::Bitcast(_) => return Ok(format!("{}.view({result})", x[0])),
    };
    Ok(if dtype.is_float() && dtype.bits() > 8 { value } else { narrowed(&value, dtype) })
}

/// A tensor in a type that PyTorch can compute with.
pub(super) fn widened(x: &str, dtype: DType) -> String {
    match dtype {
        DType::F8 | DType::F8E5M2 => format!("{x}.float()"),
        DType::U16 | DType::U32 | DType::U64 => format!("{x}.long()"),
        _ => x.to_owned(),
    }
}

/// A tensor rounded or wrapped to a type.
pub(super) fn narrowed(x: &str, dtype: DType) -> String {
    match dtype {
        DType::F8 => format!("_as_f8({x})"),
        DType::F4 => format!("_decode_f4(_encode_f4({x}))"),
        _ => nibbles::wrapped(&format!("{x}.to({})", torch_type(dtype)), dtype),
    }
}

/// Refuses an operation that would be wrong for the upper half of `u64`.
pub(super) fn check_sign(op: ScalarOp, dtype: DType) -> Printed<()> {
    if dtype == DType::U64 && depends_on_sign(op) {
        return Unprintable::because("PyTorch has no such operation on `u64`; convert to `i64` first");
    }
    Ok(())
}

/// Whether a `u64` would give another result once it is held as an `i64`.
fn depends_on_sign(op: ScalarOp) -> bool {
    use BinaryOp::{Div, Max, Min, Pow, Rem};
    match op {
        ScalarOp::Unary(op) => matches!(op, UnaryOp::Abs | UnaryOp::Sign),
        ScalarOp::Binary(op) => matches!(op, Div | Rem | Pow | Max | Min),
        ScalarOp::Compare(op) => !matches!(op, CompareOp::Eq | CompareOp::Ne),
        ScalarOp::Select | ScalarOp::Convert(_) | ScalarOp::Bitcast(_) => false,
    }
}

fn unary(op: UnaryOp, dtype: DType, x: &str) -> String {
    match op {
        UnaryOp::Sign if dtype.is_float() => format!("torch.where({x}.abs() > 0, {x}.sign(), {x})"),
        UnaryOp::Not => format!("torch.bitwise_not({x})"),
        UnaryOp::PopCount => format!("_bits({x}, {}).sum(-1)", dtype.bits()),
        UnaryOp::LeadingZeros => format!("(_bits({x}, {}).cumsum(-1) == 0).sum(-1)", dtype.bits()),
        UnaryOp::Cbrt => format!("({x}.double().abs() ** (1 / 3)).to({x}.dtype).copysign({x})"),
        _ => format!("torch.{op}({x})"),
    }
}

fn binary(op: BinaryOp, dtype: DType, x: &str, y: &str) -> String {
    match op {
        BinaryOp::Div if !dtype.is_float() => format!("_divide({x}, {y})"),
        BinaryOp::Rem if !dtype.is_float() => format!("({x} - _divide({x}, {y}) * {y})"),
        BinaryOp::Pow if !dtype.is_float() => format!("_power({x}, {y})"),
        BinaryOp::Rem => format!("torch.fmod({x}, {y})"),
        BinaryOp::Max | BinaryOp::Min => format!("torch.{op}imum({x}, {y})"),
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => format!("torch.bitwise_{op}({x}, {y})"),
        BinaryOp::ShiftLeft | BinaryOp::ShiftRightLogical | BinaryOp::ShiftRightArithmetic => {
            format!("_shift({x}, {y}, {}, \"{op}\")", dtype.bits())
        }
        _ => format!("torch.{op}({x}, {y})"),
    }
}
