//! `fusewright sweep`

use crate::compare::Row;
use crate::sweep::{Axis, Space, Sweep as Swept};
use crate::{Chip, Model, Observer, Registry, Scenario};
use clap::Args;
use itertools::Itertools;

use super::compilation::{Chips, Compilation};
use super::grid::{self, Column};
use super::options::{Format, Program};
use super::page::Page;
use super::rows::{self, Rows};
use super::scenario::Usage;
use super::{Result, progress, service, text};

/// A longer sweep shows only its front and its winners, unless all is asked for.
const MOST_ROWS: usize = 40;

/// Estimates a program at every combination of some dims, chips and chip fields, and finds the Pareto front
#[derive(Args)]
#[command(
    after_help = "VALUES is a list of numbers and ranges: `1,2,4`; `1..256`, which doubles; `8..64:8`, which steps.

Example: fusewright sweep examples/resnet50.fw -t h100,t4 --dim batch=1..256 --per image=batch --deadline 10ms"
)]
pub struct Sweep {
    #[command(flatten)]
    program: Program,
    /// The values of a named dimension; repeatable
    #[arg(long = "dim", value_name = "NAME=VALUES", value_parser = Axis::parse_dim)]
    dims: Vec<Axis>,
    #[command(flatten)]
    compilation: Compilation<Chips<FieldAxes>>,
    /// Lists every point of a long sweep, and not only the front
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
        let axes = [Axis::targets(&names)].into_iter().chain(fields.iter().chain(&self.dims).cloned());
        let mut space = Space::new(&self.program.file, axes);
        space.load = self.program.options();
        space.options = self.compilation.options(registry, observer)?;
        space.scenario = self.usage.scenario(&chips.iter().map(Chip::name).collect_vec())?;
        // Only reading the program finds its imports. One that needs its dims given has none.
        let model = self.page.is_wanted().then(|| Model::load(&space.file, &space.load).ok()).flatten();
        let files = model.map_or_else(|| vec![space.file.clone()], |model| model.files().to_vec());
        let page =
            self.page.destination(&self.compilation.files_with(&files), names.iter().chain(self.usage.file()))?;
        let sweep = space.sweep(|name, overrides| registry.chip(name, overrides))?;
        page.write(|| Ok(sweep.page(&space)))?;
        let name = space.file.file_name().unwrap_or_default().to_string_lossy();
        Ok(match self.format {
            Format { json: true, .. } => text::json(&sweep),
            Format { csv: true, .. } => sweep.to_csv(),
            _ => self.render(&name, &sweep, &space.scenario),
        })
    }

    fn render(&self, name: &str, sweep: &Swept, scenario: &Scenario) -> String {
        let shown = if self.all { (0..sweep.rows.len()).collect() } else { selection(sweep) };
        let rows = Rows { shown: shown.iter().map(|&row| &sweep.rows[row]).collect(), scenario };
        let (points, conditions) = (text::count(sweep.rows.len() as u64, "point"), rows::conditions(scenario));
        let is_batched = sweep.rows.iter().any(|row| row.point.contains_key("batch"));
        let notes = [
            Some(format!(
                "* marks the Pareto front ({} of {points}) in {}.",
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
            text::paragraph(&format!("{name} at {points}{conditions}: estimates, not measurements")),
            table(sweep, &shown, &rows),
            notes.iter().flatten().map(|note| text::paragraph(note)).join("\n"),
            rows::verdicts(&sweep.rows, &sweep.ranking, "point"),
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
    for axis in sweep.rows.iter().take(1).flat_map(|row| row.point.keys()) {
        names.push(Column::figures(axis, rows.shown.iter().map(|row| brief(&row.point[axis]))));
    }
    // Where all fit, the verdict says so, and the columns are better spent.
    let is_tight = rows.shown.iter().flat_map(|row| &row.figures).any(|figures| !figures.fits);
    let figures = [Some(rows.latency()), rows.throughput(), Some(rows.energy()), Some(rows.power()), Some(rows.cost())];
    let rest = [Some(rows.bound()), is_tight.then(|| rows.memory()), is_tight.then(|| rows.fits())];
    let rest = rest.into_iter().flatten().chain(rows.limits());
    grid::render(&names, &[figures.into_iter().flatten().collect(), rest.collect()])
}

/// A value, with an exponent if that is shorter by much: `2e12`.
fn brief(value: &str) -> String {
    let short = value.parse::<f64>().ok().map(|number| format!("{number:e}"));
    short.filter(|short| short.len() + 3 < value.len()).unwrap_or_else(|| value.to_owned())
}

/// The trust and the price of each chip, which its points share.
fn chips(rows: &[Row]) -> String {
    let compiled = rows.iter().filter_map(|row| Some((&row.target, row.figures.as_ref()?)));
    text::wrapped(compiled.unique_by(|&(name, _)| name).map(|(name, figures)| {
        let price = figures.service.price.as_ref().map_or("price unknown".to_owned(), service::price);
        [name.clone(), format!("{}; {price}", figures.basis())]
    }))
}
