//! The names of a step's launches.

use fusewright_graph::{Graph, Id, Op};

use super::Step;

/// What a kernel that only changes a layout is called.
pub(crate) const RELAYOUT: &str = "relayout";

/// The names of those launches of a step that have been numbered.
pub(crate) fn kernel_names<'a>(graph: &Graph, step: &'a Step) -> impl Iterator<Item = String> + use<'a> {
    let stem = stem(graph, step);
    step.numbers.iter().take(step.action.launches()).map(move |number| format!("{stem}_{number}"))
}

/// The name of a step's main op.
pub(crate) fn stem(graph: &Graph, step: &Step) -> &'static str {
    let weight = |&&op: &&Id| match graph[op].op {
        Op::Dot(_) | Op::Conv(_) => 3,
        Op::Map(_) => 0,
        Op::Transpose(_) | Op::Slice(_) | Op::Pad(_) => 1,
        _ => 2,
    };
    step.ops().iter().max_by_key(weight).map_or(RELAYOUT, |&op| graph[op].op.name())
}
