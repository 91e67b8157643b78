//! Where buffers lie, on programs whose loops, states and results share memory in every way.

use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{Device, Graph, Observer, interpret};
use fusewright_passes::{Backend, Compilation, Fusion, Options, compile};
use fusewright_schedule::{Module, Move, Place, Schedule};
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::tangle::tangled_program;
use crate::{assert_runs_as_reported, lower};

/// Compiles for C, on a CPU whose arena is aligned to 64 bytes.
fn native(graph: &Graph, fusion: Fusion) -> Compilation {
    let mut options = Options::default().for_backend(Backend::C);
    options.fusion = fusion;
    compile(graph, &Chip::builtin("xeon-8480").unwrap(), &options).unwrap()
}

fn placed(statements: &str) -> Compilation {
    let source = format!("fn main(x: f32[8, 8], at: i32) {{ {statements} }}");
    let compilation = native(&lower(&source, &Default::default()), Fusion::None);
    compilation.module().verify().unwrap();
    compilation
}

/// The moves on entry, before steps and on exit, with those of regions.
fn moves(schedule: &Schedule) -> [usize; 3] {
    let own = [schedule.entry.len(), schedule.steps.iter().map(|step| step.moves.len()).sum(), schedule.exit.len()];
    let regions = schedule.steps.iter().flat_map(|step| step.action.regions()).map(moves);
    regions.fold(own, |sum, inner| std::array::from_fn(|kind| sum[kind] + inner[kind]))
}

#[test]
fn tangled_programs_are_safe_to_run_on_their_places() {
    let mut reached = [0; 3];
    for seed in 0..400 {
        let graph = tangled_program(seed);
        let compilation = native(&graph, [Fusion::None, Fusion::Saturate][seed as usize % 2]);
        assert_runs_as_reported(&graph, &compilation, &format!("seed {seed}"));
        reached.iter_mut().zip(moves(&compilation.module().run)).for_each(|(sum, found)| *sum += found);
    }
    assert!(reached.iter().all(|&times| times > 10), "too easy: {reached:?}");
}

#[test]
fn the_steps_at_load_compute_the_prepared_data() {
    let mut launches = 0;
    for seed in 0..60 {
        let graph = random_program(seed, 40);
        let (compilation, arguments) = (native(&graph, Fusion::Greedy), random_arguments(&graph, seed));
        let (module, context) = (compilation.module(), format!("seed {seed}"));
        module.verify().unwrap_or_else(|violation| panic!("{context}: {violation}"));
        let load = module.load.as_ref().unwrap();
        let (prepared, counted) = load.execute(&Device::default(), &arguments, &Observer::default()).unwrap();
        assert_close(&prepared, &interpret(&module.load_graph, &arguments).unwrap(), &context);
        launches += counted.kernels;
    }
    assert!(launches > 20, "too easy: {launches} launches at load");
}

#[test]
fn no_estimate_counts_the_steps_at_load() {
    let compilation = placed("weight w: f32[8, 8]; return x @ tanh(exp(w));");
    let load = compilation.module().load.as_ref().unwrap();
    let loaded = load.steps.iter().flat_map(|step| &step.dispatches).map(|it| format!("{}: {}", it.name, it.ops));
    assert_eq!(loaded.collect_vec(), ["load_0: exp+tanh"]);
    assert_eq!(compilation.kernels().iter().map(|kernel| &kernel.name).collect_vec(), ["dot_0"]);
}

#[test]
fn results_take_no_room_in_the_arena_and_count_in_the_peak() {
    let compilation = placed("for i in 0..5 { x = tanh(x @ x); } return x;");
    assert_eq!((compilation.module().run.arena_bytes, moves(&compilation.module().run)), (2 * 256, [0; 3]));
    assert_eq!(compilation.peak_memory_bytes(), 4 + 4 * 256);
}

#[test]
fn a_successor_is_copied_only_if_its_kernel_would_overwrite_what_it_reads() {
    let exit = |next: &str| placed(&format!("state s: f32[8, 8]; s = {next}; return at + 1;")).module().run.exit.len();
    assert_eq!(["x * 2", "s + x", "s @ x", "transpose(s, [1, 0])"].map(exit), [0, 0, 1, 1]);
}

#[test]
fn what_leads_to_a_successor_element_by_element_lies_in_its_memory() {
    let outcome = |rest: &str| {
        let compilation = placed(&format!("state s: f32[8, 8]; {rest} return at + 1;"));
        (compilation.module().run.arena_bytes / 256, compilation.module().run.exit.len())
    };
    assert_eq!(outcome("s = exp(tanh(s) + x);"), (0, 0));
    assert_eq!(outcome("s = tanh(s) @ x;"), (1, 0));
    assert_eq!(outcome("s = tanh(s) * s;"), (1, 0));
}

#[test]
fn a_cache_is_updated_in_the_memory_of_its_successor() {
    let compilation = placed("state s: f32[8, 8]; s = update(s, x[:1], [at, 0]); return s @ x;");
    let run = &compilation.module().run;
    assert_eq!(run.entry, [Move { from: Place::Parameter(2), to: Place::Output(1), bytes: 256 }]);
    assert_eq!(run.exit, []);
}

#[test]
fn the_verifier_finds_each_kind_of_fault() {
    let compilation = placed("state s: f32[8, 8]; let y = x @ x; let z = y @ x; s = s @ z; return y @ z;");
    let fault = |spoil: &dyn Fn(&mut Schedule)| {
        let mut module: Module = compilation.module().clone();
        spoil(&mut module.run);
        module.verify().unwrap_err().to_string()
    };
    let write_at = |run: &mut Schedule, step: usize, place| {
        (run.buffers[run.steps[step].writes[0]].place, run.steps[step].results[0]) = (place, place);
    };
    insta::assert_snapshot!(
        [
            fault(&|run| run.steps.swap(0, 1)),
            fault(&|run| write_at(run, 1, run.steps[0].results[0])),
            fault(&|run| write_at(run, 0, Place::Parameter(1))),
            fault(&|run| write_at(run, 0, Place::Arena(4))),
            fault(&|run| run.arena_bytes -= 1),
            fault(&|run| run.exit.clear()),
        ]
        .join("\n")
    );
}
