//! Counts what the built-in rules offer for one graph, and what becomes of it.

use fusewright_graph::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::egraph::Kernels;
use super::job::{Form, Job};
use super::pick::Pick;
use super::prices::{Pricer, Quote};
use super::switches::{
    ABSORB_PRODUCER, CHANGE_LAYOUT, GLUE_CHAINS, ONLINE_REDUCTION, PRIORITY_FUSION, SKIP_MASKED_TILES,
};
use crate::Candidates;
use crate::extract::REFUSED;

#[derive(Default)]
pub(super) struct Tally {
    pub seeds: Offers,
    pub absorbed: Offers,
    pub layouts: Offers,
}

/// One rule's kernels.
#[derive(Default)]
pub(super) struct Offers {
    pub proposed: usize,
    /// Those in the e-graph.
    pub kept: Vec<Quote>,
}

/// The extracted kernels, by the value that they store.
pub(super) struct Chosen<'p>(FxHashMap<Id, Vec<&'p Quote>>);

impl<'p> Chosen<'p> {
    pub fn new(picks: &'p [Pick]) -> Self {
        let mut chosen: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for quote in picks.iter().filter_map(Pick::quote) {
            quote.job.group().into_iter().for_each(|group| chosen.entry(group.root()).or_default().push(quote));
        }
        Self(chosen)
    }

    /// Whether a kernel was chosen. One in its natural layouts stands for its ops in any.
    pub fn has(&self, offer: &Quote, pricer: &Pricer) -> bool {
        let Job::Fused(group, variant) = &offer.job else { return false };
        let is_offer = |it: &&Quote| {
            it.job == offer.job || it.job.group() == Some(group) && *variant == pricer.layouts.natural(group)
        };
        self.0.get(&group.root()).is_some_and(|stores| stores.iter().any(is_offer))
    }
}

/// The candidates of each rule that shaped the e-graph. A kernel that several rules found counts for each.
pub(super) fn candidates(kernels: &Kernels, chosen: &Chosen) -> [(&'static str, Candidates); 6] {
    let (pricer, flow) = (&*kernels.pricer, kernels.pricer.flow);
    let of_offers = |Offers { proposed, kept }: &Offers| {
        let runnable = kept.iter().filter(|quote| pricer.known(quote) < REFUSED).count();
        Candidates::new(*proposed, runnable, kept.iter().filter(|quote| chosen.has(quote, pricer)).count())
    };
    let of_form = |has: fn(&Form) -> bool| {
        let offered = kernels.quotes().filter(|quote| pricer.forms_of(quote).iter().any(has)).collect_vec();
        let has_won =
            |quote: &&&Quote| pricer.known(quote) < REFUSED && pricer.forms_of(quote).first().is_some_and(has);
        let chosen = chosen.0.values().flatten().filter(has_won).count();
        Candidates::new(offered.len(), offered.iter().filter(has_won).count(), chosen)
    };
    let glued = flow.graph.ids().filter(|&id| flow.is_inlined(id) && !flow.is_free(id)).count();
    [
        (GLUE_CHAINS, Candidates::new(glued, glued, glued)),
        (PRIORITY_FUSION, of_offers(&pricer.tally.seeds)),
        (ABSORB_PRODUCER, of_offers(&pricer.tally.absorbed)),
        (CHANGE_LAYOUT, of_offers(&pricer.tally.layouts)),
        (ONLINE_REDUCTION, of_form(|form| form.is_online)),
        (SKIP_MASKED_TILES, of_form(|form| form.skips_tiles)),
    ]
}
