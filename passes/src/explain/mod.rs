//! What a kernel is made of, and what the alternatives to it would cost.
//!
//! Compiling records only which rules fired. Each alternative is built when it is asked for, in a copy of the whole program
//! whose memory is then planned again, so its price includes what it does to the kernels around it.

mod anatomy;
mod configurations;
mod derivation;
mod neighbours;
mod rivals;

use fusewright_kernel::units::{Joules, Seconds};
use fusewright_kernel::{Request, Target, Weights};
use fusewright_schedule::Span;

pub use self::anatomy::{Anatomy, HeldOp, UsedBuffer};
pub use self::neighbours::{Neighbour, Relation, Verdict};
pub use self::rivals::{Rival, Rivals};
use crate::fusion::PriceList;
use crate::memory::MemoryPlanner;
use crate::program::{Program, kernel_names};
use crate::{Compilation, Options, Statistics, pin};

/// Answers questions about the kernels of one schedule. It keeps its searches from one question to the next.
pub struct Explainer<'a> {
    /// With every listed launch numbered, so that names outlast a change.
    program: Program,
    target: &'a dyn Target,
    options: &'a Options,
    request: &'a Request,
    statistics: &'a Statistics,
    prices: PriceList<'a>,
    memory: MemoryPlanner<'a>,
}

/// All that can be said of one launch, beyond its [figures](Span).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// What it is made of.
    pub anatomy: Anatomy,
    /// The rules that led to it, in order.
    pub derivation: Vec<String>,
    /// The rules that offered another form of its ops, which lost. Each can be [forced](crate::Rules::force).
    pub lost_rules: Vec<String>,
    /// The nearest steps that it shares a tensor with, in the order of launch.
    pub neighbours: Vec<Neighbour>,
    /// How many more there are.
    pub further_neighbours: usize,
    /// The other tiles, layouts and dataflows that were priced.
    pub rivals: Vec<Rivals>,
}

/// The price of an alternative.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The kernel's latency in it, with both launches of a split and without what prefetch hides.
    pub latency: Seconds,
    /// What it adds to the latency of a whole run.
    pub extra_latency: Seconds,
    /// What it adds to the energy of a whole run.
    pub extra_energy: Joules,
    /// What it adds to the score that the search minimised.
    extra_score: Seconds,
}

/// Where a launch is.
struct Site<'a> {
    name: &'a str,
    region: Program,
    step: usize,
    launch: usize,
    /// How often the region runs.
    runs: u64,
}

impl<'a> Explainer<'a> {
    /// For a schedule, with the target and the options that it was compiled for.
    pub fn new(schedule: &'a Compilation, target: &'a dyn Target, options: &'a Options) -> Self {
        let (mut program, request) = (schedule.program.clone(), &schedule.module().request);
        pin::number(&mut program, &mut 0, true);
        let (prices, memory) = (PriceList::new(target, options, request), MemoryPlanner::new(target, request.clone()));
        Self { program, target, options, request, statistics: schedule.statistics(), prices, memory }
    }

    /// Explains one of the schedule's kernels. There is no answer for a kernel of another schedule.
    pub fn explain(&mut self, kernel: &Span) -> Option<Explanation> {
        let (region, step, launch) = locate(&mut self.program, &kernel.name)?;
        let site = Site { name: &kernel.name, region: region.clone(), step, launch, runs: kernel.count };
        let (neighbours, further_neighbours) = self.neighbours(&site);
        let (derivation, lost_rules) = self.derivation(&site);
        Some(Explanation {
            anatomy: Anatomy::of(&site),
            derivation,
            lost_rules,
            neighbours,
            further_neighbours,
            rivals: self.rivals(&site),
        })
    }

    /// Prices a changed copy of the program, in which `kernel` is the one on trial.
    fn trial(&mut self, changed: Program, kernel: &str) -> Trial {
        let mut changed = self.memory.plan(changed);
        let extra = |request: &Request| changed.score(request) - self.program.score(request);
        let mut in_joules = Request::default();
        in_joules.weights = Weights { latency: 0.0, seconds_per_joule: 1.0 };
        let [extra_latency, joules, extra_score] = [&Request::default(), &in_joules, self.request].map(extra);
        let latency = locate(&mut changed, kernel).map(|(region, step, _)| region.score_of(step, &Request::default()));
        Trial { latency: latency.unwrap_or_default(), extra_latency, extra_energy: Joules(joules.0), extra_score }
    }
}

/// The region that holds a launch, with the positions of its step there and of the launch in the step.
fn locate<'p>(program: &'p mut Program, name: &str) -> Option<(&'p mut Program, usize, usize)> {
    let mut launches = program.steps.iter().map(|step| kernel_names(&program.graph, step).position(|it| it == name));
    match launches.by_ref().enumerate().find_map(|(step, launch)| Some((step, launch?))) {
        Some((step, launch)) => Some((program, step, launch)),
        None => program.steps.iter_mut().flat_map(|step| step.action.regions_mut()).find_map(|it| locate(it, name)),
    }
}
