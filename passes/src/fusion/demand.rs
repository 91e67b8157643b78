//! The least work of a step, read off the graph without building a body.

use fusewright_graph::{Id, Op};
use fusewright_kernel::routine::{Network, Scan};
use fusewright_kernel::{Codegen, Demand};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::dataflow::Dataflow;
use super::group::Group;

/// By axis, the fraction of a value's positions that a kernel needs.
type Needed = SmallVec<[f64; 6]>;

/// A group's demand: each op's arithmetic once, and what it touches of each buffer once. The flag says whether it needs
/// only a slice of some product.
pub(super) fn of_group(flow: &Dataflow, group: &Group) -> (Demand, bool) {
    let (graph, mut demand, mut is_narrowed) = (flow.graph, Demand::default(), false);
    let needed = needed(flow, group);
    let share = |id: Id| needed.get(&id).map_or(1.0, |needed| needed.iter().product());
    let bytes = |id: Id| flow.bytes(id);
    demand.bytes = bytes_read(flow, group, share);
    for &root in group.roots() {
        demand.bytes += bytes(if graph[root].op.writes_in_place() { graph[root].operands[1] } else { root });
    }

    for &op in group.ops() {
        let (node, elements) = (&graph[op], |id: Id| graph[id].ty.elements() as f64);
        let mut product = |precision| {
            demand.macs += graph.product_macs(op) as f64 * share(op);
            is_narrowed |= share(op) < 1.0;
            demand.product = Some((flow.storage.usual(graph[node.operands[0]].ty.dtype), precision));
            0.0
        };
        demand.vector_ops += share(op)
            * match &node.op {
                Op::Dot(dot) => product(dot.precision),
                Op::Conv(conv) => product(conv.precision),
                Op::Map(_) if !flow.is_free(op) => elements(op),
                Op::Reduce { .. } => elements(node.operands[0]),
                Op::ReduceWindow { windows, .. } => {
                    elements(op) * windows.iter().map(|it| it.size as f64).product::<f64>()
                }
                _ => 0.0,
            };
    }
    (demand, is_narrowed)
}

/// What is needed of the ops and the inputs, if the group slices anything that it computes. A body computes only that.
fn needed(flow: &Dataflow, group: &Group) -> FxHashMap<Id, Needed> {
    let (graph, mut needed) = (flow.graph, FxHashMap::<Id, Needed>::default());
    let is_inner_slice =
        |&op: &Id| matches!(graph[op].op, Op::Slice(_)) && group.ops().contains(&graph[op].operands[0]);
    if group.products == 0 || !group.ops().iter().any(is_inner_slice) {
        return needed;
    }
    let whole = |id: Id| -> Needed { smallvec![1.0; graph[id].ty.rank()] };
    needed.extend(group.roots().iter().map(|&root| (root, whole(root))));
    for &op in group.ops().iter().rev() {
        let (node, own) = (&graph[op], needed.get(&op).cloned().unwrap_or_else(|| whole(op)));
        let types = node.operands.iter().map(|&x| &graph[x].ty).collect::<SmallVec<[_; 3]>>();
        let mut operands = node.operands.iter().map(|&x| whole(x)).collect::<SmallVec<[_; 3]>>();
        let is_slice = matches!(node.op, Op::Slice(_));
        for (axis, fraction) in own.into_iter().enumerate() {
            if is_slice {
                operands[0][axis] = fraction * node.ty.shape[axis] as f64 / types[0].shape[axis] as f64;
            } else if fraction < 1.0 {
                let sources = node.op.axis_sources(&types, axis).unwrap_or_default();
                operands
                    .iter_mut()
                    .zip(sources)
                    .for_each(|(of, source)| source.into_iter().for_each(|it| of[it] = fraction));
            }
        }
        // Two slices take different parts. Any other two readers are likely to need the same one.
        for (&operand, fractions) in node.operands.iter().zip(operands) {
            let known = needed.entry(operand).or_insert_with(|| smallvec![0.0; fractions.len()]);
            for (known, new) in known.iter_mut().zip(fractions) {
                *known = if is_slice { (*known + new).min(1.0) } else { known.max(new) };
            }
        }
    }
    needed
}

/// What the ops touch of each input, directly or through a reshape, but never more than all of it.
fn bytes_read(flow: &Dataflow, group: &Group, share: impl Fn(Id) -> f64) -> f64 {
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
    inputs
        .iter()
        .zip(touched)
        .fold(0.0, |total, (&input, (bytes, _))| total + bytes.min(share(input) * flow.bytes(input)))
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
