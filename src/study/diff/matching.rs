//! Finds which kernels of two schedules do the same work. Names are no guide, since they are numbered by position.
//!
//! A report says which ops a kernel holds and which sources they came from, but not which op came from where. So one
//! kernel counts as a part of another if both its ops and its sources are among the other's. Layers repeat their
//! sources, so the earliest part that is still free is taken, in the order of launch.

use std::collections::VecDeque;
use std::ops::Range;

use fusewright_schedule::{Ops, Part};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::Kernel;

/// Positions among the old kernels, and among the new. Either may have none.
pub(super) type Match = [Vec<usize>; 2];

/// A kernel, or both launches of a split one, that has no match yet.
struct Unit<'a> {
    launches: Range<usize>,
    work: Work<'a>,
}

/// Both are sorted.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Work<'a> {
    ops: Vec<&'a str>,
    sources: Vec<&'a str>,
}

struct Matcher<'a> {
    /// The old, and the new.
    free: [Vec<Option<Unit<'a>>>; 2],
    matches: Vec<Match>,
}

/// Every kernel is in exactly one match.
pub(super) fn matches(old: &[Kernel], new: &[Kernel]) -> Vec<Match> {
    let mut matcher = Matcher { free: [old, new].map(units), matches: Vec::new() };
    let [before, after] = [old, new].map(|side| side.iter().flat_map(|it| &it.sources).collect::<IndexSet<_>>());
    matcher.pair_equals();
    matcher.gather_parts();
    // What is left may have moved to other lines. If nothing stayed, as in a renamed file, ops are all there is.
    matcher.free.iter_mut().flatten().flatten().for_each(|unit| unit.work.sources.clear());
    matcher.pair_equals();
    if before.is_disjoint(&after) {
        matcher.gather_parts();
    }
    for side in 0..2 {
        for alone in 0..matcher.free[side].len() {
            matcher.record(side, &[alone], &[]);
        }
    }
    matcher.matches
}

fn units(kernels: &[Kernel]) -> Vec<Option<Unit<'_>>> {
    let mut units: Vec<Unit<'_>> = Vec::new();
    for (position, kernel) in kernels.iter().enumerate() {
        let Ops { names, part, .. } = Ops::from_report(&kernel.ops);
        let sources = kernel.sources.iter().map(String::as_str).sorted().collect();
        let work = Work { ops: names.into_iter().sorted().collect(), sources };
        match units.last_mut() {
            Some(first) if part == Some(Part::Combine) => first.launches.end += 1,
            _ => units.push(Unit { launches: position..position + 1, work }),
        }
    }
    units.into_iter().map(Some).collect()
}

impl<'a> Matcher<'a> {
    /// Pairs equal work in order, where both sides have it equally often.
    fn pair_equals(&mut self) {
        let [old, new] = [0, 1].map(|side| self.queues(side));
        for (work, old) in old {
            for (&old, &new) in
                new.get(&work).filter(|new| new.len() == old.len()).into_iter().flat_map(|new| old.iter().zip(new))
            {
                self.record(0, &[old], &[new]);
            }
        }
    }

    /// Gives each new kernel the old ones that were merged into it, and then each old one those that it was split into.
    fn gather_parts(&mut self) {
        for side in [1, 0] {
            let mut queues = self.queues(1 - side);
            // Filed under a source that all kernels share, such as a mask's, every part would be tried for every whole.
            let uses = queues.keys().flat_map(|work| &work.sources).copied().counts();
            let rarest = |work: &Work<'a>| work.sources.iter().copied().min_by_key(|source| uses[source]);
            let by_source = queues.keys().map(rarest).zip(0..).into_group_map();
            for whole in 0..self.free[side].len() {
                let Some(mut rest) = self.free[side][whole].as_ref().map(|unit| unit.work.clone()) else { continue };
                let firsts = rest.sources.iter().copied().map(Some).chain([None]);
                let near = firsts.filter_map(|source| by_source.get(&source)).flatten().copied().collect_vec();
                let mut parts = Vec::new();
                while let Some((part, queue, less)) = near
                    .iter()
                    .filter_map(|&queue| {
                        let (work, waiting) = queues.get_index(queue)?;
                        Some((*waiting.front()?, queue, rest.without(work)?))
                    })
                    .min_by_key(|&(part, ..)| part)
                {
                    queues[queue].pop_front();
                    parts.push(part);
                    rest = less;
                }
                if !parts.is_empty() {
                    self.record(side, &[whole], &parts);
                }
            }
        }
    }

    /// The free units of one side, by their work, in order.
    fn queues(&self, side: usize) -> IndexMap<Work<'a>, VecDeque<usize>> {
        let mut queues = IndexMap::<_, VecDeque<_>>::new();
        for (position, unit) in self.free[side].iter().enumerate().filter_map(|(at, unit)| Some((at, unit.as_ref()?))) {
            queues.entry(unit.work.clone()).or_default().push_back(position);
        }
        queues
    }

    /// Matches those of these units of one side, and of the other, that are still free.
    fn record(&mut self, side: usize, own: &[usize], others: &[usize]) {
        let found = [0, 1].map(|it| {
            let units = if it == side { own } else { others }.iter().filter_map(|&unit| self.free[it][unit].take());
            units.flat_map(|unit| unit.launches).collect_vec()
        });
        self.matches.extend(Some(found).filter(|found| found.iter().any(|launches| !launches.is_empty())));
    }
}

impl Work<'_> {
    /// The ops that are left if `part` is a part. One source may serve several parts.
    fn without(&self, part: &Self) -> Option<Self> {
        part.sources.iter().all(|source| self.sources.binary_search(source).is_ok()).then_some(())?;
        let mut rest = self.clone();
        for op in &part.ops {
            rest.ops.remove(rest.ops.binary_search(op).ok()?);
        }
        Some(rest)
    }
}
