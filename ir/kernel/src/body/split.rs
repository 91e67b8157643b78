//! Splits a fold over two launches, to give a chip more blocks of work than the results have tiles.
//!
//! Both launches are ordinary bodies, so nothing downstream knows about splits.

use fusewright_graph::{BinaryOp, CompareOp, DType, Dims, Reducer, Scalar, ScalarOp, TensorType, UnaryOp};
use itertools::Itertools;

use super::{Access, Body, Buffer, BufferKind, Draft, Facts, Fold, Node, Store, Term, Value, Write};
use crate::affine::Affine;
use crate::{Axis, AxisSet};

impl Body {
    /// Two bodies: the first stores a partial result for each of `parts` stretches of `axis`, at the accumulator's
    /// width; the second combines them and does the rest.
    ///
    /// Both keep this body's axes and buffers, and add theirs after. The last stretch may be short, but not empty.
    /// There is no split unless the folds over `axis` are independent, and their results are plain tensors.
    pub fn split(&self, axis: Axis, parts: usize) -> Option<[Self; 2]> {
        self.split_over(&[(axis, parts)])
    }

    /// As [`split`](Self::split), with a part for each choice of one stretch along each of several axes. A fold over
    /// one of the axes must be over them all, and only one axis may be cut unevenly.
    pub fn split_over(&self, cuts: &[(Axis, usize)]) -> Option<[Self; 2]> {
        let axes: AxisSet = cuts.iter().map(|&(axis, _)| axis).collect();
        let waits = self.downstream_of(|value| matches!(self.node(value), Node::Fold(fold) if fold.axes.meets(axes)));
        let folds = self.folds().filter(|(_, fold)| fold.axes.meets(axes)).collect_vec();
        let separable = |&(value, fold): &(Value, &Fold)| {
            let facts = self.facts(value);
            let plain = facts.loops == facts.axes && !facts.axes.iter().any(|axis| self.is_derived(axis));
            plain && axes.is_subset(fold.axes) && !facts.operands.iter().any(|operand| waits[operand.0])
        };
        let fills_each = |&(axis, parts): &(Axis, usize)| {
            parts > 1 && self.extent(axis).div_ceil(parts) * (parts - 1) < self.extent(axis)
        };
        let uneven = cuts.iter().filter(|&&(axis, parts)| !self.extent(axis).is_multiple_of(parts));
        let can_cut = axes.len() == cuts.len() && cuts.iter().all(fills_each) && uneven.count() <= 1;
        if !can_cut || folds.is_empty() || !folds.iter().all(separable) {
            return None;
        }
        let mut second = Draft::of(self);
        let part = second.axis(cuts.iter().try_fold(1_usize, |count, &(_, parts)| count.checked_mul(parts))?)?;
        let (first, stretches) = self.stretched(&cuts.iter().copied().sorted().collect_vec())?;
        let mut halves = Halves { first, second, stretches, part, maxima: Vec::new() };
        for (value, fold) in folds {
            let mut partial = halves.hand_over(value, self.facts(value).axes, self.facts(value).dtype);
            if let Some(running) = fold.rescaled_by {
                partial = halves.rescaled(partial, value, self.facts(running))?;
            }
            let combined = Fold::new(part.into(), Term::Reduce(fold.reducer(), partial), fold.dtype);
            halves.second.replace(value, Node::Fold(combined));
        }
        halves.second.buffers.clone_from(&halves.first.buffers);
        Some([halves.first.finish(), halves.second.finish()])
    }

    /// The axes that number the stretches, if the body is the first of a split. They step from one part's results to
    /// another's, and follow the other parallel axes.
    #[doc(hidden)]
    pub fn part_axes(&self) -> AxisSet {
        let mut stored = self.stores.iter().map(|store| (&store.access.offset, &self.buffers[store.access.buffer]));
        let Some((offset, buffer)) = stored.find(|(_, buffer)| buffer.kind == BufferKind::Partial) else {
            return AxisSet::EMPTY;
        };
        let part = buffer.ty.shape[1..].iter().product::<usize>() as i64;
        offset.terms().iter().filter(|&&(_, step)| step >= part).map(|&(axis, _)| axis).collect()
    }
}

struct Halves {
    first: Draft,
    second: Draft,
    /// The axes that number the parts in the first body.
    stretches: AxisSet,
    /// The one that does in the second.
    part: Axis,
    /// The maxima handed over so far, with their loads.
    maxima: Vec<(Fold, Value)>,
}

impl Halves {
    /// Stores a value of the first body for each part, and returns its load in the second.
    fn hand_over(&mut self, value: Value, axes: AxisSet, dtype: DType) -> Value {
        let shape = |draft: &Draft, outer: AxisSet| -> Dims {
            outer.iter().chain(axes.iter()).map(|axis| draft.axes[axis.index()].extent).collect()
        };
        let access = |draft: &Draft, outer: AxisSet| {
            let index = outer.iter().chain(axes.iter()).map(Affine::from).collect_vec();
            Access::new(self.first.buffers.len(), Affine::flatten(&index, &shape(draft, outer)))
        };
        let (stored, loaded) = (access(&self.first, self.stretches), access(&self.second, self.part.into()));
        let ty = TensorType { dtype, shape: shape(&self.second, self.part.into()) };
        self.first.buffers.push(Buffer::new(ty, BufferKind::Partial));
        self.first.stores.push(Store { access: stored, value, axes: axes | self.stretches, write: Write::Plain });
        self.second.push(Node::Load(loaded))
    }

    /// An online sum's partial result, moved from its own part's maximum to the maximum of all parts.
    fn rescaled(&mut self, partial: Value, sum: Value, running: &Facts) -> Option<Value> {
        let Node::Fold(fold) = self.first.node(sum)?.clone() else { return None };
        let &Node::RunningMax(over, logit) = self.first.node(fold.rescaled_by?)? else { return None };
        let Facts { axes, dtype, .. } = *running;
        let maximum = Fold { visible: fold.visible, ..Fold::new(over, Term::Reduce(Reducer::Max, logit), dtype) };
        let own = match self.maxima.iter().find(|(known, _)| *known == maximum) {
            Some(&(_, own)) => own,
            None => {
                let stored = self.first.push(Node::Fold(maximum.clone()));
                let own = self.hand_over(stored, axes, dtype);
                self.maxima.push((maximum, own));
                own
            }
        };
        let second = &mut self.second;
        let own = second.convert(own, fold.dtype);
        let overall = second.push(Node::Fold(Fold::new(self.part.into(), Term::Reduce(Reducer::Max, own), fold.dtype)));
        let mut shift = second.binary(BinaryOp::Sub, own, overall);
        if fold.rate != Scalar::float(1.0) {
            let rate = second.push(Node::Constant(fold.dtype, fold.rate));
            shift = second.binary(BinaryOp::Mul, shift, rate);
        }
        let scale = second.map(ScalarOp::Unary(UnaryOp::Exp), &[shift]);
        // A part that is wholly masked holds NaN, and must count as nothing beside one that is not.
        let [lowest, zero] =
            [f64::NEG_INFINITY, 0.0].map(|x| second.push(Node::Constant(fold.dtype, Scalar::float(x))));
        let masked = second.map(ScalarOp::Compare(CompareOp::Eq), &[own, lowest]);
        let guarded = second.map(ScalarOp::Select, &[masked, zero, partial]);
        Some(second.binary(BinaryOp::Mul, guarded, scale))
    }
}
