//! The StableHLO importer, through its public API.

mod errors;
mod programs;
mod values;

use std::fs;
use std::path::Path;

use fusewright_lang::{Diagnostic, Options, Program, stablehlo};
use itertools::Itertools;

/// Lowers a text with the options that its first line gives, as in `// --opaque --outputs %0,%1`.
fn lower(text: &str) -> Result<Program, Diagnostic> {
    let mut options = Options::default();
    let mut words = text.lines().next().unwrap_or_default().split(' ');
    while let Some(word) = words.next() {
        let mut list = || words.next().unwrap_or_default().split(',');
        match word {
            "--opaque" => options.opaque = true,
            "--outputs" => options.outputs = list().map(str::to_owned).collect(),
            "--input-args" => options.input_args = Some(list().flat_map(str::parse).collect()),
            _ => {}
        }
    }
    stablehlo::lower("models/model.mlir", text, &options)
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

/// The text of each file of a folder, in order of their names.
fn texts(folder: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stablehlo").join(folder);
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).sorted().map(read).collect()
}
