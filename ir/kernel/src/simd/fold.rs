//! The sweeps of a fold: starting its total, accumulating, and rescaling an online sum.

use fusewright_graph::{BinaryOp, CompareOp, Reducer, Scalar, ScalarOp, UnaryOp};
use itertools::Itertools;
use smallvec::SmallVec;

use super::lower::Lowering;
use super::read::{Kept, View};
use super::{Dim, Expr, Linear, Reduction, Sweep, Term};
use crate::AxisSet;
use crate::body::{self, Fold, Node};

/// Padding is not worth a test unless it is more than one part in this many of its image.
const RARE_PADDING: i64 = 16;

/// A running maximum.
#[derive(Clone)]
pub(super) struct Maximum {
    /// As it is, where its readers see 0 in place of `-inf`.
    raw: Kept,
    /// What this trip scales the sums so far by.
    factor: Option<Kept>,
}

impl Lowering<'_> {
    pub fn accumulate(&mut self, tile: usize) {
        match self.node(tile) {
            Node::Fold(fold) => self.fold(tile, fold),
            Node::RunningMax(over, _) => self.running_maximum(tile, *over),
            _ => unreachable!("only folds accumulate"),
        }
    }

    /// An online sum whose maximum is not finite is NaN, as the written softmax is.
    pub fn finish(&mut self, tile: usize) {
        let (sum, maximum) = (self.kept[tile].clone(), self.maxima[&self.nest.running_maximum(tile)].raw.clone());
        let sum = sum.expect("a sum is accumulated before it is finished");
        let [total, maximum] = [&sum, &maximum].map(|kept| self.read_kept(kept, View::default()));
        let maximum = self.exprs.convert(maximum, sum.dtype);
        let zero_or_nan = self.exprs.binary(BinaryOp::Sub, maximum, maximum);
        let value = self.exprs.binary(BinaryOp::Add, total, zero_or_nan);
        self.add(self.assignment(self.nest.tiles[tile].owner, &sum, value));
    }

    fn fold(&mut self, tile: usize, fold: &Fold) {
        let operands = &self.nest.tiles[tile].at.operands;
        let mut dims: SmallVec<[Dim; 4]> = fold.axes.iter().map(Dim::from).collect();
        let term = match fold.term {
            body::Term::Reduce(reducer, _) => {
                let value = self.operand(tile, operands[0], None);
                Term::Reduce(reducer, self.exprs.convert(value, fold.dtype))
            }
            body::Term::Product { .. } => {
                let all = (self.facts(tile).axes | fold.axes).iter().map(Dim::from).collect_vec();
                let vector = self.planned_dim(&all);
                self.dot4(tile, fold, vector, &mut dims).unwrap_or_else(|| {
                    Term::Product([0, 1].map(|side| {
                        let value = self.operand(tile, operands[side], vector);
                        self.exprs.convert(value, fold.dtype)
                    }))
                })
            }
        };
        let factor = fold.rescaled_by.and_then(|_| self.maxima[&self.nest.running_maximum(tile)].factor.clone());
        let (total, sweep) = self.reduce(tile, dims, term, factor);
        self.add(sweep);
        self.kept[tile] = Some(total);
    }

    fn running_maximum(&mut self, tile: usize, over: AxisSet) {
        let (scope, dtype) = (self.nest.tiles[tile].at.scope, self.facts(tile).dtype);
        let logit = self.read(self.nest.tiles[tile].at.operands[0], View::default());
        let (raw, sweep) =
            self.reduce(tile, over.iter().map(Dim::from).collect(), Term::Reduce(Reducer::Max, logit), None);
        let dims = self.scratch[raw.scratch].dims.clone();
        let (maximum, minor) = (self.read_kept(&raw, View::default()), dims.last().copied());
        let wide = self.exprs.convert(maximum, dtype.accumulator());
        let factor = self.has_loop(tile).then(|| self.keep(scope, dims.clone(), wide, minor));
        self.add(sweep);

        let [lowest, zero] = [f64::NEG_INFINITY, 0.0].map(|x| self.exprs.push(Expr::Constant(Scalar::float(x)), dtype));
        let is_lowest = self.exprs.map(ScalarOp::Compare(CompareOp::Eq), &[maximum, lowest]);
        let finite = self.exprs.map(ScalarOp::Select, &[is_lowest, zero, maximum]);
        let shift = self.keep(scope, dims, finite, minor);
        // Until now the factor's tile has held the maximum of the trip before.
        if let Some(factor) = &factor {
            let [earlier, shift] = [factor, &shift].map(|kept| self.read_kept(kept, View::default()));
            let shift = self.exprs.convert(shift, factor.dtype);
            let difference = self.exprs.binary(BinaryOp::Sub, earlier, shift);
            let value = self.exprs.map(ScalarOp::Unary(UnaryOp::Exp), &[difference]);
            self.add(self.assignment(scope, factor, value));
        }
        self.kept[tile] = Some(shift);
        self.maxima.insert(tile, Maximum { raw, factor });
    }

    /// A tile's accumulator, and the sweep that adds the current terms to it, scaling it by `factor` first.
    fn reduce(&mut self, tile: usize, dims: SmallVec<[Dim; 4]>, term: Term, factor: Option<Kept>) -> (Kept, Sweep) {
        let (placed, dtype) = (&self.nest.tiles[tile], self.facts(tile).dtype);
        let kept: SmallVec<[Dim; 4]> = self.facts(tile).axes.iter().map(Dim::from).collect();
        let vector = self.vector_dim(&[&kept[..], &dims[..]].concat(), None, term.operands(), None);
        let total = self.allot(kept, dtype, None, vector);
        let mut value = self.exprs.push(Expr::Constant(term.reducer().identity(dtype)), dtype);
        if self.has_loop(tile) {
            self.add(self.assignment(placed.owner, &total, value));
            value = self.read_kept(&total, View::default());
            if let Some(factor) = factor {
                let factor = self.read_kept(&factor, View::default());
                let factor = self.exprs.convert(factor, dtype);
                value = self.exprs.binary(BinaryOp::Mul, value, factor);
            }
        }
        let multiplies = match self.node(tile) {
            Node::Fold(Fold { term: body::Term::Product { operands, precision, .. }, .. }) => {
                let [left, right] = operands.map(|operand| self.body.facts(operand).dtype);
                Some((std::cmp::max_by_key(right, left, |dtype| dtype.bits()), *precision))
            }
            _ => None,
        };
        let bounds = self.padding(tile);
        let reduction =
            Some(Reduction { position: self.reductions, dims, term, bounds, multiplies, is_unrolled: false });
        self.reductions += 1;
        let sweep = Sweep { vector, reduction, ..self.assignment(placed.at.scope, &total, value) };
        (total, sweep)
    }

    /// The indices by which a convolution's taps often leave its image.
    fn padding(&self, tile: usize) -> Vec<(Linear, i64)> {
        let Node::Fold(Fold { term: body::Term::Product { operands, taps, .. }, .. }) = self.node(tile) else {
            return Vec::new();
        };
        let Node::Window { bindings, fill: Some(fill), .. } = self.body.node(operands[0]) else { return Vec::new() };
        let is_zero = matches!(self.body.node(*fill), Node::Constant(_, Scalar::ZERO));
        let bounds = bindings.iter().filter(|binding| is_zero && binding.index.axes().meets(*taps)).map(|binding| {
            let extent: usize = binding.axes.iter().map(|&axis| self.body.extent(axis)).product();
            (self.linear(&binding.index, View::default()), extent as i64)
        });
        let is_worth_testing = |(index, extent): &(Linear, i64)| {
            let [low, high] = self.exprs.range(index);
            (-low).max(0) + (high + 1 - extent).max(0) > extent / RARE_PADDING
        };
        bounds.filter(is_worth_testing).collect()
    }

    fn has_loop(&self, tile: usize) -> bool {
        self.nest.tiles[tile].owner != self.nest.tiles[tile].at.scope
    }
}
