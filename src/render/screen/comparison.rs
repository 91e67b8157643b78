//! A comparison as text: a table, the verdicts, then the failures and warnings.

use itertools::Itertools;

use super::rows::{self, Rows};
use super::text::{self, compact};
use super::{grid, service};
use crate::Scenario;
use crate::compare::{Comparison, Figures};

impl Comparison {
    /// What `fusewright compare` prints for a program of this name.
    #[doc(hidden)]
    pub fn screen(&self, name: &str, scenario: &Scenario) -> String {
        let Comparison { rows: all, ranking, .. } = self;
        let rows = Rows { shown: all.iter().collect(), scenario };
        let devices =
            all.iter().flat_map(|row| &row.figures).map(|figures| figures.devices).find(|&devices| devices > 1);
        let devices = devices.map(|count| format!(", {count} devices each")).unwrap_or_default();
        let (chips, conditions) = (text::count(all.len() as u64, "chip"), rows::conditions(scenario));
        let notes = [
            rows.footnote(),
            (!devices.is_empty())
                .then(|| "Energy, power and cost are of all devices, and memory is of one.".to_owned()),
            Some(
                "`compile -t CHIP` says what each estimate assumes. Rents vary by provider: --price sets yours."
                    .to_owned(),
            ),
        ];
        text::sections([
            text::paragraph(&format!("{name} on {chips}{devices}{conditions}: estimates, not measurements")),
            table(&rows),
            rows::verdicts(all, ranking, "chip"),
            rows::troubles(all, &self.warnings()),
            notes.iter().flatten().map(|note| text::paragraph(note)).join("\n"),
        ])
    }
}

fn table(rows: &Rows<'_>) -> String {
    let share = |share: Option<f64>| share.map(|share| text::percent(share, 1.0));
    let speed = [
        Some(rows.latency()),
        rows.throughput(),
        Some(rows.figure("MAC use", |it| share(it.service.utilisation.compute))),
        Some(rows.figure("BW use", |it| share(it.service.utilisation.memory))),
        Some(rows.bound()),
        Some(rows.memory()),
        Some(rows.fits()),
        Some(rows.words("trust", trust)),
    ];
    let economy = vec![
        rows.energy(),
        rows.power(),
        rows.figure("OP/J", |it| it.service.ops_per_j.map(compact)),
        rows.priced("OP/$", |it| it.ops_per_usd.map(compact)),
        rows.cost(),
        rows.priced("$/hour", |it| it.usd_per_hour.map(text::digits)),
        rows.words("price of", |it| it.service.price.as_ref().map(service::provenance).unwrap_or_default()),
    ];
    grid::render(&[rows.chip()], &[speed.into_iter().flatten().collect(), economy, rows.limits()])
}

/// With the held-out error of the latency, and any doubt.
fn trust(figures: &Figures) -> String {
    let error = figures.trust.latency.error.map(|it| format!(" {:+.0}..{:+.0}%", 100.0 * it.low, 100.0 * it.high));
    let lack = if figures.trust.latency.calibrated { ", no range" } else { "" };
    let doubt = rows::doubt(figures).map(|doubt| format!(", {doubt}"));
    let remarks = [error, doubt].into_iter().flatten().join("");
    format!("{}{}", figures.basis(), if remarks.is_empty() { lack } else { &remarks })
}
