//! A GPU's schedule as a Python module: a Triton kernel for each launch, and the code that launches them.
//!
//! | Module | Prints |
//! |---|---|
//! | [`kernel`] | One launch, step by step from its nest |
//! | [`pytorch`] | Ops of a graph as PyTorch calls: the work at load, and what has no kernel |
//! | [`launcher`] | A program's steps, with its loops and conditionals |
//! | [`library`] | The few Python functions that those call |

mod filters;
mod frame;
mod kernel;
mod launcher;
mod library;
mod pytorch;
mod syntax;

use fusewright_graph::{Graph, Role};
use fusewright_kernel::{Architecture, Codegen};
use fusewright_schedule::Module;
use itertools::Itertools;

use self::launcher::Launcher;
use self::syntax::{Lines, quoted, torch_type, tuple};
use crate::{EmitError, Emitted};

const HEADER: &str = r#""""Triton kernels and their launcher, emitted by Fusewright.

    run = prepare(*weights)     # does the work at load
    results = run(*inputs)      # a tuple of tensors
    results = main(*arguments)  # both at once

PARAMETERS lists the arguments in order. With TRITON_INTERPRET=1 it all runs on the CPU.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice"#;

const MAIN: &str = r#"def main(*arguments, device=None):
    _check_count(arguments, PARAMETERS, "arguments")
    weights = [x for x, (_, role, _, _) in zip(arguments, PARAMETERS) if role == "weight"]
    inputs = [x for x, (_, role, _, _) in zip(arguments, PARAMETERS) if role != "weight"]
    return prepare(*weights, device=_device(device, arguments))(*inputs)"#;

/// A Python module that runs a schedule, which must have been searched for [`Codegen::Blocks`].
pub fn triton(module: &Module) -> Result<Emitted, EmitError> {
    if module.request.codegen != Codegen::Blocks {
        let reason = "its limits were not part of the search; compile for a GPU with `Options::for_backend`";
        return Err(EmitError { what: "Triton".to_owned(), reason: reason.to_owned() });
    }
    let mut launcher = Launcher::new(module);
    let (parameters, prepare) = (parameters(&module.load_graph)?, prepare(module, &mut launcher)?);
    let mut own = launcher.definitions;
    own.extend([prepare, MAIN.to_owned()]);
    let used = library::used_by(&own);
    let architecture = match module.architecture {
        Architecture::Unknown => "ARCHITECTURE = None".to_owned(),
        known => format!("ARCHITECTURE = \"{known}\""),
    };
    let parts = [HEADER, &architecture, &parameters].into_iter().chain(used).chain(own.iter().map(String::as_str));
    Ok(Emitted {
        text: parts.map(str::trim_end).join("\n\n\n") + "\n",
        warnings: launcher.warnings.into_iter().collect(),
        ..Emitted::default()
    })
}

/// The only place where the user's names appear.
fn parameters(graph: &Graph) -> Result<String, EmitError> {
    let mut lines = Lines::default();
    lines.open("PARAMETERS = [");
    for parameter in graph.parameters() {
        let (name, ty) = (quoted(&parameter.name), &graph[parameter.id].ty);
        let dtype = torch_type(ty.dtype).map_err(|why| why.at(graph, parameter.id))?;
        lines.push(format!("({name}, \"{}\", {dtype}, {}),", parameter.role, tuple(&ty.shape)));
    }
    lines.close();
    lines.push("]");
    Ok(lines.into_text())
}

fn prepare<'a>(module: &'a Module, launcher: &mut Launcher<'a>) -> Result<String, EmitError> {
    let load = &*module.load_graph;
    let is_weight = |position: usize| load.parameters()[position].role == Role::Weight;
    let name = |position: usize| format!("{}{position}", if is_weight(position) { 'w' } else { 'x' });
    let (weights, inputs): (Vec<_>, Vec<_>) = (0..load.parameters().len()).partition(|&position| is_weight(position));
    let names = |positions: &[usize]| positions.iter().map(|&position| name(position)).collect_vec();
    let hoisted = (0..load.outputs().len()).map(|position| format!("h{position}")).collect_vec();

    let mut lines = Lines::default();
    lines.open("def prepare(*weights, device=None):");
    lines.push("device = _device(device, weights)");
    lines.open("with _own_settings(device):");
    lines.push(format!("{} = _checked(weights, \"weights\", device)", tuple(names(&weights))));
    if !hoisted.is_empty() {
        let reads = weights.iter().map(|&position| load.parameters()[position].id).collect_vec();
        let writes = load.outputs().iter().map(|output| output.value).collect_vec();
        launcher.definitions.push(pytorch::function("_at_load", load, &reads, &writes)?);
        let arguments = std::iter::once("device".to_owned()).chain(names(&weights)).join(", ");
        lines.push(format!("{} = (x.contiguous() for x in _at_load({arguments}))", tuple(&hoisted)));
    }
    let arguments = (0..load.parameters().len()).map(name).chain(hoisted.iter().cloned()).collect_vec();
    let steps = launcher.run(&arguments)?;
    lines.append(&launcher.preamble);
    lines.close();
    lines.push("");
    lines.open(format!("def steps({}):", names(&inputs).join(", ")));
    lines.append(&steps);
    lines.close();
    lines.push("");
    let held = tuple(names(&weights).into_iter().chain(hoisted).chain(launcher.constants()));
    let successors = inputs.iter().enumerate().filter_map(|(input, &position)| {
        module.run.graph.replacement(position).map(|result| format!("{input}: {result}"))
    });
    lines.push(format!("return _runner(steps, device, {held}, {{{}}})", successors.format(", ")));
    Ok(lines.into_text())
}
