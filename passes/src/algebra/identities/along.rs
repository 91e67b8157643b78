//! Maps that act along a few axes of a tensor and leave the others alone: selections, sums, pools and products.

use fusewright_graph::{Conv, DType, Dims, Dot, Op, Precision, Reducer, ScalarOp, SliceRange, Window};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use crate::algebra::egraph::{Class, EGraph};
use crate::algebra::place::{Place, unfolded};

/// Where a tensor has each axis that a map acts along. It may lack some, if it is the same all along them.
pub(super) type Positions = SmallVec<[Option<Place>; 2]>;

/// A map. Its result has the axes of its operand, in their order, and only their extents change.
pub(super) enum Along {
    /// The same range of each axis.
    Slice(SliceRange),
    /// Blocks at run-time positions, one after another along the first axis. Several are each one element long.
    Take { starts: Vec<Class>, sizes: Dims, count: usize },
    /// A sum to one element, in 32 bits or more.
    Sum,
    /// A sum under each position of a window, likewise.
    Pool(Vec<Window>),
    /// A product with a matrix whose rows the axis runs along.
    Product(Box<Matrix>),
}

pub(super) struct Matrix {
    pub value: Class,
    /// The pointwise convolution that it was written as, with its filter.
    pub conv: Option<(Conv, Class)>,
    pub dtype: DType,
    pub precision: Precision,
}

impl Along {
    /// Whether it only picks elements, and so commutes with ops that are not linear too.
    pub fn selects(&self) -> bool {
        matches!(self, Self::Slice(_) | Self::Take { .. })
    }

    /// Whether it has a meaning for a tensor that has only these of its axes.
    pub fn suits(&self, positions: &Positions) -> bool {
        match self {
            Self::Slice(_) | Self::Take { count: 1, .. } => true,
            Self::Take { .. } => positions[0].is_some(),
            _ => positions.iter().all(Option::is_some),
        }
    }

    /// The shape of its result.
    pub fn shape(&self, g: &EGraph, mut shape: Dims, positions: &Positions) -> Dims {
        for (number, place) in present(positions) {
            let extent = match self {
                Self::Slice(range) => range.extent(),
                Self::Take { sizes, count, .. } => sizes[number] * if number == 0 { *count } else { 1 },
                Self::Sum => 1,
                Self::Pool(windows) => windows[number].positions(place.extent),
                Self::Product(matrix) => g.ty(matrix.value).shape[1],
            };
            shape[place.axis] = shape[place.axis] / place.extent * extent;
        }
        shape
    }

    pub fn apply(&self, g: &mut EGraph, x: Class, positions: &Positions) -> Option<Class> {
        let (numbers, places): (Vec<_>, Vec<_>) = present(positions).unzip();
        let ((mut shape, axes), wanted) = (unfolded(&g.shape(x), &places), self.shape(g, g.shape(x), positions));
        let x = g.reshape(x, &shape)?;
        let mapped = match self {
            Self::Slice(range) => g.slice(x, axes.iter().map(|&axis| (axis, *range)))?,
            Self::Take { starts, sizes, count } => {
                axes.iter().zip(&numbers).for_each(|(&axis, &number)| shape[axis] = sizes[number]);
                let operands = [x].into_iter().chain(numbers.iter().map(|&number| starts[number])).collect_vec();
                let (rank, first) = (shape.len(), axes[0]);
                let blocks = g.add(Op::Gather { axes, sizes: shape }, &operands)?;
                if *count == 1 { blocks } else { g.transpose(blocks, moving(rank + 1, 0, first))? }
            }
            Self::Sum => g.sum(x, axes)?,
            Self::Pool(own) => {
                let mut windows = vec![Window::UNIT; shape.len()];
                axes.iter().zip(own).for_each(|(&axis, window)| windows[axis] = *window);
                let wide = g.widen(x)?;
                g.add(Op::ReduceWindow { reducer: Reducer::Sum, windows }, &[wide])?
            }
            Self::Product(matrix) => matrix.apply(g, x, axes[0])?,
        };
        g.reshape(mapped, &wanted)
    }
}

impl Matrix {
    fn apply(&self, g: &mut EGraph, x: Class, axis: usize) -> Option<Class> {
        let (rank, dtype, precision) = (g.ty(x).rank(), self.dtype, self.precision);
        // A value that was widened only for the ops that the product has passed is multiplied as it was.
        let widening = g
            .first(x)
            .filter(|node| matches!(node.op(), Op::Map(ScalarOp::Convert(_))) && g.dtype(x) > g.dtype(self.value));
        let x =
            widening.map(|node| node.operands[0]).filter(|&narrow| g.dtype(narrow) == g.dtype(self.value)).unwrap_or(x);
        if let Some((conv, filter)) =
            self.conv.as_ref().filter(|(conv, _)| conv.input.len() == rank && conv.input[1] == axis)
        {
            let operands = g.unify([x, *filter])?;
            return g.add(Op::Conv(Box::new(Conv { output: conv.input.clone(), dtype, ..conv.clone() })), &operands);
        }
        let dot = Dot { batch: Default::default(), contract: [smallvec![axis], smallvec![0]], dtype, precision };
        let operands = g.unify([x, self.value])?;
        let product = g.add(Op::Dot(Box::new(dot)), &operands)?;
        g.transpose(product, moving(rank, rank - 1, axis))
    }
}

/// The places that a tensor has, each with its number among the map's axes.
pub(super) fn present(positions: &Positions) -> impl Iterator<Item = (usize, Place)> {
    positions.iter().enumerate().filter_map(|(number, place)| Some((number, (*place)?)))
}

/// These whole axes of a shape.
pub(super) fn whole_axes(shape: &[usize], axes: impl IntoIterator<Item = usize>) -> Positions {
    axes.into_iter().map(|axis| Some(Place::of(shape, axis))).collect()
}

/// The transposition that moves one axis, and keeps the others in order.
pub(super) fn moving(rank: usize, from: usize, to: usize) -> Dims {
    let mut order: Dims = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    order
}
