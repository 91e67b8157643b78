//! Which rules led to a kernel, and which offered another form of its ops and lost.
//!
//! The algebra's rewrites are found by the sources of the kernel's ops, so one that changed other ops of the same line
//! is listed too.

use fusewright_graph::Source;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Explainer, Site};
use crate::program::Action;

impl Explainer<'_> {
    /// The rules that made a kernel, in order, and then those that lost.
    pub(super) fn derivation(&self, Site { region, step, .. }: &Site) -> (Vec<String>, Vec<String>) {
        let step = &region.steps[*step];
        let sources: FxHashSet<&Source> = step.ops().iter().map(|&op| region.graph.source(op)).collect();
        let rewrites = self.statistics.rewrites.iter().filter(|rewrite| sources.contains(&rewrite.source));
        let rules =
            |is_taken: bool| rewrites.clone().filter(move |it| it.is_taken == is_taken).map(|it| it.rule.as_str());
        let fusing = if let Action::Kernel { rules, .. } = step.action { rules } else { Default::default() };
        let taken = rules(true).chain(fusing.names(&self.options.rules)).unique().map(str::to_owned).collect_vec();
        let lost =
            rules(false).filter(|&rule| self.options.rules.offers_forms(rule) && !taken.iter().any(|it| it == rule));
        let lost = lost.unique().map(str::to_owned).collect();
        (taken, lost)
    }
}
