//! Spares the pass that takes the maximum of values from which their maximum was already subtracted.
//!
//! Before: `max_k(x(k) - m)`, where `m` is at least `max_k x(k)`. After: `max_k x(k) - m`.
//!
//! It is exact, since rounding keeps the order. For another `m` it is not: `-inf - m` may be the only NaN.

use fusewright_graph::{BinaryOp, Reducer, ScalarOp};

use super::{Body, Draft, Fold, Node, Term, Value};

/// Bounds the walk through a shift, which follows a DAG as a tree.
const DEPTH: usize = 4;

impl Body {
    /// The body without such passes, if it has any.
    pub(super) fn with_maxima_reused(&self) -> Option<Self> {
        let mut draft = None;
        for (value, fold) in self.folds() {
            let Term::Reduce(Reducer::Max, term) = fold.term else { continue };
            let difference = self.widened_from(term).unwrap_or(term);
            let Node::Map(ScalarOp::Binary(BinaryOp::Sub), x) = self.node(difference) else { continue };
            let earlier = Fold::new(fold.axes, Term::Reduce(Reducer::Max, x[0]), self.facts(x[0]).dtype);
            if fold.dtype.is_float()
                && !self.facts(x[1]).loops.meets(fold.axes)
                && let Some(maximum) = self.bounding(x[1], &earlier, DEPTH)
            {
                let draft = draft.get_or_insert_with(|| Draft::of(self));
                let shifted = draft.binary(BinaryOp::Sub, maximum, x[1]);
                let shifted = draft.convert(shifted, fold.dtype);
                draft.define(value, shifted);
            }
        }
        draft.map(Draft::finish)
    }

    /// The float that a value is a wider copy of.
    pub(super) fn widened_from(&self, value: Value) -> Option<Value> {
        let Node::Map(ScalarOp::Convert(to), x) = self.node(value) else { return None };
        let from = self.facts(x[0]).dtype;
        (from.is_float() && to.is_float() && (16..to.bits()).contains(&from.bits())).then_some(x[0])
    }

    /// The value of `fold`, if `shift` is that or the greater of it and something else.
    fn bounding(&self, shift: Value, fold: &Fold, depth: usize) -> Option<Value> {
        match self.node(shift) {
            Node::Fold(own) => (own == fold).then_some(shift),
            Node::Map(ScalarOp::Binary(BinaryOp::Max), x) => {
                x.iter().find_map(|&side| self.bounding(side, fold, depth.checked_sub(1)?))
            }
            _ => None,
        }
    }
}
