//! The order in which a weight is stored for the sweep that reads it.
//!
//! A product's weight lies in *panels*, each as wide as the register tile and as deep as the fold, so that the inner
//! loop reads one stream from start to end. Any other weight that would be strided across the lanes is only transposed.

use fusewright_graph::DType;
use itertools::Itertools;

use super::lower::Lowering;
use super::{Dim, Expr, Extent, Id, Linear, Location, Simd, Sweep, Term, Var, Vectorised};
use crate::Body;

/// A weight of up to this many bytes is fetched too quickly for prefetching to pay.
const LEAST_PREFETCHED: u64 = 1 << 17;

/// A read that goes to a packed copy of its weight.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Packed {
    /// The read.
    pub read: Id,
    /// The variables of its offset, outermost first, without the vector dimension.
    order: Vec<Var>,
    /// How many of them, at the end, run inside a panel.
    inner: usize,
}

/// How to copy a weight into packed order: a loop for each of `outer`, one over the panels, one for each of `inner`, one
/// over a panel's columns, and one over `group`. Each is an extent, with the stride in the weight as written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Packing {
    /// The weight's position among the body's buffers.
    pub buffer: usize,
    /// The type of its elements.
    pub dtype: DType,
    /// The offset of the first element copied.
    pub start: i64,
    /// The loops outside the panels.
    pub outer: Vec<(usize, i64)>,
    /// The columns of all the panels together.
    pub columns: (usize, i64),
    /// The columns of one panel. The last is filled up with zeros.
    pub panel: usize,
    /// The loops inside a panel.
    pub inner: Vec<(usize, i64)>,
    /// The elements that share a lane.
    pub group: (usize, i64),
}

/// Where a sweep finds an element in a packed weight.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PackedAddress {
    /// The offset, but for the next term.
    pub offset: Linear,
    /// What is added for each position before the current register tile along the vector dimension.
    pub by_start: i64,
    /// Whether a whole vector can be read wherever its first lane can.
    pub is_padded: bool,
}

/// A product's fetching of its weight's next panel, a little at each step, while its rows reuse the current one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prefetch {
    /// The weight's read.
    pub read: Id,
    /// How many of the sweep's outer dimensions choose the panel.
    pub outer_dims: usize,
    /// The bytes from the current panel to the next.
    pub distance: u64,
    /// The bytes that each step of the fold fetches.
    pub step: u64,
}

impl Packing {
    /// The elements of the packed copy, padding included.
    pub fn elements(&self) -> u64 {
        let loops = self.outer.iter().chain(&self.inner).chain([&self.group]).map(|&(extent, _)| extent as u64);
        loops.product::<u64>() * self.columns.0.next_multiple_of(self.panel) as u64
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.dtype.bytes(self.elements())
    }
}

impl Vectorised {
    /// What a sweep prefetches. A panel that is used once is a plain stream, which the hardware follows by itself.
    pub fn prefetch(&self, body: &Body, sweep: &Sweep, simd: &Simd, extents: &[Extent]) -> Option<Prefetch> {
        let packed = sweep.packed.iter().filter(|packed| packed.inner > 0).max_by_key(|packed| packed.inner)?;
        let (tile, length) = (simd.tile(sweep), |dim: Dim| extents[self.exprs.span(dim)].longest);
        let outer_dims = sweep.dims.iter().rposition(|&dim| self.exprs.varies(packed.read, dim))? + 1;
        let blocks = |&dim: &Dim| if Some(dim) == tile.along { length(dim).div_ceil(tile.rows) } else { length(dim) };
        let uses: usize = sweep.dims[outer_dims..].iter().map(blocks).product();
        let (packing, _) = self.packing(body, sweep, packed, simd, extents);
        let row = packing.dtype.bytes((packing.panel * packing.group.0) as u64);
        let [here, whole] = [false, true].map(|is_whole| {
            let dims = sweep.reduction.iter().flat_map(|reduction| &reduction.dims);
            dims.map(|&dim| if is_whole { self.exprs.whole(dim) as u64 } else { length(dim) as u64 }).product::<u64>()
        });
        // A tile of one panel goes on with that panel's next stretch of the fold, and any other with its next panel.
        let distance = row * if length(sweep.vector?) > packing.panel { whole } else { here };
        let is_worthwhile =
            uses > 1 && packing.panel <= tile.vectors * simd.lanes && packing.bytes() > LEAST_PREFETCHED;
        is_worthwhile.then(|| Prefetch { read: packed.read, outer_dims, distance, step: row.div_ceil(uses as u64) })
    }

    /// How a weight is packed under a plan, and where a sweep finds an element of it.
    pub fn packing(
        &self,
        body: &Body,
        sweep: &Sweep,
        packed: &Packed,
        simd: &Simd,
        extents: &[Extent],
    ) -> (Packing, PackedAddress) {
        let (expr, vector) = (&self.exprs[packed.read], sweep.vector.expect("only vectors are packed"));
        let Some(Location::Buffer(buffer, offset)) = expr.location() else { unreachable!("a weight is a buffer") };
        let stride = |var: Var| offset.terms().iter().find(|term| term.0 == var).map_or(0, |term| term.1);
        let first = |var: Var| self.exprs.var_range(var)[0];
        let extent = |var: Var| self.exprs.var_range(var)[1] - first(var) + 1;
        let step = |&var: &Var| (extent(var) as usize, stride(var));
        let (outer, inner) = packed.order.split_at(packed.order.len() - packed.inner);
        let (columns, width) = (step(&Var::Dim(vector)), simd.tile(sweep).vectors * simd.lanes);
        // Register tiles must begin at the panels' edges. They do if every tile of the plan does.
        let is_aligned = match extents[self.exprs.span(vector)] {
            Extent { fixed: Some(start), .. } => start == 0,
            Extent { longest, shortest, .. } => shortest.is_some() && longest.is_multiple_of(width),
        };
        let is_aligned = is_aligned && first(Var::Dim(vector)) == 0;
        let has_panels = is_aligned && !inner.is_empty() && width < columns.0;
        let packing = Packing {
            buffer: *buffer,
            dtype: body.buffers[*buffer].ty.dtype,
            start: offset.terms().iter().fold(offset.constant, |start, &(var, by)| start + by * first(var)),
            outer: outer.iter().map(step).collect(),
            columns,
            panel: if has_panels {
                width
            } else {
                columns.0.next_multiple_of(simd.lanes.min(columns.0.next_power_of_two()))
            },
            inner: inner.iter().map(step).collect(),
            group: if let Expr::Word(_, stride) = *expr { (4, stride) } else { (1, 0) },
        };

        let from_first = |var: Var| Linear::from(var) + -first(var);
        let group = packing.group.0 as i64;
        let (mut address, mut pitch) = (from_first(Var::Dim(vector)) * group, packing.panel as i64 * group);
        for &var in inner.iter().rev() {
            (address, pitch) = (address + from_first(var) * pitch, pitch * extent(var));
        }
        let by_start = if has_panels { pitch / width as i64 - group } else { 0 };
        pitch *= columns.0.div_ceil(packing.panel) as i64;
        for &var in outer.iter().rev() {
            (address, pitch) = (address + from_first(var) * pitch, pitch * extent(var));
        }
        let is_padded = is_aligned && packing.panel.is_multiple_of(simd.lanes);
        (packing, PackedAddress { offset: address, by_start, is_padded })
    }
}

impl Lowering<'_> {
    /// Whether a location is in a weight, moves across the lanes, and names each element at most once and in bounds.
    pub fn can_pack(&self, location: &Location, vector: Dim) -> bool {
        let Location::Buffer(buffer, offset) = location else { return false };
        let elements = self.body.buffers[*buffer].ty.elements() as i64;
        let ranges = offset.terms().iter().map(|term| self.exprs.var_range(term.0));
        let positions = ranges.fold(1_i64, |all, [low, high]| all.saturating_mul(high - low + 1));
        let [low, high] = self.exprs.range(offset);
        self.is_weight(location)
            && offset.coefficient(vector) != 0
            && positions <= elements
            && low >= 0
            && high < elements
    }

    pub fn packed_reads(&self, sweep: &Sweep) -> Vec<Packed> {
        let Some(vector) = sweep.vector.filter(|_| sweep.turns.is_none()) else { return Vec::new() };
        let product =
            sweep.reduction.as_ref().filter(|it| !matches!(it.term, Term::Reduce(..)) && !sweep.folds_lanes());
        let loops = sweep.all_dims().collect_vec();
        let packed = |read: Id| {
            let location = self.exprs[read].location().filter(|location| self.can_pack(location, vector))?;
            let vars = location.indices()[0].terms().iter().map(|term| term.0).filter(|&var| var != Var::Dim(vector));
            let order = vars.sorted_by_key(|&var| loops.iter().position(|&dim| var == Var::Dim(dim))).collect_vec();
            let depth = product.iter().flat_map(|product| &product.dims);
            let inner = depth.filter(|&&dim| order.contains(&Var::Dim(dim))).count();
            (inner > 0 || self.stride(location, vector) != 1).then_some(Packed { read, order, inner })
        };
        self.exprs.reached(sweep.roots()).into_iter().filter_map(packed).collect()
    }
}
