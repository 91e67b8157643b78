//! A product's tile as the matrix units see it.

use fusewright_kernel::lowered::Node;
use fusewright_kernel::{AxisSet, Body, Count, Product, Transfer};

use crate::split::elements;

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

/// What the positions of a product's window stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sliding {
    /// It has no window, or its windows neither overlap nor meet padding.
    Nowhere,
    /// The result's pixels, as in a forward convolution.
    OverPixels,
    /// A filter's taps. In its gradient the window is a whole image, and so has more taps than positions.
    OverAFilter,
}

impl Sliding {
    pub fn of(body: &Body, taps: AxisSet) -> Self {
        if taps.is_empty() {
            return Self::Nowhere;
        }
        let bindings = body.values().flat_map(|value| match body.node(value) {
            Node::Window { bindings, .. } => &bindings[..],
            _ => &[],
        });
        let slid: AxisSet = bindings.map(|it| body.bases(it.index.axes())).filter(|axes| axes.meets(taps)).collect();
        // A split may have cut the taps into parts.
        let taps = taps | (body.part_axes() & slid);
        match elements(body, slid - taps) {
            1 => Self::Nowhere,
            positions if positions < elements(body, taps) => Self::OverAFilter,
            _ => Self::OverPixels,
        }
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
