//! GPUs: a grid of independent blocks, run in waves on many SMs behind a shared cache.
//!
//! The search chooses the block's tile; for each tile the model chooses the number of pipeline stages and the unit
//! of each product; and a fold is split over two launches where the grid would otherwise leave SMs idle.

mod batched;
mod blocks;
mod cache;
mod sm;
mod tensor;

use std::sync::Arc;

use fusewright_kernel::units::Seconds;
use fusewright_kernel::{
    Architecture, Axis, Body, BufferSet, Codegen, Cost, Count, Launch, Mapping, Product, Refusal, Request, Room,
};

use self::batched::Batched;
use self::cache::Cache;
use self::sm::{Block, Pipeline, Sm};
use self::tensor::TensorCores;
use crate::file::Fields;
use crate::platform::{Activity, Platform};
use crate::search::{Habits, Priced, Seed, search};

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

/// A split leaves each part at least this many terms.
const SHORTEST_PART: usize = 64;

/// The same for a convolution. Libraries split only the very long folds of a filter's gradient.
const SHORTEST_CONVOLVED_PART: usize = 4096;

/// The most parts of a split.
const MOST_PARTS: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub platform: Platform,
    pub architecture: Architecture,
    sm: Sm,
    tensor: TensorCores,
    batched: Batched,
    cache: Cache,
}

impl Gpu {
    pub fn read(fields: &mut Fields, mut platform: Platform) -> Self {
        let (cache, sm, tensor) = (Cache::read(fields), Sm::read(fields, &platform), TensorCores::read(fields));
        platform.macs_per_cycle = tensor.macs_per_cycle;
        Self { platform, architecture: read_architecture(fields), sm, tensor, batched: Batched::read(fields), cache }
    }

    pub fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal> {
        let (whole, blocks) = self.launch(Arc::clone(body), request)?;
        let split = request.pinned.is_empty().then(|| self.split(body, &whole, blocks, request)).flatten();
        let pays = |halves: &[Launch; 2]| {
            request.score(&halves[0].cost) + request.score(&halves[1].cost) < request.score(&whole.cost)
        };
        Ok(split.filter(pays).map_or_else(|| vec![whole], Vec::from))
    }

    pub fn room(&self, running: Option<(&Launch, &Count)>) -> Room {
        self.cache.room(running.map(|(launch, count)| (&*launch.body, count)))
    }

    pub fn reprice(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Option<Cost> {
        self.price(body, count, resident, request).ok().map(|(cost, _)| cost)
    }

    /// The best single launch, and the number of blocks that the usual tile would give.
    fn launch(&self, body: Arc<Body>, request: &Request) -> Result<(Launch, f64), Refusal> {
        if request.codegen == Codegen::Blocks && body.has_window_on_fold() {
            return Err(Refusal::Unsupported(
                "a block cannot be read at shifted positions once it is folded".to_owned(),
            ));
        }
        let habits =
            Habits { seeds: &SEEDS, modest: None, quantum: 16, blocks: None, capacity: self.platform.onchip_bytes };
        let mut found = search(&body, request, &habits, |count| self.price(&body, count, BufferSet::EMPTY, request))?;
        let mut launch = Launch::new(Arc::clone(&body), found.plan.clone(), found.cost);
        launch.mapping = found.choices.mapping();
        launch.warnings = self.platform.types.warnings(found.count(), request);
        if request.codegen == Codegen::Blocks {
            launch.warnings.extend(blocks::slower_than_priced(&launch, self.architecture, &self.platform, request));
        }
        Ok((launch, found.natural_blocks))
    }

    /// Splits the longest fold so that the grid fills the SMs, if it does not and a second launch might pay.
    fn split(&self, body: &Body, whole: &Launch, blocks: f64, request: &Request) -> Option<[Launch; 2]> {
        let cost = &whole.cost;
        let ideal = cost.floor.max(cost.time.offchip) + cost.time.launch * 2.0;
        if blocks >= self.platform.cores || cost.latency <= ideal {
            return None;
        }
        let axis = longest_fold(body)?;
        let filling = ((self.platform.cores / blocks) as usize).max(2);
        let convolved = body.products().filter(|product| !product.taps.is_empty()).map(|product| {
            product.depth.iter().fold(1, |terms, axis| body.extent(axis).saturating_mul(terms))
                / SHORTEST_CONVOLVED_PART
        });
        let most = convolved.chain([filling, body.extent(axis) / SHORTEST_PART]).fold(MOST_PARTS, usize::min);
        // Equal parts waste nothing, but not at the price of half the SMs.
        let (extent, mut choices) = (body.extent(axis), ((most / 2).max(2)..=most).rev());
        let uneven = || extent.div_ceil(extent.div_ceil(most.max(1)));
        let parts = choices.find(|&parts| extent.is_multiple_of(parts)).unwrap_or_else(uneven);
        let [first, second] = body.split(axis, parts)?.map(Arc::new);
        let (mut first, _) = self.launch(first, request).ok()?;
        if request.score(&first.cost) >= request.score(cost) {
            return None;
        }
        if let Mapping::Grid(grid) = &mut first.mapping {
            grid.split = parts;
        }
        Some([first, self.launch(second, request).ok()?.0])
    }

    fn price(&self, body: &Body, count: &Count, resident: BufferSet, request: &Request) -> Priced<Pipeline> {
        let (platform, blocks) = (&self.platform, count.blocks.max(1) as f64);
        let padded = (request.codegen == Codegen::Blocks).then(|| blocks::padded(body, count)).transpose()?;
        let (count, reserved) = padded.as_ref().map_or((count, 0.0), |padded| (&padded.count, padded.reserved));
        let needs = self.sm.needs(count, reserved)?;
        let scores = self.batched.scores(body, count);
        let on_matrix = |product: &_| self.tensor.cycles(product, self.batched.tile(scores, product, count));
        let is_bound = |product: &_| scores.is_some_and(|it| it.govern(product)) || self.tensor.always_take(product);
        let work = platform.work(count, request, WARP, on_matrix, is_bound);
        let operands = self.tensor.operands(body, count, &work);
        let vector = platform.vector.cycles(work.slots);
        let between = self.tensor.draining(count, &work)
            + scores.map_or(0.0, |it| self.batched.cycles(it, count, platform.cores));
        let compute = self.sm.computing(work.matrix_cycles, vector, &operands, count) + between;

        let at_once = (platform.cores * self.sm.resident(&needs, 2)).min(blocks);
        let traffic = self.cache.traffic(body, count, resident, at_once, platform);
        let block = Block {
            compute: platform.seconds(compute / blocks),
            chain: platform.seconds(operands.chained / blocks),
            load: self.sm.feeding(traffic.loaded / blocks),
            store: self.sm.feeding(traffic.stored / blocks),
            latency: self.cache.latency(&traffic, &platform.dram),
            steps: (count.tiles as f64 / blocks).max(1.0),
            longest: count.products.iter().map(unskipped).fold(1.0, f64::max),
        };
        let queue = (blocks / platform.cores).ceil();
        let pipeline = self.sm.pipeline(&needs, &block, queue);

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
        let shorter = multiplying.min(activity.time.offchip);
        let longer = pipeline.time.max(activity.time.onchip).max(activity.time.offchip);
        // Each waits for the other only while that is busy, so stalls fade away from the ridge of the roofline.
        let stalls = if longer.0 > 0.0 { shorter * (shorter / longer) * (1.0 - overlap) } else { longer };
        activity.busy = longer + stalls;
        activity.energy.arithmetic = work.energy;
        activity.energy.onchip = self.cache.energy * traffic.served + self.sm.energy * (through_cache + operands.read);
        activity.onchip_bytes = pipeline.bytes;
        Ok((platform.settle(&activity), pipeline))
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

/// How many times more work a product would be if no mask let it skip a tile.
fn unskipped(product: &Product) -> f64 {
    let whole = product.whole;
    [whole.batch, whole.rows, whole.columns, whole.depth].map(|side| side as f64).iter().product::<f64>()
        / product.macs.total.max(1) as f64
}

fn longest_fold(body: &Body) -> Option<Axis> {
    body.folded_axes().iter().filter(|&axis| !body.is_derived(axis)).max_by_key(|&axis| body.extent(axis))
}
