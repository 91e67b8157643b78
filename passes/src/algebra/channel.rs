//! Values that are known before a run and vary along one axis at most: scales, shifts and splats.

use fusewright_graph::{BinaryOp, DType, Op, TensorType};
use itertools::Itertools;

use super::egraph::{Class, EGraph, Node};
use crate::canonicalise::Known;

#[derive(Clone, Copy)]
pub(super) struct PerChannel {
    /// An element for each position along the axis, in any shape.
    pub values: Class,
    /// None if there is only one value.
    pub axis: Option<usize>,
}

impl PerChannel {
    pub fn of(g: &EGraph, x: Class) -> Option<Self> {
        let stored = |values: Class| {
            let axis = g.ty(values).shape.iter().positions(|&extent| extent > 1).at_most_one().ok()?;
            (g.facts(values).known != Known::AtRun).then_some(Self { values, axis })
        };
        let repeated = |node: Node| match node.op() {
            Op::Broadcast { axes, .. } => stored(node.operands[0])?.moved(|axis| Some(axes[axis])),
            _ => None,
        };
        g.nodes(x).into_iter().find_map(repeated).or_else(|| stored(x))
    }

    /// The same values along the axis that this one becomes, if it becomes one.
    pub fn moved(self, to: impl FnOnce(usize) -> Option<usize>) -> Option<Self> {
        let axis = match self.axis {
            Some(axis) => Some(to(axis)?),
            None => None,
        };
        Some(Self { axis, ..self })
    }

    /// The same values once their tensor is reshaped, which must neither cut nor merge the axis.
    pub fn reshaped(self, from: &[usize], to: &[usize]) -> Option<Self> {
        let span = |shape: &[usize], axis: usize| (shape[axis], shape[axis..].iter().product::<usize>());
        self.moved(|old| (0..to.len()).find(|&new| span(to, new) == span(from, old)))
    }

    /// The values as a whole tensor of a type.
    pub fn spread(self, g: &mut EGraph, ty: &TensorType) -> Option<Class> {
        let flat = g.reshape(self.values, self.axis.map(|axis| ty.shape[axis]).as_slice())?;
        let converted = g.convert(flat, ty.dtype)?;
        g.add(Op::Broadcast { shape: ty.shape.clone(), axes: self.axis.into_iter().collect() }, &[converted])
    }

    /// `self op other`, unless they vary along different axes or the result might leave its type's range.
    pub fn combine(self, g: &mut EGraph, op: BinaryOp, other: Self) -> Option<Self> {
        let axis = self.axis.into_iter().chain(other.axis).dedup().at_most_one().ok()?;
        let extent = g.ty(self.values).elements().max(g.ty(other.values).elements());
        let dtype = wide_enough(g.dtype(self.values), g.dtype(other.values));
        let ty = TensorType::new(dtype, axis.map(|_| extent).as_slice());
        let [x, y] = [self, other].map(|it| it.moved(|_| Some(0))?.spread(g, &ty));
        let values = g.binary(op, x?, y?)?;
        Some(Self { values: g.in_range(values)?, axis })
    }

    /// `x op self`, rounded once to the type of `x`, unless it might leave that type's range.
    pub fn apply(self, g: &mut EGraph, op: BinaryOp, x: Class) -> Option<Class> {
        let ty = g.ty(x).clone();
        let wide = ty.with_dtype(wide_enough(ty.dtype, g.dtype(self.values)));
        let (x, y) = (g.convert(x, wide.dtype)?, self.spread(g, &wide)?);
        let result = g.binary(op, x, y)?;
        let rounded = g.convert(result, ty.dtype)?;
        g.in_range(rounded)
    }
}

/// A float that holds two others.
pub(super) fn wide_enough(x: DType, y: DType) -> DType {
    if x == y { x } else { x.max(y).max(DType::F32) }
}
