//! One run of a rule's [trial](super::trial), and the elements at which its sides differ.

use fusewright_graph::{DType, Scalar, Tensor};

use super::draws::Draw;
use super::widened::rounding;

/// How many times further than rounding explains the sides must lie apart to differ.
pub(super) const SAFETY: f64 = 3.0;

/// The sides on one set of arguments.
pub(super) struct Run {
    pub draw: Draw,
    pub arguments: Vec<Tensor>,
    pub written: [Vec<f64>; 2],
    pub wide: [Vec<f64>; 2],
}

/// An element at which the sides lie this far apart.
pub(super) type Gap = (usize, f64);

impl Run {
    /// Where the sides differ in `f64` by more than a rounding, and also as written, with a number on the left.
    pub fn differences(&self, dtype: DType) -> Vec<Gap> {
        let ([p, q], [x, y]) = (&self.written, &self.wide);
        let gap = |i: usize| match (x[i] - y[i]).abs() {
            _ if p[i] == q[i] && dtype.is_float() || !p[i].is_finite() || !x[i].is_finite() => None,
            _ if !y[i].is_finite() => self.draw.is_ordinary().then_some((i, f64::INFINITY)),
            gap => (gap > rounding(dtype) * x[i].abs()).then_some((i, gap)),
        };
        (0..x.len()).filter_map(gap).collect()
    }

    /// Where the written left side is right and not about to overflow, and the written right side is far from it.
    pub fn losses(&self, dtype: DType) -> Vec<Gap> {
        let ([p, q], [x, _]) = (&self.written, &self.wide);
        let has_room = |value: f64| Scalar::from_f64(2.0 * value, dtype).to_f64(dtype).is_finite();
        let is_right = |&i: &usize| has_room(p[i]) && (p[i] - x[i]).abs() <= x[i].abs() / 8.0;
        let largest = (0..x.len()).filter(is_right).map(|i| p[i].abs()).fold(0.0, f64::max);
        let gap = |i: usize| match (p[i] - q[i]).abs() {
            _ if !q[i].is_finite() => Some((i, p[i].abs().max(largest))),
            gap => (gap > SAFETY * rounding(dtype) * largest).then_some((i, gap)),
        };
        (0..x.len()).filter(is_right).filter_map(gap).collect()
    }
}
