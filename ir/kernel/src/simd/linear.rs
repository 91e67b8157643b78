//! Addresses and indices inside a sweep.

use std::ops::{Add, BitOr, Mul};

use smallvec::{SmallVec, smallvec};

use super::Id;
use crate::Axis;

/// What a sweep can loop over: one of the body's axes, or a range that the lowering adds, such as a padded one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(pub(super) u8);

/// A set of one launch's dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DimSet(u128);

/// What an index is a sum of multiples of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Var {
    /// The position along a dimension.
    Dim(Dim),
    /// An `i64` that is computed as the sweep runs, from 0 to this bound.
    Value(Id, i64),
}

/// A constant plus multiples of variables. Invariant: terms are sorted, and none is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    /// The value where every variable is 0.
    pub constant: i64,
    pub(super) terms: SmallVec<[(Var, i64); 3]>,
}

impl Dim {
    /// The most dimensions that a launch can have.
    pub(super) const LIMIT: usize = u128::BITS as usize;

    /// Its position, to index a table with. A body's axes keep theirs.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl From<Axis> for Dim {
    fn from(axis: Axis) -> Self {
        Self(axis.index() as u8)
    }
}

impl DimSet {
    /// Whether `dim` is in the set.
    pub fn contains(self, dim: Dim) -> bool {
        self.0 >> dim.0 & 1 == 1
    }
}

impl From<Dim> for DimSet {
    fn from(dim: Dim) -> Self {
        Self(1 << dim.0)
    }
}

impl BitOr for DimSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl<T: Into<DimSet>> FromIterator<T> for DimSet {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), |set, part| set | part.into())
    }
}

impl Linear {
    pub(super) fn constant(constant: i64) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    /// Each variable with its coefficient.
    pub fn terms(&self) -> &[(Var, i64)] {
        &self.terms
    }

    /// What one step along a dimension adds, not counting what it does to computed values.
    pub fn coefficient(&self, dim: Dim) -> i64 {
        self.terms.iter().find(|term| term.0 == Var::Dim(dim)).map_or(0, |term| term.1)
    }

    /// The computed values that it holds.
    pub fn values(&self) -> impl Iterator<Item = Id> {
        self.terms.iter().filter_map(|term| if let Var::Value(id, _) = term.0 { Some(id) } else { None })
    }
}

impl From<Var> for Linear {
    fn from(var: Var) -> Self {
        Self { constant: 0, terms: smallvec![(var, 1)] }
    }
}

impl From<Dim> for Linear {
    fn from(dim: Dim) -> Self {
        Var::Dim(dim).into()
    }
}

impl Add for Linear {
    type Output = Self;
    fn add(mut self, other: Self) -> Self {
        self.constant += other.constant;
        for (var, coefficient) in other.terms {
            match self.terms.binary_search_by_key(&var, |term| term.0) {
                Ok(position) => self.terms[position].1 += coefficient,
                Err(position) => self.terms.insert(position, (var, coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl Add<i64> for Linear {
    type Output = Self;
    fn add(self, constant: i64) -> Self {
        Self { constant: self.constant + constant, ..self }
    }
}

impl Mul<i64> for Linear {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        let terms = self.terms.into_iter().map(|(var, coefficient)| (var, coefficient * factor));
        Self { constant: self.constant * factor, terms: terms.filter(|term| term.1 != 0).collect() }
    }
}
