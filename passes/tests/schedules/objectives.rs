//! What each objective chooses, on a chip whose fastest schedule is not its most frugal.

use std::sync::{Arc, Mutex};

use fusewright_graph::Observer;
use fusewright_graph::testing::random_arguments;
use fusewright_passes::{Compilation, Objective, Options, compile};
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::{FAMILIES, assert_runs_as_reported, lower};

const OBJECTIVES: [Objective; 3] = [Objective::Latency, Objective::Edp, Objective::Energy];

const LAYERS: &str = "
    dim n = 32;
    fn main(x: f16[n, n]) {
        weight a: f16[n, n];
        weight b: f16[n, n];
        return relu(x @ a) @ b;
    }";

fn under(objective: Objective, source: &str, dims: &fusewright_lang::Options, chip: &Chip) -> Compilation {
    let mut options = Options::default();
    options.objective = objective;
    compile(&lower(source, dims), chip, &options).unwrap()
}

/// Waiting is free and moving data is dear, so few large tiles are frugal, and many small ones fast.
fn idle_for_free() -> Chip {
    let fields = [("power.idle_w", "0"), ("power.active_w", "0"), ("power.limit_w", "1e9"), ("launch_s", "1e-7")];
    let overrides = fields.map(|(key, value)| (key.to_owned(), value.to_owned()));
    Chip::parse("h100", Chip::builtin_text("h100").unwrap(), &overrides).unwrap()
}

#[test]
fn each_objective_wins_on_its_own_measure_by_other_kernels_and_tiles() {
    let (dims, chip) = (fusewright_lang::Options::default().with_dim("n", 256), idle_for_free());
    let [fast, balanced, frugal] = OBJECTIVES.map(|objective| under(objective, LAYERS, &dims, &chip));
    let product = |schedule: &Compilation| schedule.latency().0 * schedule.energy().0;
    assert!(fast.latency() < balanced.latency() && balanced.latency() < frugal.latency());
    assert!(frugal.energy() < balanced.energy() && balanced.energy() < fast.energy());
    assert!(product(&balanced) < product(&fast).min(product(&frugal)));

    let kernels =
        |schedule: &Compilation| schedule.kernels().iter().map(|it| format!("{} {}", it.ops, it.tile())).join(", ");
    assert_ne!(fast.kernels().len(), frugal.kernels().len(), "{} against {}", kernels(&fast), kernels(&frugal));
    assert!([&fast, &balanced, &frugal].map(kernels).iter().all_unique());
}

#[test]
fn every_objective_runs_as_reported_and_never_loses_to_latency() {
    let dims = fusewright_lang::Options::default();
    for name in FAMILIES {
        let chip = crate::shrunken(name, 32 << 10);
        let [fast, balanced, frugal] = OBJECTIVES.map(|objective| under(objective, LAYERS, &dims, &chip));
        assert!(frugal.energy() <= fast.energy(), "{name}");
        assert!(balanced.energy().0 * balanced.latency().0 <= fast.energy().0 * fast.latency().0, "{name}");
        [balanced, frugal].iter().for_each(|it| _ = assert_runs_as_reported(&lower(LAYERS, &dims), it, name));
    }
}

#[test]
fn an_observer_hears_of_compiling_and_running_and_changes_nothing() {
    let (dims, chip) = (fusewright_lang::Options::default(), idle_for_free());
    let (graph, heard) = (lower(LAYERS, &dims), Arc::new(Mutex::new(Vec::new())));
    let mut options = Options::default();
    options.observer = Observer::new({
        let heard = Arc::clone(&heard);
        move |progress| heard.lock().unwrap().push(progress)
    });
    let observed = compile(&graph, &chip, &options).unwrap();
    observed.run(&random_arguments(&graph, 0)).unwrap();
    assert_eq!(observed.latency(), under(Objective::Latency, LAYERS, &dims, &chip).latency());

    let heard = heard.lock().unwrap();
    let measured = heard.iter().filter_map(|progress| Some((progress.stage, progress.fraction?))).collect_vec();
    assert!(measured.iter().all(|(_, fraction)| (0.0..1.0).contains(fraction)));
    assert!(["choosing kernels", "running kernels"].iter().all(|&stage| measured.iter().any(|it| it.0 == stage)));
}
