//! The tensor cores of one SM, and what it takes to feed them from shared memory.

use fusewright_kernel::units::Bytes;
use fusewright_kernel::{Body, Count, Product};

use crate::file::{Fields, range};
use crate::platform::{Work, operand_type, padded, width};
use crate::product::{Shape, image};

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
}

/// How the operands of a launch's products reach the tensor cores.
#[derive(Default)]
pub(super) struct Operands {
    /// From shared memory.
    pub read: Bytes,
    /// The elements that must be loaded one by one.
    pub gathered: f64,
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
        }
    }

    /// The cycles of one tile, padded to whole instructions. Either operand may take the instruction's rows.
    pub fn cycles(&self, product: &Product, count: &Count) -> f64 {
        let (tile, width) = (Shape::of(product, count), width(operand_type(product)));
        let area = |rows, columns| padded(rows, self.rows) * padded(columns, self.columns);
        let area = area(tile.rows, tile.columns).min(area(tile.columns, tile.rows));
        let depth = padded(tile.taps * padded(tile.channels() * width, self.channel_bytes), self.depth_bytes) / width;
        tile.batch * area * depth / (self.macs_per_cycle * self.efficiency)
    }

    pub fn operands(&self, body: &Body, count: &Count, work: &Work) -> Operands {
        let mut operands = Operands::default();
        for product in work.matrix_products(count) {
            let (macs, tile) = (product.macs.total as f64, Shape::of(product, count));
            let fragments = macs / tile.rows.min(self.reuse) + macs / tile.columns.min(self.reuse);
            operands.read += Bytes(fragments * width(operand_type(product)));
            // Each tap shifts the image by a pixel. Only with channels innermost does that keep wide copies aligned.
            let minor = image(body, product, count).and_then(|image| image.contiguity.minor_axis);
            if minor.is_some_and(|minor| !(product.axes.depth - product.axes.taps).contains(minor)) {
                operands.gathered += macs / tile.columns;
            }
        }
        operands
    }
}
