//! Reads ONNX models.
//!
//! Named dimensions are bound first, so every shape is static, and the arithmetic that a file does on shapes is done
//! here. Stored tensors become weights under their own names, but for scalars and a few integers, which become
//! constants. No weight is decoded unless a shape or a zero point depends on it: [`Program::weights`] says where each
//! one's data is. Whatever the input, reading ends soon and in little stack: see [`limits`].

mod context;
mod dims;
mod known;
mod library;
pub mod limits;
mod ops;
mod outline;
mod proto;
mod tensor;
#[cfg(feature = "testing")]
pub mod testing;
mod unknown;
mod unread;
mod walk;

use fusewright_graph::{Id, Role, Source};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use self::context::Context;
use self::dims::Dimensions;
use self::ops::Ops;
pub use self::ops::supported_ops;
use self::proto::ValueInfo;
pub use self::tensor::{Inline, WeightData};
use self::walk::Walk;
use crate::build::Builder;
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Options, Program, Result};

/// The newest version of ONNX's own ops that the lowerings follow.
pub const NEWEST_OPSET: i64 = 29;

/// Lowers the model that a file holds. The program keeps the content for as long as it has inline weights.
pub fn lower(file_name: &str, content: Vec<u8>, options: &Options) -> Result<Program, Diagnostic> {
    proto::decode(content).and_then(|model| lower_model(&model, options)).map_err(|error| error.in_file(file_name))
}

fn lower_model(model: &proto::Model, options: &Options) -> Result<Program> {
    let graph = model.graph.as_ref().expect("a decoded model has a graph");
    ensure!(!model.opsets.is_empty(), "the model names no opset"; help: "check that it was saved or fetched whole");
    let (ops, opset) = (Ops::new(&model.functions), standard_opset(&model.opsets).unwrap_or(NEWEST_OPSET));
    let outputs = outputs(graph, options)?;
    let (nodes, read) = walk::live(&graph.nodes, &outputs);
    let mut inputs = inputs(graph);
    let declared = graph.value_info.iter().chain(&graph.outputs).filter(|_| options.opaque);
    let mut dims = Dimensions::new(&options.dims, inputs.iter().copied().chain(declared))?;
    inputs.retain(|input| options.outputs.is_empty() || read.contains(input.name.as_str()));
    let names = inputs.iter().map(|input| input.name.as_str()).collect_vec();
    if !options.opaque {
        unknown::check(&ops, &nodes, &names, &outputs)?;
    }

    let (mut builder, mut arguments) = (Builder::default(), Vec::new());
    for (name, ty) in names.into_iter().zip(dims.types(&inputs)?) {
        let parameter = builder.graph.parameter(name, Role::Input, ty, Source::new(name));
        arguments.push((name, parameter.map_err(|error| Diagnostic::from(error).note(format!("in `{name}`")))?));
    }
    if opset > NEWEST_OPSET {
        builder.source = Source::new(&format!("opset {opset}"));
        builder.warn(&format!("its ops are read as those of opset {NEWEST_OPSET}, the newest that is known"));
    }
    let walk = Walk::new(ops, dims, opset);
    let (node, known, counter, dequantised) = Default::default();
    let mut cx = Context { builder, walk, node, known, counter, dequantised };
    let results = cx.graph(graph, &arguments, &outputs)?;
    finish(cx, arguments.into_iter().map(|(_, id)| id), &results)
}

/// Keeps every input, and of the rest what the results need.
fn finish(mut cx: Context<'_>, inputs: impl Iterator<Item = Id>, results: &[Id]) -> Result<Program> {
    let flat = &cx.builder.graph;
    let parameters = inputs.chain(outline::captures(flat, 0, results)).unique().collect_vec();
    cx.builder.graph = outline::program(flat, &parameters, results)?;
    let mut program = cx.builder.finish(cx.walk.dims.used);
    let weights = program.graph.parameters().iter().filter(|parameter| parameter.role == Role::Weight);
    program.weights = weights.filter_map(|weight| cx.known.weights.swap_remove_entry(&weight.name)).collect();
    Ok(program)
}

/// Older files list their initializers among their inputs.
fn inputs(graph: &proto::Graph) -> Vec<&ValueInfo> {
    let stored: FxHashSet<_> = stored_names(graph).collect();
    graph.inputs.iter().filter(|input| !stored.contains(input.name.as_str())).collect()
}

fn stored_names(graph: &proto::Graph) -> impl Iterator<Item = &str> {
    let sparse = graph.sparse_initializers.iter().map(|tensor| &tensor.values);
    graph.initializers.iter().chain(sparse).map(|tensor| tensor.name.as_str())
}

/// The graph's own outputs, or the tensors that the caller asks for in their place.
fn outputs<'m>(graph: &'m proto::Graph, options: &'m Options) -> Result<Vec<&'m str>> {
    if options.outputs.is_empty() {
        ensure!(!graph.outputs.is_empty(), "the graph has no output"; help: "name some with `--outputs`");
        return Ok(walk::names(&graph.outputs));
    }
    let computed = graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
    let all = computed.chain(walk::names(&graph.inputs)).chain(stored_names(graph)).collect_vec();
    let known: FxHashSet<_> = all.iter().copied().collect();
    if let Some(name) = options.outputs.iter().find(|name| !known.contains(name.as_str())) {
        if let Some(output) = graph.nodes.iter().find(|node| node.name == *name).and_then(|node| node.outputs.first()) {
            bail!("`{name}` is a node, not a tensor"; help: "its first output is `{output}`");
        }
        return Err(Diagnostic::new(format!("the model has no tensor `{name}`")).suggest(name, all));
    }
    Ok(options.outputs.iter().map(String::as_str).collect())
}

fn standard_opset(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().find(|opset| proto::is_standard(&opset.domain)).map(|opset| opset.version)
}

/// A text as one word of a shell's command line.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|character| character.is_ascii_alphanumeric() || "_-./:,=+".contains(character));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
