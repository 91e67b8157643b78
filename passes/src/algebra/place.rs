//! A factor of an axis. An axis keeps its identity as one through reshapes that merge it with its neighbours.

use fusewright_graph::Dims;
use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub axis: usize,
    /// The distance along the axis between two neighbouring positions of the factor.
    pub stride: usize,
    pub extent: usize,
}

impl Place {
    /// A whole axis.
    pub fn of(shape: &[usize], axis: usize) -> Self {
        Self { axis, stride: 1, extent: shape[axis] }
    }

    pub fn on(self, axis: usize) -> Self {
        Self { axis, ..self }
    }

    /// The same factor once its tensor is reshaped, if it then lies within one axis.
    pub fn reshaped(self, from: &[usize], to: &[usize]) -> Option<Self> {
        let below = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product::<usize>();
        let flat = self.stride * below(from, self.axis);
        let holds = |&axis: &usize| {
            flat.is_multiple_of(below(to, axis)) && (below(to, axis) * to[axis]).is_multiple_of(flat * self.extent)
        };
        (0..to.len()).find(holds).map(|axis| Self { axis, stride: flat / below(to, axis), extent: self.extent })
    }

    /// Whether another is a factor of this one.
    pub fn contains(self, other: Self) -> bool {
        let ends_within = (self.stride * self.extent).is_multiple_of(other.stride * other.extent);
        self.axis == other.axis && other.stride.is_multiple_of(self.stride) && ends_within
    }
}

/// The shape in which each of these disjoint places is an axis of its own, and the axis of each.
pub(super) fn unfolded(shape: &[usize], places: &[Place]) -> (Dims, Dims) {
    let (mut extents, mut axes) = (Dims::new(), Dims::from_elem(0, places.len()));
    for (axis, &extent) in shape.iter().enumerate() {
        let (mut left, first) = (extent, extents.len());
        let own = places.iter().enumerate().filter(|(_, place)| place.axis == axis);
        for (position, place) in own.sorted_by_key(|(_, place)| std::cmp::Reverse(place.stride)) {
            extents.extend(Some(left / place.extent / place.stride).filter(|&outer| outer > 1));
            axes[position] = extents.len();
            extents.push(place.extent);
            left = place.stride;
        }
        extents.extend((left > 1 || extents.len() == first).then_some(left));
    }
    (extents, axes)
}
