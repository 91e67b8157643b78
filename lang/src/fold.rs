//! Works out small values that are known before running, such as shapes, bounds and initial values.

use std::collections::BTreeMap;

use fusewright_graph::{Graph, Id, Node, Op, Tensor, evaluate};
use itertools::Itertools;

/// The value of a node, if a few small steps lead to it from constants.
pub fn fold(graph: &Graph, root: Id) -> Option<Tensor> {
    fold_given(graph, root, |_| None)
}

/// As [`fold`], where the values of some parameters are known, by position.
pub fn fold_given(graph: &Graph, root: Id, parameter: impl Fn(usize) -> Option<Tensor>) -> Option<Tensor> {
    if let Op::Constant(tensor) = &graph[root].op {
        return Some(tensor.clone());
    }
    let (mut values, mut pending) = (BTreeMap::<Id, Option<Tensor>>::new(), vec![root]);
    while let Some(id) = pending.pop() {
        let node = &graph[id];
        if values.len() > NODES || !is_cheap(node) {
            return None;
        }
        let known = if let Op::Parameter(position) = node.op { Some(parameter(position)?) } else { None };
        if values.insert(id, known).is_none() {
            pending.extend(&node.operands);
        }
    }
    for id in values.iter().filter(|(_, value)| value.is_none()).map(|(&id, _)| id).collect_vec() {
        let operands: Vec<_> = graph[id].operands.iter().map(|x| values[x].as_ref()).collect::<Option<_>>()?;
        let value = evaluate(&graph[id].op, &operands).ok()?.pop();
        values.insert(id, value);
    }
    values.remove(&root)?
}

const NODES: usize = 128;
const ELEMENTS: usize = 256;

/// Whether computing a node while reading takes no time to speak of.
pub fn is_cheap(node: &Node) -> bool {
    use Op::{Broadcast, Concatenate, Constant, Gather, Iota, Map, Parameter, Reduce, Reshape, Slice, Transpose};
    node.ty.elements() <= ELEMENTS
        && matches!(
            node.op,
            Parameter(_)
                | Constant(_)
                | Iota { .. }
                | Map(_)
                | Broadcast { .. }
                | Reshape(_)
                | Transpose(_)
                | Slice(_)
                | Concatenate(_)
                | Reduce { .. }
                | Gather { .. }
        )
}
