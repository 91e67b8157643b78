//! The kernel e-graph. Its nodes are whole kernels, so that costs add up.
//!
//! Each value has two classes for each of its layouts. *Native* holds the ways to produce it there. *Available* holds
//! a use of that, and a copy from the other layout's native class. Kernels read only available classes of earlier
//! values, so the graph is acyclic by construction.

use std::mem::{Discriminant, discriminant};

use egg::{Analysis, DidMerge, Id as Class, Language, Rewrite};
use fusewright_graph::Id;
use itertools::Itertools;

use super::dataflow::Origin;
use super::greedy::Seeds;
use super::job::Job;
use super::pick::Pick;
use super::prices::{Pricer, Quote};
use crate::Stop;
use crate::program::{Order, Slot};

pub(super) type EGraph<'p, 'a, 't> = egg::EGraph<Term, Kernels<'p, 'a, 't>>;

/// Adds ways to produce a value to its native classes. It is tried once on each, after those of all earlier values.
pub(super) type Rule<'p, 'a, 't> = Rewrite<Term, Kernels<'p, 'a, 't>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Term {
    /// A parameter or a constant.
    Input(Id),
    /// The quote with this number, on its inputs and then the table that it overwrites.
    Kernel(usize, Box<[Class]>),
    /// An op that is no kernel of ours, on its operands.
    Step(Id, Box<[Class]>),
    /// A further result of a step.
    Proj(Id, Class),
    Use(Class),
    /// The quote with this number, on the value in its other layout.
    Relayout(usize, Class),
}

/// What the rules and the extractor share.
pub(super) struct Kernels<'p, 'a, 't> {
    pub pricer: &'p mut Pricer<'a, 't>,
    pub quotes: Vec<Quote>,
    /// By value and order.
    pub native: Vec<[Option<Class>; 2]>,
    pub available: Vec<[Option<Class>; 2]>,
    /// By value, an estimate of the whole cost of producing it, with shared inputs paid for in part.
    pub upstream: Vec<f64>,
}

/// Saturates an e-graph of the seeds. Applying the rules class by class in topological order reaches their fixed
/// point in one sweep, where a `Runner` would search every class again for each op that a kernel grows by.
///
/// Once the e-graph has `node_limit` nodes, later values get their seeds alone.
pub(super) fn build<'p, 'a, 't>(
    pricer: &'p mut Pricer<'a, 't>,
    seeds: &Seeds,
    rules: &[Rule<'p, 'a, 't>],
    node_limit: Option<usize>,
) -> (EGraph<'p, 'a, 't>, Stop) {
    let (flow, layouts, graph) = (pricer.flow, pricer.layouts, pricer.flow.graph);
    let (native, available) = (vec![[None; 2]; graph.len()], vec![[None; 2]; graph.len()]);
    let upstream = vec![0.0; graph.len()];
    let mut egraph = EGraph::new(Kernels { pricer, quotes: Vec::new(), native, available, upstream });
    let mut stop = Stop::Saturated;
    for value in graph.ids() {
        egraph.analysis.pricer.observer().reach("choosing kernels", value.index(), graph.len());
        let operands = graph[value].operands.iter().map(|&x| egraph.analysis.class_of(x, Order::Written));
        let term = match flow.origin(value) {
            Origin::Nowhere => continue,
            Origin::Given => Term::Input(value),
            Origin::Alias | Origin::Step => Term::Step(value, operands.collect()),
            Origin::Result => Term::Proj(value, operands.collect_vec()[0]),
            Origin::Kernel => {
                let (pricer, group) =
                    (&mut egraph.analysis.pricer, seeds[value.index()].as_ref().expect("it has a seed"));
                let seed = pricer.quote_natural(group.clone());
                pricer.tally.seeds.kept.extend(group.has_absorbed(flow).then(|| seed.clone()));
                let class = add_kernel(&mut egraph, seed);
                for rule in rules {
                    if node_limit.is_some_and(|limit| egraph.total_size() >= limit) {
                        stop = Stop::NodeLimit;
                        break;
                    }
                    let matches = rule.searcher.search_eclass(&egraph, egraph.find(class));
                    rule.apply(&mut egraph, matches.as_slice());
                }
                make_available(&mut egraph, value, layouts.has_preferred(value));
                continue;
            }
        };
        egraph.analysis.native[value.index()][Order::Written as usize] = Some(egraph.add(term));
        make_available(&mut egraph, value, layouts.has_preferred(value));
    }
    egraph.rebuild();
    (egraph, stop)
}

/// Adds a fused kernel to the native class of what it stores, and returns that class.
pub(super) fn add_kernel(egraph: &mut EGraph, quote: Quote) -> Class {
    let kernels = &mut egraph.analysis;
    let (reads, writes) = Pick::Kernel(quote.clone()).slots(kernels.pricer);
    let Slot { value, order } = writes[0];
    let children = reads.into_iter().map(|slot| kernels.class_of(slot.value, slot.order)).collect();
    let term = Term::Kernel(kernels.quotes.len(), children);
    kernels.quotes.push(quote);
    let added = egraph.add(term);
    let class = *egraph.analysis.native[value.index()][order as usize].get_or_insert(added);
    egraph.union(class, added);
    class
}

/// The kernels in a class.
pub(super) fn kernels_in<'e>(egraph: &'e EGraph, class: Class) -> impl Iterator<Item = &'e Quote> {
    egraph[class].iter().filter_map(|term| match term {
        Term::Kernel(quote, _) => Some(&egraph.analysis.quotes[*quote]),
        _ => None,
    })
}

fn make_available(egraph: &mut EGraph, value: Id, has_preferred: bool) {
    let [written, preferred] = egraph.analysis.native[value.index()];
    let ways = [(Order::Written, written, preferred), (Order::Preferred, preferred, written)];
    for (order, own, other) in ways.into_iter().take(1 + usize::from(has_preferred)) {
        let relayout = other.map(|other| {
            let kernels = &mut egraph.analysis;
            kernels.quotes.push(kernels.pricer.quote(Job::Relayout(value, order)));
            Term::Relayout(kernels.quotes.len() - 1, other)
        });
        for term in own.map(Term::Use).into_iter().chain(relayout) {
            let added = egraph.add(term);
            let class = *egraph.analysis.available[value.index()][order as usize].get_or_insert(added);
            egraph.union(class, added);
        }
    }
}

impl Kernels<'_, '_, '_> {
    /// The class that readers of a value name.
    pub fn class_of(&self, value: Id, order: Order) -> Class {
        self.available[value.index()][order as usize].expect("operands precede their users")
    }
}

impl Analysis<Term> for Kernels<'_, '_, '_> {
    type Data = ();

    fn make(_: &mut egg::EGraph<Term, Self>, _: &Term, _: Class) {}

    fn merge(&mut self, (): &mut (), (): ()) -> DidMerge {
        DidMerge(false, false)
    }
}

impl Language for Term {
    type Discriminant = Discriminant<Self>;

    fn discriminant(&self) -> Self::Discriminant {
        discriminant(self)
    }

    fn matches(&self, other: &Self) -> bool {
        let same_payload = match (self, other) {
            (Self::Input(a), Self::Input(b))
            | (Self::Step(a, _), Self::Step(b, _))
            | (Self::Proj(a, _), Self::Proj(b, _)) => a == b,
            (Self::Kernel(a, _), Self::Kernel(b, _)) | (Self::Relayout(a, _), Self::Relayout(b, _)) => a == b,
            (Self::Use(_), Self::Use(_)) => true,
            _ => false,
        };
        same_payload && self.len() == other.len()
    }

    fn children(&self) -> &[Class] {
        match self {
            Self::Input(_) => &[],
            Self::Kernel(_, children) | Self::Step(_, children) => children,
            Self::Proj(_, child) | Self::Use(child) | Self::Relayout(_, child) => std::slice::from_ref(child),
        }
    }

    fn children_mut(&mut self) -> &mut [Class] {
        match self {
            Self::Input(_) => &mut [],
            Self::Kernel(_, children) | Self::Step(_, children) => children,
            Self::Proj(_, child) | Self::Use(child) | Self::Relayout(_, child) => std::slice::from_mut(child),
        }
    }
}
