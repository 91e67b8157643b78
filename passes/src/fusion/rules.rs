//! The rewrites of the kernel e-graph. A rule proposes sets of ops or layouts, and never touches an index: whatever
//! the kernel builder accepts computes the same values.

use std::rc::Rc;

use egg::{Applier, Id as Class, PatternAst, Rewrite, SearchMatches, Searcher, Subst, Symbol, Var};
use fusewright_graph::Id;
use itertools::Itertools;

use super::added::Vetted;
use super::egraph::{EGraph, Kernels, Rule, Term, add_kernel, kernels_in};
use super::group::Group;
use super::job::Job;
use super::prices::Quote;
use super::switches::{ABSORB_PRODUCER, CHANGE_LAYOUT};
use crate::extract::REFUSED;
use crate::program::Order;

/// The kernels kept for a value on their score alone, unless the caller says.
const BEAM: usize = 3;

/// `kernel(ops, .., x, ..)` where `x = kernel(more, ..)` becomes `kernel(ops + more, ..)`.
///
/// It saves a launch and a round trip through memory. It hurts when the producer is then computed again, for each of
/// its readers or for each tile of a product, or when the two want different tiles.
pub(super) fn absorb_producer<'p, 'a, 't>(width: Option<usize>) -> Rule<'p, 'a, 't> {
    let width = width.unwrap_or(BEAM);
    rule(ABSORB_PRODUCER, move |egraph, seed| {
        let flow = egraph.analysis.pricer.flow;
        let single = Rc::new(Group::single(flow, seed.root()));
        let mut beam = vec![Candidate::new(egraph, single)];
        // Latest first, so that by a shared value's turn the paths to it have been absorbed.
        let mut bound = seed.root();
        while let Some(input) = beam.iter().flat_map(|kept| kept.absorbable_below(bound, egraph)).max() {
            let producers = natural_groups(egraph, input);
            let readers = beam.iter().filter(|kept| kept.absorbable_below(bound, egraph).contains(&input));
            let pairs = readers.cartesian_product(&producers);
            let merged = pairs.filter_map(|(reader, producer)| reader.group.absorbing(producer, flow)).collect_vec();
            egraph.analysis.pricer.tally.absorbed.proposed += merged.len();
            for group in merged {
                if !beam.iter().any(|kept| *kept.group == group) {
                    beam.push(Candidate::new(egraph, Rc::new(group)));
                }
            }
            prune(&mut beam, width, egraph);
            bound = input;
        }
        egraph.analysis.upstream[seed.root().index()] = settle(&beam, egraph);
        egraph.analysis.pricer.tally.absorbed.kept.extend(beam[1..].iter().map(|kept| kept.quote.clone()));
        beam.into_iter().filter(|kept| kept.group != *seed).map(|kept| kept.quote).collect()
    })
}

/// A kernel may read and store its tensors as written or as the target prefers. Readers that want the other layout
/// get a copy.
pub(super) fn change_layout<'p, 'a, 't>() -> Rule<'p, 'a, 't> {
    rule(CHANGE_LAYOUT, |egraph, seed| {
        let groups = natural_groups(egraph, seed.root());
        let pricer = &mut egraph.analysis.pricer;
        let layouts = pricer.layouts;
        let jobs =
            groups.iter().flat_map(|it| layouts.alternatives(it).into_iter().map(|to| Job::Fused(it.clone(), to)));
        let quotes = jobs.map(|job| pricer.quote(job)).collect_vec();
        pricer.tally.layouts.proposed += quotes.len();
        pricer.tally.layouts.kept.extend_from_slice(&quotes);
        quotes
    })
}

/// The kernels of a rule from outside, less those that the class has already.
pub(super) fn added<'p, 'a, 't>(vetted: &Vetted) -> Rule<'p, 'a, 't> {
    let by_root = vetted.groups().cloned().into_group_map_by(Group::root);
    rule(vetted.name, move |egraph, seed| {
        let Some(proposed) = by_root.get(&seed.root()) else { return Vec::new() };
        let known = natural_groups(egraph, seed.root());
        let new = proposed.iter().unique_by(|group| group.ops()).filter(|&group| known.iter().all(|it| **it != *group));
        new.map(|group| egraph.analysis.pricer.quote_natural(Rc::new(group.clone()))).collect()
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
    fn new(egraph: &mut EGraph, group: Rc<Group>) -> Self {
        let Kernels { pricer, upstream, .. } = &mut egraph.analysis;
        let inputs = group.inputs().iter().map(|&it| upstream[it.index()] * group.share_of(it, pricer.flow)).sum();
        Self { inputs, quote: pricer.quote_natural(group.clone()), group }
    }

    fn score(&self, egraph: &EGraph) -> f64 {
        egraph.analysis.pricer.known(&self.quote) as f64 + self.inputs
    }

    /// Its number of products, and whether it has another fold.
    fn kind(&self) -> (usize, bool) {
        (self.group.products, self.group.folds > self.group.products)
    }

    /// The inputs worth computing here: the root's own, and shared values that have no reader left outside.
    /// Any other was already weighed for the kernel that brought it in.
    fn absorbable_below(&self, bound: Id, egraph: &EGraph) -> impl Iterator<Item = Id> {
        let (flow, group) = (egraph.analysis.pricer.flow, &self.group);
        group.inputs().iter().copied().filter(move |&input| {
            let closes = || flow.readers(input) > 1 && group.share_of(input, flow) == 1.0;
            input < bound && flow.can_absorb(input) && (flow.reads(group.root()).contains(&input) || closes())
        })
    }
}

/// Keeps the op alone (which comes first), the best few, and the best of each kind. A half-built attention scores
/// badly until its last op arrives, and survives by its kind.
fn prune(beam: &mut Vec<Candidate>, width: usize, egraph: &EGraph) {
    let others = beam.split_off(1).into_iter().map(|candidate| (candidate.score(egraph), candidate));
    for (score, candidate) in others.sorted_by(|a, b| a.0.total_cmp(&b.0)) {
        let is_wanted = beam.len() <= width || !beam[1..].iter().any(|kept| kept.kind() == candidate.kind());
        beam.extend((is_wanted && score < (REFUSED / 2) as f64).then_some(candidate));
    }
}

/// Refines the best estimate until it stays the best, and returns it. Estimates are low, so no other can then win.
fn settle(beam: &[Candidate], egraph: &mut EGraph) -> f64 {
    loop {
        let scored = beam.iter().map(|candidate| (candidate.score(egraph), candidate));
        let (score, best) = scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the op alone is always kept");
        let pricer = &mut egraph.analysis.pricer;
        if !pricer.refine(&best.quote, pricer.flow.feeds_a_product(best.group.root())) {
            return score;
        }
    }
}

/// The sets of ops that store a value.
fn natural_groups(egraph: &EGraph, value: Id) -> Vec<Rc<Group>> {
    let layouts = egraph.analysis.pricer.layouts;
    let order = if layouts.has_preferred(value) { Order::Preferred } else { Order::Written };
    let class = egraph.analysis.native[value.index()][order as usize];
    let natural = |quote: &Quote| match &quote.job {
        Job::Fused(group, variant) if *variant == layouts.natural(group) => Some(group.clone()),
        _ => None,
    };
    class.into_iter().flat_map(|class| kernels_in(egraph, class)).filter_map(natural).collect()
}

/// From a class's first kernel to further kernels that store the same value.
type Propose = dyn Fn(&mut EGraph, &Rc<Group>) -> Vec<Quote> + Send + Sync;

fn rule<'p, 'a, 't>(
    name: &str,
    propose: impl Fn(&mut EGraph, &Rc<Group>) -> Vec<Quote> + Send + Sync + 'static,
) -> Rule<'p, 'a, 't> {
    Rewrite::new(name, HasKernel, AddKernels(Box::new(propose))).expect("these rules have no variables")
}

struct HasKernel;

impl<'p, 'a, 't> Searcher<Term, Kernels<'p, 'a, 't>> for HasKernel {
    fn search_eclass_with_limit(
        &self,
        egraph: &EGraph<'p, 'a, 't>,
        eclass: Class,
        _: usize,
    ) -> Option<SearchMatches<'_, Term>> {
        kernels_in(egraph, eclass).next().map(|_| SearchMatches { eclass, substs: vec![Subst::default()], ast: None })
    }

    fn vars(&self) -> Vec<Var> {
        Vec::new()
    }
}

struct AddKernels(Box<Propose>);

impl<'p, 'a, 't> Applier<Term, Kernels<'p, 'a, 't>> for AddKernels {
    fn apply_one(
        &self,
        egraph: &mut EGraph<'p, 'a, 't>,
        class: Class,
        _: &Subst,
        _: Option<&PatternAst<Term>>,
        _: Symbol,
    ) -> Vec<Class> {
        let Some(Job::Fused(seed, _)) = kernels_in(egraph, class).next().map(|quote| quote.job.clone()) else {
            return Vec::new();
        };
        (self.0)(egraph, &seed).into_iter().map(|quote| add_kernel(egraph, quote)).collect()
    }
}
