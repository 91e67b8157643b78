//! What the chip's software adds to a kernel: conversions of types that the hardware lacks, and copies around kernels
//! that its compiler cannot generate.

use fusewright_graph::DType;
use fusewright_kernel::units::Bytes;
use fusewright_kernel::{Body, BufferKind, BufferSet, Count, Extents, Operation, Product};
use strum::IntoEnumIterator;

use crate::file::Fields;

#[derive(Clone, Debug)]
pub(super) struct Software {
    /// By [`DType`], the vector instructions that widen a loaded element or narrow a stored one.
    conversion_slots: Vec<f64>,
    /// How often the activations of a hand-written kernel are copied on their way in or out. None if the compiler
    /// generates every kernel.
    staging_copies: Option<f64>,
}

/// The cost of the types that the chip can only store.
#[derive(Default)]
pub(super) struct Conversions {
    /// Vector instructions.
    pub slots: f64,
    /// Around a product, tensors are converted in passes before and after it, so it hides none of these bytes.
    pub exposed: Bytes,
}

/// The costs of a kernel that is written by hand.
pub(super) struct Handiwork {
    /// Off-chip traffic. The scaling and transposes beside such a kernel cannot join it, and take passes of their own.
    pub staged: Bytes,
    /// It is written for one matrix of a batch, such as one head, and takes a step for each.
    pub steps_per_tile: f64,
}

impl Software {
    pub fn read(fields: &mut Fields) -> Self {
        let mut optional = |key: &str, most: f64| fields.has(key).then(|| fields.number(key, 0.0..=most));
        let slots = DType::iter().map(|dtype| optional(&format!("types.{dtype}.conversion_slots"), 1e3).unwrap_or(0.0));
        Self { conversion_slots: slots.collect(), staging_copies: optional("compiler.staging_copies", 10.0) }
    }

    /// Each activation is converted once, and a weight at load.
    pub fn conversions(&self, count: &Count, resident: BufferSet) -> Conversions {
        let mut conversions = Conversions::default();
        for transfer in count.transfers.iter().filter(|it| it.kind != BufferKind::Weight) {
            let (slots, elements) = (self.conversion_slots[transfer.dtype as usize], transfer.distinct);
            conversions.slots += slots * elements as f64;
            if slots > 0.0 && !count.products.is_empty() && !resident.contains(transfer.buffer) {
                conversions.exposed += Bytes(transfer.dtype.bytes(elements) as f64);
            }
        }
        conversions
    }

    /// What a report says of a launch that pays for being written by hand.
    pub fn warning(&self, body: &Body, count: &Count) -> Option<String> {
        let remark = "a product fused with a reduction or another product is costed as a hand-written kernel, \
            whose activations are copied in and out";
        (self.staging_copies.is_some() && is_hand_written(body, count)).then(|| remark.to_owned())
    }

    /// What a launch pays if its kernel has to be written by hand.
    pub fn handiwork(&self, body: &Body, count: &Count, resident: BufferSet) -> Handiwork {
        let Some(copies) = self.staging_copies.filter(|_| is_hand_written(body, count)) else {
            return Handiwork { staged: Bytes(0.0), steps_per_tile: 1.0 };
        };
        // Where two activations meet, one that is larger than both the other and the result is a cache. Only so much of
        // it is new, and the rest is read where it lies.
        let activations = || count.transfers.iter().filter(|it| it.kind != BufferKind::Weight);
        let Extents { batch, rows, columns, depth } = count.products[0].whole;
        let may_be_cached = count.products[0].is_weight == [false; 2];
        let partner =
            if may_be_cached { batch.saturating_mul(rows.min(columns)).saturating_mul(depth) } else { u64::MAX };
        let new = activations().filter(|it| it.is_store).map(|it| it.distinct).fold(partner, u64::max);
        let copied = activations().filter(|it| !resident.contains(it.buffer));
        let bytes: f64 = copied.map(|it| it.dtype.bytes(it.distinct.min(new)) as f64).sum();
        Handiwork { staged: Bytes(2.0 * bytes * copies), steps_per_tile: count.products[0].tile.batch.max(1) as f64 }
    }
}

/// The compiler joins products with element-wise work. It joins none with a reduction, nor one that feeds another.
fn is_hand_written(body: &Body, count: &Count) -> bool {
    let feeds = |a: &Product, b: &Product| body.bases(a.axes.rows | a.axes.columns).meets(body.bases(b.axes.depth));
    let reduces = || count.work.iter().any(|work| matches!(work.operation, Operation::Reduce(_)));
    count.products.iter().any(|a| reduces() || count.products.iter().any(|b| !std::ptr::eq(a, b) && feeds(a, b)))
}
