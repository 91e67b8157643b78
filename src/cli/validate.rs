//! `fusewright validate`

use std::path::PathBuf;

use clap::Args;
use fusewright::accuracy::{Validation, validate};
use fusewright::{Chip, Observer};
use itertools::Itertools;

use crate::measured::{self, Tables};
use crate::options::Overrides;
use crate::output::OutputFile;
use crate::{Result, progress, text};

/// Compiles each row of some measurement tables, and prints how far the estimates are off
#[derive(Args)]
#[command(after_help = "Example: fusewright validate timings.csv --plot errors.svg")]
pub struct Validate {
    #[command(flatten)]
    tables: Tables,
    /// The chip for the rows that name it, in place of the built-in one; for all rows, if they name one chip
    #[arg(short, long, value_name = "NAME|FILE.toml")]
    target: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// How many of the worst rows to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    worst: usize,
    /// Plots estimate against measurement
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    /// Prints every row's error as JSON
    #[arg(long)]
    json: bool,
}

impl Validate {
    pub fn execute(self) -> Result<String> {
        let inputs = || self.tables.paths().chain(self.target.iter().map(|target| target.as_ref()));
        let plot = self.plot.as_ref().map(|path| OutputFile::new(path, inputs())).transpose()?;
        let validation = progress::shown(self.json, |observer| self.validate(observer))?;
        plot.map(|plot| plot.write(validation.to_svg().as_bytes())).transpose()?;
        Ok(if self.json { text::json(&validation) } else { self.render(&validation) })
    }

    fn validate(&self, observer: &Observer) -> Result<Validation> {
        let (rows, groups) = self.tables.read()?;
        let own = self.target.as_ref().map(|target| self.overrides.chip(target)).transpose()?;
        let is_one_chip = rows.iter().map(|row| &row.target).all_equal();
        let chip = |name: &str| match &own {
            Some(own) if is_one_chip || own.name().eq_ignore_ascii_case(name) => Ok(own.clone()),
            // A table names built-in chips, and never a file to read.
            _ => Chip::builtin_text(name).map_err(Into::into).and_then(|_| self.overrides.chip(name)),
        };
        validate(&rows, &groups, chip, observer)
    }

    fn render(&self, validation: &Validation) -> String {
        let rows = validation.groups.iter().flat_map(|group| group.rows.iter().map(move |row| (group, row)));
        let distance = |error: f64| (1.0 + error).max(0.0).ln().abs();
        let worst = rows.sorted_by(|a, b| distance(b.1.error).total_cmp(&distance(a.1.error))).take(self.worst);
        let worst = worst.map(|(group, row)| {
            let unit = if group.quantity == "energy" { "J" } else { "s" };
            let what = format!("{} {} {}", group.target, group.op, row.shape);
            [
                text::signed(row.error),
                text::si(row.estimated, unit),
                text::si(row.measured, unit),
                row.place.clone(),
                what,
            ]
        });
        let header = ["error", "estimated", "measured", "worst rows", ""].map(str::to_owned);
        let worst = (self.worst > 0).then(|| text::figures([header].into_iter().chain(worst), 0..3));
        let unfitted = &validation.datasheet_only;
        let notes =
            ["A calibrated chip may have been fitted to these rows; `calibrate` gives the error on held-out ones."
                .to_owned()];
        let notes = notes.into_iter().chain(measured::left_out(validation.rows_left_out));
        let notes = notes
            .chain((!unfitted.is_empty()).then(|| text::clean(&format!("Datasheet-only: {}.", unfitted.join(", ")))));
        [measured::errors(&validation.groups)]
            .into_iter()
            .chain(worst)
            .chain([notes.format("\n").to_string()])
            .join("\n\n")
    }
}
