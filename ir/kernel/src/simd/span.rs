//! The range that each dimension covers in the current tiles.
//!
//! Unlike the executor's, these ranges are dense. That covers more than a strided index needs, and never more than
//! the tensor has.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::Dim;
use crate::affine::Affine;
use crate::axis::Hull;
use crate::{Axis, AxisSet, Body, Plan};

/// A range of positions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Span {
    /// The current tile of an axis.
    Tile(Axis),
    /// This many, from 0.
    Whole(usize),
    /// From the least to the greatest value of some indices.
    Hull {
        /// There is at least one.
        indices: Vec<SpanIndex>,
        /// Divides both ends.
        divisor: i64,
        /// The extent to which it is clipped, which may leave it empty.
        within: Option<usize>,
    },
}

/// A constant plus multiples of positions in earlier spans.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpanIndex {
    /// The constant.
    pub constant: i64,
    /// Each span, by its place, with its coefficient.
    pub terms: SmallVec<[(usize, i64); 2]>,
}

/// What is known of a span before the launch runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Its first position, if it never moves.
    pub fixed: Option<i64>,
    /// Its greatest length.
    pub longest: usize,
    /// The only other length that it has, or `longest` again. None where its length can be anything.
    pub shortest: Option<usize>,
}

/// The dimensions of a launch, and the spans behind them.
#[derive(Debug, Default)]
pub(super) struct Dims {
    pub spans: IndexSet<Span, FxBuildHasher>,
    pub defs: Vec<DimDef>,
}

#[derive(Debug)]
pub(super) struct DimDef {
    pub span: usize,
    /// Its least and its greatest position in any tile.
    pub range: [i64; 2],
    /// The tileable axes whose tiles move it.
    pub bases: AxisSet,
    /// The tileable axes along which one step is one step of this dimension.
    pub follows: AxisSet,
}

impl Dims {
    pub fn of(body: &Body) -> Self {
        let mut dims = Self::default();
        for (axis, def) in body.all_axes().iter().zip(&body.axes) {
            let span = dims.of_axis(body, axis, def.bases);
            dims.defs.push(DimDef {
                span,
                range: [0, def.extent as i64 - 1],
                bases: def.bases,
                follows: follows(body, &axis.into()),
            });
        }
        dims
    }

    /// A new dimension over every value of `index / divisor`, in or out of any tensor, if there is room for one.
    pub fn covering(&mut self, body: &Body, index: &Affine, divisor: i64) -> Option<Dim> {
        let dim = (self.defs.len() < Dim::LIMIT).then_some(Dim(self.defs.len() as u8))?;
        let bases = body.bases(index.axes());
        let indices = vec![self.index(body, index, bases)];
        let (span, _) = self.spans.insert_full(Span::Hull { indices, divisor, within: None });
        let (low, high) = index.range(&body.axes).into_inner();
        self.defs.push(DimDef { span, range: [low / divisor, high / divisor], bases, follows: follows(body, index) });
        Some(dim)
    }

    /// By span, what a plan's tile sizes make of it.
    pub fn extents(&self, body: &Body, plan: &Plan) -> Vec<Extent> {
        let mut extents: Vec<Extent> = Vec::with_capacity(self.spans.len());
        for span in &self.spans {
            extents.push(match span {
                &Span::Tile(axis) if plan.tile(axis) < body.extent(axis) => {
                    let last = (body.extent(axis) - 1) % plan.tile(axis) + 1;
                    Extent { fixed: None, longest: plan.tile(axis), shortest: Some(last) }
                }
                &Span::Tile(axis) => Extent::at(0, body.extent(axis) as i64 - 1),
                &Span::Whole(extent) => Extent::at(0, extent as i64 - 1),
                Span::Hull { indices, divisor, within } => hull(&extents, indices, *divisor, *within),
            });
        }
        extents
    }

    /// The span of an axis, with the tileable axes outside `moving` taken whole.
    fn of_axis(&mut self, body: &Body, axis: Axis, moving: AxisSet) -> usize {
        let def = &body.axes[axis.index()];
        let span = match &def.hull {
            None if moving.contains(axis) => Span::Tile(axis),
            Some(Hull { indices, divisor }) if !indices.is_empty() => {
                let indices = indices.iter().map(|index| self.index(body, index, moving & def.bases)).collect();
                Span::Hull { indices, divisor: *divisor, within: Some(def.extent) }
            }
            _ => Span::Whole(def.extent),
        };
        self.spans.insert_full(span).0
    }

    fn index(&mut self, body: &Body, index: &Affine, moving: AxisSet) -> SpanIndex {
        let mut span = |axis: Axis| match self.defs.get(axis.index()) {
            Some(def) if def.bases.is_subset(moving) => def.span,
            _ => self.of_axis(body, axis, moving),
        };
        SpanIndex {
            constant: index.constant,
            terms: index.terms().iter().map(|&(axis, by)| (span(axis), by)).collect(),
        }
    }
}

impl Extent {
    fn at(first: i64, last: i64) -> Self {
        let length = (last - first + 1).max(0) as usize;
        Self { fixed: Some(first), longest: length, shortest: Some(length) }
    }
}

fn follows(body: &Body, index: &Affine) -> AxisSet {
    let steps = index.terms().iter().filter(|term| term.1 == 1).map(|&(axis, _)| match &body.axes[axis.index()].hull {
        None => axis.into(),
        Some(Hull { indices, divisor: 1 }) => indices.first().map(|index| follows(body, index)).unwrap_or_default(),
        Some(_) => AxisSet::EMPTY,
    });
    steps.collect()
}

fn hull(extents: &[Extent], indices: &[SpanIndex], divisor: i64, within: Option<usize>) -> Extent {
    let moving = |index: &SpanIndex| -> SmallVec<[_; 2]> {
        index.terms.iter().copied().filter(|&(span, _)| extents[span].fixed.is_none()).collect()
    };
    // A span that moves is taken to start at 0, which leaves the distance between the ends as it is.
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for index in indices {
        let (mut least, mut greatest) = (index.constant, index.constant);
        for &(span, by) in &index.terms {
            let first = extents[span].fixed.unwrap_or(0);
            let ends = [by * first, by * (first + extents[span].longest as i64 - 1)];
            (least, greatest) = (least + ends[usize::from(by < 0)], greatest + ends[usize::from(by > 0)]);
        }
        (low, high) = (low.min(least), high.max(greatest));
    }
    let limit = within.unwrap_or(usize::MAX);
    match indices.iter().map(moving).all_equal_value() {
        Ok(moving) if moving.is_empty() && within.is_none() => Extent::at(low / divisor, high / divisor),
        Ok(moving) if moving.is_empty() => Extent::at((low / divisor).max(0), (high / divisor).min(limit as i64 - 1)),
        Ok(_) => {
            let longest = ((high - low).max(0) as usize).div_ceil(divisor as usize) + 1;
            Extent { fixed: None, longest: longest.min(limit), shortest: None }
        }
        // Indices that move apart can reach from one end of the tensor to the other.
        Err(_) => Extent { fixed: None, longest: limit, shortest: None },
    }
}
