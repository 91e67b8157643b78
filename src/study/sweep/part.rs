//! A sweep in parts, which other processes or machines may compile. It serves the Python package, and is no part of
//! what this crate promises.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Space, Sweep};
use crate::compare::{Figures, Row};
use crate::service::Measures;
use crate::{Diagnostic, Result, Target};

/// What some consecutive points gave. Its serialised form is for the same version of this crate alone, and a format
/// must bring each float back exactly: `serde_json` needs its feature `float_roundtrip`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    first: usize,
    outcomes: Vec<Outcome>,
}

/// A row, with the measures that its own JSON leaves out.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Outcome {
    target: String,
    error: Option<String>,
    figures: Option<(Measures, Figures)>,
}

#[doc(hidden)]
impl Space {
    /// The number of points, unless [`Space::sweep`] would refuse the space before it compiled any.
    pub fn point_count(&self) -> Result<usize> {
        Ok(self.checked_points()?.len())
    }

    /// Compiles the points at these positions. Any beyond the last are left out.
    pub fn sweep_part<T: Target + Clone + 'static>(
        &self,
        positions: Range<usize>,
        chip: impl Fn(&str, &[(String, String)]) -> Result<T> + Sync,
    ) -> Result<Part> {
        let (points, first) = (self.checked_points()?, positions.start);
        let rows = self.rows(points.get(first..positions.end.min(points.len())).unwrap_or_default(), &chip)?;
        let outcome = |Row { target, error, figures, .. }| Outcome {
            target,
            error,
            figures: figures.map(|figures| (figures.service.measures, figures)),
        };
        Ok(Part { first, outcomes: rows.into_iter().map(outcome).collect() })
    }

    /// What [`Space::sweep`] gives, from parts in any order that hold each point once.
    pub fn join<T: Target + Clone + 'static>(
        &self,
        mut parts: Vec<Part>,
        chip: impl Fn(&str, &[(String, String)]) -> Result<T> + Sync,
    ) -> Result<Sweep> {
        let points = self.checked_points()?;
        parts.sort_by_key(|part| part.first);
        let held = parts.iter().flat_map(|part| (part.first..).take(part.outcomes.len()));
        if !held.eq(0..points.len()) {
            return Err(Diagnostic::new("the parts do not hold each point of the sweep once").into());
        }
        let row = |Outcome { target, error, figures }| {
            let figures = figures.map(|(measures, mut figures): (_, Figures)| {
                figures.service.measures = measures;
                figures
            });
            Row { target, point: Default::default(), error, ratios: None, figures }
        };
        self.conclude(&points, parts.into_iter().flat_map(|part| part.outcomes).map(row).collect(), &chip)
    }
}
