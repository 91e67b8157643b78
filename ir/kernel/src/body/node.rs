//! The nodes of a body. Each is a tile over the axes that it depends on, so broadcasts, transposes and slices
//! leave none.

use fusewright_graph::{DType, Precision, Reducer, Scalar, ScalarOp};
use smallvec::SmallVec;

use crate::affine::Affine;
use crate::{Axis, AxisSet};

/// Names a node of one body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(crate) usize);

/// What a tile holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Elements of a buffer.
    Load(Access),
    /// One element.
    Constant(DType, Scalar),
    /// The value of an index.
    Index(DType, Affine),
    /// An element-wise operation.
    Map(ScalarOp, SmallVec<[Value; 3]>),
    /// A reduction or a product.
    Fold(Fold),
    /// The maximum of a value over the tiles of these axes so far, this one included, or 0 while it is `-inf`.
    /// It lies under a fold over the same axes, whose loop it shares.
    RunningMax(AxisSet, Value),
    /// Reads `source`, which is computed over derived axes, at an index for each. Outside them lies `fill`.
    Window {
        /// What is read.
        source: Value,
        /// Where.
        bindings: Vec<Binding>,
        /// With none, nothing outside is used.
        fill: Option<Value>,
    },
}

/// A reduction or a product. It binds its axes: the result lacks them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// The axes combined.
    pub axes: AxisSet,
    /// What is combined.
    pub term: Term,
    /// The type of the accumulator, and of the result.
    pub dtype: DType,
    /// In an online sum, the running maximum `m` by whose `exp(-rate * m)` the term is scaled.
    /// The accumulator is rescaled as `m` grows.
    pub rescaled_by: Option<Value>,
    /// That rate, a positive float. It is 1 unless the body is a GPU's own.
    pub rate: Scalar,
    /// Where one of these is negative the term contributes nothing, so a tile is skipped if one is so throughout.
    pub visible: Vec<Affine>,
}

/// What a fold combines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The elements of one value.
    Reduce(Reducer, Value),
    /// The sum of the operands' products, on the matrix unit.
    Product {
        /// The left and the right.
        operands: [Value; 2],
        /// The axes of a convolution's window.
        taps: AxisSet,
        /// The precision asked for.
        precision: Precision,
    },
}

/// Says that `index` is a row-major position in these derived axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    /// Outermost first.
    pub axes: SmallVec<[Axis; 2]>,
    /// The position.
    pub index: Affine,
}

/// Elements of a buffer. Invariant: every one is in bounds; only a window reaches outside a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Its position among the body's.
    pub buffer: usize,
    /// The row-major position in the tensor, whatever its layout. A reshaped input is thus a view.
    pub offset: Affine,
    /// What is added to the offset at run time.
    pub lookups: Vec<Lookup>,
}

/// A run-time part of an offset: `stride` times `start`, which is clamped to `0..=limit`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// A position along one axis of the tensor.
    pub start: Value,
    /// The row-major stride of that axis.
    pub stride: i64,
    /// The last position at which a block lies inside.
    pub limit: i64,
}

/// A root of a body.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// Where it writes.
    pub access: Access,
    /// What it writes.
    pub value: Value,
    /// The axes run over. The value and the access may each lack some.
    pub axes: AxisSet,
    /// How.
    pub write: Write,
}

/// How a store treats what is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    /// Replaces it.
    Plain,
    /// Drops elements whose start would be clamped, and with a reducer combines the others with what is there.
    Scatter(Option<Reducer>),
}

impl Node {
    /// Visits each operand, in the order that a nest lists them.
    pub(crate) fn for_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Self::Load(access) => access.lookups.iter_mut().for_each(|lookup| visit(&mut lookup.start)),
            Self::Constant(..) | Self::Index(..) => {}
            Self::Map(_, operands) => operands.iter_mut().for_each(visit),
            Self::Fold(fold) => {
                let terms = match &mut fold.term {
                    Term::Reduce(_, value) => std::slice::from_mut(value),
                    Term::Product { operands, .. } => operands,
                };
                terms.iter_mut().chain(&mut fold.rescaled_by).for_each(visit);
            }
            Self::RunningMax(_, value) => visit(value),
            Self::Window { source, fill, .. } => std::iter::once(source).chain(fill).for_each(visit),
        }
    }
}

impl Fold {
    pub(crate) fn new(axes: AxisSet, term: Term, dtype: DType) -> Self {
        Self { axes, term, dtype, rescaled_by: None, rate: Scalar::float(1.0), visible: Vec::new() }
    }

    /// Its rate, unless that is 1.
    pub fn own_rate(&self) -> Option<f64> {
        (self.rate != Scalar::float(1.0)).then(|| self.rate.as_float())
    }

    /// How the results of two tiles combine.
    pub fn reducer(&self) -> Reducer {
        match self.term {
            Term::Reduce(reducer, _) => reducer,
            Term::Product { .. } => Reducer::Sum,
        }
    }
}

impl Access {
    pub(crate) fn new(buffer: usize, offset: Affine) -> Self {
        Self { buffer, offset, lookups: Vec::new() }
    }
}
