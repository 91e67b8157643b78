//! A GPU's schedule as a Python module: a Triton kernel for each launch, and the code that launches them.
//!
//! | Module | Prints |
//! |---|---|
//! | [`kernel`] | One launch, step by step from its nest |
//! | [`routine`] | A sort or a scan |
//! | [`nibbles`] | Operations on the 4-bit types |
//! | [`pytorch`] | Ops of a graph as PyTorch calls: the work at load, and what has no kernel |
//! | [`launcher`] | A program's steps, with its loops and conditionals |
//! | [`memory`] | The tensor behind each place: an argument, a result, or a view of the arena |
//! | [`mod@prepare`] | The function that does the work at load, and holds the steps |
//! | [`library`] | The few Python functions that those call |

mod filters;
mod kernel;
mod launcher;
mod library;
mod memory;
mod nibbles;
mod prepare;
mod pytorch;
mod routine;
mod syntax;

use fusewright_graph::Graph;
use fusewright_kernel::{Architecture, Codegen};
use fusewright_schedule::Module;
use itertools::Itertools;

use self::launcher::Launcher;
use self::prepare::prepare;
use self::syntax::{Lines, quoted, torch_type, tuple};
use crate::{EmitError, Emitted};

const DOCSTRING: &str = r#""""Triton kernels and their launcher, emitted by Fusewright.

    run = prepare(*weights)     # does the work at load
    results = run(*inputs)      # a tuple of tensors
    results = main(*arguments)  # both at once

PARAMETERS lists the arguments in order. With TRITON_INTERPRET=1 it all runs on the CPU.
""""#;

const IMPORTS: &str = "import contextlib
import math
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor";

const MAIN: &str = r#"def main(*arguments, device=None):
    _check_count(arguments, PARAMETERS, "arguments")
    weights = [x for x, (_, role, _, _) in zip(arguments, PARAMETERS) if role == "weight"]
    inputs = [x for x, (_, role, _, _) in zip(arguments, PARAMETERS) if role != "weight"]
    return prepare(*weights, device=_device(device, arguments), graph=False)(*inputs)"#;

/// A Python module that runs a schedule, which must have been searched for [`Codegen::Blocks`].
pub fn triton(module: &Module) -> Result<Emitted, EmitError> {
    if module.request.codegen != Codegen::Blocks {
        let reason = "its limits were not part of the search; compile for a GPU with `Options::for_backend`";
        return Err(EmitError { what: "Triton".to_owned(), reason: reason.to_owned() });
    }
    let mut launcher = Launcher::new(module);
    let (parameters, prepare) = (parameters(&module.load_graph), prepare(module, &mut launcher)?);
    let results = results(&module.run.graph);
    let mut own = launcher.definitions;
    own.extend([prepare, MAIN.to_owned()]);
    let used = library::used_by(&own);
    let architecture = match module.architecture {
        Architecture::Unknown => "ARCHITECTURE = None".to_owned(),
        known => format!("ARCHITECTURE = \"{known}\""),
    };
    let header = format!("{DOCSTRING}\n\n{IMPORTS}");
    let parts = [header.as_str(), &architecture, &parameters, &results].into_iter();
    let parts = parts.chain(used).chain(own.iter().map(String::as_str));
    Ok(Emitted {
        text: parts.map(str::trim_end).join("\n\n\n") + "\n",
        warnings: launcher.warnings.into_iter().collect(),
        ..Emitted::default()
    })
}

/// A Python module whose `program(device, *arguments)` computes a graph op by op in PyTorch, to check results against.
pub fn pytorch(graph: &Graph) -> Result<Emitted, EmitError> {
    let reads = graph.parameters().iter().map(|parameter| parameter.id).collect_vec();
    let writes = graph.outputs().iter().map(|output| output.value).collect_vec();
    let own = [parameters(graph), pytorch::function("program", graph, &reads, &writes)?];
    let parts = [IMPORTS].into_iter().chain(library::used_by(&own)).chain(own.iter().map(String::as_str));
    Ok(Emitted { text: parts.map(str::trim_end).join("\n\n\n") + "\n", ..Emitted::default() })
}

/// The only place where the user's names appear.
fn parameters(graph: &Graph) -> String {
    let mut lines = Lines::default();
    lines.open("PARAMETERS = [");
    for parameter in graph.parameters() {
        let (name, ty) = (quoted(&parameter.name), &graph[parameter.id].ty);
        let dtype = torch_type(ty.dtype);
        lines.push(format!("({name}, \"{}\", {dtype}, {}),", parameter.role, tuple(&ty.shape)));
    }
    lines.close();
    lines.push("]");
    let types = graph.parameters().iter().map(|parameter| graph[parameter.id].ty.dtype).enumerate();
    let narrow = types.filter(|&(_, dtype)| nibbles::is_nibble(dtype)).map(|(at, dtype)| format!("{at}: \"{dtype}\""));
    lines.push(format!("FOUR_BITS = {{{}}}", narrow.format(", ")));
    lines.into_text()
}

fn results(graph: &Graph) -> String {
    let mut lines = Lines::default();
    lines.open("RESULTS = [");
    for output in graph.outputs() {
        let ty = &graph[output.value].ty;
        let dtype = torch_type(ty.dtype);
        lines.push(format!("({dtype}, {}),", tuple(&ty.shape)));
    }
    lines.close();
    lines.push("]");
    lines.into_text()
}
