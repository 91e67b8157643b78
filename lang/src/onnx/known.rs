//! Values that are known while reading: shapes, axes and whatever else the IR holds as part of an op.
//!
//! Every node is lowered as if it ran, and is computed here only if a lowering asks for its value. So a mask stays a
//! comparison of positions at any size, and what only shapes depend on ends up unused.

use fusewright_graph::{Graph, Id, Op, Role, Tensor, evaluate};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{WeightData, limits};
use crate::diagnostic::ensure;
use crate::{Diagnostic, Result};

/// The most elements of a tensor that is written into the graph as a constant.
pub const SMALL: usize = 64;

/// What is known of the nodes of one growing graph.
#[derive(Default)]
pub struct Known {
    /// The data of each weight that has any.
    pub weights: IndexMap<String, WeightData>,
    origins: Vec<Origin>,
    values: FxHashMap<Id, Tensor>,
    folded_elements: usize,
}

/// What a node's value comes from. A node has the greatest of its own and its operands'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Constants, by way of small tensors alone.
    Literals,
    /// What the model's own file holds.
    File,
    /// This node, whose value only a run gives.
    Run(Id),
}

impl Known {
    /// Whether [`Self::value`] can compute a node, within its limit.
    pub fn holds(&mut self, graph: &Graph, id: Id) -> bool {
        self.origin(graph, id) <= Origin::File
    }

    /// Whether a node is small arithmetic on constants, which is better written as its value.
    pub fn is_foldable(&mut self, graph: &Graph, id: Id) -> bool {
        self.origin(graph, id) == Origin::Literals && !matches!(graph[id].op, Op::Constant(_))
    }

    /// A node's value, or why it has none yet.
    pub fn value(&mut self, graph: &Graph, id: Id) -> Result<Tensor> {
        if let Origin::Run(cause) = self.origin(graph, id) {
            return Err(unknown(graph, cause));
        }
        let mut pending = vec![id];
        while let Some(&next) = pending.last() {
            let waiting = pending.len();
            pending.extend(graph[next].operands.iter().filter(|operand| !self.values.contains_key(operand)));
            if pending.len() == waiting {
                pending.pop();
                if !self.values.contains_key(&next) {
                    let value = self.compute(graph, next)?;
                    self.values.insert(next, value);
                }
            }
        }
        Ok(self.values[&id].clone())
    }

    fn compute(&mut self, graph: &Graph, id: Id) -> Result<Tensor> {
        let node = &graph[id];
        let read = node.operands.iter().map(|&operand| graph[operand].ty.elements()).max().unwrap_or(0);
        let steps = match node.op {
            Op::Dot(_) | Op::Conv(_) | Op::ReduceWindow { .. } => read.saturating_mul(node.ty.elements()),
            _ => read,
        };
        let folded = self.folded_elements.saturating_add(steps.max(node.ty.elements()));
        ensure!(
            folded <= limits::FOLDED_ELEMENTS,
            "computing shapes exceeds the limit of 2^{} elements",
            limits::FOLDED_ELEMENTS.ilog2()
        );
        self.folded_elements = folded;
        if let Some(WeightData::Inline(data)) = self.data(graph, id) {
            return data.read();
        }
        let (node, position) = if let Op::Result(at) = node.op { (&graph[node.operands[0]], at) } else { (node, 0) };
        let operands = node.operands.iter().map(|operand| &self.values[operand]).collect_vec();
        Ok(evaluate(&node.op, &operands).map_err(|error| Diagnostic::new(error.to_string()))?.swap_remove(position))
    }

    fn data(&self, graph: &Graph, id: Id) -> Option<&WeightData> {
        let Op::Parameter(position) = graph[id].op else { return None };
        let parameter = &graph.parameters()[position];
        self.weights.get(&parameter.name).filter(|_| parameter.role == Role::Weight)
    }

    fn origin(&mut self, graph: &Graph, id: Id) -> Origin {
        for new in graph.ids().skip(self.origins.len()) {
            let node = &graph[new];
            let own = match node.op {
                Op::Parameter(_) if matches!(self.data(graph, new), Some(WeightData::Inline(_))) => Origin::File,
                Op::Parameter(_) | Op::Opaque(_) | Op::Loop { .. } | Op::Conditional(_) => Origin::Run(new),
                Op::Iota { .. } | Op::Dot(_) | Op::Conv(_) => Origin::File,
                _ if node.ty.elements() > SMALL => Origin::File,
                _ => Origin::Literals,
            };
            self.origins.push(node.operands.iter().map(|operand| self.origins[operand.index()]).fold(own, Ord::max));
        }
        self.origins[id.index()]
    }
}

/// The error of needing a value that depends on `cause`.
fn unknown(graph: &Graph, cause: Id) -> Diagnostic {
    let name = graph.source(cause).as_str();
    if graph.role(cause) == Some(Role::Weight) {
        Diagnostic::new(format!("it depends on `{name}`, whose data is not in the file"))
            .help("save the model with its small tensors inline, as `onnx.save` does by default")
    } else {
        Diagnostic::new(format!("it depends on the value of `{name}`"))
            .help("export the model with that value fixed, or cut the graph short with `--outputs`")
    }
}
