//! What a sweep varies. A new kind of axis is a variant of [`Values`], and what it does to a [`Setup`].

use std::path::PathBuf;

use itertools::Itertools;

use super::MOST_POINTS;
use crate::{LoadOptions, Options};

/// Something that a sweep varies, and the values that it takes.
///
/// Values are written as a list, `1,2,4`, of numbers and ranges. `1..256` doubles, and `8..64:8` steps by 8. Both take
/// in their end if they land on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    name: String,
    values: Values,
}

#[derive(Clone, Debug, PartialEq)]
enum Values {
    Targets(Vec<String>),
    Dim(Vec<i64>),
    Field(Vec<String>),
}

/// All that decides one point.
#[derive(Clone, Debug)]
pub(super) struct Setup {
    pub file: PathBuf,
    pub load: LoadOptions,
    pub target: String,
    pub overrides: Vec<(String, String)>,
    pub options: Options,
}

impl Axis {
    /// Chips, by whatever names the sweep's loader takes.
    pub fn targets(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            name: "target".to_owned(),
            values: Values::Targets(names.into_iter().map(Into::into).unique().collect()),
        }
    }

    /// A named dimension of the program.
    pub fn dim(name: &str, values: impl IntoIterator<Item = i64>) -> Self {
        Self { name: name.to_owned(), values: Values::Dim(values.into_iter().unique().collect()) }
    }

    /// A field of the chip, with each value as `--set` takes it.
    pub fn field(key: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: key.to_owned(), values: Values::Field(values.into_iter().map(Into::into).unique().collect()) }
    }

    /// A dimension, from `batch=1..256`.
    pub fn parse_dim(text: &str) -> Result<Self, String> {
        let (name, values) = parse(text)?;
        let integer = |value: &String| value.replace('_', "").parse().map_err(|_| "expected integers after `=`");
        Ok(Self::dim(name, values.iter().map(integer).collect::<Result<Vec<_>, _>>()?))
    }

    /// A field, from `dram.bandwidth_bytes_per_s=1e12..4e12`.
    pub fn parse_field(text: &str) -> Result<Self, String> {
        parse(text).map(|(key, values)| Self::field(key, values))
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn len(&self) -> usize {
        match &self.values {
            Values::Targets(values) | Values::Field(values) => values.len(),
            Values::Dim(values) => values.len(),
        }
    }

    /// The chips that it lists, if it is their axis.
    pub(super) fn chips(&self) -> &[String] {
        if let Values::Targets(names) = &self.values { names } else { &[] }
    }

    /// Whether points that differ on it need the model read again.
    pub(super) fn changes_model(&self) -> bool {
        matches!(self.values, Values::Dim(_))
    }

    pub(super) fn changes_chip(&self) -> bool {
        matches!(self.values, Values::Field(_))
    }

    /// What a row shows of a value. A row has the chip's name already, and a value that never varies says nothing.
    pub(super) fn label(&self, position: usize) -> Option<String> {
        let label = match &self.values {
            Values::Targets(_) => None,
            Values::Dim(values) => Some(values[position].to_string()),
            Values::Field(values) => Some(values[position].clone()),
        };
        label.filter(|_| self.len() > 1)
    }

    /// Its name and value, if it has only one and is not the chips'.
    pub(crate) fn fixed(&self) -> Option<String> {
        let value = match &self.values {
            Values::Targets(_) => None,
            Values::Dim(values) => values.first().map(i64::to_string),
            Values::Field(values) => values.first().cloned(),
        };
        value.filter(|_| self.len() == 1).map(|value| format!("{} = {value}", self.name))
    }

    /// The amounts that it gives a chip, if it varies a size, a count or a rate. A time, an energy or a power is none.
    pub(super) fn resource(&self) -> Option<Vec<f64>> {
        let Values::Field(values) = &self.values else { return None };
        let unit = self.name.rsplit(['.', '_']).next().unwrap_or_default();
        let is_toll = ["s", "cycles", "j", "w"].contains(&unit) && !self.name.ends_with("_per_s");
        let is_resource = values.len() > 1 && !is_toll && !self.name.contains("j_per_");
        is_resource.then(|| values.iter().map(|value| number(value)).collect()).flatten()
    }

    pub(super) fn apply(&self, position: usize, setup: &mut Setup) {
        match &self.values {
            Values::Targets(names) => setup.target.clone_from(&names[position]),
            Values::Dim(values) => setup.load.dims.extend([(self.name.clone(), values[position])]),
            Values::Field(values) => setup.overrides.push((self.name.clone(), values[position].clone())),
        }
    }
}

fn parse(text: &str) -> Result<(&str, Vec<String>), String> {
    let (name, list) = text.split_once('=').ok_or("expected a name, `=` and values, as in `batch=1,2,4`")?;
    let mut depth = 0;
    // A value may be a list of its own, in brackets.
    let is_separator = |character| {
        depth += i64::from(character == '[') - i64::from(character == ']');
        character == ',' && depth == 0
    };
    let mut values = Vec::new();
    for item in list.split(is_separator).map(str::trim) {
        match item.split_once("..") {
            _ if item.is_empty() => return Err("a value is missing".to_owned()),
            Some((first, rest)) => values.extend(range(first, rest)?),
            None => values.push(item.to_owned()),
        }
        if values.len() > MOST_POINTS {
            return Err(format!("it has more values than a sweep's limit of {MOST_POINTS} points"));
        }
    }
    Ok((name.trim(), values))
}

/// At most one value more than the limit.
fn range(first: &str, rest: &str) -> Result<Vec<String>, String> {
    let read = |text| number(text).ok_or("expected a range such as `1..256`, which doubles, or `8..64:8`, which steps");
    let (last, step) = rest.split_once(':').map_or((rest, None), |(last, step)| (last, Some(step)));
    let (first, last, step) = (read(first)?, read(last)?, step.map(read).transpose()?);
    let refusal = match step {
        _ if last < first => Some("a range must not end below its start"),
        None if first <= 0.0 => Some("a range that doubles must start above 0; give a step, as in `0..8:1`"),
        Some(..=0.0) => Some("a step must be above 0"),
        _ => None,
    };
    if let Some(refusal) = refusal {
        return Err(refusal.to_owned());
    }
    let nth = |n: i32| step.map_or(first * 2_f64.powi(n), |step| first + step * f64::from(n));
    // Fifteen digits drop the error of the sum, so that steps of 0.1 land on 0.3.
    let rounded = |value: f64| number(&format!("{value:.14e}"));
    let values = (0..).map(nth).map_while(rounded).take_while(|&value| value <= last);
    Ok(values.take(MOST_POINTS + 1).map(|value| value.to_string()).collect())
}

fn number(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_hold_values_and_ranges() {
        let values = |text| parse(text).unwrap().1.join(" ");
        assert_eq!(values("n=1..16"), "1 2 4 8 16");
        assert_eq!(values("n=3..20, 7"), "3 6 12 7");
        assert_eq!(values("n=0.1..0.3:0.1"), "0.1 0.2 0.3");
        assert_eq!(values("n=1e9..2e9"), "1000000000 2000000000");
        assert_eq!(values("n=[8,128],[16,128]"), "[8,128] [16,128]");
    }

    #[test]
    fn sizes_and_rates_are_resources_and_tolls_are_not() {
        let is_resource = |key: &str| Axis::field(key, ["1", "2"]).resource().is_some();
        assert!(["onchip_bytes", "cores", "clock_hz", "dram.bandwidth_bytes_per_s"].into_iter().all(is_resource));
        assert!(!["launch_s", "power.idle_w", "dram.energy_j_per_byte", "sm.step_cycles"].into_iter().any(is_resource));
    }
}
