//! Chooses the dimension across a sweep's lanes where the plan names none, and orders the sweep's loops.

use std::cmp::Reverse;

use super::lower::Lowering;
use super::{Dim, Exprs, Id, Location, Scratch, Sweep, Term};
use crate::BufferKind;

/// The most taps along one side of a window that are unrolled.
const UNROLLED_TAPS: i64 = 7;

pub(super) fn stride(exprs: &Exprs, scratch: &[Scratch], location: &Location, dim: Dim) -> i64 {
    match location {
        Location::Buffer(_, offset) => offset.coefficient(dim),
        Location::Scratch(tile, positions) => {
            positions.iter().zip(&scratch[*tile].dims).fold(0, |outer, (at, &own)| {
                outer.saturating_mul(exprs.whole(own).max(2)).saturating_add(at.coefficient(dim))
            })
        }
    }
}

impl Lowering<'_> {
    pub fn stride(&self, location: &Location, dim: Dim) -> i64 {
        stride(&self.exprs, &self.scratch, location, dim)
    }

    pub fn is_weight(&self, location: &Location) -> bool {
        matches!(location, Location::Buffer(buffer, _) if self.body.buffers[*buffer].kind == BufferKind::Weight)
    }

    /// The dimension that is, or steps with, the first of the plan's vector axes that any does.
    pub fn planned_dim(&self, dims: &[Dim]) -> Option<Dim> {
        self.structure.axes.iter().find_map(|&axis| {
            let follower = dims.iter().find(|dim| self.exprs.follows(**dim).contains(axis));
            dims.iter().find(|&&dim| dim == axis.into()).or(follower).copied()
        })
    }

    /// The dimension across the lanes of a sweep that evaluates `roots`: the one that is `wanted` or planned, or else
    /// the one that leaves the fewest elements to be moved one by one.
    pub fn vector_dim(&self, dims: &[Dim], wanted: Option<Dim>, roots: &[Id], into: Option<&Location>) -> Option<Dim> {
        let irregular = self.exprs.irregular(roots.iter().copied(), into);
        if let Some(dim) = wanted.or_else(|| self.planned_dim(dims)).filter(|&dim| !irregular.contains(dim)) {
            return Some(dim);
        }
        let reached = self.exprs.reached(roots.iter().copied());
        let locations = || reached.iter().filter_map(|&id| self.exprs[id].location()).chain(into);
        let effort = |&dim: &Dim| {
            let (whole, lanes) = (self.exprs.whole(dim) as u64, self.structure.lanes as u64);
            let strided = locations().filter(|&it| !self.is_weight(it) && !matches!(self.stride(it, dim), 0 | 1));
            let vectors = (reached.len() as u64 * whole.div_ceil(lanes)) as f64 / whole as f64;
            // Efforts are positive, so their bits are in their order.
            ((vectors + strided.count() as f64).to_bits(), Reverse(dim))
        };
        dims.iter().copied().filter(|&dim| !irregular.contains(dim)).min_by_key(effort)
    }

    /// Puts the loops that move furthest in memory outside. A product's lanes go outside the loops that reuse them,
    /// so that a panel of its vector operand stays in the cache.
    pub fn order_loops(&self, sweep: &mut Sweep) {
        let vector = sweep.vector;
        // The blocks of a scatter are written in order.
        if sweep.only_if.is_none() {
            sweep.dims.sort_by_key(|&dim| Reverse(self.stride(&sweep.into, dim).abs()));
        }
        sweep.dims.sort_by_key(|&dim| Some(dim) == vector);
        let Some(reduction) = &mut sweep.reduction else { return };
        let operands = reduction.term.operands();
        let reached = self.exprs.reached(operands.iter().copied());
        let streamed = reached.iter().filter_map(|&id| self.exprs[id].location()).find(|it| !self.is_weight(it));
        let distance = |dim| streamed.map_or(0, |location| self.stride(location, dim).abs());
        reduction.dims.sort_by_key(|&dim| (Some(dim) == vector, Reverse(distance(dim))));

        let Some(vector) = vector.filter(|dim| sweep.dims.contains(dim)) else { return };
        let mut in_lanes = operands.iter().filter(|&&id| self.exprs.varies(id, vector));
        if let (Some(&panel), None, Term::Product(_) | Term::Dot4 { .. }) =
            (in_lanes.next(), in_lanes.next(), reduction.term)
        {
            sweep.dims.sort_by_key(|&dim| !self.exprs.varies(panel, dim));
        } else if let Some(&tap) = reduction.dims.last() {
            let is_whole = !self.nest.loops_around(sweep.scope).any(|(_, axis)| self.exprs.bases(tap).contains(axis));
            reduction.is_unrolled = is_whole && self.exprs.whole(tap) <= UNROLLED_TAPS;
        }
    }
}
