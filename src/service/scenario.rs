//! How a model is used: the user's unit of work, how often it runs, its budgets, and what chips cost.

use std::str::FromStr;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Prices;
use crate::{Diagnostic, Result};

/// What a rate, a budget or a number of units lies within, so that no figure overflows.
const MAGNITUDES: std::ops::RangeInclusive<f64> = 1e-15..=1e15;

/// How a model is used. By default it runs back to back, with no budget, at the default prices.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scenario {
    /// The user's unit of work.
    pub per: Option<Per>,
    /// How many runs are wanted a second. Each then waits for its inputs, and the chip idles between them.
    pub runs_per_s: Option<f64>,
    /// The longest that one run may take.
    pub deadline_s: Option<f64>,
    /// The most that all devices together may draw on average.
    pub power_budget_w: Option<f64>,
    /// What the chips cost.
    pub prices: Prices,
}

/// A unit of work, and how many of it one run does on all its devices. It reads from `token=batch*seq` or `frame=4`.
#[derive(Clone, Debug, PartialEq)]
pub struct Per {
    unit: String,
    dims: Vec<String>,
    factor: f64,
}

impl Scenario {
    /// Refuses a rate or a budget that is not a positive number.
    pub(crate) fn check(&self) -> Result<()> {
        let given = [("rate", self.runs_per_s), ("deadline", self.deadline_s), ("power budget", self.power_budget_w)];
        let bad = given.iter().find(|(_, value)| value.is_some_and(|value| !MAGNITUDES.contains(&value)));
        bad.map_or(Ok(()), |(name, _)| Err(Diagnostic::new(out_of_range(&format!("the {name}"))).into()))
    }
}

impl Per {
    /// The unit's name, such as `token`.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// The units in one run of a program with these dims.
    pub(crate) fn count(&self, dims: &IndexMap<String, i64>) -> Result<f64, Diagnostic> {
        let value = |name: &String| {
            dims.get(name).map(|&value| value as f64).ok_or_else(|| {
                let known = match dims.len() {
                    0 => "it has none, so give a number, as in `token=128`".to_owned(),
                    _ => format!("it has `{}`", dims.keys().format("`, `")),
                };
                Diagnostic::new(format!("the program has no dim `{name}` for `--per` to count"))
                    .help(known)
                    .suggest(name, dims.keys().map(String::as_str))
            })
        };
        let count = self.factor * self.dims.iter().map(value).product::<Result<f64, _>>()?;
        let refusal = || Diagnostic::new(out_of_range(&format!("the count of `{}` in one run", self.unit)));
        MAGNITUDES.contains(&count).then_some(count).ok_or_else(refusal)
    }
}

impl FromStr for Per {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "expected a unit, `=`, and dims or numbers joined by `*`, as in `token=batch*seq`";
        let (unit, product) = text.split_once('=').ok_or(FORM)?;
        let mut per = Self { unit: unit.trim().to_owned(), dims: Vec::new(), factor: 1.0 };
        for term in product.split('*').map(str::trim) {
            match term.parse::<f64>() {
                _ if term.is_empty() || per.unit.is_empty() => return Err(FORM.into()),
                Ok(number) => per.factor *= number,
                Err(_) => per.dims.push(term.to_owned()),
            }
        }
        Ok(per)
    }
}

fn out_of_range(what: &str) -> String {
    format!("{what} must lie between {:e} and {:e}", MAGNITUDES.start(), MAGNITUDES.end())
}
