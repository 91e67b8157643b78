//! Times the model's best few configurations of each kernel, and pins those that beat its first choice.
//!
//! A round compiles the whole program with one candidate for every class of kernels, so each kernel is timed among its
//! real neighbours, and the rounds are as few as the candidates of one.

use std::collections::HashMap;
use std::time::Duration;

use fusewright_passes::explain::Explainer;
use fusewright_schedule::Schedule;
use itertools::Itertools;
use serde::Serialize;

use super::Session;
use crate::report::Class;
use crate::{Compiled, Pin, Result};

/// A candidate must take at most this share of the time of the model's choice. Less of a gain may be noise.
const WINNING_SHARE: f64 = 0.98;

/// Some equal kernels, and the configuration that beat the model's choice for them.
#[derive(Clone, Debug, Serialize)]
pub struct Winner {
    pub kernels: Vec<String>,
    /// The time of all their launches in one run, as the model configures them.
    pub untuned_s: f64,
    /// The same under the pins.
    pub measured_s: f64,
    #[serde(skip)]
    pub pins: Vec<Pin>,
}

/// Equal kernels, and the pins of the first one's candidates.
struct Contest {
    kernels: Vec<String>,
    candidates: Vec<Vec<Pin>>,
}

impl Session {
    /// The winners among so many candidates for each kernel. Each round is timed for about `time`.
    pub fn tune(&mut self, compiled: &Compiled, candidates: usize, time: Duration) -> Result<Vec<Winner>> {
        let contests = contests(compiled, candidates);
        let own = self.checked(compiled).and_then(|(module, _)| self.steps(compiled, &module, time));
        let own = own.map_err(|reason| Self::failure(compiled, reason))?;
        let mut winners: Vec<Option<Winner>> = vec![None; contests.len()];
        let rounds = contests.iter().map(|contest| contest.candidates.len()).max().unwrap_or(0);
        for round in 0..rounds {
            compiled.options.observer.reach("tuning", round, rounds);
            let pins = contests.iter().flat_map(|contest| contest.pins(round));
            let times = compiled.pinned(pins).map_err(|error| error.cause()).and_then(|rival| {
                let (module, _) = self.checked(&rival)?;
                self.steps(&rival, &module, time)
            });
            let times = match times {
                Ok(times) => times,
                Err(reason) => {
                    self.timer.warnings.insert(format!("candidate {} of each kernel is left out: {reason}", round + 1));
                    continue;
                }
            };
            for (contest, winner) in contests.iter().zip(&mut winners).filter(|(it, _)| round < it.candidates.len()) {
                let Some((untuned_s, measured_s)) = contest.total(&own).zip(contest.total(&times)) else { continue };
                if measured_s < winner.as_ref().map_or(WINNING_SHARE * untuned_s, |it| it.measured_s) {
                    let (kernels, pins) = (contest.kernels.clone(), contest.pins(round).collect());
                    *winner = Some(Winner { kernels, untuned_s, measured_s, pins });
                }
            }
        }
        Ok(winners.into_iter().flatten().collect())
    }

    /// The time of each step in one run, with both launches of a split, by the name of its first.
    fn steps(&mut self, compiled: &Compiled, module: &str, time: Duration) -> Result<HashMap<String, f64>, String> {
        let (_, times) = self.profile(compiled, module, time)?;
        let total = |names: Vec<&String>| {
            Some((names[0].clone(), names.iter().map(|&name| times.get(name)).sum::<Option<f64>>()?))
        };
        Ok(launches(&compiled.module().run).into_iter().filter_map(total).collect())
    }
}

impl Compiled {
    /// The same model under these pins too.
    pub(crate) fn pinned(&self, pins: impl IntoIterator<Item = Pin>) -> Result<Self> {
        let mut options = self.options.clone();
        options.pins.extend(pins);
        let compilation = fusewright_passes::compile(self.model.graph(), &*self.target, &options);
        let compilation = compilation.map_err(|cause| self.model.error(cause))?.into();
        Ok(Self { options, compilation, code: Default::default(), ..self.clone() })
    }
}

impl Contest {
    fn pins(&self, round: usize) -> impl Iterator<Item = Pin> {
        let pins = self.candidates.get(round).into_iter().flatten();
        self.kernels.iter().cartesian_product(pins).map(|(kernel, pin)| pin.for_kernel(kernel))
    }

    /// Nothing if a kernel never ran.
    fn total(&self, times: &HashMap<String, f64>) -> Option<f64> {
        self.kernels.iter().map(|kernel| times.get(kernel)).sum()
    }
}

/// For each step that launches, in regions too, the names of its launches.
pub(super) fn launches(schedule: &Schedule) -> Vec<Vec<&String>> {
    let of_steps = schedule.steps.iter().flat_map(|step| {
        let own = step.dispatches.iter().map(|dispatch| &dispatch.name).collect_vec();
        std::iter::once(own).chain(step.action.regions().into_iter().flat_map(launches))
    });
    of_steps.filter(|names| !names.is_empty()).collect()
}

fn contests(compiled: &Compiled, most: usize) -> Vec<Contest> {
    let (report, steps) = (compiled.report(), launches(&compiled.module().run));
    let firsts: std::collections::HashSet<_> = steps.iter().map(|names| names[0]).collect();
    let classes = Class::group(report.kernels.iter().enumerate().filter(|(_, it)| firsts.contains(&it.name)));
    let mut explainer = Explainer::new(&compiled.compilation, &*compiled.target, &compiled.options);
    let contest = |(done, class): (usize, &Class<'_>)| {
        compiled.options.observer.reach("pricing alternatives", done, classes.len());
        let candidates = explainer.configurations(&compiled.compilation.kernels()[class.members[0].0], most);
        Contest { kernels: class.kernels().map(|kernel| kernel.name.clone()).collect(), candidates }
    };
    classes.iter().enumerate().map(contest).collect()
}
