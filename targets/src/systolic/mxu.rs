//! The cycles that a core's systolic arrays take over one tile of a product.

use fusewright_kernel::Request;

use crate::file::{Fields, range};
use crate::platform::{padded, permitted, pieces};
use crate::product::Shape;

/// A convolution packs each tap's channels into the depth in multiples of this.
const CHANNEL_QUANTUM: f64 = 8.0;

#[derive(Clone, Debug)]
pub(super) struct Mxus {
    /// The share of the shorter of matrix and vector work that hides behind the longer.
    pub overlap: f64,
    count: f64,
    side: f64,
    /// The cycles in which the block that stays is shifted in.
    load: f64,
    pub allowed: Vec<Stationary>,
    /// Whether the next block shifts in while the present one is in use, so that passes follow without a gap.
    double_buffered: bool,
}

/// What stays in an array while the rest streams through: the right operand, the left, or the sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Stationary {
    #[strum(to_string = "weight-stationary")]
    Weight,
    #[strum(to_string = "input-stationary")]
    Input,
    #[strum(to_string = "output-stationary")]
    Output,
}

impl Mxus {
    pub fn read(fields: &mut Fields) -> Self {
        let names = [("weight", Stationary::Weight), ("input", Stationary::Input), ("output", Stationary::Output)];
        let (count, side) = (fields.whole("mxu.count", range::COUNT), fields.whole("mxu.side", range::COUNT));
        Self {
            count,
            side,
            load: if fields.has("mxu.load_cycles") { fields.number("mxu.load_cycles", range::CYCLES) } else { side },
            allowed: fields.choices("mxu.stationary", &names),
            double_buffered: fields.flag("mxu.double_buffered"),
            overlap: fields.number("mxu.overlap", range::SHARE),
        }
    }

    pub fn macs_per_cycle(&self) -> f64 {
        self.count * self.side * self.side
    }

    /// The columns of all the arrays, side by side.
    pub fn columns(&self) -> f64 {
        self.count * self.side
    }

    /// The faster operand order, and its cycles.
    pub fn best(&self, tile: Shape, request: &Request) -> (Stationary, f64) {
        let timed = permitted(&self.allowed, request).iter().map(|&held| (held, self.cycles(held, tile)));
        timed.fold((Stationary::Weight, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
    }

    fn cycles(&self, held: Stationary, tile: Shape) -> f64 {
        let side = self.side;
        let depth = if tile.taps > 1.0 { tile.taps * padded(tile.channels(), CHANNEL_QUANTUM) } else { tile.depth };
        let (block, stream, load) = match held {
            Stationary::Weight => ([depth, tile.columns], tile.rows, self.load),
            Stationary::Input => ([depth, tile.rows], tile.columns, self.load),
            Stationary::Output => ([tile.rows, tile.columns], depth, 0.0),
        };
        let passes = tile.batch * pieces(block[0], side) * pieces(block[1], side);
        // The arrays take a pass each, or else each takes every pass for its share of the stream.
        let shares = [(pieces(passes, self.count), stream), (passes, pieces(stream, self.count))];
        let fill_and_drain = 2.0 * side - 2.0;
        let [by_pass, by_stream] = shares.map(|(passes, stream)| match self.double_buffered {
            true => load + (passes - 1.0) * stream.max(load) + stream + fill_and_drain,
            false => passes * (load + stream + fill_and_drain),
        });
        by_pass.min(by_stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TILE: Shape = Shape { batch: 1.0, rows: 100.0, columns: 70.0, depth: 40.0, taps: 1.0 };

    fn array(double_buffered: bool) -> Mxus {
        let allowed = vec![Stationary::Weight, Stationary::Input];
        Mxus { overlap: 0.0, count: 1.0, side: 32.0, load: 32.0, allowed, double_buffered }
    }

    /// SCALE-Sim reports the index of the last cycle, which is one less.
    #[test]
    fn without_double_buffering_every_pass_loads_fills_and_drains() {
        let cycles = |held| array(false).cycles(held, TILE);
        assert_eq!(cycles(Stationary::Weight), f64::from(2 * 3 * (3 * 32 + 100 - 2)));
        assert_eq!(cycles(Stationary::Input), f64::from(2 * 4 * (3 * 32 + 70 - 2)));
        assert_eq!(cycles(Stationary::Output), f64::from(4 * 3 * (2 * 32 + 40 - 2)));
    }

    #[test]
    fn double_buffering_pays_for_them_once() {
        assert_eq!(array(true).cycles(Stationary::Weight, TILE), f64::from(2 * 3 * 100 + 3 * 32 - 2));
    }

    #[test]
    fn a_short_stream_waits_for_each_load() {
        let cycles = |load| Mxus { load, ..array(true) }.cycles(Stationary::Weight, Shape { rows: 1.0, ..TILE });
        assert_eq!(cycles(32.0) - cycles(4.0), f64::from(2 * 3 * (32 - 4)));
    }

    #[test]
    fn the_longer_side_streams() {
        let wide = Shape { rows: 4.0, columns: 4096.0, ..TILE };
        assert_eq!(array(false).best(wide.transposed(), &Request::default()).0, Stationary::Weight);
        assert_eq!(array(false).best(wide, &Request::default()).0, Stationary::Input);
    }
}
