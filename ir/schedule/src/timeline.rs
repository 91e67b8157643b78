//! Turns steps into time. Every estimated total of a run comes from here.

use std::ops::Deref;
use std::sync::Arc;

use fusewright_kernel::Cost;
use fusewright_kernel::units::{Joules, Seconds};

use crate::{Dispatch, Module, Schedule, Stream};

/// The estimate of one run, from start to end. Work at load is left out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timeline {
    /// The fixed cost that comes before the first span.
    pub startup: Cost,
    /// In the order of launch. A region that the estimate never runs has none.
    pub spans: Vec<Span>,
}

/// All the launches of one dispatch, as if they came one after another. It dereferences to the dispatch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Span {
    /// What is launched.
    pub dispatch: Arc<Dispatch>,
    /// Where it runs.
    pub stream: Stream,
    /// Its launches in one run: the product of the trips of the loops around it.
    pub count: u64,
    /// Since the start of the run.
    pub start: Seconds,
    /// What it adds to the latency: the time of its launches, less what is hidden.
    pub duration: Seconds,
}

impl Module {
    /// Lays out the steps of one run in time.
    pub fn timeline(&self) -> Timeline {
        let mut timeline = Timeline { startup: self.startup, spans: Vec::new() };
        timeline.append(&self.run, 1);
        timeline
    }
}

impl Timeline {
    /// The start and every launch, less the overlap.
    pub fn latency(&self) -> Seconds {
        self.startup.latency + Seconds(self.total(|it| it.cost.latency.0)) - self.overlap()
    }

    /// The time that prefetching hides.
    pub fn overlap(&self) -> Seconds {
        Seconds(self.total(|it| it.prefetch.hidden.0))
    }

    /// The roofline bound of the launches at datasheet rates.
    pub fn floor(&self) -> Seconds {
        Seconds(self.total(|it| (it.cost.floor - it.prefetch.floor).0))
    }

    /// The start and every launch, less the static energy of the overlap.
    pub fn energy(&self) -> Joules {
        self.startup.energy.total() + Joules(self.total(|it| (it.cost.energy.total() - it.prefetch.energy).0))
    }

    fn total(&self, each: impl Fn(&Dispatch) -> f64) -> f64 {
        self.spans.iter().fold(0.0, |sum, span| sum + each(span) * span.count as f64)
    }

    fn append(&mut self, schedule: &Schedule, count: u64) {
        for step in &schedule.steps {
            for dispatch in &step.dispatches {
                let start = self.spans.last().map_or(self.startup.latency, |last| last.start + last.duration);
                let duration = (dispatch.cost.latency - dispatch.prefetch.hidden) * count as f64;
                self.spans.push(Span { dispatch: dispatch.clone(), stream: step.stream(), count, start, duration });
            }
            for region in step.action.regions().into_iter().filter(|region| region.runs > 0) {
                self.append(region, count.saturating_mul(region.runs));
            }
        }
    }
}

impl Span {
    /// The time of its launches, were none of it hidden.
    pub fn busy(&self) -> Seconds {
        self.cost.latency * self.count as f64
    }
}

impl Deref for Span {
    type Target = Dispatch;

    fn deref(&self) -> &Dispatch {
        &self.dispatch
    }
}
