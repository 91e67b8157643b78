//! What `validate` and `calibrate` share: the tables that they read, and the table of errors that they print.

use std::path::PathBuf;

use clap::Args;

use super::grid::{self, Column};
use super::options::backend;
use super::{Result, output, terminal, text};
use crate::accuracy::{GroupErrors, Groups, LeftOut, Measurement};
use crate::{Backend, Observer, Options, Registry};

#[derive(Args)]
pub struct Tables {
    /// Measurements of single ops or of whole models
    #[arg(value_name = "CSV", required = true)]
    tables: Vec<PathBuf>,
    /// Counts only the single-op rows of the groups that this table lists, and fits each group's timer offset
    #[arg(long, value_name = "CSV")]
    groups: Option<PathBuf>,
    /// The folder that holds the models that the tables name
    #[arg(long, value_name = "FOLDER")]
    corpus: Option<PathBuf>,
    /// Estimates the rows for the code that this emitter prints, and not for the chip's best usual software
    #[arg(long, value_name = "CODE", value_parser = backend())]
    backend: Option<Backend>,
}

impl Tables {
    pub fn read(&self) -> Result<(Vec<Measurement>, Groups)> {
        let mut rows = Vec::new();
        for path in &self.tables {
            let (own, warnings) = Measurement::read_with_warnings(path, self.corpus.as_deref())?;
            output::warn(&warnings);
            rows.extend(own);
        }
        let groups = self.groups.as_ref().map(Groups::read).transpose()?.unwrap_or_default();
        output::warn(&groups.warnings);
        Ok((rows, groups))
    }

    /// How rows are compiled: by default, as they would be by `compile`.
    pub fn options(&self, registry: &Registry, observer: &Observer) -> Options {
        let mut options = registry.options();
        options.observer = observer.clone();
        options.backend = self.backend.or(options.backend);
        options
    }
}

pub fn errors(groups: &[GroupErrors]) -> String {
    let words = |heading, cell: fn(&GroupErrors) -> &String| Column::words(heading, groups.iter().map(cell).cloned());
    let figures = |heading, cell: fn(&GroupErrors) -> String| Column::figures(heading, groups.iter().map(cell));
    let names = [words("chip", |it| &it.target), words("op", |it| &it.op), words("type", |it| &it.dtype)];
    let origin = vec![words("source", |it| &it.source), words("of", |it| &it.quantity)];
    let errors = vec![
        figures("rows", |it| it.rows.len().to_string()),
        figures("median", |it| format!("{:.1}%", 100.0 * it.median)),
        figures("p90", |it| format!("{:.1}%", 100.0 * it.p90)),
        figures("signed", |it| text::signed(it.signed)),
        figures("timer", |it| if it.offset_s == 0.0 { String::new() } else { format!("{:+.1} µs", 1e6 * it.offset_s) }),
    ];
    grid::render_within(terminal::width().unwrap_or(usize::MAX), &names, &[origin, errors])
}

pub fn left_out(rows: &LeftOut) -> Option<String> {
    (!rows.is_empty()).then(|| text::clean(&format!("Left out: {rows}.")))
}
