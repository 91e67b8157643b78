//! The formats that programs come in. A new one is a row of [`FORMATS`].

use std::path::Path;

use fusewright_lang::dsl::Imports;
use fusewright_lang::{Program, dsl, ir, onnx, stablehlo};

use crate::{Fault, LoadOptions, Result, file};

pub type Reader = fn(&Path, Vec<u8>, &LoadOptions, &mut dyn Imports) -> Result<Program>;

const FORMATS: &[(&str, Reader)] =
    &[("fw", language), ("fwir", printed_ir), ("mlir", stablehlo_text), ("onnx", onnx_model)];

/// The reader for a file's extension.
pub fn reader(path: &Path) -> Result<Reader> {
    file::by_extension(path, FORMATS)
}

fn language(path: &Path, content: Vec<u8>, options: &LoadOptions, imports: &mut dyn Imports) -> Result<Program> {
    Ok(dsl::lower(&path.to_string_lossy(), &file::decode(&content), options, imports)?)
}

fn printed_ir(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    refuse_dims(path, options)?;
    Ok(ir::parse(&path.to_string_lossy(), &file::decode(&content))?.into())
}

fn stablehlo_text(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    refuse_dims(path, options)?;
    Ok(stablehlo::lower(&path.to_string_lossy(), &file::decode(&content), options)?)
}

fn onnx_model(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    Ok(onnx::lower(&path.to_string_lossy(), content, options)?)
}

fn refuse_dims(path: &Path, options: &LoadOptions) -> Result<()> {
    options.dims.keys().next().map_or(Ok(()), |name| Err(Fault::FixedShapes { name: name.clone() }.at(path)))
}
