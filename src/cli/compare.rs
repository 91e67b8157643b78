//! `fusewright compare`

use crate::compare::{Comparison, Figures};
use crate::{Chip, Diagnostic, Observer, Registry, Scenario};
use clap::Args;
use itertools::Itertools;

use super::compilation::{Chips, Compilation};
use super::options::{Format, Overrides, Source};
use super::page::Page;
use super::rows::{self, Rows};
use super::scenario::Usage;
use super::text::{self, compact};
use super::{Result, grid, progress, service};

/// Estimates a program on several chips, and names the fastest, the most frugal and the cheapest
#[derive(Args)]
#[command(after_help = "Example: fusewright compare examples/llama3_8b_decode.fw -t h100 -t tpu-v6e --per token=batch")]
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
    pub fn execute(self, registry: &Registry) -> Result<String> {
        progress::shown(self.format.json, |observer| self.compare(registry, observer))
    }

    fn compare(&self, registry: &Registry, observer: &Observer) -> Result<String> {
        let overrides = &self.compilation.on.set;
        let names = self.compilation.on.or(&["h100", "tpu-v5e", "edge-npu"], registry);
        let chips: Vec<Chip> = names.iter().map(|name| overrides.chip(registry, name)).try_collect()?;
        if let Some(name) = chips.iter().map(Chip::name).duplicates().next() {
            let refusal = Diagnostic::new(format!("two of the chips are named `{name}`"));
            return Err(refusal.help("list each once, and give a chip's file a `name` of its own").into());
        }
        let scenario = self.usage.scenario(&chips.iter().map(Chip::name).collect_vec())?;
        let model = self.source.load()?;
        let options = self.compilation.options(registry, observer)?;
        let page = self
            .page
            .destination(&self.compilation.files_with(model.files()), names.iter().chain(self.usage.file()))?;
        let comparison = model.compare(&chips, &options, &scenario)?;
        page.write(|| Ok(comparison.page(&model, &options, &scenario, &overrides.notes())))?;
        let name = model.path().file_name().unwrap_or_default().to_string_lossy();
        Ok(match self.format {
            Format { json: true, .. } => text::json(&comparison),
            Format { csv: true, .. } => comparison.to_csv(),
            _ => render(&name, &comparison, &scenario),
        })
    }
}

fn render(name: &str, comparison: &Comparison, scenario: &Scenario) -> String {
    let Comparison { rows: all, ranking, .. } = comparison;
    let rows = Rows { shown: all.iter().collect(), scenario };
    let devices = all.iter().flat_map(|row| &row.figures).map(|figures| figures.devices).find(|&devices| devices > 1);
    let devices = devices.map(|count| format!(", {count} devices each")).unwrap_or_default();
    let (chips, conditions) = (text::count(all.len() as u64, "chip"), rows::conditions(scenario));
    let notes = [
        rows.footnote(),
        (!devices.is_empty()).then(|| "Energy, power and cost are of all devices, and memory is of one.".to_owned()),
        Some(
            "`compile -t CHIP` says what each estimate assumes. Rents vary by provider: --price sets yours.".to_owned(),
        ),
    ];
    let sections = [
        text::paragraph(&format!("{name} on {chips}{devices}{conditions}: estimates, not measurements")),
        table(&rows),
        rows::verdicts(all, ranking, "chip"),
        rows::troubles(all, &comparison.warnings()),
        notes.iter().flatten().map(|note| text::paragraph(note)).join("\n"),
    ];
    sections.iter().filter(|section| !section.is_empty()).join("\n\n")
}

fn table(rows: &Rows<'_>) -> String {
    let share = |share: Option<f64>| share.map(|share| text::percent(share, 1.0));
    let speed = [
        Some(rows.latency()),
        rows.throughput(),
        Some(rows.figure("MAC use", |it| share(it.service.utilisation.compute))),
        Some(rows.figure("BW use", |it| share(it.service.utilisation.memory))),
        Some(rows.bound()),
        Some(rows.memory()),
        Some(rows.fits()),
        Some(rows.words("trust", trust)),
    ];
    let economy = vec![
        rows.energy(),
        rows.power(),
        rows.figure("OP/J", |it| it.service.ops_per_j.map(compact)),
        rows.priced("OP/$", |it| it.ops_per_usd.map(compact)),
        rows.cost(),
        rows.priced("$/hour", |it| it.usd_per_hour.map(text::digits)),
        rows.words("price of", |it| it.service.price.as_ref().map(service::provenance).unwrap_or_default()),
    ];
    grid::render(&[rows.chip()], &[speed.into_iter().flatten().collect(), economy, rows.limits()])
}

/// With the held-out error of the latency.
fn trust(figures: &Figures) -> String {
    let error = figures.trust.latency.error.map(|it| format!(" {:+.0}..{:+.0}%", 100.0 * it.low, 100.0 * it.high));
    let lack = if figures.trust.latency.calibrated { ", no range" } else { "" };
    format!("{}{}", figures.basis(), error.as_deref().unwrap_or(lack))
}
