//! The cycles of one run of a sweep, when its data is in the core's own caches.

use fusewright_kernel::AxisSet;
use fusewright_kernel::simd::{Dim, Id, RegisterTile, Sweep, Term};
use itertools::Itertools;
use smallvec::SmallVec;

use super::Cpu;
use super::caches::{Access, Sizes};
use super::sweep::Work;

/// Setting up a loop, and leaving it.
const LOOP_CYCLES: f64 = 3.0;

/// What a step waits for a broadcast operand whose lines come from the second cache as no prefetcher expects.
const STRIDE_CYCLES: f64 = 1.0;

/// The share of its rate at which the first cache fills under a product, whose own loads keep that cache's ports busy.
const FILL_UNDER_PRODUCT: f64 = 0.6;

/// One run of a sweep.
#[derive(Clone, Copy, Default)]
pub(super) struct Visit {
    pub cycles: f64,
    /// Vector instructions, for their energy.
    pub instructions: f64,
    /// What passes from the second cache to the first.
    pub refilled: f64,
}

/// A sweep at given tile sizes.
pub(super) struct Shape<'a> {
    work: &'a Work,
    cpu: &'a Cpu,
    sweep: &'a Sweep,
    sizes: &'a Sizes<'a>,
    /// The trips of the fold's loops, without the vector dimension's and the unrolled one's, and how often they start.
    depth: f64,
    starts: f64,
    /// The operands that are too large for the first cache, and that each trip of the innermost loop reads a line further on.
    strides: f64,
    /// The unrolled taps, or 0.
    pub taps: f64,
    /// By access, the bytes of its tile, and whether they must first come from the second cache.
    bytes: SmallVec<[(f64, bool); 4]>,
}

impl<'a> Shape<'a> {
    pub fn new(work: &'a Work, cpu: &'a Cpu, sweep: &'a Sweep, sizes: &'a Sizes, is_cold: bool) -> Self {
        let (mut depth, mut starts, mut taps) = (1.0, 1.0, 0.0);
        if let Some(reduction) = &sweep.reduction {
            let (looped, unrolled) = reduction.dims.split_at(reduction.dims.len() - usize::from(reduction.is_unrolled));
            taps = unrolled.first().map_or(0.0, |&tap| sizes.extent(tap).longest as f64);
            for &dim in looped {
                starts = depth;
                depth *= if Some(dim) == sweep.vector { 1.0 } else { sizes.mean(dim, |length| length as f64) };
            }
        }
        let all: AxisSet = work.accesses.iter().map(|access| access.bases).collect();
        let bytes = work.accesses.iter().map(|it| (cpu.caches.touched(it, all, sizes), is_cold || it.buffer.is_some()));
        let bytes: SmallVec<_> = bytes.collect();
        let product = sweep.reduction.as_ref().filter(|reduction| reduction.multiplies.is_some());
        let strides = work.accesses.iter().zip(&bytes).filter(|&(access, &(bytes, _))| {
            let step = product.and_then(|product| access.step(*product.dims.last()?));
            step.is_some_and(|step| step > cpu.platform.dram.burst_bytes)
                && bytes > cpu.caches.first_bytes
                && sweep.vector.is_some_and(|vector| !access.has(vector))
        });
        Self { work, cpu, sweep, sizes, depth, starts, strides: strides.count() as f64, taps, bytes }
    }

    pub fn visit(&self, tile: RegisterTile) -> Visit {
        let Self { work, cpu, sweep, sizes, .. } = *self;
        let units =
            |dim: Dim, length: usize| if Some(dim) == sweep.vector { length.div_ceil(cpu.pipes.lanes) } else { length };
        // Along one dimension, each size of block with how many there are in a mean tile.
        let blocks = |dim: Option<Dim>, most: usize| {
            let Some(dim) = dim else { return [(1.0, 1.0), (0.0, 0.0)] };
            let (extent, all) = (sizes.extent(dim), sizes.mean(dim, |length| units(dim, length) as f64));
            let full = sizes.mean(dim, |length| (units(dim, length) / most) as f64);
            let left = all - full * most as f64;
            let short = if extent.shortest.is_none() {
                left
            } else {
                sizes.mean(dim, |it| f64::from(units(dim, it) % most > 0))
            };
            [(most as f64, full), (left / short.max(f64::MIN_POSITIVE), short)]
        };
        let (rows, vectors) = (blocks(tile.along, tile.rows), blocks(sweep.vector, tile.vectors));
        let padded = |dim: Dim, length: usize| {
            length.next_multiple_of(if Some(dim) == sweep.turns { cpu.pipes.lanes } else { 1 })
        };
        let others = sweep.dims.iter().filter(|&&dim| Some(dim) != tile.along && Some(dim) != sweep.vector);
        let others: f64 = others.map(|&dim| sizes.mean(dim, |length| padded(dim, length) as f64)).product();
        let total = |blocks: [(f64, f64); 2]| blocks.iter().map(|(size, count)| size * count).sum::<f64>();
        let results = others * total(rows) * if sweep.folds_lanes() { 1.0 } else { total(vectors) };

        let mut visit = Visit { instructions: results * work.per_result.arithmetic, ..Visit::default() };
        visit.cycles = results * cpu.pipes.elementwise(work.per_result) + LOOP_CYCLES * (1.0 + others);
        if let Some(reduction) = &sweep.reduction {
            let bounds = reduction.bounds.iter().zip(&work.inside);
            let tested = bounds.filter(|((index, _), _)| sweep.test_after(index, tile.along).is_some());
            let per_start = if tested.clone().next().is_some() { 2.0 * LOOP_CYCLES } else { LOOP_CYCLES };
            let depth = tested.fold(self.depth, |depth, (_, share)| depth * share);
            for ((rows, row_blocks), (vectors, vector_blocks)) in rows.into_iter().cartesian_product(vectors) {
                let count = others * row_blocks * vector_blocks;
                if count > 0.0 {
                    let (cycles, instructions) = self.step(tile.along, rows, vectors);
                    let starts = self.starts * if sweep.folds_lanes() { others * row_blocks } else { count };
                    visit.cycles += count * depth * cycles + starts * per_start;
                    visit.instructions += count * depth * instructions;
                }
            }
        }
        visit.refilled = self.refilled(tile, others * (rows[0].1 + rows[1].1), vectors[0].1 + vectors[1].1);
        let rate = cpu.caches.second_bytes_per_cycle * if self.is_product() { FILL_UNDER_PRODUCT } else { 1.0 };
        visit.cycles = cpu.caches.together(visit.cycles, visit.refilled / rate);
        visit
    }

    fn is_product(&self) -> bool {
        self.sweep.reduction.as_ref().is_some_and(|reduction| !matches!(reduction.term, Term::Reduce(..)))
    }

    /// The cycles and the arithmetic of one trip of a fold's innermost loop.
    fn step(&self, along: Option<Dim>, rows: f64, vectors: f64) -> (f64, f64) {
        let (exprs, taps) = (&self.sizes.program.exprs, self.taps.max(1.0));
        let reduction = self.sweep.reduction.as_ref().expect("only a fold has steps");
        let tap = reduction.dims.last().copied().filter(|_| reduction.is_unrolled);
        let mut instructions = self.work.step * (rows * vectors * taps);
        for &(id, own) in &self.work.terms {
            let varies = |dim: Option<Dim>| dim.is_some_and(|dim| exprs.varies(id, dim));
            let copies = match (varies(along), varies(tap)) {
                (true, true) => self.window(id, [along, tap], rows, taps),
                (true, false) => rows,
                (false, true) => taps,
                (false, false) => 1.0,
            };
            instructions += own * (copies * if varies(self.sweep.vector) { vectors } else { 1.0 });
        }
        let pipes = &self.cpu.pipes;
        let is_plain_product = self.is_product() && self.work.terms.len() <= 6;
        let cycles = if is_plain_product { pipes.multiplying(instructions) } else { pipes.elementwise(instructions) };
        // Totals that only just cover the latency leave no slack for a late load, so the two bounds meet in a curve.
        let cycles = (cycles.powi(4) + (pipes.latency * taps).powi(4)).sqrt().sqrt();
        (cycles + self.strides * STRIDE_CYCLES, instructions.arithmetic)
    }

    /// The distinct values of an expression under the rows and the taps of a register tile.
    fn window(&self, id: Id, dims: [Option<Dim>; 2], rows: f64, taps: f64) -> f64 {
        let program = self.sizes.program;
        let strides =
            program.exprs[id].location().map(|at| dims.map(|dim| dim.map_or(0, |dim| program.stride(at, dim))));
        match strides {
            Some([row, tap]) if tap != 0 && row % tap == 0 => {
                (rows * taps).min((rows - 1.0) * (row / tap).abs() as f64 + taps)
            }
            _ => rows * taps,
        }
    }

    /// The bytes that pass into the first cache. In a product, each block of rows reads a panel of the vector operand
    /// again, and each panel all the rows of the other, unless they have stayed.
    fn refilled(&self, tile: RegisterTile, row_blocks: f64, panels: f64) -> f64 {
        let (sweep, capacity) = (self.sweep, self.cpu.caches.first_bytes);
        let all: f64 = self.bytes.iter().map(|bytes| bytes.0).sum();
        let refill = |(access, &(bytes, is_cold)): (&Access, &(f64, bool))| {
            let has = |dim: Option<Dim>| dim.is_some_and(|dim| access.has(dim));
            let is_term = self.work.terms.iter().any(|term| Some(term.0) == access.read);
            let again = match (has(sweep.vector), has(tile.along)) {
                _ if !self.is_product() || !is_term || all <= capacity => 0.0,
                (true, false) if sweep.folds_lanes() && bytes > capacity / 2.0 => row_blocks - 1.0,
                _ if sweep.folds_lanes() => 0.0,
                (true, false) if bytes / panels > capacity / 2.0 => {
                    let own = sweep.dims.iter().filter(|&&dim| Some(dim) != sweep.vector && access.has(dim));
                    row_blocks / own.map(|&dim| self.sizes.mean(dim, |length| length as f64)).product::<f64>() - 1.0
                }
                (false, _) if bytes > capacity / 4.0 => panels - 1.0,
                _ => 0.0,
            };
            // A line that is written is fetched, and later written back.
            let first = if access.read.is_none() { 2.0 } else { 1.0 };
            bytes * (first * f64::from(is_cold) + again.max(0.0))
        };
        self.work.accesses.iter().zip(&self.bytes).map(refill).sum()
    }
}
