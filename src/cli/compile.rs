//! `fusewright compile`

use clap::Args;
use fusewright::{Observer, Retype};

use crate::options::{Overrides, Source, Tuning};
use crate::page::Page;
use crate::{Result, progress, screen, text};

/// Fuses and schedules a program for a chip, and estimates its latency and energy
#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    source: Source,
    /// A built-in chip, or a chip's TOML file
    #[arg(short, long, value_name = "NAME|FILE.toml", default_value = "h100")]
    target: String,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    tuning: Tuning,
    /// Costs all floats, `weights`, or tensors named by a glob, as if they had type T; repeatable
    #[arg(long = "dtype", value_name = "[WHAT=]T")]
    retypes: Vec<Retype>,
    /// Lists every kernel in full, however long that takes to scroll
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Prints the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    page: Page,
}

impl Compile {
    pub fn execute(self) -> Result<String> {
        progress::shown(self.json, |observer| self.report(observer))
    }

    fn report(self, observer: &Observer) -> Result<String> {
        let mut options = self.tuning.options(observer);
        options.retypes = self.retypes;
        let chip = self.overrides.chip(&self.target)?;
        let model = self.source.load()?;
        let page = self.page.destination(model.files(), [&self.target])?;
        let compiled = model.compile(&chip, &options)?;
        page.write(|| compiled.page(&self.overrides.notes()))?;
        let report = compiled.report();
        let name = model.path().file_name().unwrap_or_default().to_string_lossy();
        Ok(if self.json { text::json(&report) } else { screen::render(&name, &report, self.all) })
    }
}
