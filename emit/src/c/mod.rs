//! A CPU's schedule as one C file and its header.
//!
//! | Module | Prints |
//! |---|---|
//! | [`library`] | Arithmetic, loads and stores for every type, as scalars and as vectors |
//! | [`kernel`] | One launch's loops |
//! | [`routine`], [`region`] | The ops that have no body |
//! | [`steps`], [`load`] | The run and the load, each as a [`table`] of steps on operands in [`memory`] |
//! | [`tasks`] | The functions that those steps launch, in parts that compile in parallel |
//! | [`header`] | The header |
//!
//! The C that is the same in every file is beside them: `pool.c` runs tasks on threads, `steps.c` executes a table,
//! and `model.c` has the functions that the header declares.

mod header;
mod kernel;
mod library;
mod load;
mod memory;
mod region;
mod routine;
mod steps;
mod table;
mod tasks;
#[cfg(test)]
mod testing;

use fusewright_graph::Role;
use fusewright_schedule::{Module, Schedule};
use itertools::Itertools;

use self::memory::{Address, Origin};
use self::steps::{Lowering, Scope};
use self::table::Table;
use crate::{EmitError, Emitted};

const OPENING: &str = "\
/* A model that Fusewright compiled. Its header says how to call it.
 *
 *     cc -O2 -march=native -c model.c      and link with -lm -pthread
 *
 * The library of arithmetic comes first, then the kernels, the thread pool, and the tables of steps. */
";

/// More threads than this would only wait for each other.
const MOST_THREADS: u64 = 1024;

/// The lanes of a file that has no vectorised kernel. Any CPU has so many.
const FEWEST_LANES: usize = 4;

/// A C file that runs a module, with its header. The module must have been searched for
/// [`Codegen::C`](fusewright_kernel::Codegen::C).
pub fn c(module: &Module) -> Result<Emitted, EmitError> {
    let refusal = |reason: String| EmitError { what: "C".to_owned(), reason };
    let Some(load) = &module.load else {
        return Err(refusal(
            "its limits were not part of the search; compile for a CPU with `Options::for_backend`".into(),
        ));
    };
    if let Some(devices) = module.run.graph.devices().filter(|&devices| devices > 1) {
        return Err(refusal(format!(
            "the program is for {devices} devices, and the C runs on one; emit StableHLO instead"
        )));
    }
    let mut lowering = Lowering::new(lanes(&module.run).or_else(|| lanes(load)).unwrap_or(FEWEST_LANES));
    let each_run = run(module, &mut lowering)?;
    let launches = std::mem::take(&mut lowering.launches);
    let at_load = load::load(load, &mut lowering)?;

    let pack = if lowering.has_packing { lowering.library.using(kernel::PACK.to_owned()) } else { String::new() };
    let sizes = format!(
        "#define FW_HELD_BYTES {}u\n#define FW_SCRATCH_BYTES {}u\n#define FW_MOST_THREADS {}\n",
        lowering.held.bytes,
        lowering.scratch_bytes,
        each_run.most_tasks().max(at_load.most_tasks()).min(MOST_THREADS)
    );
    let sections = [
        OPENING,
        &lowering.library.text(),
        include_str!("tasks.h"),
        &pack,
        &lowering.functions.definitions(),
        "#if FW_PART == 0",
        include_str!("pool.c"),
        include_str!("steps.c"),
        &lowering.functions.declarations(),
        &lowering.constants.text(),
        &at_load.text("fw_at_load", &lowering.functions, &[]),
        &each_run.text("fw_each_run", &lowering.functions, &launches),
        &sizes,
        include_str!("model.c"),
        "#endif",
    ];
    let text = sections.iter().map(|section| section.trim_end()).filter(|it| !it.is_empty()).join("\n\n") + "\n";
    let header = header::header(&module.load_graph, &module.run.graph, &launches, &text);
    Ok(Emitted { text, header: Some(header), launches, ..Emitted::default() })
}

/// The table of one run.
fn run(module: &Module, lowering: &mut Lowering) -> Result<Table, EmitError> {
    let (schedule, written) = (&module.run, &module.load_graph);
    let (mut weights, mut inputs) = (0.., 0..);
    let given = written.parameters().iter().map(|parameter| match parameter.role {
        Role::Weight => {
            Origin::AtLoad(Address::Input(weights.next().unwrap_or_default()), written[parameter.id].ty.bytes())
        }
        _ => Origin::At(Address::Input(inputs.next().unwrap_or_default())),
    });
    let results = written.outputs().iter().enumerate();
    let prepared = results.map(|(at, it)| Origin::AtLoad(Address::Prepared(at), written[it.value].ty.bytes()));
    let (parameters, prepared) = (given.collect_vec(), prepared.collect_vec());
    let outputs = (0..schedule.outputs.len()).map(|position| Origin::At(Address::Output(position))).collect_vec();
    let spare = schedule.arena_bytes;
    let mut table = Table { rows: Vec::new(), arena_bytes: spare };
    let scope = Scope { schedule, parameters: &parameters, prepared: &prepared, outputs: &outputs, arena: 0, spare };
    lowering.schedule(&scope, &mut table)?;
    Ok(table)
}

/// The lanes of a schedule's vectors, which all its kernels share.
fn lanes(schedule: &Schedule) -> Option<usize> {
    schedule.steps.iter().find_map(|step| {
        let own = step.dispatches.iter().find_map(|dispatch| Some(dispatch.launch()?.plan.simd.as_ref()?.lanes));
        own.or_else(|| step.action.regions().into_iter().find_map(lanes))
    })
}
