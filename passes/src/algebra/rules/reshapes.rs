//! Reshapes move towards the result until they meet.

use fusewright_graph::{Dims, Op};

use super::Match;
use crate::algebra::channel::PerChannel;
use crate::algebra::egraph::{Class, EGraph, Node, Operands};

/// Two reshapes are one, or none.
pub(super) fn merge(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let (Op::Reshape(shape), Op::Reshape(_)) = (outer.op(), inner.op()) else { return None };
    g.reshape(inner.operands[0], shape)
}

/// `f(reshape(x), reshape(y))` is `reshape(f(x, y))` when `x` and `y` have one shape. A value for each channel goes
/// along if its axis is neither cut nor merged.
pub(super) fn sink(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let (Op::Map(_), Op::Reshape(after)) = (outer.op(), inner.op()) else { return None };
    let before = g.ty(inner.operands[0]).shape.clone();
    let operands: Operands = outer.operands.iter().map(|&x| unreshaped(g, x, &before)).collect::<Option<_>>()?;
    let moved = g.reapply(outer, &operands)?;
    g.reshape(moved, after)
}

fn unreshaped(g: &mut EGraph, x: Class, shape: &Dims) -> Option<Class> {
    let is_from_shape = |node: &Node| matches!(node.op(), Op::Reshape(_)) && g.ty(node.operands[0]).shape == *shape;
    g.nodes(x).into_iter().find(is_from_shape).map(|node| node.operands[0]).or_else(|| {
        let mut ty = g.ty(x).clone();
        let channels = PerChannel::of(g, x)?.reshaped(&ty.shape, shape)?;
        ty.shape.clone_from(shape);
        channels.spread(g, &ty)
    })
}
