//! What a device costs, rented or owned. A chip without a price has none: it is never taken to be free.

use std::path::Path;
use std::str::FromStr;
use std::sync::LazyLock;

use fusewright_lang::{SourceFile, nearest, printable};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::file::{self, Kind, Wanted};
use crate::{Chip, Diagnostic, Result};

const HOURS_A_YEAR: f64 = 365.25 * 24.0;
const SECONDS_AN_HOUR: f64 = 3600.0;
const JOULES_A_KWH: f64 = 3.6e6;
const LONGEST_FILE: usize = 1 << 20;
/// What any amount lies within, so that no cost overflows or vanishes.
const AMOUNTS: std::ops::RangeInclusive<f64> = 1e-9..=1e12;

/// Prices by any of the chip's [names](Chip::standard_name). The default holds dated prices of the built-in chips.
#[derive(Clone, Debug, PartialEq)]
pub struct Prices {
    by_chip: IndexMap<String, Price>,
    of_the_rest: Option<Price>,
    /// Each name that a user's file gave a price, after that of the file.
    read: Vec<[String; 2]>,
    /// The chips in use, whose names are known though they may not be built in.
    chips: Vec<String>,
}

/// The price of one device. It reads from `2.50`, by the hour, or `purchase_usd:25000,years:4,usd_per_kwh:0.12`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Entry")]
#[non_exhaustive]
pub struct Price {
    /// How it is paid.
    #[serde(flatten)]
    pub terms: Terms,
    /// Whether it takes a commitment, and so is below the price on demand.
    pub reserved: bool,
    /// When it held, if that is known.
    pub date: Option<String>,
    /// Where it comes from. A price that the user gave need not say.
    pub source: Option<String>,
}

/// How a device is paid for, in US dollars.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields' names say it")]
pub enum Terms {
    /// By the hour, electricity included.
    Rented { usd_per_hour: f64 },
    /// Bought, written off evenly over its lifetime, and charged for its own energy.
    Owned { purchase_usd: f64, years: f64, usd_per_kwh: f64 },
}

/// A price as it is written.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    usd_per_hour: Option<f64>,
    purchase_usd: Option<f64>,
    years: Option<f64>,
    usd_per_kwh: Option<f64>,
    reserved: bool,
    date: Option<String>,
    source: Option<String>,
}

impl Prices {
    /// The price of the chip of this name, if it is known.
    pub fn of(&self, chip: &str) -> Option<&Price> {
        self.by_chip.get(&Chip::standard_name(chip)).or(self.of_the_rest.as_ref())
    }

    /// Gives one chip its price.
    pub fn set(&mut self, chip: &str, price: Price) {
        self.by_chip.insert(Chip::standard_name(chip), price);
    }

    /// Gives every chip this price, in place of all that were known.
    pub fn set_all(&mut self, price: Price) {
        self.by_chip.clear();
        self.of_the_rest = Some(price);
    }

    /// Names the chips that are used together, so that a report on one does not warn of a price for another.
    pub fn expect_chips<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.chips.extend(names.into_iter().map(str::to_owned));
    }

    /// For a report on this chip, a warning for each name in a file that no chip goes by.
    pub(crate) fn warnings(&self, chip: &str) -> Vec<String> {
        let in_use = self.chips.iter().map(String::as_str).chain([chip]);
        let known =
            in_use.chain(Chip::builtin_names().map(|name| -> &str { name })).chain([crate::host::NAME]).collect_vec();
        let is_known = |name: &str| known.iter().any(|it| Chip::standard_name(it) == Chip::standard_name(name));
        let warning = |[file, name]: &[String; 2]| {
            let guess = nearest(name, known.iter().copied()).map(|it| format!("; did you mean `{it}`?"));
            let (name, guess) = (printable(name, 60), guess.unwrap_or_default());
            format!("{file}: no chip is named `{name}`, so its price is not used{guess}")
        };
        self.read.iter().filter(|[_, name]| !is_known(name)).map(warning).collect()
    }

    /// Takes the prices of a TOML file with a table for each chip, and keeps those of the others.
    pub fn read(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let wanted = Wanted("a price file", &[Kind::Prices]);
        let names =
            file::parse_text(path, wanted, |text| self.add(SourceFile { name: &path.to_string_lossy(), text }))?;
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        self.read.extend(names.into_iter().map(|name| [file.to_string(), name]));
        Ok(())
    }

    /// Returns the chips' names as the file spells them.
    fn add(&mut self, file: SourceFile<'_>) -> Result<Vec<String>> {
        if file.text.len() > LONGEST_FILE {
            let refusal = format!("the price file is over the limit of {LONGEST_FILE} bytes");
            return Err(Diagnostic::new(refusal).in_file(file.name).into());
        }
        let prices: IndexMap<String, Price> = toml::from_str(file.text).map_err(|error| {
            Diagnostic::new(format!("the price file is not valid: {}", error.message()))
                .label(file, error.span().unwrap_or_default(), "")
                .help("give each chip a table, such as `[h100]` with `usd_per_hour = 2.50`")
        })?;
        if let Some(chip) = prices.keys().map(|chip| Chip::standard_name(chip)).duplicates().next() {
            let refusal = Diagnostic::new(format!("the file has two prices for `{chip}`")).help("keep one of them");
            return Err(refusal.in_file(file.name).into());
        }
        prices.iter().for_each(|(chip, price)| self.set(chip, price.clone()));
        Ok(prices.into_keys().collect())
    }
}

impl Default for Prices {
    fn default() -> Self {
        static BUILTIN: LazyLock<Prices> = LazyLock::new(|| {
            let mut prices =
                Prices { by_chip: IndexMap::new(), of_the_rest: None, read: Vec::new(), chips: Vec::new() };
            let file = SourceFile { name: "prices.toml", text: include_str!("prices.toml") };
            prices.add(file).expect("the built-in prices are valid");
            prices
        });
        BUILTIN.clone()
    }
}

impl Price {
    /// What one device costs to have for this long while it uses this energy.
    pub fn usd(&self, time_s: f64, energy_j: f64) -> f64 {
        let hours = time_s / SECONDS_AN_HOUR;
        match self.terms {
            Terms::Rented { usd_per_hour } => usd_per_hour * hours,
            Terms::Owned { purchase_usd, years, usd_per_kwh } => {
                purchase_usd * hours / (years * HOURS_A_YEAR) + usd_per_kwh * energy_j / JOULES_A_KWH
            }
        }
    }
}

impl TryFrom<Entry> for Price {
    type Error = String;

    fn try_from(entry: Entry) -> Result<Self, String> {
        let Entry { usd_per_hour, purchase_usd, years, usd_per_kwh, reserved, date, source } = entry;
        let amount = |name: &str, value: f64| {
            let refusal = || format!("`{name}` must lie between {:e} and {:e}", AMOUNTS.start(), AMOUNTS.end());
            AMOUNTS.contains(&value).then_some(value).ok_or_else(refusal)
        };
        let terms = match (usd_per_hour, purchase_usd, years, usd_per_kwh) {
            (Some(rent), None, None, None) => Terms::Rented { usd_per_hour: amount("usd_per_hour", rent)? },
            (None, Some(purchase), Some(years), Some(tariff)) => Terms::Owned {
                purchase_usd: amount("purchase_usd", purchase)?,
                years: amount("years", years)?,
                usd_per_kwh: if tariff == 0.0 { 0.0 } else { amount("usd_per_kwh", tariff)? },
            },
            _ => return Err("a price has `usd_per_hour`, or all of `purchase_usd`, `years` and `usd_per_kwh`".into()),
        };
        Ok(Self { terms, reserved, date, source })
    }
}

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "expected dollars an hour, as in `2.50`, or `purchase_usd:25000,years:4,usd_per_kwh:0.12`";
        let mut entry = Entry::default();
        for part in text.split(',') {
            let (key, amount) = part.split_once(':').unwrap_or(("usd_per_hour", part));
            let field = match key.trim() {
                "usd_per_hour" => &mut entry.usd_per_hour,
                "purchase_usd" => &mut entry.purchase_usd,
                "years" => &mut entry.years,
                "usd_per_kwh" => &mut entry.usd_per_kwh,
                _ => return Err(FORMS.into()),
            };
            // A decimal comma would otherwise turn 2,50 into 50.
            if field.replace(amount.trim().replace('_', "").parse().map_err(|_| FORMS)?).is_some() {
                return Err(FORMS.into());
            }
        }
        entry.try_into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_of_a_built_in_chip_and_has_a_source() {
        for (name, price) in &Prices::default().by_chip {
            assert!(Chip::builtin_text(name).is_ok() && price.source.is_some(), "{name}");
        }
    }
}
