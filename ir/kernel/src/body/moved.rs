//! Which factors may move past a sum: those without which its terms neither overflow nor underflow.
//!
//! A softmax's divisor lies between 1 and the fold's length, so the terms hardly change. A norm's may be anything, but
//! the program squares what it divides, which therefore lies within the square root of its type's range. That leaves
//! room for a weight, and not for another activation.

use fusewright_graph::{BinaryOp, DType, Reducer, ScalarOp, UnaryOp};

use super::{Body, Fold, Node, Term, Value};

/// Bounds the walk through a factor, which follows a DAG as a tree.
const DEPTH: usize = 12;

/// A sum's term, as it would be split.
pub(super) struct Moved<'a> {
    /// What is applied after the loop.
    pub factors: Vec<Value>,
    /// The factors that stay, before any conversion, but for an exponential.
    pub kept: Vec<Value>,
    /// What an exponential that stays is of.
    pub logit: Option<Value>,
    /// By value, whether it waits for an earlier fold over the sum's axes.
    pub waits: &'a [bool],
    /// The accumulator's type.
    pub wide: DType,
}

impl Moved<'_> {
    pub fn stays_in_range(&self, body: &Body) -> bool {
        self.factors.iter().all(|&factor| {
            let is_normalised = |&x: &Value| self.factors.iter().any(|&norm| body.is_norm_of(norm, x, self.wide));
            // What is the same for every row is a weight, though the program may call it an input.
            let is_weight =
                |&x: &Value| !body.facts(x).reads_activations || !body.facts(x).loops.meets(body.facts(factor).loops);
            let is_norm = self.kept.iter().any(|&x| body.is_norm_of(factor, x, self.wide));
            self.is_softmax_divisor(body, factor, DEPTH)
                || is_norm && self.kept.iter().all(|x| is_weight(x) || is_normalised(x))
        })
    }

    /// Whether the only folds that a value waits for are the logits' maximum and sums of exponentials.
    fn is_softmax_divisor(&self, body: &Body, value: Value, depth: usize) -> bool {
        let Some(logit) = self.logit else { return false };
        match body.node(value) {
            _ if !self.waits[value.0] => true,
            Node::Fold(Fold { term: Term::Reduce(reducer, term), .. }) => match reducer {
                Reducer::Max => body.unconverted(*term) == body.unconverted(logit),
                Reducer::Sum => body.is_exponential(*term),
                Reducer::Min | Reducer::Product => false,
            },
            Node::Map(_, operands) => {
                depth > 0 && operands.iter().all(|&x| self.is_softmax_divisor(body, x, depth - 1))
            }
            _ => false,
        }
    }
}

impl Body {
    fn is_exponential(&self, value: Value) -> bool {
        matches!(self.node(self.unconverted(value)), Node::Map(ScalarOp::Unary(UnaryOp::Exp), _))
    }

    /// Whether `value` is `x` times itself, or a sum of that, in a type that is no wider than `wide`.
    fn is_square_of(&self, value: Value, x: Value, wide: DType) -> bool {
        let is_two = |exponent: Value| matches!(self.node(exponent), Node::Constant(_, two) if two.as_float() == 2.0);
        let factors = match self.node(value) {
            Node::Map(ScalarOp::Binary(BinaryOp::Mul), operands) => &operands[..],
            Node::Map(ScalarOp::Binary(BinaryOp::Pow), operands) if is_two(operands[1]) => &operands[..1],
            Node::Fold(Fold { term: Term::Product { operands, .. }, .. }) => operands,
            _ => return false,
        };
        let is_x = |&factor: &Value| match self.node(self.unconverted(factor)) {
            Node::Map(ScalarOp::Unary(UnaryOp::Abs), signed) => self.unconverted(signed[0]) == x,
            _ => false,
        } || self.unconverted(factor) == x;
        self.facts(value).dtype.bits() <= wide.bits() && factors.iter().all(is_x)
    }

    /// Whether `value` is computed from the squares of `x`, as a norm is.
    fn is_norm_of(&self, value: Value, x: Value, wide: DType) -> bool {
        self.downstream_of(|square| self.is_square_of(square, x, wide))[value.0]
    }
}
