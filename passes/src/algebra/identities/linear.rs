//! Linear maps on different axes commute: a sum or a pool moves up through a product, and a product through a resize.
//!
//! That reorders the terms of a double sum. It never distributes over a difference or over a sum of exact inputs, which
//! may cancel what is large in their terms: a squared distance stays one, and a norm's mean stays out of the weights.

use std::cmp::Reverse;

use fusewright_graph::{BinaryOp, Conv, Dims, Dot, Op, Precision, Reducer, ScalarOp, Window};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::along::{Along, Matrix, moving, present, whole_axes};
use super::push::{Key, Operand, Passage, Step};
use crate::algebra::build::carrier;
use crate::algebra::egraph::{Class, EGraph, Node};
use crate::algebra::rules::{inverse, is_computed_in, pick};
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// How many ops the test for a rounded term looks through.
const REACH: usize = 8;

pub(super) fn commute(whole: &mut Whole, node: &Node) -> Option<Class> {
    if !is_computed_in(whole.egraph.dtype(node.class)) {
        return None;
    }
    let moved = match node.op() {
        Op::Reduce { reducer: Reducer::Sum, axes } => sum_first(whole, node, &Along::Sum, axes.clone())?,
        Op::ReduceWindow { reducer: Reducer::Sum, windows } => {
            let axes: Dims = windows.iter().positions(|window| *window != Window::UNIT).collect();
            sum_first(whole, node, &Along::Pool(pick(windows, &axes)), axes)?
        }
        Op::Dot(_) | Op::Conv(_) => {
            (0..2).find_map(|side| product_first(whole, node, side, false)).or_else(|| into_filter(whole, node))?
        }
        _ => return None,
    };
    Some(moved)
}

/// A product with a matrix, done before the ops that make its operand at `side`, as far up as that pays. With
/// `at_any_size` it goes into the weights of an earlier product even if they grow.
pub(super) fn product_first(whole: &mut Whole, node: &Node, side: usize, at_any_size: bool) -> Option<Class> {
    let (g, x, weight) = (&whole.egraph, node.operands[side], node.operands[1 - side]);
    let (axis, rows, conv, precision) = match node.op() {
        Op::Dot(dot) if dot.batch[0].is_empty() && dot.contract[0].len() == 1 => {
            (dot.contract[side][0], dot.contract[1 - side][0], None, dot.precision)
        }
        Op::Conv(conv) if side == 0 && is_pointwise(conv) => {
            (conv.input[1], conv.filter[1], Some(((**conv).clone(), weight)), conv.precision)
        }
        _ => return None,
    };
    let (shape, dtype) = (g.shape(x), carrier(g.dtype(node.class)));
    let is_computed = g.facts(x).known == Known::AtRun && g.first(x).is_some() && is_computed_in(g.dtype(x));
    if !is_computed || shape[axis] == 1 || whole.reader_count(x) > 1 {
        return None;
    }
    // Finding the passage reads nothing of the matrix, which is added only if it is needed.
    let (start, columns) = ((x, whole_axes(&shape, [axis])), g.ty(weight).elements() / shape[axis]);
    let probe = Along::Product(Box::new(Matrix { value: weight, conv: None, dtype, precision }));
    let mut steps = Passage::new(whole, &probe, start.clone()).steps;
    let g = &mut whole.egraph;
    let merges = |other: Class| {
        let (own, grown) = (g.ty(other).elements(), g.ty(other).elements() / shape[axis] * columns);
        let are_spare = g.facts(other).replaces_weights() && g.facts(weight).replaces_weights();
        g.facts(weight).known != Known::AtRun && (at_any_size || are_spare && grown <= own + g.ty(weight).elements())
    };
    let size = |key: &Key| match g.facts(key.0).known {
        Known::AtRun => g.ty(key.0).elements(),
        _ if merges(key.0) || matches!(g.first(key.0).as_ref().map(Node::op), Some(Op::Broadcast { .. })) => 0,
        _ => g.ty(key.0).elements(),
    };
    // The product passes one op after another, and stops where the values that it would meet are smallest in all.
    let (mut met, mut passed) = (FxHashSet::from_iter([&start]), Vec::new());
    let (mut total, mut least, mut best) = (size(&start), size(&start), 0);
    for (key, step) in steps.iter().sorted_by_key(|(key, _)| Reverse(key.0)) {
        let is_passable = !step.node.op().is_product() || step.mapped().all(|it| size(it) == 0);
        if is_passable && met.remove(key) {
            total = total - size(key) + step.mapped().filter(|&it| met.insert(it)).map(size).sum::<usize>();
            passed.push(key.clone());
            // Fewer columns than rows make a pool cheaper, though the product stays as it is.
            let lightens = columns < shape[axis] && matches!(step.node.op(), Op::ReduceWindow { .. });
            if total < least + usize::from(lightens) {
                (least, best) = (total, passed.len());
            }
        }
    }
    let passed: FxHashSet<_> = passed.into_iter().take(best).collect();
    passed.get(&start)?;
    steps.retain(|key, _| passed.contains(key));

    let leading = g.transpose(weight, moving(g.ty(weight).rank(), rows, 0))?;
    let value = g.reshape(leading, &[shape[axis], columns])?;
    let along = Along::Product(Box::new(Matrix { value, conv, dtype, precision }));
    let (product, g) = (Passage::through(&along, start, steps).build(whole)?, &mut whole.egraph);
    let order = match node.op() {
        Op::Conv(conv) => pick(&conv.input, &inverse(&conv.output)),
        _ => moving(shape.len(), axis, if side == 0 { shape.len() - 1 } else { 0 }),
    };
    let arranged = g.transpose(product, order)?;
    as_written(g, arranged, node.class)
}

/// Keeps a step only if its op is linear in what the map goes on to.
pub(super) fn admit(g: &EGraph, along: &Along, mut step: Step) -> Option<Step> {
    let Step { node, operands } = &mut step;
    let is_zero = |x: Class| g.splat_value(x) == Some(0.0);
    let is_scaled = matches!(node.op(), Op::Map(ScalarOp::Binary(BinaryOp::Mul | BinaryOp::Div) | ScalarOp::Select));
    for operand in operands.iter_mut().filter(|_| is_scaled) {
        if matches!(operand, Operand::Mapped(key) if is_uniform(g, key) && g.facts(key.0).known != Known::AtRun) {
            *operand = Operand::Stretched;
        }
    }
    let is_marked = |(operand, &x): (&Operand, &Class)| {
        matches!(operand, Operand::Mapped(_)) || is_zero(x) && g.dtype(x).is_float()
    };
    let marked: SmallVec<[bool; 3]> = operands.iter().zip(&node.operands).map(is_marked).collect();
    let is_safe = match node.op() {
        Op::Map(ScalarOp::Binary(BinaryOp::Sub)) => false,
        Op::Map(ScalarOp::Binary(BinaryOp::Add)) => {
            let terms = || node.operands.iter().map(|&x| rounding(g, x, REACH));
            let has_offset = operands.iter().any(|it| matches!(it, Operand::Mapped(key) if is_uniform(g, key)));
            let is_sum = terms().all(|it| it >= Term::Tap) || terms().any(|it| it == Term::Product);
            is_sum && !(has_offset && matches!(along, Along::Product(_)))
        }
        Op::Map(ScalarOp::Select) => true,
        Op::Gather { .. } => is_computed_in(g.dtype(node.class)),
        _ => node.operands.iter().chain([&node.class]).all(|&x| is_computed_in(g.dtype(x))),
    };
    let passes = is_safe && node.op().is_linear_in(&marked) && step.mapped().next().is_some();
    passes.then_some(step)
}

/// A convolution that takes into its filter the pointwise one before it, if the weights do not grow.
fn into_filter(whole: &mut Whole, node: &Node) -> Option<Class> {
    let first = whole.egraph.first(node.operands[0]).filter(|it| whole.reader_count(it.class) == 1)?;
    let (Op::Conv(later), Op::Conv(earlier), g) = (node.op(), first.op(), &mut whole.egraph) else { return None };
    let weights = [node.operands[1], first.operands[1]];
    let are_spare = weights.iter().all(|&it| g.facts(it).replaces_weights() && is_computed_in(g.dtype(it)));
    let is_alike = earlier.output == later.input && g.dtype(weights[0]) == g.dtype(weights[1]);
    if !are_spare || !is_alike || !is_pointwise(earlier) || later.groups > 1 || !is_computed_in(earlier.dtype) {
        return None;
    }
    let (rank, channels) =
        (later.filter.len(), [earlier.filter[0], earlier.filter[1]].map(|it| g.ty(weights[1]).shape[it]));
    let leading = g.transpose(weights[1], earlier.filter.clone())?;
    let matrix = g.reshape(leading, &channels)?;
    let contract = [later.filter[1], 0].map(|axis| Dims::from_elem(axis, 1));
    let dot = Dot { batch: Default::default(), contract, dtype: g.dtype(matrix), precision: Precision::Highest };
    let merged = g.add(Op::Dot(Box::new(dot)), &[weights[0], matrix]).and_then(|it| g.in_range(it))?;
    let filter =
        g.transpose(merged, moving(rank, rank - 1, later.filter[1])).filter(|&it| g.facts(it).replaces_weights())?;
    let precision = if earlier.precision == Precision::Highest { earlier.precision } else { later.precision };
    let conv = Conv { input: earlier.input.clone(), precision, ..Conv::clone(later) };
    g.add(Op::Conv(Box::new(conv)), &[first.operands[0], filter])
}

/// Whether a convolution is a product of each pixel's channels with one matrix.
pub(super) fn is_pointwise(conv: &Conv) -> bool {
    conv.groups == 1 && conv.windows.iter().all(|it| *it == Window::UNIT)
}

/// A sum or a pool, done before the products that make its operand.
fn sum_first(whole: &mut Whole, node: &Node, along: &Along, axes: Dims) -> Option<Class> {
    let (g, x) = (&whole.egraph, node.operands[0]);
    let shape = g.shape(x);
    let shrinks = g.ty(node.class).elements() < g.ty(x).elements() && axes.iter().all(|&axis| shape[axis] > 1);
    if !shrinks || whole.reader_count(x) > 1 {
        return None;
    }
    let start = (x, whole_axes(&shape, axes));
    let mut steps = Passage::new(whole, along, start.clone()).steps;
    let mut paying = FxHashSet::default();
    for (key, step) in steps.iter().sorted_by_key(|(key, _)| key.0) {
        if step.node.op().is_product() || step.mapped().any(|it| paying.contains(it)) {
            paying.insert(key.clone());
        }
    }
    paying.get(&start)?;
    steps.retain(|key, _| paying.contains(key));
    let summed = Passage::through(along, start, steps).build(whole)?;
    as_written(&mut whole.egraph, summed, node.class)
}

/// A value in the shape and the type of an equal one.
fn as_written(g: &mut EGraph, x: Class, written: Class) -> Option<Class> {
    let reshaped = g.reshape(x, &g.shape(written))?;
    g.convert(reshaped, g.dtype(written))
}

/// Whether a value is a broadcast along all the map's axes.
fn is_uniform(g: &EGraph, (x, positions): &Key) -> bool {
    g.first(*x).is_some_and(|node| {
        let is_stretched =
            |axis| node.op().axis_sources(&g.operand_types(&node), axis).is_some_and(|it| it[0].is_none());
        matches!(node.op(), Op::Broadcast { .. }) && present(positions).all(|(_, place)| is_stretched(place.axis))
    })
}

/// What is known of a term of a sum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    /// It may be exact, so that the sum cancels exactly.
    Exact,
    /// It is a value times a weight, as in an interpolation.
    Tap,
    /// It holds the rounding of a product, which is as large as any that a reordering adds.
    Product,
}

fn rounding(g: &EGraph, x: Class, reach: usize) -> Term {
    let Some(node) = g.first(x).filter(|_| reach > 0) else { return Term::Exact };
    let of_operand = |position: usize| rounding(g, node.operands[position], reach - 1);
    match node.op() {
        Op::Dot(_) | Op::Conv(_) => Term::Product,
        Op::Map(ScalarOp::Binary(BinaryOp::Mul))
            if node.operands.iter().any(|&it| g.facts(it).known != Known::AtRun) =>
        {
            of_operand(0).max(of_operand(1)).max(Term::Tap)
        }
        Op::Map(ScalarOp::Binary(BinaryOp::Add)) => of_operand(0).max(of_operand(1)),
        Op::Map(ScalarOp::Select) => of_operand(1).max(of_operand(2)),
        Op::Map(ScalarOp::Convert(_)) | Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast { .. } => of_operand(0),
        _ => Term::Exact,
    }
}
