//! Systolic arrays, as in a TPU: each core steps through windows of its operands, which DMA brings into a scratchpad.
//!
//! The search chooses the windows and the loop order; for each the model chooses whether to double-buffer, and which
//! operand of each product stays in the arrays.

mod mxu;
mod software;
mod tiling;

use std::sync::Arc;

use fusewright_graph::{Dims, TensorType};
use fusewright_kernel::units::{Bytes, BytesPerSecond, JoulesPerByte, Seconds};
use fusewright_kernel::{Body, BufferSet, Cost, Count, Keeper, Launch, Product, Refusal, Request, Room, Transfer};
use itertools::Itertools;

use self::mxu::Mxus;
use self::software::{Handiwork, Software};
use self::tiling::Tiling;
use crate::file::{Fields, range};
use crate::platform::{Activity, Platform, Windows, Work, array_mapping, overlapped, width};
use crate::product::Shape;
use crate::search::{Habits, Priced, Seed, TooLarge, search};

/// Windows long enough to hide the cost of a step: square, shallow, deep, tall and small.
const SEEDS: [Seed; 5] = [
    Seed { rows: 1024, columns: 1024, depth: 1024, elements: 1 << 19 },
    Seed { rows: 1024, columns: 1024, depth: 256, elements: 1 << 19 },
    Seed { rows: 512, columns: 512, depth: 4096, elements: 1 << 19 },
    Seed { rows: 8192, columns: 256, depth: 512, elements: 1 << 19 },
    Seed { rows: 256, columns: 256, depth: 256, elements: 1 << 21 },
];

#[derive(Clone, Debug)]
pub(crate) struct Systolic {
    pub platform: Platform,
    mxus: Mxus,
    tiling: Tiling,
    software: Software,
    /// Of one core's scratchpad.
    bandwidth: BytesPerSecond,
    energy: JoulesPerByte,
    /// The fixed cost of moving on to the next windows.
    step: Seconds,
}

impl Systolic {
    pub fn read(fields: &mut Fields, mut platform: Platform) -> Self {
        let bandwidth = BytesPerSecond(fields.number("vmem.bandwidth_bytes_per_s", range::BANDWIDTH));
        let energy = JoulesPerByte(fields.number("vmem.energy_j_per_byte", range::ENERGY));
        let step = Seconds(fields.number("vmem.step_s", range::DELAY));
        let (tiling, mxus) = (Tiling::read(fields), Mxus::read(fields));
        platform.macs_per_cycle = mxus.macs_per_cycle();
        Self { platform, mxus, tiling, software: Software::read(fields), bandwidth, energy, step }
    }

    pub fn native_tile(&self) -> [usize; 2] {
        self.tiling.shape()
    }

    pub fn least_padded_order(&self, ty: &TensorType) -> Option<Dims> {
        self.tiling.least_padded_order(ty)
    }

    pub fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Launch, Refusal> {
        let (quantum, blocks) = (self.tiling.shape()[1], Some(self.platform.cores));
        let habits =
            Habits { seeds: &SEEDS, modest: SEEDS.last(), quantum, blocks, capacity: self.platform.onchip_bytes };
        let minor_extents = body.buffers().iter().map(tiling::minor_extents).collect_vec();
        let mut found =
            search(body, request, &habits, |count| self.price(body, count, BufferSet::EMPTY, &minor_extents, request))?;
        let mut launch = Launch::new(Arc::clone(body), found.plan.clone(), found.cost);
        let double_buffered = found.choices;
        let count = found.count();
        let work = self.work(count, request);
        let held = work.matrix_products(count).map(|product| self.mxus.best(Shape::of(product, count), request).0);
        let held = held.map(|held| held.to_string()).unique().collect();
        launch.mapping = array_mapping(held, None, double_buffered, count);
        launch.warnings = self.platform.types.warnings(count, request);
        launch.warnings.extend(self.software.warning(body, count));
        Ok(launch)
    }

    pub fn dataflows(&self) -> Vec<String> {
        self.mxus.allowed.iter().map(ToString::to_string).collect()
    }

    pub fn room(&self, running: Option<&Launch>) -> Room {
        let own = running.map_or(0, |launch| launch.cost.onchip_bytes);
        let (free, cores) = ((self.platform.onchip_bytes as u64).saturating_sub(own), self.platform.cores as u64);
        Room::shared(free.saturating_mul(cores), Keeper::Scratchpads(cores))
    }

    pub fn reprice(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Option<Cost> {
        let minor_extents = body.buffers().iter().map(tiling::minor_extents).collect_vec();
        self.price(body, count, resident, &minor_extents, request).ok().map(|(cost, _)| cost)
    }

    fn work(&self, count: &Count, request: &Request) -> Work {
        let on_matrix = |product: &_| self.mxus.best(Shape::of(product, count), request).1;
        // Lanes cannot share operands beyond one register, so only a thin product reaches their rate.
        let sublanes = self.tiling.shape()[0] as u64;
        let is_bound = |Product { whole, .. }: &Product| whole.rows.min(whole.columns).min(whole.depth) > sublanes;
        self.platform.work(count, request, self.tiling.elements(), on_matrix, is_bound)
    }

    /// The cost, and whether windows are double-buffered.
    fn price(
        &self,
        body: &Body,
        count: &Count,
        resident: BufferSet,
        minor_extents: &[[u64; 2]],
        request: &Request,
    ) -> Priced<bool> {
        let (platform, blocks) = (&self.platform, count.blocks.max(1) as f64);
        let [single, double] = self.footprints(count, minor_extents);
        if single > platform.onchip_bytes {
            return Err(TooLarge(single / platform.onchip_bytes));
        }
        let double_buffered = double <= platform.onchip_bytes;
        let waste = |t: &Transfer| self.tiling.waste(t, minor_extents[t.buffer], &platform.dram);
        let conversions = self.software.conversions(count, resident);
        let windows = Windows::of(count, resident, platform.cores.min(blocks), waste).exposing(conversions.exposed);

        let share = count.busiest_share(platform.cores);
        let work = self.work(count, request);
        let vector = platform.vector.cycles(work.slots) * self.tiling.lane_padding(count);
        let converting = conversions.slots / platform.vector.lanes;
        let Handiwork { staged, steps_per_tile } = self.software.handiwork(body, count, resident);
        let steps = self.step * (count.tiles as f64 * steps_per_tile * share - 1.0).max(0.0);
        // What DMA moves is written to the scratchpad and read from it. What stays there is one or the other.
        let kept = count.transfers.iter().filter(|t| resident.contains(t.buffer)).map(|t| Bytes(t.bytes() as f64));
        let scratchpad =
            windows.traffic * 2.0 + kept.sum() + work.matrix_products(count).map(|p| self.streamed(p, count)).sum();

        let mut activity =
            Activity { at_peak: work.at_peak, dram_bytes: windows.traffic + staged, ..Activity::default() };
        activity.time.matrix = platform.seconds(work.matrix_cycles * share);
        activity.time.vector = platform.seconds((vector + converting) * share);
        activity.time.onchip = scratchpad * share / self.bandwidth;
        activity.time.offchip = platform.dram.time(activity.dram_bytes);
        activity.compute =
            platform.seconds((overlapped(work.matrix_cycles, vector, self.mxus.overlap) + converting) * share) + steps;
        // A core stalls while DMA has the scratchpad's ports, so no traffic is quite free.
        let inside = (activity.compute + windows.traffic * share / self.bandwidth).max(activity.time.onchip);
        activity.busy = windows.around(inside, double_buffered, &platform.dram) + platform.dram.time(staged);
        activity.energy.arithmetic = work.energy + platform.vector.op * conversions.slots;
        activity.energy.onchip = self.energy * scratchpad;
        activity.onchip_bytes = if double_buffered { double } else { single };
        Ok((platform.settle(&activity), double_buffered))
    }

    /// The scratchpad needed with one buffer for each window, and with two for each that moves.
    fn footprints(&self, count: &Count, minor_extents: &[[u64; 2]]) -> [f64; 2] {
        let (mut single, mut second) = (count.footprint.total as f64, 0.0);
        for transfer in &count.transfers {
            let bytes = transfer.tile_bytes() as f64;
            let padded = bytes * self.tiling.window_padding(transfer, minor_extents[transfer.buffer]);
            // The count's footprint has the loads, without their padding.
            single += if transfer.is_store { padded } else { padded - bytes };
            second += if transfer.elements.visits > 1 { padded } else { 0.0 };
        }
        [single, single + second]
    }

    /// The bytes between the scratchpad and the arrays. The streamed operand passes once for each strip of the held
    /// one that a core's arrays take together, and 32-bit sums go in and out once a step.
    fn streamed(&self, product: &Product, count: &Count) -> Bytes {
        let (tile, macs) = (Shape::of(product, count), product.macs.total as f64);
        let operands = macs / tile.rows + macs / tile.columns.min(self.mxus.columns());
        Bytes(operands * width(product.dtype()) + 2.0 * 4.0 * macs / tile.depth)
    }
}
