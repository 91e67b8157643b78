//! Compares estimates with measurements, and changes nothing.

use fusewright_kernel::Quantity;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::selection::select;
use super::{GroupErrors, Groups, LeftOut, Measurement, compile_all, plot};
use crate::report::measured::evidence;
use crate::study::measurements::Group;
use crate::{Error, Options, Result, Target};

/// The offsets tried for a timer divide its range into this many steps.
const OFFSET_STEPS: u32 = 40;

/// How far estimates are from measurements.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Validation {
    /// By chip, op, type, source and quantity.
    pub groups: Vec<GroupErrors>,
    /// The rows that do not count.
    pub left_out: LeftOut,
    /// The chips that were never fitted to any measurement.
    pub datasheet_only: Vec<String>,
}

/// Compiles each row that counts. `chip` gives the chip that a row's `target` names, and is asked once for each name.
pub fn validate<T: Target + Clone + 'static>(
    rows: &[Measurement],
    groups: &Groups,
    chip: impl Fn(&str) -> Result<T>,
    options: &Options,
) -> Result<Validation> {
    let (counted, left_out) = select(rows, groups, None)?;
    let load = |row: &&Measurement| match chip(&row.target) {
        Ok(chip) => Ok((row.target.clone(), chip)),
        Err(cause @ Error::Chip(_)) => Err(cause),
        Err(cause) => Err(row.blame(cause)),
    };
    let chips: IndexMap<_, _> = counted.iter().unique_by(|row| &row.target).map(load).collect::<Result<_>>()?;
    let totals = compile_all(
        &counted,
        |row| &chips[&row.target],
        options,
        |it| (it.compilation.latency().0, it.compilation.energy().0),
    )?;
    let errors = groups.of(&counted).into_iter().map(|group| {
        let of = |(latency, energy)| if group.key.quantity == Quantity::Latency { latency } else { energy };
        let estimates = group.members.iter().map(|&(row, _)| of(totals[row])).collect_vec();
        let offset = best_offset(&group, &estimates);
        GroupErrors::new(&group, &counted, estimates.iter().map(|estimate| estimate + offset), offset)
    });
    let unfitted = chips.iter().filter(|&(name, chip)| {
        let mut own = counted.iter().filter(|row| row.target == *name);
        own.all(|row| evidence(chip, row.codegen(options).unwrap_or(chip.codegen())).next().is_none())
    });
    Ok(Validation {
        groups: errors.collect(),
        left_out,
        datasheet_only: unfitted.map(|(name, _)| name.clone()).collect(),
    })
}

impl Validation {
    /// Estimate against measurement on logarithmic axes, with a panel for each chip and quantity.
    pub fn to_svg(&self) -> String {
        plot::svg(self)
    }
}

/// The one that leaves the least total error.
fn best_offset(group: &Group, estimates: &[f64]) -> f64 {
    let (least, most) = (group.offset.start(), group.offset.end());
    let offsets = (0..=OFFSET_STEPS).map(|step| least + (most - least) * f64::from(step) / f64::from(OFFSET_STEPS));
    let total = |offset: f64| -> f64 {
        let pairs = estimates.iter().zip(&group.members);
        pairs.map(|(estimate, (_, measured))| ((estimate + offset) / measured - 1.0).abs()).sum()
    };
    offsets.min_by(|&a, &b| total(a).total_cmp(&total(b))).expect("there is a step")
}
