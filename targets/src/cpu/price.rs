//! The cost of a launch: each sweep's cycles for each time that it runs, beside what it fetches from beyond the core.

use fusewright_kernel::simd::{RegisterTile, Structure, Sweep, Term, Vectorised};
use fusewright_kernel::units::{Bytes, Seconds};
use fusewright_kernel::{Axis, AxisSet, Body, BufferKind, BufferSet, Cost, Plan, Request};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::Cpu;
use super::caches::{Access, Sizes};
use super::sweep::Work;
use super::visit::Visit;
use crate::platform::Activity;

/// Taking a task and finding its tiles.
const TASK_CYCLES: f64 = 40.0;

/// The share of a task for which the other threads wait for the last, where tasks are alike and where a mask makes some
/// far longer than others.
const STRAGGLING: [f64; 2] = [0.1, 1.0];

/// A launch's vector loops, with all that can be known of their cost before the tile sizes are.
pub(super) struct Loops {
    pub program: Vectorised,
    /// The axes that lie across some sweep's lanes.
    pub in_lanes: AxisSet,
    /// By sweep.
    work: Vec<Work>,
    /// By sweep, the top of its nest.
    tops: Vec<usize>,
}

pub(super) struct Priced {
    pub cost: Cost,
    /// Those of the nest that has most.
    pub tasks: f64,
    /// How many threads that nest keeps busy, on average.
    pub threads: f64,
}

/// A loop around a sweep.
#[derive(Clone, Copy)]
struct Level {
    axis: Axis,
    trips: f64,
    /// The threads that divide its trips.
    threads: f64,
    /// Whether all that one trip touches stays in the core's own cache.
    fits: bool,
}

/// Prices one plan.
struct Pricer<'a> {
    cpu: &'a Cpu,
    loops: &'a Loops,
    sizes: Sizes<'a>,
    request: &'a Request,
    /// By scratch tile.
    scratch: SmallVec<[f64; 4]>,
    /// By buffer, the bytes that are still to come from memory for the first time.
    unfetched: SmallVec<[f64; 8]>,
    activity: Activity,
}

impl Loops {
    pub fn new(cpu: &Cpu, body: &Body, structure: &Structure) -> Self {
        let program = Vectorised::new(body, structure);
        let work = program.sweeps.iter().map(|sweep| Work::new(cpu, &program, body, sweep)).collect();
        let top = |sweep: &Sweep| {
            let outermost = program.loops_around(sweep.scope).last();
            outermost.and_then(|(scope, _)| program.scopes[scope].within).map_or(sweep.scope, |(top, _)| top)
        };
        // A row's own statistics are too little work to size its tiles by.
        let weighs = |sweep: &&Sweep| sweep.dims.len() > 1 || sweep.reduction.is_some() || program.sweeps.len() == 1;
        let across =
            program.sweeps.iter().filter(weighs).filter_map(|sweep| sweep.vector.filter(|_| sweep.turns.is_none()));
        let in_lanes = across.map(|dim| program.exprs.follows(dim)).collect();
        Self { tops: program.sweeps.iter().map(top).collect(), in_lanes, program, work }
    }

    /// The cost under a plan's register tiles or, given a place to put them, under the best ones.
    pub fn price(
        &self,
        cpu: &Cpu,
        body: &Body,
        plan: &Plan,
        resident: BufferSet,
        request: &Request,
        mut chosen: Option<&mut SmallVec<[RegisterTile; 2]>>,
    ) -> Priced {
        let program = &self.program;
        let sizes = Sizes { program, body, plan, extents: program.exprs.extents(body, plan) };
        let layout = program.scratch_layout(&sizes.extents, cpu.pipes.lanes);
        let is_cached = |position, kind| resident.contains(position) || kind == BufferKind::Partial;
        let buffers = body.buffers().iter().enumerate();
        let unfetched =
            buffers.map(|(at, it)| if is_cached(at, it.kind) { 0.0 } else { it.ty.bytes() as f64 }).collect();
        let scratch = layout.tiles.iter().map(|tile| tile.bytes as f64).collect();
        let mut pricer = Pricer { cpu, loops: self, sizes, request, scratch, unfetched, activity: Activity::default() };
        pricer.activity.onchip_bytes = layout.bytes as f64;
        let nests = program.tops().map(|top| pricer.nest(top, chosen.as_deref_mut()));
        let [tasks, threads] = nests.fold([1.0; 2], |most, nest| if nest[0] > most[0] { nest } else { most });
        Priced { cost: cpu.platform.settle(&pricer.activity), tasks, threads }
    }
}

impl Pricer<'_> {
    /// Adds a nest's cost, and returns the number of its tasks and of the threads that they keep busy.
    fn nest(&mut self, top: usize, mut chosen: Option<&mut SmallVec<[RegisterTile; 2]>>) -> [f64; 2] {
        let (Self { cpu, loops, .. }, Sizes { program, body, plan, .. }) = (&*self, &self.sizes);
        let (cpu, loops, program, body, plan) = (*cpu, *loops, *program, *body, *plan);
        let (axes, task_scope) = program.tasks(top, plan);
        let members = (0..program.sweeps.len()).filter(|&sweep| loops.tops[sweep] == top);
        let (mut spread, mut fixed, mut threads) = (SmallVec::<[Level; 6]>::new(), AxisSet::EMPTY, cpu.platform.cores);
        for &axis in &axes {
            fixed |= axis.into();
            let (trips, fits) =
                (plan.trips(body, axis) as f64, self.working_set(members.clone(), fixed) <= cpu.caches.second_bytes);
            spread.push(Level { axis, trips, threads: threads.min(trips), fits });
            threads = (threads / trips).max(1.0);
        }
        let tasks: f64 = spread.iter().map(|level| level.trips).product();
        let is_masked = program.scopes.iter().any(|scope| !scope.visible.is_empty());
        let straggling = if tasks > 1.0 { STRAGGLING[usize::from(is_masked)] } else { 0.0 };
        // In full tiles, the work and what the busiest thread has of it. The short tiles at the ends fill up the others.
        let work: f64 = axes.iter().map(|&axis| body.extent(axis) as f64 / plan.tile(axis) as f64).product();
        let rounds = (tasks / cpu.platform.cores).ceil();
        let busiest = (rounds * work / tasks).max((work / cpu.platform.cores).round()).max(1.0);
        let threads = work / (busiest + straggling).min(work);
        self.activity.busy += cpu.platform.seconds(TASK_CYCLES * tasks / threads);
        if tasks > 1.0 && cpu.platform.cores > 1.0 {
            self.activity.busy += cpu.dispatch;
        }

        for scope in members.clone().map(|sweep| program.sweeps[sweep].scope).unique() {
            let (mut levels, mut fixed, mut share) = (spread.clone(), fixed, 1.0);
            let inner: SmallVec<[_; 4]> = program.loops_around(scope).take_while(|it| it.0 != task_scope).collect();
            for &(scope, axis) in inner.iter().rev() {
                fixed |= axis.into();
                let is_inside =
                    |&sweep: &usize| program.loops_around(program.sweeps[sweep].scope).any(|it| it.0 == scope);
                let fits = self.working_set(members.clone().filter(is_inside), fixed) <= cpu.caches.second_bytes;
                levels.push(Level { axis, trips: plan.trips(body, axis) as f64, threads: 1.0, fits });
                share *= program.visible_share(scope, body, plan);
            }
            let own = members.clone().filter(|&sweep| program.sweeps[sweep].scope == scope);
            let is_cold = self.working_set(own.clone(), fixed) > cpu.caches.first_bytes;
            let mut fetched: SmallVec<[_; 8]> = smallvec![];
            for position in own {
                let (sweep, work) = (&program.sweeps[position], &loops.work[position]);
                let visit = match (&sweep.reduction, chosen.as_deref_mut()) {
                    (Some(reduction), Some(chosen)) => {
                        let (tile, visit) = work.best_tile(cpu, sweep, &self.sizes, is_cold);
                        chosen.resize(chosen.len().max(reduction.position + 1), RegisterTile::SINGLE);
                        chosen[reduction.position] = tile;
                        visit
                    }
                    _ => {
                        let tile = plan.simd.as_ref().map_or(RegisterTile::SINGLE, |simd| simd.tile(sweep));
                        work.visit(cpu, sweep, &self.sizes, is_cold, tile)
                    }
                };
                let mut far = [0.0; 2];
                // What an earlier sweep of the scope has read is still at hand.
                for access in work.accesses.iter().filter(|it| it.read.is_none() || !fetched.contains(&it.read)) {
                    let [shared, offchip] = self.fetch(access, &levels, fixed, share);
                    far = [far[0] + shared, far[1] + offchip];
                }
                fetched.extend(work.accesses.iter().map(|access| access.read));
                let visits = share * levels.iter().map(|level| level.trips).product::<f64>();
                self.add(sweep, work, visit, visits, far, threads);
            }
        }
        [tasks, threads]
    }

    /// The bytes that some sweeps touch while the loops over `fixed` stand still.
    fn working_set(&self, sweeps: impl Iterator<Item = usize>, fixed: AxisSet) -> f64 {
        let mut by_buffer: SmallVec<[f64; 8]> = smallvec![0.0; self.unfetched.len()];
        let mut by_tile: SmallVec<[f64; 8]> = smallvec![0.0; self.scratch.len()];
        for access in sweeps.flat_map(|sweep| &self.loops.work[sweep].accesses) {
            match access.buffer {
                Some(buffer) => {
                    by_buffer[buffer] = by_buffer[buffer].max(self.cpu.caches.touched(access, fixed, &self.sizes))
                }
                None => by_tile[access.tile] = self.scratch[access.tile],
            }
        }
        by_buffer.into_iter().chain(by_tile).sum()
    }

    /// The bytes that an access takes from the shared cache, and those from memory.
    fn fetch(&mut self, access: &Access, levels: &[Level], mut fixed: AxisSet, share: f64) -> [f64; 2] {
        let Some(buffer) = access.buffer else { return [0.0; 2] };
        // The innermost loops whose trips stay in the cache fetch together what they touch together.
        let mut outer = levels;
        let mut copies = 1.0;
        while let [rest @ .., level] = outer
            && level.fits
        {
            (outer, fixed) = (rest, rest.iter().map(|level| level.axis).collect());
            copies *= if access.bases.contains(level.axis) { 1.0 } else { level.threads };
        }
        let trips: f64 = outer.iter().map(|level| level.trips).product();
        let touched = self.cpu.caches.touched(access, fixed, &self.sizes);
        let distinct = self.cpu.caches.touched(access, AxisSet::EMPTY, &self.sizes);
        let size = self.sizes.body.buffers()[buffer].ty.bytes() as f64;
        let all = (touched * trips * copies * share).max(distinct.min(size));
        let first = distinct.min(self.unfetched[buffer]);
        self.unfetched[buffer] -= first;
        let missed = (1.0 - self.cpu.caches.shared_bytes / distinct.min(size)).max(0.0);
        let offchip = first + (all - first) * missed;
        // A line that is written is fetched, and later written back.
        [all - offchip, offchip].map(|bytes| if access.read.is_none() { 2.0 * bytes } else { bytes })
    }

    fn add(&mut self, sweep: &Sweep, work: &Work, visit: Visit, visits: f64, far: [f64; 2], threads: f64) {
        let (cpu, platform, lanes) = (self.cpu, &self.cpu.platform, self.cpu.pipes.lanes as f64);
        let (mut cycles, mut energy, mut is_on_matrix) =
            (visit.cycles, platform.vector.op * (visit.instructions * lanes), false);
        if let Some((reduction, multiplies)) = sweep.reduction.as_ref().and_then(|it| Some((it, it.multiplies?))) {
            let per_word = if matches!(reduction.term, Term::Dot4 { .. }) { 4.0 } else { 1.0 };
            let [batch, rows, columns, depth] = self.sides(sweep);
            let macs = batch * rows * columns * depth * per_word;
            let sides = [rows, columns, depth * per_word];
            let matrix = Cpu::may_use_matrix(self.request)
                .then(|| cpu.pipes.on_matrix(platform, multiplies, sides, self.request));
            if let Some((each, mac)) = matrix.flatten().filter(|&(each, _)| each * batch < cycles) {
                (cycles, energy, is_on_matrix) = (each * batch, mac * macs, true);
            }
            let unpadded: f64 = work.inside.iter().product();
            self.activity.at_peak += cpu.at_peak(macs * unpadded * visits, multiplies, self.request);
        }
        let computing = platform.seconds(cycles * visits / threads);
        let [shared, offchip] = cpu.caches.fetching(far, threads, platform);
        let activity = &mut self.activity;
        *(if is_on_matrix { &mut activity.time.matrix } else { &mut activity.time.vector }) += computing;
        activity.time.onchip += shared;
        activity.time.offchip += offchip;
        activity.compute += computing;
        activity.busy += Seconds(cpu.caches.together(computing.0, (shared + offchip).0));
        activity.dram_bytes += Bytes(far[1]);
        activity.energy.arithmetic += energy * visits;
        activity.energy.onchip += cpu.caches.energy * Bytes(far[0] + far[1] + visit.refilled * visits);
    }

    /// The batch, the rows, the columns and the depth of a product's mean tile.
    fn sides(&self, sweep: &Sweep) -> [f64; 4] {
        let (exprs, mut sides) = (&self.loops.program.exprs, [1.0; 4]);
        let operands = sweep.reduction.as_ref().map_or(&[][..], |reduction| reduction.term.operands());
        for dim in sweep.all_dims() {
            let side = match operands.iter().map(|&id| exprs.varies(id, dim)).collect_tuple() {
                _ if !sweep.dims.contains(&dim) => 3,
                Some((true, false)) => 1,
                Some((false, true)) => 2,
                _ => 0,
            };
            sides[side] *= self.sizes.mean(dim, |length| length as f64);
        }
        sides
    }
}
