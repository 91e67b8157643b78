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
use fusewright_passes::Schedule;
use indexmap::IndexSet;
use itertools::Itertools;

use self::function::Function;
use self::syntax::string;
use crate::{EmitError, Emitted};

const CAVEAT: &str =
    "the estimate is for this schedule: whatever compiles the StableHLO fuses and tiles it as it likes";

/// The module of one device.
pub fn stablehlo(schedule: &Schedule) -> Result<Emitted, EmitError> {
    let (load, program) = (schedule.load(), schedule.program());
    let mut module = Module { names: schedule.launch_names(), functions: Vec::new(), warnings: IndexSet::new() };
    module.warnings.insert(CAVEAT.to_owned());

    let mut main = Function::default();
    let arguments = main.arguments_of(load);
    let mut given = arguments.clone();
    if !load.outputs().is_empty() {
        let mut function = Function::default();
        let own = function.arguments_of(load);
        let results = function.graph(load, &own)?;
        module.functions.push(function.private("load", &own, &results));
        given.extend(main.call("load", &arguments, &results));
    }
    let results = module.steps(&mut main, program, &given)?;
    let mut declared = arguments.iter().enumerate().map(|(at, it)| it.declared() + &annotations(&program.graph, at));
    let main = main.define("public @main", &declared.join(", "), &results);

    let devices = program.graph.devices().unwrap_or(1);
    if devices > 1 {
        module.warnings.insert(format!("the StableHLO is one of {devices} replicas, and takes that device's shards"));
    }
    let functions = std::iter::once(&main).chain(&module.functions).join("\n");
    let text = format!("module @fusewright attributes {{mhlo.num_replicas = {devices} : i32}} {{\n{functions}}}\n");
    Ok(Emitted { text, warnings: module.warnings.into_iter().collect() })
}

/// What has been printed beside `@main`.
struct Module<'a> {
    names: fusewright_passes::LaunchNames<'a>,
    functions: Vec<String>,
    warnings: IndexSet<String>,
}

/// The result that may take over a parameter's buffer, and the parameter's name.
fn annotations(graph: &Graph, parameter: usize) -> String {
    let replacement = graph.replacement(parameter);
    let alias = replacement.map(|output| format!(" {{tf.aliasing_output = {output} : i32}}")).unwrap_or_default();
    format!("{alias} loc({})", string(&graph.parameters()[parameter].name))
}
