//! Ops on integers and `bool`. Each gives `None` where vectors must be taken lane by lane.

use fusewright_graph::{BinaryOp, DType, UnaryOp};

use super::Argument;
use super::register::{Register, literal};

pub(super) fn unary(op: UnaryOp, register: Register, x: &str) -> Option<String> {
    let (dtype, unsigned) = (register.dtype, register.unsigned(x));
    let sign = format!("({x} >> {})", register.width() - 1);
    let bits = || format!("((uint64_t){x} & {:#x}u)", u64::MAX >> (64 - dtype.bits()));
    Some(match op {
        UnaryOp::Not if dtype == DType::Bool => format!("(~{x})"),
        UnaryOp::Not => register.wrap(&format!("~{x}")),
        UnaryOp::Neg => register.wrap(&format!("-{unsigned}")),
        UnaryOp::Abs if dtype.is_unsigned() => x.to_owned(),
        UnaryOp::Abs => register.wrap(&format!("({unsigned} ^ {0}) - {0}", register.unsigned(&sign))),
        UnaryOp::Sign => {
            let nonzero = format!("({})(({unsigned} | -{unsigned}) >> {})", register.name(), register.width() - 1);
            if dtype.is_signed() { format!("({sign} | {nonzero})") } else { format!("({nonzero})") }
        }
        _ if !register.is_scalar() => return None,
        UnaryOp::PopCount => register.wrap(&format!("__builtin_popcountll{}", bits())),
        UnaryOp::LeadingZeros => {
            register.wrap(&format!("{x} ? __builtin_clzll{} - {} : {}", bits(), 64 - dtype.bits(), dtype.bits()))
        }
        _ => return None,
    })
}

pub(super) fn binary(op: BinaryOp, register: Register, x: &str, right: Argument) -> Option<String> {
    let (dtype, y) = (register.dtype, right.text);
    let wrapping = |symbol| register.wrap(&format!("{} {symbol} {}", register.unsigned(x), register.unsigned(y)));
    Some(match op {
        BinaryOp::Add => wrapping('+'),
        BinaryOp::Sub => wrapping('-'),
        BinaryOp::Mul => wrapping('*'),
        BinaryOp::And => format!("({x} & {y})"),
        BinaryOp::Or => format!("({x} | {y})"),
        BinaryOp::Xor => format!("({x} ^ {y})"),
        BinaryOp::Max if dtype == DType::Bool => format!("({x} | {y})"),
        BinaryOp::Min if dtype == DType::Bool => format!("({x} & {y})"),
        _ if register.is_wide_vector() => return None,
        BinaryOp::Max | BinaryOp::Min if !register.is_scalar() && dtype != DType::U32 => {
            format!("fw_vi_{op}({x}, {y})")
        }
        BinaryOp::Max => register.select(&register.compare(x, ">", y), x, y),
        BinaryOp::Min => register.select(&register.compare(x, "<", y), x, y),
        BinaryOp::ShiftLeft | BinaryOp::ShiftRightLogical | BinaryOp::ShiftRightArithmetic => shift(op, register, x, y),
        BinaryOp::Div | BinaryOp::Rem => return divide(op, register, x, right),
        BinaryOp::Pow if register.is_scalar() => {
            let (x, y) = (register.ordered(x), register.ordered(y));
            register.wrap(&format!("fw_integer_power((uint64_t){x}, (uint64_t){y}, {})", u8::from(dtype.is_signed())))
        }
        _ => return None,
    })
}

/// A shift by a negative amount, or by the width or more, shifts every bit out.
fn shift(op: BinaryOp, register: Register, x: &str, y: &str) -> String {
    let (bits, ty) = (register.dtype.bits(), register.name());
    let within = register.truth(&format!("{} < {bits}", register.unsigned(y)));
    let amount = format!("({y} & {})", bits - 1);
    let unused = register.width() - bits;
    let top_aligned = format!("({} << {unused})", register.unsigned(x));
    let unsigned_amount = register.unsigned(&amount);
    register.wrap(&match op {
        BinaryOp::ShiftLeft => format!("({ty})({} << {unsigned_amount}) & {within}", register.unsigned(x)),
        BinaryOp::ShiftRightLogical => format!("({ty})({top_aligned} >> {unused} >> {unsigned_amount}) & {within}"),
        _ => format!("({ty}){top_aligned} >> {unused} >> (({y} | ~{within}) & {})", bits - 1),
    })
}

/// C leaves a divisor of 0 undefined, and one of -1 where the quotient overflows.
fn divide(op: BinaryOp, register: Register, x: &str, right: Argument) -> Option<String> {
    let (symbol, y) = (if op == BinaryOp::Div { '/' } else { '%' }, right.text);
    let by = |divisor: &str| format!("{} {symbol} {}", register.ordered(x), register.scalar().ordered(divisor));
    if let Some(divisor) = right.constant.filter(|divisor| divisor.as_int() > 0) {
        return Some(register.wrap(&by(&literal(register.dtype, divisor))));
    }
    let negated = format!("({})-{}", register.name(), register.unsigned(x));
    let (by_zero, by_minus_one) = if op == BinaryOp::Div { ("-1", negated.as_str()) } else { (x, "0") };
    let overflow = if register.dtype.is_signed() { format!("{y} == -1 ? {by_minus_one} : ") } else { String::new() };
    let guarded = format!("{y} == 0 ? {by_zero} : {overflow}({})({})", register.name(), by(y));
    register.is_scalar().then(|| register.wrap(&guarded))
}
