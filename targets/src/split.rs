//! Where to cut a kernel's longest fold, which may run over several axes, to split it over two launches.

use std::cmp::Reverse;

use fusewright_kernel::{Axis, AxisSet, Body};
use itertools::Itertools;

/// An axis along which an operand is contiguous keeps at least this many elements in each part.
const SHORTEST_RUN: usize = 16;

/// Axes, each with its number of parts.
pub(crate) type Cuts = Vec<(Axis, usize)>;

/// The axes that the same folds run over, and that have the most terms between them.
pub(crate) struct LongestFold<'a> {
    body: &'a Body,
    /// The longest first.
    axes: Vec<Axis>,
}

impl<'a> LongestFold<'a> {
    pub fn of(body: &'a Body) -> Option<Self> {
        let tileable = || body.folded_axes().iter().filter(|&axis| !body.is_derived(axis));
        let go_together = |a, b| body.folds().all(|(_, fold)| fold.axes.contains(a) == fold.axes.contains(b));
        let sets = tileable().map(|axis| tileable().filter(|&other| go_together(axis, other)).collect::<AxisSet>());
        let axes = sets.max_by_key(|&axes| elements(body, axes))?;
        Some(Self { body, axes: axes.iter().sorted_by_key(|&axis| Reverse(body.extent(axis))).collect() })
    }

    pub fn longest_axis(&self) -> Axis {
        self.axes[0]
    }

    pub fn terms(&self) -> usize {
        elements(self.body, self.axes.iter().copied().collect())
    }

    /// Cuts that give up to `most` parts in all. `choose` gives one axis's parts, from its extent and the most it may have.
    pub fn cuts(&self, mut most: usize, choose: impl Fn(usize, usize) -> usize) -> Cuts {
        let (contiguous, mut cuts) = (self.body.contiguous_axes(), Cuts::new());
        for &axis in &self.axes {
            let extent = self.body.extent(axis);
            let room = most.min(if contiguous.contains(axis) { extent / SHORTEST_RUN } else { extent });
            let parts = if room > 1 { choose(extent, room) } else { 1 };
            cuts.extend((parts > 1).then_some((axis, parts)));
            most /= parts;
            // A split may have only one uneven cut.
            if !extent.is_multiple_of(parts) {
                break;
            }
        }
        cuts
    }
}

pub(crate) fn parts(cuts: &Cuts) -> usize {
    cuts.iter().map(|&(_, parts)| parts).product()
}

pub(crate) fn elements(body: &Body, axes: AxisSet) -> usize {
    axes.iter().fold(1, |count, axis| body.extent(axis).saturating_mul(count))
}
