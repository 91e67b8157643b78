//! Numbers, tables and JSON for a terminal. No control character in a user's file survives these functions.

use std::ops::Range;

use comfy_table::{CellAlignment, Column, ColumnConstraint, ContentArrangement, Table, presets};
use fusewright_lang::printable;
use itertools::Itertools;
use serde::Serialize;

use super::terminal;
pub use crate::render::text::{compact, count, digits, percent, plural, si};

/// A user's text, harmless and of a length that can be shown.
pub fn clean(text: &str) -> String {
    printable(text, 1000)
}

/// An error with its sign, in per cent.
pub fn signed(error: f64) -> String {
    format!("{:+.1}%", 100.0 * error)
}

/// Aligned columns, two spaces apart and without rules. On a terminal too narrow for them, the widest wrap.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| clean(&cell))));
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if position + 1 < N { 2 } else { 0 }));
    }
    if let Some(width) = terminal::width() {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width as u16);
    }
    table
}

/// A table whose last column holds sentences, which wrap to the terminal.
pub fn wrapped<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    wrapping(rows).trim_fmt()
}

fn wrapping<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Table {
    let mut table = table(rows);
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(terminal::text_width() as u16);
    table.column_iter_mut().take(N - 1).for_each(keep_whole);
    table
}

/// Rows for [`wrapped`].
pub fn warnings(warnings: &[String]) -> impl Iterator<Item = [String; 2]> {
    warnings.iter().map(|warning| ["warning:".to_owned(), warning.clone()])
}

/// Those that are not empty, with a blank line between.
pub fn sections(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).join("\n\n")
}

/// The terms that are not zero, the greatest first.
pub fn terms<'a>(terms: impl IntoIterator<Item = (&'a str, f64)>, show: impl Fn(f64) -> String) -> String {
    let present = terms.into_iter().filter(|&(_, value)| value > 0.0).sorted_by(|a, b| b.1.total_cmp(&a.1));
    let list = present.map(|(name, value)| format!("{name} {}", show(value))).join(", ");
    if list.is_empty() { "nothing".to_owned() } else { list }
}

pub fn paragraph(text: &str) -> String {
    wrapped([[text.to_owned()]])
}

/// Lines of sentences, which wrap on a terminal and stay whole in a pipe.
pub fn notes(lines: impl IntoIterator<Item = String>) -> String {
    table(lines.into_iter().map(|line| [line])).trim_fmt()
}

/// A table in which these columns hold figures, and so are aligned to the right.
pub fn figures<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, columns: Range<usize>) -> String {
    aligned(table(rows), columns)
}

/// The same, with a last column that wraps as in [`wrapped`].
pub fn figures_and_sentences<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    columns: Range<usize>,
) -> String {
    aligned(wrapping(rows), columns)
}

fn aligned(mut table: Table, columns: Range<usize>) -> String {
    let figures = table.column_iter_mut().take(columns.end).skip(columns.start);
    for column in figures {
        column.set_cell_alignment(CellAlignment::Right);
        keep_whole(column);
    }
    table.trim_fmt()
}

fn keep_whole(column: &mut Column) {
    column.set_constraint(ColumnConstraint::ContentWidth);
}

pub fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("plain data serialises");
    // JSON escapes only the controls below a space, and a terminal acts on others too.
    text.split_inclusive(is_late_control)
        .map(|part| match part.chars().next_back().filter(|&last| is_late_control(last)) {
            Some(last) => format!("{}\\u{:04x}", part.trim_end_matches(last), u32::from(last)),
            None => part.to_owned(),
        })
        .collect()
}

fn is_late_control(character: char) -> bool {
    character > ' ' && character.is_control()
}
