//! Reads a tensor once for all the taps of a stencil that is written as shifted slices.
//!
//! Each tap would otherwise load or compute a tile of its own. They become windows on one tile with a halo, as the
//! taps of a pool are.

use fusewright_graph::Id;
use itertools::Itertools;

use super::walk::{Index, Read, Walk, Walked};
use crate::affine::Affine;

/// Two reads are too few to pay for a halo.
pub(super) const FEWEST_TAPS: usize = 3;

/// The farthest that a tap may lie from the stencil's first, along one dimension.
const REACH: i64 = 16;

impl Walk<'_> {
    /// The reads of one value, with each stencil among them replaced by one read over its hull.
    pub fn merge_stencils(&mut self, id: Id, reads: Vec<Read>) -> Walked<Vec<Read>> {
        let mut groups: Vec<Vec<Read>> = Vec::new();
        for read in reads {
            match groups.iter_mut().find(|group| self.are_near(&group[0].0, &read.0)) {
                Some(group) => group.push(read),
                None => groups.push(vec![read]),
            }
        }
        let mut merged = Vec::new();
        for group in groups {
            if group.iter().map(|(index, _)| index).unique().count() >= FEWEST_TAPS {
                merged.push(self.read_once(id, group)?);
            } else {
                merged.extend(group);
            }
        }
        Ok(merged)
    }

    /// Whether one index is the other shifted a little, so that the ranges which they cover overlap.
    fn are_near(&self, a: &Index, b: &Index) -> bool {
        let is_near = |(a, b): (&Affine, &Affine)| {
            let (low, high) = a.range(&self.draft.axes).into_inner();
            a.terms() == b.terms() && (a.constant - b.constant).abs() <= REACH.min(high - low)
        };
        a.iter().zip(b).all(is_near)
    }
}
