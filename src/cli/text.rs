//! Numbers, tables and JSON for a terminal. No control character in a user's file survives these functions.

use std::ops::Range;

use comfy_table::{CellAlignment, Table, presets};
use fusewright_lang::printable;
use serde::Serialize;

/// A user's text, harmless and of a length that can be shown.
pub fn clean(text: &str) -> String {
    printable(text, 1000)
}

/// Three significant digits, with an SI prefix: `41.2 µs`.
pub fn si(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 12] = ["f", "p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E"];
    // Rounding comes first, so that 999.7 is 1.00 k.
    let rounded = format!("{value:.2e}");
    let scaled = rounded.split_once('e').and_then(|(mantissa, exponent)| {
        let (mantissa, exponent): (f64, i32) = (mantissa.parse().ok()?, exponent.parse().ok()?);
        let prefix = PREFIXES.get(usize::try_from(exponent.div_euclid(3) + 5).ok()?)?;
        let shift = exponent.rem_euclid(3);
        let is_small_count = exponent < 3 && value.fract() == 0.0;
        let decimals = if is_small_count { 0 } else { 2 - shift as usize };
        Some(format!("{:.decimals$} {prefix}", mantissa * 10_f64.powi(shift)))
    });
    (scaled.unwrap_or(rounded + " ") + unit).trim_end().to_owned()
}

/// A share of a whole, in whole per cent.
pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole {
        share if share >= 0.5 => format!("{share:.0}%"),
        share if share > 0.0 => "<1%".to_owned(),
        _ => "0%".to_owned(),
    }
}

/// An error with its sign, in per cent.
pub fn signed(error: f64) -> String {
    format!("{:+.1}%", 100.0 * error)
}

/// `1 kernel`, `2 kernels`.
pub fn count(number: impl Into<u128>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Aligned columns, two spaces apart and without rules.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| clean(&cell))));
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if position + 1 < N { 2 } else { 0 }));
    }
    table
}

/// A table in which these columns hold figures, and so are aligned to the right.
pub fn figures<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, columns: Range<usize>) -> String {
    let mut table = table(rows);
    let figures = table.column_iter_mut().take(columns.end).skip(columns.start);
    figures.for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_and_a_prefix() {
        let shown = [0.0, 4.123e-5, 0.5, 12.0, 999.7, 80e9, 1e30].map(|value| si(value, "B"));
        assert_eq!(shown, ["0 B", "41.2 µB", "500 mB", "12 B", "1.00 kB", "80.0 GB", "1.00e30 B"]);
    }
}
