//! Estimates how many of a loop's trips a mask skips, in a time that does not grow with their number.

use itertools::Itertools;

use super::{Scope, Vectorised};
use crate::affine::Affine;
use crate::span::{Cursor, Span};
use crate::{Body, Plan};

/// The most combinations of tiles that are looked at.
const SAMPLES: usize = 128;

impl Vectorised {
    /// Roughly the share of a loop's trips that run. They are counted exactly, since a narrow window would fall between
    /// samples, but only at evenly spaced tiles of the mask's other axes.
    pub fn visible_share(&self, scope: usize, body: &Body, plan: &Plan) -> f64 {
        let Scope { within, visible, .. } = &self.scopes[scope];
        let Some((_, looped)) = within.filter(|_| !visible.is_empty()) else { return 1.0 };
        let axes = body.bases(visible.iter().map(Affine::axes).collect());
        let tiled = (axes - looped.into()).iter().filter(|&axis| plan.trips(body, axis) > 1).collect_vec();
        let tiles = tiled.iter().map(|&axis| plan.trips(body, axis)).fold(1, usize::saturating_mul);
        let most = if tiles <= SAMPLES { SAMPLES } else { 1 << (SAMPLES.ilog2() as usize / tiled.len()) };
        let counts = tiled.iter().map(|&axis| plan.trips(body, axis).min(most)).collect_vec();
        let (mut cursor, all) = (Cursor::new(&body.axes), counts.iter().product::<usize>());
        let running = |mut digits: usize| {
            for (&axis, &count) in tiled.iter().zip(&counts) {
                let trip = (2 * (digits % count) + 1) * plan.trips(body, axis) / (2 * count);
                cursor.set(axis, Span::tile(body.extent(axis), plan.tile(axis), trip));
                digits /= count;
            }
            cursor.visible_trips(looped, plan.tile(looped), visible).len() as f64
        };
        (0..all).map(running).sum::<f64>().max(1.0) / (all as f64 * plan.trips(body, looped) as f64)
    }
}
