//! Shorthands for the nodes that rules add. Each gives `None` where the node would exceed a limit of the IR.

use fusewright_graph::{DType, Dims, Op, Padding, Reducer, Scalar, SliceRange, Tensor, TensorType};
use smallvec::SmallVec;

use super::channel::wide_enough;
use super::egraph::{Class, EGraph, Node};

impl EGraph {
    pub fn shape(&self, x: Class) -> Dims {
        self.ty(x).shape.clone()
    }

    pub fn operand_types(&self, node: &Node) -> SmallVec<[&TensorType; 3]> {
        node.operands.iter().map(|&x| self.ty(x)).collect()
    }

    pub fn splat(&mut self, ty: &TensorType, value: Scalar) -> Option<Class> {
        let scalar = self.add(Op::Constant(Tensor::scalar(ty.dtype, value)), &[])?;
        self.broadcast(scalar, &ty.shape, Dims::new())
    }

    /// The value of every element, if the class is a scalar constant or a broadcast of one.
    pub fn splat_value(&self, x: Class) -> Option<f64> {
        let node = self.first(x)?;
        match node.op() {
            Op::Constant(tensor) if tensor.ty().elements() == 1 => Some(tensor.element(0).to_f64(tensor.ty().dtype)),
            Op::Broadcast { axes, .. } if axes.is_empty() => self.splat_value(node.operands[0]),
            _ => None,
        }
    }

    pub fn broadcast(&mut self, x: Class, shape: &[usize], axes: Dims) -> Option<Class> {
        self.add(Op::Broadcast { shape: shape.into(), axes }, &[x])
    }

    /// Slices some axes, and leaves the others whole.
    pub fn slice(&mut self, x: Class, sliced: impl IntoIterator<Item = (usize, SliceRange)>) -> Option<Class> {
        let mut ranges: Vec<_> = self.ty(x).shape.iter().copied().map(SliceRange::whole).collect();
        sliced.into_iter().for_each(|(axis, range)| ranges[axis] = range);
        let is_whole = ranges.iter().map(SliceRange::extent).eq(self.ty(x).shape.iter().copied());
        if is_whole { Some(x) } else { self.add(Op::Slice(ranges), &[x]) }
    }

    /// Adds zeros before and after some axes.
    pub fn pad(&mut self, x: Class, padded: impl IntoIterator<Item = (usize, [usize; 2])>) -> Option<Class> {
        let mut padding = vec![Padding::default(); self.ty(x).rank()];
        for (axis, [low, high]) in padded {
            padding[axis] = Padding { low: low as i64, high: high as i64, interior: 0 };
        }
        if padding.iter().all(|it| *it == Padding::default()) {
            return Some(x);
        }
        let zero = self.splat(&TensorType::scalar(self.dtype(x)), Scalar::ZERO)?;
        self.add(Op::Pad(padding), &[x, zero])
    }

    /// A sum in 32 bits or more.
    pub fn sum(&mut self, x: Class, axes: Dims) -> Option<Class> {
        let wide = self.widen(x)?;
        self.add(Op::Reduce { reducer: Reducer::Sum, axes }, &[wide])
    }

    /// A float in 32 bits or more.
    pub fn widen(&mut self, x: Class) -> Option<Class> {
        self.convert(x, self.dtype(x).max(DType::F32))
    }

    /// Two floats in one type that holds both.
    pub fn unify(&mut self, [x, y]: [Class; 2]) -> Option<[Class; 2]> {
        let dtype = wide_enough(self.dtype(x), self.dtype(y));
        Some([self.convert(x, dtype)?, self.convert(y, dtype)?])
    }
}

/// The type of a new intermediate where the program has one of this type. In `f16` it might overflow or underflow.
pub(super) fn carrier(written: DType) -> DType {
    if written == DType::F16 { DType::F32 } else { written }
}
