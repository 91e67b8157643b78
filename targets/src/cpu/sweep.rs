//! What a sweep does at each position, and the register tile under which that takes the fewest cycles.

use fusewright_graph::ScalarOp;
use fusewright_kernel::Body;
use fusewright_kernel::simd::{Dim, Exprs, Id, Linear, Reduction, RegisterTile, Sweep, Term, Var, Vectorised};
use itertools::Itertools;
use smallvec::SmallVec;

use super::Cpu;
use super::caches::{Access, Sizes};
use super::instructions::{Instructions, WAY_BYTES};
use super::visit::{Shape, Visit};

/// The most rows and vectors of a register tile. More rows would run out of address registers, and gain nothing.
const MOST_ROWS: usize = 14;
const MOST_VECTORS: usize = 8;

/// The first cache of nearly every CPU has at least this many ways.
const WAYS: usize = 8;

/// The share of its time that each register of a tile must gain. A larger tile is more code, which the user waits for.
const CODE: f64 = 1e-3;

/// What a sweep does at each position, whatever the tile sizes.
pub(super) struct Work {
    pub accesses: SmallVec<[Access; 4]>,
    /// For each value that is written.
    pub per_result: Instructions,
    /// In a fold, each expression of the term.
    pub terms: SmallVec<[(Id, Instructions); 2]>,
    /// In a fold, what adds one term to one total.
    pub step: Instructions,
    /// By [bound](Reduction::bounds) of a fold, the share of its terms that lie inside.
    pub inside: SmallVec<[f64; 2]>,
}

impl Work {
    pub fn new(cpu: &Cpu, program: &Vectorised, body: &Body, sweep: &Sweep) -> Self {
        let (exprs, lanes) = (&program.exprs, cpu.pipes.lanes as f64);
        let of = |id: Id| Instructions::of(program, sweep, id, lanes);
        let reads = exprs.reached(sweep.roots()).into_iter().filter_map(|id| Some((Some(id), exprs[id].location()?)));
        let accesses = reads.chain([(None, &sweep.into)]).map(|(read, at)| Access::new(program, body, sweep, read, at));
        let own = exprs.reached([sweep.value].into_iter().chain(sweep.only_if).chain(sweep.into.values()));
        let mut per_result =
            own.into_iter().fold(Instructions::of_store(program, sweep, lanes), |sum, id| sum + of(id));
        if sweep.turns.is_some() {
            per_result =
                Instructions { vector_loads: 1.0, stores: 1.0, ..Instructions::arithmetic(lanes.log2() + 1.0) };
        }
        let (mut terms, mut step) = Default::default();
        if let Some(Reduction { term, .. }) = &sweep.reduction {
            let dtype = exprs.dtype(sweep.value);
            let combine = Instructions::of_op(ScalarOp::Binary(term.reducer().binary()), dtype, false, lanes);
            terms = exprs.reached(term.operands().iter().copied()).into_iter().map(|id| (id, of(id))).collect();
            step = match term {
                Term::Dot4 { .. } => Instructions::arithmetic(4.0 / cpu.pipes.byte_macs_per_lane),
                Term::Product(_) if dtype.is_integer() => combine * 2.0,
                _ => combine,
            };
            if sweep.folds_lanes() {
                // Each halving is a shuffle and a step.
                per_result += (combine + Instructions::arithmetic(1.0)) * (lanes.log2() + 1.0);
            }
        }
        let bounds = sweep.reduction.iter().flat_map(|reduction| &reduction.bounds);
        let inside = bounds.map(|(index, extent)| share_inside(exprs, index, *extent)).collect();
        Self { accesses: accesses.collect(), per_result, terms, step, inside }
    }

    /// The register tile that takes the fewest cycles.
    pub fn best_tile(&self, cpu: &Cpu, sweep: &Sweep, sizes: &Sizes, is_cold: bool) -> (RegisterTile, Visit) {
        let longest = |dim: Dim| sizes.extent(dim).longest.max(1);
        let vectors = sweep.vector.map_or(1, |vector| longest(vector).div_ceil(cpu.pipes.lanes)).min(MOST_VECTORS);
        // A weight is packed in panels, and prefetched, only if each tile begins at the edge of one.
        let tiled = sweep.vector.map(|it| sizes.extent(it)).filter(|it| it.fixed.is_none() && !sweep.packed.is_empty());
        let widths = (1..=vectors).filter(|width| {
            tiled.as_ref().is_none_or(|extent| extent.longest.div_ceil(cpu.pipes.lanes).is_multiple_of(*width))
        });
        let dims = sweep.dims.iter().copied().filter(|&dim| Some(dim) != sweep.vector && longest(dim) > 1);
        let shape = Shape::new(self, cpu, sweep, sizes, is_cold);
        let height = |tile: RegisterTile, visit: Visit| visit.cycles * (1.0 + CODE * (tile.rows * tile.vectors) as f64);
        let mut best = (RegisterTile::SINGLE, shape.visit(RegisterTile::SINGLE));
        for (along, vectors) in dims.map(Some).chain([None]).cartesian_product(widths) {
            // Beside the totals lie a vector of one operand for each of their columns, and one value of the other.
            let taps = shape.taps.max(1.0) as usize;
            let spare =
                cpu.pipes.registers.saturating_sub(vectors * taps + 1 + self.terms.len().saturating_sub(2).min(6));
            let (most, length) = ((spare / vectors).min(self.most_rows(along)), along.map_or(1, longest));
            if most == 0 {
                continue;
            }
            let even = length.div_ceil(length.div_ceil(most));
            for rows in [length.div_ceil(length.div_ceil(most.div_ceil(2))), even, most.min(length)].into_iter().dedup()
            {
                let tile = RegisterTile { along, rows, vectors };
                let visit = shape.visit(tile);
                if height(tile, visit) < height(best.0, best.1) {
                    best = (tile, visit);
                }
            }
        }
        best
    }

    /// The most rows along a dimension whose lines all stay in the first cache. Rows that are a large power of two
    /// apart share a few of its sets.
    fn most_rows(&self, along: Option<Dim>) -> usize {
        let is_term = |access: &&Access| self.terms.iter().any(|term| Some(term.0) == access.read);
        let steps = self.accesses.iter().filter(is_term).filter_map(|access| access.step(along?));
        let sets = steps.map(|bytes| WAY_BYTES >> (bytes as usize).trailing_zeros().min(WAY_BYTES.ilog2()));
        sets.map(|sets| sets * WAYS).fold(MOST_ROWS, usize::min)
    }

    /// `is_cold` says that the sweep's scratch tiles do not stay in the first cache from one sweep to the next.
    pub fn visit(&self, cpu: &Cpu, sweep: &Sweep, sizes: &Sizes, is_cold: bool, tile: RegisterTile) -> Visit {
        Shape::new(self, cpu, sweep, sizes, is_cold).visit(tile)
    }
}

/// The share of a window's taps, over all its positions, that do not fall on padding. It counts no taps as skipped
/// unless the index is a position plus a tap, and the window is small.
fn share_inside(exprs: &Exprs, index: &Linear, extent: i64) -> f64 {
    let &[(Var::Dim(a), by_a @ 1..), (Var::Dim(b), by_b @ 1..)] = index.terms() else { return 1.0 };
    let mut sides = [(exprs.whole(a), by_a), (exprs.whole(b), by_b)];
    sides.sort_unstable();
    let [(taps @ ..=64, dilation), (positions, stride)] = sides else { return 1.0 };
    let before = |edge: i64| (edge + stride - 1).div_euclid(stride).clamp(0, positions);
    let firsts = (0..taps).map(|tap| index.constant + tap * dilation);
    firsts.map(|first| (before(extent - first) - before(-first)) as f64).sum::<f64>() / (taps as f64 * positions as f64)
}
