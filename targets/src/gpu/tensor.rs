//! The tensor cores of one SM, and what it takes to feed them from shared memory.

use fusewright_kernel::lowered::Unpacked;
use fusewright_kernel::units::Bytes;
use fusewright_kernel::{Body, Count, Extents, Product};

use super::batched::keeps_scores;
use crate::file::{Fields, range};
use crate::platform::{Work, padded, width};
use crate::product::{Shape, Sliding, image};

/// A convolution with fewer filters than this, or a product with fewer results, may be a job for the vector unit.
const NARROWEST: u64 = 8;

/// A kernel that unpacks an operand in registers is written for few rows, and pads them only to the short side of one
/// warp's instruction.
const INSTRUCTION_SIDE: f64 = 8.0;

#[derive(Clone, Debug)]
pub(super) struct TensorCores {
    pub macs_per_cycle: f64,
    efficiency: f64,
    /// The most products that one read of an element from shared memory serves.
    reuse: f64,
    /// The shape of one instruction.
    rows: f64,
    columns: f64,
    depth_bytes: f64,
    /// The unit in which a convolution copies the channels of one pixel.
    channel_bytes: f64,
    /// The unit in which it takes its filters.
    filters: f64,
    /// The least time from one instruction to the next that adds to the same sums.
    depth_cycles: f64,
    /// The results that leave the accumulators in a cycle, rearranged in shared memory for wide stores.
    drain_per_cycle: f64,
}

/// How the operands of a launch's products reach the tensor cores.
#[derive(Default)]
pub(super) struct Operands {
    /// From shared memory.
    pub read: Bytes,
    /// The operands that are unpacked in registers, and so never lie in shared memory at their full width.
    pub in_registers: Bytes,
    /// The elements that must be loaded one by one.
    pub gathered: f64,
    /// The cycles that all blocks would take one after another, if each instruction only waited for the one before.
    pub chained: f64,
}

impl TensorCores {
    pub fn read(fields: &mut Fields) -> Self {
        Self {
            macs_per_cycle: fields.number("tensor.macs_per_cycle", range::PER_CYCLE),
            efficiency: fields.number("tensor.efficiency", range::EFFICIENCY),
            reuse: fields.whole("tensor.reuse", range::COUNT),
            rows: fields.whole("tensor.rows", range::COUNT),
            columns: fields.whole("tensor.columns", range::COUNT),
            depth_bytes: fields.whole("tensor.depth_bytes", range::COUNT),
            channel_bytes: fields.whole("tensor.channel_bytes", range::COUNT),
            filters: fields.whole("tensor.filters", range::COUNT),
            drain_per_cycle: fields.number("tensor.drain_per_cycle", range::PER_CYCLE),
            depth_cycles: fields.number("tensor.depth_cycles", range::CYCLES),
        }
    }

    /// The cycles of one tile, padded to whole instructions. Either operand may take the instruction's rows.
    pub fn cycles(&self, body: &Body, product: &Product, tile: Shape) -> f64 {
        let unpacks = self.unpacked_in_registers(product, tile).iter().any(Option::is_some);
        let narrowest = if unpacks { self.columns.min(INSTRUCTION_SIDE) } else { self.columns };
        let area = |rows, columns| padded(rows, self.rows) * padded(columns, narrowest);
        let columns = if product.axes.taps.is_empty() { tile.columns } else { padded(tile.columns, self.filters) };
        let area = area(tile.rows, columns).min(area(columns, tile.rows));
        let depth = self.depth_bytes(body, product, tile) / width(product.dtype());
        tile.batch * area * depth / (self.macs_per_cycle * self.efficiency)
    }

    /// Whether libraries give a product to the tensor cores, however much of it is then padding.
    pub fn always_take(&self, product: &Product) -> bool {
        let Extents { rows, columns, .. } = product.whole;
        NARROWEST <= if product.axes.taps.is_empty() { rows.max(columns) } else { rows.min(columns) }
    }

    /// The cycles that the tensor cores wait while results pass through shared memory, to be stored or multiplied
    /// again. An attention's scores stay in registers, and so do results that are only reduced.
    pub fn draining(&self, count: &Count, work: &Work) -> f64 {
        let stored = count.transfers.iter().filter(|transfer| transfer.is_store).map(|it| it.elements.total).max();
        let results = || work.matrix_products(count).map(|product| product.results.total as f64);
        let last = results().last().unwrap_or(0.0);
        let earlier = if keeps_scores(count) { 0.0 } else { results().sum::<f64>() - last };
        (earlier + last.min(stored.unwrap_or(0) as f64)) / self.drain_per_cycle
    }

    pub fn operands(&self, body: &Body, count: &Count, work: &Work) -> Operands {
        let mut operands = Operands::default();
        for product in work.matrix_products(count) {
            let (macs, tile) = (product.macs.total as f64, Shape::of(product, count));
            let instructions = product.macs.visits as f64 * self.depth_bytes(body, product, tile) / self.depth_bytes;
            operands.chained += instructions * self.depth_cycles;
            for (unpacked, uses) in self.unpacked_in_registers(product, tile).into_iter().zip([tile.columns, tile.rows])
            {
                let width = unpacked.map_or(width(product.dtype()), |it| it.bits / 8.0);
                operands.read += Bytes(macs / uses.min(self.reuse) * width);
                operands.in_registers += Bytes(unpacked.map_or(0.0, |it| it.bytes as f64));
            }
            // Each tap shifts the image by a pixel. Only with channels innermost does that keep wide copies aligned.
            let minor = image(body, product, count).and_then(|image| image.contiguity.minor_axis);
            let channels = || match Sliding::of(body, product.axes.taps) {
                Sliding::OverAFilter => product.axes.rows | product.axes.batch | product.axes.depth,
                _ => product.axes.depth,
            };
            if minor.is_some_and(|minor| !(channels() - product.axes.taps).contains(minor)) {
                operands.gathered += macs / tile.columns;
            }
        }
        operands
    }

    /// The operands that stay packed in shared memory. A warp unpacks its own fragments in registers, which repeats no
    /// work only if it multiplies them by the whole tile of the other operand.
    fn unpacked_in_registers(&self, product: &Product, tile: Shape) -> [Option<Unpacked>; 2] {
        let uses = [tile.columns, tile.rows];
        [0, 1].map(|side| product.unpacked[side].filter(|_| uses[side] <= self.reuse && product.axes.taps.is_empty()))
    }

    /// A filter's gradient is as deep as its pixels and its batch, and none of its channels lie along that depth.
    fn depth_bytes(&self, body: &Body, product: &Product, tile: Shape) -> f64 {
        let taps = product.axes.taps;
        let unit =
            if taps.is_empty() || Sliding::of(body, taps) == Sliding::OverAFilter { 1.0 } else { self.channel_bytes };
        padded(tile.taps * padded(tile.channels() * width(product.dtype()), unit), self.depth_bytes)
    }
}
