//! Copies a part of the flat graph into a graph of its own: the whole program, or a region of an op.

use fusewright_graph::{Graph, Id, Op, Region, Role};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;

/// What `outputs` are computed from, in order: the parameters, and the nodes before `start` other than constants.
pub fn captures(flat: &Graph, start: usize, outputs: &[Id]) -> Vec<Id> {
    let is_outside = |id: Id| match flat[id].op {
        Op::Parameter(_) => true,
        Op::Constant(_) => false,
        _ => id.index() < start,
    };
    reached(flat, outputs, is_outside).into_iter().filter(|&id| is_outside(id)).collect()
}

/// The program that computes `outputs` from some of the flat graph's parameters. It has no unused node.
pub fn program(flat: &Graph, parameters: &[Id], outputs: &[Id]) -> Result<Graph> {
    outline(flat, parameters, outputs, |_, id| {
        let Op::Parameter(own) = flat[id].op else { unreachable!("a program captures only parameters") };
        (flat.parameters()[own].name.clone(), flat.parameters()[own].role)
    })
}

/// The region that computes `outputs` from `parameters`, among which are their [`captures`].
pub fn region(flat: &Graph, parameters: &[Id], outputs: &[Id]) -> Result<Region> {
    outline(flat, parameters, outputs, |position, _| (format!("arg{position}"), Role::Input)).map(Region::new)
}

fn outline(
    flat: &Graph,
    parameters: &[Id],
    outputs: &[Id],
    declare: impl Fn(usize, Id) -> (String, Role),
) -> Result<Graph> {
    let (mut graph, mut copies) = (Graph::default(), FxHashMap::default());
    for (position, &id) in parameters.iter().enumerate() {
        let (name, role) = declare(position, id);
        copies.insert(id, graph.parameter(&name, role, flat[id].ty.clone(), flat.source(id).clone())?);
    }
    for id in reached(flat, outputs, |id| copies.contains_key(&id)) {
        if !copies.contains_key(&id) {
            let operands: Vec<_> = flat[id].operands.iter().map(|operand| copies[operand]).collect();
            copies.insert(id, graph.push(flat[id].op.clone(), &operands, flat.source(id).clone())?);
        }
    }
    outputs.iter().for_each(|output| graph.output(copies[output]));
    Ok(graph)
}

/// The nodes on the way back from `outputs`, in order.
fn reached(flat: &Graph, outputs: &[Id], is_end: impl Fn(Id) -> bool) -> Vec<Id> {
    let (mut seen, mut pending) = (FxHashSet::default(), outputs.to_vec());
    while let Some(id) = pending.pop() {
        if seen.insert(id) && !is_end(id) {
            pending.extend(&flat[id].operands);
        }
    }
    let mut ids = Vec::from_iter(seen);
    ids.sort_unstable();
    ids
}
