//! Rows as CSV. An unknown figure is an empty cell, and no text can be taken for a formula.

use fusewright_lang::printable;
use itertools::Itertools;

use super::{Figures, Ranking, Row};
use crate::service::Check;

type Column = (&'static str, fn(&Figures) -> Option<String>);

/// The same columns whatever was asked, so that a script can rely on them.
const COLUMNS: &[Column] = &[
    ("device_count", |it| number(it.devices)),
    ("latency_s", |it| number(it.latency_s)),
    ("runs_per_s", |it| number(it.service.runs_per_s?)),
    ("energy_j", |it| number(it.energy_j)),
    ("total_energy_j", |it| number(it.service.total_energy_j)),
    ("mean_power_w", |it| number(it.service.mean_power_w?)),
    ("compute_utilisation", |it| number(it.service.utilisation.compute?)),
    ("memory_utilisation", |it| number(it.service.utilisation.memory?)),
    ("ops_per_j", |it| number(it.service.ops_per_j?)),
    ("ops_per_usd", |it| number(it.service.ops_per_usd?)),
    ("bound", |it| Some(text(&it.bound))),
    ("kernel_count", |it| number(it.kernel_count)),
    ("peak_memory_bytes", |it| number(it.peak_memory_bytes)),
    ("memory_capacity_bytes", |it| number(it.memory_capacity_bytes)),
    ("fits", |it| Some(it.fits.to_string())),
    ("usd_per_hour", |it| number(it.service.usd_per_hour?)),
    ("price_date", |it| Some(text(it.service.price.as_ref()?.date.as_ref()?))),
    ("usd_per_million_runs", |it| number(it.service.usd_per_million_runs?)),
    ("unit", |it| Some(text(it.service.unit()))),
    ("units_per_s", |it| number(it.service.units_per_s()?)),
    ("j_per_million_units", |it| number(it.service.j_per_million_units())),
    ("usd_per_million_units", |it| number(it.service.usd_per_million_units()?)),
    ("duty_cycle", |it| number(it.service.rate?.duty_cycle.figure.estimate)),
    ("rate", |it| Some(verdict(it.service.rate?.duty_cycle))),
    ("deadline", |it| it.service.deadline.map(verdict)),
    ("power_budget", |it| it.service.power_budget.map(verdict)),
    ("trust", |it| Some(it.basis().to_owned())),
    ("latency_error_low", |it| number(it.trust.latency.error?.low)),
    ("latency_error_high", |it| number(it.trust.latency.error?.high)),
    ("energy_error_low", |it| number(it.trust.energy.error?.low)),
    ("energy_error_high", |it| number(it.trust.energy.error?.high)),
    ("doubts", |it| Some(it.doubts().into_iter().map(word).join("; "))),
];

/// A further column: its heading, and the cell at each position.
pub type Extra<'a> = (&'static str, &'a dyn Fn(usize) -> Option<serde_json::Value>);

pub fn to_csv(rows: &[Row], ranking: &Ranking, extras: &[Extra<'_>]) -> String {
    let axes = rows.iter().take(1).flat_map(|row| row.point.keys()).map(|axis| text(axis));
    let names = COLUMNS
        .iter()
        .map(|column| column.0)
        .chain(extras.iter().map(|extra| extra.0))
        .chain(["best", "warnings", "error"]);
    let header = ["target".to_owned()].into_iter().chain(axes).chain(names.map(str::to_owned)).collect_vec();
    let lines = rows.iter().enumerate().map(|(position, row)| {
        let mut cells = vec![text(&row.target)];
        cells.extend(row.point.values().map(|value| text(value)));
        cells.extend(COLUMNS.iter().map(|column| row.figures.as_ref().and_then(column.1).unwrap_or_default()));
        cells.extend(extras.iter().map(|extra| extra.1(position).and_then(number).unwrap_or_default()));
        cells.push(ranking.leads().filter(|(_, lead)| lead.row == position).map(|(name, _)| name).join("; "));
        cells.push(text(&row.figures.iter().flat_map(|figures| &figures.warnings).join(" | ")));
        cells.push(text(row.error.as_deref().unwrap_or_default()));
        cells
    });
    let mut writer = csv::Writer::from_writer(Vec::new());
    for line in [header].into_iter().chain(lines) {
        writer.write_record(line).expect("all lines have the same columns");
    }
    String::from_utf8(writer.into_inner().expect("memory takes any bytes")).expect("every cell is text")
}

fn number(value: impl serde::Serialize) -> Option<String> {
    serde_json::to_string(&value).ok()
}

fn verdict(check: Check) -> String {
    word(check.verdict)
}

/// A variant's name as the JSON spells it.
fn word(variant: impl serde::Serialize) -> String {
    number(variant).unwrap_or_default().replace('"', "")
}

/// A spreadsheet evaluates a cell that starts with a sign, unless an apostrophe comes first. In some locales it starts
/// a cell at each semicolon too.
pub fn text(cell: &str) -> String {
    let disarm = |part: &str| {
        let starts_formula =
            part.trim_start_matches(|it: char| it.is_whitespace() || it == '"').starts_with(['=', '+', '-', '@']);
        if starts_formula && part.parse::<i64>().is_err() { format!("'{part}") } else { part.to_owned() }
    };
    printable(cell, 30_000).split(';').map(disarm).join(";")
}
