//! Products of 8-bit integers, which take four terms in each lane: a word of one operand by a word of the other.

use fusewright_graph::{BinaryOp, DType};
use itertools::Itertools;

use super::lower::Lowering;
use super::read::View;
use super::stage::Staging;
use super::{Dim, Expr, Id, Linear, Location, Term, hold};
use crate::body::{self, Fold, Node};
use crate::{Axis, AxisSet, Body};

/// The axes along which a product of 8-bit integers could take four terms at once.
pub(super) fn byte_depths(body: &Body) -> AxisSet {
    body.folds().map(|(_, fold)| byte_depth(body, fold)).collect()
}

fn byte_depth(body: &Body, fold: &Fold) -> AxisSet {
    let body::Term::Product { operands, taps, .. } = fold.term else { return AxisSet::EMPTY };
    let [left, right] = operands.map(|operand| body.facts(operand));
    let are_bytes = [left, right].iter().all(|facts| matches!(facts.dtype, DType::I8 | DType::U8));
    if are_bytes && fold.dtype.bits() == 32 { (fold.axes - taps) & left.axes & right.axes } else { AxisSet::EMPTY }
}

impl Lowering<'_> {
    /// A product of 8-bit integers as one of words, if one operand alone lies across the lanes.
    pub fn dot4(&mut self, tile: usize, fold: &Fold, vector: Option<Dim>, dims: &mut [Dim]) -> Option<Term> {
        let depth = (byte_depth(self.body, fold) & self.structure.quartered).iter().last()?;
        let (vector, operands) = (vector?, &self.nest.tiles[tile].at.operands);
        let is_in_lanes = |&side: &usize| self.facts(operands[side]).axes.iter().any(|axis| vector == axis.into());
        let side = [0, 1].into_iter().filter(is_in_lanes).exactly_one().ok()?;
        let tiles = [operands[1 - side], operands[side]];
        let words = self.exprs.dims.covering(self.body, &depth.into(), 4)?;
        dims.iter_mut().filter(|dim| **dim == depth.into()).for_each(|dim| *dim = words);
        let operands =
            [self.broadcast_word(tile, tiles[0], depth, words), self.vector_word(tiles[1], depth, words, vector)];
        Some(Term::Dot4 { operands, signed: tiles.map(|tile| self.facts(tile).dtype.is_signed()) })
    }

    fn broadcast_word(&mut self, fold: usize, tile: usize, depth: Axis, words: Dim) -> Id {
        let is_staged = hold::is_staged(self.body, self.nest, fold, tile) && !self.held[tile];
        let plain = (!is_staged).then(|| self.read(tile, View::default()));
        let word = plain.and_then(|value| self.word(value, depth, words)).filter(|&(_, stride)| stride == 1);
        let word = word.or_else(|| {
            let staged = self.stage(Staging { tile, minor: Some(depth.into()) });
            self.word(staged, depth, words).filter(|&(_, stride)| stride == 1)
        });
        match word {
            Some((location, stride)) => self.exprs.push(Expr::Word(location, stride), DType::I32),
            None => self.joined(tile, depth, words),
        }
    }

    fn vector_word(&mut self, tile: usize, depth: Axis, words: Dim, vector: Dim) -> Id {
        let plain = matches!(self.node(tile), Node::Load(_)).then(|| self.read(tile, View::default()));
        let word = plain.filter(|&it| !self.exprs.irregular([it], None).contains(vector));
        let word = word.and_then(|value| self.word(value, depth, words));
        if let Some((location, stride)) = word.filter(|(location, _)| self.can_pack(location, vector)) {
            return self.exprs.push(Expr::Word(location, stride), DType::I32);
        }
        let value = self.joined(tile, depth, words);
        let dims = (self.facts(tile).axes - depth.into()).iter().map(Dim::from).chain([words]).collect();
        let kept = self.keep(self.nest.tiles[tile].at.scope, dims, value, Some(vector));
        self.read_kept(&kept, View::default())
    }

    /// Where the first of a word's four elements lies and how far apart they are, if a value is a plain read.
    fn word(&self, value: Id, depth: Axis, words: Dim) -> Option<(Location, i64)> {
        let depth = Dim::from(depth);
        let location = self.exprs[value].location().filter(|_| !self.exprs.irregular([value], None).contains(depth))?;
        let first =
            |at: &Linear| at.clone() + (Linear::from(words) * 4 + Linear::from(depth) * -1) * at.coefficient(depth);
        let moved = match location {
            Location::Buffer(buffer, offset) => Location::Buffer(*buffer, first(offset)),
            Location::Scratch(tile, positions) => Location::Scratch(*tile, positions.iter().map(first).collect()),
        };
        Some((moved, self.stride(location, depth)))
    }

    /// A word that is put together from its four elements.
    fn joined(&mut self, tile: usize, depth: Axis, words: Dim) -> Id {
        let bytes = [0, 1, 2, 3].map(|byte| {
            let view = self.rebound(View::default(), [(depth, Linear::from(words) * 4 + byte)]);
            let value = self.read(tile, view);
            let unsigned = self.exprs.convert(value, DType::U8);
            let (wide, shift) = (self.exprs.convert(unsigned, DType::I32), self.exprs.int(8 * byte, DType::I32));
            self.exprs.binary(BinaryOp::ShiftLeft, wide, shift)
        });
        bytes.into_iter().reduce(|word, byte| self.exprs.binary(BinaryOp::Or, word, byte)).expect("there are four")
    }
}
