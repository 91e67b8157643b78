//! The price of the code that the Triton emitter prints, and the choice of its warps, stages and order of blocks.

mod form;
mod order;
mod persistent;
mod resources;
mod routine;
mod savings;
mod time;
pub(super) mod warnings;

use fusewright_kernel::{Body, BufferSet, Count, GridMapping, OrderKind, Request};
use itertools::iproduct;

use self::form::Form;
use self::resources::Warps;
use super::Gpu;
use crate::file::{Fields, range};
use crate::search::{Priced, Seed, TooLarge};

/// The tiles that win Triton's autotuning for large, middling and small products.
pub(super) const SEEDS: [Seed; 5] = [
    Seed { rows: 128, columns: 128, depth: 64, elements: 2048 },
    Seed { rows: 128, columns: 256, depth: 64, elements: 4096 },
    Seed { rows: 128, columns: 64, depth: 32, elements: 1024 },
    Seed { rows: 64, columns: 64, depth: 64, elements: 1024 },
    Seed { rows: 16, columns: 32, depth: 256, elements: 512 },
];

/// The likeliest first, since a later one must be better to win.
const WARPS: [u8; 5] = [4, 8, 2, 16, 1];
const STAGES: [u8; 4] = [3, 4, 2, 5];

/// The most registers that one thread may be estimated to take, with a product and without. It has 255, and the rest
/// is a margin. A kernel with no product loses nothing by a wide one.
const MOST_REGISTERS: [f64; 2] = [240.0, 144.0];

/// The unit in which a thread gets its registers.
const REGISTER_UNIT: f64 = 8.0;

/// The most threads of one block, and of one SM for each block that `sm.resident_blocks` allows.
const MOST_THREADS: f64 = 1024.0;
const THREADS_OF_A_SLOT: f64 = 128.0;

/// The shared memory that the driver keeps for each block.
const DRIVER_BYTES: f64 = 1024.0;

/// The code is unrolled over a thread's elements, so a longer one outgrows the instruction cache.
const MOST_ELEMENTS_OF_A_THREAD: f64 = 256.0;

/// Another configuration must gain this share, which is well within what the model resolves.
const LEAST_GAIN: f64 = 0.005;

/// What sets Triton's code apart from a library's.
#[derive(Clone, Debug)]
pub(super) struct Triton {
    /// The share of the matrix unit's rate that a main loop reaches.
    efficiency: f64,
    /// The share of the vector lanes' cycles that do the program's own arithmetic.
    issue_share: f64,
    /// The barriers and waits of one trip of a loop.
    step_cycles: f64,
    /// From a block's start to its first load.
    block_cycles: f64,
    /// The results that pass from the matrix unit's layout to that of the stores in a cycle.
    drain_per_cycle: f64,
}

impl Triton {
    /// A file that has no such table gets round figures near those that were fitted on an H100.
    pub fn read(fields: &mut Fields) -> Self {
        Self {
            efficiency: fields.number_or("triton.efficiency", range::EFFICIENCY, 0.7),
            issue_share: fields.number_or("triton.issue_share", range::EFFICIENCY, 0.5),
            step_cycles: fields.number_or("triton.step_cycles", range::CYCLES, 50.0),
            block_cycles: fields.number_or("triton.block_cycles", range::CYCLES, 500.0),
            drain_per_cycle: fields.number_or("triton.drain_per_cycle", range::PER_CYCLE, 10.0),
        }
    }
}

impl Gpu {
    /// The best of the configurations that fit and that the request allows.
    pub(super) fn price_triton(
        &self,
        body: &Body,
        count: &Count,
        resident: BufferSet,
        request: &Request,
    ) -> Priced<GridMapping> {
        let form = Form::of(body, count, self.architecture, request.numerics)?;
        let wanted = request.pinned.persistent;
        let persistent = (wanted != Some(false)).then(|| form.persistent(self.architecture, self.platform.cores));
        let persistent = persistent.flatten().map(|form| self.configure(&form, resident, request));
        if wanted == Some(true) {
            return persistent.unwrap_or(Err(TooLarge(f64::MAX)));
        }
        let plain = self.configure(&form, resident, request);
        let gains = |cost| plain.as_ref().map_or(true, |(own, _)| request.score(cost) <= request.score(own));
        match &persistent {
            Some(Ok(found)) if gains(&found.0) => Ok(*found),
            _ => plain,
        }
    }

    /// The best warps and stages for one form.
    fn configure(&self, form: &Form, resident: BufferSet, request: &Request) -> Priced<GridMapping> {
        let (lanes, pinned) = (f64::from(self.architecture.warp_lanes()), &request.pinned);
        let suits = |&count: &u8| form.suits(Warps { count, lanes });
        let warps = WARPS.into_iter().filter(|it| pinned.warps.map_or_else(|| suits(it), |pinned| pinned == *it));
        let has_stages = form.staged.contains(&true);
        let stages = pinned.stages.as_slice();
        let stages = if !stages.is_empty() {
            stages
        } else if has_stages {
            &STAGES
        } else {
            &[1][..]
        };

        let (mut best, mut nearest) = (None::<(fusewright_kernel::Cost, GridMapping)>, TooLarge(f64::MAX));
        let mut work = None;
        for (count, &stages) in iproduct!(warps, stages) {
            let warps = Warps { count, lanes };
            let grid = match self.occupy(form, warps, stages, pinned.order) {
                Ok(grid) => grid,
                Err(excess) => {
                    nearest = TooLarge(nearest.0.min(excess.0));
                    continue;
                }
            };
            let work = work.get_or_insert_with(|| self.work_of(form, resident, request));
            let cost = self.time(form, work, warps, &grid);
            if best.is_none_or(|(least, _)| request.score(&cost) < request.score(&least) * (1.0 - LEAST_GAIN)) {
                best = Some((cost, grid));
            }
        }
        best.ok_or(nearest)
    }

    /// A launch's configuration, if one of its blocks fits an SM.
    fn occupy(&self, form: &Form, warps: Warps, stages: u8, order: Option<OrderKind>) -> Result<GridMapping, TooLarge> {
        let (registers, shared) = (form.registers(warps, stages).ceil(), form.shared_bytes(stages) as f64);
        let allotted = 4.0 * warps.threads() * (registers / REGISTER_UNIT).ceil() * REGISTER_UNIT;
        let shares = [
            allotted / self.sm.register_bytes,
            (shared + DRIVER_BYTES) / self.sm.stated_shared_bytes.unwrap_or(self.sm.shared_bytes()),
            warps.threads().max(THREADS_OF_A_SLOT / 2.0) / (self.sm.most_resident * THREADS_OF_A_SLOT),
        ];
        let share = shares.into_iter().fold(0.0, f64::max);
        let unrolled = form.blocks.largest() as f64 / warps.threads() / MOST_ELEMENTS_OF_A_THREAD;
        let crowding = registers / MOST_REGISTERS[usize::from(form.dots.is_empty())];
        let excess = share.max(crowding).max(warps.threads() / MOST_THREADS).max(unrolled);
        if excess > 1.0 {
            return Err(TooLarge(excess));
        }
        let mut grid = GridMapping::default();
        (grid.warps, grid.stages, grid.blocks) = (warps.count, stages, form.count.blocks.max(1));
        grid.resident_blocks = share.recip().min((grid.blocks as f64 / self.platform.cores).ceil()) as u32;
        (grid.registers, grid.shared_bytes) = (Some(registers as u32), Some(shared as u64));
        grid.order =
            form.order(self.platform.cores * f64::from(grid.resident_blocks), order).ok_or(TooLarge(f64::MAX))?;
        if form.is_persistent() {
            grid.is_persistent = true;
            grid.blocks = grid.blocks.min(self.platform.cores as u64 * u64::from(grid.resident_blocks));
        }
        Ok(grid)
    }
}

impl Form<'_> {
    /// Whether each of so many warps has work of its own.
    fn suits(&self, warps: Warps) -> bool {
        let count = u64::from(warps.count);
        let suits_dot = |dot: &form::Dot| match (dot.by_groups, self.is_chain()) {
            // Triton lays the warps of a chain along its rows.
            (true, true) => count == 4 || count == 8 && dot.rows >= 16 * count,
            (true, false) => count == 4 || count == 8 && dot.rows * dot.columns >= 4096,
            (false, _) => (2..=4).contains(&count) || count == 8 && dot.rows * dot.columns >= 2048,
        };
        self.dots.iter().all(suits_dot) && (count <= 4 || self.blocks.largest() as f64 >= 4.0 * warps.threads())
    }
}
