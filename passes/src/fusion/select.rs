//! Hands the kernel e-graph to the extractor.

use std::collections::BTreeMap;

use egg::{Id as Class, Language};
use fusewright_graph::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::egraph::{EGraph, Head, Kernels, Member};
use super::pick::Pick;
use super::prices::{Pricer, Quote};
use crate::Stop;
use crate::extract::{Candidate, Choices, Prices, Score, Subsets, Unproven, by_shared_cost, exact, extract};

/// How many classes one move of the extractor may bring to life.
const REACH: usize = 24;

/// An e-graph as the extractor sees it.
pub(super) struct Flattened {
    pub choices: Choices,
    /// By node, the position of the first member that is that node.
    pub members: Vec<usize>,
}

pub(super) struct Selection {
    /// The members that the outputs need, in an order in which they can run.
    pub chosen: Vec<usize>,
    pub stop: Stop,
    /// If the choice was to be exact and may not be, why.
    pub unproven: Option<Unproven>,
}

impl Flattened {
    /// Classes are numbered by the values that they store, so steps keep the order in which they were written.
    pub fn new(egraph: &EGraph, members: &[Member], roots: &[Class]) -> Self {
        let mut numbers: FxHashMap<Class, usize> = FxHashMap::default();
        let is_late = |member: &Member| !matches!(member.term.head, Head::Tuple(_));
        for member in members.iter().sorted_by_key(|member| (member.value, is_late(member))) {
            let next = numbers.len();
            numbers.entry(egraph.find(member.class)).or_insert(next);
        }
        let number = |class: Class| numbers[&egraph.find(class)];
        let (mut nodes, mut firsts) = (Vec::<Candidate>::new(), Vec::<usize>::new());
        for (class, position) in members.iter().map(|member| number(member.class)).zip(0..).sorted_unstable() {
            let Member { term, shares, subsets, .. }: &Member = &members[position];
            let children = || term.children().iter().map(|&child| number(child));
            let mut siblings = nodes.iter_mut().zip(&firsts).rev().take_while(|(node, _)| node.class == class);
            let is_same = |node: &Candidate, first: usize| {
                members[first].term.head == term.head && node.children.iter().map(|it| it.0).eq(children())
            };
            if let Some((same, _)) = siblings.find(|(node, first)| is_same(node, **first)) {
                same.subsets |= subsets;
                continue;
            }
            let (children, is_projection) =
                (children().zip(shares.iter().copied()), matches!(term.head, Head::Projection(_)));
            nodes.push(Candidate { class, children: children.collect(), subsets: *subsets, is_projection });
            firsts.push(position);
        }
        Self { choices: Choices::new(nodes, roots.iter().map(|&root| number(root)).collect(), REACH), members: firsts }
    }

    /// Extracts from each of the `starts`, and then exactly if that is asked for.
    pub fn select(&self, kernels: &mut Kernels, starts: &[Subsets], is_exact: bool) -> Selection {
        let covers = is_exact.then(|| self.covers(kernels));
        let mut costs = self.costs(kernels);
        let (solution, descent) = extract(&self.choices, &mut costs, starts);
        let mut chosen = solution.in_order();
        let unproven = covers.and_then(|covers| exact(&self.choices, &covers, &mut chosen, &mut costs).err());
        let stop = match unproven {
            Some(Unproven::TooLarge | Unproven::NodeLimit) => Stop::NodeLimit,
            Some(Unproven::Failed) => Stop::Failed,
            None if is_exact => Stop::Optimal,
            None => descent,
        };
        Selection { chosen: chosen.into_iter().map(|node| self.members[node]).collect(), stop, unproven }
    }

    /// The members that a subset needs by itself, in order.
    pub fn within(&self, kernels: &mut Kernels, subset: Subsets) -> Vec<usize> {
        let solution = by_shared_cost(&self.choices, &mut self.costs(kernels), subset);
        solution.in_order().into_iter().map(|node| self.members[node]).collect()
    }

    /// For each op that a kernel must compute, the nodes that do.
    fn covers(&self, kernels: &Kernels) -> Vec<Vec<usize>> {
        let mut covers: BTreeMap<Id, Vec<usize>> = BTreeMap::new();
        for (node, &member) in self.members.iter().enumerate() {
            let group = quote_of(&kernels.members[member]).and_then(|quote| quote.job.group());
            let ops =
                group.into_iter().flat_map(|group| group.ops()).filter(|&&op| !kernels.pricer.flow.is_inlined(op));
            ops.for_each(|&op| covers.entry(op).or_default().push(node));
        }
        covers.into_values().collect()
    }

    fn costs<'k, 'a, 't>(&self, kernels: &'k mut Kernels<'_, '_, 'a, 't>) -> Costs<'k, 'a, 't> {
        let members = &kernels.members;
        Costs {
            quotes: self.members.iter().map(|&member| quote_of(&members[member])).collect(),
            pricer: kernels.pricer,
        }
    }
}

struct Costs<'k, 'a, 't> {
    /// By node.
    quotes: Vec<Option<&'k Quote>>,
    pricer: &'k mut Pricer<'a, 't>,
}

/// Within one form, a step that is no kernel has no alternative, so its cost cannot change the choice.
impl Prices for Costs<'_, '_, '_> {
    fn known(&self, node: usize) -> Score {
        self.quotes[node].map_or(0, |quote| self.pricer.known(quote))
    }

    fn exact(&mut self, node: usize) -> Score {
        self.quotes[node].map_or(0, |quote| self.pricer.exact(quote))
    }
}

fn quote_of(member: &Member) -> Option<&Quote> {
    member.pick.as_ref().and_then(Pick::quote)
}
