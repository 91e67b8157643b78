//! Moves a positive scale from a softmax's scores into its exponential, which multiplies by `log2(e)` anyway.
//!
//! Before: `exp(x - max(x))` for `x = where(mask, k * s, fill)`.
//! After: `exp(k * (u - max(u)))` for `u = where(mask, s, fill / k)`.
//!
//! A fill that `1 / k` would take out of range keeps the scale where it is. Roundings move, so this needs relaxed numerics.

use std::ops::RangeInclusive;

use fusewright_graph::{BinaryOp, DType, Reducer, Scalar, ScalarOp, UnaryOp};

use super::{Body, Draft, Fold, Node, Term, Value};

/// Under these scales, a difference of unscaled scores overflows only where its exponential is 0.
const SCALES: RangeInclusive<f64> = 1e-9..=1e9;

/// The largest scale that may multiply a score before the maximum is subtracted. No finite score then overflows.
const LARGEST_DISTRIBUTED: f64 = 1.0;

/// An exponential of `f32`, as `exp(scale * (operand - maximum))`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exponent {
    /// The node that applies the scale, unless that is 1.
    pub scaling: Option<Value>,
    /// A constant.
    pub scale: f64,
    /// What is scaled.
    pub operand: Value,
    /// The operand's running maximum, if one multiply-add may apply both it and the scale. That rounds the scaled
    /// maximum, so the operand must be a product's result, which is no more exact, and the rounding must cancel.
    pub maximum: Option<Value>,
}

impl Body {
    /// The body with the least arithmetic on each element that relaxed numerics allow a GPU.
    #[doc(hidden)]
    pub fn lightened(&self) -> Self {
        self.widened().with_scales_in_exponents()
    }

    /// The parts of a value, if it is an exponential of `f32` with a scale or a running maximum to take in.
    #[doc(hidden)]
    pub fn exponent(&self, value: Value) -> Option<Exponent> {
        let argument = self.exponentiated(value)?;
        let scaled = self.scaled(argument).filter(|(_, scale)| SCALES.contains(&scale.abs()));
        let (mut operand, scale) = scaled.unwrap_or((argument, 1.0));
        let mut maximum = None;
        if let Some([score, shift]) = self.shifted(operand)
            && matches!(self.node(shift), Node::RunningMax(..))
            && (0.0..=LARGEST_DISTRIBUTED).contains(&scale)
            && self.products_behind(score)
            && self.weighs_a_product(shift)
        {
            (operand, maximum) = (score, Some(shift));
        }
        let scaling = scaled.map(|_| argument);
        (scaling.is_some() || maximum.is_some()).then_some(Exponent { scaling, scale, operand, maximum })
    }

    /// What a value is the maximum of, so far or in all.
    pub(super) fn maximised(&self, value: Value) -> Option<Value> {
        match *self.node(value) {
            Node::RunningMax(_, x) | Node::Fold(Fold { term: Term::Reduce(Reducer::Max, x), .. }) => Some(x),
            _ => None,
        }
    }

    /// The value of a constant float.
    pub(super) fn literal(&self, value: Value) -> Option<f64> {
        match *self.node(value) {
            Node::Constant(dtype, constant) if dtype.is_float() => Some(constant.as_float()),
            _ => None,
        }
    }

    fn with_scales_in_exponents(&self) -> Self {
        let mut draft = Draft::of(self);
        for difference in self.values().filter_map(|value| self.exponentiated(value)) {
            let Some([score, maximum]) = self.shifted(difference) else { continue };
            let is_running = matches!(self.node(maximum), Node::RunningMax(..));
            if self.readers(difference) > 1 || !is_running && self.readers(maximum) > 1 {
                continue;
            }
            let Some((unscaled, scale)) = self.unscaled(score, &mut draft) else { continue };
            let mut node = self.node(maximum).clone();
            node.for_operands(|operand| *operand = unscaled);
            draft.replace(maximum, node);
            for (sum, fold) in self.folds().filter(|(_, fold)| fold.rescaled_by == Some(maximum)) {
                draft.replace(sum, Node::Fold(Fold { rate: Scalar::from_f64(scale, DType::F32), ..fold.clone() }));
            }
            let (shifted, scale) = (draft.binary(BinaryOp::Sub, unscaled, maximum), draft.single(scale));
            let scaled = draft.binary(BinaryOp::Mul, shifted, scale);
            draft.define(difference, scaled);
        }
        draft.finish()
    }

    /// A value as another times a positive scale, which may lie under masks.
    fn unscaled(&self, value: Value, draft: &mut Draft) -> Option<(Value, f64)> {
        if let Some((operand, scale)) = self.scaled(value).filter(|(_, scale)| SCALES.contains(scale)) {
            let further = self.unscaled(operand, draft).map(|(inner, own)| (inner, own * scale));
            return further.filter(|(_, both)| SCALES.contains(both)).or(Some((operand, scale)));
        }
        let Node::Map(ScalarOp::Select, x) = self.node(value) else { return None };
        let (side, fill) = [1, 2].into_iter().find_map(|side| Some((side, self.literal(x[side])?)))?;
        let (shown, scale) = self.unscaled(x[3 - side], draft)?;
        let mut operands = [x[0], shown, shown];
        operands[side] = draft.single(fill / scale);
        let fits = ((fill / scale) as f32).is_finite() || fill.is_infinite();
        fits.then(|| (draft.map(ScalarOp::Select, &operands), scale))
    }

    fn exponentiated(&self, value: Value) -> Option<Value> {
        match self.node(value) {
            Node::Map(ScalarOp::Unary(UnaryOp::Exp), x) if self.facts(value).dtype == DType::F32 => Some(x[0]),
            _ => None,
        }
    }

    /// A value as another times a constant.
    fn scaled(&self, value: Value) -> Option<(Value, f64)> {
        match self.node(value) {
            Node::Map(ScalarOp::Unary(UnaryOp::Neg), x) => Some((x[0], -1.0)),
            Node::Map(ScalarOp::Binary(BinaryOp::Mul), x) => {
                [0, 1].into_iter().find_map(|side| Some((x[side], self.literal(x[1 - side])?)))
            }
            _ => None,
        }
    }

    /// A value as another and the maximum of that, if it is their difference.
    fn shifted(&self, value: Value) -> Option<[Value; 2]> {
        let Node::Map(ScalarOp::Binary(BinaryOp::Sub), x) = self.node(value) else { return None };
        (self.maximised(x[1]) == Some(x[0])).then(|| [x[0], x[1]])
    }

    /// Whether the exponentials under a running maximum are a quotient's numerator too, as in attention, so that a
    /// factor common to them cancels. A softmax that is stored makes its numerators in a second pass, without it.
    fn weighs_a_product(&self, running: Value) -> bool {
        let mut sums = self.folds().map(|(_, fold)| fold).filter(|fold| fold.rescaled_by == Some(running));
        sums.any(|sum| matches!(sum.term, Term::Product { .. }) && !sum.axes.meets(self.parallel_axes()))
    }

    /// Whether a value is computed from a product's results, element by element.
    fn products_behind(&self, value: Value) -> bool {
        let reached = self.upstream_of([value], |node| matches!(node, Node::Map(..)));
        self.folds().any(|(product, fold)| reached[product.0] && matches!(fold.term, Term::Product { .. }))
    }
}
