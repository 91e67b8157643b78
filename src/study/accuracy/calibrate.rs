//! Fits a chip's free figures to measurements, and says how well they are then known.

use std::slice;

use fusewright_targets::{Figure, Fit};
use itertools::Itertools;
use serde::Serialize;

use super::evidence::evidence;
use super::selection::select;
use super::study::Study;
use super::{GroupErrors, Groups, LeftOut, Measurement};
use crate::{Chip, Fault, Options, Result, Target};

/// The shares of a figure's uncertainty above which the rows determine it barely, and not at all.
const SOME_DOUBT: f64 = 0.6;
const FULL_DOUBT: f64 = 0.95;

/// A chip, fitted to measurements.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The chip's name.
    pub target: String,
    /// Its free figures.
    pub constants: Vec<Constant>,
    /// The error of each row under a fit that did not see it, nor any row of the same shape or network. It is
    /// empty if all the rows are of one.
    pub held_out: Vec<GroupErrors>,
    /// The rows that do not count.
    pub left_out: LeftOut,
    /// The new chip file.
    #[serde(skip)]
    pub chip_file: String,
}

/// A free figure, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Constant {
    /// Its dotted key.
    pub key: String,
    /// The value toward which the fit is pulled.
    pub default: f64,
    /// The least and the most that it may be.
    pub range: [f64; 2],
    /// The result.
    pub value: f64,
    /// How much the rows say of it.
    pub determined: Determined,
}

/// How much a set of measurements says of a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Determined {
    /// They settle it.
    Well,
    /// They settle its effect together with other figures or a timer's offset, and the defaults divide that up.
    Jointly,
    /// They move it, but its default still counts for more.
    Barely,
    /// It keeps its default.
    No,
}

/// Fits the figures of `chip` that have a range to the rows that name it, or to all the rows if they name one chip.
/// Rows of Triton's code fit the figures under `triton`, and any others fit the rest.
///
/// The fit starts from the figures' defaults, so an earlier calibration leaves no trace. The new file is the chip's
/// own with the results written in, and holds none of its overrides.
pub fn calibrate(rows: &[Measurement], groups: &Groups, chip: &Chip, options: &Options) -> Result<Calibration> {
    let is_one_chip = rows.iter().map(|row| &row.target).all_equal();
    let (rows, left_out) = select(rows, groups, Some(chip.name()).filter(|_| !is_one_chip))?;
    let codegen = |row: &Measurement| row.codegen(options).unwrap_or(chip.codegen());
    if let Some(odd) = rows.iter().find(|row| codegen(row) != codegen(rows[0])) {
        let problem = "it times another back end than the first row; calibrate each from a table of its own".to_owned();
        return Err(Fault::Row { line: odd.line, problem }.at(&odd.table));
    }
    let mut fit = Fit::default();
    fit.codegen = Some(codegen(rows[0])).filter(|&it| it != chip.codegen());
    let figures = chip.figures().iter().filter(|it| it.freedom.is_some() && fit.concerns(&it.key)).collect_vec();
    if figures.is_empty() {
        return Err(Fault::NothingToFit.at(chip.name()));
    }
    let groups = groups.to_fit(&rows);
    let mut study = Study::new(chip, &figures, &groups, &rows);

    let first = study.converge(&study.defaults(), options)?;
    let verdicts = study.doubts(&first).map(Determined::by).take(figures.len()).collect_vec();
    // What the rows say nothing of goes back to its default, and the rest make up for that.
    verdicts.iter().positions(|&verdict| verdict == Determined::No).for_each(|figure| study.hold(figure));
    let best = study.converge(&first.values, options)?;
    let constants = itertools::izip!(&figures, &best.values, verdicts);
    let constants = constants.filter_map(|(figure, &value, it)| Constant::new(figure, value, it)).collect_vec();

    options.observer.begin("holding out rows");
    let held_out = study.held_out(&best);
    let moved = constants.iter().filter(|constant| constant.determined != Determined::No);
    fit.values = moved.map(|constant| (constant.key.clone(), constant.value)).collect();
    fit.data = sources(&rows);
    fit.evidence = evidence(&groups, &rows, &best.schedules, &held_out);
    let (target, chip_file) = (chip.name().to_owned(), chip.fitted_text(&fit));
    // Ranges that are each sound can still meet in a chip that is not.
    Chip::parse_with(slice::from_ref(chip.family()), &target, &chip_file, &[])?;
    Ok(Calibration { target, constants, held_out, left_out, chip_file })
}

impl Constant {
    fn new(figure: &Figure, value: f64, determined: Determined) -> Option<Self> {
        let freedom = figure.freedom.as_ref()?;
        let range = [*freedom.range.start(), *freedom.range.end()];
        Some(Self { key: figure.key.clone(), default: freedom.default, range, value, determined })
    }
}

impl Determined {
    /// By the doubt that is left with the other unknowns near their defaults, and with them free.
    fn by((doubt, alone): (f64, f64)) -> Self {
        if doubt > FULL_DOUBT {
            Self::No
        } else if doubt > SOME_DOUBT {
            Self::Barely
        } else if alone > SOME_DOUBT {
            Self::Jointly
        } else {
            Self::Well
        }
    }
}

/// The rows' sources in one short line, without what follows a slash.
fn sources(rows: &[&Measurement]) -> String {
    let names = rows.iter().filter_map(|row| row.source.split('/').next()).filter(|name| !name.is_empty());
    let names = fusewright_lang::printable(&names.sorted().dedup().join(", "), 80);
    if names.is_empty() { format!("{} rows", rows.len()) } else { names }
}
