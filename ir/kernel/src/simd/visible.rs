//! Estimates how many of a loop's trips a mask skips, in a time that does not grow with their number.

use itertools::Itertools;

use super::Vectorised;
use crate::affine::Affine;
use crate::span::{Cursor, Span};
use crate::{AxisSet, Body, Plan};

/// The most combinations of tiles that are looked at.
const SAMPLES: usize = 256;

impl Vectorised {
    /// Roughly the share of a loop's trips that run. It looks at evenly spaced tiles along each axis of the mask.
    pub fn visible_share(&self, scope: usize, body: &Body, plan: &Plan) -> f64 {
        let visible = &self.scopes[scope].visible;
        let axes: AxisSet = visible.iter().map(Affine::axes).collect();
        let tiled = axes.iter().filter(|&axis| plan.trips(body, axis) > 1).collect_vec();
        if tiled.is_empty() {
            return 1.0;
        }
        let most = 1 << (SAMPLES.ilog2() as usize / tiled.len());
        let counts = tiled.iter().map(|&axis| plan.trips(body, axis).min(most)).collect_vec();
        let (mut cursor, all) = (Cursor::new(&body.axes), counts.iter().product::<usize>());
        let runs = |&sample: &usize| {
            let mut digits = sample;
            for (&axis, &count) in tiled.iter().zip(&counts) {
                let trip = (2 * (digits % count) + 1) * plan.trips(body, axis) / (2 * count);
                cursor.set(axis, Span::tile(body.extent(axis), plan.tile(axis), trip));
                digits /= count;
            }
            !cursor.hides(visible)
        };
        (0..all).filter(runs).count().max(1) as f64 / all as f64
    }
}
