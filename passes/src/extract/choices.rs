//! An e-graph as the extractor sees it: numbered classes, each with the nodes that it can choose from.

use std::ops::Range;

use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use smallvec::SmallVec;

use super::Subsets;

/// It may have cycles, but every class can be computed without one.
pub(crate) struct Choices {
    pub roots: Vec<usize>,
    /// Sets of nodes that may pay only if they are chosen together.
    pub bundles: Vec<Vec<usize>>,
    /// How many classes one move may bring to life. A change that reaches further is not a local move.
    pub reach: usize,
    /// By class, its nodes. Steps that are free to run in any order run in that of their classes.
    pub(super) classes: Vec<Range<usize>>,
    pub(super) nodes: Vec<Candidate>,
    /// The classes, children first, with those of one strongly connected component together.
    pub(super) order: Vec<usize>,
    /// By class, its component if that has a cycle. Only within one can a choice close a cycle.
    pub(super) components: Vec<Option<usize>>,
    /// By the class of a tuple, the nodes that project from it.
    pub(super) projections: Vec<SmallVec<[usize; 2]>>,
}

/// One way to compute a class.
pub(crate) struct Candidate {
    pub class: usize,
    /// The classes read, each with the fraction of its cost that this reader is expected to bear.
    pub children: SmallVec<[(usize, f64); 3]>,
    pub subsets: Subsets,
    /// Whether it is one result of its only child, a tuple. A live tuple stores all its results, so their classes may
    /// choose nothing else.
    pub is_projection: bool,
}

impl Choices {
    /// The nodes must be sorted by class, and each class must have one. A tie goes to the earlier node.
    pub fn new(nodes: Vec<Candidate>, roots: Vec<usize>, reach: usize) -> Self {
        let mut classes: Vec<Range<usize>> = Vec::new();
        for (position, node) in nodes.iter().enumerate() {
            classes.extend((node.class == classes.len()).then_some(position..position));
            classes[node.class].end += 1;
        }
        let mut projections = vec![SmallVec::new(); classes.len()];
        for (position, node) in nodes.iter().enumerate().filter(|(_, node)| node.is_projection) {
            projections[node.children[0].0].push(position);
        }
        let bundles = projections.iter().filter(|nodes| !nodes.is_empty()).map(|nodes| nodes.to_vec()).collect();
        let (order, components) = components(&nodes, classes.len());
        Self { roots, bundles, reach, classes, nodes, order, components, projections }
    }

    pub fn class_count(&self) -> usize {
        self.classes.len()
    }

    pub fn nodes_of(&self, class: usize) -> Range<usize> {
        self.classes[class].clone()
    }

    pub fn class_of(&self, node: usize) -> usize {
        self.nodes[node].class
    }

    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        self.nodes[node].children.iter().map(|child| child.0)
    }

    pub(super) fn is_within(&self, node: usize, subset: Subsets) -> bool {
        self.nodes[node].subsets & subset == subset
    }

    /// Whether some node is in one subset and not in the other.
    pub(super) fn tells_apart(&self, first: Subsets, second: Subsets) -> bool {
        (0..self.nodes.len()).any(|node| self.is_within(node, first) != self.is_within(node, second))
    }
}

/// [`Choices::order`] and [`Choices::components`].
fn components(nodes: &[Candidate], classes: usize) -> (Vec<usize>, Vec<Option<usize>>) {
    let edges = || nodes.iter().flat_map(|node| node.children.iter().map(|child| (node.class as u32, child.0 as u32)));
    let mut components = vec![None; classes];
    if edges().all(|(class, child)| child < class) {
        return ((0..classes).collect(), components);
    }
    let mut graph = DiGraph::<(), ()>::from_edges(edges());
    (graph.node_count()..classes).for_each(|_| _ = graph.add_node(()));
    let found = kosaraju_scc(&graph);
    for (component, members) in found.iter().enumerate() {
        if members.len() > 1 || graph.contains_edge(members[0], members[0]) {
            members.iter().for_each(|class| components[class.index()] = Some(component));
        }
    }
    (found.into_iter().flatten().map(|class| class.index()).collect_vec(), components)
}
