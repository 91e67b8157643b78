//! The names of a step's launches.

use fusewright_graph::{Graph, Id, Op};

use super::{Action, Step};

/// The names of those launches of a step that have been numbered.
pub(crate) fn kernel_names<'a>(graph: &Graph, step: &'a Step) -> impl Iterator<Item = String> + use<'a> {
    let own = [step.op()];
    let ops = if let Action::Kernel { ops, .. } = &step.action { &ops[..] } else { &own };
    let stem = stem(graph, ops);
    step.numbers.iter().take(step.action.launches()).map(move |number| format!("{stem}_{number}"))
}

/// The name of a kernel's main op. One with no ops changes a layout.
pub(crate) fn stem(graph: &Graph, ops: &[Id]) -> &'static str {
    let weight = |&&op: &&Id| match graph[op].op {
        Op::Dot(_) | Op::Conv(_) => 3,
        Op::Map(_) => 0,
        Op::Transpose(_) | Op::Slice(_) | Op::Pad(_) => 1,
        _ => 2,
    };
    ops.iter().max_by_key(weight).map_or("relayout", |&op| graph[op].op.name())
}
