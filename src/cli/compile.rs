//! `fusewright compile`

use clap::Args;

use crate::options::{Source, Tuning};
use crate::{Result, screen, text};

/// Fuses and schedules a program for a chip, and estimates its latency and energy
#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    source: Source,
    /// A built-in chip, or a chip's TOML file
    #[arg(short, long, value_name = "NAME|FILE.toml", default_value = "h100")]
    target: String,
    #[command(flatten)]
    tuning: Tuning,
    /// Lists every kernel in full, however long that takes to scroll
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Prints the report as JSON
    #[arg(long)]
    json: bool,
}

impl Compile {
    pub fn execute(self) -> Result<String> {
        let chip = self.tuning.chip(&self.target)?;
        let model = self.source.load()?;
        let report = model.compile(&chip, &self.tuning.options())?.report();
        let name = model.path().file_name().unwrap_or_default().to_string_lossy();
        Ok(if self.json { text::json(&report) } else { screen::render(&name, &report, self.all) })
    }
}
