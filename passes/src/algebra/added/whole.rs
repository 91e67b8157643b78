//! A whole graph as one e-graph, and back. Unlike an island it has shared values, which an added rule may span.

use fusewright_graph::{Graph, Id, Op, Source, TypeError};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::equation::is_expression;
use crate::TooLarge;
use crate::algebra::egraph::{Class, EGraph, Facts, Head, Operands, Term};
use crate::canonicalise::{LoadTime, Transcript, load_times};

pub(super) struct Whole<'a> {
    pub graph: &'a Graph,
    pub egraph: EGraph,
    /// By the graph's node, its own in the e-graph. Those that rules add come after them.
    pub written: Vec<Class>,
    ids: Vec<Id>,
}

/// The node that is chosen for each class that the outputs need.
pub(super) type Chosen = FxHashMap<Class, Term>;

impl<'a> Whole<'a> {
    /// `hoists` says whether work on weights will move to load time.
    pub fn new(graph: &'a Graph, hoists: bool, node_limit: usize) -> Self {
        let (mut egraph, mut written) = (EGraph::new(node_limit), Vec::<Class>::with_capacity(graph.len()));
        for ((id, LoadTime { known, compact }), uses) in graph.ids().zip(load_times(graph)).zip(graph.use_counts()) {
            let node = &graph[id];
            written.push(if is_expression(graph, id) {
                egraph
                    .insert(Head::Op(node.op.clone(), None), node.operands.iter().map(|x| written[x.index()]).collect())
            } else {
                let facts = Facts::of_leaf(node, known, hoists && compact && uses == 1);
                egraph.insert(Head::Leaf(id.index(), facts), Operands::new())
            });
        }
        Self { graph, egraph, written, ids: graph.ids().collect() }
    }

    /// The class that a node of the graph is in by now.
    pub fn class(&self, id: Id) -> Class {
        self.egraph.egg.find(self.written[id.index()])
    }

    /// Whether a leaf is a parameter of the graph.
    pub fn is_parameter(&self, leaf: usize) -> bool {
        self.graph.role(self.ids[leaf]).is_some()
    }

    /// The classes that a node needs, which for a leaf are its operands in the graph.
    pub fn operands(&self, term: &Term) -> Operands {
        match *self.egraph.head(term) {
            Head::Leaf(index, _) => self.graph[self.ids[index]].operands.iter().map(|&x| self.class(x)).collect(),
            Head::Op(..) => egg::Language::children(term).iter().map(|&x| self.egraph.egg.find(x)).collect(),
        }
    }

    /// The graph of the chosen nodes. Values keep their order and sources, and a new one takes its first user's.
    pub fn rebuild(&self, chosen: &Chosen) -> Result<Graph, TooLarge> {
        let (mut transcript, mut built) = (Transcript::new(self.graph), FxHashMap::<Class, Id>::default());
        for id in self.graph.ids().filter(|&id| chosen.contains_key(&self.class(id))) {
            let (source, mut pending) = (self.graph.source(id), vec![self.class(id)]);
            while let Some(&class) = pending.last() {
                let operands = self.operands(&chosen[&class]);
                if let Some(&missing) = operands.iter().find(|x| !built.contains_key(x)) {
                    pending.push(missing);
                    continue;
                }
                if !built.contains_key(&class) {
                    let operands = operands.iter().map(|x| built[x]).collect_vec();
                    let value = self.build(&mut transcript, &chosen[&class], &operands, source);
                    built.insert(class, value.map_err(|cause| TooLarge { cause, place: source.clone() })?);
                }
                pending.pop();
            }
            transcript.bind(id, built[&self.class(id)]);
        }
        Ok(transcript.with_outputs())
    }

    fn build(&self, into: &mut Transcript, term: &Term, operands: &[Id], source: &Source) -> Result<Id, TypeError> {
        match *self.egraph.head(term) {
            Head::Op(ref op, _) => into.graph.push(op.clone(), operands, source.clone()),
            Head::Leaf(index, _) => match (self.ids[index], &self.graph[self.ids[index]].op) {
                (id, Op::Parameter(_)) => Ok(into.counterpart(id)),
                (id, op) => into.graph.push(op.clone(), operands, self.graph.source(id).clone()),
            },
        }
    }
}
