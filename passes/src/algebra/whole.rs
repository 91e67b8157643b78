//! A whole graph as one e-graph, and back. Unlike an island it has shared values, which a rule may span.
//!
//! Invariant: the graph's nodes are the e-graph's first, in order, and those that rules add come after them.

use fusewright_graph::{Graph, Id, TypeError};
use itertools::Itertools;

use super::added::is_expression;
use super::egraph::{Class, EGraph, Facts, Head, Operands, Term};
use super::problem::Problem;
use super::readers::Readers;
use super::repeats::Repeats;
use super::roofline::Roofline;
use crate::TooLarge;
use crate::canonicalise::{LoadTime, Transcript, load_times};
use crate::extract::Solution;

pub(super) struct Whole<'a> {
    pub graph: &'a Graph,
    pub egraph: EGraph,
    pub readers: Readers,
    pub repeats: Repeats,
    pub roofline: &'a Roofline,
    /// By node of the e-graph, the graph's node whose source it takes.
    origins: Vec<Id>,
}

impl<'a> Whole<'a> {
    /// `hoists` says whether work on weights will move to load time.
    pub fn new(graph: &'a Graph, hoists: bool, node_limit: usize, roofline: &'a Roofline) -> Self {
        let (mut egraph, readers) = (EGraph::new(node_limit), Readers::of(graph));
        for (id, LoadTime { known, compact }) in graph.ids().zip(load_times(graph)) {
            let node = &graph[id];
            if is_expression(graph, id) {
                egraph
                    .insert(Head::Op(node.op.clone(), None), node.operands.iter().map(|x| x.index().into()).collect());
            }
            // Equal nodes that canonicalisation has kept apart stay apart.
            if egraph.egg.nodes().len() == id.index() {
                let facts =
                    Facts::of_leaf(node, known, hoists && compact && readers.count(id.index().into()) == Some(1));
                egraph.insert(Head::Leaf(id.index(), facts), Operands::new());
            }
        }
        Self { graph, egraph, readers, repeats: Repeats::default(), roofline, origins: graph.ids().collect() }
    }

    /// The class that a node of the graph is in by now.
    pub fn class(&self, id: Id) -> Class {
        self.egraph.egg.find(id.index().into())
    }

    /// How often a value is read: as written, or by all the nodes that rules have made, if it is one of theirs.
    pub fn reader_count(&self, value: Class) -> usize {
        self.readers.count(value).unwrap_or_else(|| self.egraph.egg[value].parents().len().max(1))
    }

    /// Gives the nodes that were added since the last call the source of an earlier one.
    pub fn attribute_to(&mut self, earlier: Class) {
        let origin = self.origins.get(usize::from(earlier)).or(self.origins.last()).copied();
        self.origins.resize(self.egraph.egg.nodes().len(), origin.expect("a graph with a class has a node"));
    }

    /// The graph's node whose source the e-graph's node at this position takes.
    pub fn origin(&self, position: usize) -> Id {
        self.origins[position]
    }

    /// The graph's node that a leaf stands for.
    pub fn leaf(&self, term: &Term) -> Option<Id> {
        match *self.egraph.head(term) {
            Head::Leaf(index, _) => Some(self.origins[index]),
            Head::Op(..) => None,
        }
    }

    /// The classes that a node needs, which for a leaf are its operands in the graph.
    pub fn operands(&self, term: &Term) -> Operands {
        match self.leaf(term) {
            Some(id) => self.graph[id].operands.iter().map(|&x| self.class(x)).collect(),
            None => egg::Language::children(term).iter().map(|&x| self.egraph.egg.find(x)).collect(),
        }
    }

    /// The graph of a solution. Its values keep their order.
    pub fn rebuild(&self, problem: &Problem, solution: &Solution) -> Result<Graph, TooLarge> {
        let (mut transcript, mut built) = (Transcript::new(self.graph), vec![None; problem.choices.class_count()]);
        let mut is_seen = vec![false; built.len()];
        for id in self.graph.ids() {
            let class = problem.number(id.index().into());
            let Some(_) = solution.node(class) else { continue };
            for node in problem
                .below(class, |class| (!std::mem::replace(&mut is_seen[class], true)).then(|| solution.pick(class)))
            {
                let operands = problem.choices.children(node).filter_map(|child| built[child]).collect_vec();
                let value = self.build(&mut transcript, problem, node, &operands);
                let place = || self.graph.source(self.origins[problem.age(node)]).clone();
                built[problem.choices.class_of(node)] =
                    Some(value.map_err(|cause| TooLarge { cause, place: place() })?);
            }
            transcript.bind(id, built[class].expect("it has just been built"));
        }
        Ok(transcript.with_outputs())
    }

    fn build(&self, into: &mut Transcript, problem: &Problem, node: usize, operands: &[Id]) -> Result<Id, TypeError> {
        let origin = self.origins[problem.age(node)];
        let op = match self.egraph.head(problem.term(node)) {
            Head::Op(op, _) => op,
            Head::Leaf(..) if self.graph.role(origin).is_some() => return Ok(into.counterpart(origin)),
            Head::Leaf(..) => &self.graph[origin].op,
        };
        into.graph.push(op.clone(), operands, self.graph.source(origin).clone())
    }
}
