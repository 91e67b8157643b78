//! Element-wise ops, with the choice of operation made outside the loop where speed matters.

use crate::{BinaryOp, DType, Scalar, ScalarOp, TensorType, Unpacked};

/// Evaluates `$body` with `$f` as the function that a binary op computes on `$dtype`.
///
/// For the common ops on the type `$fast`, the body is compiled apart, so that nothing is left to choose inside it.
macro_rules! with_binary {
    ($op:expr, $dtype:expr, fast on $fast:ident, |$f:ident| $body:expr) => {
        with_binary!($op, $dtype, $fast, $f, $body, Add Sub Mul Div Max)
    };
    ($op:expr, $dtype:expr, $fast:ident, $f:ident, $body:expr, $($common:ident)+) => {
        match ($op, $dtype) {
            $((BinaryOp::$common, DType::$fast) => {
                let $f = |x: Scalar, y: Scalar| ScalarOp::Binary(BinaryOp::$common).apply(DType::$fast, &[x, y]);
                $body
            })+
            (op, dtype) => {
                let $f = |x: Scalar, y: Scalar| ScalarOp::Binary(op).apply(dtype, &[x, y]);
                $body
            }
        }
    };
}
pub(super) use with_binary;

pub(super) fn map(op: ScalarOp, operands: &[&Unpacked], ty: TensorType) -> Unpacked {
    let (first, last) = (operands[0].elements(), operands[operands.len() - 1]);
    let (pairs, dtype) = (first.iter().zip(last.elements()), last.ty().dtype);
    let elements = match op {
        ScalarOp::Convert(to) => return last.convert(to),
        ScalarOp::Unary(op) => first.iter().map(|&x| ScalarOp::Unary(op).apply(dtype, &[x])).collect(),
        ScalarOp::Bitcast(to) => first.iter().map(|&x| ScalarOp::Bitcast(to).apply(dtype, &[x])).collect(),
        ScalarOp::Binary(op) => with_binary!(op, dtype, fast on F32, |f| pairs.map(|(&x, &y)| f(x, y)).collect()),
        ScalarOp::Compare(op) => pairs.map(|(&x, &y)| ScalarOp::Compare(op).apply(dtype, &[x, y])).collect(),
        ScalarOp::Select => {
            let triples = pairs.zip(operands[1].elements());
            triples.map(|((&choice, &no), &yes)| ScalarOp::Select.apply(dtype, &[choice, yes, no])).collect()
        }
    };
    Unpacked::new(ty, elements)
}

/// The 64-bit type that holds every element of `dtype` in the same [`Scalar`], to accumulate in.
pub(super) fn widest(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_float() => DType::F64,
        _ if dtype.is_signed() => DType::I64,
        _ => DType::U64,
    }
}

/// The tensor of totals that were accumulated in the [`widest`] type, each rounded once.
pub(super) fn rounded(ty: TensorType, mut totals: Vec<Scalar>) -> Unpacked {
    let wide = widest(ty.dtype);
    totals.iter_mut().for_each(|total| *total = total.convert(wide, ty.dtype));
    Unpacked::new(ty, totals)
}
