//! Ops of a graph as PyTorch calls, one statement an op. No call changes its operands.

mod ops;
mod scalar;

use std::collections::BTreeSet;

use fusewright_graph::{Graph, Id, Op};
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(super) use self::ops::expression;
use super::syntax::{Lines, Unprintable, tuple};
use crate::EmitError;
use crate::walk::reached;

/// A function from the device and the values `reads` to a tuple of the values `writes`.
pub(super) fn function(name: &str, graph: &Graph, reads: &[Id], writes: &[Id]) -> Result<String, EmitError> {
    let mut lines = Lines::default();
    let parameters = std::iter::once("device".to_owned()).chain(reads.iter().map(|&id| variable(id))).join(", ");
    lines.open(format!("def {name}({parameters}):"));
    statements(&mut lines, graph, reads, writes)?;
    Ok(lines.into_text())
}

fn statements(lines: &mut Lines, graph: &Graph, reads: &[Id], writes: &[Id]) -> Result<(), EmitError> {
    let ids = between(graph, reads, writes);
    let last_uses: FxHashMap<Id, Id> =
        ids.iter().flat_map(|&id| graph[id].operands.iter().map(move |&operand| (operand, id))).collect();
    let kept: BTreeSet<Id> = writes.iter().copied().collect();
    for &id in &ids {
        let (node, name) = (&graph[id], variable(id));
        let operands = node.operands.iter().map(|&operand| variable(operand)).collect_vec();
        let regions = node.op.regions().into_iter().enumerate().map(|(position, region)| {
            let name = format!("{name}_region{position}");
            nested_function(lines, &name, region, &node.op).map(|()| name)
        });
        let regions: Vec<String> = regions.try_collect()?;
        let value = expression(graph, id, &operands, &regions).map_err(|why| why.at(graph, id))?;
        match node.op {
            Op::Result(position) => lines.push(format!("{name} = {}_results[{position}]", operands[0])),
            _ if node.op.is_variadic() => {
                lines.push(format!("{name}_results = {value}"));
                lines.push(format!("{name} = {name}_results[0]"));
            }
            _ => lines.push(format!("{name} = {value}")),
        }
        let dying = node.operands.iter().unique().filter(|operand| last_uses[operand] == id && !kept.contains(operand));
        let dying = dying.filter(|operand| ids.contains(operand)).map(|&operand| variable(operand)).join(", ");
        if !dying.is_empty() {
            lines.push(format!("del {dying}"));
        }
    }
    lines.push(format!("return {}", tuple(writes.iter().map(|&id| variable(id)))));
    Ok(())
}

fn nested_function(lines: &mut Lines, name: &str, region: &Graph, owner: &Op) -> Result<(), EmitError> {
    // A comparator or a combiner is written for scalars, and is called on whole tensors.
    let is_element_wise = |id: &Id| matches!(region[*id].op, Op::Parameter(_) | Op::Constant(_) | Op::Map(_));
    let is_for_scalars = matches!(owner, Op::Sort { .. } | Op::ReduceWith { .. });
    if let Some(id) = region.ids().find(|id| is_for_scalars && !is_element_wise(id)) {
        return Err(Unprintable(format!("only element-wise ops can be inside `{}`", owner.name())).at(region, id));
    }
    let reads = region.parameters().iter().map(|parameter| parameter.id).collect_vec();
    lines.open(format!("def {name}({}):", reads.iter().map(|&id| variable(id)).format(", ")));
    statements(lines, region, &reads, &region.outputs().iter().map(|output| output.value).collect_vec())?;
    lines.close();
    Ok(())
}

/// The nodes that compute `writes` from `reads`.
fn between(graph: &Graph, reads: &[Id], writes: &[Id]) -> BTreeSet<Id> {
    let given: BTreeSet<Id> = reads.iter().copied().collect();
    &reached(graph, writes.iter().copied(), |id| given.contains(&id)) - &given
}

fn variable(id: Id) -> String {
    format!("t{}", id.index())
}
