//! Lets a sum share the loop of the maximum that it subtracts.
//!
//! Before: `m = max_k x`, then `sum_k exp(x - m) * g(k) * h`, in a second pass over `k`.
//! After: `h * sum_k exp(x - r) * g(k)`, where `r` is the maximum so far and the sum is rescaled as it grows.
//!
//! A factor `h` that waits for another fold over `k`, as a softmax's divisor does, moves after the loop. So the two
//! products of an attention come to share one. Roundings move, so this needs relaxed numerics; where the row is one
//! tile anyway it only adds arithmetic.

use fusewright_graph::{BinaryOp, DType, Reducer, ScalarOp, UnaryOp};

use super::{Body, Draft, Fold, Node, Term, Value};
use crate::AxisSet;

impl Body {
    /// The body with every sum that can be made online so, if there is one.
    pub fn online(&self) -> Option<Self> {
        let mut draft = None;
        for (value, fold) in self.folds().filter(|(_, fold)| fold.reducer() == Reducer::Sum && fold.dtype.is_float()) {
            if self.folds().any(|(_, other)| other.axes == fold.axes && other.reducer() == Reducer::Max) {
                let draft = draft.get_or_insert_with(|| Draft::of(self));
                if let Some(online) = Factoriser::new(self, fold, draft).rewrite(fold) {
                    draft.define(value, online);
                }
            }
        }
        draft.map(Draft::finish).filter(|body| body != self)
    }

    /// Whether any fold is a maximum. In an online body none is left if only sums needed it.
    pub fn has_maximum(&self) -> bool {
        self.folds().any(|(_, fold)| fold.reducer() == Reducer::Max)
    }
}

/// Splits a term into what stays in the loop and what is applied after it.
struct Factoriser<'a> {
    body: &'a Body,
    draft: &'a mut Draft,
    axes: AxisSet,
    /// By value, whether it waits for a fold over `axes`.
    waits: Vec<bool>,
    /// The accumulator's type. What stays in the loop is no longer normalised, so it is computed in this.
    wide: DType,
    running: Option<Value>,
    /// Whether the exponential, which is at most 1, is multiplied by anything in the loop.
    is_scaled: bool,
    after: Vec<(BinaryOp, Value)>,
}

impl<'a> Factoriser<'a> {
    fn new(body: &'a Body, fold: &Fold, draft: &'a mut Draft) -> Self {
        let waits = body.downstream_of(|node| matches!(node, Node::Fold(other) if other.axes.meets(fold.axes)));
        Self {
            body,
            draft,
            axes: fold.axes,
            waits,
            wide: fold.dtype,
            running: None,
            is_scaled: false,
            after: Vec::new(),
        }
    }

    fn rewrite(mut self, fold: &Fold) -> Option<Value> {
        let mut term = fold.term.clone();
        match &mut term {
            Term::Reduce(_, value) => *value = self.inside(*value)?,
            Term::Product { operands, .. } => *operands = [self.operand(operands[0])?, self.operand(operands[1])?],
        }
        let sum = self.draft.push(Node::Fold(Fold { term, rescaled_by: Some(self.running?), ..fold.clone() }));
        Some(self.after.iter().fold(sum, |sum, &(op, factor)| {
            let factor = self.draft.convert(factor, fold.dtype);
            self.draft.binary(op, sum, factor)
        }))
    }

    /// The part of a product's operand that stays in the loop, in its own type, unless that might now overflow.
    fn operand(&mut self, value: Value) -> Option<Value> {
        if !self.waits[value.0] {
            return Some(value);
        }
        let (kept, dtype) = (self.inside(value)?, self.body.facts(value).dtype);
        (!self.is_scaled || dtype == DType::BF16 || dtype.bits() >= 32).then(|| self.draft.convert(kept, dtype))
    }

    /// The part of `value` that stays in the loop, in the wide type.
    fn inside(&mut self, value: Value) -> Option<Value> {
        if !self.waits[value.0] {
            return Some(self.draft.convert(value, self.wide));
        }
        let Node::Map(op, operands) = self.body.node(value) else { return None };
        let dtype = self.body.facts(operands[0]).dtype;
        match (*op, &operands[..]) {
            // A detour through 8 bits is no mere rounding.
            _ if !dtype.is_float() || dtype.bits() < 16 || dtype.bits() > self.wide.bits() => None,
            (ScalarOp::Binary(op @ (BinaryOp::Mul | BinaryOp::Div)), &[kept, factor]) if self.moves(factor) => {
                self.after.push((op, factor));
                self.inside(kept)
            }
            (ScalarOp::Binary(BinaryOp::Mul), &[factor, kept]) if self.moves(factor) => {
                self.after.push((BinaryOp::Mul, factor));
                self.inside(kept)
            }
            (ScalarOp::Binary(op), &[lhs, rhs]) if op == BinaryOp::Mul || op == BinaryOp::Div && !self.waits[rhs.0] => {
                let (lhs, rhs) = (self.inside(lhs)?, self.inside(rhs)?);
                self.is_scaled = true;
                Some(self.draft.binary(op, lhs, rhs))
            }
            (ScalarOp::Convert(_), &[operand]) => self.inside(operand),
            (ScalarOp::Unary(UnaryOp::Exp), &[exponent]) if self.running.is_none() => {
                let logit = self.shifted_by_own_maximum(exponent)?;
                let running = *self.running.insert(self.draft.push(Node::RunningMax(self.axes, logit)));
                let shifted = self.draft.binary(BinaryOp::Sub, logit, running);
                let weight = self.draft.map(*op, &[shifted]);
                Some(self.draft.convert(weight, self.wide))
            }
            _ => None,
        }
    }

    fn moves(&self, factor: Value) -> bool {
        self.waits[factor.0] && !self.body.facts(factor).loops.meets(self.axes)
    }

    /// `x`, if `exponent` is `x - max_k x`.
    fn shifted_by_own_maximum(&self, exponent: Value) -> Option<Value> {
        let Node::Map(ScalarOp::Binary(BinaryOp::Sub), operands) = self.body.node(exponent) else { return None };
        let (logit, Node::Fold(maximum)) = (operands[0], self.body.node(operands[1])) else { return None };
        let own = maximum.axes == self.axes && maximum.term == Term::Reduce(Reducer::Max, logit);
        (own && !self.waits[logit.0]).then_some(logit)
    }
}
