//! How long a grid of Triton's blocks takes. `docs/triton-model.md` has the equations.

use fusewright_graph::DType;
use fusewright_kernel::units::{Bytes, Joules, Seconds};
use fusewright_kernel::{BufferSet, Cost, GridMapping, Operation, OrderKind, Request};
use itertools::Itertools;

use super::form::{Feed, Form};
use super::resources::Warps;
use crate::gpu::Gpu;
use crate::gpu::cache::{Traffic, Wave};
use crate::platform::{Activity, width};

/// The vector instructions that one load or store of a thread takes, with its address and its mask.
const SLOTS_OF_AN_ACCESS: f64 = 3.0;

/// Those of each halving of a reduction across lanes: a shuffle, at half the rate, and the operation.
const SLOTS_OF_A_SHUFFLE: f64 = 3.0;

/// An SM issues from this many warps at once, so fewer leave lanes idle.
const SCHEDULERS: f64 = 4.0;

/// What all the blocks of a launch do, whatever their warps and stages. Times are in cycles of one SM.
pub(super) struct Work {
    matrix: f64,
    /// Plain instructions, by lane.
    slots: f64,
    special: f64,
    /// Of the load and store units.
    accesses: f64,
    /// For operands that pass through registers into shared memory, and results that leave by it.
    staging: f64,
    traffic: Traffic,
    /// See [`Count::imbalance`].
    imbalance: f64,
    at_peak: Seconds,
    energy: Joules,
}

impl Gpu {
    pub(super) fn work_of(&self, form: &Form, resident: BufferSet, request: &Request) -> Work {
        let (platform, count) = (&self.platform, &form.count);
        let slots = platform.vector.slots(count, 1.0);
        let accesses =
            count.transfers.iter().map(|it| form.accesses(it) as f64 * it.elements.visits as f64).sum::<f64>();
        // Triton's blocks form no clusters, so each reads for itself.
        let at_once = (2.0 * platform.cores).min(count.blocks.max(1) as f64);
        let rows = form.wide_rows(at_once).filter(|_| request.pinned.order == Some(OrderKind::RowMajor));
        let mut traffic = self.cache.traffic(form.body, count, resident, Wave { blocks: at_once, rows }, platform);
        traffic.served = traffic.loaded + traffic.stored;
        let mut work = Work {
            matrix: 0.0,
            slots: slots.plain + accesses * SLOTS_OF_AN_ACCESS,
            special: slots.special / platform.vector.special_lanes,
            accesses: accesses / self.sm.gather_per_cycle,
            staging: 0.0,
            traffic,
            imbalance: count.imbalance(),
            at_peak: Seconds(0.0),
            energy: platform.vector.op * slots.useful,
        };
        for (position, product) in count.products.iter().enumerate() {
            let (useful, macs) = (product.macs.total as f64, product.macs.tile as f64 * product.macs.visits as f64);
            work.at_peak +=
                platform.at_peak(useful, platform.types.product(product.dtype(), product.precision, request));
            let dot = form.dots.iter().find(|dot| dot.product == position);
            let unit = dot
                .filter(|dot| dot.on_matrix)
                .and_then(|dot| Some((dot, platform.types.product(dot.dtype, dot.precision, request).matrix?)));
            let Some((dot, unit)) = unit else {
                // Each term's larger operand is widened before it is multiplied.
                let slots =
                    macs * (platform.vector.width_cost(product.dtype()) + f64::from(product.dtype().bits() < 32));
                work.slots += slots;
                work.energy += platform.vector.op * slots;
                continue;
            };
            let padded = macs * (16.0 / dot.rows as f64).max(1.0) * (8.0 / dot.columns as f64).max(1.0);
            // Where there are warp groups, the instructions of single warps reach about two thirds of their rate.
            let reach = if dot.by_groups || !self.architecture.has_warp_groups() { 1.0 } else { 0.65 };
            work.matrix += padded / (platform.macs_per_cycle * unit.rate * reach * self.triton.efficiency);
            work.energy += unit.mac * useful;
            let visits = |in_loop| if in_loop { product.macs.visits } else { product.results.visits.min(count.blocks) };
            let stored = dot.operands.iter().filter(|it| it.feed == Feed::Stored);
            let bytes = stored.map(|it| it.bytes as f64 * visits(it.in_loop) as f64).sum::<f64>();
            work.staging += 2.0 * bytes / self.sm.shared_bytes_per_cycle;
        }
        if !form.dots.is_empty() {
            let stores = count.transfers.iter().filter(|it| it.is_store);
            let results = stores.map(|it| it.elements.total as f64 * width(it.dtype) / width(DType::BF16));
            work.staging += results.sum::<f64>() / self.triton.drain_per_cycle;
        }
        work
    }

    pub(super) fn time(&self, form: &Form, work: &Work, warps: Warps, grid: &GridMapping) -> Cost {
        let (platform, count, triton, traffic) = (&self.platform, &form.count, &self.triton, &work.traffic);
        let (blocks, resident) = (count.blocks.max(1) as f64, f64::from(grid.resident_blocks));
        let of_block = |cycles: f64| platform.seconds(cycles / blocks);
        let steps = (count.tiles as f64 / blocks).max(1.0);

        let read = Bytes(self.operand_bytes(form, warps));
        let matrix = work.matrix.max(read.0 / self.sm.shared_bytes_per_cycle);
        let slots = work.slots + self.shuffles(form, warps);
        let vector = (slots / (platform.vector.lanes * triton.issue_share)).max(work.special).max(work.accesses);
        let steps_cycles = if form.dots.is_empty() { 0.0 } else { count.tiles as f64 * triton.step_cycles };
        // No warp is specialised, and a fit to timed kernels finds that matrix and vector work do not overlap.
        let shared = matrix + vector + work.staging + steps_cycles;
        let own = shared + (matrix + vector) * ((SCHEDULERS / f64::from(warps.count)).max(1.0) - 1.0);

        let (load, store) = (self.sm.feeding(traffic.loaded / blocks), self.sm.feeding(traffic.stored / blocks));
        let wait = self.cache.latency(traffic, &platform.dram) + load / steps;
        // Triton issues a trip's copies as it ends, and waits for the next trip's as it starts. So two stages hide nothing.
        let is_all_staged = count.transfers.iter().zip(&form.staged).all(|(it, &staged)| {
            staged || it.is_store || !it.is_pipelined || it.sharers > 1 && form.accesses(it) as f64 <= warps.threads()
        });
        let ahead = if is_all_staged { f64::from(grid.stages) - 2.0 } else { 0.0 };
        let looping = match ahead >= 1.0 {
            true => of_block(own).max(load).max((wait * (steps - 1.0) + of_block(own)) / (ahead + 1.0)),
            false => wait * (steps - 1.0) + of_block(own),
        };
        let fills = self.fills(form) + f64::from(form.is_peeled && ahead >= 1.0);
        let alone = platform.seconds(triton.block_cycles) + wait * fills + looping + store;
        // A persistent block starts once, and its stores drain while it works on the next tile.
        let start = platform.seconds(triton.block_cycles) + wait + store;
        let once = if grid.is_persistent { start } else { Seconds(0.0) };
        let alone = alone - once;
        let busy = of_block(shared).max(load + store).min(alone);

        // While a block stalls, each of the others has work for the SM, unless it stalls too.
        let (queue, stall) = ((blocks / platform.cores).ceil(), (alone - busy).0);
        let unhidden = if stall > 0.0 { stall * stall / (stall + (resident - 1.0) * busy.0) } else { 0.0 };
        let waves = (busy * queue + Seconds(unhidden) * (queue / resident).ceil()).max(alone * work.imbalance);
        // A long block that starts in the last wave outlasts those beside it.
        let ends_late =
            queue > resident && grid.order.kind() != OrderKind::LongestFirst && form.longest_first().is_some();
        let waves = if ends_late { waves + alone * (work.imbalance - 1.0) } else { waves };
        // The very first wait for memory is part of the launch.
        let waves = (waves + once - platform.dram.latency).max(busy * queue);

        let mut activity = Activity { at_peak: work.at_peak, dram_bytes: traffic.offchip, ..Activity::default() };
        activity.compute = of_block(shared) * queue;
        activity.time.matrix = of_block(work.matrix) * queue;
        activity.time.vector = of_block(vector) * queue;
        activity.time.onchip = ((load + store) * queue).max(traffic.served / self.cache.bandwidth);
        activity.time.offchip = platform.dram.time(traffic.offchip);
        // A loop with no copies under way asks memory for nothing while it waits or works.
        let is_unpipelined = ahead < 1.0 && steps > 1.0;
        let working = if work.matrix > 0.0 { activity.compute } else { Seconds(0.0) };
        activity.busy =
            Self::beside_memory(waves, if is_unpipelined { waves } else { working }, &activity, self.sm.memory_overlap);
        activity.energy.arithmetic = work.energy;
        activity.energy.onchip = self.cache.energy * traffic.served + self.sm.energy * (traffic.served + read);
        let registers = 4.0 * warps.threads() * f64::from(grid.registers.unwrap_or(0));
        activity.onchip_bytes = (grid.shared_bytes.unwrap_or(0) as f64 + registers) * resident;
        platform.settle(&activity)
    }

    /// How often a block waits for loads with nothing in flight: at each start of a loop over a product's depth, since
    /// Triton pipelines only the innermost loop, and once more for what an epilogue reads.
    fn fills(&self, form: &Form) -> f64 {
        let loops = form.count.products.iter().filter(|it| it.macs.visits > it.results.visits);
        let starts: u64 = loops.map(|it| (it.axes.depth, it.results.visits)).dedup().map(|(_, starts)| starts).sum();
        let is_operand = |value| form.dots.iter().flat_map(|dot| dot.operands).any(|it| it.value == value);
        let mut others = form.count.transfers.iter().filter(|it| !it.is_store && !it.is_pipelined);
        let has_epilogue = !form.dots.is_empty() && others.any(|it| !is_operand(it.value));
        (starts as f64 / form.count.blocks.max(1) as f64).max(1.0) + f64::from(has_epilogue)
    }

    /// What the matrix unit reads from shared memory. Each warp or group reads the operands of its own share.
    fn operand_bytes(&self, form: &Form, warps: Warps) -> f64 {
        let of_dot = |dot: &super::form::Dot| {
            let ([rows, columns], macs) = (warps.share(dot), form.count.products[dot.product].macs);
            let rows = if dot.by_groups { rows.min(super::form::GROUP_ROWS as f64) } else { rows };
            let left = if dot.operands[0].feed == Feed::Chained { 0.0 } else { 1.0 / columns };
            macs.tile as f64 * macs.visits as f64 * (left + 1.0 / rows) * width(dot.dtype)
        };
        form.dots.iter().map(of_dot).sum()
    }

    /// The slots that reductions spend across lanes. A row of a product's result lies in four, and any other in a warp.
    fn shuffles(&self, form: &Form, warps: Warps) -> f64 {
        let reductions = form.count.work.iter().filter(|work| matches!(work.operation, Operation::Reduce(_)));
        let sums = (0..form.count.products.len()).filter(|&at| form.dots.iter().all(|dot| dot.product != at));
        let sums = sums.map(|at| (form.count.products[at].value, form.count.products[at].macs.visits));
        let folds = reductions.map(|it| (it.value, it.elements.visits)).chain(sums);
        let visits = folds.map(|(fold, visits)| visits / form.blocks.trips(form.blocks.deferred(fold)) as u64);
        let halvings = if form.dots.is_empty() { warps.threads().log2() } else { 4.0 };
        visits.map(|visits| visits as f64).sum::<f64>() * warps.threads() * halvings * SLOTS_OF_A_SHUFFLE
    }
}
