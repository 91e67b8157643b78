//! Cuts folded axes into stretches, for the first launch of a split.

use fusewright_graph::{CompareOp, DType, Reducer, Scalar, ScalarOp};
use smallvec::smallvec;

use super::{Access, Binding, Body, Draft, Node, Value};
use crate::affine::Affine;
use crate::axis::Hull;
use crate::{Axis, AxisSet};

impl Body {
    /// A draft with no stores, in which each axis ranges over one stretch of what it did, and the new axes that number
    /// the stretches.
    pub(super) fn stretched(&self, cuts: &[(Axis, usize)]) -> Option<(Draft, AxisSet)> {
        let mut draft = Draft::of(self);
        draft.stores.clear();
        let cuts: Vec<_> =
            cuts.iter().map(|&(axis, parts)| Cut::new(&mut draft, axis, parts)).collect::<Option<_>>()?;
        let move_inside = |index: &mut Affine| cuts.iter().for_each(|cut| cut.substitute(index, &cut.inside()));

        for def in &mut draft.axes[..self.axes.len()] {
            if let Some(hull) = &mut def.hull {
                hull.indices.iter_mut().for_each(move_inside);
                def.bases |= cuts.iter().filter(|cut| def.bases.contains(cut.axis)).map(|cut| cut.stretch).collect();
            }
        }
        for value in self.values() {
            let mut node = self.node(value).clone();
            match &mut node {
                Node::Load(Access { offset: index, .. }) | Node::Index(_, index) => move_inside(index),
                Node::Window { bindings, .. } => bindings.iter_mut().for_each(|it| move_inside(&mut it.index)),
                Node::Fold(fold) => {
                    for index in &mut fold.visible {
                        cuts.iter().for_each(|cut| cut.substitute(index, &cut.position));
                    }
                }
                Node::Constant(..) | Node::Map(..) | Node::RunningMax(..) => {}
            }
            draft.replace(value, node);
        }
        cuts.iter().for_each(|cut| self.clip(&mut draft, cut));
        Some((draft, cuts.iter().map(|cut| cut.stretch).collect()))
    }

    /// Hides from each fold what the last stretch of a cut overhangs.
    fn clip(&self, draft: &mut Draft, cut: &Cut) {
        let Cut { axis, ref position, clipped: Some(clipped), .. } = *cut else { return };
        // A block language cannot read a fold's result through a window. So the window lies around what such a fold
        // reads, as around an attention's keys, and what follows from it is computed over the whole stretch.
        let is_folded = |it| matches!(self.node(it), Node::Fold(_) | Node::RunningMax(..));
        let mut spans = self.downstream_of(|it| is_folded(it) && self.facts(it).axes.contains(axis));
        let is_indexed = |it| matches!(self.node(it), Node::Load(_) | Node::Window { .. });
        if self.values().any(|it| spans[it.0] && is_indexed(it) && self.facts(it).loops.contains(axis)) {
            spans.fill(false);
        }
        for value in self.values() {
            let mut node = draft.node(value).expect("each of the body's values is a node").clone();
            let (over, reducer) = match &node {
                Node::Fold(fold) => (fold.axes, fold.reducer()),
                Node::RunningMax(over, _) => (*over, Reducer::Max),
                _ => (AxisSet::EMPTY, Reducer::Sum),
            };
            if !over.contains(axis) && !spans[value.0] {
                continue;
            }
            node.for_operands(|operand| {
                let (dtype, is_term) = (self.facts(*operand).dtype, over.contains(axis));
                let is_clipped = self.facts(*operand).axes.contains(axis) && !spans[operand.0];
                if matches!(self.node(*operand), Node::RunningMax(..)) || !is_term && !is_clipped {
                    return;
                }
                let fill = if is_term { reducer.identity(dtype) } else { Scalar::ZERO };
                let fill = draft.push(Node::Constant(dtype, fill));
                *operand = if spans[operand.0] {
                    let is_inside = draft.is_below(position, self.extent(axis));
                    draft.map(ScalarOp::Select, &[is_inside, *operand, fill])
                } else {
                    let binding = Binding { axes: smallvec![clipped], index: position.clone() };
                    draft.push(Node::Window { source: *operand, bindings: vec![binding], fill: Some(fill) })
                };
            });
            draft.replace(value, node);
        }
    }
}

/// An axis that has been cut into stretches.
struct Cut {
    axis: Axis,
    /// The axis that numbers them.
    stretch: Axis,
    /// The position along the whole axis.
    position: Affine,
    /// Where the last stretch overhangs, the derived axis by which a window clips it.
    clipped: Option<Axis>,
}

impl Cut {
    fn new(draft: &mut Draft, axis: Axis, parts: usize) -> Option<Self> {
        let extent = draft.axes[axis.index()].extent;
        let (stretch, length) = (draft.axis(parts)?, extent.div_ceil(parts));
        let position = Affine::from(stretch) * length as i64 + &axis.into();
        draft.axes[axis.index()].extent = length;
        let hull = Hull { indices: vec![position.clone()], divisor: 1 };
        let clipped = if extent.is_multiple_of(parts) { None } else { Some(draft.derived_axis(extent, hull)?) };
        Some(Self { axis, stretch, position, clipped })
    }

    /// The position, where it lies within the whole axis.
    fn inside(&self) -> Affine {
        self.clipped.map_or_else(|| self.position.clone(), Affine::from)
    }

    fn substitute(&self, index: &mut Affine, by: &Affine) {
        *index = (by.clone() - &self.axis.into()) * index.coefficient(self.axis) + &*index;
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
