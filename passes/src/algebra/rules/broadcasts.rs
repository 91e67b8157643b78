//! Broadcasts move towards the result, so that less is computed and moved before them.

use fusewright_graph::{Dims, Op};

use super::Match;
use super::transposes::{inverse, pick};
use crate::algebra::egraph::{Class, EGraph};

/// The transpose of a broadcast is a broadcast to other axes.
pub(super) fn rearrange(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let (Op::Transpose(order), Op::Broadcast { shape, axes }) = (outer.op(), inner.op()) else { return None };
    g.add(Op::Broadcast { shape: pick(shape, order), axes: pick(&inverse(order), axes) }, &inner.operands)
}

/// Equal rows have equal products, so one is computed. Along a batch axis the other operand varies, and along a
/// contracted one each copy is a term of the sum, so those stay.
pub(super) fn after_dot(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let (Op::Dot(dot), Op::Broadcast { shape, axes }) = (outer.op(), inner.op()) else { return None };
    let (x, mut least) = (inner.operands[0], shape.clone());
    for free in dot.free_axes(side, shape.len()) {
        least[free] = axes.iter().position(|&axis| axis == free).map_or(1, |own| g.ty(x).shape[own]);
    }
    if least == *shape {
        return None;
    }
    let operand = g.add(Op::Broadcast { shape: least, axes: axes.clone() }, &[x])?;
    let product = g.replace(outer, side, operand)?;
    let shape: Dims = g.ty(outer.class).shape.clone();
    g.add(Op::Broadcast { axes: (0..shape.len()).collect(), shape }, &[product])
}
