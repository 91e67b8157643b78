//! `fusewright compare`

use clap::Args;
use itertools::Itertools;

use super::compilation::{Chips, Compilation};
use super::options::{Format, Overrides, Source};
use super::output::Outputs;
use super::page::Page;
use super::scenario::Usage;
use super::{Result, help, progress, text};
use crate::{Chip, Observer, Registry};

/// Estimates a program on several chips, and names the fastest, the most frugal and the cheapest
#[derive(Args)]
#[command(after_help = help::examples(&["compare examples/llama3_8b_decode.fw -t h100 -t tpu-v6e --per token=batch"]))]
pub struct Compare {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    compilation: Compilation<Chips<Overrides>>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    usage: Usage,
}

impl Compare {
    pub fn execute(self, registry: &Registry, outputs: &mut Outputs) -> Result<String> {
        progress::shown(self.format.json, |observer| self.compare(registry, outputs, observer))
    }

    fn compare(&self, registry: &Registry, outputs: &mut Outputs, observer: &Observer) -> Result<String> {
        let overrides = &self.compilation.on.set;
        let names = self.compilation.on.or(&["h100", "tpu-v5e", "edge-npu"], registry);
        let chips: Vec<Chip> = names.iter().map(|name| overrides.chip(registry, name)).try_collect()?;
        let scenario = self.usage.scenario(&chips.iter().map(Chip::name).collect_vec())?;
        let model = self.source.load()?;
        let options = self.compilation.options(registry, observer)?;
        let page = self.page.claim(outputs)?;
        let comparison = model.compare(&chips, &options, &scenario)?;
        if let Some(file) = page {
            outputs.fill(file, comparison.page(&model, &options, &scenario));
        }
        let name = model.name();
        Ok(match self.format {
            Format { json: true, .. } => text::json(&comparison),
            Format { csv: true, .. } => comparison.to_csv(),
            _ => comparison.screen(&name, &scenario),
        })
    }
}
