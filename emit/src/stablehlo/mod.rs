//! Prints a schedule as a StableHLO module, with one function for each kernel.
//!
//! `@main` takes the written program's parameters, calls `@load` for the work on weights, and then each kernel by its
//! name in the report. A tensor in another layout passes between kernels transposed. StableHLO has no tiles, and its
//! consumer inlines and fuses as it likes, so the report does not describe what that consumer runs.

mod blocks;
mod collective;
mod function;
mod kernel;
mod ops;
mod product;
mod steps;
mod syntax;

use fusewright_graph::Graph;
use fusewright_schedule::Module;
use indexmap::IndexSet;
use itertools::Itertools;

use self::function::Function;
use self::syntax::string;
use crate::{EmitError, Emitted};

const CAVEAT: &str =
    "the estimate is for this schedule: whatever compiles the StableHLO fuses and tiles it as it likes";

/// The module of one device.
pub fn stablehlo(module: &Module) -> Result<Emitted, EmitError> {
    let (load, run, mut printer) = (&*module.load_graph, &module.run, Printer::default());
    printer.warnings.insert(CAVEAT.to_owned());

    let mut main = Function::default();
    let arguments = main.arguments_of(load);
    let mut given = arguments.clone();
    if !load.outputs().is_empty() {
        let mut function = Function::default();
        let own = function.arguments_of(load);
        let results = function.graph(load, &own)?;
        printer.functions.push(function.private("load", &own, &results));
        given.extend(main.call("load", &arguments, &results));
    }
    let results = printer.steps(&mut main, run, &given)?;
    let mut declared = arguments.iter().enumerate().map(|(at, it)| it.declared() + &annotations(&run.graph, at));
    let main = main.define("public @main", &declared.join(", "), &results);

    let devices = run.graph.devices().unwrap_or(1);
    if devices > 1 {
        printer.warnings.insert(format!("the StableHLO is one of {devices} replicas, and takes that device's shards"));
    }
    let functions = std::iter::once(&main).chain(&printer.functions).join("\n");
    let text = format!("module @fusewright attributes {{mhlo.num_replicas = {devices} : i32}} {{\n{functions}}}\n");
    Ok(Emitted { text, warnings: printer.warnings.into_iter().collect(), ..Emitted::default() })
}

/// What has been printed beside `@main`.
#[derive(Default)]
struct Printer {
    functions: Vec<String>,
    warnings: IndexSet<String>,
}

/// The result that may take over a parameter's buffer, and the parameter's name.
fn annotations(graph: &Graph, parameter: usize) -> String {
    let replacement = graph.replacement(parameter);
    let alias = replacement.map(|output| format!(" {{tf.aliasing_output = {output} : i32}}")).unwrap_or_default();
    format!("{alias} loc({})", string(&graph.parameters()[parameter].name))
}
