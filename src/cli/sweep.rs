//! `fusewright sweep`

use std::path::PathBuf;

use crate::compare::Row;
use crate::sweep::{Axis, Space, Sweep as Swept};
use crate::{Chip, Model, Observer, Registry, Rules};
use clap::{ArgAction, Args};
use itertools::Itertools;

use super::compilation::{Chips, Compilation};
use super::grid::{self, Column};
use super::options::{Format, Import, setting};
use super::page::Page;
use super::rows::{self, Rows};
use super::scenario::Usage;
use super::{Result, ablation, progress, service, text};

/// A longer sweep shows only its front and its winners, unless all is asked for.
const MOST_ROWS: usize = 40;

/// Estimates programs at every combination of some dims, chips, chip fields, modes of fusion and disabled rules
#[derive(Args)]
#[command(
    after_help = "VALUES is a list of numbers and ranges: `1,2,4`; `1..256`, which doubles; `8..64:8`, which steps.

Examples:
  fusewright sweep examples/resnet50.fw -t h100,t4 --dim batch=1..256 --per image=batch --deadline 10ms
  fusewright sweep examples/mlp.fw examples/attention.fw --fusion none,greedy,saturate"
)]
#[command(mut_arg("fusion", |mode| mode.value_name("MODE,...").value_delimiter(',').action(ArgAction::Append)))]
pub struct Sweep {
    /// The programs: .fw (the language), .mlir (StableHLO text), .onnx, or .fwir (printed IR)
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    import: Import,
    /// The values of a named dimension; repeatable
    #[arg(long = "dim", value_name = "NAME=VALUES", value_parser = Axis::parse_dim)]
    dims: Vec<Axis>,
    #[command(flatten)]
    compilation: Compilation<Chips<FieldAxes>>,
    /// Switches off each of these rules in turn, `a+b` together, or each of `all`; repeatable
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ablate: Vec<String>,
    /// Gives ratios to this value of `fusion`, `disabled`, `target`, `file`, a dim or a field; repeatable
    #[arg(long, value_name = "AXIS=VALUE", value_parser = setting)]
    baseline: Vec<(String, String)>,
    /// Lists every point of a long sweep
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    all: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    usage: Usage,
}

#[derive(Args)]
struct FieldAxes {
    /// The values of one field of the chip; repeatable
    #[arg(long = "set", value_name = "KEY=VALUES", value_parser = Axis::parse_field)]
    fields: Vec<Axis>,
}

impl Sweep {
    pub fn execute(self, registry: &Registry) -> Result<String> {
        // A sweep is long and its output is often redirected, so it shows its progress whatever it prints.
        progress::shown(false, |observer| self.sweep(registry, observer))
    }

    fn sweep(&self, registry: &Registry, observer: &Observer) -> Result<String> {
        let (names, fields) = (self.compilation.on.or(&["h100"], registry), &self.compilation.on.set.fields);
        let chips: Vec<Chip> = names.iter().map(|name| registry.chip(name, &[])).try_collect()?;
        let options = self.compilation.options(registry, observer)?;
        let axes = [Axis::files(&self.files), Axis::targets(&names)]
            .into_iter()
            .chain(fields.iter().chain(&self.dims).cloned());
        let axes =
            axes.chain([Axis::fusion(self.compilation.tuning.fusion.clone()), self.disabled_rules(&options.rules)]);
        // A lone value is in the options already, and leaves the axis's name free for a dim.
        let mut space = Space::new(&self.files[0], axes.filter(|axis| !axis.is_needless()));
        (space.load, space.options) = (self.import.options(), options);
        space.baseline = self.baseline.iter().cloned().collect();
        space.scenario = self.usage.scenario(&chips.iter().map(Chip::name).collect_vec())?;
        // Only reading a program finds its imports. One that needs its dims given has none.
        let models =
            self.files.iter().filter(|_| self.page.is_wanted()).flat_map(|file| Model::load(file, &space.load));
        let files = models.flat_map(|model| model.files().to_vec()).chain(self.files.iter().cloned()).collect_vec();
        let page =
            self.page.destination(&self.compilation.files_with(&files), names.iter().chain(self.usage.file()))?;
        let sweep = space.sweep(|name, overrides| registry.chip(name, overrides))?;
        page.write(|| Ok(sweep.page(&space)))?;
        Ok(match self.format {
            Format { json: true, .. } => text::json(&sweep),
            Format { csv: true, .. } => sweep.to_csv(),
            _ => self.render(&space, &sweep),
        })
    }

    fn disabled_rules(&self, rules: &Rules) -> Axis {
        Axis::disabled_rules(self.ablate.iter().flat_map(|value| match value.trim() {
            "all" => rules.list().into_iter().map(|rule| rule.name).filter(|name| rules.is_enabled(name)).collect(),
            value => vec![value.to_owned()],
        }))
    }

    fn render(&self, space: &Space, sweep: &Swept) -> String {
        let scenario = &space.scenario;
        let (points, conditions) = (text::count(sweep.rows.len() as u64, "point"), rows::conditions(scenario));
        let title = format!("{} at {points}{conditions}: estimates, not measurements", space.subject());
        if let Some(found) = &sweep.ablation {
            return ablation::render(&title, sweep, found, scenario, self.all || sweep.rows.len() <= MOST_ROWS);
        }
        let is_one_file = space.several_files().is_none();
        let shown = if self.all { (0..sweep.rows.len()).collect() } else { selection(sweep) };
        let rows = Rows { shown: shown.iter().map(|&row| &sweep.rows[row]).collect(), scenario };
        let is_batched = sweep.rows.iter().any(|row| row.point.contains_key("batch"));
        let notes = [
            Some(format!(
                "* marks {} Pareto front ({} of {points}) in {}.",
                if is_one_file { "the" } else { "each file's" },
                sweep.front.len(),
                sweep.front_measures.join(", ")
            )),
            (shown.len() < sweep.rows.len()).then(|| {
                format!("This shows {}; --all or --csv lists the rest.", text::count(shown.len() as u64, "point"))
            }),
            rows.footnote(),
            (is_batched && scenario.per.is_none())
                .then(|| "Figures are for a run, whatever its batch: --per item=batch counts items.".to_owned()),
        ];
        let sections = [
            text::paragraph(&title),
            table(sweep, &shown, &rows),
            notes.iter().flatten().map(|note| text::paragraph(note)).join("\n"),
            if is_one_file { rows::verdicts(&sweep.rows, &sweep.ranking, "point") } else { String::new() },
            chips(&sweep.rows),
            rows::troubles(&sweep.rows, &sweep.warnings),
        ];
        sections.iter().filter(|section| !section.is_empty()).join("\n\n")
    }
}

/// Every row of a short sweep. Of a long one, the winners and an even sample of the front, or of all if none fits.
fn selection(sweep: &Swept) -> Vec<usize> {
    let is_whole = sweep.rows.len() <= MOST_ROWS || sweep.front.is_empty();
    let pool = if is_whole { (0..sweep.rows.len()).collect() } else { sweep.front.clone() };
    let sample = pool.iter().copied().step_by(pool.len().div_ceil(MOST_ROWS));
    sample.chain(sweep.ranking.leads().map(|(_, lead)| lead.row)).sorted().dedup().collect()
}

fn table(sweep: &Swept, shown: &[usize], rows: &Rows<'_>) -> String {
    let marks = shown.iter().map(|row| if sweep.front.binary_search(row).is_ok() { "*" } else { "" }.to_owned());
    let mut names = vec![Column::words("", marks), rows.chip()];
    names.extend(rows::axes(&rows.shown.iter().map(|row| &row.point).collect_vec()));
    let figures = [Some(rows.latency()), rows.throughput(), Some(rows.energy()), Some(rows.power()), Some(rows.cost())];
    let rest = [rows.bound()].into_iter().chain(rows.tightness()).chain(rows.limits());
    grid::render(&names, &[figures.into_iter().flatten().collect(), rest.collect()])
}

/// The trust and the price of each chip, which its points share.
fn chips(rows: &[Row]) -> String {
    let compiled = rows.iter().filter_map(|row| Some((&row.target, row.figures.as_ref()?)));
    text::wrapped(compiled.unique_by(|&(name, _)| name).map(|(name, figures)| {
        let price = figures.service.price.as_ref().map_or("price unknown".to_owned(), service::price);
        [name.clone(), format!("{}; {price}", figures.basis())]
    }))
}
