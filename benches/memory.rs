//! The memory that native code holds, against the weights and planned peak of its report. It needs Linux.
//!
//! `cargo bench --bench memory -- [FILE]...`
//!
//! Each model has a process of its own. The figures are the growth of its resident memory since it was compiled.

use std::error::Error;
use std::process::Command;
use std::{env, fs};

use fusewright::graph::Role;
use fusewright::tensors::Arguments;
use fusewright::{LoadOptions, Model, Options, load_chip};
use itertools::Itertools;

const EXAMPLES: [&str; 3] = ["examples/mobilenet_v2.fw", "examples/resnet50.fw", "examples/gpt2.fw"];
const ALONE: &str = "--alone";
const RUNS: usize = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let files = env::args().skip(1).filter(|word| !word.starts_with("--")).collect_vec();
    if env::args().any(|word| word == ALONE) {
        return measure(&files[0]);
    }
    println!("| Model | Planned | Held while running | Ratio | Peak while loading |\n|---|--:|--:|--:|--:|");
    for file in if files.is_empty() { EXAMPLES.map(str::to_owned).to_vec() } else { files } {
        if !Command::new(env::current_exe()?).args([ALONE, &file]).status()?.success() {
            return Err(format!("{file} did not run").into());
        }
    }
    Ok(())
}

fn measure(file: &str) -> Result<(), Box<dyn Error>> {
    let compiled =
        Model::load(file, &LoadOptions::default())?.compile(&load_chip("host", &[])?, &Options::default())?;
    let planned = compiled.report().peak_memory_bytes as f64;
    let tensors = |are_weights: bool| {
        let mut arguments = Arguments::default();
        arguments.seed = Some(0);
        arguments.bind_for(&compiled, |it| (it.role == Role::Weight) == are_weights).map(|bound| bound.tensors)
    };
    let before = resident("VmRSS")?;
    forget_peak()?;
    let executable = compiled.bind(&tensors(true)?)?;
    let loading = resident("VmHWM")? - before;
    let inputs = tensors(false)?;
    forget_peak()?;
    (0..RUNS).try_for_each(|_| executable.run(&inputs).map(drop))?;
    let running = resident("VmHWM")? - before;
    let [planned_mb, running_mb, loading_mb] = [planned, running, loading].map(|bytes| bytes / 1e6);
    println!("| `{file}` | {planned_mb:.1} MB | {running_mb:.1} MB | {:.2} | {loading_mb:.1} MB |", running / planned);
    Ok(())
}

/// The bytes of a line of the process's status: `VmRSS` now, and `VmHWM` at the peak.
fn resident(key: &str) -> Result<f64, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.strip_suffix("kB"));
    Ok(1024.0 * line.ok_or("the system does not report resident memory")?.trim().parse::<f64>()?)
}

fn forget_peak() -> std::io::Result<()> {
    fs::write("/proc/self/clear_refs", "5")
}
