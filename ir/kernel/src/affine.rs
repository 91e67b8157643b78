//! Static indices: a constant plus multiples of axes.

use std::ops::{Add, Mul, RangeInclusive, Sub};

use smallvec::{SmallVec, smallvec};

use crate::axis::AxisDef;
use crate::{Axis, AxisSet};

/// A constant plus multiples of axes.
///
/// Invariant: terms are sorted by axis and none is zero, so equal functions are equal values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    /// The value where every axis is at 0.
    pub constant: i64,
    terms: SmallVec<[(Axis, i64); 2]>,
}

impl Affine {
    pub(crate) fn constant(constant: i64) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    /// The row-major position of `index` in `shape`.
    pub(crate) fn flatten(index: &[Self], shape: &[usize]) -> Self {
        index.iter().zip(shape).fold(Self::default(), |outer, (inner, &extent)| outer * extent as i64 + inner)
    }

    /// Each axis with its coefficient.
    pub fn terms(&self) -> &[(Axis, i64)] {
        &self.terms
    }

    /// The axes that it depends on.
    pub fn axes(&self) -> AxisSet {
        self.terms.iter().map(|&(axis, _)| axis).collect()
    }

    /// What one step along an axis adds.
    pub fn coefficient(&self, axis: Axis) -> i64 {
        self.terms.iter().find(|term| term.0 == axis).map_or(0, |term| term.1)
    }

    /// The least and the greatest value over whole axes.
    pub(crate) fn range(&self, axes: &[AxisDef]) -> RangeInclusive<i64> {
        let reach = self.terms.iter().map(|&(axis, coefficient)| coefficient * (axes[axis.index()].extent as i64 - 1));
        let (low, high) = reach.fold((0, 0), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
        self.constant + low..=self.constant + high
    }

    /// Whether the axes act as digits of a mixed radix, so that no value is taken twice.
    pub(crate) fn is_injective(&self, axes: &[AxisDef]) -> bool {
        let mut terms = self.terms.clone();
        terms.sort_by_key(|term| term.1.abs());
        let mut covered = 0;
        terms.iter().all(|&(axis, coefficient)| {
            let clears = coefficient.abs() > covered;
            covered += coefficient.abs() * (axes[axis.index()].extent as i64 - 1);
            clears
        })
    }

    /// The quotient and remainder by `divisor`, where both are affine over whole axes.
    pub(crate) fn div_rem(&self, divisor: i64, axes: &[AxisDef]) -> Option<(Self, Self)> {
        let (whole, rest): (SmallVec<_>, SmallVec<_>) =
            self.terms.iter().copied().partition(|term| term.1 % divisor == 0);
        let mut remainder = Self { constant: 0, terms: rest };
        let (low, high) = remainder.range(axes).into_inner();
        remainder.constant = (self.constant + low).rem_euclid(divisor) - low;
        let terms = whole.into_iter().map(|(axis, coefficient)| (axis, coefficient / divisor)).collect();
        let quotient = Self { constant: (self.constant - remainder.constant) / divisor, terms };
        (remainder.constant + high < divisor).then_some((quotient, remainder))
    }

    /// An index that is negative just where this one is, and whose coefficients have no common factor.
    pub(crate) fn in_lowest_terms(mut self) -> Self {
        let factor = self.terms.iter().fold(0, |factor, term| num_integer::gcd(factor, term.1)).max(1);
        self.terms.iter_mut().for_each(|term| term.1 /= factor);
        Self { constant: self.constant.div_euclid(factor), ..self }
    }

    fn add_scaled(mut self, other: &Self, factor: i64) -> Self {
        self.constant += factor * other.constant;
        for &(axis, coefficient) in &other.terms {
            match self.terms.binary_search_by_key(&axis, |term| term.0) {
                Ok(position) => self.terms[position].1 += factor * coefficient,
                Err(position) => self.terms.insert(position, (axis, factor * coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl From<Axis> for Affine {
    fn from(axis: Axis) -> Self {
        Self { constant: 0, terms: smallvec![(axis, 1)] }
    }
}

impl Add<&Affine> for Affine {
    type Output = Self;
    fn add(self, other: &Self) -> Self {
        self.add_scaled(other, 1)
    }
}

impl Sub<&Affine> for Affine {
    type Output = Self;
    fn sub(self, other: &Self) -> Self {
        self.add_scaled(other, -1)
    }
}

impl Add<i64> for Affine {
    type Output = Self;
    fn add(self, constant: i64) -> Self {
        Self { constant: self.constant + constant, ..self }
    }
}

impl Mul<i64> for Affine {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        Self::default().add_scaled(&self, factor)
    }
}
