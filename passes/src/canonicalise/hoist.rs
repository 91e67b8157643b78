//! Moves work on weights to load time, so long as its result is no dearer to read than the weights were.
//!
//! Only the value that a run reads is judged, not the steps towards it. `w * broadcast(scale)` is hoisted though the
//! broadcast alone would not be, and `w as f32` stays in the run unless it is narrowed again.

use fusewright_graph::{Graph, Id, Op, Role, TensorType};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::in_place::fixed_at_load;
use super::transcript::{Transcript, outputs};

/// How many times larger padding may make a weight: enough for the zero taps that make a 1x1 filter a 3x3 one.
pub(crate) const PADDING_GROWTH: u64 = 9;

/// The most tensors that one value's [`Origin`] tells apart, which keeps the pass linear.
const TRACKED_TENSORS: usize = 16;

/// A program, split by when its work is done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hoisted {
    /// Done once. It has the program's parameters but reads only weights, and has an output for each hoisted value.
    pub load: Graph,
    /// Done for each run. It has the program's parameters, then a weight for each output of `load`.
    pub run: Graph,
    /// For each output of `load`, the position of the largest weight that it is made of.
    pub made_of: Vec<usize>,
}

/// Splits a canonical graph. Both parts keep the invariants of [`canonicalise`](super::canonicalise()).
pub(crate) fn hoist(graph: &Graph) -> Hoisted {
    hoist_following(graph, &mut [])
}

/// As [`hoist`]. Each `followed` id becomes that of the same value in a run, or none if no run has it.
pub(crate) fn hoist_following(graph: &Graph, followed: &mut [Option<Id>]) -> Hoisted {
    let origins = origins(graph);
    let weight_if_hoistable = |id: Id| {
        let origin = origins[id.index()].as_ref()?;
        origin.weight.filter(|_| origin.compact && !matches!(graph[id].op, Op::Parameter(_) | Op::Broadcast { .. }))
    };
    let in_run = graph.needed(outputs(graph), |id| weight_if_hoistable(id).is_some());
    let read = graph.ids().filter(|id| in_run[id.index()]);
    let hoisted = read.filter_map(|id| Some((id, weight_if_hoistable(id)?))).collect_vec();
    let in_load = graph.needed(hoisted.iter().map(|&(id, _)| id), |_| false);

    let (mut load, mut run) = (Transcript::new(graph), Transcript::new(graph));
    copy_all(&mut load, graph, &in_load);
    for (ordinal, &(id, weight)) in hoisted.iter().enumerate() {
        load.graph.output(load.counterpart(id));
        let name = format!("{}.hoisted.{ordinal}", graph.parameters()[weight].name);
        let parameter = run.graph.parameter(&name, Role::Weight, graph[id].ty.clone(), graph.source(id).clone());
        run.bind(id, parameter.expect("it takes a node's place"));
    }
    copy_all(&mut run, graph, &in_run);
    run.follow(followed);
    Hoisted {
        load: load.graph,
        run: run.with_outputs(),
        made_of: hoisted.into_iter().map(|(_, weight)| weight).collect(),
    }
}

/// When a value is first known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Known {
    /// It is made of literals.
    Always,
    AtLoad,
    AtRun,
}

/// What load time can do for a value.
#[derive(Clone, Copy)]
pub(crate) struct LoadTime {
    pub known: Known,
    /// Whether it is a weight, or would be hoisted as one.
    pub compact: bool,
}

/// For each node, what [`hoist`] would make of it.
pub(crate) fn load_times(graph: &Graph) -> Vec<LoadTime> {
    let time = |origin| match origin {
        None => LoadTime { known: Known::AtRun, compact: false },
        Some(Origin { weight: None, .. }) => LoadTime { known: Known::Always, compact: false },
        Some(Origin { compact, .. }) => LoadTime { known: Known::AtLoad, compact },
    };
    origins(graph).into_iter().map(time).collect()
}

/// What a value that is fixed at load is made of.
#[derive(Clone)]
struct Origin {
    /// The stored tensors that it is computed from, each once, with their bytes.
    tensors: SmallVec<[(Id, u64); 2]>,
    /// The fewest bytes that a run could read to get it.
    bytes: u64,
    /// Whether reading the value itself is as cheap as that.
    compact: bool,
    /// The position of the largest weight that it depends on.
    weight: Option<usize>,
}

fn origins(graph: &Graph) -> Vec<Option<Origin>> {
    let fixed = fixed_at_load(graph);
    let mut origins: Vec<Option<Origin>> = Vec::with_capacity(graph.len());
    for id in graph.ids() {
        let operands = graph[id].operands.iter().unique().filter_map(|x| origins[x.index()].as_ref());
        origins.push(fixed[id.index()].then(|| origin(graph, id, &operands.collect_vec())));
    }
    origins
}

fn origin(graph: &Graph, id: Id, operands: &[&Origin]) -> Origin {
    let own = total(graph.result_types(id).iter().map(TensorType::bytes));
    let size = |&position: &usize| graph[graph.parameters()[position].id].ty.bytes();
    let weight = operands.iter().filter_map(|operand| operand.weight).max_by_key(size);
    let stored = |weight| Origin { tensors: smallvec![(id, own)], bytes: own, compact: true, weight };
    match graph[id].op {
        Op::Parameter(position) => stored(Some(position)),
        Op::Constant(_) => stored(None),
        // The results of one op are hoisted together or not at all.
        Op::Result(_) => Origin { bytes: operands[0].bytes.min(own), ..operands[0].clone() },
        Op::Pad(_) if operands[0].compact && own <= PADDING_GROWTH * operands[0].bytes => stored(weight),
        _ => {
            let tensors: SmallVec<_> = operands.iter().flat_map(|it| it.tensors.iter().copied()).unique().collect();
            // The first sum counts a tensor again for each path to it, and the second counts what a slice left out.
            let through_operands = total(operands.iter().map(|operand| operand.bytes));
            let bytes = own.min(through_operands).min(total(tensors.iter().map(|&(_, bytes)| bytes)));
            let tensors = if tensors.len() > TRACKED_TENSORS { smallvec![(id, bytes)] } else { tensors };
            Origin { tensors, bytes, compact: bytes == own, weight }
        }
    }
}

fn total(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

fn copy_all(transcript: &mut Transcript, graph: &Graph, chosen: &[bool]) {
    for id in graph.ids().filter(|id| chosen[id.index()]) {
        transcript.copy(id).expect("a part of a graph is within its limits");
    }
}
