//! A CSV file as a spreadsheet saves it: with commas, semicolons or tabs, either decimal mark, a title above the
//! header, empty rows, and names in any letter case.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use itertools::Itertools;

use crate::{Error, Fault, Result, file};

/// The header is among the first records.
const HEADER_WITHIN: usize = 20;

/// The most rows of one table.
const MOST_ROWS: usize = 200_000;

pub(super) struct Sheet<'a> {
    path: &'a Path,
    /// In lower case.
    columns: Vec<String>,
    /// Each with its line.
    rows: Vec<(usize, StringRecord)>,
    has_decimal_commas: bool,
}

pub(super) struct Record<'a> {
    sheet: &'a Sheet<'a>,
    line: usize,
    cells: &'a StringRecord,
}

impl<'a> Sheet<'a> {
    /// The header must have one name from each of the `required` lists.
    pub fn read(path: &'a Path, required: &[&[&str]]) -> Result<Self> {
        let text = file::decode(&file::read(path).map_err(|cause| Fault::Read(cause).at(path))?);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let is_met = |cells: &StringRecord, names: &[&str]| cells.iter().any(|it| names.contains(&&*it.to_lowercase()));
        let candidates = [b',', b';', b'\t'].into_iter().flat_map(|delimiter| {
            records(&text, delimiter).take(HEADER_WITHIN).map(move |(line, cells)| (delimiter, line, cells))
        });
        let lacks = |cells: &StringRecord| required.iter().filter(|names| !is_met(cells, names)).collect_vec();
        let nearest = candidates.min_by_key(|(_, _, cells)| lacks(cells).len());
        let (delimiter, top, header) = nearest.unwrap_or((b',', 1, StringRecord::new()));
        if let Some(names) = lacks(&header).first() {
            let problem = format!("the table's header has no column `{}`", names.join("` or `"));
            return Err(Fault::Row { line: top, problem }.at(path));
        }
        let columns = header.iter().map(str::to_lowercase).collect_vec();
        let below = records(&text, delimiter).filter(|(line, cells)| *line > top && *cells != header);
        let rows = below.take(MOST_ROWS + 1).collect_vec();
        let cells = || rows.iter().flat_map(|(_, cells)| cells).filter(|cell| is_numeric(cell));
        let has_decimal_commas = cells().any(|cell| shows_mark(cell, ',', '.'))
            || delimiter == b';'
                && cells().any(|cell| cell.contains(','))
                && !cells().any(|it| shows_mark(it, '.', ','));
        let sheet = Self { path, columns, rows, has_decimal_commas };
        sheet.check(top).map(|()| sheet)
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.rows.iter().map(|(line, cells)| Record { sheet: self, line: *line, cells })
    }

    fn check(&self, top: usize) -> Result<()> {
        let spills = |cells: &StringRecord| cells.iter().skip(self.columns.len()).any(|cell| !cell.is_empty());
        let (line, problem) = if let Some(name) = self.columns.iter().filter(|it| !it.is_empty()).duplicates().next() {
            (top, format!("the table has two columns named `{name}`"))
        } else if self.rows.is_empty() {
            (top, "the table has no rows under its header".to_owned())
        } else if let Some((line, _)) = self.rows.get(MOST_ROWS) {
            (*line, format!("the table is over the limit of {MOST_ROWS} rows"))
        } else if let Some((line, _)) = self.rows.iter().find(|(_, cells)| spills(cells)) {
            (*line, "the row has more cells than the header; quote any cell that holds the delimiter".to_owned())
        } else {
            return Ok(());
        };
        Err(Fault::Row { line, problem }.at(self.path))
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
        let (text, (mark, separator)) =
            (self.text(column), if self.sheet.has_decimal_commas { (',', '.') } else { ('.', ',') });
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
        // A lone `1,234` among decimal points may as well come from a sheet with decimal commas.
        let is_grouped = is_in_thousands(whole, separator) && (text.contains(mark) || whole.len() > 7);
        if whole.contains(separator) && !is_grouped && is_numeric(text) {
            return Err(format!(
                "`{column}` is `{text}`, where `{separator}` may be a decimal mark or may separate thousands; \
                 save the table with one decimal mark and no separators"
            ));
        }
        let plain =
            if is_grouped { format!("{}.{fraction}", whole.replace(separator, "")) } else { text.replace(mark, ".") };
        let number = plain.parse().ok().filter(|number: &f64| number.is_finite());
        if text.is_empty() { Ok(None) } else { number.map(Some).ok_or(format!("`{column}` is `{text}`, not a number")) }
    }

    pub fn error(&self, problem: String) -> Error {
        Fault::Row { line: self.line, problem }.at(self.sheet.path)
    }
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

fn is_numeric(cell: &str) -> bool {
    cell.chars().all(|character| character.is_ascii_digit() || ".,+-eE".contains(character))
}

/// Whether a number has this mark in a place where it cannot separate thousands.
fn shows_mark(cell: &str, mark: char, other: char) -> bool {
    cell.contains(mark) && !is_in_thousands(cell.split(other).next().unwrap_or_default(), mark)
        || cell.contains(other) && cell.rfind(mark) > cell.rfind(other)
}

/// Whether digits are in groups of three after a first that has no leading zero, as in `12,345,678`.
fn is_in_thousands(digits: &str, separator: char) -> bool {
    digits.split_once(separator).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(separator).all(|group| group.len() == 3)
    })
}
