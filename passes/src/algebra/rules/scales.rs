//! Scales that are known at load move into weights, and shifts merge. A batch norm thus leaves one add.
//!
//! A weight takes a scale only if the result can replace it, so not if it is dequantised or has other users. Nothing
//! is merged unless its [`Range`] fits its type, so a scale stays beside an `f16` weight.

use std::cmp::min_by_key;

use fusewright_graph::BinaryOp::{self, Add, Div, Mul, Sub};
use fusewright_graph::{DType, Op, ScalarOp};

use super::converts::{converts_to, holds, is_computed_in};
use super::{Match, REACH};
use crate::algebra::channel::{PerChannel, wide_enough};
use crate::algebra::egraph::{Class, EGraph, Node};
use crate::algebra::range::Range;
use crate::canonicalise::Known;

/// `(x @ w + b) * s` is `x @ (w * s) + b * s`, and `(x * a + b) * s` is `x * (a * s) + b * s`.
pub(super) fn fold_output(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let Affine { op, by, .. } = Affine::at(g, outer, side, [Mul, Div])?;
    let result = g.dtype(outer.class);
    absorb(g, inner, Scale { op, by, result, narrowest: result }, REACH)
}

/// `(x * s) @ w` is `x @ (s * w)` where `s` varies along a summed axis alone. Padding is zero, so it stays right.
pub(super) fn fold_input(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let weight = outer.op().is_product().then(|| outer.operands[1 - side]);
    let weight = weight.filter(|&it| can_take_scale(g, it, g.dtype(inner.class)))?;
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

/// `(x + a) + b` is `x + (a + b)` in 32 bits or more, also where the first sum is widened.
///
/// Rounding `a + b` loses as much as rounding `x` does. So `x` must be a product, which has been rounded already. An
/// input may equal `-a` exactly, and leave all of `b`.
pub(super) fn merge_shifts(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let (second, ty) = (Affine::at(g, outer, side, [Add, Sub])?, g.ty(outer.class).clone());
    let first = match converts_to(inner) {
        Some(wide) if holds(wide, g.dtype(inner.operands[0])) => {
            g.nodes(inner.operands[0]).iter().find_map(|node| Affine::of(g, node, [Add, Sub]))?
        }
        _ => Affine::of(g, inner, [Add, Sub])?,
    };
    if !holds_shifts(ty.dtype) || !is_product(g, first.x, REACH) {
        return None;
    }
    let by = merged(g, &first, if first.op == second.op { Add } else { Sub }, second.by)?;
    let (x, shift) = (g.convert(first.x, ty.dtype)?, by.spread(g, &ty)?);
    g.binary(first.op, x, shift)
}

/// Whether a value is a product or a quotient, however it has been moved or converted since.
fn is_product(g: &EGraph, x: Class, reach: usize) -> bool {
    g.ops(x).any(|(op, operands)| match op {
        Op::Dot(_) | Op::Conv(_) | Op::Map(ScalarOp::Binary(Mul | Div)) => true,
        Op::Transpose(_) | Op::Reshape(_) | Op::Map(ScalarOp::Convert(_)) => {
            reach > 0 && is_product(g, operands[0], reach - 1)
        }
        _ => false,
    })
}

/// A shift may cancel what it is added to, and its rounding is then all that is left. So a new one has 32 bits.
fn holds_shifts(dtype: DType) -> bool {
    dtype.bits() >= 32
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

/// A scale on its way from a value to what that is made of.
#[derive(Clone, Copy)]
struct Scale {
    op: BinaryOp,
    by: PerChannel,
    /// The type of the scaled value.
    result: DType,
    /// The narrowest type that the value is rounded to on the way.
    narrowest: DType,
}

/// A node once scaled, with no multiplication added to the run.
///
/// Each type on the way then holds scaled values, so it must reach as far as the type in which they were written.
fn absorb(g: &mut EGraph, node: &Node, scale: Scale, reach: usize) -> Option<Class> {
    let (ty, operand, reach) = (g.ty(node.class).clone(), *node.operands.first()?, reach.checked_sub(1)?);
    let scale = Scale { narrowest: min_by_key(scale.narrowest, ty.dtype, |it| it.bits()), ..scale };
    let (Scale { op, by, result, .. }, scaled_ty) = (scale, ty.with_dtype(scale.result));
    let within = |g: &mut EGraph, x, scale| g.nodes(x).iter().find_map(|it| absorb(g, it, scale, reach));
    if Range::of_type(ty.dtype) < Range::of_type(result) {
        return None;
    }
    if let Some(shift) = Affine::of(g, node, [Add, Sub]).filter(|_| holds_shifts(result)) {
        let x = within(g, shift.x, scale)?;
        let by = shift.by.combine(g, op, by)?.spread(g, &scaled_ty)?;
        return g.binary(shift.op, x, by);
    }
    let scaled = match node.op() {
        Op::Map(ScalarOp::Binary(_)) => {
            let first = Affine::of(g, node, [Mul, Div])?;
            let by = merged(g, &first, if first.op == op { Mul } else { Div }, by)?.spread(g, &ty)?;
            let by = g.in_range(by)?;
            g.binary(first.op, first.x, by)?
        }
        Op::Dot(_) | Op::Conv(_) => (0..2).rev().find_map(|side| scale_weight(g, node, side, scale))?,
        Op::Map(ScalarOp::Convert(_)) if is_computed_in(g.dtype(operand)) => {
            within(g, operand, Scale { result: wide_enough(result, g.dtype(operand)), ..scale })?
        }
        Op::Transpose(order) => {
            let scaled = within(g, operand, Scale { by: by.moved(|axis| Some(order[axis]))?, ..scale })?;
            g.reapply(node, &[scaled])?
        }
        Op::Reshape(shape) => {
            let scaled = within(g, operand, Scale { by: by.reshaped(shape, &g.ty(operand).shape)?, ..scale })?;
            g.reapply(node, &[scaled])?
        }
        _ => return None,
    };
    g.convert(scaled, result)
}

/// A product whose result is scaled through its operand at `side`.
fn scale_weight(g: &mut EGraph, product: &Node, side: usize, scale: Scale) -> Option<Class> {
    let weight = Some(product.operands[side]).filter(|&it| can_take_scale(g, it, scale.narrowest))?;
    let by = scale.by.moved(|axis| match product.op() {
        Op::Dot(dot) => {
            let free = dot.free_axes(side, g.ty(weight).rank());
            let first = if side == 0 { dot.batch[0].len() } else { g.ty(product.class).rank() - free.len() };
            dot.batch[side].get(axis).or_else(|| free.get(axis.checked_sub(first)?)).copied()
        }
        Op::Conv(conv) if side == 1 && axis == conv.output[1] => Some(conv.filter[0]),
        _ => None,
    })?;
    let scaled = by.apply(g, scale.op, weight)?;
    g.replace(product, side, scaled)
}

/// A node as an unscaled value of the same type, and its scale.
fn peel_scale(g: &mut EGraph, node: &Node, reach: usize) -> Option<Affine> {
    let (operand, reach) = (*node.operands.first()?, reach.checked_sub(1)?);
    let within = |g: &mut EGraph| g.nodes(operand).iter().find_map(|it| peel_scale(g, it, reach));
    let peeled = match node.op() {
        // The scale may be what keeps a value within a narrower range.
        Op::Map(ScalarOp::Convert(to)) if Range::of_type(*to) >= Range::of_type(g.dtype(operand)) => within(g)?,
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
