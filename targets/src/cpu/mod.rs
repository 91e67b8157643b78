//! CPUs: a few large cores, each with vector units and two caches of its own, behind a cache that they share.
//!
//! The model prices a launch's [vector loops](fusewright_kernel::simd), which are what the C emitter prints. Each sweep
//! takes its instructions' time or its caches', and threads share the tasks.

mod caches;
mod instructions;
mod pipes;
mod price;
mod search;
mod space;
mod sweep;
mod visit;

use std::sync::Arc;

use fusewright_graph::{DType, Precision};
use fusewright_kernel::simd::Structure;
use fusewright_kernel::units::Seconds;
use fusewright_kernel::{
    Body, BufferKind, BufferSet, Codegen, Cost, Count, Demand, Keeper, Launch, Mapping, Refusal, Request, Room,
};

use self::caches::Caches;
use self::pipes::Pipes;
use self::price::Loops;
use crate::file::{Fields, range};
use crate::platform::Platform;
use crate::split::{LongestFold, parts};

/// A split is tried where under this share of the cores is busy.
const BUSY: f64 = 0.75;

/// A split leaves each part at least this many terms.
const SHORTEST_PART: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Cpu {
    pub platform: Platform,
    /// Whether this is the machine at hand, whose schedules run as C.
    pub is_native: bool,
    pipes: Pipes,
    caches: Caches,
    /// Waking the other threads for a nest, and waiting for the last of them.
    dispatch: Seconds,
}

impl Cpu {
    pub fn read(fields: &mut Fields, mut platform: Platform) -> Self {
        let (pipes, caches) = (Pipes::read(fields, &platform), Caches::read(fields, &platform));
        platform.macs_per_cycle = pipes.matrix_macs_per_cycle();
        let dispatch = Seconds(fields.number("dispatch_s", range::DELAY));
        Self { platform, is_native: fields.has("native") && fields.flag("native"), pipes, caches, dispatch }
    }

    pub fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal> {
        let (whole, [tasks, threads]) = search::launch(self, Arc::clone(body), request)?;
        let is_idle = request.pinned.is_empty()
            && threads < BUSY * self.platform.cores
            && whole.cost.latency > self.dispatch * 8.0;
        let split = is_idle.then(|| self.split(body, tasks, request)).flatten();
        let pays = |halves: &[Launch; 2]| {
            request.score(&halves[0].cost) + request.score(&halves[1].cost) < request.score(&whole.cost)
        };
        Ok(split.filter(pays).map_or_else(|| vec![whole], Vec::from))
    }

    pub fn reprice(&self, launch: &Launch, resident: BufferSet, request: &Request) -> Option<Cost> {
        let Launch { body, plan, .. } = launch;
        let loops = Loops::new(self, body, &Structure::of(body, plan, plan.simd.as_ref()?));
        let mut cost = loops.price(self, body, plan, resident, request, None).cost;
        cost.onchip_bytes = launch.cost.onchip_bytes;
        Some(cost)
    }

    /// Work runs on one core, or pays for a dispatch to them all.
    pub fn roofline(&self, demand: &Demand, request: &Request) -> Cost {
        let mut demand = *demand;
        demand.macs /= demand.product.map_or(1.0, |product| self.macs_per_lane(product, request));
        let mut activity = self.platform.ideally(&demand, request);
        let [_, fetching] = self.caches.fetching([0.0, demand.bytes], 1.0, &self.platform);
        let line = self.platform.seconds(demand.chain * self.pipes.latency);
        let alone = (activity.compute * self.platform.cores).max(fetching).max(line * demand.lines);
        let in_rounds = line * (demand.lines / self.platform.cores).ceil();
        activity.compute = activity.compute.max(in_rounds);
        activity.busy = alone.min(self.dispatch + activity.busy.max(in_rounds));
        self.platform.settle(&activity)
    }

    /// What a launch's own tensors leave of the shared cache. Weights stay there from run to run if they all fit.
    pub fn room(&self, running: Option<(&Launch, &Count)>) -> Room {
        let buffers = running.iter().flat_map(|(launch, _)| launch.body.buffers());
        let own =
            buffers.filter(|it| it.kind != BufferKind::Weight).fold(0_u64, |own, it| own.saturating_add(it.ty.bytes()));
        match (self.caches.shared_bytes as u64).checked_sub(own) {
            Some(free) => Room::shared(free, Keeper::Cache),
            None => Room::default(),
        }
    }

    /// The least time for these multiply-accumulates.
    fn at_peak(&self, macs: f64, product: (DType, Precision), request: &Request) -> Seconds {
        let arithmetic = self.platform.types.product(product.0, product.1, request);
        self.platform.at_peak(macs / self.macs_per_lane(product, request), arithmetic)
    }

    /// A lane multiplies several 8-bit integers at once. A matrix unit's rate for a type says so itself.
    fn macs_per_lane(&self, (dtype, precision): (DType, Precision), request: &Request) -> f64 {
        let is_on_vectors = self.platform.types.product(dtype, precision, request).matrix.is_none();
        if is_on_vectors && matches!(dtype, DType::I8 | DType::U8) { self.pipes.byte_macs_per_lane } else { 1.0 }
    }

    /// Emitted C has no use for a matrix unit.
    fn may_use_matrix(request: &Request) -> bool {
        request.codegen != Codegen::C
    }

    /// Splits the longest fold over the cores that the results' tiles leave idle.
    fn split(&self, body: &Body, tasks: f64, request: &Request) -> Option<[Launch; 2]> {
        let fold = LongestFold::of(body)?;
        let most = ((self.platform.cores / tasks).ceil() as usize).max(2).min(fold.terms() / SHORTEST_PART);
        let cuts = fold.cuts(most, |extent, most| extent.div_ceil(extent.div_ceil(most)));
        let [first, second] = body.split_over(&cuts)?.map(|half| search::launch(self, Arc::new(half), request).ok());
        let (mut first, second) = (first?.0, second?.0);
        if let Mapping::Threads(mapping) = &mut first.mapping {
            mapping.split = parts(&cuts);
        }
        Some([first, second])
    }
}
