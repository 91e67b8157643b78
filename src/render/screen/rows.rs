//! The rows of a comparison or a sweep as columns, and the verdict on them.

use indexmap::IndexMap;
use itertools::Itertools;

use super::grid::Column;
use super::service;
use super::text::{self, compact, si};
use crate::Scenario;
use crate::compare::{Figures, Ranking, Row};
use crate::render::text::verdict::{self, sentences};
use crate::report::DoubtKind;
use crate::service::{Check, Service, Verdict};

/// The most causes of failure that are listed.
const MOST_CAUSES: usize = 6;

/// The rows that a table shows.
pub struct Rows<'a> {
    pub shown: Vec<&'a Row>,
    pub scenario: &'a Scenario,
}

impl Rows<'_> {
    pub fn chip(&self) -> Column {
        Column::words("chip", self.shown.iter().map(|row| row.target.clone()))
    }

    pub fn latency(&self) -> Column {
        let latency = |row: &&Row| row.figures.as_ref().map_or("failed".to_owned(), |it| si(it.latency_s, "s"));
        Column::figures("latency", self.shown.iter().map(latency))
    }

    /// Nothing at a rate in runs, which every chip that keeps up shares.
    pub fn throughput(&self) -> Option<Column> {
        let heading = format!("{}/s", self.units());
        let says_more = self.scenario.runs_per_s.is_none() || self.scenario.per.is_some();
        says_more.then(|| self.figure(&heading, |it| it.service.units_per_s().map(compact)))
    }

    pub fn energy(&self) -> Column {
        match self.scenario.per {
            None => self.figure("energy", |it| Some(si(it.service.total_energy_j, "J"))),
            Some(_) => {
                self.figure(&format!("J/M {}", self.units()), |it| Some(compact(it.service.j_per_million_units())))
            }
        }
    }

    pub fn power(&self) -> Column {
        self.figure("power", |it| it.service.mean_power_w.map(|power| si(power, "W")))
    }

    pub fn cost(&self) -> Column {
        self.priced(&format!("$/M {}", self.units()), |it| it.usd_per_million_units().map(text::digits))
    }

    pub fn bound(&self) -> Column {
        self.words("bound", |it| it.bound.clone())
    }

    pub fn memory(&self) -> Column {
        self.figure("memory", |it| Some(si(it.peak_memory_bytes as f64, "B")))
    }

    /// Where all fit, the columns are better spent.
    pub fn tightness(&self) -> Vec<Column> {
        let is_tight = self.shown.iter().flat_map(|row| &row.figures).any(|figures| !figures.fits);
        if is_tight { vec![self.memory(), self.fits()] } else { Vec::new() }
    }

    pub fn fits(&self) -> Column {
        self.words("fits", |it| if it.fits { "yes" } else { "NO" }.to_owned())
    }

    /// Nothing if no row has a [`doubt`].
    pub fn doubts(&self) -> Option<Column> {
        let is_any = self.shown.iter().flat_map(|row| &row.figures).any(|figures| doubt(figures).is_some());
        is_any.then(|| self.words("doubt", |figures| doubt(figures).unwrap_or_default()))
    }

    /// The duty cycle, and a verdict for each limit that is set.
    pub fn limits(&self) -> Vec<Column> {
        let verdicts = |heading, limit: Option<f64>, check: fn(&Service) -> Option<Check>| {
            limit.map(|_| self.words(heading, |it| check(&it.service).map(verdict).unwrap_or_default()))
        };
        let duty = |it: &Figures| it.service.rate.map(|duty| service::duty_cycle(duty.duty_cycle.figure.estimate));
        let columns = [
            self.scenario.runs_per_s.map(|_| self.figure("duty", duty)),
            verdicts("rate", self.scenario.runs_per_s, |it| Some(it.rate?.duty_cycle)),
            verdicts("deadline", self.scenario.deadline_s, |it| it.deadline),
            verdicts("budget", self.scenario.power_budget_w, |it| it.power_budget),
        ];
        columns.into_iter().flatten().collect()
    }

    /// A dash stands for a figure that has no meaning here.
    pub fn figure(&self, heading: &str, cell: impl Fn(&Figures) -> Option<String>) -> Column {
        Column::figures(heading, self.cells(|it| cell(it).unwrap_or_else(|| "-".to_owned())))
    }

    pub fn priced(&self, heading: &str, cell: impl Fn(&Service) -> Option<String>) -> Column {
        self.figure(
            heading,
            |it| if it.service.price.is_some() { cell(&it.service) } else { Some("unknown".to_owned()) },
        )
    }

    pub fn words(&self, heading: &str, cell: impl Fn(&Figures) -> String) -> Column {
        Column::words(heading, self.cells(cell))
    }

    /// What the mark on a verdict means, if any has it.
    pub fn footnote(&self) -> Option<String> {
        let mut checks = self.shown.iter().flat_map(|row| &row.figures).flat_map(|it| it.service.checks());
        checks
            .any(|(_, check)| check.figure.likely.is_none() && check.verdict != Verdict::InDoubt)
            .then(|| "A verdict with ? rests on an estimate that has no error range.".to_owned())
    }

    fn cells(&self, cell: impl Fn(&Figures) -> String) -> Vec<String> {
        self.shown.iter().map(|row| row.figures.as_ref().map(&cell).unwrap_or_default()).collect()
    }

    fn units(&self) -> String {
        text::plural(self.scenario.per.as_ref().map_or("run", |per| per.unit()))
    }
}

/// A row's gravest doubt that `fits` does not show, and the number of its others: `missing type +1`.
pub fn doubt(figures: &Figures) -> Option<String> {
    let kinds = figures.doubts().into_iter().filter(|&kind| kind != DoubtKind::DoesNotFit).collect_vec();
    let (gravest, others) = kinds.split_first()?;
    Some(if others.is_empty() { gravest.to_string() } else { format!("{gravest} +{}", others.len()) })
}

/// A column for each axis of a sweep's points.
pub fn axes(points: &[&IndexMap<String, String>]) -> Vec<Column> {
    let column = |axis: &String| {
        let cells = points.iter().map(|point| brief(&point[axis]));
        let are_numbers = points.iter().all(|point| point[axis].parse::<f64>().is_ok());
        if are_numbers { Column::figures(axis, cells) } else { Column::words(axis, cells) }
    };
    points.iter().take(1).flat_map(|point| point.keys()).map(column).collect()
}

/// A value, with an exponent if that is shorter by much: `2e12`.
fn brief(value: &str) -> String {
    let short = value.parse::<f64>().ok().map(|number| format!("{number:e}"));
    short.filter(|short| short.len() + 3 < value.len()).unwrap_or_else(|| value.to_owned())
}

/// What follows a title: `, at 30 runs a second, within 20 ms`.
pub fn conditions(scenario: &Scenario) -> String {
    verdict::conditions(scenario).flat_map(|condition| [", ".to_owned(), condition]).collect()
}

/// Who wins what. `noun` is what a row is: a chip or a point.
pub fn verdicts(rows: &[Row], ranking: &Ranking, noun: &str) -> String {
    match &sentences(rows, ranking, noun)[..] {
        [[_, only]] => text::paragraph(only),
        several => text::wrapped(several.iter().cloned()),
    }
}

/// The rows that failed, with each cause once, and then the warnings.
pub fn troubles(rows: &[Row], warnings: &[String]) -> String {
    let mut by_cause = IndexMap::<&str, Vec<String>>::new();
    for (row, cause) in rows.iter().filter_map(|row| Some((row, row.error.as_ref()?))) {
        by_cause.entry(cause).or_default().push(row.label());
    }
    let failures = by_cause.iter().take(MOST_CAUSES).map(|(cause, labels)| {
        let others = if labels.len() > 1 { format!(" and {} more", labels.len() - 1) } else { String::new() };
        ["failed:".to_owned(), format!("{}{others}: {cause}", labels[0])]
    });
    let unlisted = by_cause.values().skip(MOST_CAUSES).map(Vec::len).sum::<usize>();
    let unlisted = (unlisted > 0).then(|| ["failed:".to_owned(), format!("{unlisted} more, whose causes --csv gives")]);
    text::wrapped(failures.chain(unlisted).chain(text::warnings(warnings)))
}

fn verdict(check: Check) -> String {
    let word = match check.verdict {
        Verdict::Met => "met",
        Verdict::WithinError => "within error",
        Verdict::InDoubt => return "in doubt".to_owned(),
        Verdict::Missed => "MISSED",
    };
    if check.figure.likely.is_some() { word.to_owned() } else { format!("{word}?") }
}
