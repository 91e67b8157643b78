//! Which rows are best, and how far the errors let that be said.

use itertools::Itertools;
use serde::Serialize;

use super::Row;
use crate::service::{Estimate, Measures, Verdict};

/// The best among the contenders. Rows are named by their positions, and of two that tie the first wins.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The rows that fit, with every limit met or in doubt. If there are none, those within the error of that.
    pub contenders: Vec<usize>,
    /// The least latency, with the transfer of inputs at a rate.
    pub fastest: Option<Lead>,
    /// The least energy for a unit of work.
    pub most_frugal: Option<Lead>,
    /// The least cost for a unit of work, among those that have a price.
    pub cheapest: Option<Lead>,
    /// The cheapest row that is cheaper still, and lost only because a limit is within its error.
    pub borderline: Option<usize>,
    /// The contenders that have no price, and so might be the cheapest.
    pub unpriced: Vec<usize>,
}

/// The best row by one measure.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Lead {
    /// The winner.
    pub row: usize,
    /// The next best.
    pub runner_up: Option<usize>,
    /// The runner-up's figure over the winner's.
    pub ratio: Option<f64>,
    /// The rows whose likely ranges meet the winner's, the best first. A row without a range has only its estimate.
    pub within_error_of: Vec<usize>,
    /// Which of the winner and the runner-up are datasheet-only in this measure.
    pub uncalibrated: Vec<usize>,
    /// Which of the two are calibrated, but have no range for this program.
    pub unranged: Vec<usize>,
    /// Which of the two have a doubt about this measure.
    pub doubted: Vec<usize>,
}

type Measure = fn(&Measures) -> Option<Estimate>;

impl Ranking {
    pub(crate) fn of(rows: &[Row]) -> Self {
        let fitting = |worst: &[Verdict]| {
            let has_it = |row: &Row| row.figures.iter().any(|it| it.fits && worst.contains(&it.service.verdict()));
            rows.iter().positions(has_it).collect_vec()
        };
        // A row in doubt may well be the best, so it contends, and a lead that rests on it says so.
        let (clear, unsure) = (fitting(&[Verdict::Met, Verdict::InDoubt]), fitting(&[Verdict::WithinError]));
        let contenders = if clear.is_empty() { unsure.clone() } else { clear };
        let ranked = |among: &[usize], measure: Measure| {
            let figure = |&row: &usize| Some((row, measure(&rows[row].figures.as_ref()?.service.measures)?));
            among.iter().filter_map(figure).sorted_by(|a, b| a.1.estimate.total_cmp(&b.1.estimate)).collect_vec()
        };
        let by_cost = ranked(&contenders, |it| it.usd);
        let undercuts =
            |&(_, cost): &(usize, Estimate)| by_cost.first().is_none_or(|best| cost.estimate < best.1.estimate);
        let is_unpriced = |&row: &usize| rows[row].figures.as_ref().is_some_and(|it| it.service.price.is_none());
        Self {
            fastest: Lead::of(&ranked(&contenders, |it| it.response_s)),
            most_frugal: Lead::of(&ranked(&contenders, |it| it.energy_j)),
            cheapest: Lead::of(&by_cost),
            borderline: ranked(&unsure, |it| it.usd).into_iter().find(undercuts).map(|(row, _)| row),
            unpriced: contenders.iter().copied().filter(is_unpriced).collect(),
            contenders,
        }
    }

    /// Each lead that there is, by its name: `fastest`, `most frugal` or `cheapest`.
    pub fn leads(&self) -> impl Iterator<Item = (&'static str, &Lead)> {
        let all = [("fastest", &self.fastest), ("most frugal", &self.most_frugal), ("cheapest", &self.cheapest)];
        all.into_iter().filter_map(|(name, lead)| Some((name, lead.as_ref()?)))
    }
}

impl Lead {
    /// From rows in order, the best first.
    fn of(ranked: &[(usize, Estimate)]) -> Option<Self> {
        let (&(row, best), rivals) = ranked.split_first()?;
        let top_two =
            |lacks: fn(&Estimate) -> bool| ranked.iter().take(2).filter(|it| lacks(&it.1)).map(|it| it.0).collect();
        let over_best = |next: f64| if next == best.estimate { 1.0 } else { next / best.estimate };
        Some(Self {
            row,
            runner_up: rivals.first().map(|next| next.0),
            ratio: rivals.first().map(|next| over_best(next.1.estimate)),
            within_error_of: rivals.iter().filter(|it| it.1.span()[0] <= best.span()[1]).map(|it| it.0).collect(),
            uncalibrated: top_two(|figure| !figure.calibrated),
            unranged: top_two(|figure| figure.calibrated && figure.likely.is_none()),
            doubted: top_two(|figure| figure.doubted),
        })
    }
}
