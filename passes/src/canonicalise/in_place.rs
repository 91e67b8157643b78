//! Makes it safe for every `Update` and `Scatter` to overwrite its table, by copying the table where it is not.

use fusewright_graph::{Graph, Id, Op, Role, TypeError};

use super::transcript::{Transcript, outputs};
use super::{Scope, TooLarge};

/// Drops dead nodes, since they are no reason to copy, and inserts the copies.
pub(super) fn sweep_and_protect_tables(graph: &Graph, scope: Scope) -> Result<Graph, TooLarge> {
    let live = graph.needed(outputs(graph), |_| false);
    let live = || graph.ids().filter(|id| live[id.index()]);
    let mut uses = vec![0_usize; graph.len()];
    // Naming an op's further result does not read its first.
    let readers = live().filter(|&id| !matches!(graph[id].op, Op::Result(_)));
    readers.flat_map(|id| graph[id].operands.iter().copied()).chain(outputs(graph)).for_each(|x| uses[x.index()] += 1);

    let fixed = fixed_at_load(graph);
    let may_overwrite = |table: Id| uses[table.index()] == 1 && is_own_buffer(graph, table, scope, &fixed);
    let mut transcript = Transcript::new(graph);
    for id in live() {
        let copied = if graph[id].op.writes_in_place() && !may_overwrite(graph[id].operands[0]) {
            write_into_copy(&mut transcript, graph, id)
        } else {
            transcript.copy(id)
        };
        copied.map_err(|cause| TooLarge { cause, place: graph.source(id).clone() })?;
    }
    Ok(transcript.with_outputs())
}

/// For each node, whether it depends on weights and constants alone. A copy never counts, as each run needs its own,
/// and nor does an opaque op, which may be random, or one that involves other devices.
pub(super) fn fixed_at_load(graph: &Graph) -> Vec<bool> {
    let mut fixed = Vec::with_capacity(graph.len());
    for id in graph.ids() {
        fixed.push(match graph.role(id) {
            Some(role) => role == Role::Weight,
            None => {
                let op = &graph[id].op;
                !matches!(op, Op::Copy | Op::Opaque(_))
                    && op.devices().is_none()
                    && graph[id].operands.iter().all(|x| fixed[x.index()])
            }
        });
    }
    fixed
}

/// Whether a value lies in a buffer that no other value shares and no later run needs.
fn is_own_buffer(graph: &Graph, id: Id, scope: Scope, fixed: &[bool]) -> bool {
    match (&graph[id].op, scope) {
        (&Op::Parameter(position), Scope::Program) => graph.replacement(position).is_some(),
        (Op::Parameter(_), _) => scope == Scope::LoopBody,
        (Op::Reshape(_) | Op::Broadcast { .. } | Op::Barrier | Op::Device(_), _) => false,
        _ => !fixed[id.index()],
    }
}

fn write_into_copy(transcript: &mut Transcript, graph: &Graph, write: Id) -> Result<(), TypeError> {
    let (node, source) = (&graph[write], graph.source(write));
    let mut operands: Vec<Id> = node.operands.iter().map(|&x| transcript.counterpart(x)).collect();
    operands[0] = transcript.graph.push(Op::Copy, &operands[..1], source.clone())?;
    let written = transcript.graph.push(node.op.clone(), &operands, source.clone())?;
    transcript.bind(write, written);
    Ok(())
}
