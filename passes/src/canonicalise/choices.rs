//! Arithmetic on choices between two constants is a choice between its results, if it has only two.
//!
//! Before: `(1 - mask as f32) * -1e9`, or `where(a, 1, 0) * where(b, 1, 0) == 0`.
//! After: `where(mask, -0.0, -1e9)`, or `!(a & b)`.

use fusewright_graph::{BinaryOp, DType, Id, Op, Scalar, ScalarOp, UnaryOp};
use itertools::Itertools;
use smallvec::SmallVec;

use super::rewriter::{Draft, Rewriter};
use super::views::Views;

/// An operand that has one of two values.
struct Choice {
    position: usize,
    /// It lies under the views.
    condition: Id,
    views: Views,
    /// Where the condition fails, and where it holds.
    values: [Scalar; 2],
}

pub(super) fn map_of_choices(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let &Op::Map(op) = node.op else { return None };
    let varying = node.operands.iter().enumerate().filter(|&(_, &x)| rw.splat_value(x).is_none());
    let choices = varying.map(|(position, &x)| Choice::of(rw, op, position, x));
    let choices: SmallVec<[Choice; 2]> = choices.collect::<Option<_>>()?;
    let dtype = rw.ty(*node.operands.last()?).dtype;
    let result = |truths: [bool; 2]| {
        let mut arguments: SmallVec<[_; 3]> =
            node.operands.iter().map(|&x| rw.splat_value(x).unwrap_or_default()).collect();
        choices.iter().zip(truths).for_each(|(it, truth)| arguments[it.position] = it.values[usize::from(truth)]);
        op.apply(dtype, &arguments)
    };
    // The one case whose result differs from that of all the others.
    let cases = [[true, true], [true, false], [false, true], [false, false]];
    let (case, no) = match &choices[..] {
        [_] if op != ScalarOp::Select => ([true; 2], result([false; 2])),
        [_, _] => cases.into_iter().find_map(|case| {
            Some((case, cases.into_iter().filter(|&other| other != case).map(result).all_equal_value().ok()?))
        })?,
        _ => return None,
    };
    let yes = result(case);

    let conditions: SmallVec<[Id; 2]> =
        choices.iter().zip(case).map(|(choice, truth)| choice.having(rw, truth)).collect::<Option<_>>()?;
    let condition = match conditions[..] {
        [only] => only,
        _ => rw.add(Op::Map(ScalarOp::Binary(BinaryOp::And)), &conditions)?,
    };
    if [no, yes] == zero_and_one(node.ty.dtype) {
        return rw.add(Op::Map(ScalarOp::Convert(node.ty.dtype)), &[condition]);
    }
    let operands = [condition, rw.splat(node.ty, yes)?, rw.splat(node.ty, no)?];
    rw.add(Op::Map(ScalarOp::Select), &operands)
}

impl Choice {
    /// A plain truth counts only in a `select`. Any other op on truths is as simple as it can be.
    fn of(rw: &Rewriter, op: ScalarOp, position: usize, x: Id) -> Option<Self> {
        let (views, source) = Views::under(rw, x);
        let is_truth = |x: Id| rw.ty(x).dtype == DType::Bool;
        let (condition, values) = match (&rw.graph[source].op, &rw.graph[source].operands[..]) {
            _ if op == ScalarOp::Select && is_truth(x) => (source, zero_and_one(DType::Bool)),
            (Op::Map(ScalarOp::Select), &[condition, yes, no]) => {
                (condition, [rw.splat_value(no)?, rw.splat_value(yes)?])
            }
            (&Op::Map(ScalarOp::Convert(to)), &[condition]) if is_truth(condition) => (condition, zero_and_one(to)),
            _ => return None,
        };
        Some(Self { position, condition, views, values })
    }

    /// Where the condition has this truth, in the operand's shape.
    fn having(&self, rw: &mut Rewriter, truth: bool) -> Option<Id> {
        let condition = self.views.of(rw, self.condition)?;
        if truth { Some(condition) } else { rw.add(Op::Map(ScalarOp::Unary(UnaryOp::Not)), &[condition]) }
    }
}

fn zero_and_one(dtype: DType) -> [Scalar; 2] {
    [Scalar::ZERO, Scalar::from_i64(1, dtype)]
}
