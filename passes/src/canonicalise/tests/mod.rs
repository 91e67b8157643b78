//! Every program here is checked against the interpreter, for the invariants, and for idempotence.

mod hoisting;
mod indices;
mod properties;
mod regions;
mod rules;
mod sketch;
mod windows;

use fusewright_graph::testing::random_arguments;
use fusewright_graph::{Graph, Id, Op, Role, Tensor, interpret};
use itertools::Itertools;

use super::{Hoisted, canonicalise, hoist};
use sketch::Sketch;

/// Asserts the canonical form of the value that `build` returns.
#[track_caller]
fn becomes(expected: &str, build: impl FnOnce(&Sketch) -> Id) {
    assert_eq!(formula(&checked(&Sketch::of(build), expected).0), expected);
}

/// The canonical form of a graph and its split, once both have been checked.
#[track_caller]
fn checked(graph: &Graph, context: &str) -> (Graph, Hoisted) {
    let canonical = canonicalise(graph).unwrap();
    assert!(canonicalise(&canonical).unwrap() == canonical, "{context}: a second run changes the graph");
    assert_eq!(signature(&canonical), signature(graph), "{context}");
    let Hoisted { load, run, made_of } = hoist(&canonical);
    [&canonical, &load, &run].into_iter().for_each(|graph| assert_invariants(graph, context));

    let mut arguments = random_arguments(graph, 0);
    let expected = values(graph, &arguments);
    assert_eq!(values(&canonical, &arguments), expected, "{context}");
    let weights_alone = graph.parameters().iter().zip(&arguments).map(|(parameter, argument)| match parameter.role {
        Role::Weight => argument.clone(),
        _ => Tensor::random(argument.ty().clone(), 1, 1.0),
    });
    arguments.extend(interpret(&load, &weights_alone.collect_vec()).unwrap());
    assert_eq!(values(&run, &arguments), expected, "{context}: once hoisted");
    (canonical, Hoisted { load, run, made_of })
}

/// The outputs, to be compared without tolerance but for the sign of zero.
fn values(graph: &Graph, arguments: &[Tensor]) -> Vec<Vec<f64>> {
    interpret(graph, arguments).unwrap().iter().map(Tensor::to_f64).collect()
}

fn signature(graph: &Graph) -> impl PartialEq + std::fmt::Debug {
    let parameters = graph.parameters().iter().map(|it| (&it.name, it.role, &graph[it.id].ty));
    (parameters.collect_vec(), graph.outputs().iter().map(|it| (&graph[it.value].ty, it.replaces)).collect_vec())
}

fn assert_invariants(graph: &Graph, context: &str) {
    let uses = graph.use_counts();
    for id in graph.ids().skip(graph.parameters().len()) {
        let node = &graph[id];
        let is_filled = |x: &Id| graph[*x].ty.elements() > 0;
        let holds = match &node.op {
            Op::Parameter(_) => false,
            Op::Constant(_) => true,
            _ if !node.operands.iter().chain([&id]).all(is_filled) => false,
            Op::Pad(padding) => padding.iter().all(|axis| axis.interior == 0 && axis.low >= 0 && axis.high >= 0),
            Op::ReduceWindow { windows, .. } => windows.iter().all(|window| window.padding.interior == 0),
            Op::Conv(conv) => conv.windows.iter().all(|window| window.padding.interior == 0),
            Op::Update(_) | Op::Scatter { .. } => {
                let table = node.operands[0];
                let readers = graph.ids().filter(|&user| !matches!(graph[user].op, Op::Result(_)));
                let readers = readers.filter(|&user| user != id && graph[user].operands.contains(&table));
                !graph.needed(readers, |_| false)[id.index()]
                    && !node.operands[1..].contains(&table)
                    && graph.outputs().iter().all(|output| output.value != table)
                    && graph.role(table) != Some(Role::Weight)
            }
            _ => true,
        };
        assert!(holds && uses[id.index()] > 0, "{context}: {node:?}");
        node.op.regions().into_iter().for_each(|region| assert_invariants(region, context));
    }
}

/// The outputs as expressions over the names of ops and parameters. A splat is its value.
fn formula(graph: &Graph) -> String {
    let mut terms: Vec<String> = Vec::new();
    for node in graph.ids().map(|id| &graph[id]) {
        let operands = node.operands.iter().map(|x| &terms[x.index()]).join(", ");
        let debug =
            format!("{:?}", node.op).to_lowercase().replace("map(", "").replace("unary(", "").replace("binary(", "");
        let name: String = debug.chars().take_while(char::is_ascii_alphanumeric).collect();
        terms.push(match &node.op {
            Op::Parameter(position) => graph.parameters()[*position].name.clone(),
            Op::Constant(tensor) if node.ty.rank() == 0 => tensor.to_f64()[0].to_string(),
            Op::Constant(tensor) => format!("{:?}", tensor.to_f64()),
            Op::Broadcast { .. } if operands.parse::<f64>().is_ok() => operands,
            _ => format!("{name}({operands})"),
        });
    }
    graph.outputs().iter().map(|output| &terms[output.value.index()]).join("; ")
}
