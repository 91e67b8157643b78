//! A product's tile as the matrix units see it.

use fusewright_kernel::{Body, Count, Product, Transfer};

/// A batch of matrix products. No side is less than 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub batch: f64,
    pub rows: f64,
    pub columns: f64,
    pub depth: f64,
    /// The factor of `depth` that runs over a convolution's window.
    pub taps: f64,
}

impl Shape {
    pub fn of(product: &Product, count: &Count) -> Self {
        let side = |length: u64| length.max(1) as f64;
        let taps = product.axes.taps.iter().map(|axis| side(count.extents[axis.index()])).product();
        let tile = product.tile;
        Self {
            batch: side(tile.batch),
            rows: side(tile.rows),
            columns: side(tile.columns),
            depth: side(tile.depth),
            taps,
        }
    }

    /// The depth of one tap.
    pub fn channels(&self) -> f64 {
        self.depth / self.taps
    }

    /// The same product with its operands exchanged.
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }
}

/// The load that a convolution's window slides over, unless the kernel computes the image or this is no convolution.
pub(crate) fn image<'a>(body: &Body, product: &Product, count: &'a Count) -> Option<&'a Transfer> {
    let axes = product.axes;
    let slides = |transfer: &&Transfer| {
        let bases = body.bases(transfer.axes);
        !transfer.is_store
            && bases.meets(axes.taps)
            && bases.meets(body.bases(axes.rows))
            && axes.depth.is_subset(bases)
    };
    if axes.taps.is_empty() { None } else { count.transfers.iter().find(slides) }
}
