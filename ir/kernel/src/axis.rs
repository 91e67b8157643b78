//! The axes that a whole kernel shares.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use crate::affine::Affine;

/// Names an axis of one body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis(u8);

/// A set of one body's axes. It iterates in order of id, which is also the order of a tile's axes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u64);

/// What an axis ranges over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AxisDef {
    pub extent: usize,
    /// A plan tiles an axis that has no hull. One that has is *derived*: its range follows from theirs.
    pub hull: Option<Hull>,
    /// The tileable axes whose tiles move this axis's range: itself, unless it is derived.
    pub bases: AxisSet,
}

/// The least strided range that holds every value of some indices, clipped to the axis's extent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hull {
    /// With none, the range is the whole extent. Axes outside the derived axis's `bases` count whole.
    pub indices: Vec<Affine>,
    /// Divides the range, rounding down.
    pub divisor: i64,
}

impl AxisDef {
    /// The index and the divisor of a hull that has one index.
    pub fn quotient(&self) -> Option<(&Affine, i64)> {
        let Hull { indices, divisor } = self.hull.as_ref()?;
        if let [index] = &indices[..] { Some((index, *divisor)) } else { None }
    }
}

impl Axis {
    /// The most axes that a body can have.
    pub(crate) const LIMIT: usize = u64::BITS as usize;

    pub(crate) fn new(index: usize) -> Option<Self> {
        (index < Self::LIMIT).then_some(Self(index as u8))
    }

    /// The axis's position in its body, to index a table with.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl AxisSet {
    /// No axis.
    pub const EMPTY: Self = Self(0);

    /// The first `count` axes of a body.
    pub(crate) fn first(count: usize) -> Self {
        (0..count).filter_map(Axis::new).collect()
    }

    /// Whether `axis` is in the set.
    pub fn contains(self, axis: Axis) -> bool {
        self.0 >> axis.0 & 1 == 1
    }

    /// Whether every axis of this set is in `other`.
    pub fn is_subset(self, other: Self) -> bool {
        (self - other).is_empty()
    }

    /// Whether the two sets have an axis in common.
    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Whether there is no axis.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The number of axes.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The axes in order of id.
    pub fn iter(self) -> impl Iterator<Item = Axis> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lowest = (rest != 0).then(|| Axis(rest.trailing_zeros() as u8))?;
            rest &= rest - 1;
            Some(lowest)
        })
    }

    /// The number of this set's axes that precede `axis`: its position in a tile over the set.
    pub(crate) fn rank_of(self, axis: Axis) -> usize {
        Self(self.0 & ((1 << axis.0) - 1)).len()
    }
}

impl From<Axis> for AxisSet {
    fn from(axis: Axis) -> Self {
        Self(1 << axis.0)
    }
}

impl<T: Into<AxisSet>> FromIterator<T> for AxisSet {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        parts.into_iter().fold(Self::EMPTY, |set, part| set | part.into())
    }
}

impl BitOr for AxisSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for AxisSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for AxisSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for AxisSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "i{}", self.0)
    }
}

impl fmt::Debug for AxisSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", itertools::join(self.iter(), ", "))
    }
}
