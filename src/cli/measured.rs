//! What `validate` and `calibrate` share: the tables that they read, and the table of errors that they print.

use std::path::{Path, PathBuf};

use clap::Args;
use fusewright::accuracy::{GroupErrors, Groups, LeftOut, Measurement};
use itertools::Itertools;

use crate::output::OutputFile;
use crate::{Result, text};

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
}

impl Tables {
    pub fn read(&self) -> Result<(Vec<Measurement>, Groups)> {
        let tables = self.tables.iter().map(|path| Measurement::read_table(path, self.corpus.as_deref()));
        Ok((
            tables.flatten_ok().try_collect()?,
            self.groups.as_ref().map(Groups::read).transpose()?.unwrap_or_default(),
        ))
    }

    /// A place to write to that is no table, no row's model and not the chip's file.
    pub fn output(&self, path: &Path, rows: &[Measurement], target: Option<&str>) -> Result<OutputFile> {
        let tables = self.tables.iter().chain(&self.groups).map(PathBuf::as_path);
        OutputFile::new(path, tables.chain(rows.iter().filter_map(Measurement::file)).chain(target.map(Path::new)))
    }
}

pub fn errors(groups: &[GroupErrors]) -> String {
    let header = ["chip", "op", "type", "source", "of", "rows", "median", "p90", "signed", "timer"].map(str::to_owned);
    let rows = groups.iter().map(|group| {
        let GroupErrors { target, op, dtype, source, quantity, .. } = group.clone();
        let (rows, signed) = (group.rows.len().to_string(), text::signed(group.signed));
        let [median, p90] = [group.median, group.p90].map(|error| format!("{:.1}%", 100.0 * error));
        let timer = if group.offset_s == 0.0 { String::new() } else { format!("{:+.1} µs", 1e6 * group.offset_s) };
        [target, op, dtype, source, quantity, rows, median, p90, signed, timer]
    });
    text::figures([header].into_iter().chain(rows), 5..10)
}

pub fn left_out(rows: &LeftOut) -> Option<String> {
    (!rows.is_empty()).then(|| text::clean(&format!("Left out: {rows}.")))
}
