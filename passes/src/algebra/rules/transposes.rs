//! Transposes move towards the result until they meet another, or a product that takes them into its axes.

use fusewright_graph::{Conv, Dims, Dot, Op};
use itertools::Itertools;

use super::Match;
use crate::algebra::channel::PerChannel;
use crate::algebra::egraph::{Class, EGraph, Node, Operands};

/// Two transposes are one, or none.
pub(super) fn merge(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let (Op::Transpose(second), Op::Transpose(first)) = (outer.op(), inner.op()) else { return None };
    g.transpose(inner.operands[0], pick(first, second))
}

/// `f(x.T, y.T)` is `f(x, y).T` for an element-wise op, padding or a pool. An operand that would need a transpose of
/// its own stops it, so their number never grows.
pub(super) fn sink(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let Op::Transpose(order) = inner.op() else { return None };
    let (x, back) = (inner.operands[0], inverse(order));
    let moved = match outer.op() {
        Op::Map(_) => {
            let operand = |(position, &y)| if position == side { Some(x) } else { untransposed(g, y, order) };
            let operands: Operands = outer.operands.iter().enumerate().map(operand).collect::<Option<_>>()?;
            g.reapply(outer, &operands)?
        }
        Op::Pad(padding) => g.add(Op::Pad(pick(padding, &back)), &[x, outer.operands[1]])?,
        Op::ReduceWindow { reducer, windows } => {
            g.add(Op::ReduceWindow { reducer: *reducer, windows: pick(windows, &back) }, &[x])?
        }
        _ => return None,
    };
    g.transpose(moved, order.clone())
}

/// A product reads the operand as it was. If that reorders the free axes of a dot, its result is transposed instead.
pub(super) fn into_operand(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let Op::Transpose(order) = inner.op() else { return None };
    let mut operands = outer.operands.clone();
    operands[side] = inner.operands[0];
    match outer.op() {
        Op::Conv(conv) => {
            let mut conv = conv.clone();
            let axes = if side == 0 { &mut conv.input } else { &mut conv.filter };
            *axes = pick(order, axes);
            g.add_product(outer, Op::Conv(conv), &operands)
        }
        Op::Dot(written) => {
            let mut dot = written.clone();
            dot.batch[side] = pick(order, &written.batch[side]);
            dot.contract[side] = pick(order, &written.contract[side]);
            let free: Dims = pick(order, &written.free_axes(side, order.len()));
            let rank = g.ty(outer.class).rank();
            let first = if side == 0 { dot.batch[0].len() } else { rank - free.len() };
            let places = free.iter().map(|axis| first + free.iter().filter(|&other| other < axis).count());
            let restored = (0..first).chain(places).chain(first + free.len()..rank).collect();
            let product = g.add_product(outer, Op::Dot(dot), &operands)?;
            g.transpose(product, restored)
        }
        _ => None,
    }
}

/// A convolution writes its axes in any order. A dot can only reorder its batch axes, and swap its operands.
pub(super) fn into_result(g: &mut EGraph, &Match { outer, inner, .. }: &Match) -> Option<Class> {
    let Op::Transpose(order) = outer.op() else { return None };
    match inner.op() {
        Op::Conv(conv) => {
            let conv = Conv { output: pick(&inverse(order), &conv.output), ..(**conv).clone() };
            g.add_product(inner, Op::Conv(Box::new(conv)), &inner.operands)
        }
        Op::Dot(dot) => {
            let (batch, free) = order.split_at(dot.batch[0].len());
            let columns = batch.len() + dot.free_axes(0, g.ty(inner.operands[0]).rank()).len();
            let [rows, columns] = [batch.len()..columns, columns..order.len()];
            let sides = match free.iter().copied() {
                free if free.clone().eq(rows.clone().chain(columns.clone())) => [0, 1],
                free if free.clone().eq(columns.chain(rows)) => [1, 0],
                _ => return None,
            };
            let batch = sides.map(|side| pick(&dot.batch[side], batch));
            let dot = Dot { batch, contract: sides.map(|side| dot.contract[side].clone()), ..**dot };
            g.add_product(inner, Op::Dot(Box::new(dot)), &sides.map(|side| inner.operands[side]))
        }
        _ => None,
    }
}

/// The permutation that undoes one.
pub(in crate::algebra) fn inverse(order: &[usize]) -> Dims {
    (0..order.len()).sorted_by_key(|&axis| order[axis]).collect()
}

/// The items at these positions.
pub(in crate::algebra) fn pick<T: Copy, C: FromIterator<T>>(items: &[T], positions: &[usize]) -> C {
    positions.iter().map(|&position| items[position]).collect()
}

/// What gives `x` when transposed by `order`, if it costs a run nothing.
fn untransposed(g: &mut EGraph, x: Class, order: &Dims) -> Option<Class> {
    let nodes = g.nodes(x);
    if let Some(node) = nodes.iter().find(|node| matches!(node.op(), Op::Transpose(same) if same == order)) {
        return Some(node.operands[0]);
    }
    let absorbs = |node: &Node| matches!(node.op(), Op::Broadcast { .. } | Op::Conv(_));
    let is_free = nodes.iter().any(absorbs) || g.facts(x).replaces_weights() || PerChannel::of(g, x).is_some();
    is_free.then(|| g.transpose(x, inverse(order)))?
}
