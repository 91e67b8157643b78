//! How many elements a tile over some axes has, summed over the loops around it.
//!
//! That is a product over the loops: the extent where the tile has the axis, the trip count where it does not.
//! Loops that a window or a skip couples contribute one factor between them.

use itertools::Itertools;
use smallvec::SmallVec;

use super::coupling::{Coupling, Couplings};
use super::{Amount, volume};
use crate::nest::Nest;
use crate::{Axis, AxisSet, Body};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Domain {
    pub axes: AxisSet,
    /// The tile's axes that no coupling measures. Their tiles add up to their whole range.
    covered: AxisSet,
    /// The uncoupled loops over the tile's axes.
    own: AxisSet,
    /// The uncoupled loops that repeat the tile.
    repeats: SmallVec<[Axis; 6]>,
    couplings: SmallVec<[usize; 3]>,
}

/// What a plan makes of each axis, by [`Axis::index`].
#[derive(Default)]
pub(super) struct Sizes {
    /// The range that all tiles cover together.
    pub whole: Vec<u64>,
    pub tile: Vec<u64>,
    pub trips: Vec<u64>,
}

impl Domain {
    /// A tile over `axes` in `scope`.
    pub fn new(body: &Body, nest: &Nest, scope: usize, axes: AxisSet, couplings: &mut Couplings) -> Self {
        let mut loops: SmallVec<[(usize, Axis); 8]> = nest.loops_around(scope).collect();
        loops.reverse();
        // Sets of loops are masks over positions in `loops`. Of several loops over an axis, the innermost binds it.
        let binding = |axes: AxisSet, depth: usize| {
            let innermost = |axis| loops[..depth].iter().rposition(|&(_, looped)| looped == axis);
            axes.iter().filter_map(innermost).fold(0_u128, |mask, position| mask | 1 << position)
        };
        let moving = |axis: Axis| binding(body.bases(axis.into()), loops.len());
        let skips = loops.iter().enumerate().flat_map(|(position, &(scope, _))| {
            let conditions = nest.scopes[scope].visible.iter();
            conditions.map(move |index| binding(body.bases(index.axes()), position + 1) | 1 << position)
        });
        let windows = axes.iter().filter(|&axis| body.is_derived(axis)).map(moving);
        let mut groups: SmallVec<[u128; 3]> = SmallVec::new();
        for tie in windows.chain(skips).filter(|&tie| tie != 0) {
            let merged = groups.iter().filter(|&group| group & tie != 0).fold(tie, |merged, group| merged | group);
            groups.retain(|group| *group & tie == 0);
            groups.push(merged);
        }

        let mut domain = Self { axes, covered: axes, ..Self::default() };
        for &group in &groups {
            let members = loops.iter().enumerate().filter(|(position, _)| group >> position & 1 == 1);
            let loops = members.map(|(_, &(scope, axis))| (axis, nest.scopes[scope].visible.clone())).collect_vec();
            let measured = axes.iter().filter(|&axis| moving(axis) & group != 0).collect();
            domain.covered = domain.covered - measured;
            domain.couplings.push(couplings.intern(Coupling { loops, measured }));
        }
        let (coupled, own) = (groups.iter().fold(0, |all, group| all | group), binding(axes, loops.len()));
        for (position, &(_, axis)) in loops.iter().enumerate().filter(|(position, _)| coupled >> position & 1 == 0) {
            if own >> position & 1 == 1 { domain.own |= axis.into() } else { domain.repeats.push(axis) }
        }
        domain
    }

    /// A store over `axes`, which no loop repeats.
    pub fn once(axes: AxisSet) -> Self {
        Self { axes, covered: axes, own: axes, ..Self::default() }
    }

    pub fn amount(&self, sizes: &Sizes, mut coupled: impl FnMut(usize) -> Amount) -> Amount {
        let repeats =
            self.repeats.iter().fold(1, |product: u64, axis| product.saturating_mul(sizes.trips[axis.index()]));
        let mut total = volume(self.covered, &sizes.whole).saturating_mul(repeats);
        let mut visits = volume(self.own, &sizes.trips).saturating_mul(repeats);
        for sum in self.couplings.iter().map(|&id| coupled(id)) {
            (total, visits) = (total.saturating_mul(sum.total), visits.saturating_mul(sum.visits));
        }
        Amount { total, tile: volume(self.axes, &sizes.tile), visits }
    }
}
