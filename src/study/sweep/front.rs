//! The Pareto front: the points that fit, and that no other beats on one measure without losing on another.

use itertools::Itertools;

use crate::compare::Figures;

/// What a point takes of each measure. Less is better, and `None` is unknown.
pub type Tolls = Vec<Option<f64>>;

/// The names of the measures of [`tolls`].
pub const MEASURES: [&str; 4] = ["latency", "throughput", "energy", "cost"];

/// The last three are for a unit of work.
pub fn tolls(figures: &Figures) -> Tolls {
    let service = &figures.service;
    // A program that takes no time has no throughput, and none beats it.
    let time_s = Some(service.units_per_s().map_or(0.0, f64::recip));
    vec![Some(figures.latency_s), time_s, Some(service.j_per_million_units()), service.usd_per_million_units()]
}

/// The positions of the points that none beats, in order. `None` is a point that is out of the running.
pub fn front(points: &[Option<Tolls>]) -> Vec<usize> {
    let is_unbeaten = |point: &Tolls| !points.iter().flatten().any(|other| beats(other, point));
    points.iter().positions(|point| point.as_ref().is_some_and(is_unbeaten)).collect()
}

/// An unknown figure might be anything, so a point with a price never beats one without, nor loses to it.
fn beats(one: &Tolls, other: &Tolls) -> bool {
    one.iter().zip(other).all(|(one, other)| one.is_some() == other.is_some() && one <= other) && one != other
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_trades_and_unknowns_stay() {
        let priced = [(1.0, 9.0), (2.0, 5.0), (2.0, 5.0), (2.0, 6.0), (9.0, 9.0)].map(|(time, usd)| (time, Some(usd)));
        let points =
            priced.into_iter().chain([(0.5, None), (0.7, None)]).map(|(time, usd)| Some(vec![Some(time), usd]));
        assert_eq!(front(&points.chain([None]).collect_vec()), [0, 1, 2, 5]);
    }
}
