//! An e-graph of the algebra, numbered for [the extractor](crate::extract).

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::egraph::{Class, EGraph, Operands, Term};
use crate::extract::{Candidate, Choices, Subsets};

/// The node that was written first in each class. These form no cycle, since their operands were written earlier still.
pub(super) const WRITTEN: Subsets = 1;

/// A rule may replace a whole block at once.
const REACH: usize = 512;

/// Classes and nodes are in order of *age*: the position at which the e-graph got them.
pub(super) struct Problem {
    pub choices: Choices,
    /// By node, its age and its canonical form.
    terms: Vec<(usize, Term)>,
    /// By age, the node.
    nodes: Vec<usize>,
}

impl Problem {
    /// The first `written` nodes of the e-graph are the program's.
    pub fn new(egraph: &EGraph, written: usize, roots: &[Class], operands: impl Fn(&Term) -> Operands) -> Self {
        let (all, mut classes) = (egraph.egg.nodes(), 0..);
        let (mut numbers, mut ages, mut firsts) = (vec![None; all.len()], FxHashMap::default(), Vec::new());
        let mut terms = Vec::with_capacity(all.len());
        for (age, term) in all.iter().enumerate() {
            let number = &mut numbers[usize::from(egraph.egg.find(age.into()))];
            let is_oldest = number.is_none();
            let class = *number.get_or_insert_with(|| classes.next().unwrap_or_default());
            let term = egraph.canonical(term);
            firsts.push(*ages.entry(term.clone()).or_insert(age));
            terms.extend((firsts[age] == age).then_some((class, age, term, is_oldest && age < written)));
        }
        terms.sort_by_key(|term| term.0);
        let number = |class: Class| numbers[usize::from(egraph.egg.find(class))].expect("every class has a node");
        let children = terms.iter().map(|term| operands(&term.2)).collect_vec();
        let mut readers = vec![0_u32; classes.start];
        let read = terms.iter().zip(&children).filter(|(term, _)| term.3).flat_map(|(_, children)| children.iter());
        read.chain(roots).for_each(|&class| readers[number(class)] += 1);
        let candidate = |(&(class, _, _, is_written), children): (&(usize, usize, Term, bool), Operands)| Candidate {
            class,
            children: children.into_iter().map(number).map(|it| (it, 1.0 / f64::from(readers[it].max(1)))).collect(),
            subsets: if is_written { WRITTEN } else { 0 },
            is_projection: false,
        };
        let candidates = terms.iter().zip(children).map(candidate).collect();
        let mut nodes = vec![0; all.len()];
        terms.iter().enumerate().for_each(|(node, term)| nodes[term.1] = node);
        Self {
            choices: Choices::new(candidates, roots.iter().map(|&root| number(root)).collect(), REACH),
            nodes: firsts.into_iter().map(|first| nodes[first]).collect(),
            terms: terms.into_iter().map(|(_, age, term, _)| (age, term)).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.terms.len()
    }

    pub fn age(&self, node: usize) -> usize {
        self.terms[node].0
    }

    pub fn term(&self, node: usize) -> &Term {
        &self.terms[node].1
    }

    /// The node that the e-graph gave this id when it was added.
    pub fn node(&self, added: Class) -> usize {
        self.nodes[usize::from(added)]
    }

    /// The first node of a class.
    pub fn oldest(&self, class: usize) -> usize {
        self.choices.nodes_of(class).start
    }

    /// The extractor's number for a class.
    pub fn number(&self, class: Class) -> usize {
        self.choices.class_of(self.node(class))
    }

    /// The nodes that a class needs, each after its operands. `visit` gives a class's node, or none to pass over it, as
    /// it must when it has seen the class before.
    pub fn below(&self, class: usize, mut visit: impl FnMut(usize) -> Option<usize>) -> Vec<usize> {
        let (mut ordered, mut path) = (Vec::new(), Vec::from_iter(visit(class).map(|node| (node, 0))));
        while let Some((node, next)) = path.pop() {
            match self.choices.children(node).nth(next) {
                Some(child) => path.extend([(node, next + 1)].into_iter().chain(visit(child).map(|node| (node, 0)))),
                None => ordered.push(node),
            }
        }
        ordered
    }
}
