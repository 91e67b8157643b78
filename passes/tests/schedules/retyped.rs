//! Programs that are costed in other types.

use fusewright_graph::testing::{random_arguments, random_program};
use fusewright_passes::{Compilation, CompileError, Options, compile};
use fusewright_schedule::RunError;
use fusewright_targets::Chip;

use crate::{FAMILIES, lower};

const STEP: &str = "fn step(x, at) {
    weight w: f32[4096, 1024];
    weight scale: f32[1024];
    state cache: f32[4096, 1024];
    cache = update(cache, x @ (w * scale), [at, 0]);
    return x @ cache;
}
fn main(x: f32[1, 4096], at: i32) { return step(x, at); }";

fn options(retypes: &[&str]) -> Options {
    let mut options = Options::default();
    options.retypes = retypes.iter().map(|text| text.parse().unwrap()).collect();
    options
}

fn on_h100(source: &str, retypes: &[&str]) -> Result<Compilation, CompileError> {
    compile(&lower(source, &Default::default()), &Chip::builtin("h100").unwrap(), &options(retypes))
}

#[test]
fn storage_follows_the_most_particular_choice() {
    let mebibytes = |retypes: &[&str]| {
        let schedule = on_h100(STEP, retypes).unwrap();
        let moved: u64 = schedule.kernels().iter().map(|kernel| kernel.io_bytes).sum();
        assert_eq!(schedule.warnings().iter().filter(|it| it.starts_with("costed as if")).count(), retypes.len());
        [schedule.peak_memory_bytes() >> 20, moved >> 20]
    };
    assert_eq!(mebibytes(&[]), [16 + 16; 2]);
    assert_eq!(mebibytes(&["bf16"]), [8 + 8; 2]);
    assert_eq!(mebibytes(&["weights=i4"]), [2 + 16; 2]);
    assert_eq!(mebibytes(&["cache*=f8"]), [16 + 4; 2]);
    assert_eq!(mebibytes(&["weights=i4", "step.?.cache=f8", "f16"]), [2 + 4; 2]);
}

#[test]
fn a_model_costs_what_it_would_if_written_in_the_type() {
    let layer = |dtype| format!("fn main(x: {dtype}[4096, 4096]) {{ weight w: {dtype}[4096, 4096]; return x @ w; }}");
    let latency = |dtype, retypes: &[&str]| on_h100(&layer(dtype), retypes).unwrap().latency();
    assert_eq!(latency("f32", &["f16"]), latency("f16", &[]));
    // Only a choice for all floats changes the type that is multiplied.
    assert!(latency("f16", &["f8"]) * 1.5 < latency("f16", &["weights=f8"]));
}

#[test]
fn a_name_that_matches_nothing_is_an_error() {
    for unmatched in ["kv*=f8", "at=i8"] {
        assert_eq!(on_h100(STEP, &[unmatched]).unwrap_err(), CompileError::NothingToRetype(unmatched.parse().unwrap()));
    }
}

#[test]
fn any_program_can_be_costed_in_any_type_but_not_run() {
    for (seed, dtype) in (0..45).zip(["i8", "f4", "f16", "f64", "i4"].into_iter().cycle()) {
        let (graph, chip) = (random_program(seed, 50), Chip::builtin(FAMILIES[seed as usize % 3]).unwrap());
        let schedule = compile(&graph, &chip, &options(&[dtype])).unwrap();
        assert!(schedule.latency().0.is_finite());
        assert_eq!(schedule.run(&random_arguments(&graph, seed)).unwrap_err(), RunError::Retyped);
    }
}
