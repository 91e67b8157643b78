//! The page for one model on several chips.

use fusewright_lang::printable;
use itertools::Itertools;
use maud::{Markup, html};

use super::chart::{Axis, Chart, px};
use super::document;
use super::measure::Measure;
use super::parts::{self, legend, section};
use super::rows::{self, Rows, drawback};
use crate::compare::{Comparison, Row};
use crate::render::text::{count, verdict};
use crate::{Model, Options, Scenario};

const ROW: f64 = 26.0;

impl Comparison {
    /// As one web page that loads nothing. The arguments are those that it was [made](Model::compare) with.
    pub fn page(&self, model: &Model, options: &Options, scenario: &Scenario) -> String {
        let rows = Rows { all: &self.rows, ranking: &self.ranking, noun: "chip" };
        let timed = self.rows.iter().filter_map(|row| Some((Measure::Latency.value(row)?, row)));
        let slowest_first = timed.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, row)| row).collect_vec();
        let charts = html! {
            div.triple { @for measure in [Measure::Latency, Measure::Energy, Measure::Cost] { (ranges(&slowest_first, measure, rows.work())) } }
            (legend([
                ("s0", "calibrated, with its likely range if one is known"),
                ("s0 hollow", "datasheet-only"),
                ("s7", "does not fit, or misses a limit"),
            ]))
        };
        let body = html! {
            (rows.verdict())
            (section("charts", "Latency, energy and cost", "Less is better. The scales are logarithmic.", charts))
            (section("rows", "Chips", rows::CAPTION, rows.table(&(0..self.rows.len()).collect_vec(), None)))
            (rows.trust(&self.warnings()))
        };
        let title = format!("{} on {}", model.name(), count(self.rows.len() as u64, "chip"));
        // A field that is set in only some chips is no fact of the whole page.
        let set = self.reports.iter().flatten().map(parts::overrides).all_equal_value().unwrap_or_default();
        let facts = set
            .into_iter()
            .chain(verdict::conditions(scenario))
            .chain(parts::choices(options))
            .chain(parts::dims(model.dims()));
        document(&title, facts, body)
    }
}

/// A dot for each chip's estimate, on a line for its likely range.
fn ranges(rows: &[&Row], measure: Measure, work: &str) -> Markup {
    let ends = rows.iter().filter_map(|row| measure.of(row)).flat_map(|figure| figure.span());
    let chart = Chart {
        x: Axis::log(&measure.title(work), measure.unit(), ends, 2.0),
        y: Axis::named("", rows.iter().map(|row| printable(&row.target, 14))),
        width: 370.0,
        height: 56.0 + ROW * rows.len() as f64,
    };
    let [start, end] = [chart.x.low, chart.x.high].map(|value| chart.x(value));
    chart.draw(html! {
        @for (place, row) in rows.iter().enumerate() {
            @let y = chart.y(place as f64 + 0.5);
            @if let Some(figure) = measure.of(row) {
                @let [left, right] = figure.span().map(|value| chart.x(value));
                g class=(if drawback(row).is_some() { "s7" } else { "s0" }) data-tip=(rows::tip(row, &[measure], work)) {
                    @if let Some([least, most]) = figure.likely.map(|ends| ends.map(|value| chart.x(value))) {
                        path.range d={ "M" (least) " " (px(y - 5.0)) "v10m0-5H" (most) "m0-5v10" } {}
                    }
                    circle.point.hollow[!figure.calibrated] cx=(chart.x(figure.estimate)) cy=(y) r="4" {}
                    // The figure goes on the side with more room.
                    @let is_before = left - start > end - right;
                    text.halo.name.end[is_before] x=(px(if is_before { left - 9.0 } else { right + 9.0 })) y=(px(y + 4.0)) {
                        (measure.show(figure.estimate))
                    }
                }
            } @else {
                text.halo x=(start + 8.0) y=(px(y + 4.0)) { "unknown" }
            }
        }
    })
}
