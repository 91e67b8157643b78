//! Lays out a small directed graph from top to bottom. Nothing else knows of dagre.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};

pub type Point = [f64; 2];

pub struct Layout {
    pub size: Point,
    /// By node.
    pub centres: Vec<Point>,
    /// By edge, the points that it passes.
    pub routes: Vec<Vec<Point>>,
}

const MARGIN: f64 = 4.0;

/// Long edges make dagre slow, so callers keep to a few dozen nodes.
pub fn lay_out(sizes: &[Point], edges: &[(usize, usize)]) -> Layout {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (node, &[width, height]) in sizes.iter().enumerate() {
        graph.set_node(node.to_string(), Some(NodeLabel { width, height, ..NodeLabel::default() }));
    }
    for (from, to) in edges {
        graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
    }
    let spacing = LayoutOptions { nodesep: 14.0, edgesep: 10.0, ranksep: 24.0, ..LayoutOptions::default() };
    dagre::layout(&mut graph, Some(spacing));

    let centre = |node: usize| graph.node(&node.to_string()).and_then(|label| Some([label.x?, label.y?]));
    let route = |(from, to): &(usize, usize)| {
        let label = graph.edge(&from.to_string(), &to.to_string(), None);
        label.iter().flat_map(|label| &label.points).map(|point| [point.x, point.y]).collect()
    };
    let centres = (0..sizes.len()).map(|node| centre(node).unwrap_or_default()).collect();
    Layout { size: [0.0; 2], centres, routes: edges.iter().map(route).collect() }.framed(sizes)
}

impl Layout {
    /// Moves everything, edges included, to just within a margin.
    fn framed(mut self, sizes: &[Point]) -> Self {
        for axis in 0..2 {
            let nodes = self.centres.iter().zip(sizes).map(|(centre, size)| (centre[axis], size[axis] / 2.0));
            let all = nodes.chain(self.routes.iter().flatten().map(|point| (point[axis], 0.0)));
            let (low, high) = all.fold((f64::MAX, f64::MIN), |(low, high), (middle, half)| {
                (low.min(middle - half), high.max(middle + half))
            });
            self.size[axis] = (high - low + 2.0 * MARGIN).ceil();
            self.centres.iter_mut().chain(self.routes.iter_mut().flatten()).for_each(|it| it[axis] += MARGIN - low);
        }
        self
    }
}
