//! The verdict on a comparison or a sweep, in sentences.

use itertools::Itertools;

use crate::Scenario;
use crate::compare::{Figures, Lead, Ranking, Row};
use crate::render::text::{self, compact, si};
use crate::service::{Check, Service, Verdict};

/// The most names that a sentence lists.
const MOST_NAMES: usize = 6;

/// What is assumed of the model's use: `at 30 runs a second`, `within 20 ms`.
pub fn conditions(scenario: &Scenario) -> impl Iterator<Item = String> + use<> {
    let parts = [
        scenario.runs_per_s.map(|rate| format!("at {} runs a second", compact(rate))),
        scenario.deadline_s.map(|time| format!("within {}", si(time, "s"))),
        scenario.power_budget_w.map(|power| format!("under {}", si(power, "W"))),
    ];
    parts.into_iter().flatten()
}

/// Who wins what, each with a label, which may be empty. `noun` is what a row is: a chip or a point.
pub fn sentences(rows: &[Row], ranking: &Ranking, noun: &str) -> Vec<[String; 2]> {
    let figures = |row: usize| rows[row].figures.as_ref();
    let Some(first) = ranking.contenders.first().and_then(|&row| figures(row)) else {
        return vec![[String::new(), nearest_miss(rows, noun)]];
    };
    let verdicts = ranking.contenders.iter().filter_map(|&row| Some(figures(row)?.service.verdict()));
    let condition = match verdicts.clone().filter(|&verdict| verdict == Verdict::Met).count() {
        _ if first.service.checks().next().is_none() => "fit".to_owned(),
        sure if sure == verdicts.count() => "fit and meet the limits".to_owned(),
        0 => "fit and may meet the limits; none surely does".to_owned(),
        sure => format!("fit and may meet the limits, which is sure for {sure}"),
    };
    let among = format!("{} of {} {condition}", ranking.contenders.len(), text::count(rows.len() as u64, noun));
    let mut lines = vec![["among".to_owned(), among]];
    for (name, lead) in ranking.leads() {
        let service = figures(lead.row).map(|it| &it.service);
        let is_bare = service.into_iter().flat_map(Service::checks).any(|(_, check)| check.figure.likely.is_none());
        let caution = match service.map(Service::verdict) {
            Some(Verdict::InDoubt) => "; whether it meets the limits is in doubt",
            _ if is_bare => "; it meets the limits with no error range",
            _ => "",
        };
        lines.push([name.to_owned(), describe(lead, rows) + caution]);
    }
    let unpriced = names(ranking.unpriced.iter().map(|&row| rows[row].target.clone()));
    if ranking.cheapest.is_none() {
        lines.push(["cheapest".to_owned(), format!("unknown: no price for {unpriced}; --price gives one")]);
    } else if !unpriced.is_empty() {
        lines.push([String::new(), format!("left out for want of a price: {unpriced}")]);
    }
    let doubt = |row: usize| format!("{} would be the cheapest, but a limit is within its error", rows[row].label());
    lines.extend(ranking.borderline.map(|row| [String::new(), doubt(row)]));
    lines
}

/// The lead in a sentence: `h100, by 2.1x over tpu-v5e; rests on a datasheet-only figure for tpu-v5e`.
fn describe(lead: &Lead, rows: &[Row]) -> String {
    let chips = |listed: &[usize]| listed.iter().map(|&row| &rows[row].target).unique().join(" and ");
    let margin = match lead.runner_up.map(|row| rows[row].label()).zip(lead.ratio) {
        None => "unopposed".to_owned(),
        Some((next, 1.0)) => format!("level with {next}"),
        Some((next, f64::INFINITY)) => format!("with nothing to do, unlike {next}"),
        Some((next, ..1.01)) => format!("by under 1% over {next}"),
        Some((next, ratio @ ..10.0)) => format!("by {ratio:.2}x over {next}"),
        Some((next, ratio)) => format!("by {ratio:.0}x over {next}"),
    };
    let doubt = match lead.within_error_of[..] {
        _ if lead.ratio == Some(1.0) => None,
        [] => None,
        [only] if Some(only) == lead.runner_up => Some("the lead is within the error".to_owned()),
        [only] => Some(format!("the lead over {} is within the error", rows[only].label())),
        ref several => Some(format!("the lead over {} rivals is within the error", several.len())),
    };
    let unranged = lead.unranged.iter().copied().filter(|row| !lead.doubted.contains(row)).collect_vec();
    let flags = [
        (&lead.uncalibrated, "rests on a datasheet-only figure for"),
        (&unranged, "no error range for"),
        (&lead.doubted, "in doubt for"),
    ];
    let flags = flags.into_iter().filter(|(rows, _)| !rows.is_empty());
    let flags = flags.map(|(rows, flag)| format!("{flag} {}", chips(rows)));
    [format!("{}, {margin}", rows[lead.row].label())].into_iter().chain(doubt).chain(flags).join("; ")
}

/// Why nothing can be named, and what comes closest.
fn nearest_miss(rows: &[Row], noun: &str) -> String {
    let compiled = || rows.iter().filter_map(|row| Some((row, row.figures.as_ref()?)));
    let excess = |(_, check): &(&str, Check)| check.figure.estimate / check.limit;
    let worst = |figures: &Figures| figures.service.checks().max_by(|a, b| excess(a).total_cmp(&excess(b)));
    let misses = compiled().filter(|(_, it)| it.fits).filter_map(|(row, it)| Some((row, worst(it)?)));
    if let Some((row, miss)) = misses.min_by(|a, b| excess(&a.1).total_cmp(&excess(&b.1))) {
        let (label, times) = (row.label(), text::digits(excess(&miss)));
        return format!(
            "No {noun} fits and meets the limits. The nearest is {label}, which misses the {} by {times}x.",
            miss.0
        );
    }
    let load = |it: &Figures| it.peak_memory_bytes as f64 / it.memory_capacity_bytes as f64;
    let nearest = compiled().min_by(|a, b| load(a.1).total_cmp(&load(b.1))).map(|(row, it)| {
        let [needed, held] = [it.peak_memory_bytes, it.memory_capacity_bytes].map(|bytes| si(bytes as f64, "B"));
        let chips = it.least_devices.map(|chips| format!(": at least {chips} chips, if split evenly"));
        format!(" The nearest is {}, which needs {needed} and holds {held}{}.", row.label(), chips.unwrap_or_default())
    });
    format!("No {noun} fits.{}", nearest.unwrap_or_default())
}

fn names(all: impl Iterator<Item = String>) -> String {
    let all = all.unique().collect_vec();
    let others = if all.len() > MOST_NAMES { format!(" and {} more", all.len() - MOST_NAMES) } else { String::new() };
    all.iter().take(MOST_NAMES).join(", ") + &others
}
