//! Tiles as a block language such as Triton holds them: arrays whose every side is a power of two.
//!
//! A GPU's search prices these shapes and the emitter prints them, so both take them from here.

use fusewright_graph::{DType, Precision};
use itertools::Itertools;
use smallvec::SmallVec;

use crate::affine::Affine;
use crate::body::{Node, Term, Value};
use crate::{Axis, AxisSet, Body};

/// The depth of one instruction of the matrix unit.
const LEAST_DEPTH_BITS: usize = 256;

/// The least depth that Triton 3.7 accepts, however wide the type.
const LEAST_DEPTH: usize = 16;

/// A product with fewer rows and columns than this is not worth padding for the matrix unit.
const LEAST_SIDE: usize = 16;

/// A loop with fewer whole tiles saves too few masks to be worth starting its pipeline twice.
const LEAST_INTERIOR: usize = 4;

/// The dimensions that the blocks of one launch share.
#[derive(Clone, Debug)]
pub struct Blocks<'a> {
    body: &'a Body,
    /// By axis.
    tiles: SmallVec<[usize; 12]>,
    dimensions: Vec<Dimension>,
    /// Whether any product runs on the matrix unit.
    multiplies: bool,
}

/// Axes that play one part in every fold and store, such as a convolution's pixels, laid end to end.
/// An axis whose tile is one element is in no dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dimension {
    /// Its axes.
    pub axes: AxisSet,
    /// A power of two that is no less than the product of their tiles. A mask hides the rest.
    pub size: usize,
}

/// Axes whose positions are numbered in row-major order, and cut into tiles of their dimension's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flattened {
    /// The axes. Those whose tile is one element in the plan are in the dimension too.
    pub axes: AxisSet,
    /// The product of their extents.
    pub elements: usize,
    /// The number of tiles.
    pub tiles: usize,
}

/// A product whose blocks have the shape for the matrix unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixProduct {
    /// The types of the operands.
    pub operands: [DType; 2],
    /// The terms of each sum in one block, padding included.
    pub depth: usize,
    /// The precision asked for.
    pub precision: Precision,
    /// The type in which the unit takes the operands, if a block language has a product of their types.
    pub dtype: Option<DType>,
}

impl Body {
    /// Whether a window reads a fold's result. A block has no way to shift, so each tap would repeat the fold.
    #[doc(hidden)]
    pub fn has_window_on_fold(&self) -> bool {
        self.folds().any(|(value, _)| self.has_derived(self.facts(value).axes))
    }

    /// Whether a value is read under a convolution's window and also at other positions. A plan holds one tile for all
    /// of those, but a block would be computed again for each tap.
    #[doc(hidden)]
    pub fn shares_a_window(&self) -> bool {
        let taps: AxisSet = self.products().map(|product| product.taps).collect();
        let mut shared = self.axes.iter().filter_map(|def| def.hull.as_ref()).filter(|hull| hull.indices.len() > 1);
        shared.any(|hull| hull.indices.iter().any(|index| self.bases(index.axes()).meets(taps)))
    }

    /// Whether any of these axes [is derived](Self::is_derived).
    #[doc(hidden)]
    pub fn has_derived(&self, axes: AxisSet) -> bool {
        axes.iter().any(|axis| self.is_derived(axis))
    }
}

impl<'a> Blocks<'a> {
    /// The blocks of a body, given each axis's tile size.
    pub fn new(body: &'a Body, tile: impl Fn(Axis) -> usize) -> Self {
        let dimension = |axes: AxisSet| {
            let volume = axes.iter().map(&tile).fold(1, usize::saturating_mul);
            Dimension { axes, size: volume.checked_next_power_of_two().unwrap_or(usize::MAX) }
        };
        let wide = (body.parallel_axes() | body.folded_axes()).iter().filter(|&axis| tile(axis) > 1).collect();
        let tiles = body.all_axes().iter().map(&tile).collect();
        let mut blocks = Self {
            body,
            tiles,
            dimensions: partition(body, wide).into_iter().map(dimension).collect(),
            multiplies: false,
        };
        for (value, fold) in body.folds() {
            let Some(dtype) = blocks.matrix_type(value) else { continue };
            blocks.multiplies = true;
            let lack = (LEAST_DEPTH_BITS / dtype.bits() as usize).max(LEAST_DEPTH) / blocks.elements(fold.axes);
            let depth = blocks.dimensions.iter_mut().filter(|dimension| dimension.axes.meets(fold.axes));
            depth.take(1).for_each(|dimension| dimension.size *= lack.max(1));
        }
        if let Some(flat) = blocks.flattened() {
            blocks.dimensions.iter_mut().filter(|it| it.axes.meets(flat.axes)).for_each(|it| it.axes = flat.axes);
        }
        blocks
    }

    pub(crate) fn body(&self) -> &'a Body {
        self.body
    }

    pub(crate) fn tile(&self, axis: Axis) -> usize {
        self.tiles[axis.index()]
    }

    /// Every dimension. Where it can be, the order is a product's: batch, rows, depth, columns.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// The elements of a block over these axes, padding included. A derived axis stands for those that move it.
    pub fn elements(&self, axes: AxisSet) -> usize {
        let axes = self.body.bases(axes);
        self.dimensions.iter().filter(|it| it.axes.meets(axes)).map(|it| it.size).fold(1, usize::saturating_mul)
    }

    /// The type in which the matrix unit takes the operands of a product, if it runs there.
    /// Any other product is a block of terms and their sum.
    pub fn matrix_type(&self, product: Value) -> Option<DType> {
        self.matrix_product(product)?.dtype
    }

    /// A fold, if it is a product of matrices.
    pub fn matrix_product(&self, product: Value) -> Option<MatrixProduct> {
        let Node::Fold(fold) = self.body.node(product) else { return None };
        let Term::Product { operands, precision, .. } = fold.term else { return None };
        let [left, right] = operands.map(|operand| self.body.facts(operand));
        let sides = [left.axes - right.axes, right.axes - left.axes].map(|own| self.elements(own - fold.axes));
        let is_matrix = sides.iter().all(|&side| side > 1) && sides.iter().any(|&side| side >= LEAST_SIDE);
        let dtype = match (left.dtype, right.dtype, fold.dtype) {
            (DType::I8, DType::I8, DType::I32) => Some(DType::I8),
            (left, right, DType::F32) if left == right && left.is_float() && left != DType::F64 => Some(left),
            (.., DType::F32) => Some(DType::F32),
            _ => None,
        };
        let (operands, depth) = ([left.dtype, right.dtype], self.elements(fold.axes));
        (is_matrix && depth > 1).then_some(MatrixProduct { operands, depth, precision, dtype })
    }

    /// Every product of matrices.
    pub fn matrix_products(&self) -> impl Iterator<Item = MatrixProduct> {
        self.body.folds().filter_map(|(value, _)| self.matrix_product(value))
    }

    /// The rows of the products as one run, if they have several axes and the grid can take them so.
    ///
    /// Rectangles of a power of two overhang an image of 14 by 14 pixels at every edge, and a run only at its end.
    pub fn flattened(&self) -> Option<Flattened> {
        let body = self.body;
        let axes = body.products().map(|product| product.rows).all_equal_value().ok()?;
        let dimension = self.dimensions.iter().filter(|it| it.axes.meets(axes)).exactly_one().ok()?;
        let is_spread = body.stores.iter().all(|store| store.axes == body.parallel_axes())
            && !axes.meets(body.folded_axes())
            && body.folds().all(|(value, fold)| fold.visible.is_empty() && axes.is_subset(body.facts(value).axes));
        // A quotient would hide from the compiler that neighbours touch.
        let is_free = is_spread && !axes.meets(body.contiguous_axes()) && dimension.axes.is_subset(axes);
        let elements = axes.iter().map(|axis| body.extent(axis)).fold(1, usize::saturating_mul);
        let tiles = elements.div_ceil(dimension.size);
        (is_free && axes.len() > 1 && 1 < tiles && tiles < self.trips(axes)).then_some(Flattened {
            axes,
            elements,
            tiles,
        })
    }

    /// Whether the loop over an axis takes its interior tiles apart from those that a mask or the axis's end cuts.
    pub fn is_peeled(&self, axis: Axis, visible: &[Affine]) -> bool {
        let (extent, tile) = (self.body.extent(axis), self.tiles[axis.index()]);
        // Under a mask that no other loop moves, either loop may be inlined, and take more shared memory.
        // A mask of blocks is not settled by its inequalities as they are written, so its interior would save nothing.
        let moves = |index: &Affine| {
            let is_plain = index.coefficient(axis) != 0 && !self.body.has_derived(index.axes());
            is_plain && self.trips(index.axes() - axis.into()) > 1
        };
        let is_masked = !visible.is_empty() && visible.iter().all(moves);
        extent / tile >= LEAST_INTERIOR && (is_masked || visible.is_empty() && !extent.is_multiple_of(tile))
    }

    /// The trips of the loops over these axes.
    pub fn trips(&self, axes: AxisSet) -> usize {
        axes.iter().map(|it| self.body.extent(it).div_ceil(self.tiles[it.index()])).fold(1, usize::saturating_mul)
    }

    /// The folded axes that a value's accumulator keeps until its loops end, so that lanes are combined only once.
    /// Beside a product of matrices there are no registers for that, and an online sum would have more to rescale.
    pub fn deferred(&self, value: Value) -> AxisSet {
        match self.body.node(value) {
            Node::Fold(fold) if fold.rescaled_by.is_none() && !self.multiplies && self.trips(fold.axes) > 1 => {
                fold.axes
            }
            _ => AxisSet::EMPTY,
        }
    }

    /// The order of a dimension's axes. That along which memory runs is the minor one, so that neighbouring lanes load
    /// neighbours.
    pub fn minor_first(&self, axes: AxisSet) -> Vec<Axis> {
        let walks = self.body.walks();
        let all = walks.iter().flat_map(|walk| walk.axes.iter().copied()).chain(axes.iter());
        all.filter(|&axis| axes.contains(axis)).unique().collect()
    }

    /// The elements of the largest block.
    pub fn largest(&self) -> usize {
        let body = self.body;
        let terms = body.folds().filter(|&(value, _)| self.matrix_type(value).is_none());
        let terms = terms.map(|(value, fold)| body.facts(value).axes | fold.axes);
        let blocks = body.facts.iter().map(|facts| facts.axes).chain(body.scopes()).chain(terms);
        blocks.map(|axes| self.elements(axes)).max().unwrap_or(1)
    }
}

/// The axes of each dimension, in order.
fn partition(body: &Body, wide: AxisSet) -> Vec<AxisSet> {
    let roles = body.products().map(|it| [it.batch, it.rows, it.depth, it.columns]).collect_vec();
    // Joining axes that no fold needs together would hide a transpose or a broadcast from the compiler.
    let joined = wide & (body.folded_axes() | roles.iter().flatten().copied().collect());
    let mut sets = vec![joined];
    for cut in roles.iter().flatten().copied().chain(body.scopes()) {
        sets = sets.into_iter().flat_map(|set| [set & cut, set - cut]).filter(|set| !set.is_empty()).collect();
    }
    let mut ordered = (wide - joined).iter().map(AxisSet::from).collect_vec();
    for parts in &roles {
        for (position, &part) in parts.iter().enumerate() {
            let later: AxisSet = parts[position + 1..].iter().copied().collect();
            let place = ordered.iter().position(|set| set.meets(later)).unwrap_or(ordered.len());
            ordered.splice(place..place, sets.extract_if(.., |set| set.meets(part)));
        }
    }
    ordered.into_iter().chain(sets).collect()
}
