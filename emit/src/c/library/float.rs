//! Ops on floats. Each gives `None` where vectors must be taken lane by lane.
//!
//! A narrow float is computed as an `f32` and rounded. For `+ - * /` and `sqrt` that equals one rounding, since an
//! `f32` has more than twice its digits.

use fusewright_graph::{BinaryOp, DType, Scalar, UnaryOp};

use super::Argument;
use super::convert::round;
use super::register::{Register, literal};

/// The greatest whole exponent that is worked out by products, each of which costs half an ulp.
const MOST_FACTORS: f64 = 4.0;

pub(super) fn unary(op: UnaryOp, register: Register, x: &str) -> Option<String> {
    use UnaryOp::*;
    let value = match op {
        Neg => return Some(format!("(-{x})")),
        _ if register.is_wide_vector() => return None,
        Abs => return Some(instruction(register, "abs", "fabs", x)),
        Sign => {
            let beyond = |symbol, one: &str, rest: &str| {
                register.select(&register.compare(x, symbol, "0.0f"), &register.spread(one), rest)
            };
            return Some(beyond(">", "1.0f", &beyond("<", "-1.0f", x)));
        }
        Floor => instruction(register, "floor", "floor", x),
        Ceil => instruction(register, "ceil", "ceil", x),
        Round => instruction(register, "round", "rint", x),
        Sqrt => instruction(register, "sqrt", "sqrt", x),
        Rsqrt => format!("(1.0f / {})", instruction(register, "sqrt", "sqrt", x)),
        Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Erf | Erfc if !register.is_wide() => {
            register.call(&format!("fw_vf_{op}"), &[x])
        }
        _ if register.is_scalar() => format!("(({}){op}({x}))", register.name()),
        _ => return None,
    };
    Some(round(register, &value))
}

pub(super) fn binary(op: BinaryOp, register: Register, left: Argument, right: Argument) -> Option<String> {
    let (x, y) = (left.text, right.text);
    let value = match op {
        BinaryOp::Add => format!("({x} + {y})"),
        BinaryOp::Sub => format!("({x} - {y})"),
        BinaryOp::Mul => format!("({x} * {y})"),
        BinaryOp::Div => format!("({x} / {y})"),
        _ if register.is_wide_vector() => return None,
        BinaryOp::Max | BinaryOp::Min => return Some(extreme(op, register, left, right)),
        BinaryOp::Pow => match right.constant.and_then(|exponent| small_power(register, x, exponent.as_float())) {
            Some(power) => power,
            None if register.is_wide() => format!("pow({x}, {y})"),
            None => register.call("fw_vf_pow", &[x, y]),
        },
        BinaryOp::Rem if register.is_scalar() => format!("(({})fmod({x}, {y}))", register.name()),
        BinaryOp::Atan2 if register.is_scalar() => format!("(({})atan2({x}, {y}))", register.name()),
        _ => return None,
    };
    Some(round(register, &value))
}

/// An exact function that CPUs have as an instruction, by its name in this library and in libm.
fn instruction(register: Register, ours: &str, libm: &str, x: &str) -> String {
    let suffix = if register.is_wide() { "" } else { "f" };
    register.pick(format!("{libm}{suffix}({x})"), format!("fw_vf_{ours}({x})"))
}

/// A maximum or minimum, which is NaN if either operand is, and puts -0 below 0.
fn extreme(op: BinaryOp, register: Register, left: Argument, right: Argument) -> String {
    let (left, right) = if left.constant.is_some() { (right, left) } else { (left, right) };
    let (x, y, is_max) = (left.text, right.text, op == BinaryOp::Max);
    let bound = right.constant.filter(|bound| bound.as_float().abs() > 0.0);
    let is_relu = is_max && right.constant == Some(Scalar::ZERO);
    if register.is_scalar() {
        let (beats, negative) = if is_max { ('>', y) } else { ('<', x) };
        return match bound {
            Some(_) => format!("({y} {beats} {x} ? {y} : {x})"),
            None if is_relu => format!("({x} <= 0.0f ? 0.0f : {x})"),
            None => format!("({x} {beats} {y} || isnan({x}) || ({x} == {y} && signbit({negative})) ? {x} : {y})"),
        };
    }
    match bound {
        Some(bound) => {
            format!("fw_vf_at_{}({x}, {})", if is_max { "least" } else { "most" }, literal(DType::F32, bound))
        }
        None if is_relu => format!("fw_vf_relu({x})"),
        None => format!("fw_vf_{op}({x}, {y})"),
    }
}

/// A power by products or a square root, if the exponent allows.
fn small_power(register: Register, x: &str, exponent: f64) -> Option<String> {
    let count = exponent.abs();
    if count == 0.5 {
        // Unlike a square root, a power takes -0 to 0 and minus infinity to infinity.
        let is_least = register.compare(x, "==", "-INFINITY");
        let base = register.select(&is_least, &register.spread("INFINITY"), &format!("{x} + 0.0f"));
        let root = instruction(register, "sqrt", "sqrt", &base);
        return Some(if exponent < 0.0 { format!("(1.0f / {root})") } else { root });
    }
    let factor = if exponent < 0.0 { format!("(1.0f / {x})") } else { x.to_owned() };
    (count.fract() == 0.0 && count <= MOST_FACTORS).then(|| match count as usize {
        0 => register.spread("1.0f"),
        count => format!("({})", vec![factor; count].join(" * ")),
    })
}
