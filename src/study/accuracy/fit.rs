//! Bounded, robust least squares, with a pull toward each unknown's default.
//!
//! An unknown is fitted as its *place* in its range, from 0 to 1, and the solver moves an angle whose sine gives the
//! place, so no step can leave the range. Nothing here knows a chip.

use std::ops::RangeInclusive;

use itertools::Itertools;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::storage::Owned;
use nalgebra::{DMatrix, DVector, Dyn};
use rayon::prelude::*;

/// Past this size, an error counts by its size and not by its square, so that outliers do not steer the fit.
const OUTLIER: f64 = 0.04;

/// What is expected of an unknown before any measurement: it lies within this share of its range from its default.
const PRIOR: f64 = 0.2;

/// What is expected of a row's error before any measurement, and the number of rows that this belief is worth.
const USUAL_ERROR: (f64, f64) = (0.1, 8.0);

/// The change of place over which a slope is taken. Costs have corners, and a step this long sees past them.
const STEP: f64 = 0.004;

/// A step so short that two unknowns with the same effect get slopes in exact proportion.
const FINE_STEP: f64 = 1e-5;

/// To see whether an unknown leans on the others' defaults, they are held this many times more loosely.
const SLACK: f64 = 100.0;

/// The changes to every place at once from which a search also starts.
const SHIFTS: [f64; 3] = [0.0, 0.15, -0.15];

/// The solver stops after this many evaluations for each unknown, or when a step gains less than the tolerance.
const PATIENCE: usize = 3;
const TOLERANCE: f64 = 1e-4;

#[derive(Clone, Debug)]
pub(super) struct Unknown {
    pub default: f64,
    pub range: RangeInclusive<f64>,
}

/// The errors to bring down.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub unknowns: &'a [Unknown],
    /// From a value for each unknown to the logarithm of each estimate over its measurement.
    pub errors: &'a (dyn Fn(&[f64]) -> Vec<f64> + Sync),
    /// The share of an independent measurement that each error is worth.
    pub weights: &'a [f64],
}

impl Unknown {
    /// A range of positive values is taken on a logarithmic scale.
    fn at(&self, place: f64) -> f64 {
        let (least, most) = (*self.range.start(), *self.range.end());
        let value = if least > 0.0 { least * libm::pow(most / least, place) } else { least + (most - least) * place };
        value.clamp(least, most)
    }

    fn place(&self, value: f64) -> f64 {
        let (least, most) = (*self.range.start(), *self.range.end());
        let value = value.clamp(least, most);
        let place = if least > 0.0 {
            libm::log(value / least) / libm::log(most / least)
        } else {
            (value - least) / (most - least)
        };
        if place.is_finite() { place } else { 0.0 }
    }
}

impl Problem<'_> {
    /// The best values near `start`, or near a few other points around it.
    ///
    /// Two limits can explain the same slowness, such as an efficiency and the power limit. Whichever binds first
    /// hides the other's slope, so one descent may never try it.
    pub fn explore(self, start: &[f64]) -> Vec<f64> {
        let (noise, places) = (self.noise(start), self.places(start));
        let shifted = SHIFTS.map(|shift| self.values(&places.iter().map(|place| place + shift).collect_vec()));
        let found = shifted.iter().map(|start| self.descend(start, noise));
        let loss = |values: &[f64]| self.residuals(&self.places(values), noise).norm_squared();
        found.min_by(|a, b| loss(a).total_cmp(&loss(b))).expect("there is a shift")
    }

    /// The best values near `start`.
    pub fn solve(self, start: &[f64]) -> Vec<f64> {
        self.descend(start, self.noise(start))
    }

    fn descend(self, start: &[f64], noise: f64) -> Vec<f64> {
        // At the very end of a range the sine has no slope, and the solver could not leave it.
        let angles = self.places(start).into_iter().map(|place| libm::asin(2.0 * place.clamp(0.01, 0.99) - 1.0));
        let search = Search { problem: self, noise, angles: DVector::from_vec(angles.collect()) };
        let (search, _) = LevenbergMarquardt::new().with_tol(TOLERANCE).with_patience(PATIENCE).minimize(search);
        self.values(&search.places())
    }

    /// The typical error that is left at these values.
    pub fn noise(self, values: &[f64]) -> f64 {
        let (usual, worth) = USUAL_ERROR;
        let squares = (self.errors)(values).into_iter().zip(self.weights).map(|(error, it)| it * robust(error).powi(2));
        ((squares.sum::<f64>() + worth * usual * usual) / (self.weights.iter().sum::<f64>() + worth)).sqrt()
    }

    /// For each unknown, the share of its uncertainty that the measurements leave: 1 if they say nothing of it.
    pub fn doubts(self, values: &[f64]) -> Vec<f64> {
        let slopes = self.slopes(&self.places(values), self.noise(values), STEP);
        let covariance = slopes.tr_mul(&slopes).try_inverse();
        (0..values.len()).map(|it| covariance.as_ref().map_or(1.0, |matrix| matrix[(it, it)].sqrt() / PRIOR)).collect()
    }

    /// As [`Problem::doubts`], if no other unknown's default were known. It is high for each term of a measured sum.
    pub fn doubts_alone(self, values: &[f64]) -> Vec<f64> {
        let slopes = self.slopes(&self.places(values), self.noise(values), FINE_STEP);
        let of_errors = slopes.rows(0, self.weights.len());
        let information = of_errors.tr_mul(&of_errors);
        let doubt = |unknown: usize| {
            let pull = |it: usize, _| (PRIOR * if it == unknown { 1.0 } else { SLACK }).powi(-2);
            let precision = &information + DMatrix::from_diagonal(&DVector::from_fn(values.len(), pull));
            precision.try_inverse().map_or(1.0, |covariance| covariance[(unknown, unknown)].sqrt() / PRIOR)
        };
        (0..values.len()).map(doubt).collect()
    }

    fn places(self, values: &[f64]) -> Vec<f64> {
        self.unknowns.iter().zip(values).map(|(unknown, &value)| unknown.place(value)).collect()
    }

    fn values(self, places: &[f64]) -> Vec<f64> {
        self.unknowns.iter().zip(places).map(|(unknown, &place)| unknown.at(place)).collect()
    }

    /// Each error, then each unknown's distance from its default, in units of what is expected of it.
    fn residuals(self, places: &[f64], noise: f64) -> DVector<f64> {
        self.residuals_of(&(self.errors)(&self.values(places)), places, noise)
    }

    fn residuals_of(self, errors: &[f64], places: &[f64], noise: f64) -> DVector<f64> {
        let errors = errors.iter().copied().zip(self.weights);
        let pulls = self.unknowns.iter().zip(places).map(|(it, place)| (place - it.place(it.default)) / PRIOR);
        DVector::from_vec(errors.map(|(error, weight)| robust(error) * weight.sqrt() / noise).chain(pulls).collect())
    }

    /// A column for each unknown.
    fn slopes(self, places: &[f64], noise: f64, step: f64) -> DMatrix<f64> {
        let errors = (self.errors)(&self.values(places));
        let here = self.residuals_of(&errors, places, noise);
        let column = |unknown: usize| {
            let (mut moved, step) = (places.to_vec(), if places[unknown] < 0.5 { step } else { -step });
            moved[unknown] += step;
            // An unknown whose range is one value changes no error.
            let range = &self.unknowns[unknown].range;
            let is_fixed = range.start() == range.end();
            let there =
                if is_fixed { self.residuals_of(&errors, &moved, noise) } else { self.residuals(&moved, noise) };
            (there - &here) / step
        };
        DMatrix::from_columns(&(0..places.len()).into_par_iter().map(column).collect::<Vec<_>>())
    }
}

/// The number whose square is the pseudo-Huber loss of an error.
fn robust(error: f64) -> f64 {
    (2.0 * OUTLIER * ((error * error + OUTLIER * OUTLIER).sqrt() - OUTLIER)).max(0.0).sqrt().copysign(error)
}

struct Search<'a> {
    problem: Problem<'a>,
    noise: f64,
    angles: DVector<f64>,
}

impl Search<'_> {
    fn places(&self) -> Vec<f64> {
        self.angles.iter().map(|&angle| (1.0 + libm::sin(angle)) / 2.0).collect_vec()
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for Search<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, angles: &DVector<f64>) {
        self.angles.copy_from(angles);
    }

    fn params(&self) -> DVector<f64> {
        self.angles.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        Some(self.problem.residuals(&self.places(), self.noise))
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        let turning = self.angles.map(|angle| libm::cos(angle) / 2.0);
        Some(self.problem.slopes(&self.places(), self.noise, STEP) * DMatrix::from_diagonal(&turning))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fits `a + b * x` to a line, beside an unknown that nothing depends on.
    fn line(range_of_b: RangeInclusive<f64>, outlier: f64) -> (Vec<f64>, Vec<f64>) {
        let unknowns =
            [(1.0, 0.0..=10.0), (1.0, range_of_b), (5.0, 1.0..=9.0)].map(|(default, range)| Unknown { default, range });
        let measured = |x: f64| (3.0 + 2.0 * x) * if x == 7.0 { outlier } else { 1.0 };
        let errors = |it: &[f64]| (0..60).map(f64::from).map(|x| ((it[0] + it[1] * x) / measured(x)).ln()).collect();
        let problem = Problem { unknowns: &unknowns, errors: &errors, weights: &[1.0; 60] };
        let values = problem.solve(&problem.solve(&[1.0, 1.0, 5.0]));
        (problem.doubts(&values), values)
    }

    #[test]
    fn it_finds_what_the_errors_determine_in_spite_of_an_outlier_and_leaves_the_rest() {
        let (doubts, values) = line(0.5..=4.0, 10.0);
        assert!(values.iter().zip([3.0, 2.0, 5.0]).all(|(found, it)| (found / it - 1.0).abs() < 0.02), "{values:?}");
        assert!(doubts[0] < 0.3 && doubts[1] < 0.3 && doubts[2] > 0.999, "{doubts:?}");
    }

    #[test]
    fn a_term_of_a_measured_sum_is_in_doubt_however_wide_its_range() {
        let unknowns = [0.1..=100.0, 1.0..=3.0, 0.5..=4.0].map(|range| Unknown { default: 2.0, range });
        let errors =
            |it: &[f64]| (0..60).map(f64::from).map(|x| ((it[0] + it[1] + it[2] * x) / (4.0 + 2.0 * x)).ln()).collect();
        let problem = Problem { unknowns: &unknowns, errors: &errors, weights: &[1.0; 60] };
        let (doubts, alone) = (problem.doubts(&[2.0; 3]), problem.doubts_alone(&[2.0; 3]));
        assert!(doubts[0] < 0.3 && alone[0] > 0.9 && alone[1] > 0.9 && alone[2] < 0.3, "{doubts:?} {alone:?}");
    }

    #[test]
    fn it_stops_at_the_end_of_a_range() {
        let slope = line(0.5..=1.5, 1.0).1[1];
        assert!((1.49..=1.5).contains(&slope), "{slope}");
    }
}
