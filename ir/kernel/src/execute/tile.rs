//! Tiles with values. Their arithmetic is the interpreter's, so the executor differs from it only in what it indexes.

use fusewright_graph::{DType, Device, Dims, Dot, Op, Precision, Reducer, Scalar, ScalarOp, TensorType, Unpacked};
use itertools::Itertools;
use smallvec::SmallVec;

use crate::affine::Affine;
use crate::span::{Cursor, Span};
use crate::{Axis, AxisSet};

/// The positions that a tile covers: a span for each of its axes.
#[derive(Clone, Debug)]
pub(super) struct Region {
    pub axes: AxisSet,
    spans: SmallVec<[Span; 5]>,
}

#[derive(Clone, Debug)]
pub(super) struct Tile {
    pub region: Region,
    pub values: Unpacked,
}

impl Region {
    pub fn at(cursor: &Cursor, axes: AxisSet) -> Self {
        Self { axes, spans: axes.iter().map(|axis| cursor.span(axis)).collect() }
    }

    pub fn len(&self) -> usize {
        self.spans.iter().map(|span| span.len).product()
    }

    pub fn span(&self, axis: Axis) -> Span {
        self.spans[self.axes.rank_of(axis)]
    }

    /// The distance between neighbours along an axis, in a tile over this region.
    pub fn stride(&self, axis: Axis) -> usize {
        self.spans[self.axes.rank_of(axis) + 1..].iter().map(|span| span.len).product()
    }

    /// The value of an index at each position, in row-major order.
    pub fn tabulate(&self, index: &Affine) -> Vec<i64> {
        self.sum_over_axes(index.constant, |axis, span, i| index.coefficient(axis) * (span.start + span.step * i))
    }

    /// At each position, in row-major order, `start` plus a term for each axis and the step taken along it.
    pub fn sum_over_axes(&self, start: i64, term: impl Fn(Axis, Span, i64) -> i64) -> Vec<i64> {
        self.axes.iter().zip(&self.spans).fold(vec![start], |outer, (axis, &span)| {
            let terms = (0..span.len as i64).map(|i| term(axis, span, i)).collect_vec();
            let mut sums = Vec::with_capacity(outer.len() * terms.len());
            outer.iter().for_each(|base| sums.extend(terms.iter().map(|term| base + term)));
            sums
        })
    }

    pub fn filled(self, dtype: DType, values: Vec<Scalar>) -> Tile {
        Tile { values: Unpacked::new(TensorType { dtype, shape: self.shape() }, values), region: self }
    }

    fn shape(&self) -> Dims {
        self.spans.iter().map(|span| span.len).collect()
    }

    /// The position of each of `axes` among the region's.
    fn places(&self, axes: AxisSet) -> Dims {
        axes.iter().map(|axis| self.axes.rank_of(axis)).collect()
    }
}

impl Tile {
    pub fn dtype(&self) -> DType {
        self.values.ty().dtype
    }

    pub fn bytes(&self) -> u64 {
        self.values.ty().bytes()
    }

    /// The values repeated over a region that has all of this tile's axes.
    pub fn spread_over(&self, region: &Region) -> Unpacked {
        apply(&Op::Broadcast { shape: region.shape(), axes: region.places(self.region.axes) }, &[&self.values])
    }

    pub fn map(op: ScalarOp, operands: &[&Self], region: Region) -> Self {
        let spread: SmallVec<[Unpacked; 3]> = operands.iter().map(|tile| tile.spread_over(&region)).collect();
        Self { values: apply(&Op::Map(op), &spread.iter().collect::<SmallVec<[_; 3]>>()), region }
    }

    /// Combines the current tile of the axes `over`, in `dtype`.
    pub fn reduce(&self, reducer: Reducer, over: AxisSet, dtype: DType, cursor: &Cursor) -> Self {
        let terms = Region::at(cursor, self.region.axes | over);
        let widened = self.spread_over(&terms).convert(dtype);
        let values = apply(&Op::Reduce { reducer, axes: terms.places(over) }, &[&widened]);
        Self { values, region: Region::at(cursor, terms.axes - over) }
    }

    /// Contracts the current tile of the axes `over`, in `dtype`.
    pub fn multiply(operands: [&Self; 2], over: AxisSet, dtype: DType, cursor: &Cursor) -> Self {
        let regions = operands.map(|tile| Region::at(cursor, tile.region.axes | over));
        let [left, right] = regions.each_ref().map(|region| region.axes - over);
        let places = |axes| regions.each_ref().map(|region| region.places(axes));
        let dot = Dot { batch: places(left & right), contract: places(over), dtype, precision: Precision::Highest };
        let spread = [0, 1].map(|side| operands[side].spread_over(&regions[side]));
        let product = apply(&Op::Dot(Box::new(dot)), &spread.each_ref());

        let produced = [left & right, left - right, right - left].into_iter().flat_map(AxisSet::iter);
        let order = produced.enumerate().sorted_by_key(|&(_, axis)| axis).map(|(place, _)| place).collect();
        Self { values: apply(&Op::Transpose(order), &[&product]), region: Region::at(cursor, left | right) }
    }
}

fn apply(op: &Op, operands: &[&Unpacked]) -> Unpacked {
    let results = Device::default().evaluate_unpacked(op, operands, None);
    results.expect("a body is well-typed, and `execute` has checked its tiles' sizes").swap_remove(0)
}
