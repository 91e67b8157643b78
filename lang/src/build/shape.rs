//! Operations that move elements and compute nothing.

use fusewright_graph::{Dims, Id, Op, Padding, SliceRange, TensorType};
use smallvec::SmallVec;

use super::Builder;
use crate::diagnostic::ensure;
use crate::{Diagnostic, Result};

impl Builder {
    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Result<Id> {
        if self.ty(x).shape[..] == *shape { Ok(x) } else { self.push(Op::Reshape(shape.into()), &[x]) }
    }

    /// Reshapes to extents of which one may be -1, for whatever is left.
    pub fn reshape_inferring(&mut self, x: Id, extents: &[i64]) -> Result<Id> {
        let (ty, unknown) = (self.ty(x), extents.iter().filter(|&&extent| extent < 0).count());
        let is_shape = unknown <= 1 && extents.iter().all(|&extent| extent >= -1);
        ensure!(is_shape, "{extents:?} is not a shape: only one extent may be negative, and it must be -1");
        let known = extents.iter().fold(1_usize, |product, extent| product.saturating_mul(extent.unsigned_abs() as _));
        let divides = known > 0 && ty.elements().is_multiple_of(known);
        ensure!(unknown == 0 || divides, "cannot reshape {ty}, of {} elements, to {extents:?}", ty.elements());
        let resolve = |&extent| usize::try_from(extent).unwrap_or_else(|_| ty.elements() / known);
        let shape: Dims = extents.iter().map(resolve).collect();
        self.reshape(x, &shape)
    }

    pub fn transpose(&mut self, x: Id, order: &[usize]) -> Result<Id> {
        if order.iter().copied().eq(0..self.rank(x)) { Ok(x) } else { self.push(Op::Transpose(order.into()), &[x]) }
    }

    /// Stretches `x` to a shape, matching their last axes.
    pub fn broadcast_to(&mut self, x: Id, shape: &[usize]) -> Result<Id> {
        let ty = self.ty(x);
        if ty.shape[..] == *shape {
            return Ok(x);
        }
        let stretches = broadcast_shapes(&ty.shape, shape).is_ok_and(|common| common[..] == *shape);
        ensure!(stretches, "cannot broadcast {ty} to {}", TensorType::new(ty.dtype, shape));
        let axes = (shape.len() - ty.rank()..shape.len()).collect();
        self.push(Op::Broadcast { shape: shape.into(), axes }, &[x])
    }

    /// Stretches every operand to the one shape that they all stretch to.
    pub fn broadcast_together(&mut self, operands: &[Id]) -> Result<SmallVec<[Id; 3]>> {
        let mut shape = Dims::new();
        for (position, &operand) in operands.iter().enumerate() {
            let ty = self.ty(operand);
            shape = broadcast_shapes(&shape, &ty.shape).map_err(|(left, right)| {
                let mut earlier = operands[..position].iter().map(|&other| self.ty(other));
                let other = earlier.find(|other| broadcast_shapes(&other.shape, &ty.shape).is_err()).unwrap_or(ty);
                Diagnostic::new(format!("cannot broadcast {other} and {ty} together"))
                    .note(format!("matched from the last axis, {left} meets {right}, and neither is 1"))
            })?;
        }
        operands.iter().map(|&operand| self.broadcast_to(operand, &shape)).collect()
    }

    pub fn slice(&mut self, x: Id, ranges: Vec<SliceRange>) -> Result<Id> {
        let is_whole = self.ty(x).shape.iter().map(|&extent| SliceRange::whole(extent)).eq(ranges.iter().copied());
        if is_whole { Ok(x) } else { self.push(Op::Slice(ranges), &[x]) }
    }

    pub fn reverse(&mut self, x: Id, axes: &[usize]) -> Result<Id> {
        if axes.is_empty() { Ok(x) } else { self.push(Op::Reverse(axes.into()), &[x]) }
    }

    pub fn pad(&mut self, x: Id, fill: Id, padding: Vec<Padding>) -> Result<Id> {
        let is_none = padding.len() == self.rank(x) && padding.iter().all(|&axis| axis == Padding::default());
        if is_none { Ok(x) } else { self.push(Op::Pad(padding), &[x, fill]) }
    }

    pub fn concatenate(&mut self, parts: &[Id], axis: usize) -> Result<Id> {
        parts.windows(2).try_for_each(|pair| self.check_same_dtype(pair[0], pair[1]))?;
        if let [only] = *parts { Ok(only) } else { self.push(Op::Concatenate(axis), parts) }
    }
}

/// The shape that both stretch to, or else two extents that conflict.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Dims, (usize, usize)> {
    let rank = a.len().max(b.len());
    let extent = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let common = |axis| match (extent(a, axis), extent(b, axis)) {
        (1, extent) | (extent, 1) => Ok(extent),
        (left, right) if left == right => Ok(left),
        conflict => Err(conflict),
    };
    (0..rank).map(common).collect()
}
