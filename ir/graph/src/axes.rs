//! Which axes pass through an op unmixed, and in which operands the op is linear.
//!
//! Position `i` of such an axis of the result is computed from position `i` of the operands alone, and in the same way
//! for every `i`. Whatever acts only along that axis may therefore act before the op or after it.

use smallvec::{SmallVec, smallvec};

use crate::{BinaryOp, Op, Padding, Reducer, ScalarOp, SliceRange, TensorType, UnaryOp, Window};

/// By operand, the axis that becomes an axis of the result. An operand that lacks it serves every position alike.
pub type AxisSources = SmallVec<[Option<usize>; 3]>;

impl Op {
    /// Where an axis of the result comes from, unless the op mixes, shifts or numbers its positions.
    #[doc(hidden)]
    pub fn axis_sources(&self, operands: &[&TensorType], axis: usize) -> Option<AxisSources> {
        let everywhere = |passes: bool| passes.then(|| smallvec![Some(axis); operands.len()]);
        let first = |source: Option<usize>| {
            source.map(|source| (0..operands.len()).map(|position| (position == 0).then_some(source)).collect())
        };
        match self {
            Self::Map(_) => everywhere(true),
            Self::Iota { axis: counted, .. } => everywhere(axis != *counted),
            Self::Concatenate(along) | Self::Cumulative { axis: along, .. } => everywhere(axis != *along),
            Self::Reverse(axes) => everywhere(!axes.contains(&axis)),
            Self::Slice(ranges) => everywhere(ranges[axis] == SliceRange::whole(operands[0].shape[axis])),
            Self::ReduceWindow { windows, .. } => everywhere(windows[axis] == Window::UNIT),
            Self::Pad(padding) => first((padding[axis] == Padding::default()).then_some(axis)),
            Self::Transpose(order) => first(Some(order[axis])),
            Self::Reduce { axes, .. } => first((0..operands[0].rank()).filter(|it| !axes.contains(it)).nth(axis)),
            Self::Reshape(shape) => {
                let span = |shape: &[usize], axis: usize| (shape[axis], shape[axis..].iter().product::<usize>());
                first((0..operands[0].rank()).find(|&own| span(&operands[0].shape, own) == span(shape, axis)))
            }
            Self::Broadcast { shape, axes } => {
                let own = axes.iter().position(|&it| it == axis);
                Some(smallvec![own.filter(|&own| operands[0].shape[own] == shape[axis])])
            }
            Self::Dot(dot) => {
                let batch = dot.batch[0].iter().zip(&dot.batch[1]).map(|(&left, &right)| [Some(left), Some(right)]);
                let rows = dot.free_axes(0, operands[0].rank()).into_iter().map(|left| [Some(left), None]);
                let columns = dot.free_axes(1, operands[1].rank()).into_iter().map(|right| [None, Some(right)]);
                batch.chain(rows).chain(columns).nth(axis).map(|sources| sources[..].into())
            }
            Self::Conv(conv) => match conv.output.iter().position(|&it| it == axis)? {
                1 => (conv.groups == 1).then(|| smallvec![None, Some(conv.filter[0])]),
                role => first((role == 0 || conv.windows[role - 2] == Window::UNIT).then(|| conv.input[role])),
            },
            Self::Gather { axes, sizes } => match axis.checked_sub(operands.get(1).map_or(0, |starts| starts.rank())) {
                Some(own) => first((!axes.contains(&own) && sizes[own] == operands[0].shape[own]).then_some(own)),
                None => Some((0..operands.len()).map(|position| (position > 0).then_some(axis)).collect()),
            },
            _ => None,
        }
    }

    /// The same op with another extent along an [unmixed](Self::axis_sources) axis of a result of this rank.
    #[doc(hidden)]
    #[must_use]
    pub fn resized(mut self, rank: usize, axis: usize, extent: usize) -> Self {
        match &mut self {
            Self::Iota { ty: TensorType { shape, .. }, .. } | Self::Broadcast { shape, .. } | Self::Reshape(shape) => {
                shape[axis] = extent;
            }
            Self::Slice(ranges) => ranges[axis] = SliceRange::whole(extent),
            Self::Gather { sizes, .. } => {
                if let Some(own) = (axis + sizes.len()).checked_sub(rank) {
                    sizes[own] = extent;
                }
            }
            _ => {}
        }
        self
    }

    /// Whether the op is linear in the marked operands together, rounding aside, while the others are held fixed.
    #[doc(hidden)]
    pub fn is_linear_in(&self, marked: &[bool]) -> bool {
        match (self, marked) {
            (Self::Dot(_) | Self::Conv(_) | Self::Map(ScalarOp::Binary(BinaryOp::Mul)), [left, right]) => left != right,
            (Self::Map(ScalarOp::Binary(BinaryOp::Div)), [true, false])
            | (Self::Map(ScalarOp::Select), [false, true, true]) => true,
            (Self::Map(ScalarOp::Convert(to)), [true]) => to.is_float(),
            (Self::Gather { .. }, [true, starts @ ..]) => !starts.contains(&true),
            (
                Self::Reduce { reducer, .. } | Self::ReduceWindow { reducer, .. } | Self::Cumulative { reducer, .. },
                _,
            ) => *reducer == Reducer::Sum && marked[0],
            (
                Self::Map(ScalarOp::Binary(BinaryOp::Add | BinaryOp::Sub) | ScalarOp::Unary(UnaryOp::Neg))
                | Self::Broadcast { .. }
                | Self::Reshape(_)
                | Self::Transpose(_)
                | Self::Slice(_)
                | Self::Pad(_)
                | Self::Concatenate(_)
                | Self::Reverse(_),
                _,
            ) => !marked.contains(&false),
            _ => false,
        }
    }
}
