//! What the charts of a comparison or a sweep can show of a row.

use crate::compare::{Figures, Row};
use crate::render::text::{compact, dollars, plural, si};
use crate::service::Estimate;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Latency,
    Throughput,
    Energy,
    Cost,
}

impl Measure {
    /// `work` is the unit of work, such as `token`.
    pub fn title(self, work: &str) -> String {
        match self {
            Self::Latency => "Latency".to_owned(),
            Self::Throughput => format!("Throughput, {} a second", plural(work)),
            Self::Energy => format!("Energy per {work}"),
            Self::Cost => format!("Cost per million {}", plural(work)),
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Latency => "s",
            Self::Throughput => "",
            Self::Energy => "J",
            Self::Cost => "$",
        }
    }

    /// The figures that rows are ranked by, so at a rate the latency holds the transfer of the inputs.
    pub fn of(self, row: &Row) -> Option<Estimate> {
        let Figures { service, trust, .. } = row.figures.as_ref()?;
        let calibrated = trust.latency.calibrated;
        match self {
            Self::Latency => service.measures.response_s,
            Self::Throughput => service.units_per_s().map(|estimate| Estimate {
                estimate,
                likely: None,
                calibrated,
                doubted: !trust.latency.doubts.is_empty(),
            }),
            Self::Energy => service.measures.energy_j,
            Self::Cost => service.measures.usd.map(|usd| usd.map(|usd| 1e6 * usd)),
        }
    }

    pub fn value(self, row: &Row) -> Option<f64> {
        self.of(row).map(|figure| figure.estimate)
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Throughput => compact(value),
            Self::Cost => dollars(value),
            Self::Latency | Self::Energy => si(value, self.unit()),
        }
    }

    /// A line of a tooltip.
    pub fn describe(self, row: &Row, work: &str) -> String {
        let figure = self.of(row).map_or("unknown".to_owned(), |figure| {
            let remark = match figure.likely.map(|ends| ends.map(|end| self.show(end))) {
                Some([least, most]) => format!(", likely {least} to {most}"),
                None if figure.calibrated => String::new(),
                None => ", datasheet-only".to_owned(),
            };
            self.show(figure.estimate) + &remark
        });
        format!("{}: {figure}", self.title(work))
    }
}
