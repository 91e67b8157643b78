//! Splits a folded axis over two launches, to give a chip more blocks of work than the results have tiles.
//!
//! Both launches are ordinary bodies, so nothing downstream knows about splits.

use fusewright_graph::{BinaryOp, CompareOp, DType, Dims, Reducer, Scalar, ScalarOp, TensorType, UnaryOp};
use itertools::Itertools;
use smallvec::smallvec;

use super::{Access, Binding, Body, Buffer, BufferKind, Draft, Facts, Fold, Node, Store, Term, Value, Write};
use crate::affine::Affine;
use crate::axis::Hull;
use crate::{Axis, AxisSet};

impl Body {
    /// Two bodies: the first stores a partial result for each of `parts` stretches of `axis`, at the accumulator's
    /// width; the second combines them and does the rest.
    ///
    /// Both keep this body's axes and buffers, and add theirs after. The last stretch may be short, but not empty.
    /// There is no split unless the folds over `axis` are independent, and their results are plain tensors.
    pub fn split(&self, axis: Axis, parts: usize) -> Option<[Self; 2]> {
        let over_axis = |value| matches!(self.node(value), Node::Fold(fold) if fold.axes.contains(axis));
        let waits = self.downstream_of(over_axis);
        let folds = self.folds().filter(|(_, fold)| fold.axes.contains(axis)).collect_vec();
        let separable = |&(value, _): &(Value, &Fold)| {
            let facts = self.facts(value);
            let plain = facts.loops == facts.axes && !facts.axes.iter().any(|axis| self.is_derived(axis));
            plain && !facts.operands.iter().any(|operand| waits[operand.0])
        };
        let fills_each = parts > 1 && self.extent(axis).div_ceil(parts) * (parts - 1) < self.extent(axis);
        if !fills_each || folds.is_empty() || !folds.iter().all(separable) {
            return None;
        }
        let mut second = Draft::of(self);
        let part = second.axis(parts)?;
        let first = self.stretched(axis, parts)?;
        let mut halves = Halves { first, second, part, maxima: Vec::new() };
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

    /// A draft with no stores, in which `axis` ranges over one stretch of what it did, and a new axis numbers them.
    fn stretched(&self, axis: Axis, parts: usize) -> Option<Draft> {
        let (mut draft, extent) = (Draft::of(self), self.extent(axis));
        let (part, length) = (draft.axis(parts)?, extent.div_ceil(parts));
        let position = Affine::from(part) * length as i64 + &axis.into();
        draft.stores.clear();
        draft.axes[axis.index()].extent = length;
        // Where the last stretch overhangs, a window clips it.
        let hull = Hull { indices: vec![position.clone()], divisor: 1 };
        let clipped = if extent.is_multiple_of(parts) { None } else { Some(draft.derived_axis(extent, hull)?) };
        let substitute =
            |index: &mut Affine, by: &Affine| *index = (by.clone() - &axis.into()) * index.coefficient(axis) + &*index;
        let inside = clipped.map_or(position.clone(), Affine::from);

        for def in &mut draft.axes[..self.axes.len()] {
            if let Some(hull) = &mut def.hull {
                hull.indices.iter_mut().for_each(|index| substitute(index, &inside));
                def.bases |= def.bases.contains(axis).then_some(part).into_iter().collect();
            }
        }
        // A block language cannot read a fold's result through a window. So the window lies around what such a fold
        // reads, as around an attention's keys, and what follows from it is computed over the whole stretch.
        let is_folded = |it| matches!(self.node(it), Node::Fold(_) | Node::RunningMax(..));
        let mut spans = self.downstream_of(|it| is_folded(it) && self.facts(it).axes.contains(axis));
        let is_indexed = |it| matches!(self.node(it), Node::Load(_) | Node::Window { .. });
        if self.values().any(|it| spans[it.0] && is_indexed(it) && self.facts(it).loops.contains(axis)) {
            spans.fill(false);
        }
        for value in self.values() {
            let mut node = self.node(value).clone();
            match &mut node {
                Node::Load(Access { offset: index, .. }) | Node::Index(_, index) => substitute(index, &inside),
                Node::Window { bindings, .. } => bindings.iter_mut().for_each(|it| substitute(&mut it.index, &inside)),
                Node::Fold(fold) => fold.visible.iter_mut().for_each(|index| substitute(index, &position)),
                Node::Constant(..) | Node::Map(..) | Node::RunningMax(..) => {}
            }
            let (over, reducer) = match &node {
                Node::Fold(fold) => (fold.axes, fold.reducer()),
                Node::RunningMax(over, _) => (*over, Reducer::Max),
                _ => (AxisSet::EMPTY, Reducer::Sum),
            };
            if let Some(clipped) = clipped.filter(|_| over.contains(axis) || spans[value.0]) {
                node.for_operands(|operand| {
                    let (dtype, is_term) = (self.facts(*operand).dtype, over.contains(axis));
                    let is_clipped = self.facts(*operand).axes.contains(axis) && !spans[operand.0];
                    if matches!(self.node(*operand), Node::RunningMax(..)) || !is_term && !is_clipped {
                        return;
                    }
                    let fill = if is_term { reducer.identity(dtype) } else { Scalar::ZERO };
                    let fill = draft.push(Node::Constant(dtype, fill));
                    *operand = if spans[operand.0] {
                        let is_inside = draft.is_below(&position, extent);
                        draft.map(ScalarOp::Select, &[is_inside, *operand, fill])
                    } else {
                        let binding = Binding { axes: smallvec![clipped], index: position.clone() };
                        draft.push(Node::Window { source: *operand, bindings: vec![binding], fill: Some(fill) })
                    };
                });
            }
            draft.replace(value, node);
        }
        Some(draft)
    }
}

impl Draft {
    /// Whether an index, which is under twice a bound, is below that bound.
    fn is_below(&mut self, index: &Affine, bound: usize) -> Value {
        let dtype = if bound < 1 << 30 { DType::I32 } else { DType::I64 };
        let operands = [Node::Index(dtype, index.clone()), Node::Constant(dtype, Scalar::int(bound as i64))];
        let operands = operands.map(|node| self.push(node));
        self.map(ScalarOp::Compare(CompareOp::Lt), &operands)
    }
}

struct Halves {
    first: Draft,
    second: Draft,
    part: Axis,
    /// The maxima handed over so far, with their loads.
    maxima: Vec<(Fold, Value)>,
}

impl Halves {
    /// Stores a value of the first body for each part, and returns its load in the second.
    fn hand_over(&mut self, value: Value, axes: AxisSet, dtype: DType) -> Value {
        let order = std::iter::once(self.part).chain(axes.iter()).collect_vec();
        let shape: Dims = order.iter().map(|axis| self.second.axes[axis.index()].extent).collect();
        let offset = Affine::flatten(&order.into_iter().map(Affine::from).collect_vec(), &shape);
        let access = Access::new(self.first.buffers.len(), offset);
        self.first.buffers.push(Buffer::new(TensorType { dtype, shape }, BufferKind::Partial));
        let axes = axes | self.part.into();
        self.first.stores.push(Store { access: access.clone(), value, axes, write: Write::Plain });
        self.second.push(Node::Load(access))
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
