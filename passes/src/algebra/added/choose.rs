//! Picks a node for each class of a [`Whole`], paying for a shared value once.
//!
//! egg's extractor would pay once for each path, and the extractor of kernels needs an e-graph without cycles, which
//! `f(x) = x` breaks. This descends from two starts, the written nodes and the best when readers share each cost, by
//! swapping one node at a time. The result is never dearer than what was written.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cost::cost;
use super::whole::{Chosen, Whole};
use crate::algebra::egraph::{Class, Term};

/// Work decides. In a tie a rule's right side beats its left, and otherwise what was written stays.
const WORK: u128 = 1 << 24;
const MATCHED: u128 = 1 << 16;
const NEW: u128 = 1 << 4;

/// The most passes of one descent.
const PASSES: usize = 8;

/// `matched` holds the classes in which a rule found its left side.
pub(super) fn choose(whole: &Whole, matched: &FxHashSet<Class>) -> Chosen {
    let problem = Problem::new(whole, matched);
    let shared = problem.by_shared_cost();
    let written = problem.written.iter().zip(&shared).map(|(written, &shared)| written.unwrap_or(shared)).collect();
    let [written, shared] = [written, shared].map(|start| Solution::new(&problem, start).descend());
    let best = if shared.cost < written.cost { shared } else { written };
    let live = (0..problem.classes.len()).filter(|&class| best.readers[class] > 0);
    live.map(|class| (problem.classes[class], problem.options[class][best.picks[class]].term.clone())).collect()
}

/// Classes are numbered from 0, and so are the options of each.
struct Problem {
    classes: Vec<Class>,
    options: Vec<Vec<Choice>>,
    /// The option that was written first. These form no cycle, since operands were written earlier still.
    written: Vec<Option<usize>>,
    roots: Vec<usize>,
    /// The strongly connected component of each class. Only within one can a choice close a cycle.
    components: Vec<usize>,
}

struct Choice {
    term: Term,
    cost: u128,
    operands: Vec<usize>,
}

impl Problem {
    fn new(whole: &Whole, matched: &FxHashSet<Class>) -> Self {
        let egraph = &whole.egraph;
        let classes = egraph.egg.classes().map(|class| class.id).sorted().collect_vec();
        let number: FxHashMap<Class, usize> = classes.iter().copied().zip(0..).collect();
        // Of two equal nodes the earlier stays.
        let ages: FxHashMap<Term, Class> =
            whole.written.iter().rev().map(|&id| (egraph.canonical(egraph.egg.id_to_node(id)), id)).collect();
        let options_of = |&class: &Class| {
            let choice = |term: &Term| {
                let tie = if ages.contains_key(term) { MATCHED * u128::from(matched.contains(&class)) } else { NEW };
                let operands = whole.operands(term).iter().map(|x| number[x]).unique().collect();
                Choice { term: term.clone(), cost: cost(whole, term, class) * WORK + tie, operands }
            };
            egraph.egg[class].iter().map(choice).collect_vec()
        };
        let options = classes.iter().map(options_of).collect_vec();
        let oldest = |options: &Vec<Choice>| {
            options
                .iter()
                .enumerate()
                .filter_map(|(option, it)| Some((ages.get(&it.term)?, option)))
                .min()
                .map(|it| it.1)
        };
        let needs = options.iter().zip(0..).flat_map(|(options, class)| {
            options.iter().flat_map(|it| &it.operands).map(move |&operand| (class, operand as u32))
        });
        let mut components = vec![usize::MAX; classes.len()];
        for (component, members) in kosaraju_scc(&DiGraph::<(), ()>::from_edges(needs)).into_iter().enumerate() {
            members.into_iter().for_each(|class| components[class.index()] = component);
        }
        let roots = whole.graph.outputs().iter().map(|output| number[&whole.class(output.value)]).collect();
        Self { written: options.iter().map(oldest).collect(), classes, options, roots, components }
    }

    /// The best option of each class, if its written readers each bear a share of it. A class is settled before any
    /// that reads it, as in Dijkstra's algorithm, so there is no cycle.
    fn by_shared_cost(&self) -> Vec<usize> {
        let count = self.classes.len();
        let (mut shares, mut readers, mut ready) = (vec![0_u128; count], vec![Vec::new(); count], BinaryHeap::new());
        for (class, options) in self.options.iter().enumerate() {
            for (option, choice) in options.iter().enumerate() {
                let is_written = self.written[class] == Some(option);
                for &operand in &choice.operands {
                    readers[operand].push((class, option));
                    shares[operand] += u128::from(is_written);
                }
                ready.extend(choice.operands.is_empty().then_some(Reverse((choice.cost, class, option))));
            }
        }
        self.roots.iter().for_each(|&root| shares[root] += 1);
        let mut settled: Vec<Option<(usize, u128)>> = vec![None; count];
        while let Some(Reverse((cost, class, option))) = ready.pop() {
            if settled[class].is_some() {
                continue;
            }
            settled[class] = Some((option, cost / shares[class].max(1)));
            for &(reader, option) in &readers[class] {
                let choice = &self.options[reader][option];
                let add = |total: u128, &x: &usize| Some(total.saturating_add(settled[x]?.1));
                ready.extend(choice.operands.iter().try_fold(choice.cost, add).map(|it| Reverse((it, reader, option))));
            }
        }
        settled.into_iter().map(|it| it.expect("each class began with a node on earlier ones").0).collect()
    }
}

/// Invariant: the picks form no cycle, be their classes needed or not.
struct Solution<'a> {
    problem: &'a Problem,
    picks: Vec<usize>,
    /// How many outputs and needed classes read each class.
    readers: Vec<usize>,
    cost: u128,
}

impl<'a> Solution<'a> {
    fn new(problem: &'a Problem, picks: Vec<usize>) -> Self {
        let mut solution = Self { problem, readers: vec![0; picks.len()], picks, cost: 0 };
        solution.hold(&problem.roots);
        solution
    }

    fn descend(mut self) -> Self {
        for _ in 0..PASSES {
            let before = self.cost;
            for (class, options) in self.problem.options.iter().enumerate() {
                for option in 0..options.len() {
                    if self.readers[class] > 0 && option != self.picks[class] && !self.closes_cycle(class, option) {
                        let (cost, old) = (self.cost, self.picks[class]);
                        self.swap(class, option);
                        if self.cost >= cost {
                            self.swap(class, old);
                        }
                    }
                }
            }
            if self.cost == before {
                break;
            }
        }
        self
    }

    fn swap(&mut self, class: usize, option: usize) {
        let (old, new) = (self.picked(class), &self.problem.options[class][option]);
        self.picks[class] = option;
        self.hold(&new.operands);
        self.release(&old.operands);
        self.cost = self.cost + new.cost - old.cost;
    }

    fn hold(&mut self, classes: &[usize]) {
        let mut pending = classes.to_vec();
        while let Some(class) = pending.pop() {
            self.readers[class] += 1;
            if self.readers[class] == 1 {
                self.cost += self.picked(class).cost;
                pending.extend(&self.picked(class).operands);
            }
        }
    }

    fn release(&mut self, classes: &[usize]) {
        let mut pending = classes.to_vec();
        while let Some(class) = pending.pop() {
            self.readers[class] -= 1;
            if self.readers[class] == 0 {
                self.cost -= self.picked(class).cost;
                pending.extend(&self.picked(class).operands);
            }
        }
    }

    fn closes_cycle(&self, class: usize, option: usize) -> bool {
        let (mut pending, mut seen) = (self.problem.options[class][option].operands.clone(), FxHashSet::default());
        while let Some(other) = pending.pop() {
            if self.problem.components[other] == self.problem.components[class] && seen.insert(other) {
                pending.extend(&self.picked(other).operands);
            }
        }
        seen.contains(&class)
    }

    fn picked(&self, class: usize) -> &'a Choice {
        &self.problem.options[class][self.picks[class]]
    }
}
