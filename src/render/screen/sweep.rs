//! A sweep as text: a table with the Pareto front marked, the verdicts, then the failures and warnings.

use itertools::Itertools;

use super::grid::{self, Column};
use super::rows::{self, Rows};
use super::{ablation, service, text};
use crate::compare::Row;
use crate::sweep::{Space, Sweep};

/// A longer sweep shows only its front and its winners, unless all is asked for.
const MOST_ROWS: usize = 40;

impl Sweep {
    /// What `fusewright sweep` prints. `space` is what was swept. With `in_full`, no point is left out.
    #[doc(hidden)]
    pub fn screen(&self, space: &Space, in_full: bool) -> String {
        let scenario = &space.scenario;
        let (points, conditions) = (text::count(self.rows.len() as u64, "point"), rows::conditions(scenario));
        let title = format!("{} at {points}{conditions}: estimates, not measurements", space.subject());
        if let Some(found) = &self.ablation {
            return ablation::render(&title, self, found, scenario, in_full || self.rows.len() <= MOST_ROWS);
        }
        let is_one_file = space.several_files().is_none();
        let shown = if in_full { (0..self.rows.len()).collect() } else { selection(self) };
        let rows = Rows { shown: shown.iter().map(|&row| &self.rows[row]).collect(), scenario };
        let is_batched = self.rows.iter().any(|row| row.point.contains_key("batch"));
        let notes = [
            Some(format!(
                "* marks {} Pareto front ({} of {points}) in {}.",
                if is_one_file { "the" } else { "each file's" },
                self.front.len(),
                self.front_measures.join(", ")
            )),
            (shown.len() < self.rows.len()).then(|| {
                format!("This shows {}; --all or --csv lists the rest.", text::count(shown.len() as u64, "point"))
            }),
            rows.footnote(),
            (is_batched && scenario.per.is_none())
                .then(|| "Figures are for a run, whatever its batch: --per item=batch counts items.".to_owned()),
        ];
        text::sections([
            text::paragraph(&title),
            table(self, &shown, &rows),
            notes.iter().flatten().map(|note| text::paragraph(note)).join("\n"),
            if is_one_file { rows::verdicts(&self.rows, &self.ranking, "point") } else { String::new() },
            chips(&self.rows),
            rows::troubles(&self.rows, &self.warnings),
        ])
    }
}

/// Every row of a short sweep. Of a long one, the winners and an even sample of the front, or of all if none fits.
fn selection(sweep: &Sweep) -> Vec<usize> {
    let is_whole = sweep.rows.len() <= MOST_ROWS || sweep.front.is_empty();
    let pool = if is_whole { (0..sweep.rows.len()).collect() } else { sweep.front.clone() };
    let sample = pool.iter().copied().step_by(pool.len().div_ceil(MOST_ROWS));
    sample.chain(sweep.ranking.leads().map(|(_, lead)| lead.row)).sorted().dedup().collect()
}

fn table(sweep: &Sweep, shown: &[usize], rows: &Rows<'_>) -> String {
    let marks = shown.iter().map(|row| if sweep.front.binary_search(row).is_ok() { "*" } else { "" }.to_owned());
    let mut names = vec![Column::words("", marks), rows.chip()];
    names.extend(rows::axes(&rows.shown.iter().map(|row| &row.point).collect_vec()));
    let figures = [Some(rows.latency()), rows.throughput(), Some(rows.energy()), Some(rows.power()), Some(rows.cost())];
    let rest = [rows.bound()].into_iter().chain(rows.tightness()).chain(rows.doubts()).chain(rows.limits());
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
