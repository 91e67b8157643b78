//! Hands the e-graph to an extractor.

use std::collections::BTreeMap;

use egg::{Id as Class, Language};
use fusewright_graph::Id;
use rustc_hash::FxHashMap;

use super::egraph::{EGraph, Kernels, Term};
use super::greedy::Seeds;
use super::job::Job;
use super::pick::Pick;
use super::prices::Quote;
use crate::Stop;
use crate::extract::{Choices, Habits, Prices, Score, Unproven, exact, extract};
use crate::program::Order;

pub(super) struct Selection {
    /// The steps that the e-graph's outputs need, in order.
    pub picks: Vec<Pick>,
    pub stop: Stop,
    /// If the choice was to be exact and may not be, why.
    pub unproven: Option<Unproven>,
}

pub(super) fn select(egraph: &mut EGraph, seeds: &Seeds, is_exact: bool) -> Selection {
    egraph.analysis.pricer.observer().begin("extracting");
    let (choices, terms) = flatten(egraph, seeds);
    let covers = is_exact.then(|| covers(&terms, &egraph.analysis));
    let mut costs = Costs { terms: &terms, kernels: &mut egraph.analysis };
    let (mut chosen, descent) = extract(&choices, &mut costs);
    let unproven = covers.and_then(|covers| exact(&choices, &covers, &mut chosen, &mut costs).err());
    let pick = |node: usize| match terms[node] {
        Term::Step(op, _) => Some(Pick::Other(op)),
        ref term => egraph.analysis.quote_of(term).cloned().map(Pick::Kernel),
    };
    let stop = match unproven {
        Some(Unproven::TooLarge | Unproven::NodeLimit) => Stop::NodeLimit,
        Some(Unproven::Failed) => Stop::Failed,
        None if is_exact => Stop::Optimal,
        None => descent,
    };
    Selection { picks: chosen.into_iter().filter_map(pick).collect(), stop, unproven }
}

/// For each op that a kernel must compute, the nodes that do.
fn covers(terms: &[Term], kernels: &Kernels) -> Vec<Vec<usize>> {
    let mut covers: BTreeMap<Id, Vec<usize>> = BTreeMap::new();
    for (node, term) in terms.iter().enumerate() {
        let ops = kernels.quote_of(term).and_then(|quote| quote.job.group()).into_iter().flat_map(|group| group.ops());
        ops.filter(|&&op| !kernels.pricer.flow.is_inlined(op)).for_each(|&op| covers.entry(op).or_default().push(node));
    }
    covers.into_values().collect()
}

/// The e-graph's classes in topological order, and the term behind each of their nodes.
fn flatten(egraph: &EGraph, seeds: &Seeds) -> (Choices, Vec<Term>) {
    let kernels = &egraph.analysis;
    let flow = kernels.pricer.flow;
    let (mut choices, mut terms) = (Choices::default(), Vec::new());
    let mut places: FxHashMap<Class, (usize, Id)> = FxHashMap::default();
    for value in flow.graph.ids() {
        let classes = kernels.native[value.index()].iter().chain(&kernels.available[value.index()]).flatten();
        for class in classes.map(|&class| egraph.find(class)) {
            places.insert(class, (choices.open_class(), value));
            for term in egraph[class].iter() {
                let group = kernels.quote_of(term).and_then(|quote| quote.job.group());
                let share = |read: Id| match group {
                    _ if read == value => 1.0,
                    Some(group) => group.share_of(read, flow),
                    None => 1.0 / f64::from(flow.readers(read)),
                };
                let children = term.children().iter().map(|child| places[child]);
                let is_seed = group.is_none() || group == seeds[value.index()].as_ref();
                let stays_as_written = kernels.quote_of(term).is_none_or(|quote| {
                    quote.job.buffers(kernels.pricer.layouts).iter().all(|slot| slot.order == Order::Written)
                });
                // Tensors that a residual couples change layout only together, so no descent finds this from the others.
                let is_natural = kernels.quote_of(term).is_none_or(|quote| match &quote.job {
                    Job::Fused(group, variant) => *variant == kernels.pricer.layouts.natural(group),
                    _ => true,
                });
                let habits =
                    Habits::from(is_seed) | Habits::from(stays_as_written) << 1 | Habits::from(is_natural) << 2;
                choices.add_node(children.map(|(place, read)| (place, share(read))), habits);
                terms.push(term.clone());
            }
        }
    }
    let outputs = flow.graph.outputs().iter().map(|output| kernels.class_of(output.value, Order::Written));
    choices.roots = outputs.map(|class| places[&egraph.find(class)].0).collect();
    (choices, terms)
}

struct Costs<'k, 'p, 'a, 't> {
    terms: &'k [Term],
    kernels: &'k mut Kernels<'p, 'a, 't>,
}

/// A step that is no kernel has no alternative, so its cost cannot change the choice.
impl Prices for Costs<'_, '_, '_, '_> {
    fn known(&self, node: usize) -> Score {
        self.kernels.quote_of(&self.terms[node]).map_or(0, |quote| self.kernels.pricer.known(quote))
    }

    fn exact(&mut self, node: usize) -> Score {
        match self.terms[node] {
            Term::Kernel(quote, _) | Term::Relayout(quote, _) => self.kernels.pricer.exact(&self.kernels.quotes[quote]),
            _ => 0,
        }
    }
}

impl Kernels<'_, '_, '_> {
    fn quote_of(&self, term: &Term) -> Option<&Quote> {
        match *term {
            Term::Kernel(quote, _) | Term::Relayout(quote, _) => Some(&self.quotes[quote]),
            _ => None,
        }
    }
}
