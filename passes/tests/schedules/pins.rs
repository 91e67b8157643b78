//! Pinned schedules: they are the ones reported and run, and nothing else moves.

use fusewright_graph::Graph;
use fusewright_graph::testing::random_program;
use fusewright_passes::{Compilation, CompileError, Misfit, Options, compile};
use fusewright_schedule::Span;
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::{FAMILIES, assert_runs_as_reported, lower, shrunken};

const PRODUCTS: &str = "
    fn main(x: f32[24, 40]) {
        weight a: f32[40, 40];
        weight b: f32[40, 40];
        return softmax(barrier(barrier(x @ a) @ b));
    }";

const CONVOLUTIONS: &str = "
    fn main(x: f32[2, 8, 6, 6]) {
        for layer in 0..3 {
            weight w: f32[8, 8, 3, 3];
            x = relu(conv2d(x, w, padding=1));
        }
        return x;
    }";

fn graph(source: &str) -> Graph {
    lower(source, &fusewright_lang::Options::default())
}

fn pinned(graph: &Graph, chip: &Chip, pins: &[&str]) -> Result<Compilation, CompileError> {
    let mut options = Options::default();
    options.pins = pins.iter().map(|pin| pin.parse().unwrap()).collect();
    compile(graph, chip, &options)
}

/// The kernels that compute something, as opposed to copies.
fn computing(schedule: &Compilation) -> impl Iterator<Item = &Span> {
    schedule.kernels().iter().filter(|kernel| kernel.ops.names != ["relayout"])
}

fn names(schedule: &Compilation) -> Vec<(&str, String)> {
    computing(schedule).map(|kernel| (&*kernel.name, kernel.ops.to_string())).collect()
}

#[test]
fn a_pinned_tile_is_reported_and_run_and_the_other_kernels_stay() {
    let graph = graph(PRODUCTS);
    for chip in FAMILIES.map(|name| Chip::builtin(name).unwrap()) {
        let [free, fixed] = [&[][..], &["dot_1:tile=5x7/9"]].map(|pins| pinned(&graph, &chip, pins).unwrap());
        assert_eq!(names(&free), names(&fixed));
        assert_eq!([&fixed.kernels()[0].tile(), &fixed.kernels()[1].tile()], [&free.kernels()[0].tile(), "5x7/9"]);
        assert!(fixed.latency() > free.latency() && fixed.warnings()[0] == "`dot_1:tile=5x7/9` pins dot_1");
        assert!(assert_runs_as_reported(&graph, &fixed, chip.name()) >= 5 * 6 * 5);
    }
}

#[test]
fn a_name_beats_a_glob_which_passes_over_what_it_does_not_suit() {
    let chip = Chip::builtin("tpu-v5e").unwrap();
    let schedule = pinned(&graph(PRODUCTS), &chip, &["dot_0:tile=8x8/8", "*:tile=16x1000/16"]).unwrap();
    assert_eq!([&schedule.kernels()[0].tile(), &schedule.kernels()[1].tile()], ["8x8/8", "16x40/16"]);
    assert!(schedule.warnings()[0].contains("pins dot_0, dot_1; it does not suit"), "{:?}", schedule.warnings());
}

#[test]
fn a_reported_schedule_pasted_back_costs_the_same() {
    let deep = "fn main(x: f16[16, 65536], w: f16[65536, 16]) { return x @ w; }";
    for (source, name) in [PRODUCTS, CONVOLUTIONS, deep].into_iter().cartesian_product(FAMILIES) {
        let (graph, chip) = (graph(source), Chip::builtin(name).unwrap());
        let free = pinned(&graph, &chip, &[]).unwrap();
        let pins = free.kernels().iter().flat_map(|kernel| {
            let dataflow = kernel.launch().unwrap().mapping.dataflows().iter().cloned().exactly_one().ok();
            let choices = [("tile", Some(kernel.tile())), ("layout", Some(kernel.layout())), ("dataflow", dataflow)];
            choices.into_iter().filter_map(move |(key, value)| Some(format!("{}:{key}={}", kernel.name, value?)))
        });
        let fixed = pinned(&graph, &chip, &pins.collect_vec().iter().map(String::as_str).collect_vec()).unwrap();
        assert_eq!((fixed.latency(), fixed.energy()), (free.latency(), free.energy()), "{source} on {name}");
    }
}

#[test]
fn a_split_stays_only_if_the_tile_has_a_size_for_its_parts() {
    let graph = graph("fn main(x: f32[4, 65536], w: f32[65536, 4]) { return barrier(x @ w) + 1; }");
    let chip = Chip::builtin("h100").unwrap();
    for (tile, expected) in [("2x4x1/64", &["dot_0", "dot_1", "add_2"][..]), ("2x4/64", &["dot_0", "add_2"])] {
        let schedule = pinned(&graph, &chip, &[&format!("*:tile={tile}")]).unwrap();
        assert_eq!(schedule.kernels().iter().map(|kernel| &kernel.name).collect_vec(), expected);
        assert_eq!(schedule.kernels()[0].tile(), "2x4/64");
        assert_runs_as_reported(&graph, &schedule, tile);
    }
}

#[test]
fn each_dataflow_of_a_chip_can_be_pinned_and_has_its_own_cost() {
    let graph = graph("fn main(x: bf16[700, 300], w: bf16[300, 40]) { return x @ w; }");
    for (name, dataflows) in [("tpu-v5e", ["weight", "input"]), ("edge-npu", ["weight", "output"])] {
        let times = dataflows.map(|held| {
            let pins = ["*:tile=700x40/300", &format!("*:dataflow={held}-stationary")];
            let schedule = pinned(&graph, &Chip::builtin(name).unwrap(), &pins).unwrap();
            let kernel = &schedule.kernels()[0];
            assert!(kernel.mapping().starts_with(held) && kernel.tile() == "700x40/300", "{kernel:?}");
            kernel.cost.time.matrix
        });
        assert_ne!(times[0], times[1], "{name}");
    }
}

#[test]
fn neighbours_follow_a_pinned_layout_and_only_the_ends_are_copied() {
    let graph = graph(CONVOLUTIONS);
    for chip in FAMILIES.map(|name| Chip::builtin(name).unwrap()) {
        let free = pinned(&graph, &chip, &[]).unwrap();
        for (layout, copies) in [("[3,1,0,2]", 2), ("as written", 0)] {
            let fixed = pinned(&graph, &chip, &[&format!("*:layout={layout}")]).unwrap();
            assert_eq!(names(&free), names(&fixed));
            assert!(computing(&fixed).all(|kernel| kernel.layout() == layout), "{:?}", fixed.kernels());
            assert_eq!(fixed.kernels().len(), names(&fixed).len() + copies);
            assert_runs_as_reported(&graph, &fixed, layout);
        }
    }
}

#[test]
fn random_programs_compute_the_same_under_any_pin() {
    let pins = [
        "*:layout=[1,0]",
        "*1:layout=[2,0,1]",
        "*2:layout=as written",
        "*:layout=[0,3,1,2] to as written",
        "*:tile=2x3",
    ];
    let mut held = 0;
    for (seed, name) in (0..24).zip(FAMILIES.into_iter().cycle()) {
        let (graph, chip) = (random_program(seed, 30), shrunken(name, 128 << 10));
        for pin in pins {
            match pinned(&graph, &chip, &[pin]) {
                Ok(schedule) => {
                    assert!(schedule.kernels().iter().map(|kernel| &kernel.name).all_unique());
                    assert_runs_as_reported(&graph, &schedule, &format!("seed {seed}, {pin}"));
                    held += 1;
                }
                Err(error) => assert!(matches!(error, CompileError::Unpinnable { .. }), "{error}"),
            }
        }
    }
    assert!(held > 60, "{held}");
}

#[test]
fn a_tile_that_does_not_fit_is_refused_on_every_family() {
    let graph = graph("fn main(x: f16[16384, 16384]) { return x @ x; }");
    for name in FAMILIES {
        let error = pinned(&graph, &Chip::builtin(name).unwrap(), &["*:tile=16384x16384/8192"]).unwrap_err();
        assert!(matches!(error, CompileError::Unpinnable { misfit: Misfit::TooLarge { .. }, .. }), "{error}");
    }
}
