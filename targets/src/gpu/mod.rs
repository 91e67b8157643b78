//! GPUs: a grid of independent blocks, run in waves on many SMs behind a shared cache.
//!
//! The search chooses the block's tile; for each tile the model chooses the number of pipeline stages and the unit
//! of each product; and a fold is split over two launches where the grid would otherwise leave SMs idle.
//! A library's code is priced here, and the emitted code in [`triton`].

mod batched;
mod cache;
mod sm;
mod split;
mod tensor;
mod triton;

use std::sync::Arc;

use fusewright_kernel::units::Seconds;
use fusewright_kernel::{
    Architecture, Body, BufferSet, Codegen, Cost, Count, GridMapping, Launch, Mapping, Numerics, OrderKind, Pinned,
    Refusal, Request, Room,
};

use self::batched::Batched;
use self::cache::{Cache, Wave};
use self::sm::{Block, Sm};
use self::tensor::TensorCores;
use self::triton::Triton;
use self::triton::warnings::slower_than_the_chip;
use crate::file::Fields;
use crate::platform::{Activity, Platform};
use crate::search::{Habits, Priced, Seed, search};
use crate::split::{LongestFold, parts};

/// The threads that issue an instruction together.
const WARP: f64 = 32.0;

/// The tiles that libraries use for large, middling and small products. Waves make a climb's ground rough, so some of
/// the seeds lie between the powers of two.
const SEEDS: [Seed; 6] = [
    Seed { rows: 128, columns: 128, depth: 64, elements: 4096 },
    Seed { rows: 128, columns: 256, depth: 64, elements: 4096 },
    Seed { rows: 192, columns: 192, depth: 64, elements: 4096 },
    Seed { rows: 192, columns: 96, depth: 64, elements: 4096 },
    Seed { rows: 64, columns: 64, depth: 128, elements: 1024 },
    Seed { rows: 64, columns: 16, depth: 256, elements: 1024 },
];

#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub platform: Platform,
    pub architecture: Architecture,
    sm: Sm,
    tensor: TensorCores,
    batched: Batched,
    cache: Cache,
    triton: Triton,
}

impl Gpu {
    pub fn read(fields: &mut Fields, mut platform: Platform) -> Self {
        let (cache, sm, tensor) = (Cache::read(fields), Sm::read(fields, &platform), TensorCores::read(fields));
        platform.macs_per_cycle = tensor.macs_per_cycle;
        let (architecture, batched, triton) = (read_architecture(fields), Batched::read(fields), Triton::read(fields));
        Self { platform, architecture, sm, tensor, batched, cache, triton }
    }

    pub fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal> {
        let is_lightened = request.codegen == Codegen::Blocks && request.numerics != Numerics::Strict;
        let body = &if is_lightened { Arc::new(body.lightened()) } else { Arc::clone(body) };
        if let Some(parts @ 2..) = request.pinned.split {
            let halves = split::pinned(body, parts, request.codegen).and_then(|cuts| body.split_over(&cuts));
            let reason = || Refusal::Unsupported(format!("it has no fold that splits into {parts} independent parts"));
            let [first, second] = halves.ok_or_else(reason)?;
            if request.codegen == Codegen::Blocks && first.has_window_on_fold() && !body.has_window_on_fold() {
                let extent = LongestFold::of(body).map_or(0, |fold| body.extent(fold.longest_axis()));
                return Err(Refusal::Unsupported(format!(
                    "the number of its parts must divide the fold's {extent} terms"
                )));
            }
            let unpinned = request.pinning(&Pinned::default());
            return Ok(vec![self.first_half(first, parts, request)?, self.launch(Arc::new(second), &unpinned)?.0]);
        }
        let (whole, blocks) = self.launch(Arc::clone(body), request)?;
        let split = request.pinned.is_empty().then(|| self.split(body, &whole, blocks, request)).flatten();
        Ok(split.map_or_else(|| vec![whole], Vec::from))
    }

    pub fn room(&self, running: Option<(&Launch, &Count)>) -> Room {
        self.cache.room(running.map(|(launch, count)| (&*launch.body, count)))
    }

    pub fn reprice(&self, launch: &Launch, count: &Count, resident: BufferSet, request: &Request) -> Option<Cost> {
        // Emitted code keeps the configuration that it was given.
        let mut pinned = request.pinned.clone();
        if let Some(grid) = launch.mapping.grid().filter(|_| request.codegen == Codegen::Blocks) {
            (pinned.warps, pinned.stages) = (Some(grid.warps), Some(grid.stages));
            pinned.persistent = Some(grid.is_persistent);
        }
        self.price(&launch.body, count, resident, &request.pinning(&pinned)).ok().map(|(cost, _)| cost)
    }

    /// The best single launch, and the number of blocks that the usual tile would give.
    fn launch(&self, body: Arc<Body>, request: &Request) -> Result<(Launch, f64), Refusal> {
        let is_triton = request.codegen == Codegen::Blocks;
        if is_triton && body.has_window_on_fold() {
            return Err(Refusal::Unsupported(
                "a block cannot be read at shifted positions once it is folded".to_owned(),
            ));
        }
        if is_triton && body.shares_a_window() {
            return Err(Refusal::Unsupported(
                "a block cannot be shared between a window and another reader".to_owned(),
            ));
        }
        let seeds: &[Seed] = if is_triton { &triton::SEEDS } else { &SEEDS };
        let habits = Habits { seeds, modest: None, quantum: 16, blocks: None, capacity: self.platform.onchip_bytes };
        let found = search(&body, request, &habits, |count| self.price(&body, count, BufferSet::EMPTY, request));
        if request.pinned.persistent == Some(true) && !found.as_ref().is_ok_and(|it| it.choices.is_persistent) {
            let reason =
                "a persistent grid is for Triton's large products of two plain matrices, from `sm_90` on, and must fit";
            return Err(Refusal::Unsupported(reason.to_owned()));
        }
        if request.pinned.order.is_some_and(|it| it != OrderKind::RowMajor) && found.is_err() {
            let reason = "`grouped` is for a product of matrices, and `longest-first` for one whose mask leaves more to later rows";
            return Err(Refusal::Unsupported(reason.to_owned()));
        }
        let mut found = found?;
        let mut launch = Launch::new(Arc::clone(&body), found.plan.clone(), found.cost);
        launch.mapping = Mapping::Grid(found.choices);
        launch.warnings = self.platform.types.warnings(found.count(), request);
        if is_triton {
            launch.warnings.extend(slower_than_the_chip(&launch, self.architecture, &self.platform, request));
        }
        Ok((launch, found.natural_blocks))
    }

    /// Splits the longest fold so that the grid fills the SMs, if it does not and the second launch pays.
    fn split(&self, body: &Body, whole: &Launch, blocks: f64, request: &Request) -> Option<[Launch; 2]> {
        let (cost, mut least, mut best) = (&whole.cost, request.score(&whole.cost), None);
        let ideal = cost.floor.max(cost.time.offchip) + cost.time.launch * 2.0;
        // Emitted code may need a smaller tile than the usual one to fit, or a larger to cover its axes.
        let fewest = whole.mapping.grid().filter(|_| request.codegen == Codegen::Blocks).map(|it| it.blocks as f64);
        let blocks = blocks.min(fewest.unwrap_or(blocks));
        if blocks >= self.platform.cores || cost.latency <= ideal {
            return None;
        }
        for cuts in split::candidates(body, (self.platform.cores / blocks) as usize, request.codegen) {
            let Some([first, second]) = body.split_over(&cuts) else { continue };
            let first = self.first_half(first, parts(&cuts), request).ok().filter(|it| request.score(&it.cost) < least);
            let Some(halves) = first.and_then(|first| Some([first, self.launch(Arc::new(second), request).ok()?.0]))
            else {
                continue;
            };
            let score = request.score(&halves[0].cost) + request.score(&halves[1].cost);
            if score < least {
                (least, best) = (score, Some(halves));
            }
        }
        best
    }

    fn first_half(&self, body: Body, parts: usize, request: &Request) -> Result<Launch, Refusal> {
        let (mut first, _) = self.launch(Arc::new(body), request)?;
        if let Mapping::Grid(grid) = &mut first.mapping {
            grid.split = parts;
        }
        Ok(first)
    }

    fn price(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Priced<GridMapping> {
        match request.codegen {
            Codegen::Blocks => self.price_triton(body, count, resident, request),
            _ => self.price_library(body, count, resident, request),
        }
    }

    fn price_library(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Priced<GridMapping> {
        let (platform, blocks) = (&self.platform, count.blocks.max(1) as f64);
        let needs = self.sm.needs(count, &request.pinned)?;
        let scores = self.batched.scores(body, count);
        let on_matrix = |product: &_| self.tensor.cycles(body, product, self.batched.tile(scores, product, count));
        let is_bound = |product: &_| scores.is_some_and(|it| it.govern(product)) || self.tensor.always_take(product);
        let work = platform.work(count, request, WARP, on_matrix, is_bound);
        let operands = self.tensor.operands(body, count, &work);
        let vector = platform.vector.cycles(work.slots);
        let between = self.tensor.draining(count, &work)
            + scores.map_or(0.0, |it| self.batched.cycles(it, count, platform.cores));
        let compute = self.sm.computing(work.matrix_cycles, vector, &operands, count) + between;

        let at_once = (platform.cores * self.sm.resident(&needs, 2)).min(blocks);
        let traffic = self.cache.traffic(body, count, resident, Wave { blocks: at_once, rows: None }, platform);
        let block = Block {
            compute: platform.seconds(compute / blocks),
            chain: platform.seconds(operands.chained / blocks),
            load: self.sm.feeding(traffic.loaded / blocks),
            store: self.sm.feeding(traffic.stored / blocks),
            latency: self.cache.latency(&traffic, &platform.dram),
            steps: (count.tiles as f64 / blocks).max(1.0),
            longest: count.imbalance(),
        };
        let queue = (blocks / platform.cores).ceil();
        let pipeline = self.sm.pipeline(&needs, &block, queue, request.pinned.stages);

        let mut activity = Activity { at_peak: work.at_peak, dram_bytes: traffic.offchip, ..Activity::default() };
        let through_cache = traffic.loaded + traffic.stored;
        activity.compute = block.compute * queue;
        activity.time.matrix = platform.seconds(work.matrix_cycles * queue / blocks);
        activity.time.vector = platform.seconds(vector * queue / blocks);
        activity.time.onchip = ((block.load + block.store) * queue).max(traffic.served / self.cache.bandwidth);
        activity.time.offchip = platform.dram.time(traffic.offchip);
        // Streaming kernels have threads to spare. A product's few warps stall on a late tile, and then ask for none.
        let multiplying = if work.matrix_cycles > 0.0 { activity.compute.max(block.chain) } else { Seconds(0.0) };
        let overlap = if scores.is_some() { self.batched.memory_overlap } else { self.sm.memory_overlap };
        activity.busy = Self::beside_memory(pipeline.time, multiplying, &activity, overlap);
        activity.energy.arithmetic = work.energy;
        activity.energy.onchip = self.cache.energy * traffic.served + self.sm.energy * (through_cache + operands.read);
        activity.onchip_bytes = pipeline.bytes;
        let mut grid = GridMapping::default();
        (grid.stages, grid.resident_blocks, grid.blocks) = (pipeline.stages, pipeline.resident as u32, blocks as u64);
        grid.warps =
            request.pinned.warps.unwrap_or_else(|| (needs.warps().ceil() as u8).clamp(4, 32).next_power_of_two());
        Ok((platform.settle(&activity), grid))
    }

    /// How long a launch is busy, given its SMs' own time and the part of that in which they ask memory for nothing.
    fn beside_memory(on_sms: Seconds, working: Seconds, activity: &Activity, overlap: f64) -> Seconds {
        let shorter = working.min(activity.time.offchip);
        let longer = on_sms.max(activity.time.onchip).max(activity.time.offchip);
        // Each waits for the other only while that is busy, so stalls fade away from the ridge of the roofline.
        if longer.0 > 0.0 { longer + shorter * (shorter / longer) * (1.0 - overlap) } else { longer }
    }
}

fn read_architecture(fields: &mut Fields) -> Architecture {
    const KEY: &str = "architecture";
    if !fields.has(KEY) {
        return Architecture::Unknown;
    }
    Architecture::named(&fields.text(KEY)).unwrap_or_else(|| {
        fields.reject(KEY, "must be a name such as `sm_90` or `gfx942`");
        Architecture::Unknown
    })
}
