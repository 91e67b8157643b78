//! One number of a chip file, with what the file says about it.

use std::ops::RangeInclusive;

use super::{Expected, Fields, Question};

/// One number of a chip's description.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Figure {
    /// Its dotted key, which names its unit.
    pub key: String,
    /// Its value.
    pub value: f64,
    /// The values that are accepted.
    pub range: RangeInclusive<f64>,
    /// Where it comes from.
    pub provenance: Provenance,
    /// How far a calibration may move it, if at all.
    pub freedom: Option<Freedom>,
}

/// Where a figure comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provenance {
    /// This publication.
    Source(String),
    /// A guess, for this reason.
    Assumed(String),
    /// A fit to these measurements.
    Fitted(String),
    /// A plain number, or an override.
    Unstated,
}

/// What is known of a free figure before any measurement.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Freedom {
    /// The value that it keeps unless measurements say otherwise.
    pub default: f64,
    /// The values that are physically possible.
    pub range: RangeInclusive<f64>,
}

/// The keys of a figure that is written as a table.
pub(super) const FIGURE_PARTS: [&str; 6] = ["value", "source", "assumed", "fitted", "range", "default"];

impl Fields {
    pub(super) fn figure(&mut self, key: &str, range: RangeInclusive<f64>, whole: bool) -> f64 {
        self.note(key, || Question::Figure(Expected::Number { range: range.clone(), whole }));
        let value = self.bounded(key, &range, whole);
        let [default, physical] = ["default", "range"].map(|part| format!("{key}.{part}"));
        let default = self.has(&default).then(|| self.bounded(&default, &range, whole));
        let physical = self.has(&physical).then(|| self.interval(&physical, range.clone()));
        if whole && physical.is_some() {
            self.reject(key, "is a whole number, so it cannot be fitted; leave out its `range`");
        }
        let freedom = physical.map(|range| Freedom { default: default.unwrap_or(value), range });
        let provenance = self.provenance(key, default.is_some());
        self.figures.push(Figure { key: key.to_owned(), value, range, provenance, freedom });
        value
    }

    /// Beside `fitted`, a source or a reason is that of the default.
    fn provenance(&mut self, key: &str, has_default: bool) -> Provenance {
        self.known.insert(format!("{key}.value"));
        let [source, assumed, fitted] = ["source", "assumed", "fitted"].map(|part| {
            let key = format!("{key}.{part}");
            self.has(&key).then(|| self.text(&key))
        });
        match (source, assumed, fitted) {
            (None, None, None) => Provenance::Unstated,
            (Some(name), None, None) => {
                let listed = format!("sources.{name}");
                Provenance::Source(if self.entries.contains_key(&listed) { self.text(&listed) } else { name })
            }
            (None, Some(reason), None) => Provenance::Assumed(reason),
            (None, None, Some(data)) => Provenance::Fitted(data),
            (None, _, Some(data)) | (_, None, Some(data)) if has_default => Provenance::Fitted(data),
            _ => {
                self.reject(key, "may have only one of `source`, `assumed` and `fitted`");
                Provenance::Unstated
            }
        }
    }
}
