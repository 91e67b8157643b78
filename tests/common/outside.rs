//! What the tests of the examples that add a chip share.

use std::fs;

use fusewright::{Error, Registry, cli};
use itertools::{Itertools, iproduct};
use serde_json::Value;

/// What a command prints with `--json`. Its arguments hold no spaces.
pub fn json(registry: Result<Registry, Error>, line: &str) -> Value {
    run(registry, line.split_whitespace())
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The figure in the file that `calibrate` writes, given timings from the same chip with another value of it.
pub fn fitted(registry: fn() -> Result<Registry, Error>, chip: &str, key: &str, value: f64) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let [table, file] = ["t.csv", "new.toml"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let shapes = iproduct!([1, 16], [64, 512, 2048, 4096, 8192]).map(|(m, n)| format!("m={m} n={n} k={n}"));
    let write = |rows: Vec<(String, f64)>| {
        let rows = rows.iter().map(|(dims, seconds)| format!("{chip},matmul,f16,{dims},{}\n", 1e6 * seconds));
        fs::write(&table, format!("target,op,dtype,dims,latency_us\n{}", rows.format(""))).unwrap();
    };
    write(shapes.map(|dims| (dims, 1.0)).collect());
    let validation = run(registry(), ["validate", &table, "--set", &format!("{key}={value}")]);
    let rows = validation["groups"][0]["rows"].as_array().unwrap();
    write(rows.iter().map(|row| (row["shape"].as_str().unwrap().to_owned(), number(&row["estimated"]))).collect());
    run(registry(), ["calibrate", &table, "-t", chip, "-o", &file]);
    let chip = registry().unwrap().chip(&file, &[]).unwrap();
    assert!(chip.calibrated());
    chip.figures().iter().find(|figure| figure.key == key).unwrap().value
}

fn run<'a>(registry: Result<Registry, Error>, arguments: impl IntoIterator<Item = &'a str>) -> Value {
    let printed = cli::run(&registry.unwrap(), arguments.into_iter().chain(["--json"]));
    serde_json::from_str(&printed.unwrap_or_else(|error| panic!("{error}"))).unwrap()
}
