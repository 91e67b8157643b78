//! The rewrites of the kernel e-graph. A rule proposes sets of ops or layouts, and never touches an index: whatever
//! the kernel builder accepts computes the same values.

use std::rc::Rc;

use fusewright_graph::Id;
use itertools::Itertools;

use super::added::Vetted;
use super::egraph::Kernels;
use super::group::Group;
use super::job::Job;
use super::prices::Quote;
use super::switches::ABSORB_PRODUCER;
use crate::extract::REFUSED;

/// From a value's seed to further kernels that store it. It is tried once on each value, after all earlier ones.
pub(super) type Rule<'r> = Box<dyn Fn(&mut Kernels, &Rc<Group>) -> Vec<Quote> + 'r>;

/// The kernels kept for a value on their score alone, unless the caller says. A wider beam keeps hopeless ones too.
const BEAM: usize = 3;

/// `kernel(ops, .., x, ..)` where `x = kernel(more, ..)` becomes `kernel(ops + more, ..)`.
///
/// It saves a launch and a round trip through memory. It hurts when the producer is then computed again, for each of
/// its readers or for each tile of a product, or when the two want different tiles.
pub(super) fn absorb_producer<'r>(width: Option<usize>) -> Rule<'r> {
    let width = width.unwrap_or(BEAM);
    Box::new(move |kernels, seed| {
        let flow = kernels.pricer.flow;
        let single = Rc::new(Group::single(flow, seed.root()));
        let mut beam = vec![Candidate::new(kernels, single)];
        // Latest first, so that by a shared value's turn the paths to it have been absorbed.
        let mut bound = seed.root();
        while let Some(input) = beam.iter().flat_map(|kept| kept.absorbable_below(bound, kernels)).max() {
            let producers = kernels.natural[input.index()].iter().filter_map(|quote| quote.job.group());
            let readers = beam.iter().filter(|kept| kept.absorbable_below(bound, kernels).contains(&input));
            let pairs = readers.cartesian_product(producers);
            let merged = pairs.filter_map(|(reader, producer)| reader.group.absorbing(producer, flow)).collect_vec();
            kernels.pricer.tally.absorbed.proposed += merged.len();
            for group in merged {
                if !beam.iter().any(|kept| *kept.group == group) {
                    beam.push(Candidate::new(kernels, Rc::new(group)));
                }
            }
            prune(&mut beam, width, kernels);
            bound = input;
        }
        let best = settle(&beam, kernels);
        kernels.upstream[seed.root().index()] = best;
        let is_dropped = |kept: &Candidate| width <= BEAM && kept.is_hopeless(best, &beam, kernels);
        let mut hopeless = beam.iter().map(is_dropped).collect_vec().into_iter();
        beam.retain(|kept| hopeless.next() == Some(false) || !kept.group.has_absorbed(flow));
        kernels.pricer.tally.absorbed.kept.extend(beam[1..].iter().map(|kept| kept.quote.clone()));
        beam[1..].iter_mut().for_each(|kept| kept.quote.rules.insert(ABSORB_PRODUCER));
        beam.into_iter().filter(|kept| kept.group != *seed).map(|kept| kept.quote).collect()
    })
}

/// A kernel may read and store its tensors as written or as the target prefers. Readers that want the other layout
/// get a copy.
pub(super) fn change_layout<'r>() -> Rule<'r> {
    Box::new(|Kernels { pricer, natural, .. }, seed| {
        let mut quotes = Vec::new();
        for Quote { job, rules, .. } in &natural[seed.root().index()] {
            let group = job.group().expect("a natural kernel has ops");
            for variant in pricer.layouts.alternatives(group) {
                quotes.push(pricer.quote(Job::Fused(group.clone(), variant)).derived_by(*rules));
            }
        }
        pricer.tally.layouts.proposed += quotes.len();
        pricer.tally.layouts.kept.extend_from_slice(&quotes);
        quotes
    })
}

/// The kernels of a rule from outside, less those that the class has already.
pub(super) fn added<'r>(vetted: &'r Vetted) -> Rule<'r> {
    let by_root = vetted.quotes().into_group_map_by(|quote| quote.job.group().map(|group| group.root()));
    Box::new(move |kernels, seed| {
        let proposed = by_root.get(&Some(seed.root())).into_iter().flatten().copied();
        let is_new = |quote: &&Quote| kernels.natural[seed.root().index()].iter().all(|known| known.job != quote.job);
        proposed.unique_by(|quote| quote.job.group().map(|group| group.ops())).filter(is_new).cloned().collect()
    })
}

/// A kernel in the beam of one value.
struct Candidate {
    group: Rc<Group>,
    quote: Quote,
    /// Its share of what its inputs cost.
    inputs: f64,
}

impl Candidate {
    fn new(kernels: &mut Kernels, group: Rc<Group>) -> Self {
        let Kernels { pricer, upstream, .. } = kernels;
        let inputs = group.inputs().iter().map(|&it| upstream[it.index()] * group.share_of(it, pricer.flow)).sum();
        Self { inputs, quote: pricer.quote_natural(group.clone()), group }
    }

    fn score(&self, kernels: &Kernels) -> f64 {
        kernels.pricer.known(&self.quote) as f64 + self.inputs
    }

    /// Whether no later op can make it worth its place.
    ///
    /// It may trail the best by its roofline or half its score. One that repeats shared work must lead its kind, or all
    /// if that work has a fold: a kernel that comes to hold every reader of the work absorbs it then.
    fn is_hopeless(&self, best: f64, beam: &[Self], kernels: &Kernels) -> bool {
        let (score, inherited) = (self.score(kernels), kernels.pricer.inherited(&self.quote));
        let is_beaten = || beam.iter().any(|other| other.kind() == self.kind() && other.score(kernels) < score);
        (inherited - kernels.pricer.least(&self.quote).max(inherited / 2)) as f64 + self.inputs > best
            || self.group.repeats_a_fold && score > best
            || self.group.repeats && is_beaten()
    }

    /// Its number of products, and whether it has another fold.
    fn kind(&self) -> (usize, bool) {
        (self.group.products, self.group.folds > self.group.products)
    }

    /// The inputs worth computing here: the root's own, and shared values that have no reader left outside.
    /// Any other was already weighed for the kernel that brought it in.
    fn absorbable_below(&self, bound: Id, kernels: &Kernels) -> impl Iterator<Item = Id> {
        let (flow, group) = (kernels.pricer.flow, &self.group);
        group.inputs().iter().copied().filter(move |&input| {
            let closes = || flow.readers(input) > 1 && group.has_all_readers(input, flow);
            input < bound && flow.can_absorb(input) && (flow.reads(group.root()).contains(&input) || closes())
        })
    }
}

/// Keeps the op alone (which comes first), the best few, and the best of each kind. A half-built attention scores
/// badly until its last op arrives, and survives by its kind.
fn prune(beam: &mut Vec<Candidate>, width: usize, kernels: &Kernels) {
    let others = beam.split_off(1).into_iter().map(|candidate| (candidate.score(kernels), candidate));
    for (score, candidate) in others.sorted_by(|a, b| a.0.total_cmp(&b.0)) {
        let is_wanted = beam.len() <= width || !beam[1..].iter().any(|kept| kept.kind() == candidate.kind());
        beam.extend((is_wanted && score < (REFUSED / 2) as f64).then_some(candidate));
    }
}

/// Refines the best estimate until it stays the best, and returns it. Estimates are low, so no other can then win.
fn settle(beam: &[Candidate], kernels: &mut Kernels) -> f64 {
    loop {
        let scored = beam.iter().map(|candidate| (candidate.score(kernels), candidate));
        let (score, best) = scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the op alone is always kept");
        let pricer = &mut *kernels.pricer;
        if !pricer.refine(&best.quote, pricer.flow.feeds_a_product(best.group.root())) {
            return score;
        }
    }
}
