//! Sums over the few loops that a window or a skip couples, where no product formula holds.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Amount;
use crate::affine::Affine;
use crate::span::{Cursor, Span};
use crate::{Axis, AxisSet, Body, Plan};

/// A loop of more trips than this is summed in runs of equal tiles.
const SHORT_LOOP: usize = 16;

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
}

impl Couplings {
    pub fn intern(&mut self, coupling: Coupling) -> usize {
        self.known.insert_full(coupling).0
    }

    pub fn sum(&mut self, id: usize, body: &Body, plan: &Plan) -> Amount {
        let coupling = &self.known[id];
        let sizes = coupling.loops.iter().map(|&(axis, _)| plan.tile(axis)).collect();
        let sum = || Summer { body, plan, coupling, cursor: Cursor::new(&body.axes) }.from(0);
        *self.sums.entry((id, sizes)).or_insert_with(sum)
    }
}

struct Summer<'a> {
    body: &'a Body,
    plan: &'a Plan,
    coupling: &'a Coupling,
    cursor: Cursor<'a>,
}

/// Where each moving range lies. All are monotone in the trip, so two trips that agree enclose only their like.
type Regime = SmallVec<[std::cmp::Ordering; 8]>;

impl Summer<'_> {
    fn from(&mut self, level: usize) -> Amount {
        let Some(&(axis, _)) = self.coupling.loops.get(level) else {
            let lengths = self.coupling.measured.iter().map(|axis| self.cursor.span(axis).len as u64);
            let elements = lengths.fold(1, u64::saturating_mul);
            return Amount { total: elements, tile: elements, visits: 1 };
        };
        let trips = self.plan.trips(self.body, axis);
        if level + 1 == self.coupling.loops.len() && trips > SHORT_LOOP {
            return add(self.runs(level, 0, trips - 2), self.trip(level, trips - 1, Self::inside));
        }
        (0..trips).fold(Amount::default(), |sum, trip| add(sum, self.trip(level, trip, Self::inside)))
    }

    /// The sum over whole tiles `first..=last` of the innermost loop, by bisection.
    fn runs(&mut self, level: usize, first: usize, last: usize) -> Amount {
        let regime = self.trip(level, first, Self::regime);
        if first == last || regime.is_some() && regime == self.trip(level, last, Self::regime) {
            let (one, count) = (self.trip(level, first, Self::inside), (last - first + 1) as u64);
            return Amount { total: one.total.saturating_mul(count), tile: one.tile, visits: one.visits * count };
        }
        let middle = first.midpoint(last);
        add(self.runs(level, first, middle), self.runs(level, middle + 1, last))
    }

    fn trip<T>(&mut self, level: usize, trip: usize, look: impl FnOnce(&mut Self, usize) -> T) -> T {
        let axis = self.coupling.loops[level].0;
        let outer = self.cursor.set(axis, Span::tile(self.body.extent(axis), self.plan.tile(axis), trip));
        let seen = look(self, level);
        self.cursor.set(axis, outer);
        seen
    }

    fn inside(&mut self, level: usize) -> Amount {
        if self.cursor.hides(&self.coupling.loops[level].1) { Amount::default() } else { self.from(level + 1) }
    }

    /// None at an edge of a tensor, and under a hull whose length need not be steady.
    fn regime(&mut self, level: usize) -> Option<Regime> {
        let (looped, visible) = &self.coupling.loops[level];
        let mut regime: Regime =
            visible.iter().map(|index| self.cursor.hull(index).last().clamp(-1, 0).cmp(&0)).collect();
        let mut pending: SmallVec<[Axis; 8]> = self.coupling.measured.iter().collect();
        while let Some(axis) = pending.pop() {
            let def = &self.body.axes[axis.index()];
            let Some(hull) = def.hull.as_ref().filter(|_| def.bases.contains(*looped)) else { continue };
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
