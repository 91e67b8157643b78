//! A figure with its likely range, and whether it keeps to a limit. No range is made up where measurements give none.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A figure, and how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Estimate {
    /// The model's figure.
    pub estimate: f64,
    /// Where a real run would likely lie, if held-out measurements give a range.
    pub likely: Option<[f64; 2]>,
    /// Whether the chip was fitted to measurements of it. If not, it is datasheet-only.
    pub calibrated: bool,
    /// Whether the report's `trust` lists a doubt about it.
    #[serde(default)]
    pub doubted: bool,
}

/// An estimate against the most that it may be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// The most that it may be.
    pub limit: f64,
    /// What it is.
    #[serde(flatten)]
    pub figure: Estimate,
    /// The answer. Where the figure has no range, it rests on the bare estimate.
    pub verdict: Verdict,
}

/// Whether a limit is kept, from the best answer to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The estimate and all its likely range keep to it.
    #[strum(to_string = "met")]
    Met,
    /// The estimate keeps to it, but is datasheet-only or has a doubt.
    #[strum(to_string = "in doubt")]
    InDoubt,
    /// The limit lies inside the likely range, or between it and the estimate.
    #[strum(to_string = "within the error")]
    WithinError,
    /// The estimate and all its likely range exceed it.
    #[strum(to_string = "missed")]
    Missed,
}

impl Estimate {
    /// The least range that holds both the estimate and what is likely. A biased model's estimate lies outside that.
    pub(crate) fn span(&self) -> [f64; 2] {
        let [least, most] = self.likely.unwrap_or([self.estimate; 2]);
        [least.min(self.estimate), most.max(self.estimate)]
    }

    /// A figure that never falls as this one rises.
    pub(crate) fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        Self { estimate: rising(self.estimate), likely: self.likely.map(|ends| ends.map(rising)), ..self }
    }

    pub(crate) fn against(self, limit: f64) -> Check {
        let verdict = match self.span() {
            [_, most] if most <= limit && (self.doubted || !self.calibrated) => Verdict::InDoubt,
            [_, most] if most <= limit => Verdict::Met,
            [least, _] if least > limit => Verdict::Missed,
            _ => Verdict::WithinError,
        };
        Check { limit, figure: self, verdict }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    fn verdicts(likely: Option<[f64; 2]>) -> [Verdict; 5] {
        [7.0, 9.0, 10.0, 11.0, 13.0]
            .map(|limit| Estimate { estimate: 10.0, likely, calibrated: true, doubted: false }.against(limit).verdict)
    }

    #[test]
    fn a_doubted_or_datasheet_only_estimate_can_miss_a_limit_and_cannot_meet_one() {
        let doubted = Estimate { estimate: 10.0, likely: None, calibrated: true, doubted: true };
        for figure in [doubted, Estimate { calibrated: false, doubted: false, ..doubted }] {
            assert_eq!([9.0, 1e9].map(|limit| figure.against(limit).verdict), [Missed, InDoubt]);
        }
    }

    #[test]
    fn only_a_range_puts_a_limit_within_the_error() {
        assert_eq!(verdicts(None), [Missed, Missed, Met, Met, Met]);
        assert_eq!(verdicts(Some([8.0, 12.0])), [Missed, WithinError, WithinError, WithinError, Met]);
        assert_eq!(verdicts(Some([11.5, 12.0])), [Missed, Missed, WithinError, WithinError, Met]);
    }
}
