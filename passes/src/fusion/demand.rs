//! The least work of a step, read off the graph without building a body.

use fusewright_graph::{Id, Op};
use fusewright_kernel::routine::{Network, Scan};
use fusewright_kernel::{Codegen, Demand};
use smallvec::{SmallVec, smallvec};

use super::dataflow::Dataflow;
use super::group::Group;

/// A group's demand: each op's arithmetic once, and what it touches of each buffer once.
pub(super) fn of_group(flow: &Dataflow, group: &Group) -> Demand {
    let (graph, mut demand) = (flow.graph, Demand::default());
    let bytes = |id: Id| flow.bytes(id);
    demand.bytes = bytes_read(flow, group);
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

/// What the ops touch of each input, directly or through a reshape, but never more than all of it.
fn bytes_read(flow: &Dataflow, group: &Group) -> f64 {
    let (graph, inputs) = (flow.graph, group.inputs());
    let reshaped = |id: Id| matches!(graph[id].op, Op::Reshape(_)).then(|| graph[id].operands[0]);
    // By input, the bytes so far and the last op that they count.
    let mut touched: SmallVec<[(f64, Option<Id>); 8]> = smallvec![(0.0, None); inputs.len()];
    for &op in group.ops() {
        let mut touch = |value: Id| {
            let Some(input) = inputs.iter().position(|&input| input == value) else { return };
            let (bytes, last) = &mut touched[input];
            if last.replace(op) != Some(op) && reshaped(op) != Some(value) {
                let takes_part = matches!(graph[op].op, Op::Slice(_) | Op::Gather { .. });
                *bytes += if takes_part { flow.bytes(op) } else { f64::INFINITY };
            }
        };
        for &operand in &graph[op].operands {
            touch(operand);
            reshaped(operand).into_iter().for_each(&mut touch);
        }
    }
    inputs.iter().zip(touched).fold(0.0, |total, (&input, (bytes, _))| total + bytes.min(flow.bytes(input)))
}

/// The demand of each launch of an op that has no body.
pub(super) fn of_routine(flow: &Dataflow, op: Id, codegen: Codegen) -> Vec<Demand> {
    let (node, bytes) = (&flow.graph[op], flow.storage.bytes_around(flow.graph, op));
    match &node.op {
        Op::Sort { axis, before } if codegen == Codegen::Blocks => {
            let ops = before.ids().filter(|&id| matches!(before[id].op, Op::Map(_))).count();
            let keys = Network::keys(before).into_iter().map(|key| flow.bytes(node.operands[key]) as u64);
            Network::new(&node.ty.shape, *axis).demands(ops, keys.len(), keys.fold(0, u64::saturating_add), bytes)
        }
        Op::Cumulative { axis, .. } if codegen == Codegen::Blocks => Scan::new(&node.ty.shape, *axis).demands(bytes),
        _ => vec![in_one_pass(flow, op)],
    }
}

/// The demand of an op that reads each operand and writes each result once.
fn in_one_pass(flow: &Dataflow, op: Id) -> Demand {
    let node = &flow.graph[op];
    let elements = node.ty.elements() as f64;
    // The vector operations for each element, the elements of a line, and the chained operations for each element.
    let (ops_per_element, line, links) = match node.op {
        // A bitonic network: at each of its steps an entry is compared, and each operand's is moved. A step of a scalar
        // merge loads a position and its entry, compares in about three operations, and advances.
        Op::Sort { axis, .. } => {
            let levels = (node.ty.shape[axis] as f64).log2().ceil();
            (levels * (levels + 1.0) / 2.0 * (1 + node.operands.len()) as f64, node.ty.shape[axis], 6.0 * levels)
        }
        Op::ReduceWith { ref windows, ref combine } => {
            let ops = combine.ids().filter(|&id| matches!(combine[id].op, Op::Map(_))).count();
            let taps = windows.iter().map(|window| window.size as f64).product::<f64>();
            (taps * ops as f64, 1, taps * ops.min(2) as f64)
        }
        Op::Opaque(_) => (0.0, 1, 0.0),
        // A work-efficient scan goes up a tree and down again. Only one along the innermost axis is scalar on a CPU.
        Op::Cumulative { axis, .. } if node.ty.shape[axis + 1..].iter().all(|&extent| extent == 1) => {
            (2.0, node.ty.shape[axis], 1.0)
        }
        _ => (2.0, 1, 0.0),
    };
    let mut demand = Demand::default();
    demand.bytes = flow.storage.bytes_around(flow.graph, op) as f64;
    demand.op = Some(node.op.name());
    demand.vector_ops = ops_per_element * elements;
    (demand.lines, demand.chain) = (elements / line.max(1) as f64, links * line as f64);
    demand
}
