//! Updates a table directly where a program takes one layer out of it, updates that, and writes it back.
//!
//! ```text
//! layer = update(cache[l], new, p)           next = update(cache, new, [l, p])
//! next  = update(cache, layer, l)      =>    layer = next[l]
//! ```
//!
//! That spares two copies of the layer. The layer must be whole along each of its axes that is longer than 1, and the
//! old table must have no reader that could need the new layer, since the whole table would then be copied.

use fusewright_graph::{BinaryOp, DType, Dims, Graph, Id, Op, Scalar, ScalarOp, Source, Tensor, TypeError};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::transcript::{Transcript, outputs};

/// Where a layer starts along one axis of its table, once clamped.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Fixed(usize),
    Computed(Id),
}

/// An update of a layer, with the ops around it.
struct WriteBack {
    read: Id,
    write: Id,
    /// By axis of the table.
    starts: Vec<Start>,
    /// By axis of the layer as it is updated, the table's. An axis of extent 1 has none.
    axes: Vec<Option<usize>>,
}

/// The graph with each such layer updated in its table, if it has any. The result is not canonical.
pub(super) fn update_tables_directly(graph: &Graph) -> Option<Graph> {
    graph.ids().find(|&id| graph[id].op.writes_in_place())?;
    let live = graph.needed(outputs(graph), |_| false);
    let live = || graph.ids().filter(|id| live[id.index()]);
    let mut users: FxHashMap<Id, Vec<Option<Id>>> = FxHashMap::default();
    let uses = live().flat_map(|id| graph[id].operands.iter().map(move |&operand| (operand, Some(id))));
    uses.chain(outputs(graph).map(|id| (id, None))).for_each(|(id, user)| users.entry(id).or_default().push(user));

    // Of two that nest, the outer waits for the next round.
    let (mut found, mut writes) = (FxHashMap::default(), FxHashMap::default());
    for (update, back) in live().filter_map(|write| WriteBack::ending_at(graph, write, &users)) {
        if !writes.contains_key(&update) && !found.contains_key(&update) {
            writes.insert(back.write, update);
            found.insert(update, back);
        }
    }
    if found.is_empty() {
        return None;
    }
    let mut transcript = Transcript::new(graph);
    for id in live() {
        match found.get(&id) {
            Some(back) => back.rewrite(&mut transcript, graph, id),
            None => transcript.copy(id),
        }
        .ok()?;
    }
    Some(transcript.with_outputs())
}

impl WriteBack {
    /// The layer's own update, and the rest. A user that is `None` is an output.
    fn ending_at(graph: &Graph, write: Id, users: &FxHashMap<Id, Vec<Option<Id>>>) -> Option<(Id, Self)> {
        let unreshaped = |id: Id| if matches!(graph[id].op, Op::Reshape(_)) { graph[id].operands[0] } else { id };
        let (&[table, block, ..], true) = (&graph[write].operands[..], graph[write].op.writes_in_place()) else {
            return None;
        };
        let update = Some(unreshaped(block)).filter(|&it| graph[it].op.writes_in_place())?;
        let (layer, starts) = (graph[update].operands[0], layer_starts(graph, write)?);
        let read = unreshaped(layer);
        let is_same = graph[read].operands.first() == Some(&table)
            && matches!(graph[read].op, Op::Slice(_) | Op::Gather { .. })
            && graph[read].ty == graph[block].ty
            && layer_starts(graph, read).as_ref() == Some(&starts);
        let is_apart = users[&table].iter().all(|&user| user == Some(write) || user.is_some_and(|user| user < update));

        let (own, taken) = (&graph[layer].ty.shape, &graph[block].ty.shape);
        let mut long_axes = taken.iter().positions(|&extent| extent > 1);
        let axes = own.iter().map(|&extent| if extent > 1 { long_axes.next() } else { None }).collect_vec();
        let keeps_axes = own.iter().filter(|&&extent| extent > 1).eq(taken.iter().filter(|&&extent| extent > 1));
        // A scatter drops a block whose start is not 0 along an axis of extent 1, so it needs that axis.
        let keeps_starts = match &graph[update].op {
            Op::Scatter { axes: indexed, .. } => indexed.iter().all(|&axis| axes[axis].is_some()),
            _ => true,
        };
        (is_same && is_apart && keeps_axes && keeps_starts).then_some((update, Self { read, write, starts, axes }))
    }

    fn rewrite(&self, transcript: &mut Transcript, graph: &Graph, update: Id) -> Result<(), TypeError> {
        let (node, table) = (&graph[update], &graph[self.write].ty.shape);
        let [own, read] = [update, self.read].map(|id| graph[id].operands.iter().map(|&x| transcript.counterpart(x)));
        let (own, mut read) = (own.collect_vec(), read.collect_vec());
        let computed = |start: &Start| match *start {
            Start::Computed(id) => Start::Computed(transcript.counterpart(id)),
            fixed => fixed,
        };
        let layer_starts = self.starts.iter().map(computed).collect_vec();
        let mut new = Adder { graph: &mut transcript.graph, source: graph.source(update) };

        let (Op::Update(indexed) | Op::Scatter { axes: indexed, .. }) = &node.op else {
            unreachable!("it is an update")
        };
        let block = &graph[node.operands[1]].ty.shape;
        let (positions, sizes) = block.split_at(block.len() - self.axes.len());
        let (mut extents, mut starts) = (vec![1; table.len()], vec![None; table.len()]);
        self.axes.iter().zip(sizes).for_each(|(axis, &size)| axis.iter().for_each(|&axis| extents[axis] = size));
        for (&axis, &start) in indexed.iter().zip(&own[2..]) {
            self.axes[axis].iter().for_each(|&axis| starts[axis] = Some(start));
        }
        for (axis, &start) in layer_starts.iter().enumerate().filter(|(_, start)| **start != Start::Fixed(0)) {
            let start = new.clamped(start, table[axis] - 1)?;
            starts[axis] = Some(new.push(Op::Broadcast { shape: positions.into(), axes: Dims::new() }, &[start])?);
        }
        let axes = starts.iter().positions(Option::is_some).collect();
        let op =
            if let Op::Scatter { reducer, .. } = node.op { Op::Scatter { axes, reducer } } else { Op::Update(axes) };
        let block = new.push(Op::Reshape([positions, &extents].concat().into()), &own[1..2])?;
        read[0] = new.push(op, &[read[0], block].into_iter().chain(starts.into_iter().flatten()).collect_vec())?;
        let layer = new.push(graph[self.read].op.clone(), &read)?;
        let layer = new.push(Op::Reshape(node.ty.shape.clone()), &[layer])?;
        transcript.bind(self.write, read[0]);
        transcript.bind(update, layer);
        Ok(())
    }
}

/// Where the one block starts that an op reads or replaces, if that block is a layer and the op clamps its starts.
fn layer_starts(graph: &Graph, id: Id) -> Option<Vec<Start>> {
    let node = &graph[id];
    let table = &graph[node.operands[0]].ty.shape;
    let (block, mut starts) =
        (if node.op.writes_in_place() { node.operands[1] } else { id }, vec![Start::Fixed(0); table.len()]);
    let sizes = &graph[block].ty.shape;
    let is_layer = sizes.len() == table.len() && sizes.iter().zip(table).all(|(&size, &all)| size == 1 || size == all);
    let (axes, given) = match &node.op {
        _ if !is_layer => return None,
        Op::Slice(ranges) => return Some(ranges.iter().map(|range| Start::Fixed(range.start)).collect()),
        Op::Gather { axes, .. } => (axes, &node.operands[1..]),
        Op::Update(axes) | Op::Scatter { axes, reducer: None } => (axes, &node.operands[2..]),
        _ => return None,
    };
    let clamps = !matches!(node.op, Op::Scatter { .. });
    for (&axis, &start) in axes.iter().zip(given) {
        let last = (table[axis] - sizes[axis]) as i64;
        starts[axis] = match &graph[start].op {
            Op::Constant(tensor) => {
                let at = tensor.element(0).to_position(tensor.ty().dtype);
                (clamps || (0..=last).contains(&at)).then_some(Start::Fixed(at.clamp(0, last) as usize))?
            }
            _ if !clamps || graph[start].ty.dtype.bits() < 32 || last > i32::MAX.into() => return None,
            _ if last == 0 => Start::Fixed(0),
            _ => Start::Computed(start),
        };
    }
    Some(starts)
}

/// Adds nodes that come from one place.
struct Adder<'a> {
    graph: &'a mut Graph,
    source: &'a Source,
}

impl Adder<'_> {
    fn push(&mut self, op: Op, operands: &[Id]) -> Result<Id, TypeError> {
        self.graph.push(op, operands, self.source.clone())
    }

    fn integer(&mut self, value: usize, dtype: DType) -> Result<Id, TypeError> {
        self.push(Op::Constant(Tensor::scalar(dtype, Scalar::from_i64(value as i64, dtype))), &[])
    }

    /// A start as a scalar from 0 to `last`, which a scatter therefore takes as the layer's read did.
    fn clamped(&mut self, start: Start, last: usize) -> Result<Id, TypeError> {
        match start {
            Start::Fixed(at) => self.integer(at, if i32::try_from(at).is_ok() { DType::I32 } else { DType::I64 }),
            Start::Computed(id) => {
                [(BinaryOp::Max, 0), (BinaryOp::Min, last)].into_iter().try_fold(id, |id, (op, end)| {
                    let end = self.integer(end, self.graph[id].ty.dtype)?;
                    self.push(Op::Map(ScalarOp::Binary(op)), &[id, end])
                })
            }
        }
    }
}
