//! Finds every op that has no lowering, and where to cut the graph short of them all.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::ops::{Callee, Ops};
use super::proto::{Function, Node};
use super::{shell_word, walk};
use crate::{Diagnostic, Result};

/// The most nodes that are named for one op.
const NODES_SHOWN: usize = 3;

/// Refuses a graph's live nodes if any of them is, or holds, an unknown op.
pub fn check<'m>(ops: &Ops<'m>, nodes: &[&'m Node], inputs: &[&'m str], outputs: &[&'m str]) -> Result<()> {
    let unknown = unknown_nodes(ops, nodes);
    if unknown.is_empty() {
        return Ok(());
    }
    let mut by_op = IndexMap::<_, Vec<_>>::new();
    unknown.iter().for_each(|node| by_op.entry(node.op()).or_default().push(node.label()));
    let listed = by_op.keys().map(|op| format!("`{op}`")).join(", ");
    let subject = if by_op.len() == 1 { format!("op {listed} is") } else { format!("ops {listed} are") };
    let mut error = Diagnostic::new(format!("the {subject} not supported"));
    error.notes.extend(by_op.iter().map(|(op, labels)| places(op, labels)));
    let opaque = "add `--opaque` to cost each as a kernel that only moves its bytes";
    Err(match cut(ops, nodes, inputs, outputs).into_iter().join(",") {
        names if names.is_empty() => error.help(opaque),
        names => error.help(format!("{opaque}, or stop short of them with `--outputs {}`", shell_word(&names))),
    })
}

fn places(op: &str, labels: &[&str]) -> String {
    let shown = labels.iter().take(NODES_SHOWN).map(|label| format!("`{label}`")).join(", ");
    match labels.len() {
        1 => format!("{op} is the node {shown}"),
        2..=NODES_SHOWN => format!("{op} is the nodes {shown}"),
        count => format!("{op} is the nodes {shown} and {} more", count - NODES_SHOWN),
    }
}

/// Among these nodes, their subgraphs and the functions that they call.
fn unknown_nodes<'m>(ops: &Ops<'m>, nodes: &[&'m Node]) -> Vec<&'m Node> {
    let (mut unknown, mut called) = (Vec::new(), FxHashSet::<*const Function>::default());
    let mut pending = nodes.iter().copied().rev().collect_vec();
    while let Some(node) = pending.pop() {
        match ops.find(node) {
            None => unknown.push(node),
            Some(Callee::Function(function)) if called.insert(function) => pending.extend(function.nodes.iter().rev()),
            Some(_) => {}
        }
        for graph in node.subgraphs() {
            pending.extend(walk::live(&graph.nodes, &walk::names(&graph.outputs)).0.into_iter().rev());
        }
    }
    unknown
}

/// The last tensors that are computed from the inputs' values without an unknown op.
fn cut<'m>(ops: &Ops<'m>, nodes: &[&'m Node], inputs: &[&'m str], outputs: &[&'m str]) -> IndexSet<&'m str> {
    let (mut computed, mut lost, mut last) = (FxHashSet::default(), FxHashSet::default(), IndexSet::new());
    let inputs: FxHashSet<_> = inputs.iter().collect();
    for &node in nodes {
        let (reads, results) = (node.reads(), node.outputs.iter().map(String::as_str));
        if reads.iter().any(|name| lost.contains(name)) || !unknown_nodes(ops, &[node]).is_empty() {
            last.extend(reads.into_iter().filter(|name| computed.contains(name)));
            lost.extend(results);
        } else if node.op() != "Shape" && reads.iter().any(|name| computed.contains(name) || inputs.contains(name)) {
            computed.extend(results);
        }
    }
    last.extend(outputs.iter().filter(|name| computed.contains(*name)));
    last
}
