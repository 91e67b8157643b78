//! Reductions, products and online sums.

use fusewright_graph::{DType, Precision, Reducer, ScalarOp, UnaryOp};
use fusewright_kernel::lowered::{Node, Term};
use fusewright_kernel::{AxisSet, Dimension};
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use crate::triton::syntax::tuple;

impl Printer<'_> {
    /// A fold with no loop needs no accumulator, unless it is to be rescaled.
    pub(super) fn start(&mut self, tile: usize) {
        let (placed, facts) = (&self.lowered.nest().tiles[tile], self.lowered.facts(tile));
        let reducer = match self.lowered.node(tile) {
            Node::Fold(fold) if placed.owner == placed.at.scope && fold.rescaled_by.is_none() => return,
            Node::Fold(fold) => fold.reducer(),
            _ => Reducer::Max,
        };
        let dtype = carried(facts.dtype);
        let identity = reducer.identity(facts.dtype).convert(facts.dtype, dtype);
        let axes = facts.axes | self.blocks.deferred(placed.value);
        let identity = Block::new(self.dialect.filled(&self.code.shape(axes), identity, dtype), axes);
        let accumulator = self.code.assign("total", identity);
        self.accumulators.insert(tile, accumulator);
    }

    pub(super) fn accumulate(&mut self, tile: usize) {
        let x = &self.lowered.nest().tiles[tile].at.operands;
        let dtype = carried(self.lowered.facts(tile).dtype);
        let fold = match self.lowered.node(tile) {
            Node::Fold(fold) => fold,
            &Node::RunningMax(over, _) => return self.raise_maximum(tile, over, x[0]),
            _ => unreachable!("only folds accumulate"),
        };
        if fold.rescaled_by.is_some() {
            let running = self.lowered.nest().running_maximum(tile);
            let (from, to) = (self.earlier_maxima[&running].clone(), self.finite(running));
            self.rescale(tile, from, to);
        }
        let product = self.blocks.matrix_product(self.lowered.nest().tiles[tile].value);
        let dot = product.and_then(|product| self.dialect.architecture.dot(&product, self.dialect.numerics));
        let at_once = fold.axes - self.blocks.deferred(self.lowered.nest().tiles[tile].value);
        let partial = match (&fold.term, dot) {
            (Term::Product { .. }, Some((operand_type, precision))) => {
                let Some(partial) = self.multiply(tile, fold.axes, operand_type, precision) else { return };
                partial
            }
            (Term::Product { .. }, None) => {
                let [left, right] = [0, 1].map(|side| self.term(x[side], fold.axes, Reducer::Sum, dtype));
                let terms = self.code.combine("v", &[&left, &right], |x| x.join(" * "));
                self.reduce(terms, at_once, Reducer::Sum, false)
            }
            (&Term::Reduce(reducer, _), _) => {
                let terms = self.term(x[0], fold.axes, reducer, dtype);
                self.reduce(terms, at_once, reducer, dtype.is_float())
            }
        };
        self.combine(tile, fold.reducer(), partial);
    }

    /// Combines the lanes of each accumulator that kept them apart through the loop of this scope.
    pub(super) fn reduce_deferred(&mut self, scope: usize) {
        let nest = self.lowered.nest();
        for (tile, placed) in nest.tiles.iter().enumerate() {
            let is_complete = nest.scopes[scope].within.is_some_and(|(outer, _)| outer == placed.owner)
                && nest.loops_around(placed.at.scope).any(|(around, _)| around == scope);
            if let Node::Fold(fold) = self.lowered.node(tile)
                && is_complete
            {
                let (lanes, over) = (self.accumulators[&tile].clone(), self.blocks.deferred(placed.value));
                let total = self.reduce(lanes, over, fold.reducer(), fold.dtype.is_float());
                self.accumulators.insert(tile, total);
            }
        }
    }

    /// Brings an online sum to its final maximum. To one of `-inf` it becomes NaN, as written.
    pub(super) fn finish(&mut self, tile: usize) {
        let running = self.lowered.nest().running_maximum(tile);
        let (from, to) = (self.finite(running), self.accumulators[&running].clone());
        self.rescale(tile, from, to);
    }

    /// A fold or a running maximum as its readers see it.
    pub(super) fn accumulated(&mut self, tile: usize) -> Block {
        let dtype = self.lowered.facts(tile).dtype;
        let is_running = matches!(self.lowered.node(tile), Node::RunningMax(..));
        let block = if is_running { self.finite(tile) } else { self.accumulators[&tile].clone() };
        self.convert(block, carried(dtype), dtype)
    }

    /// A NaN need not reach this maximum, since it reaches the sum that the maximum rescales.
    fn raise_maximum(&mut self, tile: usize, over: AxisSet, operand: usize) {
        let terms = self.term(operand, over, Reducer::Max, carried(self.lowered.facts(tile).dtype));
        let partial = self.reduce(terms, over, Reducer::Max, false);
        let earlier = self.code.assign("earlier", self.accumulators[&tile].clone());
        self.earlier_maxima.insert(tile, earlier);
        self.combine(tile, Reducer::Max, partial);
    }

    /// A running maximum with 0 for `-inf`, so that a row with no visible element yet gives 0, not NaN.
    fn finite(&mut self, running: usize) -> Block {
        let maximum = self.accumulators[&running].clone();
        self.code.combine("v", &[&maximum], |x| format!("tl.where({0} == float(\"-inf\"), 0.0, {0})", x[0]))
    }

    fn rescale(&mut self, sum: usize, from: Block, to: Block) {
        let types = [self.lowered.nest().running_maximum(sum), sum].map(|tile| carried(self.lowered.facts(tile).dtype));
        let Node::Fold(fold) = self.lowered.node(sum) else { unreachable!("a sum is a fold") };
        let shift = self.code.combine("v", &[&from, &to], |x| match fold.own_rate() {
            Some(rate) => format!("({}) * {rate:?}", x.join(" - ")),
            None => x.join(" - "),
        });
        let (shift, dialect) = (self.convert(shift, types[0], types[1]), self.dialect);
        let exp = |x: &[String]| dialect.expression(ScalarOp::Unary(UnaryOp::Exp), types[1], x);
        let factor = self.code.combine("v", &[&shift], exp);
        self.combine(sum, Reducer::Product, factor);
    }

    fn combine(&mut self, tile: usize, reducer: Reducer, partial: Block) {
        let facts = self.lowered.facts(tile);
        let Some(total) = self.accumulators.get(&tile) else {
            self.accumulators.insert(tile, partial);
            return;
        };
        let x = [total.text.clone(), self.code.aligned(&partial, total.axes)];
        let combined = self.dialect.expression(ScalarOp::Binary(reducer.binary()), carried(facts.dtype), &x);
        self.code.push(format!("{} = {combined}", x[0]));
    }

    /// An operand of a fold in `dtype`, over all the folded axes, with the identity in their padding.
    fn term(&mut self, operand: usize, over: AxisSet, reducer: Reducer, dtype: DType) -> Block {
        let (block, own) = (self.read(operand), self.lowered.facts(operand).dtype);
        let block = self.convert(block, own, dtype);
        let block = self.masked(block, &self.guards(over), reducer.identity(own).convert(own, dtype), dtype);
        self.code.broadcast(block, over)
    }

    fn reduce(&mut self, mut block: Block, over: AxisSet, reducer: Reducer, keeps_nan: bool) -> Block {
        let dimensions = self.code.dimensions(block.axes).into_iter().enumerate().rev();
        for (axis, dimension) in dimensions.filter(|(_, dimension)| dimension.axes.meets(over)) {
            let x = &block.text;
            let text = match reducer {
                // Triton would rewrite `sum(x[:, :, None] * y[None, :, :], 1)` as a product in tf32, unless something parts the two.
                Reducer::Sum if axis == 1 && self.code.rank(block.axes) > 2 => format!("tl.sum({x} + 0, 1)"),
                Reducer::Product => format!("tl.reduce({x}, {axis}, _multiply)"),
                Reducer::Max | Reducer::Min if keeps_nan => {
                    format!("_with_nan(tl.{reducer}({x}, {axis}), {x}, {axis})")
                }
                _ => format!("tl.{reducer}({x}, {axis})"),
            };
            block = self.code.bind("v", Block::new(text, block.axes - dimension.axes));
        }
        Block::new(block.text, block.axes - over)
    }

    /// A product on the matrix unit. It returns nothing if it has added the product to the accumulator itself.
    fn multiply(&mut self, tile: usize, depth: AxisSet, dtype: DType, precision: Precision) -> Option<Block> {
        let x = &self.lowered.nest().tiles[tile].at.operands;
        let [left, right] = [0, 1].map(|side| self.lowered.facts(x[side]).axes - depth);
        let [batch, rows, columns, depths] =
            [left & right, left - right, right - left, depth].map(|axes| self.code.dimensions(axes));
        let operands = [(x[0], left, [&batch, &rows, &depths]), (x[1], right, [&batch, &depths, &columns])];
        let operands = operands.map(|(operand, axes, parts)| {
            let block = self.term(operand, depth, Reducer::Sum, dtype);
            let block = self.code.broadcast(block, axes);
            let own = self.code.dimensions(block.axes);
            reshaped(permuted(block.text, &own, &joined(parts)), parts, &sizes(parts))
        });
        let setting = match dtype {
            DType::I8 => ", out_dtype=tl.int32",
            // On sm_90, Triton would keep the whole sum in the short accumulator of its instruction, which is 32 deep.
            DType::F8 | DType::F8E5M2 => ", max_num_imprecise_acc=32",
            DType::F32 if precision == Precision::Default => ", input_precision=\"tf32\"",
            DType::F32 => ", input_precision=\"ieee\"",
            _ => "",
        };
        let (parts, own) = ([&batch, &rows, &columns], self.code.dimensions(left | right));
        let is_in_shape = joined(parts) == own && parts.iter().all(|part| part.len() < 2);
        let is_emulated = self.lowered.facts(tile).dtype.is_integer() && dtype.is_float();
        if let Some(total) = self.accumulators.get(&tile).filter(|_| is_in_shape && !is_emulated) {
            self.code.push(format!("{0} = tl.dot({1}, {0}{setting})", total.text, operands.join(", ")));
            return None;
        }
        let product =
            format!("tl.dot({}{setting}){}", operands.join(", "), if is_emulated { ".to(tl.int32)" } else { "" });
        let product = reshaped(product, parts, &joined(parts).iter().map(|it| it.size).collect_vec());
        Some(self.code.bind("v", Block::new(permuted(product, &joined(parts), &own), left | right)))
    }
}

/// The type in which a fold's result is kept while it grows.
fn carried(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I32 } else { dtype.accumulator() }
}

/// The batch, the rows and the columns of a matrix, each of any number of dimensions.
type Parts<'a> = [&'a Vec<Dimension>; 3];

fn joined(parts: Parts) -> Vec<Dimension> {
    parts.into_iter().flatten().copied().collect()
}

fn sizes(parts: Parts) -> Vec<usize> {
    parts.into_iter().filter(|part| !part.is_empty()).map(|part| part.iter().map(|it| it.size).product()).collect()
}

/// A block in this shape, if any part has several dimensions to join or to take apart.
fn reshaped(text: String, parts: Parts, shape: &[usize]) -> String {
    if parts.iter().all(|part| part.len() < 2) { text } else { format!("tl.reshape({text}, {})", tuple(shape)) }
}

fn permuted(text: String, from: &[Dimension], to: &[Dimension]) -> String {
    let order = to.iter().filter_map(|dimension| from.iter().position(|own| own == dimension));
    if from == to { text } else { format!("tl.permute({text}, {})", tuple(order)) }
}
