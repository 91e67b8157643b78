//! The e-graphs in which a program's kernels were chosen.

use egraph_serialize::{ClassData, EGraph, Node};
pub use fusewright_passes::{KernelGraph, KernelNode};

use crate::{Compiled, Result};

/// What a kernel that the chip refuses costs in an exported e-graph, in microseconds. The format has no infinity.
const REFUSED_US: f64 = 1e15;

/// One e-graph for each distinct site at which the algebra offered forms, and then those of the program and its regions.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EGraphs {
    /// In that order.
    pub all: Vec<KernelGraph>,
}

impl Compiled {
    /// The e-graphs of kernels that this schedule was extracted from. It compiles again to get them.
    ///
    /// ```
    /// use fusewright::{LoadOptions, Model, Options, load_chip};
    ///
    /// let model = Model::parse("f.fw", "fn main(x: f32[64, 64]) { return tanh(x @ x); }", &LoadOptions::default())?;
    /// let egraphs = model.compile(&load_chip("h100", &[])?, &Options::default())?.egraphs()?;
    /// assert!(egraphs.all[0].nodes.iter().any(|node| node.is_chosen && node.label == "dot+tanh"));
    /// # Ok::<(), fusewright::Error>(())
    /// ```
    pub fn egraphs(&self) -> Result<EGraphs> {
        let all = fusewright_passes::egraphs(self.model.graph(), &*self.target, &self.options);
        Ok(EGraphs { all: all.map_err(|cause| self.model.error(cause))? })
    }
}

impl EGraphs {
    /// All of them as one e-graph in the JSON of `egraph-serialize`, which extraction-gym reads. Costs are in microseconds.
    pub fn to_json(&self) -> String {
        let mut joined = EGraph::default();
        for (number, KernelGraph { nodes, roots, .. }) in self.all.iter().enumerate() {
            let class_id = |class: usize| format!("{number}.{class}");
            let first_of = |class: usize| nodes.partition_point(|node| node.class < class);
            for (position, node) in nodes.iter().enumerate() {
                let children = node.children.iter().map(|&child| format!("{}.0", class_id(child)).into()).collect();
                let cost = node.score_s.map_or(REFUSED_US, |seconds| seconds * 1e6).try_into().unwrap_or_default();
                let (op, eclass) = (node.label.clone(), class_id(node.class).into());
                let id = format!("{}.{}", class_id(node.class), position - first_of(node.class));
                joined.add_node(id, Node { op, children, eclass, cost, subsumed: false });
                let data = || ClassData { typ: Some(node.value.clone()), extra: Default::default() };
                joined.class_data.entry(class_id(node.class).into()).or_insert_with(data);
            }
            joined.root_eclasses.extend(roots.iter().map(|&root| class_id(root).into()));
        }
        serde_json::to_string_pretty(&joined).expect("every key is a string, and every cost is finite") + "\n"
    }

    /// All of them as one SVG picture, unless they are too large to draw.
    pub fn to_svg(&self) -> Result<String> {
        crate::render::page::egraphs::draw(&self.all)
    }
}
