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
    refuse_import_options(path, options)?;
    Ok(dsl::lower(&path.to_string_lossy(), &file::decode(&content), options, imports)?)
}

fn printed_ir(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    refuse_dims(path, options)?;
    refuse_import_options(path, options)?;
    Ok(ir::parse(&path.to_string_lossy(), &file::decode(&content))?.into())
}

fn stablehlo_text(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    refuse_dims(path, options)?;
    Ok(stablehlo::lower(&path.to_string_lossy(), &file::decode(&content), options)?)
}

fn onnx_model(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    refuse_input_args(path, options)?;
    Ok(onnx::lower(&path.to_string_lossy(), content, options)?)
}

fn refuse_dims(path: &Path, options: &LoadOptions) -> Result<()> {
    options.dims.keys().next().map_or(Ok(()), |name| Err(Fault::FixedShapes { name: name.clone() }.at(path)))
}

/// For the formats that mark their weights themselves.
fn refuse_input_args(path: &Path, options: &LoadOptions) -> Result<()> {
    let fault = Fault::NeedlessOption { option: "--input-args", formats: "StableHLO" };
    if options.input_args.is_some() { Err(fault.at(path)) } else { Ok(()) }
}

/// For the formats that hold only ops of our own.
fn refuse_import_options(path: &Path, options: &LoadOptions) -> Result<()> {
    refuse_input_args(path, options)?;
    let given = [("--opaque", options.opaque), ("--outputs", !options.outputs.is_empty())].into_iter().find(|it| it.1);
    given.map_or(Ok(()), |(option, _)| Err(Fault::NeedlessOption { option, formats: "StableHLO and ONNX" }.at(path)))
}
