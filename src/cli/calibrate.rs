//! `fusewright calibrate`

use std::path::PathBuf;

use clap::Args;
use fusewright::accuracy::{Calibration, Constant, Determined, calibrate};
use fusewright::load_chip;
use itertools::Itertools;

use crate::measured::{self, Tables};
use crate::output::OutputFile;
use crate::{Result, progress, text};

/// Fits a chip's free figures to measurements, and writes a new chip file
#[derive(Args)]
#[command(after_help = "Example: fusewright calibrate timings.csv -t h100 -o my-h100.toml")]
pub struct Calibrate {
    #[command(flatten)]
    tables: Tables,
    /// The chip to start from. Its figures that have a `range` are fitted
    #[arg(short, long, value_name = "NAME|FILE.toml")]
    target: String,
    /// The chip file to write
    #[arg(short, long, value_name = "NEW.toml")]
    output: PathBuf,
    /// Prints the figures and every row's held-out error as JSON
    #[arg(long)]
    json: bool,
}

impl Calibrate {
    pub fn execute(self) -> Result<String> {
        let output = OutputFile::new(&self.output, self.tables.paths().chain([self.target.as_ref()]))?;
        let (chip, (rows, groups)) = (load_chip(&self.target, &[])?, self.tables.read()?);
        let calibration = progress::shown(self.json, |observer| calibrate(&rows, &groups, &chip, observer))?;
        output.write(calibration.chip_file.as_bytes())?;
        Ok(if self.json { text::json(&calibration) } else { self.render(&calibration) })
    }

    fn render(&self, calibration: &Calibration) -> String {
        let header = ["figure", "default", "fitted", "range", "the rows"].map(str::to_owned);
        let constants = text::figures([header].into_iter().chain(calibration.constants.iter().map(row)), 1..3);
        let errors = format!("On rows held out of the fit:\n{}", measured::errors(&calibration.held_out));
        let written = text::clean(&format!("Wrote {}.", self.output.display()));
        let notes = measured::left_out(calibration.rows_left_out).into_iter().chain([written]).join("\n");
        [constants, errors, notes].join("\n\n")
    }
}

fn row(constant: &Constant) -> [String; 5] {
    let Constant { key, default, range: [least, most], value, determined, .. } = constant;
    let is_at_an_end =
        [least, most].into_iter().any(|end| (value - end).abs() <= 1e-3 * (most - least).min(end.abs() + value.abs()));
    let verdict = match determined {
        Determined::No => "cannot determine it",
        Determined::Barely => "barely determine it",
        _ if is_at_an_end => "push it to the end of its range",
        _ => "determine it",
    };
    let [default, value, least, most] = [default, value, least, most].map(|&number| text::si(number, ""));
    [key.clone(), default, value, format!("{least} to {most}"), verdict.to_owned()]
}
