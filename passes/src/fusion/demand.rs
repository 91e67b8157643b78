//! The least work of a step, read off the graph without building a body.

use fusewright_graph::{Id, Op};
use fusewright_kernel::Demand;

use super::dataflow::Dataflow;
use super::group::Group;

/// A group's demand: each op's arithmetic once, and what it touches of each buffer once.
pub(super) fn of_group(flow: &Dataflow, group: &Group) -> Demand {
    let (graph, mut demand) = (flow.graph, Demand::default());
    let bytes = |id: Id| flow.bytes(id);
    for &input in group.inputs() {
        let is_view = |x: &Id| *x == input || matches!(graph[*x].op, Op::Reshape(_)) && graph[*x].operands[0] == input;
        let readers = group.ops().iter().filter(|&op| !is_view(op) && graph[*op].operands.iter().any(is_view));
        let touched = readers.map(|&op| match graph[op].op {
            Op::Slice(_) | Op::Gather { .. } => bytes(op),
            _ => bytes(input),
        });
        demand.bytes += touched.sum::<f64>().min(bytes(input));
    }
    for &root in group.roots() {
        demand.bytes += bytes(if graph[root].op.writes_in_place() { graph[root].operands[1] } else { root });
    }

    for &op in group.ops() {
        let (node, elements) = (&graph[op], |id: Id| graph[id].ty.elements() as f64);
        let mut product = |precision| {
            demand.macs += graph.product_macs(op) as f64;
            demand.product = Some((flow.storage.usual(graph[node.operands[0]].ty.dtype), precision));
            0.0
        };
        demand.vector_ops += match &node.op {
            Op::Dot(dot) => product(dot.precision),
            Op::Conv(conv) => product(conv.precision),
            Op::Map(_) if !flow.is_free(op) => elements(op),
            Op::Reduce { .. } => elements(node.operands[0]),
            Op::ReduceWindow { windows, .. } => elements(op) * windows.iter().map(|it| it.size as f64).product::<f64>(),
            _ => 0.0,
        };
    }
    demand
}

/// The demand of an op that has no body. It reads each operand and writes each result once.
pub(super) fn of_routine(flow: &Dataflow, op: Id) -> Demand {
    let node = &flow.graph[op];
    let ops_per_element = match node.op {
        // A bitonic network: at each of its steps an entry is compared, and each operand's is moved.
        Op::Sort { axis, .. } => {
            let levels = (node.ty.shape[axis] as f64).log2().ceil();
            levels * (levels + 1.0) / 2.0 * (1 + node.operands.len()) as f64
        }
        Op::ReduceWith { ref windows, ref combine } => {
            let ops = combine.ids().filter(|&id| matches!(combine[id].op, Op::Map(_))).count();
            windows.iter().map(|window| window.size as f64).product::<f64>() * ops as f64
        }
        Op::Opaque(_) => 0.0,
        // A work-efficient scan goes up a tree and down again.
        _ => 2.0,
    };
    let mut demand = Demand::default();
    demand.bytes = flow.storage.bytes_around(flow.graph, op) as f64;
    demand.op = Some(node.op.name());
    demand.vector_ops = ops_per_element * node.ty.elements() as f64;
    demand
}
