//! What the pages of a comparison and a sweep share: the verdict, the table of rows, and what stands behind them.

use fusewright_lang::printable;
use itertools::Itertools;
use maud::{Markup, html};

use super::measure::Measure;
use super::parts::{self, figure, section, tile};
use crate::compare::{Figures, Ranking, Row, attributed};
use crate::render::text::{compact, doubts, percent, service, si, verdict};
use crate::service::{Service, Verdict};

pub const CAPTION: &str = "Energy, power and cost are of all devices, and memory is of one. A heading sorts.";

pub struct Rows<'a> {
    pub all: &'a [Row],
    pub ranking: &'a Ranking,
    /// What a row is: a chip or a point.
    pub noun: &'a str,
}

impl Rows<'_> {
    /// The unit of work, such as `token`.
    pub fn work(&self) -> &str {
        self.service().map_or("run", Service::unit)
    }

    pub fn verdict(&self) -> Markup {
        let Ranking { fastest, most_frugal, cheapest, .. } = self.ranking;
        let leads = [
            ("Fastest", fastest, Measure::Latency),
            ("Most frugal", most_frugal, Measure::Energy),
            ("Cheapest", cheapest, Measure::Cost),
        ];
        html! {
            div.tiles {
                @for (title, lead, measure) in leads {
                    @if let Some(row) = lead.as_ref().map(|lead| &self.all[lead.row]) {
                        (tile(title, row.label(), &[measure.describe(row, self.work())]))
                    }
                }
            }
            dl { @for [label, sentence] in verdict::sentences(self.all, self.ranking, self.noun) { dt { (label) } dd { (sentence) } } }
        }
    }

    /// The rows at these positions. A sweep gives its front.
    pub fn table(&self, shown: &[usize], front: Option<&[usize]>) -> Markup {
        let measures = [Measure::Latency, Measure::Throughput, Measure::Energy, Measure::Cost];
        let (axes, titles) =
            (self.all.iter().take(1).flat_map(|row| row.point.keys()), measures.map(|it| it.title(self.work())));
        let figures =
            axes.chain(&titles).map(String::as_str).chain(["Power", "MAC use", "OP/J", "OP/$", "Memory"]).collect_vec();
        let limits = self.service().into_iter().flat_map(Service::checks).map(|(name, _)| name);
        let words = ["Bound"].into_iter().chain(limits).chain(["Trust"]);
        let headings = ["Chip"].into_iter().chain(figures.iter().copied()).chain(words).collect_vec();
        let body = html! {
            @for &position in shown {
                @let row = &self.all[position];
                tr id={ "r" (position) } {
                    td.whole {
                        b { (printable(&row.target, 60)) }
                        @if front.is_some_and(|front| front.binary_search(&position).is_ok()) { " " span.badge { "front" } }
                    }
                    @for value in row.point.values() { (figure(value.parse().unwrap_or(f64::NAN), setting(value))) }
                    @if let Some(figures) = &row.figures {
                        @for measure in measures { (known(measure.value(row), |value| measure.show(value))) }
                        (details(figures))
                    } @else {
                        td.bad colspan=(headings.len() - 1 - row.point.len()) {
                            "failed: " (printable(row.error.as_deref().unwrap_or_default(), 300))
                        }
                    }
                }
            }
        };
        parts::table(&headings, 1..1 + figures.len(), body)
    }

    /// `shared` are the warnings that hold for all rows.
    pub fn trust(&self, shared: &[String]) -> Markup {
        let compiled = || self.all.iter().filter_map(|row| Some((&row.target, row.figures.as_ref()?)));
        let own = compiled().flat_map(|(chip, figures)| figures.warnings.iter().map(move |warning| (chip, warning)));
        let own = own.filter(|(_, warning)| !shared.contains(warning)).unique();
        let own = own.map(|(chip, warning)| attributed(chip, warning)).filter(|warning| !shared.contains(warning));
        let body = html! {
            dl {
                @for (chip, figures) in compiled().unique_by(|&(chip, _)| chip) {
                    dt { (printable(chip, 60)) }
                    dd { @if figures.trust.latency.calibrated != figures.trust.energy.calibrated { "calibrated for " } (figures.basis()) "; " (figures.service.price.as_ref().map_or("price unknown".to_owned(), service::price)) }
                }
            }
            (parts::warnings(shared.iter().cloned().chain(own)))
        };
        section("trust", "Trust, prices and warnings", parts::RANGES, body)
    }

    fn service(&self) -> Option<&Service> {
        self.all.iter().find_map(|row| Some(&row.figures.as_ref()?.service))
    }
}

/// Why a row is no use, if it is not.
pub fn drawback(row: &Row) -> Option<&'static str> {
    let figures = row.figures.as_ref()?;
    let missed = (figures.service.verdict() == Verdict::Missed).then_some("misses a limit");
    if figures.fits { missed } else { Some("does not fit") }
}

pub fn tip(row: &Row, measures: &[Measure], work: &str) -> String {
    let lines = measures.iter().map(|measure| measure.describe(row, work));
    [printable(&row.label(), 120)].into_iter().chain(lines).chain(drawback(row).map(str::to_owned)).join("\n")
}

/// A value on an axis of a sweep, with a prefix if it is a large number.
pub fn setting(value: &str) -> String {
    value
        .parse()
        .ok()
        .filter(|&number: &f64| number >= 1e5)
        .map_or_else(|| printable(value, 40), |number| si(number, ""))
}

/// The cells after the measures.
fn details(figures: &Figures) -> Markup {
    let (service, peak) = (&figures.service, figures.peak_memory_bytes as f64);
    html! {
        (known(service.mean_power_w, |power| si(power, "W")))
        (known(service.utilisation.compute, |share| percent(share, 1.0)))
        (known(service.ops_per_j, compact))
        (known(service.ops_per_usd, compact))
        (figure(peak, html! { (si(peak, "B")) @if !figures.fits { small.bad { "does not fit" } } }))
        td.whole { i class={ "dot " (figures.bound) } {} (figures.bound) }
        @for (_, check) in service.checks() {
            td.bad[check.verdict == Verdict::Missed] {
                (check.verdict.to_string()) @if check.figure.likely.is_none() { " " small { "no range" } }
            }
        }
        td.whole { (figures.basis()) @if let Some(doubts) = doubts(figures.doubts()) { " " small.bad { (doubts) } } }
    }
}

fn known(value: Option<f64>, show: impl Fn(f64) -> String) -> Markup {
    value.map_or_else(|| figure(f64::NAN, html! { span.faint { "unknown" } }), |value| figure(value, show(value)))
}
