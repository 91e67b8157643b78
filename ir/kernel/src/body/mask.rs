//! Finds the tiles of a fold that a mask computed from indices hides.
//!
//! A fold may skip the positions where a static condition fails if its term is then zero in a sum, or `-inf` in a
//! maximum. Every row must be shown to keep a visible position, so that its maximum is that of the visible ones.
//! Treating `0 * x` as 0, and a huge finite fill as `-inf`, needs relaxed numerics.

use fusewright_graph::{BinaryOp, CompareOp, DType, Reducer, Scalar, ScalarOp, UnaryOp};
use itertools::Itertools;

use super::{Body, Fold, Node, Term, Value};
use crate::Axis;
use crate::affine::Affine;

/// Relaxed numerics take every score to lie above this, so that `exp(fill - m)` is 0 for a fill that is as low.
const HIDING_FILL: f64 = -1e9;

/// Bounds the walks through a condition or an index, which follow a DAG as a tree.
const DEPTH: usize = 8;

/// What a value is wherever the mask hides.
#[derive(Clone, Copy, PartialEq)]
enum Hidden {
    Zero,
    NegativeInfinity,
    VeryNegative,
    Unknown,
}

/// A `select` between a value and a constant, on a condition that implies `visible`.
struct Mask {
    select: Value,
    fill: Hidden,
    visible: Vec<Affine>,
}

impl Body {
    /// The body with each fold told which of its tiles it can skip.
    #[doc(hidden)]
    pub fn skipping_masked_tiles(mut self) -> Self {
        for mask in self.values().filter_map(|value| self.mask(value)).collect_vec() {
            let hidden = self.hidden_by(&mask);
            let skips = |fold: &Fold| {
                let idle = match fold.term {
                    Term::Reduce(Reducer::Max, value) => hidden[value.0].is_negative(),
                    Term::Reduce(reducer, value) => reducer == Reducer::Sum && hidden[value.0] == Hidden::Zero,
                    Term::Product { operands, .. } => operands.iter().any(|value| hidden[value.0] == Hidden::Zero),
                };
                // The running maximum must not miss the positions that the sum skips.
                let keeps_maximum = |running: Value| hidden[self.facts(running).operands[0].0].is_negative();
                let key = fold.axes.iter().exactly_one().ok();
                idle && fold.rescaled_by.is_none_or(keeps_maximum)
                    && key.is_some_and(|key| self.leaves_a_key_visible(&mask.visible, key))
            };
            for value in self.folds().filter(|(_, fold)| skips(fold)).map(|(value, _)| value).collect_vec() {
                if let Node::Fold(fold) = &mut self.nodes[value.0] {
                    fold.visible.clone_from(&mask.visible);
                }
            }
        }
        self
    }

    /// Whether any of its folds skips masked tiles.
    #[doc(hidden)]
    pub fn skips_tiles(&self) -> bool {
        self.folds().any(|(_, fold)| !fold.visible.is_empty())
    }

    /// The truth of a condition wherever none of these indices is negative, if they settle it.
    #[doc(hidden)]
    pub fn truth_within(&self, condition: Value, visible: &[Affine]) -> Option<bool> {
        [true, false].into_iter().find(|&truth| {
            let mut needed = Vec::new();
            !visible.is_empty()
                && self.implied(condition, truth, DEPTH, &mut needed)
                && needed.iter().all(|index| visible.contains(index))
        })
    }

    /// The operand that a value equals wherever none of these indices is negative, if they settle a choice in it.
    #[doc(hidden)]
    pub fn choice_within(&self, value: Value, visible: &[Affine]) -> Option<usize> {
        let Node::Map(op, x) = self.node(value) else { return None };
        let beside = |idle: bool| (0..2).find(|&side| self.truth_within(x[1 - side], visible) == Some(idle));
        match op {
            ScalarOp::Select => self.truth_within(x[0], visible).map(|truth| if truth { 1 } else { 2 }),
            ScalarOp::Binary(BinaryOp::And) => beside(true),
            ScalarOp::Binary(BinaryOp::Or) => beside(false),
            _ => None,
        }
    }

    fn mask(&self, select: Value) -> Option<Mask> {
        let Node::Map(ScalarOp::Select, operands) = self.node(select) else { return None };
        let (shown, fill, when) = match (self.node(operands[1]), self.node(operands[2])) {
            (_, &Node::Constant(dtype, fill)) if fill.to_f64(dtype) < 0.0 => (operands[1], fill.to_f64(dtype), true),
            (&Node::Constant(dtype, fill), _) => (operands[2], fill.to_f64(dtype), false),
            (_, &Node::Constant(dtype, fill)) => (operands[1], fill.to_f64(dtype), true),
            _ => return None,
        };
        let mut visible = Vec::new();
        let exact = self.implied(operands[0], when, DEPTH, &mut visible);
        let fill = match fill {
            0.0 => Hidden::Zero,
            f64::NEG_INFINITY => Hidden::NegativeInfinity,
            _ if exact && fill <= highest_hiding_fill(self.facts(select).dtype) && self.is_score(shown, DEPTH) => {
                Hidden::VeryNegative
            }
            _ => return None,
        };
        (!visible.is_empty()).then_some(Mask { select, fill, visible })
    }

    fn hidden_by(&self, mask: &Mask) -> Vec<Hidden> {
        use {BinaryOp as B, Hidden as H};
        let mut hidden: Vec<Hidden> = Vec::with_capacity(self.nodes.len());
        for value in self.values() {
            let dtype = self.facts(value).dtype;
            hidden.push(match self.node(value) {
                _ if value == mask.select => mask.fill,
                Node::Map(op, operands) => match (*op, &operands.iter().map(|x| hidden[x.0]).collect_vec()[..]) {
                    (ScalarOp::Convert(_), &[x]) if x == H::Zero || dtype.is_float() && dtype.bits() >= 16 => x,
                    (ScalarOp::Unary(UnaryOp::Exp), &[x]) if x.is_negative() => H::Zero,
                    (ScalarOp::Binary(B::Sub), &[x @ H::NegativeInfinity, H::Unknown]) => x,
                    (ScalarOp::Binary(B::Sub), &[x @ H::VeryNegative, _])
                        if self.maximised(operands[1]) == Some(operands[0]) =>
                    {
                        x
                    }
                    (ScalarOp::Binary(B::Add), &[H::NegativeInfinity, _] | &[_, H::NegativeInfinity]) => {
                        H::NegativeInfinity
                    }
                    (ScalarOp::Binary(B::Mul), &[H::Zero, _] | &[_, H::Zero]) => H::Zero,
                    (ScalarOp::Binary(B::Div), &[H::Zero, H::Unknown]) if self.holds_a_fold(operands[1]) => H::Zero,
                    _ => H::Unknown,
                },
                _ => H::Unknown,
            });
        }
        hidden
    }

    /// A finite fill has weight in a row whose other elements are as low. Anything loaded or added may hold a second
    /// mask that makes them so, and only a product's results are trusted not to.
    fn is_score(&self, value: Value, depth: usize) -> bool {
        use {BinaryOp as B, ScalarOp as S};
        match self.node(value) {
            Node::Constant(dtype, scale) => scale.to_f64(*dtype) > highest_hiding_fill(DType::F16) / 2.0,
            Node::Fold(Fold { term: Term::Product { .. }, .. }) => true,
            Node::Map(S::Convert(_) | S::Unary(UnaryOp::Tanh) | S::Binary(B::Mul | B::Div), operands) => {
                depth > 0 && operands.iter().all(|&x| self.is_score(x, depth - 1))
            }
            _ => false,
        }
    }

    /// As a softmax's divisor does. A divisor that is read element by element may be 0 just where the mask hides.
    fn holds_a_fold(&self, value: Value) -> bool {
        self.facts(value).wave > 0 && self.facts(value).dtype.is_float()
    }

    /// Collects inequalities `index >= 0` that hold wherever `condition` is `truth`.
    /// Returns whether they are also enough to make it so.
    fn implied(&self, condition: Value, truth: bool, depth: usize, found: &mut Vec<Affine>) -> bool {
        let (Node::Map(op, operands), Some(depth)) = (self.node(condition), depth.checked_sub(1)) else { return false };
        match (*op, truth) {
            (ScalarOp::Unary(UnaryOp::Not), _) => self.implied(operands[0], !truth, depth, found),
            (ScalarOp::Binary(BinaryOp::And), true) | (ScalarOp::Binary(BinaryOp::Or), false) => {
                self.implied(operands[0], truth, depth, found) & self.implied(operands[1], truth, depth, found)
            }
            (ScalarOp::Compare(compare), _) => {
                let sides = self.as_index(operands[0], DEPTH).zip(self.as_index(operands[1], DEPTH));
                let holds = sides.and_then(|(lhs, rhs)| match compare {
                    CompareOp::Ge => Some(lhs - &rhs),
                    CompareOp::Gt => Some(lhs - &rhs + -1),
                    CompareOp::Le => Some(rhs - &lhs),
                    CompareOp::Lt => Some(rhs - &lhs + -1),
                    CompareOp::Eq | CompareOp::Ne => None,
                });
                let inequality = holds.map(|index| if truth { index } else { index * -1 + -1 });
                inequality.map(|index| found.push(index)).is_some()
            }
            _ => false,
        }
    }

    /// The value as an index over tileable axes, if it is one and its type holds it exactly.
    fn as_index(&self, value: Value, depth: usize) -> Option<Affine> {
        let (dtype, depth) = (self.facts(value).dtype, depth.checked_sub(1)?);
        let index = match self.node(value) {
            Node::Index(_, index) if !index.axes().iter().any(|axis| self.is_derived(axis)) => index.clone(),
            Node::Constant(_, constant) => Affine::constant(constant.to_position(dtype)),
            Node::Map(ScalarOp::Convert(_), x) => self.as_index(x[0], depth)?,
            Node::Map(ScalarOp::Binary(BinaryOp::Add), x) => {
                self.as_index(x[0], depth)? + &self.as_index(x[1], depth)?
            }
            Node::Map(ScalarOp::Binary(BinaryOp::Sub), x) => {
                self.as_index(x[0], depth)? - &self.as_index(x[1], depth)?
            }
            _ => return None,
        };
        let exact = |end: i64| {
            let held = Scalar::from_i64(end, dtype).convert(dtype, DType::I64).as_int();
            held == end && end.unsigned_abs() < 1 << 48 && (end >= 0 || dtype.is_signed())
        };
        let (low, high) = index.range(&self.axes).into_inner();
        (dtype.is_integer() && exact(low) && exact(high)).then_some(index)
    }

    /// Whether, for any position of the other axes, some `key` satisfies every inequality.
    /// Each then bounds it from one side, and no lower bound may pass an upper one.
    fn leaves_a_key_visible(&self, visible: &[Affine], key: Axis) -> bool {
        let ends = [Affine::from(key), Affine::from(key) * -1 + (self.extent(key) as i64 - 1)];
        let bounds = |sign: i64| visible.iter().chain(&ends).filter(move |index| index.coefficient(key) == sign);
        let ordered = |(lower, upper): (&Affine, &Affine)| *(lower.clone() + upper).range(&self.axes).start() >= 0;
        visible.iter().all(|index| index.coefficient(key).abs() == 1)
            && bounds(1).cartesian_product(bounds(-1)).all(ordered)
    }
}

/// [`HIDING_FILL`] as a type rounds it, or else the type's lowest value, which no score can lie below.
fn highest_hiding_fill(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => -65504.0,
        DType::BF16 | DType::F32 | DType::F64 => Scalar::from_f64(HIDING_FILL, dtype).as_float(),
        _ => f64::NEG_INFINITY,
    }
}

impl Hidden {
    fn is_negative(self) -> bool {
        matches!(self, Self::NegativeInfinity | Self::VeryNegative)
    }
}
