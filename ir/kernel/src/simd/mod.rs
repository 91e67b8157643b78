//! A launch as vector loops for a CPU. The CPU's cost model prices this form, and the C emitter prints it.
//!
//! Each step of the [nest](crate::lowered) becomes a [`Sweep`]: loops over the current tile, one of them across the
//! lanes of a vector. Windows and layouts are resolved into linear addresses, so a back end needs no case for them.
//!
//! - A load is read where it lies. The cache does what a scratchpad would.
//! - An element-wise value has a [`Scratch`] tile only if computing it at each use would repeat real work.
//! - An operand of a fold is copied to scratch first where that makes the fold's inner loop plain: a padded image gets
//!   its border, a transposed matrix is turned, and a narrow type is widened.
//! - A weight is [packed](Packing) at load in the order in which its sweep reads it.
//!
//! Tile sizes and register tiles change none of this, so a search lowers once for each [`Structure`].

mod arrange;
mod expr;
mod fold;
mod hold;
mod linear;
mod lower;
mod packing;
mod read;
mod scratch;
mod span;
mod stage;
mod turn;
mod visible;
mod words;

use fusewright_graph::{DType, Precision, Reducer};
use smallvec::SmallVec;

pub use self::expr::{Expr, Exprs, Id, Location};
pub use self::linear::{Dim, DimSet, Linear, Var};
pub use self::packing::{Packed, PackedAddress, Packing, Prefetch};
pub use self::scratch::{PlacedTile, ScratchLayout};
pub use self::span::{Extent, Span, SpanIndex};
use crate::affine::Affine;
use crate::nest::Loops;
use crate::{Axis, AxisSet, Body, Plan};

/// How a plan uses a CPU's vector registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Simd {
    /// The 32-bit lanes of one vector.
    pub lanes: usize,
    /// A sweep puts the first of these that it has across the lanes. With none, it follows its operands' layouts.
    pub axes: SmallVec<[Axis; 4]>,
    /// By [`Reduction::position`]. A fold that has none keeps one vector of totals.
    pub tiles: SmallVec<[RegisterTile; 2]>,
}

/// The totals that a fold keeps in registers: `rows` by `vectors` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterTile {
    /// The dimension of the result along which the rows lie. It is ignored if it is the sweep's vector dimension.
    pub along: Option<Dim>,
    /// The positions taken along it.
    pub rows: usize,
    /// The vectors taken along the vector dimension.
    pub vectors: usize,
}

/// All of a plan that its [`Vectorised`] form depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Structure {
    loops: Loops,
    lanes: usize,
    axes: SmallVec<[Axis; 4]>,
    /// The folded axes that come in whole groups of four, as an 8-bit dot product needs.
    quartered: AxisSet,
}

/// The loops and sweeps of one launch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Vectorised {
    /// Parents precede their children. Each scope with no parent is the top of one nest.
    pub scopes: Vec<Scope>,
    /// What the scopes' steps name.
    pub sweeps: Vec<Sweep>,
    /// What the sweeps compute.
    pub exprs: Exprs,
    /// The tiles that each thread holds.
    pub scratch: Vec<Scratch>,
}

/// The inside of a loop over an axis's tiles, or the top of a nest.
#[derive(Debug)]
#[non_exhaustive]
pub struct Scope {
    /// The enclosing scope, and the axis looped over.
    pub within: Option<(usize, Axis)>,
    /// Whether threads share its trips. The scope around such a loop has no other step.
    pub spread: bool,
    /// A trip is skipped if one of these is negative throughout its tiles.
    pub visible: Vec<Affine>,
    /// In order.
    pub steps: Vec<Step>,
}

/// One thing that a scope does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Runs the sweep at this position.
    Sweep(usize),
    /// Runs the scope at this position once for each tile of its axis.
    Loop(usize),
}

/// A tile in a thread's own memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scratch {
    /// The type that it is stored in, which may be wider than its values'.
    pub dtype: DType,
    /// Outermost first. Each holds the current span of its dimension.
    pub dims: SmallVec<[Dim; 4]>,
}

/// Loops over the current tile that write one value at each position.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sweep {
    /// Where it runs.
    pub scope: usize,
    /// The dimensions of what is written, outermost first.
    pub dims: SmallVec<[Dim; 4]>,
    /// The dimension across the lanes, which may be a folded one. Every address is linear in it.
    pub vector: Option<Dim>,
    /// If it only transposes 32-bit elements, the dimension along which it reads them. It writes along `vector`.
    pub turns: Option<Dim>,
    /// Where the value goes.
    pub into: Location,
    /// The value. In a reduction, it is the total before the first term.
    pub value: Id,
    /// The terms that are combined with the value.
    pub reduction: Option<Reduction>,
    /// A condition on the write, which is the same across the lanes.
    pub only_if: Option<Id>,
    /// It runs only on the first trip of the loops over these axes.
    pub first_trip_of: AxisSet,
    /// The reads that go to a packed copy of their weight.
    pub packed: Vec<Packed>,
}

/// The inner loops of a sweep that folds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduction {
    /// Its place among the launch's reductions.
    pub position: usize,
    /// Outermost first.
    pub dims: SmallVec<[Dim; 4]>,
    /// What is combined.
    pub term: Term,
    /// Indices with their extents. Outside one lies a convolution's padding, whose terms may be skipped.
    pub bounds: Vec<(Linear, i64)>,
    /// In a product, the wider of the operands' written types, and the precision asked for.
    pub multiplies: Option<(DType, Precision)>,
    /// Whether the last of `dims` is unrolled, so that neighbouring rows share the loads of a sliding window.
    pub is_unrolled: bool,
}

/// What a reduction combines. Its values have the total's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// One value.
    Reduce(Reducer, Id),
    /// The sum of two values' products.
    Product([Id; 2]),
    /// The same for words of four 8-bit integers. The first is the same across the lanes.
    Dot4 {
        /// The words.
        operands: [Id; 2],
        /// Whether the bytes of each are signed.
        signed: [bool; 2],
    },
}

impl Simd {
    /// Vectors of this many lanes along these axes, with no register tiles yet.
    pub fn new(lanes: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        Self { lanes, axes: axes.into_iter().collect(), tiles: SmallVec::new() }
    }

    /// The register tile of a sweep, without rows or vectors that the sweep cannot have.
    pub fn tile(&self, sweep: &Sweep) -> RegisterTile {
        let chosen = sweep.reduction.as_ref().and_then(|reduction| self.tiles.get(reduction.position));
        let tile = chosen.copied().unwrap_or(RegisterTile::SINGLE);
        let along = tile.along.filter(|&dim| sweep.dims.contains(&dim) && sweep.vector != Some(dim));
        RegisterTile { along, rows: along.map_or(1, |_| tile.rows), vectors: sweep.vector.map_or(1, |_| tile.vectors) }
    }
}

impl RegisterTile {
    /// One vector.
    pub const SINGLE: Self = Self { along: None, rows: 1, vectors: 1 };
}

impl Structure {
    /// That of a plan with this use of vectors.
    pub fn of(body: &Body, plan: &Plan, simd: &Simd) -> Self {
        let is_quartered = |&axis: &Axis| body.extent(axis).is_multiple_of(4) && plan.tile(axis).is_multiple_of(4);
        let quartered = words::byte_depths(body).iter().filter(is_quartered).collect();
        Self { loops: Loops::of(body, plan), lanes: simd.lanes, axes: simd.axes.clone(), quartered }
    }
}

impl Vectorised {
    /// The vector loops of a body.
    pub fn new(body: &Body, structure: &Structure) -> Self {
        lower::lower(body, structure)
    }

    /// The scopes at the top of each nest.
    pub fn tops(&self) -> impl Iterator<Item = usize> {
        (0..self.scopes.len()).filter(|&scope| self.scopes[scope].within.is_none())
    }

    /// The loops around a scope, itself included, from the innermost outward.
    pub fn loops_around(&self, scope: usize) -> impl Iterator<Item = (usize, Axis)> {
        let path = std::iter::successors(Some(scope), |&scope| Some(self.scopes[scope].within?.0));
        path.filter_map(|scope| Some((scope, self.scopes[scope].within?.1)))
    }

    /// The axes whose tiles are a nest's tasks, in the plan's order, and the scope that each task runs.
    pub fn tasks(&self, top: usize, plan: &Plan) -> (SmallVec<[Axis; 6]>, usize) {
        let (mut scope, mut spread) = (top, AxisSet::EMPTY);
        while let [Step::Loop(inner)] = self.scopes[scope].steps[..]
            && let Scope { within: Some((_, axis)), spread: true, .. } = self.scopes[inner]
        {
            (scope, spread) = (inner, spread | axis.into());
        }
        (plan.order.iter().copied().filter(|&axis| spread.contains(axis)).collect(), scope)
    }

    /// How far one step along a dimension moves a location, were each scratch tile as large as its tensor.
    pub fn stride(&self, location: &Location, dim: Dim) -> i64 {
        arrange::stride(&self.exprs, &self.scratch, location, dim)
    }
}

impl Sweep {
    /// The values that it evaluates.
    pub fn roots(&self) -> impl Iterator<Item = Id> {
        let terms = self.reduction.iter().flat_map(|reduction| reduction.term.operands());
        terms.copied().chain([self.value]).chain(self.only_if).chain(self.into.values())
    }

    /// The dimensions that it writes, then those that it folds.
    pub fn all_dims(&self) -> impl Iterator<Item = Dim> {
        self.dims.iter().chain(self.reduction.iter().flat_map(|reduction| &reduction.dims)).copied()
    }

    /// The folded dimension in whose loop one of the reduction's [bounds](Reduction::bounds) is tested, if it is the same
    /// throughout a register tile whose rows lie `along` a dimension.
    pub fn test_after(&self, index: &Linear, along: Option<Dim>) -> Option<Dim> {
        let (reduction, has) = (self.reduction.as_ref()?, |dim: &Dim| index.coefficient(*dim) != 0);
        let unrolled = reduction.dims.last().copied().filter(|_| reduction.is_unrolled);
        let is_uniform = ![self.vector, along, unrolled].iter().flatten().any(has);
        reduction.dims.iter().copied().rfind(has).filter(|_| is_uniform)
    }

    /// Whether the lanes hold parts of one total, and must be combined at the end.
    pub fn folds_lanes(&self) -> bool {
        self.vector.is_some_and(|vector| !self.dims.contains(&vector))
    }
}

impl Term {
    /// The values read.
    pub fn operands(&self) -> &[Id] {
        match self {
            Self::Reduce(_, value) => std::slice::from_ref(value),
            Self::Product(operands) | Self::Dot4 { operands, .. } => operands,
        }
    }

    /// How two totals combine.
    pub fn reducer(&self) -> Reducer {
        if let Self::Reduce(reducer, _) = *self { reducer } else { Reducer::Sum }
    }
}
