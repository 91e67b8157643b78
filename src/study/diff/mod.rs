//! Two reports, kernel by kernel. Serialised, a [`Diff`] is the JSON that `docs/cli.md` describes.
//!
//! ```
//! use fusewright::diff::{Diff, Kind, Saved};
//! use fusewright::{Fusion, LoadOptions, Model, Options, load_chip};
//!
//! let model = Model::parse("two.fw", "fn main(x: f32[4096]) { return exp(x) + x; }", &LoadOptions::default())?;
//! let (chip, mut options) = (load_chip("h100", &[])?, Options::default());
//! let fused = model.compile(&chip, &options)?.report();
//! options.fusion = Fusion::None;
//! let unfused = model.compile(&chip, &options)?.report();
//!
//! let diff = Diff::new(&Saved::from(&fused), &Saved::from(&unfused))?;
//! assert_eq!(diff.chips[0].kernels[0].kind, Kind::Split);
//! assert_eq!(diff.regressions(&["2%".parse().unwrap()]).len(), 1);
//! # Ok::<(), fusewright::Error>(())
//! ```

mod change;
mod limit;
mod matching;
mod saved;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use strum::IntoEnumIterator;

pub use self::change::{Change, Kind};
pub use self::limit::{Limit, Measure};
use self::saved::SavedReport;
pub use self::saved::{Kernel, Saved};
use crate::report::SCHEMA;
use crate::{Diagnostic, Result};

/// Figures that are this close differ only by the order of a sum, or by their trip through text.
const ROUNDING: f64 = 1e-9;

/// What changed between two reports, or between two lists of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// [`SCHEMA`].
    pub schema: u32,
    /// One for each pair of reports.
    pub chips: Vec<ChipDiff>,
    /// The chips that lack a report on either side.
    pub unmatched: Vec<Unmatched>,
}

/// What changed between two reports.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChipDiff {
    /// The new report's chip.
    pub target: String,
    /// Those that differ, of the version, the chip, the dims and the options. A nested key has a dot, as in `dims.n`.
    pub options: IndexMap<String, Pair<Value>>,
    /// Every total, changed or not.
    pub totals: IndexMap<Measure, Pair<f64>>,
    /// Every kernel of both, the greatest change of latency first.
    pub kernels: Vec<Change>,
}

/// Something before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Pair<T> {
    pub old: T,
    pub new: T,
}

/// A chip that could not be compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Unmatched {
    /// Its name.
    pub target: String,
    /// Why not, as the rest of a sentence about it.
    pub reason: String,
    /// Whether it had a report before.
    pub is_lost: bool,
}

impl Diff {
    /// Two lone reports are compared whatever their chips. Lists are paired by chip, and must have one in common.
    pub fn new(old: &Saved, new: &Saved) -> Result<Self> {
        let mut diff = Self { schema: SCHEMA, chips: Vec::new(), unmatched: Vec::new() };
        let [old, new] = [&old.chips, &new.chips];
        if let (Ok(Ok(old)), Ok(Ok(new))) = (old.values().exactly_one(), new.values().exactly_one()) {
            diff.chips.push(ChipDiff::new(old, new));
            return Ok(diff);
        }
        if !old.keys().any(|target| new.contains_key(target)) {
            let [old, new] = [old, new].map(|chips| chips.keys().join(", "));
            let refusal = Diagnostic::new("the two lists of reports have no chip in common");
            return Err(refusal.note(format!("the old has {old}, and the new has {new}")).into());
        }
        for target in old.keys().chain(new.keys()).unique() {
            let reason = match (old.get(target), new.get(target)) {
                (Some(Ok(old)), Some(Ok(new))) => {
                    diff.chips.push(ChipDiff::new(old, new));
                    continue;
                }
                (None, _) => "is not in the old report".to_owned(),
                (_, None) => "is not in the new report".to_owned(),
                (_, Some(Err(cause))) => format!("fails in the new report: {cause}"),
                (Some(Err(cause)), _) => format!("failed in the old report: {cause}"),
            };
            let is_lost = old.get(target).is_some_and(Result::is_ok);
            diff.unmatched.push(Unmatched { target: target.clone(), reason, is_lost });
        }
        Ok(diff)
    }
}

impl ChipDiff {
    fn new(old: &SavedReport, new: &SavedReport) -> Self {
        // A report that records no options differs in its version, and nothing is known of the rest.
        let has_options = old.options.is_some() && new.options.is_some();
        let [before, after] = [old, new].map(|report| choices(report, has_options));
        let options = before.keys().chain(after.keys()).filter_map(|key| {
            let [old, new] = [&before, &after].map(|side| side.get(key).cloned().unwrap_or_default());
            (old != new).then(|| (key.clone(), Pair { old, new }))
        });
        Self {
            target: new.target.clone(),
            options: options.collect(),
            totals: Measure::iter().map(|it| (it, Pair { old: it.of(old), new: it.of(new) })).collect(),
            kernels: change::changes(&old.kernels, &new.kernels),
        }
    }
}

fn choices(report: &SavedReport, with_options: bool) -> IndexMap<String, Value> {
    let mut all = IndexMap::from([("version".to_owned(), report.version.clone().into())]);
    all.insert("target".to_owned(), report.target.clone().into());
    all.extend(report.dims.iter().map(|(name, value)| (format!("dims.{name}"), value.clone())));
    for (key, value) in report.options.iter().flatten().filter(|_| with_options) {
        match value {
            Value::Object(inner) => all.extend(inner.iter().map(|(name, it)| (format!("{key}.{name}"), it.clone()))),
            _ => all.extend([(key.clone(), value.clone())]),
        }
    }
    all
}
