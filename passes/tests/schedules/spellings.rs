//! No cliffs: the ways to spell one computation cost about the same.
//!
//! Each program in `spellings` returns the spelling that its dim `form` numbers.

use std::path::Path;

use fastrand::Rng;
use fusewright_graph::testing::random_arguments;
use fusewright_graph::{Graph, interpret};
use fusewright_passes::Fusion;
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::{assert_runs_as_reported, lower, scheduled, shrunken};

/// How many times the time of the fastest spelling another may take.
fn spread(path: &Path, chip: &str) -> f64 {
    // A known cliff: a reshape into halves cuts the minor axis of a tile, and a TPU pads each half to all its lanes.
    if path.ends_with("rotary.fw") && chip == "tpu-v5e" { 2.0 } else { 1.3 }
}

/// Each spelling of a program, at those of these sizes that it declares.
fn spellings(path: &Path, sizes: [i64; 3]) -> Vec<Graph> {
    let source = std::fs::read_to_string(path).unwrap();
    let dims = ["tokens", "width", "head"].into_iter().zip(sizes);
    let dims = dims.filter(|(name, _)| source.contains(&format!("dim {name} ")));
    let sized = dims.fold(fusewright_lang::Options::default(), |options, (name, size)| options.with_dim(name, size));
    let forms = 0..source.matches("if form == ").count() as i64;
    forms.map(|form| lower(&source, &sized.clone().with_dim("form", form))).collect()
}

#[test]
fn estimates_hold_together() {
    let chips = ["h100", "tpu-v5e"].map(|name| (name, Chip::builtin(name).unwrap()));
    let (mut rng, mut cliffs) = (Rng::with_seed(0), Vec::new());
    insta::glob!("spellings/*.fw", |path| {
        for (name, chip) in &chips {
            let sizes = [512 * rng.i64(3..=12), 512 * rng.i64(2..=8), 64 * rng.i64(1..=2)];
            let latency = |graph: &Graph| scheduled(graph, chip, Fusion::Saturate).latency().0;
            let times = spellings(path, sizes).iter().map(latency).collect_vec();
            let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
            let slow = times.iter().map(|time| time / fastest).enumerate().filter(|it| it.1 > spread(path, name));
            let file = path.file_name().unwrap().display();
            cliffs.extend(slow.map(|(form, ratio)| format!("{file} on {name}, {sizes:?}: form {form}, {ratio:.2}x")));
        }
    });
    assert!(cliffs.is_empty(), "{cliffs:#?}");
}

#[test]
fn spellings_and_their_schedules_compute_the_same() {
    let chip = shrunken("h100", 6 << 10);
    insta::glob!("spellings/*.fw", |path| {
        let graphs = spellings(path, [24, 16, 4]);
        let values = |graph: &Graph| interpret(graph, &random_arguments(graph, 0)).unwrap()[0].to_f64();
        let first = values(&graphs[0]);
        let slack = 0.04 * first.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
        for (form, graph) in graphs.iter().enumerate() {
            let context = format!("{}, form {form}", path.display());
            assert!(values(graph).iter().zip_eq(&first).all(|(x, y)| (x - y).abs() <= slack), "{context}");
            assert_runs_as_reported(graph, &scheduled(graph, &chip, Fusion::Saturate), &context);
        }
    });
}
