//! Products that share an operand and are added merge into one, as an adapter does into its weight.

use std::cmp::Reverse;

use fusewright_graph::{BinaryOp, Op, ScalarOp};
use itertools::Itertools;

use super::convolutions::with_one_window;
use super::linear::product_first;
use crate::algebra::egraph::{Class, EGraph, Node, Operands};
use crate::algebra::rules::is_computed_in;
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// The most additions and conversions between the sum and one of its terms.
const REACH: usize = 6;

/// `x @ v + (x @ a) @ b` is `x @ (v + a @ b)`, wherever the two stand in a sum. Filters are padded to one size.
/// The merged operand must be sure to lie in range, as in `f16` it never is.
pub(super) fn factor(whole: &mut Whole, node: &Node) -> Option<Class> {
    let mut terms = Vec::new();
    matches!(node.op(), Op::Map(ScalarOp::Binary(BinaryOp::Add))).then(|| collect(whole, node, REACH, &mut terms))?;
    if terms.len() < 2 {
        return None;
    }
    let shared = |term: &Node| innermost(whole, term).operands.into_iter().enumerate().collect_vec();
    let operands = terms.iter().map(shared).collect_vec();
    let &(side, x) = operands.iter().flatten().duplicates().next()?;
    // The merged product takes the place of the widest term, which a bias may meet before it is rounded.
    let written = terms.iter().zip(&operands).filter(|(_, own)| own.contains(&(side, x))).map(|(term, _)| term);
    let written = written.sorted_by_key(|term| Reverse(whole.egraph.dtype(term.class).bits())).collect_vec();
    let direct = |term: &&Node| {
        let merged = if term.operands[side] == x { term.class } else { product_first(whole, term, side, true)? };
        let product = std::iter::successors(whole.egraph.first(merged), |it| whole.egraph.first(*it.operands.first()?));
        product
            .take(2)
            .find(|it| !matches!(it.op(), Op::Map(ScalarOp::Convert(_))))
            .filter(|it| it.op().is_product() && it.operands[side] == x)
    };
    let products: Vec<Node> = written.iter().map(direct).collect::<Option<_>>()?;

    let g = &mut whole.egraph;
    let dtype =
        Some(g.dtype(written[0].class)).filter(|_| written.iter().all(|it| is_computed_in(g.dtype(it.class))))?;
    let retyped = |mut op: Op| {
        match &mut op {
            Op::Dot(dot) => dot.dtype = dtype,
            Op::Conv(conv) => conv.dtype = dtype,
            _ => {}
        }
        op
    };
    let (op, others): (_, Operands) = match products.iter().map(|it| retyped(it.op().clone())).all_equal_value() {
        Ok(op) => (op, products.iter().map(|it| it.operands[1 - side]).collect()),
        Err(_) if side == 0 => {
            with_one_window(g, &products).map(|(conv, filters)| (retyped(Op::Conv(Box::new(conv))), filters))?
        }
        Err(_) => return None,
    };
    let (narrow, first) = (others.iter().map(|&it| g.dtype(it)).all_equal_value().ok()?, g.widen(others[0])?);
    let sum = others[1..]
        .iter()
        .try_fold(first, |sum, &next| g.widen(next).and_then(|next| g.binary(BinaryOp::Add, sum, next)))?;
    let mut operands = [g.convert(sum, narrow).and_then(|it| g.in_range(it))?; 2];
    operands[side] = x;
    let merged =
        g.add(op, &operands).filter(|&it| written.iter().all(|term| g.ty(term.class).shape == g.ty(it).shape))?;
    substituted(g, node.class, &written.iter().map(|term| term.class).collect_vec(), merged, REACH + 1)?
}

/// The products that a sum adds, and that nothing else reads.
fn collect(whole: &Whole, node: &Node, reach: usize, terms: &mut Vec<Node>) {
    let own = node.operands.iter().filter(|&&x| whole.reader_count(x) == 1);
    for operand in own.filter_map(|&x| whole.egraph.first(x)) {
        if operand.op().is_product() {
            terms.push(operand);
        } else if reach > 0 && is_part_of_sum(&whole.egraph, &operand) {
            collect(whole, &operand, reach - 1, terms);
        }
    }
}

fn is_part_of_sum(g: &EGraph, node: &Node) -> bool {
    let adds = matches!(node.op(), Op::Map(ScalarOp::Binary(BinaryOp::Add) | ScalarOp::Convert(_)));
    adds && is_computed_in(g.dtype(node.class)) && is_computed_in(g.dtype(node.operands[0]))
}

/// The first product of a chain in which each later one multiplies by a weight.
fn innermost(whole: &Whole, term: &Node) -> Node {
    let (g, mut node) = (&whole.egraph, term.clone());
    let earlier = |node: &Node| {
        let &x = node.operands.iter().filter(|&&x| g.facts(x).known == Known::AtRun).exactly_one().ok()?;
        g.first(x).filter(|it| it.op().is_product() && whole.reader_count(x) == 1)
    };
    while let Some(next) = earlier(&node) {
        node = next;
    }
    node
}

/// A sum with `merged` in the place of the first of `terms`, and without the others. It is empty if it had only those.
fn substituted(g: &mut EGraph, sum: Class, terms: &[Class], merged: Class, reach: usize) -> Option<Option<Class>> {
    if let Some(position) = terms.iter().position(|&term| term == sum) {
        return Some((position == 0).then_some(merged));
    }
    let Some(node) = g.first(sum).filter(|node| reach > 0 && is_part_of_sum(g, node)) else { return Some(Some(sum)) };
    let operands =
        node.operands.iter().map(|&x| substituted(g, x, terms, merged, reach - 1)).collect::<Option<Vec<_>>>()?;
    let left: Operands = operands.into_iter().flatten().collect();
    Some(if left.len() == node.operands.len() { Some(g.reapply(&node, &left)?) } else { left.first().copied() })
}
