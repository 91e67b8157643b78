//! Records which rules rewrote each part of a program, and which were offered there and lost.

use fusewright_graph::Source;

use super::problem::Problem;
use super::proposals::Proposals;
use super::whole::Whole;
use crate::extract::Solution;
use crate::{Rules, Statistics};

/// How far below its match an added rule is taken to rely on what other added rules have made.
const PATTERN_DEPTH: usize = 6;

/// An application of a rule, by the source of an op that it made or replaced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rewrite {
    pub rule: String,
    pub source: Source,
    /// Whether the result holds what it made, or what was derived from that.
    pub is_taken: bool,
}

/// Enters the applications of one e-graph in the statistics, given the solution that stands.
pub(super) fn record(
    whole: &Whole,
    proposals: &Proposals,
    (problem, solution): (&Problem, &Solution),
    rules: &Rules,
    statistics: &mut Statistics,
) {
    let (all, written) = (proposals.all(), whole.graph.len());
    let mut is_taken = proposals.chosen(&whole.egraph, solution.live_nodes().map(|node| problem.term(node)));
    proposals.tally(&is_taken, statistics);
    let mut added_at = vec![Vec::new(); problem.choices.class_count()];
    for (position, application) in all.iter().enumerate().filter(|(_, it)| rules.is_added(it.rule)) {
        added_at[problem.number(application.class)].push(position);
    }
    for (position, application) in all.iter().enumerate().rev() {
        if !is_taken[position] {
            continue;
        }
        proposals
            .maker(application.matched)
            .filter(|_| application.matched >= written)
            .into_iter()
            .for_each(|it| is_taken[it] = true);
        let mut replaced = vec![problem.node(application.matched.into())];
        for _ in (0..PATTERN_DEPTH).filter(|_| rules.is_added(application.rule)) {
            let classes = replaced.iter().flat_map(|&node| problem.choices.children(node));
            replaced = itertools::Itertools::unique(classes)
                .filter(|&it| solution.node(it).is_none())
                .map(|it| problem.oldest(it))
                .collect();
            let earlier = replaced.iter().flat_map(|&node| &added_at[problem.choices.class_of(node)]);
            earlier.filter(|&&it| it < position).for_each(|&it| is_taken[it] = true);
        }
    }
    let mut start = written;
    for (application, is_taken) in all.iter().zip(is_taken) {
        for age in (start..application.end).chain([application.matched]) {
            let source = whole.graph.source(whole.origin(age)).clone();
            statistics.rewrites.insert(Rewrite { rule: application.rule.to_owned(), source, is_taken });
        }
        start = application.end;
    }
}
