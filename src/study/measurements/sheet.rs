//! A CSV file as a spreadsheet saves it: with commas, semicolons or tabs, either decimal mark, a title above the
//! header, empty rows, and names in any letter case.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use fusewright_lang::nearest;
use itertools::Itertools;

use super::notation::Notation;
use crate::file::{self, Kind, Wanted};
use crate::{Error, Fault, Result};

/// The header is among the first records.
const HEADER_WITHIN: usize = 20;

/// The most rows of one table.
const MOST_ROWS: usize = 200_000;

/// The most bytes of one line.
const LINE_BYTES: usize = 1 << 20;

pub(super) struct Sheet<'a> {
    path: &'a Path,
    /// In their [`plain`] spelling.
    columns: Vec<String>,
    /// Each with its line.
    rows: Vec<(usize, StringRecord)>,
    notation: Notation,
}

pub(super) struct Record<'a> {
    sheet: &'a Sheet<'a>,
    line: usize,
    cells: &'a StringRecord,
}

impl<'a> Sheet<'a> {
    /// The header must have one name from each of the `required` lists. The `numeric` columns share a decimal mark.
    pub fn read(path: &'a Path, required: &[&[&str]], numeric: &[&str]) -> Result<Self> {
        file::parse_text(path, Wanted("a CSV table", &[Kind::Table]), |text| Self::parse(path, text, required, numeric))
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.rows.iter().map(|(line, cells)| Record { sheet: self, line: *line, cells })
    }

    /// A warning for each column whose name is nearly that of an optional one which the table lacks.
    pub fn misspellings(&self, optional: &[&str]) -> Vec<String> {
        let lacking = || optional.iter().copied().filter(|name| !self.columns.iter().any(|column| column == name));
        let warning = |found: &String| {
            let name = nearest(found, lacking())?;
            Some(format!("{}: the column `{found}` is not used; did you mean `{name}`?", self.path.display()))
        };
        self.columns.iter().filter(|column| !optional.contains(&column.as_str())).filter_map(warning).collect()
    }

    fn parse(path: &'a Path, text: &str, required: &[&[&str]], numeric: &[&str]) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let refusal = |(line, problem)| Fault::Row { line, problem }.at(path);
        if let Some(before) = text.lines().position(|line| line.len() > LINE_BYTES) {
            return Err(refusal((
                before + 1,
                "the line is over the limit of 1 MiB; check that this is a table".to_owned(),
            )));
        }
        let (delimiter, top, columns) = header(&text, required).map_err(refusal)?;
        // Tables that were joined end to end repeat their header.
        let is_header = |cells: &StringRecord| cells.iter().map(plain).eq(columns.iter().map(String::as_str));
        let below = records(&text, delimiter).filter(|(line, cells)| *line > top && !is_header(cells));
        let rows = below.take(MOST_ROWS + 1).collect_vec();
        let positions = columns.iter().positions(|name| numeric.contains(&name.as_str())).collect_vec();
        let numbers = rows.iter().flat_map(|(_, cells)| positions.iter().filter_map(|&position| cells.get(position)));
        let notation = Notation::of(numbers, delimiter);
        let sheet = Self { path, columns, rows, notation };
        sheet.flaw(top, &text).map(refusal).map_or(Ok(sheet), Err)
    }

    /// What is wrong with the table's shape, and on which line.
    fn flaw(&self, top: usize, text: &str) -> Option<(usize, String)> {
        let spills = |cells: &StringRecord| cells.iter().skip(self.columns.len()).any(|cell| !cell.is_empty());
        // A quote that is left open takes in every row after it.
        let is_open = |cells: &StringRecord| cells.as_slice().contains('\n') && text.matches('"').count() % 2 == 1;
        Some(if let Some(name) = self.columns.iter().filter(|name| !name.is_empty()).duplicates().next() {
            (top, format!("the table has two columns named `{name}`; rename one"))
        } else if self.rows.is_empty() {
            (top, "the table has no rows under its header".to_owned())
        } else if let Some((line, _)) = self.rows.get(MOST_ROWS) {
            (*line, format!("the table is over the limit of {MOST_ROWS} rows; split it"))
        } else if let Some((line, _)) = self.rows.last().filter(|(_, cells)| is_open(cells)) {
            (*line, "a cell opens a quote and does not close it".to_owned())
        } else {
            let (line, _) = self.rows.iter().find(|(_, cells)| spills(cells))?;
            (*line, "the row has more cells than the header; quote any cell that holds the delimiter".to_owned())
        })
    }
}

impl Record<'_> {
    pub fn line(&self) -> usize {
        self.line
    }

    /// Empty if the table or the row lacks the column.
    pub fn text(&self, column: &str) -> &str {
        let position = self.sheet.columns.iter().position(|name| name == column);
        position.and_then(|position| self.cells.get(position)).unwrap_or_default()
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>, String> {
        let read = |text| self.sheet.notation.read(text).map_err(|why| format!("`{column}` is `{text}`, {why}"));
        Some(self.text(column)).filter(|text| !text.is_empty()).map(read).transpose()
    }

    pub fn error(&self, problem: String) -> Error {
        Fault::Row { line: self.line, problem }.at(self.sheet.path)
    }
}

/// The delimiter, line and names of the first record that has the required columns, or what the nearest one lacks.
fn header(text: &str, required: &[&[&str]]) -> Result<(u8, usize, Vec<String>), (usize, String)> {
    let candidates = [b',', b';', b'\t'].into_iter().flat_map(|delimiter| {
        let first = records(text, delimiter).take(HEADER_WITHIN);
        first.map(move |(line, cells)| (delimiter, line, cells.iter().map(plain).collect_vec()))
    });
    let lacking = |columns: &[String]| {
        required.iter().filter(|names| !columns.iter().any(|name| names.contains(&name.as_str()))).collect_vec()
    };
    let (delimiter, line, columns) =
        candidates.min_by_key(|(_, _, columns)| lacking(columns).len()).unwrap_or((b',', 1, Vec::new()));
    match lacking(&columns).first() {
        Some(names) => Err((line, format!("the table's header has no column `{}`", names.join("` or `")))),
        None => Ok((delimiter, line, columns)),
    }
}

/// A column's name as the formats spell it: `Latency (µs)` is `latency_us`.
fn plain(name: &str) -> String {
    let name = name.to_lowercase().replace(['µ', 'μ'], "u");
    name.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).join("_")
}

/// The records that are not empty, each with the line on which it starts.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    let reader =
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All).from_reader(text.as_bytes());
    // Text that is in memory, valid and of any width cannot fail to read.
    reader.into_records().flatten().filter(|cells| cells.iter().any(|cell| !cell.is_empty())).map(|cells| {
        // A record's position is that of the blank lines before it.
        let start = cells.position().map_or((1, 0), |position| (position.line() as usize, position.byte() as usize));
        (start.0 + text.as_bytes()[start.1..].iter().take_while(|&&byte| byte == b'\n').count(), cells)
    })
}
