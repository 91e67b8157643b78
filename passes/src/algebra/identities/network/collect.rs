//! Reads a network off the graph, from a product or a sum down to its factors.

use fusewright_graph::{BinaryOp, Dims, Op, Precision, Reducer, ScalarOp};

use super::indices::{Axes, Indices};
use super::one_hot::hot_axis;
use super::{Factor, Network, Taking};
use crate::algebra::egraph::{Class, EGraph, Node};
use crate::algebra::identities::linear::is_pointwise;
use crate::algebra::rules::{inverse, is_computed_in};
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// Ordering takes time that is exponential in the factors.
const MOST_FACTORS: usize = 6;

/// The most views and scales between two products.
const REACH: usize = 8;

/// The scales that move to the end of a network. One beyond these may be what keeps an intermediate in range.
const SCALES: std::ops::RangeInclusive<f64> = 1e-9..=1e9;

/// What a network gains by taking in the op of a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gain {
    Nothing,
    /// An axis that the factor lacks.
    Repetition,
    /// Further factors.
    Product,
}

/// How a value is reached from the network's result.
#[derive(Clone, Copy)]
struct Path {
    /// The fraction of its cost that the result bears.
    share: f64,
    /// Whether it is a term of the result's sum, with no product between.
    is_term: bool,
}

struct Collector<'w> {
    whole: &'w Whole<'w>,
    network: Network,
    taking: Taking,
    /// The factors that it will have once every operand that is waiting is one.
    factors: usize,
}

impl Network {
    /// The network that ends in a node, if that is more than the node itself.
    pub fn collect(whole: &Whole, node: &Node, taking: Taking) -> Option<Self> {
        let (g, is_term) = (&whole.egraph, matches!(node.op(), Op::Reduce { reducer: Reducer::Sum, .. }));
        if !(is_term || is_matrix_product(node.op())) || !is_computed_in(g.dtype(node.operands[0])) {
            return None;
        }
        let (factors, scales, kept, summed, rounding, precision, is_biased) = Default::default();
        let network = Self {
            indices: Indices::default(),
            factors,
            scales,
            kept,
            summed,
            written: 0.0,
            rounding,
            precision,
            is_biased,
        };
        let (mut collector, path) = (Collector { whole, network, taking, factors: 1 }, Path { share: 1.0, is_term });
        // A convolution stays one unless it can change places with another product.
        let least = if matches!(node.op(), Op::Conv(_)) { Gain::Product } else { Gain::Repetition };
        if node.operands.iter().all(|&x| collector.gain(x, path, REACH) < least) {
            return None;
        }
        let axes: Axes = g.ty(node.class).shape.iter().map(|&extent| collector.network.indices.fresh(extent)).collect();
        collector.network.kept = axes.concat();
        collector.take_in(node, axes, path)?;
        Some(collector.network)
    }
}

impl Collector<'_> {
    fn add(&mut self, value: Class, axes: Axes, path: Path) {
        let (g, indices) = (&self.whole.egraph, axes.concat());
        let node = g.first(value).filter(|_| self.gain(value, path, REACH) > Gain::Nothing);
        if let Some(node) = node.filter(|it| !matches!(it.op(), Op::Map(ScalarOp::Compare(_)))) {
            let rounds = matches!(node.op(), Op::Dot(_) | Op::Conv(_) | Op::Map(_))
                && self.gain(value, path, REACH) == Gain::Product;
            if self.take_in(&node, axes, self.onward(value, path)).is_some() {
                let types = self.network.rounding.into_iter().chain(rounds.then(|| g.dtype(value)));
                self.network.rounding = types.min_by_key(|dtype| dtype.bits());
                return;
            }
        }
        match indices.is_empty() && g.splat_value(value).is_none_or(|it| SCALES.contains(&it.abs())) {
            true => self.network.scales.push((BinaryOp::Mul, value)),
            false => self.network.factors.push(Factor { value, indices }),
        }
    }

    /// Adds the operands of a node whose result has these axes. If it gives `None` it has added nothing.
    fn take_in(&mut self, node: &Node, axes: Axes, path: Path) -> Option<()> {
        let (g, x) = (&self.whole.egraph, node.operands[0]);
        let (types, indices) = (g.operand_types(node), &mut self.network.indices);
        let operands: Vec<(Class, Axes)> = match node.op() {
            Op::Map(ScalarOp::Convert(_)) => vec![(x, axes)],
            Op::Map(ScalarOp::Binary(BinaryOp::Div)) => {
                self.network.scales.push((BinaryOp::Div, g.first(node.operands[1])?.operands.first().copied()?));
                vec![(x, axes)]
            }
            Op::Map(ScalarOp::Binary(BinaryOp::Add)) => {
                let bias = bias_of(g, node)?;
                self.network.is_biased = true;
                vec![(node.operands[if self.taking == Taking::Bias { bias } else { 1 - bias }], axes)]
            }
            Op::Map(_) => vec![(x, axes.clone()), (node.operands[1], axes)],
            Op::Reshape(_) => vec![(x, indices.regrouped(&axes.concat(), &types[0].shape)?)],
            Op::Transpose(order) => vec![(x, inverse(order).into_iter().map(|axis| axes[axis].clone()).collect())],
            Op::Broadcast { axes: targets, .. } => {
                let own =
                    |(&target, &extent): (&usize, &usize)| if extent > 1 { axes[target].clone() } else { Vec::new() };
                vec![(x, targets.iter().zip(&types[0].shape).map(own).collect())]
            }
            Op::Slice(ranges) => {
                let sliced = itertools::izip!(&types[0].shape, ranges, axes);
                vec![(x, sliced.map(|(&extent, &range, read)| indices.sliced(extent, range, read)).collect())]
            }
            op => {
                if self.factors + node.operands.len() > MOST_FACTORS + 1 {
                    return None;
                }
                let mut below: Vec<Axes> = types.iter().map(|ty| vec![Vec::new(); ty.rank()]).collect();
                for (axis, own) in axes.iter().enumerate() {
                    let sources = op.axis_sources(&types, axis)?.into_iter().enumerate();
                    sources
                        .filter_map(|(side, it)| Some((side, it?)))
                        .for_each(|(side, it)| below[side][it] = own.clone());
                }
                let summed = match op {
                    Op::Dot(dot) => dot.contract.to_vec(),
                    Op::Conv(conv) => [conv.input[1], conv.filter[1]].map(|axis| Dims::from_elem(axis, 1)).into(),
                    Op::Reduce { axes, .. } => vec![axes.clone()],
                    _ => return None,
                };
                for position in 0..summed[0].len() {
                    let own = indices.fresh(types[0].shape[summed[0][position]]);
                    summed.iter().zip(&mut below).for_each(|(summed, below)| below[summed[position]] = own.clone());
                    self.network.summed.extend(own);
                }
                node.operands.iter().copied().zip(below).collect()
            }
        };
        let precision = match node.op() {
            Op::Dot(dot) => Some(dot.precision),
            Op::Conv(conv) => Some(conv.precision),
            _ => None,
        };
        let known = self.network.precision;
        self.network.precision = known.filter(|&it| it == Precision::Highest).or(precision).or(known);
        self.factors += operands.len() - 1;
        self.network.written += path.share * self.whole.roofline.op(node.op(), &types, g.ty(node.class));
        let path = Path { is_term: path.is_term && !node.op().is_product(), ..path };
        operands.into_iter().for_each(|(operand, axes)| self.add(operand, axes, path));
        Some(())
    }

    fn onward(&self, value: Class, path: Path) -> Path {
        Path { share: path.share / self.whole.reader_count(value).max(1) as f64, ..path }
    }

    /// A product that others read too is taken in only if they could all do without it. Otherwise a norm's mean would
    /// no longer be that of the rounded values which it is subtracted from.
    fn gain(&self, value: Class, path: Path, reach: usize) -> Gain {
        let g = &self.whole.egraph;
        let Some(node) = g.first(value).filter(|_| reach > 0 && !g.facts(value).replaces_weights()) else {
            return Gain::Nothing;
        };
        let path = self.onward(value, path);
        let of_operand = |position: usize| self.gain(node.operands[position], path, reach - 1);
        let is_hot = |x: Class| self.taking == Taking::OneHots && hot_axis(g, x).is_some();
        let is_broadcast = |x: Class| g.first(x).is_some_and(|it| matches!(it.op(), Op::Broadcast { .. }));
        let is_free = path.share == 1.0 || self.whole.readers.only_contract(value);
        let product_if = |holds: bool| if holds { Gain::Product } else { Gain::Nothing };
        match node.op() {
            Op::Broadcast { .. } => of_operand(0).max(Gain::Repetition),
            Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) => of_operand(0),
            Op::Map(ScalarOp::Compare(_)) if is_hot(value) => Gain::Repetition,
            Op::Map(ScalarOp::Convert(_)) if is_hot(node.operands[0]) => Gain::Repetition,
            Op::Map(ScalarOp::Select) if is_hot(node.operands[0]) && g.splat_value(node.operands[2]) == Some(0.0) => {
                if self.factors < MOST_FACTORS {
                    Gain::Repetition
                } else {
                    Gain::Nothing
                }
            }
            _ if !node.operands.iter().chain([&value]).all(|&x| is_computed_in(g.dtype(x))) => Gain::Nothing,
            Op::Map(ScalarOp::Convert(_)) => of_operand(0),
            op if is_matrix_product(op) => product_if(is_free),
            Op::Map(ScalarOp::Binary(BinaryOp::Add)) if self.taking != Taking::OneHots && !self.network.is_biased => {
                product_if(is_free && bias_of(g, &node).is_some_and(|bias| of_operand(1 - bias) == Gain::Product))
            }
            Op::Map(ScalarOp::Binary(BinaryOp::Div)) => {
                let is_scale = is_broadcast(node.operands[1])
                    && g.splat_value(node.operands[1]).is_some_and(|it| SCALES.contains(&it.abs()));
                product_if(is_scale && of_operand(0) == Gain::Product)
            }
            Op::Map(ScalarOp::Binary(BinaryOp::Mul)) if is_free && self.factors < MOST_FACTORS => {
                let gains = [of_operand(0), of_operand(1)];
                let is_scaled = |side: usize| is_broadcast(node.operands[side]) && gains[1 - side] == Gain::Product;
                let is_outer = node.operands.iter().all(|&x| is_broadcast(x));
                product_if(is_scaled(0) || is_scaled(1) || is_outer || path.is_term && gains != [Gain::Nothing; 2])
            }
            _ => Gain::Nothing,
        }
    }
}

fn is_matrix_product(op: &Op) -> bool {
    matches!(op, Op::Dot(_)) || matches!(op, Op::Conv(conv) if is_pointwise(conv))
}

/// The position of a sum's operand that is a broadcast weight. One computed in the run might be a mean, which cancels.
fn bias_of(g: &EGraph, sum: &Node) -> Option<usize> {
    let is_broadcast = |x: Class| g.first(x).is_some_and(|it| matches!(it.op(), Op::Broadcast { .. }));
    sum.operands.iter().position(|&x| is_broadcast(x) && g.facts(x).known == Known::AtLoad)
}
