//! Conversions that change nothing, or only round what is rounded again.

use fusewright_graph::{DType, Op, ScalarOp};

use super::{Match, REACH};
use crate::algebra::egraph::{Class, EGraph, Node, Operands};

/// A conversion to a type that holds every value is skipped on the way back, or on the way to a float.
/// Equal width is not enough: `f16` to `bf16` drops three bits. To another integer, a float saturates where an
/// integer wraps.
pub(super) fn skip_exact(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let (to, via, x) = (converts_to(outer)?, converts_to(inner)?, inner.operands[0]);
    (holds(via, g.dtype(x)) && (to == g.dtype(x) || to.is_float())).then(|| g.convert(x, to))?
}

/// `narrow(f(widen(narrow(x))))` is `narrow(f(x))`, for an element-wise `f` and a float of 16 bits or more.
///
/// The chain must end as narrow, and `x` must not come straight from a product: otherwise the rounded value is the
/// one to store or to multiply, and dropping it would double the bytes.
pub(super) fn round_once(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let to = converts_to(outer).filter(|&to| is_computed_in(to) && to.bits() < g.dtype(inner.class).bits())?;
    let wide = unrounded(g, inner, to, REACH)?;
    g.convert(wide, to)
}

pub(super) fn converts_to(node: &Node) -> Option<DType> {
    match *node.op() {
        Op::Map(ScalarOp::Convert(to)) => Some(to),
        _ => None,
    }
}

/// Whether a type is a float whose roundings are small. A narrower one is a quantisation, which the program means.
pub(in crate::algebra) fn is_computed_in(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() >= 16
}

/// Whether every value of `narrow` is one of `wide`.
pub(super) fn holds(wide: DType, narrow: DType) -> bool {
    let is_wider = wide.bits() > narrow.bits();
    match narrow {
        _ if wide == narrow => true,
        DType::Bool => true,
        // Each float of 16 bits or more has at least half of them in its significand.
        _ if wide.is_float() => is_wider && is_computed_in(wide),
        _ => is_wider && narrow.is_integer() && (wide.is_signed() || wide.is_unsigned() && narrow.is_unsigned()),
    }
}

/// An element-wise node without the round trips in it through types as wide as `end`, if it has any.
fn unrounded(g: &mut EGraph, node: &Node, end: DType, reach: usize) -> Option<Class> {
    let (Op::Map(ScalarOp::Unary(_) | ScalarOp::Binary(_)), 1..) = (node.op(), reach) else {
        return before_round_trip(g, node, end);
    };
    // The first node of a class will do, and trying them all would take exponential time.
    let operand = |&x: &Class| g.nodes(x).first().and_then(|it| unrounded(g, it, end, reach - 1)).unwrap_or(x);
    let operands: Operands = node.operands.iter().map(operand).collect();
    (operands != node.operands).then(|| g.reapply(node, &operands))?
}

fn before_round_trip(g: &EGraph, widen: &Node, end: DType) -> Option<Class> {
    let wide = converts_to(widen).filter(|wide| wide.is_float())?;
    let is_rounding = |via: DType| via.is_float() && (end.bits()..wide.bits()).contains(&via.bits());
    let x = g.nodes(widen.operands[0]).into_iter().find(|it| converts_to(it).is_some_and(is_rounding))?.operands[0];
    (g.dtype(x) == wide && g.nodes(x).iter().any(|it| matches!(it.op(), Op::Map(_)))).then_some(x)
}
