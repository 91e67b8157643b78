//! The search for a CPU's plan: a seed for each choice of vector axes, then a descent from the best of them, one axis
//! or the loop order at a time. It is deterministic, and prices a bounded number of plans.

use std::sync::Arc;

use fusewright_kernel::simd::{Simd, Structure, Vectorised};
use fusewright_kernel::{
    Axis, AxisSet, Body, BufferSet, Cost, Counter, Launch, Mapping, Plan, Refusal, Request, ThreadMapping,
};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Cpu;
use super::price::{Loops, Priced};
use super::space::{Order, Space};

/// The most passes over all the axes.
const ROUNDS: usize = 3;

/// A step must gain this share, so that a descent ends where the differences stop mattering.
const LEAST_GAIN: f64 = 2e-3;

/// The share by which a plan is held back for each axis that ends in a shorter tile, which takes more code.
const RAGGED: f64 = 4e-3;

/// The same for a plan that packs a weight which outgrows the caches. Such a weight streams no faster for it, and if it
/// is also gathered, as tied embeddings are, it would be held twice.
const PACKING: f64 = 1e-2;

/// A second choice of vector axes is followed up if its seed is within this factor of the best one's.
const CLOSE: f64 = 1.5;

/// The [fuel](Counter::count_within) for all the counts of one search.
const FUEL: u64 = 1 << 23;

#[derive(Clone)]
struct Point {
    plan: Plan,
    height: f64,
    cost: Cost,
    tasks: f64,
    threads: f64,
    /// The axes that lie across some sweep's lanes.
    in_lanes: AxisSet,
}

struct Search<'a> {
    cpu: &'a Cpu,
    body: &'a Body,
    request: &'a Request,
    space: Space<'a>,
    lowered: FxHashMap<Structure, Loops>,
    counter: Counter<'a>,
    fuel: u64,
}

/// The best single launch, with its tasks and the threads that they keep busy.
pub(super) fn launch(cpu: &Cpu, body: Arc<Body>, request: &Request) -> Result<(Launch, [f64; 2]), Refusal> {
    let (space, counter) = (Space::new(&body, cpu.pipes.lanes), Counter::new(&body));
    let mut search = Search { cpu, body: &body, request, space, lowered: FxHashMap::default(), counter, fuel: FUEL };
    let pinned = request.pinned.tile.as_ref().and_then(|tile| tile.sizes(&body));
    let (seeds, refusals): (Vec<_>, Vec<_>) = search
        .space
        .vector_axes()
        .into_iter()
        .map(|axes| search.seed(Simd::new(cpu.pipes.lanes, axes), pinned.clone()))
        .partition_result();
    let seeds = seeds.into_iter().sorted_by(|a, b| a.height.total_cmp(&b.height)).take(2).collect_vec();
    let Some(lowest) = seeds.first().map(|seed| seed.height) else {
        return Err(refusals.into_iter().next().expect("there is a choice of vector axes"));
    };
    let ends = seeds
        .into_iter()
        .filter(|seed| seed.height <= CLOSE * lowest)
        .map(|seed| search.descend(seed, pinned.is_some()));
    let Point { plan, cost, tasks, threads, .. } =
        ends.min_by(|a, b| a.height.total_cmp(&b.height)).expect("the best is close");

    let simd = plan.simd.as_ref().expect("every point has vector loops");
    let mapping = mapping(&search.lowered[&Structure::of(&body, &plan, simd)].program, simd, tasks);
    let uses_matrix = Cpu::may_use_matrix(request) && cpu.platform.macs_per_cycle > 0.0;
    let warnings = uses_matrix.then(|| cpu.platform.types.warnings(search.counter.count(&plan), request));
    let mut launch = Launch::new(Arc::clone(&body), plan, cost);
    (launch.mapping, launch.warnings) = (mapping, warnings.unwrap_or_default());
    Ok((launch, [tasks, threads]))
}

fn mapping(program: &Vectorised, simd: &Simd, tasks: f64) -> Mapping {
    let products =
        program.sweeps.iter().filter(|sweep| sweep.reduction.as_ref().is_some_and(|it| it.multiplies.is_some()));
    let registers = products.map(|sweep| simd.tile(sweep)).map(|tile| [tile.rows, tile.vectors]).collect();
    Mapping::Threads(ThreadMapping::new(registers, tasks as u64))
}

impl Search<'_> {
    /// The usual tiles for some vector axes, halved until they fit.
    fn seed(&mut self, simd: Simd, pinned: Option<SmallVec<[usize; 12]>>) -> Result<Point, Refusal> {
        let mut plan = Plan::whole(self.body);
        let planned: AxisSet = simd.axes.iter().map(|&axis| self.body.bases(axis.into())).collect();
        let in_lanes = if planned.is_empty() { self.body.contiguous_axes() } else { planned };
        (plan.order, plan.spread) = self.space.orders().swap_remove(0);
        plan.simd = Some(simd);
        self.space.seed(&mut plan, in_lanes);
        let is_pinned = pinned.map(|tiles| plan.tiles = tiles).is_some();
        let mut point = self.price(plan);
        loop {
            let Err(refusal) = self.admit(&mut point) else { return Ok(point) };
            let largest = self.space.axes().max_by_key(|&axis| point.plan.tile(axis));
            let axis =
                largest.filter(|&axis| point.plan.tile(axis) > 1 && !is_pinned && self.fuel > 0).ok_or(refusal)?;
            // A tile that is far too large would take many halvings.
            let most = (point.plan.tile(axis) / 2).min(self.cpu.platform.onchip_bytes as usize);
            let smaller = self.space.sizes(axis, in_lanes).into_iter().rfind(|&size| size <= most);
            point.plan.tiles[axis.index()] = smaller.unwrap_or(most);
            point = self.price(point.plan);
        }
    }

    /// A plan that runs on one thread soon gets tiles that threads could not share, so those orders come last.
    fn descend(&mut self, mut best: Point, keeps_tiles: bool) -> Point {
        let axes = self.space.axes().filter(|_| !keeps_tiles).collect_vec();
        let (shared, serial): (Vec<_>, Vec<_>) = self.space.orders().into_iter().partition(|order| order.1 > 0);
        for _ in 0..ROUNDS {
            if !(self.reorder(&mut best, &shared) | self.resize(&mut best, &axes)) {
                break;
            }
        }
        if self.reorder(&mut best, &serial) {
            self.resize(&mut best, &axes);
        }
        best
    }

    /// Tries each loop order, and says whether any gained.
    fn reorder(&mut self, best: &mut Point, orders: &[Order]) -> bool {
        let start = best.height;
        for (order, spread) in orders {
            let mut plan = best.plan.clone();
            (plan.order, plan.spread) = (order.clone(), *spread);
            self.improve(best, plan);
        }
        best.height < start
    }

    /// Tries larger and smaller tiles along each axis, and says whether any gained.
    fn resize(&mut self, best: &mut Point, axes: &[Axis]) -> bool {
        let start = best.height;
        for &axis in axes {
            let (sizes, own) = (self.space.sizes(axis, best.in_lanes), best.plan.tile(axis));
            let (smaller, larger) = sizes.split_at(sizes.partition_point(|&size| size < own));
            self.follow(best, axis, larger.iter().copied());
            self.follow(best, axis, smaller.iter().rev().copied());
        }
        best.height < start
    }

    /// Tries sizes in turn, until three in a row are clearly worse.
    fn follow(&mut self, best: &mut Point, axis: Axis, sizes: impl Iterator<Item = usize>) {
        let mut losses = 0;
        for size in sizes {
            let mut plan = best.plan.clone();
            plan.tiles[axis.index()] = size;
            let mut ratio = self.improve(best, plan.clone());
            if ratio == f64::INFINITY {
                ratio = self.make_room(best, axis, &plan);
            }
            losses = if ratio > 1.0 + 5.0 * RAGGED { losses + 1 } else { 0 };
            if losses == 3 {
                return;
            }
        }
    }

    /// Tries a plan that would gain but does not fit, with each other axis's tile halved.
    fn make_room(&mut self, best: &mut Point, grown: Axis, plan: &Plan) -> f64 {
        let others = self.space.axes().filter(|&axis| axis != grown && plan.tile(axis) > 1).collect_vec();
        let halved = |axis: Axis| {
            let mut plan = plan.clone();
            let smaller = self.space.sizes(axis, best.in_lanes).into_iter().rfind(|size| 2 * size <= plan.tile(axis));
            plan.tiles[axis.index()] = smaller.unwrap_or(plan.tile(axis));
            self.improve(best, plan)
        };
        others.into_iter().map(halved).fold(f64::INFINITY, f64::min)
    }

    /// Takes a plan if it gains and fits, and returns how many times higher it is than the best was. One that
    /// would gain but does not fit is infinitely high.
    fn improve(&mut self, best: &mut Point, plan: Plan) -> f64 {
        if plan == best.plan {
            return 1.0;
        }
        let mut point = self.price(plan);
        let ratio = point.height / best.height;
        if ratio < 1.0 - LEAST_GAIN {
            if self.admit(&mut point).is_err() {
                return f64::INFINITY;
            }
            *best = point;
        }
        ratio
    }

    /// Prices a plan under the register tiles that suit it best.
    fn price(&mut self, mut plan: Plan) -> Point {
        let (cpu, body, mut tiles) = (self.cpu, self.body, SmallVec::new());
        let structure = Structure::of(body, &plan, plan.simd.as_ref().expect("every point has vector loops"));
        let loops = self.lowered.entry(structure).or_insert_with_key(|structure| Loops::new(cpu, body, structure));
        let Priced { cost, tasks, threads } =
            loops.price(cpu, body, &plan, BufferSet::EMPTY, self.request, Some(&mut tiles));
        plan.simd.iter_mut().for_each(|simd| simd.tiles.clone_from(&tiles));
        let ragged = self.space.axes().filter(|&axis| !body.extent(axis).is_multiple_of(plan.tile(axis))).count();
        let is_large = body.buffers().iter().any(|buffer| buffer.ty.bytes() as f64 > cpu.caches.shared_bytes);
        let packs = is_large && loops.program.sweeps.iter().any(|sweep| !sweep.packed.is_empty());
        let height = self.request.score(&cost).0 * (1.0 + RAGGED * ragged as f64 + PACKING * f64::from(packs));
        Point { plan, height, cost, tasks, threads, in_lanes: loops.in_lanes }
    }

    /// Refuses a plan whose tiles, the loaded ones included, do not fit in the core's own cache.
    fn admit(&mut self, point: &mut Point) -> Result<(), Refusal> {
        let capacity = self.cpu.platform.onchip_bytes as u64;
        if point.cost.onchip_bytes <= capacity {
            let count = self.counter.count_within(&point.plan, &mut self.fuel).ok_or(Refusal::TooIntricate)?;
            point.cost.onchip_bytes = point.cost.onchip_bytes.max(count.footprint.total);
        }
        let needed = point.cost.onchip_bytes;
        if needed > capacity { Err(Refusal::TooLarge { needed, capacity }) } else { Ok(()) }
    }
}
