//! A model in steady service: what it delivers, draws and costs over all its devices, and whether it keeps its budgets.
//!
//! Every figure follows from one period, from the start of a run to the start of the next. Back to back, that is the
//! latency. At a rate, it also holds the transfer of the inputs and the wait for the next run, both at idle power.

mod estimate;
mod prices;
mod scenario;
mod utilisation;

use fusewright_graph::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::estimate::{Check, Estimate, Verdict};
pub use self::prices::{Price, Prices, Terms};
pub use self::scenario::{Per, Scenario};
pub use self::utilisation::Utilisation;
use crate::report::Basis;
use crate::{Compiled, Report, Result};

const MILLION: f64 = 1e6;

/// The figures of a [`Scenario`], over all devices. `None` is unknown, or was not asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Service {
    /// Back to back, or at the rate wanted if the chip keeps up.
    pub runs_per_s: Option<f64>,
    /// The energy of a run, with the idle time that follows it.
    pub total_energy_j: f64,
    /// That energy over that time.
    pub mean_power_w: Option<f64>,
    /// How much of the chip's peaks a run uses while it lasts.
    pub utilisation: Utilisation,
    /// At two operations to a multiply-accumulate.
    pub ops_per_j: Option<f64>,
    /// Likewise.
    pub ops_per_usd: Option<f64>,
    /// Of one device.
    pub price: Option<Price>,
    /// Of all devices, with the electricity of owned ones.
    pub usd_per_hour: Option<f64>,
    /// At `runs_per_s`.
    pub usd_per_million_runs: Option<f64>,
    /// The same in the user's unit.
    pub per: Option<PerUnit>,
    /// How the rate wanted is kept.
    pub rate: Option<Duty>,
    /// The latency against the deadline. At a rate, the transfer of the inputs counts too.
    pub deadline: Option<Check>,
    /// The mean power against its budget. It has the relative range of the energy.
    pub power_budget: Option<Check>,
    /// What chips are ranked by.
    #[serde(skip)]
    pub(crate) measures: Measures,
}

/// Throughput, energy and cost in the user's unit of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PerUnit {
    /// Its name, such as `token`.
    pub unit: String,
    /// How many one run does.
    pub per_run: f64,
    /// How many are done a second.
    pub per_s: Option<f64>,
    /// The energy for a million.
    pub j_per_million: f64,
    /// The cost of a million.
    pub usd_per_million: Option<f64>,
}

/// How busy a chip is at the rate wanted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Duty {
    /// The rate wanted.
    pub runs_per_s: f64,
    /// The time to bring one run's inputs from the host. If it is unknown it is left out, with a warning.
    pub transfer_s: Option<f64>,
    /// What one device draws between runs. If it is unknown it is left out, with a warning.
    pub idle_w: Option<f64>,
    /// The share of the time spent on transfers and runs, against a limit of 1.
    pub duty_cycle: Check,
}

/// The time of one run, and the energy and cost of one unit of work, which is a run unless the user has another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measures {
    pub response_s: Option<Estimate>,
    pub energy_j: Option<Estimate>,
    pub usd: Option<Estimate>,
}

impl Service {
    pub(crate) fn new(compiled: &Compiled, report: &Report, scenario: &Scenario) -> Result<Self> {
        scenario.check()?;
        let Compiled { model, target, .. } = compiled;
        let units = scenario.per.as_ref().map(|per| per.count(model.dims())).transpose();
        let units = units.map_err(|refusal| refusal.in_file(&model.path().to_string_lossy()))?.unwrap_or(1.0);
        let devices = report.devices as f64;

        let inputs = model.graph().parameters().iter().filter(|parameter| parameter.role == Role::Input);
        let input_bytes = inputs.map(|input| model.graph()[input.id].ty.bytes()).fold(0, u64::saturating_add);
        let transfer_s = target.host_transfer(input_bytes).map(|time| time.0);
        let idle_w = target.idle_power().map(|power| power.0);
        let waits_s = scenario.runs_per_s.and(transfer_s).unwrap_or(0.0);
        let shortest_period_s = scenario.runs_per_s.map_or(0.0, f64::recip);

        let response_s = judged(report.latency_s, &report.trust.latency).map(|latency| latency + waits_s);
        let periods_s = response_s.map(|response| response.max(shortest_period_s));
        let period_s = periods_s.estimate;
        let idle_j = idle_w.unwrap_or(0.0) * (period_s - report.latency_s);
        let device_j = judged(report.energy_j, &report.trust.energy).map(|energy| energy + idle_j);
        let energy_j = device_j.map(|energy| devices * energy);
        let price = scenario.prices.of(target.name());
        let usd = price.map(|price| periods_s.map(|period| devices * price.usd(period, device_j.estimate)));
        // A program that takes no time draws no power, but its devices are still paid for.
        let power_w = energy_j.map(|energy| ratio(energy, period_s).unwrap_or(0.0));
        let idle_usd_per_hour = price.map(|price| devices * price.usd(3600.0, 0.0));

        let (ops, run_usd) = (2.0 * devices * report.useful_macs() as f64, usd.map(|usd| usd.estimate));
        Ok(Self {
            runs_per_s: ratio(1.0, period_s),
            total_energy_j: energy_j.estimate,
            mean_power_w: ratio(energy_j.estimate, period_s),
            utilisation: Utilisation::new(compiled, report),
            ops_per_j: ratio(ops, energy_j.estimate),
            ops_per_usd: run_usd.and_then(|usd| ratio(ops, usd)),
            price: price.cloned(),
            usd_per_hour: run_usd.and_then(|usd| ratio(3600.0 * usd, period_s)).or(idle_usd_per_hour),
            usd_per_million_runs: run_usd.map(|usd| MILLION * usd),
            per: scenario.per.as_ref().map(|per| PerUnit {
                unit: per.unit().to_owned(),
                per_run: units,
                per_s: ratio(units, period_s),
                j_per_million: MILLION * energy_j.estimate / units,
                usd_per_million: run_usd.map(|usd| MILLION * usd / units),
            }),
            rate: scenario.runs_per_s.map(|runs_per_s| {
                let duty_cycle = response_s.map(|response| response * runs_per_s).against(1.0);
                Duty { runs_per_s, transfer_s, idle_w, duty_cycle }
            }),
            deadline: scenario.deadline_s.map(|limit| response_s.against(limit)),
            power_budget: scenario.power_budget_w.map(|limit| power_w.against(limit)),
            measures: Measures {
                response_s: Some(response_s),
                energy_j: Some(energy_j.map(|energy| energy / units)),
                usd: usd.map(|usd| usd.map(|usd| usd / units)),
            },
        })
    }

    /// Each limit that was set, by its name: `rate`, `deadline` or `power budget`.
    pub fn checks(&self) -> impl Iterator<Item = (&'static str, Check)> {
        let duty_cycle = self.rate.map(|duty| duty.duty_cycle);
        let all = [("rate", duty_cycle), ("deadline", self.deadline), ("power budget", self.power_budget)];
        all.into_iter().filter_map(|(name, check)| Some((name, check?)))
    }

    /// The worst of their verdicts. With no limit, it is met.
    pub fn verdict(&self) -> Verdict {
        self.checks().map(|(_, check)| check.verdict).max().unwrap_or(Verdict::Met)
    }

    /// The name of the unit of work: the user's, or else `run`.
    pub fn unit(&self) -> &str {
        self.per.as_ref().map_or("run", |per| &per.unit)
    }

    /// The throughput in that [unit](Self::unit).
    pub fn units_per_s(&self) -> Option<f64> {
        self.per.as_ref().map_or(self.runs_per_s, |per| per.per_s)
    }

    /// The energy for a million of that [unit](Self::unit).
    pub fn j_per_million_units(&self) -> f64 {
        self.per.as_ref().map_or(MILLION * self.total_energy_j, |per| per.j_per_million)
    }

    /// The cost of a million of that [unit](Self::unit).
    pub fn usd_per_million_units(&self) -> Option<f64> {
        self.per.as_ref().map_or(self.usd_per_million_runs, |per| per.usd_per_million)
    }
}

impl Duty {
    pub(crate) fn omissions(&self, target: &str) -> Vec<String> {
        let terms = [
            (self.transfer_s, "link to its host", "the transfer of inputs"),
            (self.idle_w, "idle power", "idle energy"),
        ];
        let unknown = terms.iter().filter(|(figure, ..)| figure.is_none());
        unknown
            .map(|(_, figure, term)| format!("{target}'s {figure} is unknown, so the rate leaves out {term}"))
            .collect()
    }
}

fn judged(estimate: f64, basis: &Basis) -> Estimate {
    let likely = basis.error.map(|error| error.around(estimate));
    Estimate { estimate, likely, calibrated: basis.calibrated, doubted: !basis.doubts.is_empty() }
}

fn ratio(amount: f64, per: f64) -> Option<f64> {
    (per > 0.0).then(|| amount / per)
}
