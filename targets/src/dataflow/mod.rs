//! Dataflow NPUs: an array of processing elements (PEs) under explicit buffers, with a host for what it cannot do.
//!
//! The search chooses the tiles and the loop order between off-chip memory and the buffers; for each the model
//! chooses how the tile is mapped onto the array, which decides its utilisation and the accesses at every level.

mod host;
mod levels;
mod mapping;
mod pipeline;

use std::sync::Arc;

use fusewright_kernel::units::Bytes;
use fusewright_kernel::{Body, BufferSet, Cost, Count, Demand, Launch, Prefetch, Refusal, Request, Retention, Room};

use self::host::Host;
use self::levels::{Accesses, Levels, Operand};
use self::mapping::{Array, Mapping, Tile};
use self::pipeline::Pipeline;
use crate::file::Fields;
use crate::platform::{Activity, Platform, Windows, array_mapping, permitted};
use crate::search::{Habits, Priced, Seed, search};

/// Tiles that keep sums on chip, that balance sums and operands, that keep either operand whole, and for small buffers.
const SEEDS: [Seed; 5] = [
    Seed { rows: 512, columns: 512, depth: 128, elements: 1 << 15 },
    Seed { rows: 256, columns: 256, depth: 512, elements: 1 << 15 },
    Seed { rows: 256, columns: 64, depth: 2048, elements: 1 << 14 },
    Seed { rows: 64, columns: 512, depth: 512, elements: 1 << 15 },
    Seed { rows: 128, columns: 64, depth: 128, elements: 1 << 11 },
];

const KEPT_WEIGHTS: &str = "kept_weights";

#[derive(Clone, Debug)]
pub(crate) struct Dataflow {
    pub platform: Platform,
    pub retention: Retention,
    array: Array,
    levels: Levels,
    pipeline: Pipeline,
    host: Host,
}

#[derive(Clone, Copy)]
struct Choices {
    /// With the share of the PEs that do useful work. None if the array is not used.
    mapping: Option<(Mapping, f64)>,
    double_buffered: bool,
}

impl Dataflow {
    pub fn read(fields: &mut Fields, mut platform: Platform) -> Self {
        let array = Array::read(fields);
        platform.macs_per_cycle = array.pes();
        let levels = Levels::read(fields, &platform, array.pes());
        let retentions = [Retention::Nothing, Retention::AllOrNothing, Retention::AsManyAsFit];
        let retention =
            fields.has(KEPT_WEIGHTS).then(|| fields.choice(KEPT_WEIGHTS, &retentions.map(|it| (it.to_string(), it))));
        let (pipeline, host) = (Pipeline::read(fields), Host::read(fields));
        Self { platform, retention: retention.unwrap_or_default(), array, levels, pipeline, host }
    }

    pub fn roofline(&self, demand: &Demand, request: &Request) -> Cost {
        if demand.op.is_some_and(|op| !self.host.spares(op)) {
            return self.host.cost(demand.macs + demand.vector_ops, Bytes(demand.bytes), &self.platform);
        }
        self.platform.roofline(&self.pipeline.least(demand), request)
    }

    pub fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Launch, Refusal> {
        let (blocks, capacity) = (Some(self.platform.cores), self.platform.onchip_bytes);
        let habits = Habits { seeds: &SEEDS, modest: SEEDS.last(), quantum: 16, blocks, capacity };
        let mut found = search(body, request, &habits, |count| self.price(body, count, BufferSet::EMPTY, request))?;
        let mut launch = Launch::new(Arc::clone(body), found.plan.clone(), found.cost);
        let Choices { mapping, double_buffered } = found.choices;
        let count = found.count();
        let foreign = self.host.needed_for(count);
        if foreign.is_empty() {
            let (dataflow, busy) = mapping.map(|(mapping, used)| (mapping.to_string(), used)).unzip();
            launch.mapping = array_mapping(Vec::from_iter(dataflow), busy, double_buffered, count);
            launch.warnings = self.platform.types.warnings(count, request);
        } else {
            // The plan stays, so that the kernel can be executed like any other.
            let macs: f64 = count.products.iter().map(|product| product.macs.total as f64).sum();
            let ops = macs + self.platform.vector.slots(count, 1.0).useful;
            launch.cost = self.host.cost(ops, Bytes(count.tile_bytes() as f64), &self.platform);
            launch.cost.onchip_bytes = count.footprint.total;
            launch.mapping = fusewright_kernel::Mapping::Host;
            launch.warnings =
                foreign.iter().map(|op| format!("the chip lacks `{op}`, which runs on its host")).collect();
        }
        Ok(launch)
    }

    pub fn dataflows(&self) -> Vec<String> {
        self.array.mappings().iter().map(ToString::to_string).collect()
    }

    pub fn room(&self, running: Option<&Count>) -> Room {
        self.levels.room(running, self.platform.cores as u64)
    }

    pub fn reprice(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Option<Cost> {
        self.price(body, count, resident, request).ok().map(|(cost, _)| cost)
    }

    pub fn prefetch(&self, during: &Cost, next: &Cost, at_best: &Cost, bytes: u64) -> Prefetch {
        let most = self.pipeline.spare(during.latency - during.time.offchip) / self.platform.dram.time(Bytes(1.0));
        self.platform.prefetch(during, next, at_best, bytes.min(most as u64))
    }

    fn price(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Priced<Choices> {
        let (onchip_bytes, double_buffered) = self.levels.fit(count)?;
        let cores = self.platform.cores.min(count.blocks.max(1) as f64);
        let windows = Windows::of(count, resident, cores, |transfer| self.platform.dram.waste(transfer));
        // Every byte that DMA moves is written to a buffer once and read from it once. One that stays is one or the other.
        let mut staged = Accesses::default();
        for transfer in &count.transfers {
            let accesses = if resident.contains(transfer.buffer) { 1.0 } else { 2.0 };
            staged.buffers[Operand::of(transfer) as usize] += accesses * transfer.bytes() as f64;
        }
        let step = Step { body, count, request, windows, staged, onchip_bytes, double_buffered };
        let mappings = permitted(self.array.mappings(), request);
        let others = mappings[1..].iter().take_while(|_| !count.products.is_empty());
        let priced = others.map(|&mapping| self.price_mapped(&step, mapping));
        let cheaper = |a: (Cost, _), b: (Cost, _)| {
            let key = |cost: &Cost| (request.score(cost), cost.energy.total());
            if key(&b.0) < key(&a.0) { b } else { a }
        };
        Ok(priced.fold(self.price_mapped(&step, mappings[0]), cheaper))
    }

    fn price_mapped(&self, step: &Step<'_>, mapping: Mapping) -> (Cost, Choices) {
        let (platform, Step { body, count, .. }) = (&self.platform, *step);
        let tile = |product: &_| Tile::of(body, product, count);
        let cycles = |product: &_| self.array.cycles(mapping, &tile(product));
        let work = platform.work(count, step.request, platform.vector.lanes, cycles, |_| false);
        let mut accesses = step.staged;
        for product in work.matrix_products(count) {
            self.array.add_accesses(mapping, &tile(product), product, &self.levels, &mut accesses);
        }
        let (level_cycles, level_energy) = self.levels.price(&accesses);

        let share = count.busiest_share(platform.cores);
        let seconds = |cycles: f64| platform.seconds(cycles * share);
        let mut activity = Activity { at_peak: work.at_peak, dram_bytes: step.windows.traffic, ..Activity::default() };
        activity.time.matrix = seconds(work.matrix_cycles);
        activity.time.vector = seconds(self.pipeline.vector_cycles(&work, count, &platform.vector));
        activity.time.onchip = seconds(level_cycles);
        activity.time.offchip = platform.dram.time(step.windows.traffic);
        let sequencing = seconds(self.pipeline.stepping(count)) + platform.seconds(self.pipeline.setup(count));
        activity.compute = self.pipeline.beside(activity.time.matrix, activity.time.vector) + sequencing;
        let inside = activity.compute.max(activity.time.onchip + sequencing);
        activity.busy = self.pipeline.around(inside, &step.windows, step.double_buffered, &platform.dram);
        (activity.energy.arithmetic, activity.energy.onchip) = (work.energy, level_energy);
        activity.onchip_bytes = step.onchip_bytes;

        let used = (work.matrix_cycles > 0.0).then(|| (mapping, (work.at_peak / activity.time.matrix).min(1.0)));
        (platform.settle(&activity), Choices { mapping: used, double_buffered: step.double_buffered })
    }
}

/// What one plan does, whatever the mapping.
#[derive(Clone, Copy)]
struct Step<'a> {
    body: &'a Body,
    count: &'a Count,
    request: &'a Request,
    windows: Windows,
    staged: Accesses,
    onchip_bytes: f64,
    double_buffered: bool,
}
