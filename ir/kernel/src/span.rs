//! The range that each axis covers at one point of a loop nest.

use std::cmp::Ordering;
use std::ops::Range;

use num_integer::Integer;
use smallvec::SmallVec;

use crate::affine::Affine;
use crate::axis::{AxisDef, Hull};
use crate::{Axis, AxisSet};

/// The `len` positions `start`, `start + step`, .... The step is 0 where there are fewer than two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: i64,
    pub step: i64,
    pub len: usize,
}

/// The current tile of every tileable axis. An axis with no loop around it is whole.
#[derive(Clone, Debug)]
pub(crate) struct Cursor<'a> {
    axes: &'a [AxisDef],
    tiles: SmallVec<[Span; 16]>,
}

impl Span {
    const EMPTY: Self = Self { start: 0, step: 0, len: 0 };

    /// Tile number `trip` of an axis. The last may be short.
    pub fn tile(extent: usize, size: usize, trip: usize) -> Self {
        let start = trip * size;
        Self::between(start as i64, (start + size).min(extent) as i64 - 1, 1)
    }

    pub fn last(self) -> i64 {
        self.start + self.step * (self.len as i64 - 1)
    }

    /// Which of the span's positions `position` is.
    pub fn find(self, position: i64) -> Option<usize> {
        let (steps, rest) = (position - self.start).div_mod_floor(&self.step.max(1));
        usize::try_from(steps).ok().filter(|&steps| rest == 0 && steps < self.len)
    }

    fn whole(extent: usize) -> Self {
        Self::tile(extent, extent, 0)
    }

    fn between(start: i64, last: i64, step: i64) -> Self {
        match last - start {
            ..0 => Self::EMPTY,
            distance if distance < step.max(1) => Self { start, step: 0, len: 1 },
            distance if step == 1 => Self { start, step, len: distance as usize + 1 },
            distance => Self { start, step, len: (distance / step) as usize + 1 },
        }
    }

    fn union(self, other: Self) -> Self {
        if self.len == 0 || other.len == 0 {
            return if self.len == 0 { other } else { self };
        }
        let step = self.step.gcd(&other.step).gcd(&(self.start - other.start));
        Self::between(self.start.min(other.start), self.last().max(other.last()), step)
    }

    fn clip(self, extent: usize) -> Self {
        let start = if self.start < 0 && self.len > 1 { self.start.rem_euclid(self.step) } else { self.start };
        if self.len == 0 || start < 0 {
            return Self::EMPTY;
        }
        Self::between(start, self.last().min(extent as i64 - 1), self.step)
    }
}

impl<'a> Cursor<'a> {
    pub fn new(axes: &'a [AxisDef]) -> Self {
        Self { axes, tiles: axes.iter().map(|axis| Span::whole(axis.extent)).collect() }
    }

    /// Moves an axis to a tile, and returns the one that it had: loops over one axis may nest.
    pub fn set(&mut self, axis: Axis, tile: Span) -> Span {
        std::mem::replace(&mut self.tiles[axis.index()], tile)
    }

    /// The positions of an axis, derived or not, that the current tiles touch.
    pub fn span(&self, axis: Axis) -> Span {
        self.span_following(axis, self.axes[axis.index()].bases)
    }

    /// The strided hull of an index's values over the current tiles.
    pub fn hull(&self, index: &Affine) -> Span {
        self.hull_following(index, index.axes().iter().map(|axis| self.axes[axis.index()].bases).collect())
    }

    /// Whether one of the inequalities `index >= 0` fails everywhere in the current tiles.
    pub fn hides(&self, visible: &[Affine]) -> bool {
        visible.iter().any(|index| self.hull(index).last() < 0)
    }

    /// The tiles of this size along an axis that no inequality [hides](Self::hides). Each is affine, so it bounds the
    /// axis from one side.
    pub fn visible_trips(&mut self, axis: Axis, size: usize, visible: &[Affine]) -> Range<usize> {
        let extent = self.axes[axis.index()].extent as i64;
        let (mut first, mut last) = (0, extent - 1);
        let outer = self.set(axis, Span::tile(1, 1, 0));
        for index in visible {
            let (at_zero, slope) = (self.hull(index).last(), index.coefficient(axis));
            match slope.cmp(&0) {
                Ordering::Greater => first = first.max(Integer::div_ceil(&-at_zero, &slope)),
                Ordering::Less => last = last.min(Integer::div_floor(&at_zero, &-slope)),
                Ordering::Equal => last = if at_zero < 0 { -1 } else { last },
            }
        }
        self.set(axis, outer);
        if last < 0 || first >= extent { 0..0 } else { first as usize / size..last as usize / size + 1 }
    }

    /// As [`Self::span`], with tileable axes outside `moving` taken whole.
    fn span_following(&self, axis: Axis, moving: AxisSet) -> Span {
        let AxisDef { extent, hull, bases } = &self.axes[axis.index()];
        match hull {
            None if moving.contains(axis) => self.tiles[axis.index()],
            Some(Hull { indices, divisor }) if !indices.is_empty() => {
                let hulls = indices.iter().map(|index| self.hull_following(index, moving & *bases));
                match hulls.fold(Span::EMPTY, Span::union) {
                    all if *divisor == 1 || all.len == 0 => all.clip(*extent),
                    all => Span::between(all.start / divisor, all.last() / divisor, 1).clip(*extent),
                }
            }
            _ => Span::whole(*extent),
        }
    }

    fn hull_following(&self, index: &Affine, moving: AxisSet) -> Span {
        let (mut low, mut high, mut step) = (index.constant, index.constant, 0);
        for &(axis, coefficient) in index.terms() {
            let span = self.span_following(axis, moving);
            if span.len == 0 {
                return Span::EMPTY;
            }
            let ends = [coefficient * span.start, coefficient * span.last()];
            low += ends[0].min(ends[1]);
            high += ends[0].max(ends[1]);
            if step != 1 {
                step = step.gcd(&(coefficient * span.step));
            }
        }
        Span::between(low, high, step)
    }
}
