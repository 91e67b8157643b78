//! Which rows count, and what each source's timer adds to a latency.

use std::ops::RangeInclusive;
use std::path::Path;

use fusewright_kernel::Quantity;
use indexmap::IndexMap;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::sheet::{Record, Sheet};
use super::{MODEL, Measurement};
use crate::Result;

/// The groups of single-op rows that count, each with the range of its timer's offset. Whole models always count.
///
/// By default every row counts, and no timer has an offset.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    listed: Option<IndexMap<GroupKey, RangeInclusive<f64>>>,
}

/// One quantity of the rows that have a chip, an op, a type and a source in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GroupKey {
    pub target: String,
    pub op: String,
    pub dtype: String,
    pub source: String,
    pub quantity: Quantity,
}

pub(crate) struct Group {
    pub key: GroupKey,
    /// What its timer may add, in the quantity's unit.
    pub offset: RangeInclusive<f64>,
    /// Each row's position and measured value.
    pub members: Vec<(usize, f64)>,
}

impl Groups {
    /// Reads a table with the columns `target`, `op`, `dtype`, `source` and `quantity`, and optionally
    /// `offset_min_us` and `offset_max_us`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let sheet = Sheet::read(path.as_ref(), &[&["target"], &["op"], &["dtype"], &["source"], &["quantity"]])?;
        let listed = sheet.records().map(|record| listing(&record).map_err(|problem| record.error(problem)));
        Ok(Self { listed: Some(listed.try_collect()?) })
    }

    /// Whether any quantity of a row counts.
    pub(crate) fn count(&self, row: &Measurement) -> bool {
        Quantity::iter().any(|quantity| row.value(quantity).is_some() && self.offset(&row.group(quantity)).is_some())
    }

    /// The groups that count, in order of their keys.
    pub(crate) fn of(&self, rows: &[&Measurement]) -> Vec<Group> {
        let values = rows.iter().enumerate().cartesian_product(Quantity::iter().collect_vec());
        let keyed = values.filter_map(|((position, row), it)| Some((row.group(it), (position, row.value(it)?))));
        let groups = keyed.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
        groups.filter_map(|(key, members)| Some(Group { offset: self.offset(&key)?, key, members })).collect()
    }

    fn offset(&self, key: &GroupKey) -> Option<RangeInclusive<f64>> {
        let listed = self.listed.as_ref().filter(|_| key.op != MODEL);
        listed.map_or(Some(0.0..=0.0), |listed| listed.get(key).cloned())
    }
}

fn listing(record: &Record<'_>) -> Result<(GroupKey, RangeInclusive<f64>), String> {
    let [target, op, dtype, source, quantity] =
        ["target", "op", "dtype", "source", "quantity"].map(|column| record.text(column).to_lowercase());
    let known = Quantity::iter().find(|known| quantity.starts_with(&known.to_string()));
    let quantity = known.ok_or_else(|| format!("`quantity` is `{quantity}`, and must be `latency` or `energy`"))?;
    let bound = |column| record.number(column).map(|microseconds| microseconds.unwrap_or(0.0) * 1e-6);
    let (least, most) = (bound("offset_min_us")?, bound("offset_max_us")?);
    if least > most || least < -1.0 || most > 1.0 {
        return Err("`offset_min_us` and `offset_max_us` must be in order, and within a second of 0".to_owned());
    }
    let offset = if quantity == Quantity::Latency { least..=most } else { 0.0..=0.0 };
    Ok((GroupKey { target, op, dtype, source, quantity }, offset))
}
