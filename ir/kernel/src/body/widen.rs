//! Keeps in `f32` what a kernel would round to 16 bits and widen again, and multiplies by a constant divisor's reciprocal.
//!
//! Before: `narrow(widen(narrow(x)) / 8)`. After: `narrow(x * 0.125)`. Roundings move, so this needs relaxed numerics.
//!
//! A value stays as written where its last bit can decide a result: before a quantiser or a comparison, and on either
//! side of a difference, whose other side another kernel may have rounded. A stored value is read as it is stored.

use fusewright_graph::{BinaryOp, DType, Reducer, Scalar, ScalarOp, UnaryOp};
use itertools::Itertools;

use super::{Body, Draft, Fold, Node, Term, Value};

impl Body {
    /// The body without the roundings that nothing relies on.
    pub(super) fn widened(&self) -> Self {
        let mut widener = Widener { body: self, draft: Draft::of(self), unrounded: Vec::new() };
        for (value, is_exact) in self.values().zip(self.exact_values()) {
            let wide = if is_exact { None } else { widener.rewrite(value) };
            widener.read_unrounded(value);
            widener.unrounded.push(wide.filter(|_| self.stores.iter().all(|store| store.value != value)));
        }
        widener.draft.finish()
    }

    /// For each node, whether it must have its written value. A sum's terms need not, since their order is free.
    fn exact_values(&self) -> Vec<bool> {
        // Whether a node has a reader that needs its magnitude. An extreme that has one may meet its terms elsewhere.
        let mut escapes = vec![false; self.nodes.len()];
        self.stores.iter().for_each(|store| escapes[store.value.0] = true);
        let mut ends = Vec::new();
        for value in self.values().rev() {
            let (node, operands) = (self.node(value), &self.facts(value).operands);
            let is_needed = match node {
                Node::Map(ScalarOp::Convert(to), _) if to.is_float() => escapes[value.0],
                _ => !self.is_indifferent(node),
            };
            operands.iter().for_each(|operand| escapes[operand.0] |= is_needed);
            if self.magnifies_roundings(node) || is_extreme(node) && escapes[value.0] {
                ends.extend(operands);
            }
        }
        self.upstream_of(ends, |node| !matches!(node, Node::Fold(_)) || is_extreme(node))
    }

    fn magnifies_roundings(&self, node: &Node) -> bool {
        use {BinaryOp as B, ScalarOp as S, UnaryOp as U};
        let Node::Map(op, x) = node else { return false };
        match op {
            S::Convert(to) => !to.is_float() || to.bits() < 16,
            S::Bitcast(_) | S::Unary(U::Floor | U::Ceil | U::Round) | S::Binary(B::Rem) => true,
            S::Compare(_) | S::Binary(B::Sub) => !self.is_indifferent(node),
            S::Binary(B::Add) => x.iter().any(|&x| matches!(self.node(x), Node::Map(S::Unary(U::Neg), _))),
            _ => false,
        }
    }

    /// Whether a node subtracts a value's own maximum, or tests for a sign, an infinity or NaN.
    fn is_indifferent(&self, node: &Node) -> bool {
        match node {
            Node::Map(ScalarOp::Binary(BinaryOp::Sub), x) => {
                self.maximised(self.unconverted(x[1])).is_some_and(|it| self.unconverted(it) == self.unconverted(x[0]))
            }
            Node::Map(ScalarOp::Compare(_), x) => {
                x[0] == x[1] || x.iter().filter_map(|&x| self.literal(x)).any(|it| it == 0.0 || it.is_infinite())
            }
            _ => false,
        }
    }
}

fn is_extreme(node: &Node) -> bool {
    matches!(node, Node::Fold(fold) if matches!(fold.reducer(), Reducer::Max | Reducer::Min))
}

struct Widener<'a> {
    body: &'a Body,
    draft: Draft,
    /// By value of 16 bits, the `f32` that it is a rounding of, if its readers may have that.
    unrounded: Vec<Option<Value>>,
}

impl Widener<'_> {
    /// Computes a value in `f32` if that saves a rounding, and returns that form of one of 16 bits.
    fn rewrite(&mut self, value: Value) -> Option<Value> {
        use {BinaryOp as B, ScalarOp as S};
        let (body, dtype) = (self.body, self.body.facts(value).dtype);
        let follows = body.facts(value).operands.iter().any(|operand| self.unrounded[operand.0].is_some());
        let wide = match body.node(value) {
            Node::Map(op @ S::Binary(B::Div), x) if dtype == DType::F32 => {
                let quotient = self.map(*op, x);
                self.draft.define(value, quotient);
                return None;
            }
            _ if !matches!(dtype, DType::F16 | DType::BF16) => return None,
            // Whatever else reads the origin may be set against its rounding.
            Node::Map(S::Convert(_), x) => {
                return (body.facts(x[0]).dtype == DType::F32 && body.readers(x[0]) == 1).then_some(x[0]);
            }
            Node::Map(S::Bitcast(_), _) => return None,
            // A GPU does these on pairs of 16 bits, and everything else in `f32`.
            Node::Map(S::Select | S::Binary(B::Add | B::Sub | B::Mul), _) if !follows => return None,
            Node::Map(op, x) => self.map(*op, x),
            Node::RunningMax(over, x) => self.draft.push(Node::RunningMax(*over, self.unrounded[x.0]?)),
            node @ Node::Fold(fold @ Fold { term: Term::Reduce(reducer, x), .. }) if is_extreme(node) => {
                let term = Term::Reduce(*reducer, self.unrounded[x.0]?);
                self.draft.push(Node::Fold(Fold { term, dtype: DType::F32, ..fold.clone() }))
            }
            _ => return None,
        };
        let rounded = self.draft.convert(wide, dtype);
        self.draft.define(value, rounded);
        Some(wide)
    }

    /// Gives a node that widens its operands their unrounded forms.
    fn read_unrounded(&mut self, value: Value) {
        let unrounded = |x: Value| self.unrounded[x.0].unwrap_or(x);
        match self.body.node(value) {
            Node::Map(op @ ScalarOp::Convert(DType::F32), x) => {
                self.draft.replace(value, Node::Map(*op, [unrounded(x[0])].into_iter().collect()));
            }
            Node::Fold(fold) if fold.dtype == DType::F32 || fold.rescaled_by.is_some() => {
                let mut fold = Fold { rescaled_by: fold.rescaled_by.map(unrounded), ..fold.clone() };
                if let (Term::Reduce(_, x), DType::F32) = (&mut fold.term, fold.dtype) {
                    *x = unrounded(*x);
                }
                self.draft.replace(value, Node::Fold(fold));
            }
            _ => {}
        }
    }

    /// An operation in `f32`.
    fn map(&mut self, op: ScalarOp, operands: &[Value]) -> Value {
        let wide = operands.iter().map(|&operand| self.operand(operand)).collect_vec();
        let divisor = (op == ScalarOp::Binary(BinaryOp::Div)).then(|| self.body.literal(operands[1])).flatten();
        match divisor.map(f64::recip).filter(|&reciprocal| (reciprocal as f32).is_normal()) {
            Some(reciprocal) => {
                let factor = self.draft.single(reciprocal);
                self.draft.binary(BinaryOp::Mul, wide[0], factor)
            }
            None => self.draft.map(op, &wide),
        }
    }

    fn operand(&mut self, value: Value) -> Value {
        match self.body.literal(value) {
            Some(constant) => self.draft.single(constant),
            None if self.body.facts(value).dtype == DType::Bool => value,
            None => self.unrounded[value.0].unwrap_or_else(|| self.draft.convert(value, DType::F32)),
        }
    }
}

impl Draft {
    /// A constant of `f32`.
    pub(super) fn single(&mut self, value: f64) -> Value {
        self.push(Node::Constant(DType::F32, Scalar::from_f64(value, DType::F32)))
    }
}
