//! The formats that programs come in. A new one is a row of [`FORMATS`].

use std::path::Path;

use fusewright_lang::dsl::Imports;
use fusewright_lang::{Program, dsl, ir, onnx, stablehlo};

use super::gradient::differentiate;
use crate::file::{self, Kind, Wanted};
use crate::{Fault, LoadOptions, Result};

type Reader = fn(&Path, Vec<u8>, &LoadOptions, &mut dyn Imports) -> Result<Program>;

/// Each with its extension. The first is that of a stream whose content shows no other.
const FORMATS: &[(&str, (Wanted, Reader))] = &[
    ("fw", (Wanted("Fusewright source", &[Kind::Program]), language)),
    ("fwir", (Wanted("printed IR", &[Kind::PrintedIr]), printed_ir)),
    ("mlir", (Wanted("StableHLO text", &[Kind::StableHlo]), stablehlo_text)),
    ("onnx", (Wanted("an ONNX model", &[Kind::Onnx, Kind::Binary]), onnx_model)),
];

/// Reads a program in the format that its extension names, or else its content.
pub fn read(
    path: &Path,
    kind: Option<Kind>,
    content: impl FnOnce() -> Result<Vec<u8>>,
    options: &LoadOptions,
    imports: &mut dyn Imports,
) -> Result<Program> {
    let formats = || FORMATS.iter().map(|&(_, format)| format);
    let by_content = || match kind {
        Some(kind) => formats().find(|(Wanted(_, kinds), _)| kinds.contains(&kind)),
        None => formats().next().filter(|_| file::is_stream(path)),
    };
    match file::by_extension(path, FORMATS).or_else(|unknown| by_content().ok_or(unknown)) {
        Ok((wanted, reader)) => {
            let mut program = wanted.read(path, kind, || reader(path, content()?, options, imports))?;
            if options.grad {
                let is_imported = wanted.1.iter().any(|kind| matches!(kind, Kind::StableHlo | Kind::Onnx));
                differentiate(&mut program, is_imported).map_err(|fault| fault.at(path))?;
            }
            Ok(program)
        }
        Err(unknown) => Wanted("a program", &[]).read(path, kind, || Err(unknown)),
    }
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
