//! Writes a measurement as a table that reads back as the same program, compiled in the same way.

use fusewright_graph::Role;
use itertools::Itertools;

use super::compiled_with::CompiledWith;
use crate::report::Recipe;
use crate::{Compiled, Fault, Result};

/// A table of one row. It names the model by its whole path, so it may be saved anywhere.
///
/// Each peer's time gets a column of its own, which readers pass over.
pub(crate) fn table_of(compiled: &Compiled, latency_s: f64, source: &str, peers: &[(&str, f64)]) -> Result<String> {
    let (model, recipe) = (compiled.model(), Recipe::of(compiled));
    let unrecorded = [
        ("--set", !recipe.set.is_empty()),
        ("--rules", !recipe.added_rules.is_empty()),
        ("--outputs", !recipe.outputs.is_empty()),
        ("--grad", recipe.grad),
    ];
    if let Some((option, _)) = unrecorded.into_iter().find(|&(_, is_given)| is_given) {
        return Err(model.error(Fault::Unrecorded { option }));
    }
    let file = model.files().first().and_then(|path| std::path::absolute(path).ok()).filter(|path| path.is_file());
    let file = file.ok_or_else(|| model.error(Fault::NoFile))?;
    // A StableHLO row that lists no inputs has one, so they are always listed. Other formats mark their own weights.
    let inputs = model.graph().parameters().iter().positions(|parameter| parameter.role != Role::Weight);
    let input_args = recipe.input_args.or_else(|| super::is_stablehlo(&file).then(|| inputs.collect()));
    let row = [
        ("target", crate::compare::csv::text(compiled.target.name())),
        ("file", file.to_string_lossy().into_owned()),
        ("dims", model.load.dims.iter().map(|(name, value)| format!("{name}={value}")).join(" ")),
        ("input_args", input_args.unwrap_or_default().iter().join(" ")),
        ("compiled_with", CompiledWith::of(&compiled.options).words().join(" ")),
        ("latency_us", format!("{:.3}", 1e6 * latency_s)),
        ("source", source.to_owned()),
    ];
    let peers = peers.iter().map(|(name, seconds)| (format!("{name}_us"), format!("{:.3}", 1e6 * seconds)));
    let cells = row.into_iter().map(|(column, cell)| (column.to_owned(), cell)).chain(peers);
    let (mut table, lines) = (csv::Writer::from_writer(Vec::new()), <[Vec<_>; 2]>::from(cells.unzip()));
    lines.iter().try_for_each(|line| table.write_record(line)).expect("memory takes any write");
    Ok(String::from_utf8_lossy(&table.into_inner().expect("memory takes any write")).into_owned())
}
