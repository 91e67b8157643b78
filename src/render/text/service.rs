//! The lines of a report that say what a model delivers and costs, and whether it keeps its limits.

use itertools::Itertools;

use crate::render::text::{self, si};
use crate::service::{Check, Duty, Price, Service, Terms};

/// A label, a figure and a remark.
type Line = (&'static str, String, String);

/// The cost, then a line for the unit of work and for each limit that is set.
pub fn lines(service: &Service) -> Vec<Line> {
    let per = service.per.as_ref().map(|per| {
        let (units, energy) = (text::plural(&per.unit), si(per.j_per_million, "J"));
        let cost = per.usd_per_million.map(|usd| format!(" and {}", text::dollars(usd))).unwrap_or_default();
        let throughput = per.per_s.map_or("unbounded".to_owned(), text::compact);
        ("units", throughput, format!("{units} a second; {energy}{cost} for a million"))
    });
    let rate = service.rate.map(|duty| ("rate", duty.duty_cycle.verdict.to_string(), self::duty(&duty, service)));
    let limit = |label, check: Option<Check>, unit| {
        let against = |it: &Check| format!("{} against {}", si(it.figure.estimate, unit), si(it.limit, unit));
        check
            .map(|it| (label, it.verdict.to_string(), format!("{}; {}", against(&it), range(&it, |end| si(end, unit)))))
    };
    let limits = [limit("deadline", service.deadline, "s"), limit("budget", service.power_budget, "W")];
    [Some(cost(service)), per, rate].into_iter().chain(limits).flatten().collect()
}

/// `$2.95 an hour (2026-05)`.
pub fn price(price: &Price) -> String {
    let terms = match price.terms {
        Terms::Rented { usd_per_hour } => format!("{} an hour", text::dollars(usd_per_hour)),
        Terms::Owned { purchase_usd, years, usd_per_kwh } => {
            format!("{} over {years} years and {} a kWh", text::dollars(purchase_usd), text::dollars(usd_per_kwh))
        }
    };
    format!("{terms} ({})", provenance(price))
}

/// A price's date, or why it has none.
pub fn provenance(price: &Price) -> String {
    let date = price.date.as_deref().unwrap_or(if price.source.is_some() { "undated" } else { "yours" });
    if price.reserved { format!("{date}, reserved") } else { date.to_owned() }
}

/// A duty cycle, which is often far below one per cent.
pub fn duty_cycle(share: f64) -> String {
    format!("{}%", text::digits(100.0 * share))
}

fn cost(service: &Service) -> Line {
    let runs = service.runs_per_s.map(|runs| format!("{} runs a second", text::compact(runs)));
    match service.usd_per_million_runs.zip(service.price.as_ref()) {
        Some((usd, paid)) => {
            let parts = [Some(format!("for a million runs, at {} a device", price(paid))), runs];
            ("cost", text::dollars(usd), parts.into_iter().flatten().join("; "))
        }
        None => {
            ("cost", "unknown".to_owned(), ["--price gives the chip one".to_owned()].into_iter().chain(runs).join("; "))
        }
    }
}

fn duty(duty: &Duty, service: &Service) -> String {
    let (busy, power) =
        (duty_cycle(duty.duty_cycle.figure.estimate), si(service.mean_power_w.unwrap_or_default(), "W"));
    let known = |figure: Option<f64>, unit| figure.map_or("unknown".to_owned(), |figure| si(figure, unit));
    let (transfer, idle) = (known(duty.transfer_s, "s"), known(duty.idle_w, "W"));
    let (rate, range) = (text::compact(duty.runs_per_s), range(&duty.duty_cycle, duty_cycle));
    format!(
        "{rate} a second: duty cycle {busy}, average power {power} (input transfer {transfer}, idle {idle}); {range}"
    )
}

fn range(check: &Check, show: impl Fn(f64) -> String) -> String {
    match check.figure.likely {
        Some([least, most]) => format!("likely {} to {}", show(least), show(most)),
        None if check.figure.doubted => "a doubt leaves it no error range".to_owned(),
        None if check.figure.calibrated => "no error range is known for this program".to_owned(),
        None => "datasheet-only, so no error range is known".to_owned(),
    }
}
