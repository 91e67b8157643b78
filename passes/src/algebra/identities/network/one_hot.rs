//! A sum over an index that a one-hot factor fixes is a gather from the other factor that has the index.

use fusewright_graph::{BinaryOp, CompareOp, DType, Dims, Op, Scalar, ScalarOp, TensorType};
use itertools::Itertools;

use super::{Factor, Network};
use crate::algebra::egraph::{Class, EGraph};
use crate::algebra::identities::along::moving;
use crate::algebra::identities::selections::first_along;
use crate::algebra::place::Place;
use crate::algebra::whole::Whole;

/// The most broadcasts and reshapes between an iota and its comparison.
const REACH: usize = 4;

/// For `positions == iota`: the axis that the iota counts along, and the positions.
pub(super) fn hot_axis(g: &EGraph, x: Class) -> Option<(usize, Class)> {
    let node = g.first(x).filter(|node| *node.op() == Op::Map(ScalarOp::Compare(CompareOp::Eq)))?;
    (0..2).rev().find_map(|side| Some((counted_axis(g, node.operands[side], REACH)?, node.operands[1 - side])))
}

impl Network {
    /// Replaces one one-hot factor, and the factor that it picks from, by what it picks.
    pub fn gather_one_hot(&mut self, whole: &mut Whole) -> Option<()> {
        let (position, (axis, positions)) =
            self.factors.iter().enumerate().find_map(|(at, it)| Some((at, hot_axis(&whole.egraph, it.value)?)))?;
        let (hot, shape) = (self.factors.remove(position), whole.egraph.shape(positions));
        let place = Place::of(&shape, axis);
        whole.repeats.of(&whole.egraph, positions).into_iter().find(|it| it.contains(place))?;
        let mut axes = self.indices.regrouped(&hot.indices, &shape)?;
        let index = *axes.remove(axis).iter().exactly_one().ok()?;
        let has_index = |factor: &Factor| self.indices.plain(&factor.indices).contains(&index);
        let table = self.factors.iter().positions(has_index).exactly_one().ok()?;
        self.summed = self.indices.plain(&self.summed);
        self.summed.remove(self.summed.iter().position(|&it| it == index)?);

        let (value, g) = (first_along(whole, positions, &[place])?, &mut whole.egraph);
        let positions = self.indices.laid_out(g, &Factor { value, indices: axes.concat() })?;
        let Factor { mut value, mut indices } = self.indices.laid_out(g, &self.factors[table])?;
        // A weight can be turned at load, so that each pick is one run of memory.
        if let Some(axis) = indices.iter().position(|&it| it == index).filter(|_| g.facts(value).replaces_weights()) {
            value = g.transpose(value, moving(indices.len(), axis, 0))?;
            indices[..=axis].rotate_right(1);
        }
        let (ty, mut sizes) = (g.ty(positions.value).clone(), g.shape(value));
        // Along an index that both have, each position picks from its own row.
        let (mut gathered, mut operands) = (Dims::new(), vec![value]);
        for (axis, own) in indices.iter().enumerate() {
            let shared = positions.indices.iter().position(|it| it == own);
            operands.push(match shared {
                Some(axis) => {
                    g.add(Op::Iota { ty: ty.with_dtype(DType::I32), axis }, &[]).filter(|_| ty.shape[axis] < 1 << 31)?
                }
                None if *own == index => positions.value,
                None => continue,
            });
            gathered.push(axis);
            sizes[axis] = 1;
        }
        let rest = indices.iter().enumerate().filter(|(axis, _)| !gathered.contains(axis)).map(|(_, &it)| it);
        let indices = positions.indices.iter().copied().chain(rest).collect_vec();
        let picked = g.add(Op::Gather { axes: gathered, sizes }, &operands)?;
        let picked = g.reshape(picked, &self.indices.extents(&indices))?;
        self.factors[table] = Factor { value: zero_outside(g, picked, positions.value, shape[axis])?, indices };
        Some(())
    }
}

/// The axis along which a value counts from 0, in a type that holds every count.
fn counted_axis(g: &EGraph, x: Class, reach: usize) -> Option<usize> {
    let node = g.first(x)?;
    let holds = |axis: &usize| {
        let (ty, last) = (g.ty(x), g.ty(x).shape[*axis] as i64 - 1);
        ty.dtype.is_integer() && last > 0 && Scalar::from_i64(last, ty.dtype).to_position(ty.dtype) == last
    };
    let axis = match node.op() {
        Op::Iota { axis, .. } => Some(*axis),
        Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Map(ScalarOp::Convert(_)) => {
            let (own, types) = (counted_axis(g, node.operands[0], reach.checked_sub(1)?)?, g.operand_types(&node));
            (0..g.ty(x).rank()).find(|&axis| node.op().axis_sources(&types, axis).is_some_and(|it| it[0] == Some(own)))
        }
        _ => None,
    };
    axis.filter(holds)
}

/// What was picked, or 0 where the position, whose axes come first, is not within an extent. A gather clamps it.
fn zero_outside(g: &mut EGraph, picked: Class, positions: Class, extent: usize) -> Option<Class> {
    let (ty, result): (TensorType, TensorType) = (g.ty(positions).clone(), g.ty(picked).clone());
    let bound = |g: &mut EGraph, op, bound: i64| {
        let bound = g.splat(&ty, Scalar::from_i64(bound, ty.dtype))?;
        g.add(Op::Map(ScalarOp::Compare(op)), &[positions, bound])
    };
    let (above, below) = (bound(g, CompareOp::Ge, 0)?, bound(g, CompareOp::Le, extent as i64 - 1)?);
    let inside = g.binary(BinaryOp::And, above, below)?;
    let (inside, zero) =
        (g.broadcast(inside, &result.shape, (0..ty.rank()).collect())?, g.splat(&result, Scalar::ZERO)?);
    g.add(Op::Map(ScalarOp::Select), &[inside, picked, zero])
}
