//! `fusewright compile`

use crate::Observer;
use clap::Args;

use super::emit::Emit;
use super::options::{Overrides, Retypes, Source, Tuning};
use super::page::Page;
use super::scenario::Usage;
use super::{Result, progress, screen, text};

/// Fuses and schedules a program for a chip, and estimates its latency and energy
#[derive(Args)]
#[command(
    after_help = "Example: fusewright compile examples/mobilenet_v2.fw -t edge-npu --rate 30 --power-budget 500mW"
)]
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
    #[command(flatten)]
    retypes: Retypes,
    /// Lists every kernel in full, however long that takes to scroll
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Prints the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    emit: Emit,
    #[command(flatten)]
    usage: Usage,
}

impl Compile {
    pub fn execute(self) -> Result<String> {
        progress::shown(self.json, |observer| self.report(observer))
    }

    fn report(self, observer: &Observer) -> Result<String> {
        let options = self.emit.added_to(self.retypes.added_to(self.tuning.options(observer)));
        let chip = self.overrides.chip(&self.target)?;
        let scenario = self.usage.scenario(&[chip.name()])?;
        let model = self.source.load()?;
        let others = || [&self.target].into_iter().chain(self.usage.file());
        let (page, code) =
            (self.page.destination(model.files(), others())?, self.emit.destination(model.files(), others())?);
        let compiled = model.compile(&chip, &options)?;
        let mut report = compiled.report_for(&scenario)?;
        if let Some((backend, file)) = code {
            let emitted = compiled.emit(backend)?;
            file.write(emitted.text.as_bytes())?;
            report.warnings.extend(emitted.warnings);
        }
        page.write(|| compiled.page(&scenario, &self.overrides.notes()))?;
        let name = model.path().file_name().unwrap_or_default().to_string_lossy();
        Ok(if self.json { text::json(&report) } else { screen::render(&name, &report, self.all) })
    }
}
