//! Scales that are known at load move into weights, and shifts merge. A batch norm thus leaves one add.
//!
//! A weight takes a scale only if the result can replace it, so not if it is dequantised or has other users.

use fusewright_graph::BinaryOp::{self, Add, Div, Mul, Sub};
use fusewright_graph::{DType, Op, ScalarOp};

use super::converts::{converts_to, holds, is_computed_in};
use super::{Match, REACH};
use crate::algebra::channel::PerChannel;
use crate::algebra::egraph::{Class, EGraph, Node};
use crate::canonicalise::Known;

/// `(x @ w + b) * s` is `x @ (w * s) + b * s`, and `(x * a + b) * s` is `x * (a * s) + b * s`.
pub(super) fn fold_output(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let scale = Affine::at(g, outer, side, [Mul, Div])?;
    absorb(g, inner, scale.op, scale.by, REACH)
}

/// `(x * s) @ w` is `x @ (s * w)` where `s` varies along a summed axis alone. Padding is zero, so it stays right.
pub(super) fn fold_input(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let weight = outer.op().is_product().then(|| outer.operands[1 - side]);
    let weight = weight.filter(|&it| has_wide_range(g.dtype(it)) && can_take_scale(g, it, g.dtype(inner.class)))?;
    let Affine { x, op, by } = peel_scale(g, inner, REACH)?;
    let by = by.moved(|axis| match outer.op() {
        Op::Dot(dot) => Some(dot.contract[1 - side][dot.contract[side].iter().position(|&it| it == axis)?]),
        Op::Conv(conv) if side == 0 && conv.groups == 1 && axis == conv.input[1] => Some(conv.filter[1]),
        _ => None,
    })?;
    let mut operands = [by.apply(g, op, weight)?; 2];
    operands[side] = x;
    g.reapply(outer, &operands)
}

/// `(x + a) + b` is `x + (a + b)`, also where the first sum is widened.
pub(super) fn merge_shifts(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let (second, ty) = (Affine::at(g, outer, side, [Add, Sub])?, g.ty(outer.class).clone());
    let first = match converts_to(inner) {
        Some(wide) if holds(wide, g.dtype(inner.operands[0])) => {
            g.nodes(inner.operands[0]).iter().find_map(|node| Affine::of(g, node, [Add, Sub]))?
        }
        _ => Affine::of(g, inner, [Add, Sub])?,
    };
    let by = merged(g, &first, if first.op == second.op { Add } else { Sub }, second.by)?;
    let (x, shift) = (g.convert(first.x, ty.dtype)?, by.spread(g, &ty)?);
    g.binary(first.op, x, shift)
}

/// `x op by`, on floats.
struct Affine {
    x: Class,
    op: BinaryOp,
    by: PerChannel,
}

impl Affine {
    fn of(g: &EGraph, node: &Node, ops: [BinaryOp; 2]) -> Option<Self> {
        (0..2).find_map(|side| Self::at(g, node, side, ops))
    }

    /// The node as one of `ops`, with `x` at `side`.
    fn at(g: &EGraph, node: &Node, side: usize, ops: [BinaryOp; 2]) -> Option<Self> {
        let Op::Map(ScalarOp::Binary(op)) = *node.op() else { return None };
        let (x, other) = (node.operands[side], node.operands[1 - side]);
        let fits = ops.contains(&op) && (side == 0 || op.is_commutative()) && is_computed_in(g.dtype(x));
        let by = (fits && g.facts(x).known == Known::AtRun).then(|| PerChannel::of(g, other))??;
        Some(Self { x, op, by })
    }
}

/// `node op scale`, with no multiplication added to the run.
fn absorb(g: &mut EGraph, node: &Node, op: BinaryOp, scale: PerChannel, reach: usize) -> Option<Class> {
    let (ty, operand, reach) = (g.ty(node.class).clone(), *node.operands.first()?, reach.checked_sub(1)?);
    let within = |g: &mut EGraph, x, scale| g.nodes(x).iter().find_map(|it| absorb(g, it, op, scale, reach));
    if let Some(shift) = Affine::of(g, node, [Add, Sub]) {
        let x = within(g, shift.x, scale)?;
        let by = shift.by.combine(g, op, scale)?.spread(g, &ty)?;
        return g.binary(shift.op, x, by);
    }
    if let Some(first) = Affine::of(g, node, [Mul, Div]).filter(|_| has_wide_range(ty.dtype)) {
        let by = merged(g, &first, if first.op == op { Mul } else { Div }, scale)?.spread(g, &ty)?;
        return g.binary(first.op, first.x, by);
    }
    let scale = match node.op() {
        Op::Dot(_) | Op::Conv(_) => return (0..2).rev().find_map(|side| scale_weight(g, node, side, op, scale)),
        Op::Transpose(order) => scale.moved(|axis| Some(order[axis]))?,
        Op::Reshape(shape) => scale.reshaped(shape, &g.ty(operand).shape)?,
        Op::Map(ScalarOp::Convert(_)) if is_computed_in(ty.dtype) && is_computed_in(g.dtype(operand)) => scale,
        _ => return None,
    };
    let scaled = within(g, operand, scale)?;
    g.reapply(node, &[scaled])
}

/// A product whose result is scaled through its operand at `side`.
fn scale_weight(g: &mut EGraph, product: &Node, side: usize, op: BinaryOp, scale: PerChannel) -> Option<Class> {
    let weight = Some(product.operands[side]).filter(|&it| can_take_scale(g, it, g.dtype(product.class)))?;
    let scale = scale.moved(|axis| match product.op() {
        Op::Dot(dot) => {
            let free = dot.free_axes(side, g.ty(weight).rank());
            let first = if side == 0 { dot.batch[0].len() } else { g.ty(product.class).rank() - free.len() };
            dot.batch[side].get(axis).or_else(|| free.get(axis.checked_sub(first)?)).copied()
        }
        Op::Conv(conv) if side == 1 && axis == conv.output[1] => Some(conv.filter[0]),
        _ => None,
    })?;
    let scaled = scale.apply(g, op, weight)?;
    g.replace(product, side, scaled)
}

/// A node as an unscaled value of the same type, and its scale.
fn peel_scale(g: &mut EGraph, node: &Node, reach: usize) -> Option<Affine> {
    let (operand, reach) = (*node.operands.first()?, reach.checked_sub(1)?);
    let within = |g: &mut EGraph| g.nodes(operand).iter().find_map(|it| peel_scale(g, it, reach));
    let peeled = match node.op() {
        // The scale may be what keeps a value within the range of `f16`.
        Op::Map(ScalarOp::Convert(to)) if has_wide_range(*to) => within(g)?,
        Op::Reshape(shape) => {
            let peeled = within(g)?;
            Affine { by: peeled.by.reshaped(&g.ty(operand).shape, shape)?, ..peeled }
        }
        _ => return Affine::of(g, node, [Mul, Div]),
    };
    Some(Affine { x: g.reapply(node, &[peeled.x])?, ..peeled })
}

/// The scaled weight is rounded to its own type, which must be no narrower than the value that was scaled.
fn can_take_scale(g: &EGraph, weight: Class, scaled: DType) -> bool {
    g.facts(weight).replaces_weights() && is_computed_in(scaled) && holds(g.dtype(weight), scaled)
}

/// Two literals stay apart, since `(x + big) - big` is written for its rounding.
fn merged(g: &mut EGraph, first: &Affine, op: BinaryOp, second: PerChannel) -> Option<PerChannel> {
    let has_weight = [first.by, second].iter().any(|it| g.facts(it.values).known == Known::AtLoad);
    has_weight.then(|| first.by.combine(g, op, second))?
}

/// Whether a type reaches as far as `f32`. In `f16` the product of two modest scales is already 0 or infinite.
pub(super) fn has_wide_range(dtype: DType) -> bool {
    matches!(dtype, DType::BF16 | DType::F32 | DType::F64)
}
