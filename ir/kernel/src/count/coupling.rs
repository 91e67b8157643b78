//! Sums over the few loops that a window or a skip couples, where no product formula holds.

use std::cmp::Ordering;
use std::ops::Range;

use indexmap::IndexSet;
use num_integer::Integer;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Amount;
use crate::affine::Affine;
use crate::span::{Cursor, Span};
use crate::{Axis, AxisSet, Body, Plan};

/// A loop of more trips than this is summed in runs of equal tiles.
const SHORT_LOOP: usize = 6;

/// Loops, outermost first and each with the conditions that skip its trips, and the axes measured inside them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Coupling {
    pub loops: Vec<(Axis, Vec<Affine>)>,
    pub measured: AxisSet,
}

/// One body's couplings, with their sums for the tile sizes seen so far.
#[derive(Default)]
pub(super) struct Couplings {
    known: IndexSet<Coupling, FxBuildHasher>,
    sums: FxHashMap<(usize, SmallVec<[usize; 3]>), Amount>,
    /// The trips that may still be looked at. Once there are none, sums are cut short and mean nothing.
    pub fuel: u64,
}

impl Couplings {
    pub fn intern(&mut self, coupling: Coupling) -> usize {
        self.known.insert_full(coupling).0
    }

    pub fn sum(&mut self, id: usize, body: &Body, plan: &Plan) -> Amount {
        let coupling = &self.known[id];
        let key = (id, coupling.loops.iter().map(|&(axis, _)| plan.tile(axis)).collect());
        if let Some(&known) = self.sums.get(&key) {
            return known;
        }
        let sum = Summer { body, plan, coupling, cursor: Cursor::new(&body.axes), fuel: &mut self.fuel }.from(0);
        self.sums.extend((self.fuel > 0).then_some((key, sum)));
        sum
    }
}

struct Summer<'a> {
    body: &'a Body,
    plan: &'a Plan,
    coupling: &'a Coupling,
    cursor: Cursor<'a>,
    fuel: &'a mut u64,
}

/// Where each moving range lies. All are monotone in the trip, so two trips that agree enclose only their like.
type Regime = SmallVec<[Ordering; 8]>;

impl Summer<'_> {
    fn from(&mut self, level: usize) -> Amount {
        if level == self.coupling.loops.len() {
            let lengths = self.coupling.measured.iter().map(|axis| self.cursor.span(axis).len as u64);
            let elements = lengths.fold(1, u64::saturating_mul);
            return Amount { total: elements, tile: elements, visits: 1 };
        }
        let (axis, visible) = &self.coupling.loops[level];
        let Range { start, end } = self.cursor.visible_trips(*axis, self.plan.tile(*axis), visible);
        let inside = |summer: &mut Self, trip| summer.at(level, trip, |summer| summer.from(level + 1));
        if end > start + SHORT_LOOP && self.is_innermost(level) {
            return add(self.runs(level, start, end - 2), inside(self, end - 1));
        }
        if let Some(period) = self.period(level).filter(|period| end > start + SHORT_LOOP * period) {
            let mut sum = inside(self, end - 1);
            for first in start..start + period {
                sum = add(sum, self.ramp(level, first, period, (end - 1 - first).div_ceil(period)));
            }
            return sum;
        }
        (start..end).map_while(|trip| (*self.fuel > 0).then(|| inside(self, trip))).fold(Amount::default(), add)
    }

    /// Whether every loop inside this one makes exactly one trip.
    fn is_innermost(&self, level: usize) -> bool {
        let inner = &self.coupling.loops[level + 1..];
        inner.iter().all(|(axis, visible)| visible.is_empty() && self.plan.trips(self.body, *axis) == 1)
    }

    /// If this loop only moves the edges of a mask along the one loop inside it: after how many trips the edges have
    /// moved by whole tiles.
    fn period(&self, level: usize) -> Option<usize> {
        let [(outer, _), (inner, visible)] = &self.coupling.loops[level..] else { return None };
        let is_plain = visible.iter().all(|index| index.coefficient(*inner).abs() == 1)
            && !self.coupling.measured.iter().any(|axis| self.body.is_derived(axis));
        let tile = Some(self.plan.tile(*inner)).filter(|_| is_plain)?;
        // The edge of a block moves only when its quotient does.
        let mut distance = tile;
        for &(axis, by) in visible.iter().flat_map(Affine::terms).filter(|term| self.body.is_derived(term.0)) {
            let (_, divisor) = self.body.quotient(axis).filter(|(index, _)| !self.body.has_derived(index.axes()))?;
            let own = (divisor as usize).checked_mul(tile / tile.gcd(&(by.unsigned_abs() as usize)))?;
            distance = (own / own.gcd(&distance)).checked_mul(distance).filter(|&it| it < self.body.extent(*outer))?;
        }
        Some(distance / distance.gcd(&self.plan.tile(*outer)))
    }

    /// The sum over `count` whole tiles that lie a [period](Self::period) apart. Where anything is visible, what each
    /// holds is a concave function of its position, so three in a line put all between them on it.
    fn ramp(&mut self, level: usize, first: usize, period: usize, count: usize) -> Amount {
        let (half, last) = (count / 2, count - 1);
        let [a, b, c] = [0, half, last].map(|i| self.at(level, first + i * period, |summer| summer.from(level + 1)));
        let in_line = |[a, b, c]: [u64; 3]| {
            (i128::from(b) - i128::from(a)) * last as i128 == (i128::from(c) - i128::from(a)) * half as i128
        };
        let is_straight = a.visits.min(c.visits) > 0
            && in_line([a, b, c].map(|it| it.total))
            && in_line([a, b, c].map(|it| it.visits));
        if count <= 2 || is_straight || *self.fuel == 0 {
            let sum =
                |a: u64, c: u64| ((u128::from(a) + u128::from(c)) * count as u128 / 2).try_into().unwrap_or(u64::MAX);
            return Amount { total: sum(a.total, c.total), tile: a.tile.max(c.tile), visits: sum(a.visits, c.visits) };
        }
        add(self.ramp(level, first, period, half), self.ramp(level, first + half * period, period, count - half))
    }

    /// The sum over whole tiles `first..=last` of the innermost loop, by bisection.
    fn runs(&mut self, level: usize, first: usize, last: usize) -> Amount {
        let looped = self.coupling.loops[level].0;
        let regimes = [first, last].map(|trip| self.at(level, trip, |summer| summer.regime(looped)));
        if first == last || *self.fuel == 0 || regimes[0].is_some() && regimes[0] == regimes[1] {
            let (one, count) = (self.at(level, first, |summer| summer.from(level + 1)), (last - first + 1) as u64);
            return Amount { total: one.total.saturating_mul(count), tile: one.tile, visits: one.visits * count };
        }
        let middle = first.midpoint(last);
        add(self.runs(level, first, middle), self.runs(level, middle + 1, last))
    }

    fn at<T>(&mut self, level: usize, trip: usize, look: impl FnOnce(&mut Self) -> T) -> T {
        *self.fuel = self.fuel.saturating_sub(1);
        let axis = self.coupling.loops[level].0;
        let outer = self.cursor.set(axis, Span::tile(self.body.extent(axis), self.plan.tile(axis), trip));
        let seen = look(self);
        self.cursor.set(axis, outer);
        seen
    }

    /// None at an edge of a tensor, and under a hull whose length need not be steady.
    fn regime(&self, looped: Axis) -> Option<Regime> {
        let mut regime = Regime::new();
        let mut pending: SmallVec<[Axis; 8]> = self.coupling.measured.iter().collect();
        while let Some(axis) = pending.pop() {
            let def = &self.body.axes[axis.index()];
            let Some(hull) = def.hull.as_ref().filter(|_| def.bases.contains(looped)) else { continue };
            let ([index], 1) = (&hull.indices[..], hull.divisor) else { return None };
            let span = self.cursor.hull(index);
            let side = |position: i64| position.cmp(&position.clamp(0, def.extent as i64 - 1));
            if span.len > 0 {
                regime.push(Some(side(span.start)).filter(|&start| start == side(span.last()))?);
            }
            pending.extend(index.axes().iter());
        }
        Some(regime)
    }
}

fn add(a: Amount, b: Amount) -> Amount {
    let (total, visits) = (a.total.saturating_add(b.total), a.visits.saturating_add(b.visits));
    Amount { total, tile: a.tile.max(b.tile), visits }
}
