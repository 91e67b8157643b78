//! Copies a fold's operand to scratch, where that leaves the fold's inner loop nothing to do but load and multiply.

use fusewright_graph::ScalarOp;
use smallvec::SmallVec;

use super::hold::{self, FEW_USES};
use super::lower::Lowering;
use super::read::{Kept, View};
use super::{Dim, Expr, Id, Linear, Location};
use crate::AxisSet;
use crate::affine::Affine;
use crate::body::Node;

/// A matrix whose elements are each multiplied more often than this is copied even if its rows are contiguous. The rows
/// of a wide matrix would otherwise fall into a few sets of the cache.
const MANY_USES: usize = 32;

/// The elements in a row from which a matrix counts as wide.
const WIDE_ROW: i64 = 256;

/// A copy of a tile that is made for folds to read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Staging {
    pub tile: usize,
    pub minor: Option<Dim>,
}

impl Lowering<'_> {
    /// An operand as its fold reads it. A product says which dimension it wants across the lanes.
    pub fn operand(&mut self, fold: usize, tile: usize, vector: Option<Dim>) -> Id {
        let in_lanes = vector.filter(|&dim| self.facts(tile).axes.iter().any(|axis| dim == axis.into()));
        let staging = Staging { tile, minor: in_lanes };
        if hold::is_staged(self.body, self.nest, fold, tile) && !self.held[tile] {
            return self.stage(staging);
        }
        let (value, uses) = (self.read(tile, View::default()), hold::uses(self.body, self.nest, fold, tile));
        let Some((read, location)) = self.beneath_conversions(value).filter(|_| vector.is_some()) else { return value };
        let is_in_place = matches!(location, Location::Buffer(..));
        let is_better_staged = match in_lanes {
            Some(dim) if self.exprs.irregular([value], None).contains(dim) => true,
            Some(_) if self.is_weight(location) => false,
            Some(dim) if self.stride(location, dim) != 1 => uses > 1,
            Some(dim) => is_in_place && uses > MANY_USES && self.facts(fold).axes.iter().any(|it| dim == it.into()),
            None if is_in_place && uses > MANY_USES && self.is_strided_in_depth(fold, location) => true,
            None => uses > FEW_USES && (read != value || is_in_place && self.exprs.dtype(read).bits() < 32),
        };
        if is_better_staged { self.stage(staging) } else { value }
    }

    /// Whether each term of a fold lies in another row of an activation.
    fn is_strided_in_depth(&self, fold: usize, location: &Location) -> bool {
        let Node::Fold(fold) = self.node(fold) else { return false };
        !self.is_weight(location) && fold.axes.iter().all(|axis| self.stride(location, axis.into()).abs() >= WIDE_ROW)
    }

    fn beneath_conversions(&self, value: Id) -> Option<(Id, &Location)> {
        match &self.exprs[value] {
            Expr::Map(ScalarOp::Convert(_), operands) => self.beneath_conversions(operands[0]),
            expr => Some((value, expr.location()?)),
        }
    }

    /// Copies a tile to scratch, and gives its value there. A sliding window is copied once over the range that it
    /// slides through, with its padding.
    pub fn stage(&mut self, staging: Staging) -> Id {
        if let Some(&known) = self.staged.get(&staging) {
            return known;
        }
        let (tile, body, view) = (staging.tile, self.body, View::default());
        let (mut axes, mut ranges) = (self.facts(tile).axes, SmallVec::<[(Dim, Affine); 2]>::new());
        let value = match self.node(tile) {
            Node::Window { source, bindings, fill } if !self.held[tile] => {
                let bound: AxisSet = bindings.iter().flat_map(|binding| binding.axes.iter().copied()).collect();
                axes = (body.facts(*source).axes - bound) | fill.iter().map(|&fill| body.facts(fill).axes).collect();
                let mut indices = Vec::new();
                for binding in bindings {
                    let range =
                        hold::overlaps(body, binding).then(|| self.exprs.dims.covering(body, &binding.index, 1));
                    match range.flatten() {
                        Some(dim) => ranges.push((dim, binding.index.clone())),
                        None => axes |= binding.index.axes(),
                    }
                    indices.push(range.flatten().map_or_else(|| self.linear(&binding.index, view), Linear::from));
                }
                self.look_through(tile, bindings, indices, view)
            }
            _ => self.read(tile, view),
        };
        let dims: SmallVec<[Dim; 4]> = axes.iter().map(Dim::from).chain(ranges.iter().map(|range| range.0)).collect();
        let minor = staging.minor.filter(|dim| dims.contains(dim));
        let kept = Kept { indices: ranges, ..self.keep(self.nest.tiles[tile].at.scope, dims, value, minor) };
        let staged = self.read_kept(&kept, view);
        self.staged.insert(staging, staged);
        staged
    }
}
