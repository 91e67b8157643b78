//! A product distributes over a concatenation, and products whose results are concatenated join into one.

use fusewright_graph::{BinaryOp, Op, SliceRange};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::convolutions::with_one_window;
use crate::algebra::egraph::{Class, EGraph, Node, Operands};
use crate::algebra::rules::is_computed_in;
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// The most parts that a product is distributed over, since each may take a kernel. Each with a form of its own counts half.
const MOST_PARTS: usize = 4;

/// The most ops between a product and the concatenation that joins it to others.
const REACH: usize = 16;

/// `concat(a, b) @ w` is `a @ w[:n] + b @ w[n:]`, summed in the accumulator's type. Along an axis that is not
/// contracted it is `concat(a @ w, b @ w)`.
///
/// It saves the copy, and lets each part's product take its own best form, as when that part is a broadcast.
pub(super) fn distribute(whole: &mut Whole, node: &Node) -> Option<Class> {
    (0..2).filter(|_| node.op().is_product()).find_map(|side| distribute_at(whole, node, side))
}

/// `concat(f(x @ v), f(x @ w))` is `f(x @ concat(v, w))`, for neighbouring parts. Filters are padded to one size.
pub(super) fn join_products(whole: &mut Whole, node: &Node) -> Option<Class> {
    let (&Op::Concatenate(axis), parts) = (node.op(), &node.operands) else { return None };
    let (mut joined, mut start) = (Vec::new(), 0);
    while start < parts.len() {
        let own = parts[start..].iter().take_while(|&&part| whole.reader_count(part) == 1).count();
        let run = (2..=own).rev().find_map(|length| {
            let mut joiner = Joiner { g: &mut whole.egraph, known: FxHashMap::default(), has_product: false };
            let run = joiner.join(parts[start..start + length].into(), axis, REACH)?;
            joiner.has_product.then_some((run, length))
        });
        let (part, length) = run.unwrap_or((parts[start], 1));
        joined.push(part);
        start += length;
    }
    match joined[..] {
        [only] => Some(only),
        _ => (joined.len() < parts.len()).then(|| whole.egraph.add(node.op().clone(), &joined))?,
    }
}

fn distribute_at(whole: &mut Whole, node: &Node, side: usize) -> Option<Class> {
    let (joined, other) = (whole.egraph.first(node.operands[side])?, node.operands[1 - side]);
    let &Op::Concatenate(axis) = joined.op() else { return None };
    let is_own = whole.reader_count(joined.class) == 1 && whole.egraph.facts(joined.class).known == Known::AtRun;
    let (dtype, g) = (whole.egraph.dtype(node.class), &mut whole.egraph);
    if !is_own || joined.operands.len() > 2 * MOST_PARTS || !is_computed_in(g.dtype(joined.class)) {
        return None;
    }
    let mut op = node.op().clone();
    let (contracted, result_type) = match &mut op {
        Op::Dot(dot) => {
            (dot.contract[side].iter().position(|&it| it == axis).map(|it| dot.contract[1 - side][it]), &mut dot.dtype)
        }
        Op::Conv(conv) => {
            ((side == 0 && conv.groups == 1 && axis == conv.input[1]).then(|| conv.filter[1]), &mut conv.dtype)
        }
        _ => return None,
    };
    let has_own_form = |&part: &Class| has_own_form(g, part) || !whole.repeats.of(g, part).is_empty();
    let (parts, formed) = (joined.operands.len(), joined.operands.iter().map(has_own_form).filter(|&it| it).count());
    let is_weighted = contracted.is_some() && g.facts(other).known != Known::AtRun;
    let pays = (formed > 0 || is_weighted) && 2 * parts - formed <= 2 * MOST_PARTS;
    let (partner, along) = match contracted {
        _ if !pays => return None,
        Some(partner) => {
            *result_type = dtype.accumulator();
            (Some(partner), None)
        }
        None => {
            let types = g.operand_types(node);
            let sources = (0..g.ty(node.class).rank()).filter_map(|it| Some((it, op.axis_sources(&types, it)?)));
            sources
                .into_iter()
                .find(|(_, sources)| sources[side] == Some(axis))
                .map(|(it, sources)| (sources[1 - side], Some(it)))?
        }
    };
    let (mut products, mut start) = (Vec::new(), 0);
    for &part in &joined.operands {
        let range = SliceRange { start, end: start + g.ty(part).shape[axis], step: 1 };
        let mut operands = [g.slice(other, partner.map(|axis| (axis, range)))?; 2];
        (operands[side], start) = (part, range.end);
        products.push(g.add(op.clone(), &operands)?);
    }
    if let Some(along) = along {
        return g.add(Op::Concatenate(along), &products);
    }
    let sum = products[1..].iter().try_fold(products[0], |sum, &next| g.binary(BinaryOp::Add, sum, next))?;
    g.convert(sum, dtype)
}

/// Whether a part is a weight or a view of a product, either of which a further product can merge with.
fn has_own_form(g: &EGraph, part: Class) -> bool {
    let views = std::iter::successors(g.first(part), |node| {
        matches!(node.op(), Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_)).then(|| g.first(node.operands[0]))?
    });
    g.facts(part).known != Known::AtRun || views.take(REACH).any(|node| matches!(node.op(), Op::Dot(_)))
}

/// Moves a concatenation up through ops that all its parts share.
struct Joiner<'g> {
    g: &'g mut EGraph,
    known: FxHashMap<(Operands, usize), Option<Class>>,
    has_product: bool,
}

impl Joiner<'_> {
    fn join(&mut self, parts: Operands, axis: usize, reach: usize) -> Option<Class> {
        if let Some(&known) = self.known.get(&(parts.clone(), axis)) {
            return known;
        }
        let are_weights = parts.iter().all(|&part| self.g.facts(part).known != Known::AtRun);
        let nodes: Option<Vec<Node>> = parts.iter().map(|&part| self.g.first(part)).collect();
        let nodes = nodes.filter(|nodes| reach > 0 && (!are_weights || matches!(nodes[0].op(), Op::Broadcast { .. })));
        let joined = nodes.and_then(|nodes| self.join_ops(&nodes, axis, reach - 1));
        let joined = joined.or_else(|| are_weights.then(|| self.g.add(Op::Concatenate(axis), &parts))?);
        self.known.insert((parts, axis), joined);
        joined
    }

    fn join_ops(&mut self, nodes: &[Node], axis: usize, reach: usize) -> Option<Class> {
        let g = &mut *self.g;
        let (rank, extent) = (g.ty(nodes[0].class).rank(), nodes.iter().map(|node| g.ty(node.class).shape[axis]).sum());
        let sources =
            nodes.iter().map(|node| node.op().axis_sources(&g.operand_types(node), axis)).all_equal_value().ok()??;
        let mut columns =
            (0..sources.len()).map(|at| nodes.iter().map(|node| node.operands[at]).collect::<Operands>()).collect_vec();
        if sources.iter().zip(&columns).any(|(source, column)| source.is_none() && !column.iter().all_equal()) {
            return None;
        }
        let op = match nodes.iter().map(|node| node.op().clone().resized(rank, axis, extent)).all_equal_value() {
            Ok(op) => op,
            Err(_) if sources.first() == Some(&None) => {
                let (conv, filters) = with_one_window(g, nodes)?;
                columns[1] = filters;
                Op::Conv(Box::new(conv))
            }
            Err(_) => return None,
        };
        // Products that share no operand would only be batched, at the price of two copies.
        let is_product = op.is_product();
        if is_product && !sources.contains(&None) {
            return None;
        }
        self.has_product |= is_product;
        let mut operand = |(source, column): (Option<usize>, Operands)| match source {
            None => Some(column[0]),
            Some(axis) if is_product => self.g.add(Op::Concatenate(axis), &column),
            Some(axis) => self.join(column, axis, reach),
        };
        let operands: Operands = sources.into_iter().zip(columns).map(&mut operand).collect::<Option<_>>()?;
        self.g.add(op, &operands)
    }
}
