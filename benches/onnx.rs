//! The time and heap that reading ONNX takes: for a model with 1 GB of inline weights, and for any files given.
//!
//! `cargo bench --bench onnx -- [FILE [DIM=N]...]...`

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use fusewright::{LoadOptions, Model, Options, load_chip};
use fusewright_lang::onnx::testing;
use itertools::Itertools;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Layers of 4096 by 4096 `f32` weights, which take 1 GiB in all.
const LAYERS: usize = 16;

fn main() -> Result<(), Box<dyn Error>> {
    println!("| File | Size | Reading | Reading and estimating | Peak heap |\n|---|---|---|---|---|");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let large = folder.path().join("inline_weights.onnx");
    fs::write(&large, large_model())?;
    measure(&large, &LoadOptions::default())?;

    let words = env::args().skip(1).filter(|word| !word.starts_with("--")).collect_vec();
    for file in words.chunk_by(|_, next| next.contains('=')) {
        let mut options = LoadOptions::default();
        for (name, value) in file[1..].iter().filter_map(|word| word.split_once('=')) {
            options = options.with_dim(name, value.parse()?);
        }
        measure(Path::new(&file[0]), &options)?;
    }
    Ok(())
}

fn large_model() -> Vec<u8> {
    let layer = |n| format!("init w{n} f32[4096,4096]:zeros\np{n} = MatMul x{n},w{n}\nx{} = Relu p{n}\n", n + 1);
    testing::encode(&format!("input x0 f32[8,4096]\n{}output x{LAYERS}", (0..LAYERS).map(layer).join("")))
}

fn measure(path: &Path, options: &LoadOptions) -> Result<(), Box<dyn Error>> {
    HEAP.reset_peak_usage();
    let start = Instant::now();
    let model = Model::load(path, options)?;
    let reading = start.elapsed();
    std::hint::black_box(model.compile(&load_chip("h100", &[])?, &Options::default())?.report());
    let [reading, all] = [reading, start.elapsed()].map(|time| time.as_secs_f64() * 1e3);
    let [size, heap] = [path.metadata()?.len() as f64, HEAP.peak_usage() as f64].map(|bytes| bytes / 1e6);
    let name = path.file_name().unwrap_or_default().display();
    println!("| `{name}` | {size:.1} MB | {reading:.1} ms | {all:.0} ms | {heap:.1} MB |");
    Ok(())
}
