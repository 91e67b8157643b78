//! What a node costs a run, in multiply-accumulates. It extends an island's [`work`] to what added rules can change:
//! reductions, the choice of arithmetic, and which inputs are read at all. The ratios are guesses that suit most chips.

use egg::Language;
use fusewright_graph::{BinaryOp, Op, ScalarOp, UnaryOp};

use super::whole::Whole;
use crate::algebra::egraph::{Class, Head, Term};
use crate::algebra::extract::{MACS_PER_ELEMENT, work};
use crate::canonicalise::Known;

/// Element-wise ops mostly fuse, and a parameter must always be loaded.
const OPS_PER_LOAD: u128 = 8;

pub(super) fn cost(whole: &Whole, term: &Term, class: Class) -> u128 {
    let (egraph, operands) = (&whole.egraph, term.children());
    let pass_over = |x: Class| egraph.ty(x).elements() as u128 * MACS_PER_ELEMENT;
    let reads_input = operands.iter().any(|&x| egraph.facts(x).known == Known::AtRun);
    match egraph.head(term) {
        &Head::Leaf(leaf, _) if whole.is_parameter(leaf) => OPS_PER_LOAD * pass_over(class),
        Head::Op(Op::Broadcast { .. } | Op::Constant(_) | Op::Iota { .. }, _) => 0,
        Head::Op(Op::Reduce { .. } | Op::ReduceWindow { .. }, _) if reads_input => pass_over(operands[0]),
        Head::Op(Op::Map(op), _) if reads_input => pass_over(class) * quarters(*op) / 4,
        // A rule has shown that the value does not depend on the input that this node reads.
        _ if reads_input && egraph.facts(class).known != Known::AtRun => pass_over(class),
        head => work(egraph, head, class, operands),
    }
}

/// An op's cost, in quarters of an addition's.
fn quarters(op: ScalarOp) -> u128 {
    use UnaryOp::{Cbrt, Cos, Erf, Erfc, Exp, Expm1, Log, Log1p, Rsqrt, Sin, Sqrt, Tan, Tanh};
    match op {
        // A logarithm, a product and an exponential.
        ScalarOp::Binary(BinaryOp::Pow) => 14,
        ScalarOp::Binary(BinaryOp::Div | BinaryOp::Rem | BinaryOp::Atan2) => 5,
        ScalarOp::Unary(Sqrt | Rsqrt | Cbrt | Exp | Expm1 | Log | Log1p | Sin | Cos | Tan | Tanh | Erf | Erfc) => 5,
        _ => 4,
    }
}
