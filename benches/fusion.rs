//! Whole models on an H100 under each way of fusing, beside what XLA makes of them, as Markdown tables.
//!
//! `cargo bench --bench fusion -- FOLDER BASELINE.csv`
//!
//! The baseline has the columns of [`Baseline`], and `FOLDER` has `WORKLOAD.mlir` for each of its whole models.

use std::env;
use std::error::Error;
use std::path::Path;

use cpu_time::ProcessTime;
use fusewright::{Fusion, LoadOptions, Model, Options, Report, load_chip};
use itertools::{Itertools, chain};
use serde::Deserialize;
use strum::VariantNames;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CHIP: &str = "h100";
const BACKEND: &str = "gpu-h100";

/// A whole model has at least this many ops.
const LEAST_OPS: u64 = 900;
const RUNS: usize = 5;

/// What XLA made of one program for one backend.
#[derive(Deserialize)]
struct Baseline {
    workload: String,
    backend: String,
    stablehlo_ops: u64,
    kernels: Option<f64>,
    bytes_accessed: Option<f64>,
    compile_cpu_s: Option<f64>,
}

/// One figure of every model, under each mode and then from XLA if it has one.
struct Table {
    title: &'static str,
    /// The figure that is printed as 1.
    unit: f64,
    decimals: usize,
    ours: fn(&Outcome) -> f64,
    theirs: Option<Column>,
}

type Column = fn(&Baseline) -> Option<f64>;

struct Outcome {
    report: Report,
    cpu_s: f64,
}

const TABLES: [Table; 4] = [
    Table {
        title: "Kernels",
        unit: 1.0,
        decimals: 0,
        ours: |it| it.report.kernel_count as f64,
        theirs: Some(|it| it.kernels),
    },
    Table {
        title: "MB moved",
        unit: 1e6,
        decimals: 0,
        ours: |it| it.report.io_bytes as f64,
        theirs: Some(|it| it.bytes_accessed),
    },
    Table { title: "Estimated ms", unit: 1e-3, decimals: 3, ours: |it| it.report.latency_s, theirs: None },
    Table {
        title: "CPU ms to compile",
        unit: 1e-3,
        decimals: 0,
        ours: |it| it.cpu_s,
        theirs: Some(|it| it.compile_cpu_s),
    },
];

fn main() -> Result<()> {
    let Some((folder, baseline)) = env::args().skip(1).filter(|word| !word.starts_with("--")).collect_tuple() else {
        eprintln!("usage: cargo bench --bench fusion -- FOLDER BASELINE.csv");
        return Ok(());
    };
    let rows: csv::Result<Vec<Baseline>> =
        csv::Reader::from_path(&baseline).and_then(|mut it| it.deserialize().collect());
    let mut models = rows.map_err(|cause| format!("{baseline}: {cause}"))?;
    models.retain(|row| row.backend == BACKEND && row.stablehlo_ops >= LEAST_OPS);
    if models.is_empty() {
        return Err(format!("{baseline} has no row for {BACKEND} of at least {LEAST_OPS} ops").into());
    }
    let outcomes = |model: &Baseline| {
        let path = Path::new(&folder).join(format!("{}.mlir", model.workload));
        modes().map(|mode| measure(&path, mode)).try_collect()
    };
    let outcomes: Vec<Vec<_>> = models.iter().map(outcomes).try_collect()?;
    TABLES.iter().for_each(|table| table.print(&models, &outcomes));
    Ok(())
}

/// All but `exact`, which is for single blocks.
fn modes() -> impl Iterator<Item = Fusion> {
    Fusion::VARIANTS.iter().filter(|&&name| name != "exact").filter_map(|name| name.parse().ok())
}

/// The report, and the median time from reading the file to having it.
fn measure(path: &Path, fusion: Fusion) -> Result<Outcome> {
    let mut options = Options::default();
    options.fusion = fusion;
    let once = |_| -> Result<Outcome> {
        let start = ProcessTime::now();
        let report = Model::load(path, &LoadOptions::default())?.compile(&load_chip(CHIP, &[])?, &options)?.report();
        Ok(Outcome { report, cpu_s: start.elapsed().as_secs_f64() })
    };
    let mut runs: Vec<_> = (0..RUNS).map(once).try_collect()?;
    runs.sort_by(|a, b| a.cpu_s.total_cmp(&b.cpu_s));
    Ok(runs.swap_remove(RUNS / 2))
}

impl Table {
    /// The last row has each column's geometric mean, as a multiple of XLA's or else of the first mode's.
    fn print(&self, models: &[Baseline], outcomes: &[Vec<Outcome>]) {
        let heads = chain(modes().map(|mode| format!("`{mode}`")), self.theirs.map(|_| "XLA".to_owned())).collect_vec();
        println!("| {} | {} |\n|---|{}", self.title, heads.join(" | "), "--:|".repeat(heads.len()));
        let figures = |(model, outcomes): (_, &Vec<_>)| {
            chain(outcomes.iter().map(self.ours).map(Some), self.theirs.map(|theirs| theirs(model))).collect_vec()
        };
        let rows = models.iter().zip(outcomes).map(figures).collect_vec();
        for (model, row) in models.iter().zip(&rows) {
            let cell = |figure: &Option<f64>| figure.map(|it| format!("{:.*}", self.decimals, it / self.unit));
            println!("| `{}` | {} |", model.workload, row.iter().map(|it| cell(it).unwrap_or_default()).join(" | "));
        }
        let base = if self.theirs.is_some() { heads.len() - 1 } else { 0 };
        let mean = |column: usize| {
            let logs = rows.iter().filter_map(|row| Some((row[column]? / row[base]?).ln())).collect_vec();
            format!("{:.3}x", (logs.iter().sum::<f64>() / logs.len() as f64).exp())
        };
        println!("| Geometric mean, against {} | {} |\n", heads[base], (0..heads.len()).map(mean).join(" | "));
    }
}
