//! Sorts and scans as grids of blocks. A GPU's estimate prices these launches and the Triton emitter prints them, so
//! both take them from here.

use std::ops::{Range, RangeInclusive};

use fusewright_graph::Graph;

use crate::Demand;

/// The most elements of a block, and the fewest, which give each thread of one warp its share.
const MOST_ELEMENTS: usize = 2048;
const LEAST_ELEMENTS: usize = 128;

/// The lines that a scan across memory takes at once, so that each load fills a cache line.
const NEIGHBOURING_LINES: usize = 32;

/// A scan with fewer blocks than this cuts its lines into parts, if each block would make more trips than that.
const ENOUGH_BLOCKS: usize = 256;
const FEW_TRIPS: usize = 4;

/// A bitonic network over lines that are padded to a power of two and laid end to end.
///
/// Level `k` merges runs of `2^k` entries, in one step for each of the bits `k - 1` down to 0. A step orders the
/// entries whose places differ in that bit alone. A block takes the steps whose pairs it holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Network {
    /// The number of lines.
    pub lines: usize,
    /// The bits of a place in a padded line, which is also the number of levels.
    pub levels: u32,
    /// The entries of a block, a power of two.
    pub block: usize,
}

/// One launch of a [`Network`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pass {
    /// The levels that it has steps of.
    pub levels: RangeInclusive<u32>,
    /// The bits of those steps. A block holds every value of these, and of as many of the lowest as fill it.
    pub bits: Range<u32>,
}

/// A scan in which a block carries the totals of some lines from tile to tile.
///
/// Where lines are cut into parts, a first launch stores each part's total.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// The number of lines.
    pub lines: usize,
    /// The lines of a tile, and its elements along each.
    pub tile: [usize; 2],
    /// The parts of a line.
    pub parts: usize,
    /// The tiles of a part.
    pub trips: usize,
}

impl Network {
    /// The network for tensors of this shape, along an axis.
    pub fn new(shape: &[usize], axis: usize) -> Self {
        let (lines, padded) =
            (shape.iter().product::<usize>() / shape[axis].max(1), shape[axis].max(2).next_power_of_two());
        Self { lines, levels: padded.ilog2(), block: padded.clamp(LEAST_ELEMENTS, MOST_ELEMENTS) }
    }

    /// The positions of the operands that a comparator reads. Only these pass through the network.
    pub fn keys(comparator: &Graph) -> Vec<usize> {
        let needed = comparator.needed(comparator.outputs().iter().map(|output| output.value), |_| false);
        let pairs = comparator.parameters().chunks(2).enumerate();
        pairs.filter(|(_, pair)| pair.iter().any(|it| needed[it.id.index()])).map(|(operand, _)| operand).collect()
    }

    /// The entries of all lines, padding included.
    pub fn entries(&self) -> usize {
        self.lines.saturating_mul(1 << self.levels)
    }

    /// The size of each launch's grid.
    pub fn blocks(&self) -> usize {
        self.entries().div_ceil(self.block)
    }

    /// The warps of a block.
    pub fn warps(&self) -> usize {
        warps(self.block)
    }

    /// The launches, in order. Lines that fit a block take one.
    pub fn passes(&self) -> Vec<Pass> {
        let held = self.block.ilog2();
        let mut passes = vec![Pass { levels: 1..=self.levels.min(held), bits: 0..held }];
        for level in held + 1..=self.levels {
            let starts = (0..level).step_by(held as usize).rev();
            passes.extend(starts.map(|low| Pass { levels: level..=level, bits: low..level.min(low + held) }));
        }
        passes
    }

    /// What each launch does. The comparator takes `ops` operations on `keys` operands, which have `key_bytes` in all.
    /// Operands and results together have `bytes`.
    pub fn demands(&self, ops: usize, keys: usize, key_bytes: u64, bytes: u64) -> Vec<Demand> {
        // An entry fetches its partner's keys and source, sets them in the comparator's order, and keeps one of each.
        let of_a_step = (ops + 6 * keys + 10) as f64;
        let (passes, entries) = (self.passes(), self.entries() as f64);
        let demand = |(position, pass): (usize, &Pass)| {
            let steps = f64::from(pass.levels.clone().map(|it| it.min(pass.bits.end) - pass.bits.start).sum::<u32>());
            let (is_first, is_last) = (position == 0, position + 1 == passes.len());
            let sources = 4.0 * entries * f64::from(u8::from(!is_first) + u8::from(!is_last));
            Demand {
                bytes: sources + if is_last { bytes } else { key_bytes } as f64,
                vector_ops: entries * steps * of_a_step,
                blocks: self.blocks() as f64,
                exchanges: steps,
                loads: f64::from(1 + u8::from(!is_first) + u8::from(is_last)),
                ..Demand::default()
            }
        };
        passes.iter().enumerate().map(demand).collect()
    }
}

impl Scan {
    /// The scan of a row-major tensor along an axis.
    pub fn new(shape: &[usize], axis: usize) -> Self {
        let (extent, inner) = (shape[axis].max(1), shape[axis + 1..].iter().product::<usize>());
        let lines = shape[..axis].iter().product::<usize>() * inner;
        let neighbours = inner.next_power_of_two().min(NEIGHBOURING_LINES);
        let length = extent.next_power_of_two().min(MOST_ELEMENTS / neighbours);
        let height = neighbours.max(LEAST_ELEMENTS / length);
        let (blocks, trips) = (lines.div_ceil(height).max(1), extent.div_ceil(length));
        let parts = if trips > FEW_TRIPS { (2 * ENOUGH_BLOCKS / blocks).min(length) } else { 1 };
        let trips = if blocks < ENOUGH_BLOCKS { trips.div_ceil(parts) } else { trips };
        Self { lines, tile: [height, length], parts: extent.div_ceil(trips * length), trips }
    }

    /// The size of each launch's grid.
    pub fn blocks(&self) -> usize {
        self.lines.div_ceil(self.tile[0]) * self.parts
    }

    /// The warps of a block.
    pub fn warps(&self) -> usize {
        warps(self.tile[0] * self.tile[1])
    }

    /// What each launch does, if the operand and the result together have `bytes`.
    pub fn demands(&self, bytes: u64) -> Vec<Demand> {
        // A thread scans its own elements, adds what came before them, and takes part in the shuffles.
        const OPS_OF_AN_ELEMENT: f64 = 12.0;
        let (blocks, trips) = (self.blocks() as f64, self.trips as f64);
        let scan = Demand {
            bytes: bytes as f64,
            vector_ops: blocks * trips * (self.tile[0] * self.tile[1]) as f64 * OPS_OF_AN_ELEMENT,
            blocks,
            exchanges: 4.0 * trips,
            loads: trips,
            ..Demand::default()
        };
        match self.parts {
            1 => vec![scan],
            _ => vec![Demand { bytes: scan.bytes / 2.0, ..scan }, Demand { loads: trips + 1.0, ..scan }],
        }
    }
}

pub(crate) fn warps(elements: usize) -> usize {
    elements.div_ceil(LEAST_ELEMENTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_take_every_step_once_and_in_order() {
        for extent in [1, 2, 100, 2048, 2049, 1 << 22, (1 << 23) + 1] {
            let network = Network::new(&[3, extent], 1);
            let of_pass = |Pass { levels, bits }| {
                assert!(bits.len() <= network.block.ilog2() as usize);
                levels.flat_map(move |level| (bits.start..bits.end.min(level)).rev().map(move |bit| (level, bit)))
            };
            let steps = (1..=network.levels).flat_map(|level| (0..level).rev().map(move |bit| (level, bit)));
            assert!(network.passes().into_iter().flat_map(of_pass).eq(steps), "{extent}");
        }
    }

    #[test]
    fn a_long_line_is_scanned_in_parts_unless_there_are_many() {
        assert_eq!([1, 4096].map(|lines| Scan::new(&[lines, 1 << 20], 1).parts), [512, 1]);
    }
}
