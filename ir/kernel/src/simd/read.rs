//! Turns the tiles of a nest into expressions, resolving windows, run-time starts and layouts into linear indices.

use fusewright_graph::{BinaryOp, DType, Scalar};
use smallvec::SmallVec;

use super::lower::Lowering;
use super::{Dim, Expr, Id, Linear, Location, Var};
use crate::Axis;
use crate::affine::Affine;
use crate::body::{Access, Binding, Node};

/// Names the indices that stand for some axes, inside windows. Any other axis stands for itself.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct View(usize);

/// A tile that lies in scratch.
#[derive(Clone)]
pub(super) struct Kept {
    pub scratch: usize,
    pub dtype: DType,
    /// The dimensions of the scratch tile that are no axis of the body, each with the index that reads it.
    pub indices: SmallVec<[(Dim, Affine); 2]>,
}

impl Lowering<'_> {
    /// The value of a tile. One that is held is computed first, in its own scope.
    pub fn read(&mut self, tile: usize, view: View) -> Id {
        if let Some(&known) = self.reads.get(&(tile, view)) {
            return known;
        }
        if self.held[tile] && self.kept[tile].is_none() {
            let value = self.compute(tile, View::default());
            let dims = self.facts(tile).axes.iter().map(Dim::from).collect();
            self.kept[tile] = Some(self.keep(self.nest.tiles[tile].at.scope, dims, value, None));
        }
        let value = match self.kept[tile].clone() {
            Some(kept) => self.read_kept(&kept, view),
            None => self.compute(tile, view),
        };
        self.reads.insert((tile, view), value);
        value
    }

    pub fn read_kept(&mut self, kept: &Kept, view: View) -> Id {
        let position = |dim: &Dim| match kept.indices.iter().find(|entry| entry.0 == *dim) {
            Some((_, index)) => self.linear(index, view),
            None => self.position(*dim, view),
        };
        let positions = self.scratch[kept.scratch].dims.iter().map(position).collect();
        self.exprs.push(Expr::Read(Location::Scratch(kept.scratch, positions)), kept.dtype)
    }

    /// A view in which these axes also stand for these indices.
    pub fn rebound(&mut self, view: View, indices: impl IntoIterator<Item = (Axis, Linear)>) -> View {
        let own = indices.into_iter().map(|(axis, index)| (Dim::from(axis), index));
        self.views.push(own.chain(self.views[view.0].iter().cloned()).collect());
        View(self.views.len() - 1)
    }

    pub fn linear(&self, index: &Affine, view: View) -> Linear {
        let terms = index.terms().iter().map(|&(axis, by)| self.position(axis.into(), view) * by);
        terms.fold(Linear::constant(index.constant), |sum, term| sum + term)
    }

    /// Where an access lies in its buffer, given the tiles of its run-time starts. Also each start as an `i64`, before
    /// and after it is clamped.
    pub fn locate(&mut self, access: &Access, starts: &[usize], view: View) -> (Location, Vec<[Id; 2]>) {
        // The body's own axes lie inside the tensor, so they divide into its dimensions where a window's indices would not.
        let laid_out = self.body.address(access);
        let (mut offset, mut clamps) = (self.linear(laid_out.as_ref().unwrap_or(&access.offset), view), Vec::new());
        for (lookup, &start) in access.lookups.iter().zip(starts) {
            let mut start = self.read(start, view);
            if self.exprs.dtype(start) == DType::U64 {
                let greatest = self.exprs.int(i64::MAX, DType::U64);
                start = self.exprs.binary(BinaryOp::Min, start, greatest);
            }
            let start = self.exprs.convert(start, DType::I64);
            let [zero, limit] = [0, lookup.limit].map(|end| self.exprs.int(end, DType::I64));
            let below = self.exprs.binary(BinaryOp::Min, start, limit);
            let clamped = self.exprs.binary(BinaryOp::Max, below, zero);
            offset = offset + Linear::from(Var::Value(clamped, lookup.limit)) * lookup.stride;
            clamps.push([start, clamped]);
        }
        let buffer = &self.body.buffers[access.buffer];
        if laid_out.is_none() {
            let digits = self.digits(offset, buffer.ty.shape.iter().copied());
            let strides = buffer.layout.strides(&buffer.ty.shape);
            offset = digits.into_iter().zip(strides).fold(Linear::default(), |sum, (at, by)| sum + at * by as i64);
        }
        (Location::Buffer(access.buffer, offset), clamps)
    }

    /// A window's value, given the index for each of its bindings.
    pub fn look_through(&mut self, tile: usize, bindings: &[Binding], indices: Vec<Linear>, view: View) -> Id {
        let (mut bounds, mut bound, body) = (Vec::new(), Vec::new(), self.body);
        for (binding, index) in bindings.iter().zip(indices) {
            let extents = binding.axes.iter().map(|&axis| body.extent(axis));
            let (size, [low, high]) = (extents.clone().product::<usize>() as i64, self.exprs.range(&index));
            if low < 0 || high >= size {
                bounds.push((index.clone(), size));
            }
            bound.extend(binding.axes.iter().copied().zip(self.digits(index, extents)));
        }
        let (operands, dtype) = (&self.nest.tiles[tile].at.operands, self.facts(tile).dtype);
        let through = self.rebound(view, bound);
        let inside = self.read(operands[0], through);
        if bounds.is_empty() {
            return inside;
        }
        let outside = match operands.get(1) {
            Some(&fill) => self.read(fill, view),
            None => self.exprs.push(Expr::Constant(Scalar::ZERO), dtype),
        };
        self.exprs.push(Expr::Within { bounds, inside, outside }, dtype)
    }

    fn compute(&mut self, tile: usize, view: View) -> Id {
        let (operands, dtype) = (&self.nest.tiles[tile].at.operands, self.facts(tile).dtype);
        match self.node(tile) {
            Node::Constant(_, value) => self.exprs.push(Expr::Constant(*value), dtype),
            Node::Index(_, index) => self.exprs.of_index(self.linear(index, view), dtype),
            Node::Load(access) => {
                let (location, _) = self.locate(access, operands, view);
                self.exprs.push(Expr::Read(location), dtype)
            }
            Node::Map(op, _) => {
                let operands: SmallVec<[Id; 3]> = operands.iter().map(|&operand| self.read(operand, view)).collect();
                self.exprs.map(*op, &operands)
            }
            Node::Window { bindings, .. } => {
                let indices = bindings.iter().map(|binding| self.linear(&binding.index, view)).collect();
                self.look_through(tile, bindings, indices, view)
            }
            Node::Fold(_) | Node::RunningMax(..) => unreachable!("a fold is accumulated before it is read"),
        }
    }

    fn position(&self, dim: Dim, view: View) -> Linear {
        self.views[view.0].iter().find(|entry| entry.0 == dim).map_or_else(|| dim.into(), |entry| entry.1.clone())
    }

    /// The index into a shape whose row-major position is `flat`.
    fn digits(&mut self, mut flat: Linear, shape: impl DoubleEndedIterator<Item = usize>) -> Vec<Linear> {
        let mut inner_first = shape.rev().peekable();
        let mut digits = Vec::new();
        while let Some(extent) = inner_first.next() {
            if inner_first.peek().is_none() {
                digits.push(flat);
                break;
            }
            let (quotient, remainder) = self.exprs.div_rem(flat, extent as i64);
            flat = quotient;
            digits.push(remainder);
        }
        digits.reverse();
        digits
    }
}
