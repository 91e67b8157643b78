//! Lets a sum share the loop of an earlier fold that its term waits for.
//!
//! Before: `m = fold_k ...`, then in a second pass `sum_k g(k) * h(m)`.
//! After: `h(m) * sum_k g(k)`, in one pass with the fold. So a norm's scale moves past the product that follows it.
//!
//! An exponential factors too, as `exp(a(k) + b(m)) = exp(a(k) - r) * exp(r + b(m))`. For `r` the sum takes the maximum
//! of `a` so far, and is rescaled as that grows, so no term overflows. If `b` is minus that same maximum, the second
//! factor is 1. Flash attention is what these two steps make of a softmax between two products.
//!
//! A term that is no product of such factors, as `relu(x - m)` is not, stays as it is. So does one that only its factor
//! keeps in range, as in `x / max(abs(x))`. Roundings move, so this needs relaxed numerics.

use fusewright_graph::{BinaryOp, CompareOp, DType, Reducer, Scalar, ScalarOp, UnaryOp};

use super::moved::Moved;
use super::{Body, Draft, Fold, Node, Term, Value};
use crate::AxisSet;

/// Bounds the steps taken for one term, which follow a DAG as a tree.
const STEPS: usize = 64;

impl Body {
    /// The body with every sum that can be made online so, if there is one.
    #[doc(hidden)]
    pub fn online(&self) -> Option<Self> {
        self.with_maxima_reused().as_ref().unwrap_or(self).factored()
    }

    fn factored(&self) -> Option<Self> {
        let (mut draft, mut is_changed) = (None, false);
        for (value, fold) in self.folds().filter(|(_, fold)| fold.reducer() == Reducer::Sum && fold.dtype.is_float()) {
            if self.folds().any(|(other, earlier)| other.0 < value.0 && earlier.axes == fold.axes) {
                let draft = draft.get_or_insert_with(|| Draft::of(self));
                if let Some(online) = Factoriser::new(self, fold, draft).rewrite(fold) {
                    draft.define(value, online);
                    is_changed = true;
                }
            }
        }
        draft.filter(|_| is_changed).map(Draft::finish)
    }

    /// Whether any fold is a maximum. In an online body none is left if only sums needed it.
    #[doc(hidden)]
    pub fn has_maximum(&self) -> bool {
        self.folds().any(|(_, fold)| fold.reducer() == Reducer::Max)
    }

    /// What a value is a conversion of, between floats.
    pub(super) fn unconverted(&self, value: Value) -> Value {
        match self.node(value) {
            Node::Map(ScalarOp::Convert(_), x) if self.facts(x[0]).dtype.is_float() => self.unconverted(x[0]),
            _ => value,
        }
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
    /// What the exponential is of, and its running maximum.
    logit: Option<Value>,
    running: Option<Value>,
    /// The factors that stay, before any conversion. None is the exponential, which is at most 1.
    kept: Vec<Option<Value>>,
    after: Vec<After>,
    steps: usize,
}

/// A step from the finished sum towards the result.
#[derive(Clone, Copy)]
enum After {
    Apply(BinaryOp, Value),
    /// Zero where the condition has this truth, even in place of a NaN.
    Clear(Value, bool),
}

impl<'a> Factoriser<'a> {
    fn new(body: &'a Body, fold: &Fold, draft: &'a mut Draft) -> Self {
        let waits = body.downstream_of(|it| matches!(body.node(it), Node::Fold(other) if other.axes.meets(fold.axes)));
        let (kept, after) = Default::default();
        Self {
            body,
            draft,
            axes: fold.axes,
            waits,
            wide: fold.dtype,
            logit: None,
            running: None,
            kept,
            after,
            steps: STEPS,
        }
    }

    fn rewrite(mut self, fold: &Fold) -> Option<Value> {
        let mut term = fold.term.clone();
        match &mut term {
            Term::Reduce(_, value) => *value = self.inside(*value)?,
            Term::Product { operands, .. } => *operands = [self.operand(operands[0])?, self.operand(operands[1])?],
        }
        if self.running.is_none() && self.after.is_empty() || !self.moved().stays_in_range(self.body) {
            return None;
        }
        let sum = self.draft.push(Node::Fold(Fold { term, rescaled_by: self.running, ..fold.clone() }));
        let zero = self.draft.push(Node::Constant(self.wide, Scalar::ZERO));
        Some(self.merged_steps().into_iter().fold(sum, |sum, step| match step {
            After::Apply(op, factor) => {
                let factor = self.draft.convert(factor, self.wide);
                self.draft.binary(op, sum, factor)
            }
            After::Clear(condition, true) => self.draft.map(ScalarOp::Select, &[condition, zero, sum]),
            After::Clear(condition, false) => self.draft.map(ScalarOp::Select, &[condition, sum, zero]),
        }))
    }

    fn moved(&self) -> Moved<'_> {
        let factors = self.after.iter().filter_map(|step| match *step {
            // The factor that an exponential leaves is new, and equals the largest written term.
            After::Apply(_, factor) if factor.0 < self.waits.len() => Some(factor),
            _ => None,
        });
        let kept = self.kept.iter().flatten().copied().collect();
        Moved { factors: factors.collect(), kept, logit: self.logit, waits: &self.waits, wide: self.wide }
    }

    /// The steps after the loop, with factors in a row multiplied together first, since one may undo another.
    fn merged_steps(&mut self) -> Vec<After> {
        let mut steps: Vec<After> = Vec::new();
        for &step in &self.after {
            match (steps.last_mut(), step) {
                (Some(After::Apply(first, so_far)), After::Apply(op, factor)) => {
                    let [x, y] = [*so_far, factor].map(|it| self.draft.convert(it, self.wide));
                    *so_far = self.draft.binary(if *first == op { BinaryOp::Mul } else { BinaryOp::Div }, x, y);
                }
                _ => steps.push(step),
            }
        }
        steps
    }

    /// The part of a product's operand that stays in the loop, in its own type, unless that might now overflow.
    fn operand(&mut self, value: Value) -> Option<Value> {
        if !self.waits[value.0] {
            self.kept.push(Some(self.body.unconverted(value)));
            return Some(value);
        }
        let (earlier, dtype) = (self.kept.len(), self.body.facts(value).dtype);
        let kept = self.inside(value)?;
        let has_type = |own: Value| self.body.facts(own).dtype == dtype;
        let is_in_range = matches!(self.kept[earlier..], [only] if only.is_none_or(has_type));
        (is_in_range || dtype == DType::BF16 || dtype.bits() >= 32).then(|| self.draft.convert(kept, dtype))
    }

    /// The part of `value` that stays in the loop, in the wide type.
    fn inside(&mut self, value: Value) -> Option<Value> {
        use {BinaryOp as B, ScalarOp as S};
        if !self.waits[value.0] {
            self.kept.push(Some(self.body.unconverted(value)));
            return Some(self.draft.convert(value, self.wide));
        }
        match self.arithmetic(value)? {
            (S::Binary(op @ (B::Mul | B::Div)), &[kept, factor]) if self.moves(factor) => {
                self.then(kept, After::Apply(op, factor))
            }
            (S::Binary(B::Mul), &[factor, kept]) if self.moves(factor) => self.then(kept, After::Apply(B::Mul, factor)),
            (S::Binary(op), &[lhs, rhs]) if op == B::Mul || op == B::Div && !self.waits[rhs.0] => {
                let (lhs, rhs) = (self.inside(lhs)?, self.inside(rhs)?);
                Some(self.draft.binary(op, lhs, rhs))
            }
            (S::Convert(_), &[operand]) => self.inside(operand),
            (S::Select, &[condition, zero, kept]) if self.is_zero(zero) => {
                let condition = self.for_whole_rows(condition)?;
                self.then(kept, After::Clear(condition, true))
            }
            (S::Select, &[condition, kept, zero]) if self.is_zero(zero) => {
                let condition = self.for_whole_rows(condition)?;
                self.then(kept, After::Clear(condition, false))
            }
            (S::Unary(UnaryOp::Exp), &[exponent]) if self.running.is_none() => self.exponential(exponent),
            _ => None,
        }
    }

    fn then(&mut self, kept: Value, step: After) -> Option<Value> {
        let kept = self.inside(kept)?;
        self.after.push(step);
        Some(kept)
    }

    /// Terms that are the same along the fold are peeled off the exponent, and added up in their written order and types.
    /// Nothing is distributed: beside a mask of `-1e9`, any other order or scaling loses them or overflows.
    fn exponential(&mut self, mut exponent: Value) -> Option<Value> {
        let (mut shifts, written) = (Vec::new(), self.body.facts(exponent).dtype);
        while self.waits[exponent.0] && self.shifted_by_own_maximum(exponent).is_none() {
            if let Some(narrow) = self.body.widened_from(exponent) {
                exponent = narrow;
                continue;
            }
            let is_shift = |value: Value| !self.body.facts(value).loops.meets(self.axes);
            let (op, rest, shift) = match self.body.node(exponent) {
                Node::Map(ScalarOp::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), x) if is_shift(x[1]) => {
                    (*op, x[0], x[1])
                }
                Node::Map(ScalarOp::Binary(BinaryOp::Add), x) if is_shift(x[0]) => (BinaryOp::Add, x[1], x[0]),
                _ => return None,
            };
            shifts.push((op, shift));
            exponent = rest;
        }
        let (own, dtype) = (self.shifted_by_own_maximum(exponent), self.body.facts(exponent).dtype);
        let (logit, mut largest) = (own.unwrap_or(exponent), self.draft.push(Node::Constant(dtype, Scalar::ZERO)));
        if own.is_none() {
            largest = self.draft.push(Node::Fold(Fold::new(self.axes, Term::Reduce(Reducer::Max, logit), dtype)));
            let lowest = self.draft.push(Node::Constant(dtype, Scalar::float(f64::NEG_INFINITY)));
            self.after.push(After::Clear(self.draft.map(ScalarOp::Compare(CompareOp::Eq), &[largest, lowest]), true));
        }
        if !shifts.is_empty() {
            let shifted = shifts.iter().rev().fold(largest, |sum, &(op, shift)| {
                let sum = self.draft.convert(sum, self.body.facts(shift).dtype);
                self.draft.binary(op, sum, shift)
            });
            let shifted = self.draft.convert(shifted, written);
            self.after.push(After::Apply(BinaryOp::Mul, self.draft.map(ScalarOp::Unary(UnaryOp::Exp), &[shifted])));
        }
        self.logit = Some(logit);
        let logit = self.draft.convert(logit, written);
        let running = *self.running.insert(self.draft.push(Node::RunningMax(self.axes, logit)));
        let shifted = self.draft.binary(BinaryOp::Sub, logit, running);
        let weight = self.draft.map(ScalarOp::Unary(UnaryOp::Exp), &[shifted]);
        self.kept.push(None);
        Some(self.draft.convert(weight, self.wide))
    }

    /// The operation and operands of a value that may be rearranged. A detour through 8 bits is no mere rounding.
    fn arithmetic(&mut self, value: Value) -> Option<(ScalarOp, &'a [Value])> {
        self.steps = self.steps.checked_sub(1)?;
        let Node::Map(op, operands) = self.body.node(value) else { return None };
        let dtype = self.body.facts(operands[operands.len() - 1]).dtype;
        (dtype.is_float() && (16..=self.wide.bits()).contains(&dtype.bits())).then_some((*op, operands))
    }

    fn moves(&self, factor: Value) -> bool {
        self.waits[factor.0] && !self.body.facts(factor).loops.meets(self.axes)
    }

    fn is_zero(&self, value: Value) -> bool {
        matches!(self.body.node(value), Node::Constant(_, zero) if zero.as_float() == 0.0)
    }

    /// The same condition without the folded axes. An exponential's share of its sum is NaN just where the sum is.
    fn for_whole_rows(&mut self, condition: Value) -> Option<Value> {
        if self.moves(condition) {
            return Some(condition);
        }
        let body = self.body;
        let Node::Map(test @ ScalarOp::Compare(CompareOp::Ne | CompareOp::Eq), x) = body.node(condition) else {
            return None;
        };
        let Node::Map(ScalarOp::Binary(BinaryOp::Div), share) = body.node(body.unconverted(x[0])) else { return None };
        let (weight, total) = (body.unconverted(share[0]), body.unconverted(share[1]));
        let Node::Map(ScalarOp::Unary(UnaryOp::Exp), exponent) = body.node(weight) else { return None };
        let Node::Fold(Fold { axes, term: Term::Reduce(Reducer::Sum, term), .. }) = body.node(total) else {
            return None;
        };
        let is_share = *axes == self.axes && body.unconverted(*term) == weight;
        (x[0] == x[1] && is_share && self.shifted_by_own_maximum(exponent[0]).is_some())
            .then(|| self.draft.map(*test, &[total, total]))
    }

    /// `x`, if `exponent` is `x - max_k x`.
    fn shifted_by_own_maximum(&self, exponent: Value) -> Option<Value> {
        let Node::Map(ScalarOp::Binary(BinaryOp::Sub), operands) = self.body.node(exponent) else { return None };
        let (logit, Node::Fold(maximum)) = (operands[0], self.body.node(operands[1])) else { return None };
        let own = maximum.axes == self.axes && maximum.term == Term::Reduce(Reducer::Max, logit);
        (own && !self.waits[logit.0]).then_some(logit)
    }
}
