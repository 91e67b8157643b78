//! Reads a condition on indices as inequalities `index >= 0`, each of which bounds a fold's axis from one side.
//!
//! Blocks divide an index by a constant. The quotient is a derived axis, so `query / 8 == key / 8` becomes
//! `key - 8 * q >= 0` and `8 * q + 7 - key >= 0`, where `q` covers `query / 8`.

use std::borrow::Cow;

use fusewright_graph::{BinaryOp, CompareOp, DType, Scalar, ScalarOp, UnaryOp};
use itertools::Itertools;
use num_integer::Integer;

use super::{Body, Node, Value};
use crate::Axis;
use crate::affine::Affine;
use crate::axis::{AxisDef, Hull};

/// Bounds the walks through a condition or an index, which follow a DAG as a tree.
const DEPTH: usize = 8;

/// No index that is understood reaches this magnitude, so sums of a few cannot overflow.
const LIMIT: u64 = 1 << 48;

/// Where a condition has one truth.
#[derive(Default)]
pub(super) struct Region {
    /// These hold throughout it.
    pub necessary: Vec<Affine>,
    /// Where all these hold lies inside it.
    pub sufficient: Option<Vec<Affine>>,
}

pub(super) struct Conditions<'a> {
    body: &'a Body,
    /// The body's axes, then the quotients that have been met.
    axes: Cow<'a, [AxisDef]>,
    /// The axis to bound. Without one, inequalities stay as they are written and no quotient is understood.
    key: Option<Axis>,
}

impl<'a> Conditions<'a> {
    pub fn new(body: &'a Body, key: Option<Axis>) -> Self {
        Self { body, axes: Cow::Borrowed(&body.axes), key }
    }

    pub fn region(&mut self, condition: Value, truth: bool) -> Region {
        self.within(condition, truth, DEPTH).unwrap_or_default()
    }

    /// Whether, for any position of the other axes, some key satisfies every inequality: no lower bound may pass an
    /// upper one.
    pub fn leave_a_key(&self, inequalities: &[Affine]) -> bool {
        self.gaps(inequalities).iter().all(|gap| self.least(gap) >= 0)
    }

    /// A bound on the keys that satisfy every inequality at one position of the other axes.
    pub fn most_keys(&self, inequalities: &[Affine]) -> i64 {
        self.gaps(inequalities).into_iter().map(|gap| 1 - self.least(&(gap * -1))).fold(i64::MAX, i64::min)
    }

    /// The inequality on the axes of a body, which gains the quotients that it lacks, if it has room for them.
    pub fn adopted(&self, index: &Affine, axes: &mut Vec<AxisDef>) -> Option<Affine> {
        index.terms().iter().try_fold(Affine::constant(index.constant), |sum, &(axis, by)| {
            let def = &self.axes[axis.index()];
            let own = if def.hull.is_some() { interned(axes, def.clone())? } else { axis };
            Some(sum + &(Affine::from(own) * by))
        })
    }

    /// How far each upper bound of the key lies above each lower one.
    fn gaps(&self, inequalities: &[Affine]) -> Vec<Affine> {
        let key = self.key.expect("only a fold's inequalities are bounds");
        let ends = [Affine::from(key), Affine::from(key) * -1 + (self.body.extent(key) as i64 - 1)];
        let bounds = |sign: i64| inequalities.iter().chain(&ends).filter(move |index| index.coefficient(key) == sign);
        bounds(1).cartesian_product(bounds(-1)).map(|(lower, upper)| lower.clone() + upper).collect()
    }

    fn within(&mut self, condition: Value, truth: bool, depth: usize) -> Option<Region> {
        let (Node::Map(op, x), depth) = (self.body.node(condition), depth.checked_sub(1)?) else { return None };
        match *op {
            ScalarOp::Unary(UnaryOp::Not) => self.within(x[0], !truth, depth),
            ScalarOp::Binary(op @ (BinaryOp::And | BinaryOp::Or)) => {
                let [a, b] = [x[0], x[1]].map(|side| self.within(side, truth, depth).unwrap_or_default());
                Some(if (op == BinaryOp::And) == truth { a.and(b) } else { self.either(a, b) })
            }
            ScalarOp::Compare(op) => match (op, truth) {
                (CompareOp::Le, true) | (CompareOp::Gt, false) => self.below(x[0], x[1], 0, depth),
                (CompareOp::Lt, true) | (CompareOp::Ge, false) => self.below(x[0], x[1], 1, depth),
                (CompareOp::Ge, true) | (CompareOp::Lt, false) => self.below(x[1], x[0], 0, depth),
                (CompareOp::Gt, true) | (CompareOp::Le, false) => self.below(x[1], x[0], 1, depth),
                (CompareOp::Eq, true) | (CompareOp::Ne, false) => {
                    Some(self.below(x[0], x[1], 0, depth)?.and(self.below(x[1], x[0], 0, depth)?))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Where `small + gap <= large`.
    fn below(&mut self, small: Value, large: Value, gap: i64, depth: usize) -> Option<Region> {
        let (body, depth) = (self.body, depth.checked_sub(1)?);
        let smalls = match (body.node(small), body.node(large)) {
            (Node::Map(ScalarOp::Binary(BinaryOp::Max), x), _) => {
                return Some(self.below(x[0], large, gap, depth)?.and(self.below(x[1], large, gap, depth)?));
            }
            (_, Node::Map(ScalarOp::Binary(BinaryOp::Min), x)) => {
                return Some(self.below(small, x[0], gap, depth)?.and(self.below(small, x[1], gap, depth)?));
            }
            (Node::Map(ScalarOp::Unary(UnaryOp::Abs), x), _) => {
                let index = self.index(x[0], DEPTH)?;
                vec![self.held(index.clone() * -1, body.facts(small).dtype)?, index]
            }
            _ => vec![self.index(small, DEPTH)?],
        };
        let large = self.index(large, DEPTH)? + -gap;
        smalls.iter().map(|small| self.bounding_the_key(large.clone() - small)).reduce(Region::and)
    }

    /// The region of one inequality.
    fn bounding_the_key(&self, index: Affine) -> Region {
        let exact = |all: Vec<Affine>| Region { sufficient: Some(all.clone()), necessary: all };
        let Some(key) = self.key else { return exact(vec![index]) };
        if self.least(&index) >= 0 {
            return exact(Vec::new());
        }
        let mut index = index.in_lowest_terms();
        let of_key = |index: &Affine| {
            let mut terms = index.terms().iter().copied();
            terms.find(|&(axis, _)| axis != key && self.axes[axis.index()].bases.contains(key))
        };
        // `x / d >= n` is `x >= d * n`, and `x / d <= n` is `x < d * (n + 1)`.
        if let Some((axis, sign @ (1 | -1))) = of_key(&index)
            && let Some((dividend, divisor)) = self.axes[axis.index()].quotient()
            && let Some(rest) = self.scaled(index.clone() - &(Affine::from(axis) * sign), divisor)
        {
            index = rest + &(dividend.clone() * sign) + if sign < 0 { divisor - 1 } else { 0 };
        }
        let is_bound = index.coefficient(key).abs() == 1 && of_key(&index).is_none();
        if is_bound { exact(vec![index]) } else { Region::default() }
    }

    /// The union of two regions. Each bound of one is loosened until it takes in the other.
    fn either(&self, a: Region, b: Region) -> Region {
        let loosened = |own: &Affine, others: &[Affine]| {
            let slack = others.iter().map(|other| -self.least(&(own.clone() - other))).min()?;
            Some(own.clone() + slack.max(0)).filter(|index| self.least(index) < 0)
        };
        let sides = [(&a, &b), (&b, &a)].into_iter();
        let bounds =
            sides.flat_map(|(own, other)| own.necessary.iter().filter_map(|it| loosened(it, &other.necessary)));
        Region { necessary: bounds.unique().collect(), sufficient: a.sufficient.or(b.sufficient) }
    }

    /// The value as an index over tileable axes and their quotients, if it is one and its type holds it exactly.
    fn index(&mut self, value: Value, depth: usize) -> Option<Affine> {
        use {BinaryOp as B, ScalarOp as S};
        let (body, depth) = (self.body, depth.checked_sub(1)?);
        let dtype = Some(body.facts(value).dtype).filter(|dtype| dtype.is_integer())?;
        let index = match body.node(value) {
            Node::Index(_, index) if !body.has_derived(index.axes()) => index.clone(),
            Node::Constant(_, constant) => Affine::constant(constant.to_position(dtype)),
            Node::Map(S::Convert(_), x) => self.index(x[0], depth)?,
            Node::Map(S::Unary(UnaryOp::Neg), x) => self.index(x[0], depth)? * -1,
            Node::Map(S::Binary(op), x) => {
                let (lhs, rhs) = (self.index(x[0], depth)?, self.index(x[1], depth)?);
                match (op, rhs.terms().is_empty().then_some(rhs.constant)) {
                    (B::Add, _) => lhs + &rhs,
                    (B::Sub, _) => lhs - &rhs,
                    (B::Mul, Some(factor)) => self.scaled(lhs, factor)?,
                    (B::Div, Some(divisor)) => self.quotient(&lhs, divisor)?,
                    (B::Rem, Some(divisor)) => lhs.clone() - &(self.quotient(&lhs, divisor)? * divisor),
                    (B::ShiftRightLogical, Some(bits @ 0..48)) => self.quotient(&lhs, 1 << bits)?,
                    (B::ShiftRightArithmetic, Some(bits @ 0..48)) if dtype.is_signed() => {
                        self.quotient(&lhs, 1 << bits)?
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        self.held(index, dtype)
    }

    /// The index, if an integer type holds all its values.
    fn held(&self, index: Affine, dtype: DType) -> Option<Affine> {
        let is_exact = |end: i64| {
            let held = Scalar::from_i64(end, dtype).convert(dtype, DType::I64).as_int();
            held == end && end.unsigned_abs() < LIMIT && (end >= 0 || dtype.is_signed())
        };
        let (low, high) = index.range(&self.axes).into_inner();
        (is_exact(low) && is_exact(high)).then_some(index)
    }

    fn scaled(&self, index: Affine, factor: i64) -> Option<Affine> {
        let (low, high) = index.range(&self.axes).into_inner();
        let magnitude = low.unsigned_abs().max(high.unsigned_abs()).max(1);
        (magnitude.saturating_mul(factor.unsigned_abs()) < LIMIT).then(|| index * factor)
    }

    /// Division truncates, so it rounds down only a dividend that is not negative.
    fn quotient(&mut self, dividend: &Affine, divisor: i64) -> Option<Affine> {
        let (low, high) = dividend.range(&self.axes).into_inner();
        if low < 0 || divisor < 1 || dividend.axes().iter().any(|axis| self.axes[axis.index()].hull.is_some()) {
            return None;
        }
        if let Some((quotient, _)) = dividend.div_rem(divisor, &self.axes) {
            return Some(quotient);
        }
        self.key?;
        let hull = Some(Hull { indices: vec![dividend.clone()], divisor });
        let def = AxisDef { extent: (high / divisor + 1) as usize, hull, bases: dividend.axes() };
        interned(self.axes.to_mut(), def).map(Affine::from)
    }

    /// A bound below every value of an index. `d * (x / d)` lies between `x - d + 1` and `x`.
    fn least(&self, index: &Affine) -> i64 {
        let mut loose = index.clone();
        for &(axis, by) in index.terms() {
            if let Some((dividend, divisor)) = self.axes[axis.index()].quotient()
                && let (times, 0) = by.div_rem(&divisor)
            {
                loose = loose - &(Affine::from(axis) * by) + &(dividend.clone() * times) + times.max(0) * (1 - divisor);
            }
        }
        *index.range(&self.axes).start().max(loose.range(&self.axes).start())
    }
}

impl Region {
    fn and(self, other: Self) -> Self {
        let sufficient = self.sufficient.zip(other.sufficient).map(|(a, b)| [a, b].concat());
        Self { necessary: [self.necessary, other.necessary].concat(), sufficient }
    }
}

fn interned(axes: &mut Vec<AxisDef>, def: AxisDef) -> Option<Axis> {
    let known = axes.iter().position(|other| *other == def);
    let axis = Axis::new(known.unwrap_or(axes.len()))?;
    axes.extend(known.is_none().then_some(def));
    Some(axis)
}
