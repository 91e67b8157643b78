//! The language, through its public API.

mod errors;
mod examples;
mod programs;
mod values;

use std::fs;
use std::path::{Path, PathBuf};

use fusewright_lang::Options;
use fusewright_lang::dsl::{Imported, lower};
use fusewright_lang::{Diagnostic, Program};

/// Lowers a text as if it were this file of the repository.
fn lower_as(file: &str, text: &str, options: &Options) -> Result<Program, Diagnostic> {
    lower(file, text, options, &mut import)
}

/// Lowers a text that lies beside the files under `imports`.
fn lower_text(text: &str) -> Result<Program, Diagnostic> {
    lower_as("lang/tests/dsl/imports/model.fw", text, &Options::default())
}

fn lower_file(file: &str, options: &Options) -> Program {
    lower_as(file, &read(repository().join(file)), options).unwrap_or_else(|error| panic!("{error}"))
}

/// Names each file by its path from the root of the repository.
fn import(importer: &str, path: &str) -> Result<Imported, String> {
    let path = repository().join(importer).with_file_name(path).canonicalize().map_err(|_| "no such file")?;
    let name = path.strip_prefix(repository()).unwrap().to_str().unwrap().replace('\\', "/");
    Ok(Imported { name, text: read(path) })
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

fn builtin_name(signature: &str) -> &str {
    signature.split_once('(').unwrap().0
}
