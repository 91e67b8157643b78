//! The loops, and where they put each axis.

use fusewright_graph::DType;
use fusewright_kernel::lowered::{Affine, Node, Step};
use fusewright_kernel::{Axis, AxisSet};
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use crate::triton::syntax::Printed;

/// The elements of an axis that the current blocks stand for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub index: Block,
    /// Where one of these fails, the index is padding and may lie outside the axis.
    pub guards: Vec<Block>,
    /// The one of those that tests for the axis's end alone.
    pub end: Option<Block>,
    /// The first index of the tile, if the axis has a loop.
    pub start: Option<String>,
}

impl Printer<'_> {
    /// Prints a loop. Loops with nothing between them become one, since Triton pipelines only the innermost.
    pub(super) fn repeat(&mut self, scope: usize) -> Printed<()> {
        let (own, outer) = (&self.lowered.nest().scopes[scope], self.positions.clone());
        let (_, axis) = own.within.expect("a loop has an axis");
        let (mut axes, innermost) = self.chain(scope, false);
        self.align_invariants(innermost);
        if axes.is_empty() {
            self.sweep(axis, &own.visible, innermost)?;
        } else {
            axes.insert(0, axis);
            let (counter, interior) = (self.code.fresh("trip"), std::mem::take(&mut self.interior));
            let trips = self.blocks.trips(axes.iter().copied().collect());
            self.code.open(format!("for {counter} in range({}):", self.widened(&trips.to_string())));
            self.unravel(&self.widened(&counter), &self.digits(&axes));
            self.take_steps(innermost)?;
            self.code.close();
            self.interior = interior;
        }
        self.reduce_deferred(scope);
        self.positions = outer;
        Ok(())
    }

    /// Gives the blocks that a loop's arithmetic takes from outside their axes of extent 1, ahead of the loop. If two
    /// loops each did so to one block, Triton 3.7 could use the first one's result in the second, and fail to compile.
    fn align_invariants(&mut self, scope: usize) {
        let nest = self.lowered.nest();
        for tile in nest.tiles.iter().positions(|tile| tile.at.scope == scope) {
            let axes = self.lowered.facts(tile).axes;
            if self.body.has_derived(axes) || !matches!(self.lowered.node(tile), Node::Map(..)) {
                continue;
            }
            for &operand in &nest.tiles[tile].at.operands {
                if let Some(block) = self.code.recall(&(operand, Vec::new())) {
                    let text = self.code.aligned(&block, axes);
                    self.code.bind("v", Block::new(text, axes));
                }
            }
        }
    }

    /// The value of an index, unbound.
    pub(super) fn index(&self, index: &Affine) -> Block {
        let terms = index.terms().iter().map(|(axis, coefficient)| (&self.positions[axis].index, *coefficient));
        self.sum(&terms.collect_vec(), index.constant)
    }

    /// A constant plus multiples of bound blocks.
    pub(super) fn sum(&self, terms: &[(&Block, i64)], constant: i64) -> Block {
        let axes = terms.iter().map(|(block, _)| block.axes).collect();
        let terms = terms.iter().filter(|(block, _)| block.text != "0").map(|&(block, coefficient)| {
            let factor = if coefficient.abs() == 1 { String::new() } else { format!("{} * ", coefficient.abs()) };
            (coefficient, factor + &self.code.aligned(block, axes))
        });
        let terms = terms.chain((constant != 0).then(|| (constant, constant.abs().to_string())));
        let text: String = terms.map(|(sign, term)| format!(" {} {term}", if sign < 0 { '-' } else { '+' })).collect();
        Block::new(text.strip_prefix(" + ").map_or_else(|| format!("0{text}"), str::to_owned), axes)
    }

    /// The conditions under which these axes are not padding.
    pub(super) fn guards(&self, axes: AxisSet) -> Vec<Block> {
        axes.iter().flat_map(|axis| self.positions[&axis].guards.iter().cloned()).collect()
    }

    /// The axes of the loops that follow one another at once inside a scope, and the innermost of those loops.
    pub(super) fn chain(&self, mut scope: usize, spread: bool) -> (Vec<Axis>, usize) {
        let (scopes, mut axes) = (&self.lowered.nest().scopes, Vec::new());
        while let Ok(&Step::Loop(inner)) = scopes[scope].steps.iter().filter(|&&step| !self.is_idle(step)).exactly_one()
            && scopes[inner].spread == spread
            && scopes[scope].visible.is_empty()
            && scopes[inner].visible.is_empty()
        {
            axes.extend(scopes[inner].within.map(|(_, axis)| axis));
            scope = inner;
        }
        (axes, scope)
    }

    /// Puts an axis at the tile from `start`, or with none over its whole extent.
    pub(super) fn place(&mut self, axis: Axis, start: Option<String>) {
        let (extent, tile) = (self.body.extent(axis), self.plan.tile(axis));
        let Some(&dimension) = self.code.dimensions(axis.into()).first() else {
            let index = Block::scalar(start.clone().unwrap_or("0".to_owned()));
            self.positions.insert(axis, Position { index, guards: Vec::new(), end: None, start });
            return;
        };
        let order = self.blocks.minor_first(dimension.axes);
        let inner: usize = order.iter().take_while(|&&it| it != axis).map(|&it| self.plan.tile(it)).product();
        let is_major = order.last() == Some(&axis);

        let lanes = self.widened(&format!("tl.arange(0, {})", dimension.size));
        let within = digit(&lanes, inner, (!is_major).then_some(tile));
        let text = start.as_ref().map_or(within.clone(), |start| format!("{start} + {within}"));
        let index = self.code.assign(&axis.to_string(), Block::new(text, axis.into()));
        let is_padded = is_major && inner * tile < dimension.size;
        let conditions = [
            is_padded.then(|| format!("{} < {tile}", if start.is_some() { &within } else { &index.text })),
            (!extent.is_multiple_of(tile) && self.interior.axis != Some(axis))
                .then(|| format!("{} < {extent}", index.text)),
        ];
        let [in_tile, in_axis] = conditions.map(|text| text.map(|text| self.code.bind("m", index.with(text))));
        let end = if tile >= extent { in_tile.clone() } else { in_axis.clone() };
        self.positions
            .insert(axis, Position { index, guards: in_tile.into_iter().chain(in_axis).collect(), end, start });
    }

    /// An integer in the type of indices. Left alone, a literal from 2^31 to 2^32 is unsigned, and a loop takes it for negative.
    pub(super) fn widened(&self, text: &str) -> String {
        if self.index_type == DType::I64 { format!("tl.cast({text}, tl.int64)") } else { text.to_owned() }
    }
}

/// One digit of a number in a mixed radix. The first has no `radix`.
pub(super) fn digit(number: &str, unit: usize, radix: Option<usize>) -> String {
    let quotient = if unit == 1 { number.to_owned() } else { format!("{number} // {unit}") };
    radix.map_or(quotient.clone(), |radix| format!("{quotient} % {radix}"))
}
