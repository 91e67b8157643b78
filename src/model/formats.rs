//! The formats that programs come in. A new one is a row of [`FORMATS`].

use std::path::Path;

use fusewright_lang::dsl::Imports;
use fusewright_lang::{Program, dsl, ir, onnx};

use crate::{Fault, LoadOptions, Result, file};

pub type Reader = fn(&Path, Vec<u8>, &LoadOptions, &mut dyn Imports) -> Result<Program>;

const FORMATS: &[(&str, Reader)] = &[("fw", language), ("fwir", printed_ir), ("onnx", onnx_model)];

/// The reader for a file's extension.
pub fn reader(path: &Path) -> Result<Reader> {
    file::by_extension(path, FORMATS)
}

fn language(path: &Path, content: Vec<u8>, options: &LoadOptions, imports: &mut dyn Imports) -> Result<Program> {
    Ok(dsl::lower(&path.to_string_lossy(), &file::decode(&content), options, imports)?)
}

fn printed_ir(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    if let Some(name) = options.dims.keys().next() {
        return Err(Fault::FixedShapes { name: name.clone() }.at(path));
    }
    Ok(ir::parse(&path.to_string_lossy(), &file::decode(&content))?.into())
}

fn onnx_model(path: &Path, content: Vec<u8>, options: &LoadOptions, _: &mut dyn Imports) -> Result<Program> {
    Ok(onnx::lower(&path.to_string_lossy(), content, options)?)
}
