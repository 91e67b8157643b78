//! Which rows count, and what each source's timer adds to a latency.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::path::Path;

use fusewright_kernel::Quantity;
use indexmap::IndexMap;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::sheet::{Record, Sheet};
use super::single_ops::SingleOp;
use super::{MODEL, Measurement};
use crate::{Chip, Result};

const KEY_COLUMNS: [&str; 5] = ["target", "op", "dtype", "source", "quantity"];
const OFFSET_COLUMNS: [&str; 2] = ["offset_min_us", "offset_max_us"];

/// With fewer latencies than this, a source's offset would only hide their errors.
const FEWEST_FOR_A_TIMER: usize = 5;

/// The most by which two timers are taken to differ, in seconds. A host's dispatch takes about half of it.
const WIDEST_GAP: f64 = 200e-6;

/// The groups of single-op rows that count, each with the range of its timer's offset. Whole models always count.
///
/// By default every row counts, and only a fit to several sources gives their timers offsets.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    listed: Option<IndexMap<GroupKey, RangeInclusive<f64>>>,
    /// Of the table's header.
    pub(crate) warnings: Vec<String>,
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
    /// The position of the group whose offset it takes. That is its own, unless it shares a timer.
    pub timer: usize,
    /// Each row's position and measured value.
    pub members: Vec<(usize, f64)>,
}

impl Groups {
    /// Reads a table with the columns `target`, `op`, `dtype`, `source` and `quantity`, and optionally
    /// `offset_min_us` and `offset_max_us`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let sheet = Sheet::read(path.as_ref(), &KEY_COLUMNS.each_ref().map(std::slice::from_ref), &OFFSET_COLUMNS)?;
        let mut listed = IndexMap::new();
        for record in sheet.records() {
            let (key, offset) = listing(&record).map_err(|problem| record.error(problem))?;
            if listed.insert(key, offset.clone()).is_some_and(|earlier| earlier != offset) {
                return Err(record.error("the group is listed above with other offsets; keep one row".to_owned()));
            }
        }
        Ok(Self { listed: Some(listed), warnings: sheet.misspellings(&OFFSET_COLUMNS) })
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
        let counted = groups.filter_map(|(key, members)| Some((self.offset(&key)?, key, members)));
        counted.enumerate().map(|(timer, (offset, key, members))| Group { key, offset, timer, members }).collect()
    }

    /// As [`Groups::of`], for the rows of one chip. If no groups are listed, the source with the most single-op
    /// latencies is taken at its word, and each other source gets one offset against it.
    pub(crate) fn to_fit(&self, rows: &[&Measurement]) -> Vec<Group> {
        let mut groups = self.of(rows);
        let is_timed = |key: &GroupKey| self.listed.is_none() && key.quantity == Quantity::Latency && key.op != MODEL;
        let timed = groups.iter_mut().filter(|group| is_timed(&group.key));
        let sources = timed.into_group_map_by(|group| group.key.source.clone()).into_iter().map(|(name, groups)| {
            let latencies = groups.iter().flat_map(|group| &group.members).map(|&(_, latency)| latency);
            (name, latencies.clone().count(), latencies.fold(WIDEST_GAP, f64::min), groups)
        });
        let mut sources = sources.sorted_by_key(|(name, rows, ..)| (Reverse(*rows), name.clone()));
        let floor = sources.next().map_or(0.0, |(_, _, shortest, _)| shortest);
        for (_, _, shortest, mut sharers) in sources.filter(|&(_, rows, ..)| rows >= FEWEST_FOR_A_TIMER) {
            // No timer adds more than the shortest time that it reports.
            let (reach, timer) = (shortest.max(floor), sharers[0].timer);
            sharers[0].offset = -reach..=reach;
            sharers.iter_mut().for_each(|group| group.timer = timer);
        }
        groups
    }

    fn offset(&self, key: &GroupKey) -> Option<RangeInclusive<f64>> {
        let listed = self.listed.as_ref().filter(|_| key.op != MODEL);
        listed.map_or(Some(0.0..=0.0), |listed| listed.get(key).cloned())
    }
}

fn listing(record: &Record<'_>) -> Result<(GroupKey, RangeInclusive<f64>), String> {
    let [target, op, dtype, source, quantity] = KEY_COLUMNS.map(|column| record.text(column).to_lowercase());
    // A misspelt group would leave out the rows that it was meant to keep.
    if op != MODEL {
        SingleOp::named(&op).and_then(|_| super::dtype(&dtype))?;
    }
    let known = Quantity::iter().find(|known| quantity.starts_with(&known.to_string()));
    let quantity = known.ok_or_else(|| format!("`quantity` is `{quantity}`, and must be `latency` or `energy`"))?;
    let bound = |column| record.number(column).map(|microseconds| microseconds.unwrap_or(0.0) * 1e-6);
    let (least, most) = (bound(OFFSET_COLUMNS[0])?, bound(OFFSET_COLUMNS[1])?);
    if least > most || least < -1.0 || most > 1.0 {
        return Err("`offset_min_us` and `offset_max_us` must be in order, and within a second of 0".to_owned());
    }
    let offset = if quantity == Quantity::Latency { least..=most } else { 0.0..=0.0 };
    Ok((GroupKey { target: Chip::standard_name(&target), op, dtype, source, quantity }, offset))
}
