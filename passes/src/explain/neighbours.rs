//! Why a kernel is apart from each step that it shares a tensor with.

use fusewright_graph::Op;
use fusewright_kernel::units::Seconds;
use fusewright_kernel::{Bound, Refusal, Request};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Explainer, Site, Trial, locate};
use crate::Fusion;
use crate::fusion::{Obstacle, Unmerged, merge_on_trial};
use crate::in_place::order_without_copies;
use crate::program::{Action, Program, Slot, Step, kernel_names};

/// The most neighbours of each relation that are tried. A mask may have a reader in every layer.
const NEAREST: usize = 4;

/// The share of two kernels' cost that the tile search resolves.
const TIE: f64 = 0.002;

/// A step beside a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its kernel's name, or for a loop or a conditional, its op and place.
    pub name: String,
    /// What it is to the kernel.
    pub relation: Relation,
    /// Why they are apart.
    pub verdict: Verdict,
    /// What the verdict and the figures do not say. It may be empty.
    pub reason: String,
    /// The latency of the two as they are, and their price as one kernel, if there is such a kernel.
    pub merged: Option<(Seconds, Trial)>,
}

/// What a step is to a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Relation {
    /// It stores what the kernel reads.
    Producer,
    /// It reads what the kernel stores.
    Consumer,
    /// It reads what the kernel reads.
    Sibling,
}

/// What came of merging two steps. The last three compare them by the objective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// No kernel can do the work of both.
    Illegal,
    /// One could, but not on this chip's memory.
    TooLarge,
    /// One kernel would cost more.
    Worse,
    /// One kernel would cost the same, as far as the search can tell.
    Tied,
    /// One kernel would cost less, and the search passed it over.
    PassedOver,
}

impl Explainer<'_> {
    /// The nearest neighbours, and the number of the others.
    pub(super) fn neighbours(&mut self, site: &Site) -> (Vec<Neighbour>, usize) {
        let all = related(&site.region, site.step);
        let nearest = [Relation::Producer, Relation::Consumer, Relation::Sibling].into_iter().flat_map(|relation| {
            let so_related = all.iter().filter(move |(_, other)| *other == relation);
            so_related.sorted_by_key(|(step, _)| step.abs_diff(site.step)).take(NEAREST)
        });
        let nearest = nearest.sorted_by_key(|(step, _)| step).collect_vec();
        let further = all.len() - nearest.len();
        (nearest.into_iter().map(|&(step, relation)| self.neighbour(site, step, relation)).collect(), further)
    }

    fn neighbour(&mut self, site: &Site, other: usize, relation: Relation) -> Neighbour {
        let (region, pair) = (&site.region, [site.step.min(other), site.step.max(other)]);
        let name = name_of(region, &region.steps[other]);
        let refused = |(verdict, reason)| Neighbour { name: name.clone(), relation, verdict, reason, merged: None };
        if let Some(reason) = [site.step, other].into_iter().find_map(|step| stands_alone(region, &region.steps[step]))
        {
            return refused((Verdict::Illegal, reason));
        }
        let merged = match merge_on_trial(region, pair, &mut self.prices) {
            Ok(merged) => merged,
            Err(unmerged) => return refused(refusal(region, unmerged)),
        };
        let kernel = &merged.steps[merged.position];
        let (merged_name, is_on_host) = (name_of(region, kernel), runs_on_host(kernel));
        let mut changed = self.program.clone();
        let changed_region = locate(&mut changed, site.name).expect("a copy has the same kernels").0;
        changed_region.steps = merged.steps;
        if !order_without_copies(changed_region) {
            return refused((Verdict::Illegal, "a table would be overwritten before it is read".to_owned()));
        }
        let trial = self.trial(changed, &merged_name);

        let apart = |request: &Request| pair.iter().map(|&step| region.score_of(step, request)).sum::<Seconds>();
        let loss = trial.extra_score / (apart(self.request) * site.runs as f64);
        let (verdict, reason) = match loss {
            TIE.. if is_on_host => (Verdict::Worse, "all of it would run on the host".to_owned()),
            TIE.. => (Verdict::Worse, String::new()),
            _ if loss < -TIE => (Verdict::PassedOver, self.excuse(merged.is_within_limits)),
            _ => (Verdict::Tied, String::new()),
        };
        Neighbour { name, relation, verdict, reason, merged: Some((apart(&Request::default()), trial)) }
    }

    /// Why the search did not make a merge that pays.
    fn excuse(&self, is_within_limits: bool) -> String {
        match self.options.fusion {
            mode if mode < Fusion::Saturate => format!("`--fusion {mode}` tries fewer kernels than the default"),
            _ if self.options.rules.disabled().next().is_some() => "some rules are switched off".to_owned(),
            _ if !is_within_limits => "the search tries no kernel with so many ops, folds or tensors".to_owned(),
            _ if !self.options.pins.is_empty() => "kernels are chosen before pins apply".to_owned(),
            _ => "the search prices only the merges that promise most, and before memory is planned".to_owned(),
        }
    }
}

/// The steps that share a tensor with one, in order. Other names for a tensor are seen through, and so are its copies.
fn related(region: &Program, position: usize) -> Vec<(usize, Relation)> {
    let (step, others) = (&region.steps[position], || region.steps.iter().enumerate());
    let is_alias = |step: &Step| matches!(step.action, Action::Alias);
    let reached = |start: &[Slot], steps: Vec<(usize, &Step)>, ends: fn(&Step) -> [&[Slot]; 2]| {
        let (mut slots, mut found) = (start.iter().copied().collect::<FxHashSet<_>>(), Vec::new());
        for (position, step) in steps {
            let [near, far] = ends(step);
            if near.iter().any(|slot| slots.contains(slot)) {
                slots.extend(far.iter().filter(|_| is_alias(step) || step.is_copy()));
                found.push(position);
            }
        }
        found
    };
    let producers = reached(&step.reads, others().take(position).rev().collect(), |it| [&it.writes, &it.reads]);
    let consumers = reached(&step.writes, others().skip(position + 1).collect(), |it| [&it.reads, &it.writes]);
    let is_sibling = |other: &Step| other.inputs().iter().any(|slot| step.inputs().contains(slot));
    let siblings = others().filter(|&(other, step)| other != position && is_sibling(step)).map(|(other, _)| other);
    let all =
        [(producers, Relation::Producer), (consumers, Relation::Consumer), (siblings.collect(), Relation::Sibling)];
    let all = all.into_iter().flat_map(|(steps, relation)| steps.into_iter().map(move |step| (step, relation)));
    all.unique_by(|&(step, _)| step).filter(|&(step, _)| !is_alias(&region.steps[step])).collect()
}

/// Why a step merges with nothing, if so.
fn stands_alone(region: &Program, step: &Step) -> Option<String> {
    let (name, op) = (name_of(region, step), region.graph[step.op()].op.name());
    match &step.action {
        Action::Kernel { .. } if step.is_copy() => {
            Some(format!("{name} holds no op: it goes only if both sides use one layout"))
        }
        Action::Kernel { .. } => None,
        Action::Exchange(_) => Some(format!("`{op}` is a collective, so it is always a step of its own")),
        action if action.launches() > 0 => Some(format!("`{op}` is not tiled, so it is always a step of its own")),
        _ => Some(format!("no kernel crosses the edge of a `{op}`")),
    }
}

fn refusal(region: &Program, unmerged: Unmerged) -> (Verdict, String) {
    let reason = match unmerged {
        Unmerged::Unscheduled(Obstacle::Refused(refusal @ Refusal::TooLarge { .. })) => {
            return (Verdict::TooLarge, refusal.to_string());
        }
        Unmerged::Unscheduled(obstacle) => obstacle.to_string(),
        Unmerged::StoredTwice => "they store one value in two layouts".to_owned(),
        Unmerged::Separated(position) => {
            let step = &region.steps[position];
            let is_barrier = matches!(region.graph[step.op()].op, Op::Barrier);
            let how = if is_barrier { "keeps them apart" } else { "must run between them" };
            format!("{} {how}", name_of(region, step))
        }
    };
    (Verdict::Illegal, reason)
}

fn name_of(region: &Program, step: &Step) -> String {
    kernel_names(&region.graph, step).next().unwrap_or_else(|| {
        let (op, place) = (region.graph[step.op()].op.name(), region.graph.source(step.op()).as_str());
        if place.is_empty() { format!("a {op}") } else { format!("the {op} at {place}") }
    })
}

fn runs_on_host(step: &Step) -> bool {
    matches!(&step.action, Action::Kernel { scheduled, .. } if scheduled.launches[0].cost.bound == Bound::Host)
}
