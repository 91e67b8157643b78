//! The header, which declares the four functions and lists a model's tensors. The user's names appear only here.

use std::hash::BuildHasher;

use fusewright_graph::{Graph, Id, Role};
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

/// What follows the prefix in each name that the header declares.
const NAMES: [&str; 9] = ["model", "load", "run", "profile", "free", "weights", "inputs", "outputs", "launches"];

/// The header for the C `source`. `written` has the written program's parameters, and `run` its results.
pub(super) fn header(written: &Graph, run: &Graph, launches: &[String], source: &str) -> String {
    let row = |graph: &Graph, name: &str, id: Id, replaces: Option<usize>| {
        let (ty, replaces) = (&graph[id].ty, replaces.map_or(-1, |input| input as i64));
        format!("{{{}, \"{ty}\", {}, {replaces}}}", quoted(name.as_bytes()), ty.bytes())
    };
    let (weights, inputs): (Vec<_>, Vec<_>) = written.parameters().iter().partition(|it| it.role == Role::Weight);
    let outputs = run.outputs().iter().enumerate().map(|(position, output)| {
        let state = output.replaces.and_then(|at| inputs.iter().position(|it| it.id == written.parameters()[at].id));
        row(run, &format!("output{position}"), output.value, state)
    });
    let [weights, inputs] = [&weights, &inputs].map(|all| all.iter().map(|it| row(written, &it.name, it.id, None)));
    let tables = [
        table("fw_tensor fw_weights", weights, "{0, 0, 0, -1}"),
        table("fw_tensor fw_inputs", inputs, "{0, 0, 0, -1}"),
        table("fw_tensor fw_outputs", outputs, "{0, 0, 0, -1}"),
        table("char *const fw_launches", launches.iter().map(|name| quoted(name.as_bytes())), "0"),
    ];
    // The tables go in last, so that no name of the user's is taken for a placeholder.
    include_str!("header.h")
        .replace("@GUARD@", &format!("FW_MODEL_{:016X}", FxBuildHasher.hash_one((source, &tables))))
        .replace("@RENAME@", &NAMES.map(|name| format!("#define fw_{name} FW_JOIN(FW_PREFIX, {name})")).join("\n"))
        .replace("@RESTORE@", &NAMES.map(|name| format!("#undef fw_{name}")).join("\n"))
        .replace("@TABLES@", &tables.join("\n"))
}

/// A string literal of any bytes. All that could end it, or start an escape or a trigraph, is in octal.
pub(super) fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        if byte.is_ascii_alphanumeric() || b" _.:-/".contains(&byte) {
            text.push(byte.into());
        } else {
            text.push('\\');
            text.extend([byte >> 6, byte >> 3 & 7, byte & 7].map(|digit| char::from(b'0' + digit)));
        }
    }
    text + "\""
}

fn table(declarator: &str, rows: impl Iterator<Item = String>, last: &str) -> String {
    let rows = rows.chain([last.to_owned()]).join(",\n    ");
    format!("__attribute__((unused)) static const {declarator}[] = {{\n    {rows}\n}};\n")
}
