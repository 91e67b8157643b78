//! The part of a sweep's page that shows ratios to a baseline.

use fusewright_lang::printable;
use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Markup, html};

use super::parts::{self, bar, figure, section};
use super::rows::setting;
use crate::compare::Row;
use crate::render::text::ratio;
use crate::sweep::Ablation;

/// In each table.
const MOST_LINES: usize = 1000;

struct Line<'a> {
    target: &'a str,
    point: &'a IndexMap<String, String>,
    /// Of the latency and of the energy.
    ratios: [f64; 2],
    /// The files that it is a mean over, if it is one.
    files: Option<usize>,
}

pub fn ratios(ablation: &Ablation, rows: &[Row]) -> Markup {
    let means = ablation.means.iter().map(|mean| {
        let (ratios, files) = ([mean.latency, mean.energy], Some(mean.rows.len()));
        Line { target: &mean.target, point: &mean.point, ratios, files }
    });
    let points = rows.iter().filter_map(|row| {
        let ratios = row.ratios.map(|it| [it.latency, it.energy])?;
        Some(Line { target: &row.target, point: &row.point, ratios, files: None })
    });
    let body = html! {
        @if ablation.spans_files() {
            h3 { "Geometric means over files" }
            (table(&means.collect_vec()))
            h3 { "Each file" }
        }
        (table(&points.collect_vec()))
    };
    let caption = format!("Each figure over that of the same point at {}. Below 1 is better.", ablation.describe());
    section("ratios", "Ratios to the baseline", &printable(&caption, 400), body)
}

fn table(lines: &[Line<'_>]) -> Markup {
    let Some(first) = lines.first() else { return html! { p.caption { "Every baseline failed." } } };
    let axes = first.point.keys().map(String::as_str);
    let headings = ["Chip"].into_iter().chain(axes).chain(["Latency", "Energy"]).chain(first.files.map(|_| "Files"));
    let (headings, most) = (headings.collect_vec(), lines.iter().flat_map(|line| line.ratios).fold(1.0, f64::max));
    let body = html! {
        @for line in lines.iter().take(MOST_LINES) {
            tr {
                td.whole { b { (printable(line.target, 60)) } }
                @for value in line.point.values() { (figure(value.parse().unwrap_or(f64::NAN), setting(value))) }
                @for value in line.ratios { (figure(value, html! { (ratio(value)) (bar("s0", value / most)) })) }
                @if let Some(files) = line.files { (figure(files as f64, files)) }
            }
        }
    };
    html! {
        (parts::table(&headings, 1..headings.len(), body))
        @if lines.len() > MOST_LINES { p.caption { "These are the first " (MOST_LINES) ", and --csv lists all." } }
    }
}
