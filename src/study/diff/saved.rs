//! Reads JSON reports back. Only the keys that a diff needs must be there, so an older or a richer report serves.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::file::{self, Kind, Wanted};
use crate::report::SCHEMA;
use crate::{Diagnostic, Report, Result};

/// What `compile --json` or `compare --json` printed.
#[derive(Clone, Debug)]
pub struct Saved {
    /// By chip: its report, or why it has none.
    pub(super) chips: IndexMap<String, Result<SavedReport, String>>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SavedReport {
    pub target: String,
    pub version: Option<String>,
    #[serde(default)]
    pub dims: IndexMap<String, Value>,
    pub options: Option<IndexMap<String, Value>>,
    pub latency_s: f64,
    pub energy_j: f64,
    pub dram_bytes: f64,
    pub kernel_count: f64,
    pub peak_memory_bytes: f64,
    pub kernels: Vec<Kernel>,
}

/// What a diff keeps of a [report's kernel](crate::report::Kernel).
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "see `report::Kernel`")]
pub struct Kernel {
    pub name: String,
    pub ops: String,
    pub sources: Vec<String>,
    pub count: u64,
    pub latency_s: f64,
    pub overlap_s: f64,
    pub energy_j: f64,
    pub tile: String,
    pub layout: String,
    pub mapping: String,
}

impl Saved {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let wanted = Wanted("a JSON report", &[Kind::Json]);
        file::parse_text(path, wanted, |text| Self::parse(&path.to_string_lossy(), text))
    }

    /// Reads what would be the content of a file of this name.
    pub fn parse(name: &str, content: impl AsRef<[u8]>) -> Result<Self> {
        let text = file::decode(content.as_ref());
        let value = serde_json::from_str(&text).map_err(|cause| not_json(text.trim_start(), &cause));
        Ok(value.and_then(Self::of).map_err(|refusal| refusal.in_file(name))?)
    }

    fn of(mut value: Value) -> Result<Self, Diagnostic> {
        make_whole(&mut value);
        let entries = if let Value::Array(entries) = value { entries } else { vec![value] };
        let mut chips = IndexMap::new();
        for entry in entries {
            let (target, report) = chip(entry)?;
            if chips.insert(target.clone(), report).is_some() {
                return Err(
                    Diagnostic::new(format!("the list has two reports for `{target}`")).help("keep one of them")
                );
            }
        }
        if chips.is_empty() { Err(not_a_report("it is an empty list")) } else { Ok(Self { chips }) }
    }
}

impl From<&Report> for Saved {
    fn from(report: &Report) -> Self {
        let text = serde_json::to_string(report).expect("plain data serialises");
        let saved =
            serde_json::from_str(&text).map_err(|cause| format!("its report has a figure that is no number: {cause}"));
        Self { chips: IndexMap::from([(report.target.clone(), saved)]) }
    }
}

/// Turns each `1.0` into `1`. JSON has one kind of number, and a tool that rewrites a report may spell it either way.
fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|&it| it == it as u64 as f64) {
                *number = (whole as u64).into();
            }
        }
        _ => {}
    }
}

fn chip(entry: Value) -> Result<(String, Result<SavedReport, String>), Diagnostic> {
    /// A key that only this command's JSON has.
    const OTHERS: [(&str, &str); 7] = [
        ("front", "sweep"),
        ("doublings", "explain"),
        ("unexplained", "explain"),
        ("weights", "check"),
        ("family", "targets"),
        ("groups", "validate"),
        ("constants", "calibrate"),
    ];
    if let Some(schema) = entry["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        let refusal = Diagnostic::new(format!("the report has schema {schema}, and this version reads {SCHEMA}"));
        return Err(refusal.help("a newer fusewright wrote it, so compare it with that one"));
    }
    if let Some((_, command)) = OTHERS.iter().find(|(key, _)| entry.get(key).is_some()) {
        return Err(not_a_report(&format!("it is the JSON of `{command}`")));
    }
    match (entry["schema"].as_u64(), entry["target"].as_str(), entry["error"].as_str()) {
        (Some(_), Some(target), Some(error)) => Ok((target.to_owned(), Err(error.to_owned()))),
        (Some(_), Some(target), None) => {
            let report = SavedReport::deserialize(&entry).map_err(|cause| not_a_report(&cause.to_string()))?;
            Ok((target.to_owned(), Ok(report)))
        }
        _ => Err(not_a_report("it lacks a `schema` or a `target`")),
    }
}

fn not_json(text: &str, cause: &serde_json::Error) -> Diagnostic {
    not_a_report(&match text.chars().next() {
        None => "it is empty".to_owned(),
        Some('{' | '[') if cause.is_eof() => "it is cut short".to_owned(),
        Some('{' | '[') => format!("its JSON is not valid: {cause}"),
        Some(_) if text.contains("estimates, not measurements") => "it is the text that a terminal shows".to_owned(),
        Some(_) => "it is not JSON".to_owned(),
    })
}

fn not_a_report(cause: &str) -> Diagnostic {
    Diagnostic::new(format!("the file is not a JSON report: {cause}"))
        .help("save one with `fusewright compile FILE --json > report.json`, or with `compare`")
}
