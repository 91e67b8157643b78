//! Applies a rewrite to a graph and to the graphs inside its ops.

use std::sync::Arc;

use fusewright_graph::{Graph, Id, Op, Region, TypeError};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::canonicalise::Transcript;
use crate::{CompileError, TooLarge};

/// A graph that may be better, if there is one. What it replaces may be left in it, dead.
pub(super) type Rewritten = Result<Option<Graph>, CompileError>;

/// Rewrites a graph, and those of its loops and branches. Each is told whether its work on weights will be hoisted.
pub(super) fn everywhere(graph: &Graph, hoists: bool, rewrite: &mut dyn FnMut(&Graph, bool) -> Rewritten) -> Rewritten {
    let outer = rewrite(graph, hoists)?;
    let (graph, mut controls) = (outer.as_ref().unwrap_or(graph), FxHashMap::default());
    for id in graph.ids() {
        let mut changed = false;
        let mut inside = |region: &Region| -> Result<Region, CompileError> {
            let rewritten = everywhere(region, false, rewrite)?;
            changed |= rewritten.is_some();
            Ok(rewritten.map_or_else(|| region.clone(), Arc::new))
        };
        let op = match &graph[id].op {
            Op::Loop { condition, body, trips } => {
                Op::Loop { condition: inside(condition)?, body: inside(body)?, trips: *trips }
            }
            Op::Conditional(branches) => Op::Conditional(branches.iter().map(inside).try_collect()?),
            _ => continue,
        };
        controls.extend(changed.then_some((id, op)));
    }
    if controls.is_empty() {
        return Ok(outer);
    }
    Ok(Some(transcribe(graph, &mut [], |transcript, id| Some(transcript.copy_as(id, controls.remove(&id)?)))?))
}

/// A copy of a graph, but for the nodes that `replace` writes itself. The `followed` ids move to it.
pub(super) fn transcribe(
    graph: &Graph,
    followed: &mut [Option<Id>],
    mut replace: impl FnMut(&mut Transcript, Id) -> Option<Result<(), TypeError>>,
) -> Result<Graph, TooLarge> {
    let mut transcript = Transcript::new(graph);
    for id in graph.ids() {
        let copied = replace(&mut transcript, id).unwrap_or_else(|| transcript.copy(id));
        copied.map_err(|cause| TooLarge { cause, place: graph.source(id).clone() })?;
    }
    transcript.follow(followed);
    Ok(transcript.with_outputs())
}
