//! Element-wise operations in Triton, with the interpreter's meaning. Operands are variables, perhaps subscripted.
//!
//! Where the GPU has no 8-bit floats, a block of them is a block of their bytes.

use fusewright_graph::{BinaryOp, DType, Reducer, Scalar, ScalarOp, UnaryOp};
use fusewright_kernel::{Architecture, Numerics};
use itertools::Itertools;

use crate::operator::comparison;
use crate::triton::nibbles::Spelling;
use crate::triton::syntax::{literal, triton_type};

const NIBBLES: Spelling = Spelling { encode: "_to_f4", decode: "_from_f4", clamp: "_clamp" };

/// What decides how an operation is spelt.
#[derive(Clone, Copy)]
pub(in crate::triton) struct Dialect {
    pub numerics: Numerics,
    pub architecture: Architecture,
}

impl Dialect {
    /// Whether kernels hold elements of this type as `tl.uint8`.
    pub fn holds_as_bytes(self, dtype: DType) -> bool {
        is_f8(dtype) && !self.architecture.has_f8()
    }

    /// The operation on `x`, of which the last has `dtype`.
    pub fn expression(self, op: ScalarOp, dtype: DType, x: &[String]) -> String {
        if let Some(value) = NIBBLES.expression(op, dtype, x, |op, dtype, x| self.expression(op, dtype, x)) {
            return value;
        }
        let is_native = match op {
            ScalarOp::Select | ScalarOp::Convert(_) | ScalarOp::Bitcast(_) => true,
            ScalarOp::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) => dtype.bits() > 8,
            _ => dtype.bits() > 16,
        };
        if dtype.is_float() && !is_native {
            let wide = x.iter().map(|x| self.converted(x, dtype, DType::F32)).collect_vec();
            let value = self.expression(op, DType::F32, &wide);
            let is_rounded = op.result(dtype) == dtype;
            return if is_rounded { self.converted(&format!("({value})"), DType::F32, dtype) } else { value };
        }
        let is_exact = self.numerics == Numerics::Strict;
        let narrowed = |value| match dtype.bits() < 32 && dtype != DType::Bool {
            true => format!("({value}).to({})", triton_type(dtype)),
            false => value,
        };
        match op {
            ScalarOp::Unary(op) if dtype.is_float() => of_float(op, dtype, &x[0], is_exact),
            ScalarOp::Unary(op) => narrowed(of_integer(op, dtype, &x[0])),
            ScalarOp::Binary(op) if dtype.is_float() => of_floats(op, dtype, &x[0], &x[1], is_exact),
            ScalarOp::Binary(op) => narrowed(of_integers(op, dtype, &x[0], &x[1])),
            ScalarOp::Compare(op) => format!("{} {} {}", x[0], comparison(op), x[1]),
            ScalarOp::Select => format!("tl.where({})", x.join(", ")),
            ScalarOp::Convert(to) => self.converted(&x[0], dtype, to),
            ScalarOp::Bitcast(to) => self.bitcast(&x[0], to),
        }
    }

    pub fn converted(self, x: &str, from: DType, to: DType) -> String {
        let is_narrow = from.is_float() && from.bits() < 32 && !to.is_float();
        match (from, to) {
            _ if from == to => x.to_owned(),
            _ if from.bits() == 4 || to.bits() == 4 => self.expression(ScalarOp::Convert(to), from, &[x.to_owned()]),
            // Triton's own conversions saturate.
            (DType::F32, _) if is_f8(to) => self.bitcast(&format!("_to_{to}({x})"), to),
            (_, DType::F32) if self.holds_as_bytes(from) => format!("_from_{from}({x})"),
            _ if is_narrow || is_f8(to) || is_f8(from) && to != DType::F32 => {
                self.converted(&self.converted(x, from, DType::F32), DType::F32, to)
            }
            (_, DType::Bool) => format!("{x} != 0"),
            _ if from.is_float() && to.is_integer() => {
                let [least, greatest] = [Reducer::Max, Reducer::Min].map(|reducer| literal(reducer.identity(to), to));
                format!("_to_integer({x}, {}, {least}, {greatest})", triton_type(to))
            }
            _ => format!("{x}.to({})", triton_type(to)),
        }
    }

    /// A block of one value.
    pub fn filled(self, shape: &str, value: Scalar, dtype: DType) -> String {
        let dtype = dtype.holder();
        // Triton has no literals of these types, and drops the sign of a literal zero.
        if is_f8(dtype) || dtype == DType::BF16 || dtype.is_float() && value == Scalar::float(-0.0) {
            return self
                .bitcast(&format!("tl.full({shape}, {:#x}, tl.uint{})", value.to_bits(dtype), dtype.bits()), dtype);
        }
        format!("tl.full({shape}, {}, {})", literal(value, dtype), triton_type(dtype))
    }

    fn bitcast(self, x: &str, to: DType) -> String {
        format!("{x}.to({}, bitcast=True)", triton_type(if self.holds_as_bytes(to) { DType::U8 } else { to }))
    }
}

fn is_f8(dtype: DType) -> bool {
    matches!(dtype, DType::F8 | DType::F8E5M2)
}

/// Triton's own `exp`, `/` and `rsqrt` of `f32` are a few units in the last place off.
fn of_float(op: UnaryOp, dtype: DType, x: &str, is_exact: bool) -> String {
    match op {
        UnaryOp::Neg => format!("{x} * -1.0"),
        UnaryOp::Sign => format!("tl.where({x} > 0, 1.0, tl.where({x} < 0, -1.0, {x}))"),
        UnaryOp::Cbrt => format!("_cbrt({x})"),
        UnaryOp::Round => format!("libdevice.rint({x})"),
        UnaryOp::Sqrt if dtype == DType::F32 => format!("tl.sqrt_rn({x})"),
        UnaryOp::Exp | UnaryOp::Rsqrt if dtype == DType::F32 && !is_exact => format!("tl.{op}({x})"),
        UnaryOp::Abs | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Sqrt | UnaryOp::Log | UnaryOp::Erf => {
            format!("tl.{op}({x})")
        }
        _ => format!("libdevice.{op}({x})"),
    }
}

fn of_floats(op: BinaryOp, dtype: DType, x: &str, y: &str, is_exact: bool) -> String {
    match op {
        BinaryOp::Div if is_exact && dtype == DType::F32 => format!("tl.div_rn({x}, {y})"),
        BinaryOp::Max | BinaryOp::Min => format!("tl.{op}imum({x}, {y}, propagate_nan=tl.PropagateNan.ALL)"),
        BinaryOp::Rem => format!("libdevice.fmod({x}, {y})"),
        BinaryOp::Pow | BinaryOp::Atan2 => format!("libdevice.{op}({x}, {y})"),
        _ => infix(op, x, y),
    }
}

fn of_integer(op: UnaryOp, dtype: DType, x: &str) -> String {
    match op {
        UnaryOp::Neg => format!("0 - {x}"),
        UnaryOp::Abs => format!("tl.abs({x})"),
        UnaryOp::Sign => format!("({x} > 0).to({0}) - ({x} < 0).to({0})", triton_type(dtype)),
        UnaryOp::Not if dtype == DType::Bool => format!("{x} == 0"),
        UnaryOp::Not => format!("{x} ^ {}", all_ones(dtype)),
        _ => format!("_{op}({x}.to(tl.uint{0}), {0}).to({1})", dtype.bits(), triton_type(dtype)),
    }
}

fn of_integers(op: BinaryOp, dtype: DType, x: &str, y: &str) -> String {
    let (bits, own) = (dtype.bits(), triton_type(dtype));
    // A negative amount is then a large one, and shifts every bit out.
    let amount = format!("{y}.to(tl.uint{bits})");
    let divisor = format!("tl.where({y} == 0, 1, {y})");
    match op {
        BinaryOp::Max if dtype == DType::Bool => infix(BinaryOp::Or, x, y),
        BinaryOp::Min if dtype == DType::Bool => infix(BinaryOp::And, x, y),
        BinaryOp::Max | BinaryOp::Min => format!("tl.{op}imum({x}, {y})"),
        BinaryOp::Div => format!("tl.where({y} == 0, {}, {x} // {divisor})", all_ones(dtype)),
        BinaryOp::Rem => format!("tl.where({y} == 0, {x}, {x} % {divisor})"),
        BinaryOp::Pow => format!("_integer_power({x}, {y}, {bits})"),
        BinaryOp::ShiftLeft => format!("tl.where({amount} < {bits}, {x} << {y}, 0)"),
        BinaryOp::ShiftRightLogical => {
            format!("tl.where({amount} < {bits}, {x}.to(tl.uint{bits}) >> {amount}, 0).to({own})")
        }
        BinaryOp::ShiftRightArithmetic => {
            format!("({x}.to(tl.int{bits}) >> tl.minimum({amount}, {}).to(tl.int{bits})).to({own})", bits - 1)
        }
        _ => infix(op, x, y),
    }
}

fn all_ones(dtype: DType) -> String {
    literal(Scalar::from_i64(-1, dtype), dtype)
}

fn infix(op: BinaryOp, x: &str, y: &str) -> String {
    let sign = match op {
        BinaryOp::Add => '+',
        BinaryOp::Sub => '-',
        BinaryOp::Mul => '*',
        BinaryOp::Div => '/',
        BinaryOp::And => '&',
        BinaryOp::Or => '|',
        BinaryOp::Xor => '^',
        _ => unreachable!("`{op}` is no operator of Python"),
    };
    format!("{x} {sign} {y}")
}
