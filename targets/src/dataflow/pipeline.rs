//! How the array, the vector unit and DMA share the time of a launch.
//!
//! Every figure but `array.step_cycles` is optional, and by default the three work side by side without loss.

use fusewright_graph::Reducer;
use fusewright_kernel::units::Seconds;
use fusewright_kernel::{Amount, BufferKind, Count, Demand, Operation};
use itertools::Itertools;

use crate::file::{Fields, range};
use crate::platform::{Dram, VectorUnit, Windows, Work, overlapped, width};

const LANE_BYTES: &str = "vector.lane_bytes";

#[derive(Clone, Debug)]
pub(super) struct Pipeline {
    /// The fixed cost of starting a tile.
    step_cycles: f64,
    /// That of configuring the array for a product. Fusing two layers saves a launch, but not this.
    setup_cycles: f64,
    /// The operations that the array applies to a layer's results as they drain, special functions by table.
    output_ops: usize,
    /// The plain slots that a special function takes as well, where it is a polynomial.
    slots_per_special_op: f64,
    /// The width of a lane, if narrower elements can share one.
    lane_bytes: Option<f64>,
    /// The share of the shorter of the array's and the vector unit's time that hides behind the longer.
    vector_overlap: f64,
    /// The same for DMA and the work on the chip.
    dma_overlap: f64,
}

impl Pipeline {
    pub fn read(fields: &mut Fields) -> Self {
        Self {
            step_cycles: fields.number("array.step_cycles", range::CYCLES),
            setup_cycles: fields.number_or("array.setup_cycles", range::CYCLES, 0.0),
            output_ops: fields.number_or("array.output_ops", 0.0..=1e3, 0.0) as usize,
            slots_per_special_op: fields.number_or("vector.slots_per_special_op", 0.0..=1e3, 0.0),
            lane_bytes: fields.has(LANE_BYTES).then(|| fields.whole(LANE_BYTES, 1.0..=16.0)),
            vector_overlap: fields.number_or("overlap.vector", range::SHARE, 1.0),
            dma_overlap: fields.number_or("overlap.dma", range::SHARE, 1.0),
        }
    }

    /// The vector unit's cycles, for what the array's output stage leaves to it.
    pub fn vector_cycles(&self, work: &Work, count: &Count, unit: &VectorUnit) -> f64 {
        let mut slots = work.slots;
        if self.output_ops > 0 {
            let drained = unit.slots_of(self.drained(work, count), unit.lanes);
            (slots.plain, slots.special) = (slots.plain - drained.plain, slots.special - drained.special);
        }
        if let Some(lane_bytes) = self.lane_bytes {
            // A maximum is exact in the type that is stored, so pooling never widens its elements.
            let maxima = count.work.iter().filter(|it| it.operation == Operation::Reduce(Reducer::Max));
            let stored = count.transfers.iter().filter(|it| it.kind != BufferKind::Weight).map(|it| width(it.dtype));
            let saved = 1.0 - stored.fold(1.0, f64::max) / lane_bytes;
            slots.plain -= unit.slots_of(maxima, unit.lanes).plain * saved.max(0.0);
        }
        slots.plain += slots.special * self.slots_per_special_op;
        unit.cycles(slots).max(0.0)
    }

    /// A roofline must stay a lower bound, and an output stage may take all the vector work that goes with a product.
    pub fn least(&self, demand: &Demand) -> Demand {
        let mut least = *demand;
        if self.output_ops > 0 && demand.product.is_some() {
            least.vector_ops = 0.0;
        }
        least
    }

    /// The cycles of all cores' tiles that nothing hides.
    pub fn stepping(&self, count: &Count) -> f64 {
        count.tiles as f64 * self.step_cycles
    }

    /// The cycles that each core spends on being configured.
    pub fn setup(&self, count: &Count) -> f64 {
        count.products.len() as f64 * self.setup_cycles
    }

    /// The vector unit finishes one tile while the array works on the next.
    pub fn beside(&self, array: Seconds, vector: Seconds) -> Seconds {
        Seconds(overlapped(array.0, vector.0, self.vector_overlap))
    }

    /// How long a launch takes with its DMA, if the cores need `inside` for their own work.
    pub fn around(&self, inside: Seconds, windows: &Windows, double_buffered: bool, dram: &Dram) -> Seconds {
        let [best, serial] = [double_buffered, false].map(|is_hidden| windows.around(inside, is_hidden, dram));
        best + (serial - best) * (1.0 - self.dma_overlap)
    }

    /// How much of the time for which a launch leaves the bus idle can carry the next one's loads.
    pub fn spare(&self, idle_bus: Seconds) -> Seconds {
        idle_bus * self.dma_overlap
    }

    /// The first element-wise operations on tiles of the size of each layer's results. A product of two activations,
    /// such as attention's scores, is no layer: what follows it needs whole rows.
    fn drained<'a>(&self, work: &Work, count: &'a Count) -> impl Iterator<Item = &'a fusewright_kernel::Work> {
        let size = |amount: Amount| (amount.total, amount.tile);
        let layers = work.matrix_products(count).filter(|product| product.is_weight.contains(&true));
        let sizes = layers.map(|layer| size(layer.results)).sorted_unstable().dedup_with_count();
        sizes.flat_map(move |(layers, results)| {
            let maps = count.work.iter().filter(|it| matches!(it.operation, Operation::Map(_)));
            maps.filter(move |it| size(it.elements) == results).take(layers * self.output_ops)
        })
    }
}
