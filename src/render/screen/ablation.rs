//! A sweep that has a baseline, as text: ratios take the place of the front.

use itertools::Itertools;

use super::grid::{self, Column};
use super::rows::{self, Rows};
use super::text;
use crate::Scenario;
use crate::compare::{Ratios, Row};
use crate::render::text::ratio;
use crate::sweep::{Ablation, Mean, Sweep};

/// With `in_full` off, points that are level with their baselines are left out.
pub fn render(title: &str, sweep: &Sweep, ablation: &Ablation, scenario: &Scenario, in_full: bool) -> String {
    let is_telling = |&(position, row): &(usize, &Row)| {
        row.ratios.is_none_or(|it| it.baseline == position || (it.latency, it.energy) != (1.0, 1.0))
    };
    let (positions, shown): (Vec<_>, Vec<_>) =
        sweep.rows.iter().enumerate().filter(|it| in_full || is_telling(it)).unzip();
    let means = ablation.means.iter().filter(|mean| mean.rows.iter().any(|row| positions.binary_search(row).is_ok()));
    let hidden = sweep.rows.len() - shown.len();
    let notes = [
        Some(format!("A ratio is to the same point at {}. Below 1 is better.", ablation.describe())),
        (hidden > 0)
            .then(|| format!("Level with the baseline: {}, which --all lists.", text::count(hidden as u64, "point"))),
    ];
    let rows = Rows { shown, scenario };
    text::sections([
        text::paragraph(title),
        points(&rows),
        if ablation.spans_files() { over_files(&means.collect_vec()) } else { String::new() },
        notes.into_iter().chain([rows.footnote()]).flatten().map(|note| text::paragraph(&note)).join("\n"),
        rows::troubles(&sweep.rows, &sweep.warnings),
    ])
}

fn points(rows: &Rows<'_>) -> String {
    let ratios = |of: fn(Ratios) -> f64| {
        Column::figures("ratio", rows.shown.iter().map(|row| row.ratios.map(of).map_or("-".to_owned(), ratio)))
    };
    let figures = vec![
        rows.latency(),
        ratios(|it| it.latency),
        rows.figure("energy", |it| Some(text::si(it.service.total_energy_j, "J"))),
        ratios(|it| it.energy),
        rows.figure("kernels", |it| Some(it.kernel_count.to_string())),
    ];
    let names = [rows.chip()].into_iter().chain(rows::axes(&rows.shown.iter().map(|row| &row.point).collect_vec()));
    grid::render(&names.collect_vec(), &[figures, rows.tightness().into_iter().chain(rows.limits()).collect()])
}

fn over_files(means: &[&Mean]) -> String {
    let chips = Column::words("chip", means.iter().map(|mean| mean.target.clone()));
    let names = [chips].into_iter().chain(rows::axes(&means.iter().map(|mean| &mean.point).collect_vec()));
    let column = |heading, cell: fn(&Mean) -> String| Column::figures(heading, means.iter().map(|mean| cell(mean)));
    let figures = vec![
        column("latency", |it| ratio(it.latency)),
        column("energy", |it| ratio(it.energy)),
        column("files", |it| it.rows.len().to_string()),
    ];
    format!("Geometric means of the ratios:\n{}", grid::render(&names.collect_vec(), &[figures]))
}
