//! Writes the result of a fit into a chip file, and leaves the rest of it, comments included, as it is.

use fusewright_kernel::Evidence;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};

use super::evidence::TABLE;

/// What a fit found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fit {
    /// By key, the value of each figure that the measurements say something of. The others return to their defaults.
    pub values: Vec<(String, f64)>,
    /// The measurements' sources, in a few words.
    pub data: String,
    /// The measurements, and the error on them.
    pub evidence: Vec<Evidence>,
}

/// `text` has been read as a chip, and `free` are the keys of its figures that have a range.
pub(crate) fn rewrite<'a>(text: &str, free: impl Iterator<Item = &'a str>, fit: &Fit) -> String {
    let mut document: DocumentMut = text.parse().expect("the text was read as TOML");
    for key in free {
        let item = key.split('.').try_fold(document.as_item_mut(), |item, part| item.get_mut(part));
        let value = fit.values.iter().find(|(fitted, _)| fitted == key).map(|&(_, value)| value);
        item.into_iter().for_each(|figure| restate(figure, value, &fit.data));
    }
    let mut measured = Table::new();
    measured.set_implicit(true);
    for evidence in &fit.evidence {
        let table = measured.entry(&evidence.quantity.to_string()).or_insert_with(toml_edit::table);
        table[&evidence.subject] = toml_edit::value(entry(evidence));
    }
    document.remove(TABLE);
    document.insert(TABLE, Item::Table(measured));
    document.to_string()
}

/// Puts a figure back to its default, and then to the fitted value if there is one.
fn restate(item: &mut Item, value: Option<f64>, data: &str) {
    let Some(figure) = item.as_table_like_mut() else { return };
    let default = figure.remove("default").or_else(|| figure.get("value").cloned()).unwrap_or_default();
    figure.remove("fitted");
    if let Some(value) = value {
        figure.insert("value", toml_edit::value(number(value)));
        figure.insert("fitted", toml_edit::value(data));
        figure.insert("default", default);
    } else {
        figure.insert("value", default);
    }
    item.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
}

fn entry(evidence: &Evidence) -> InlineTable {
    let mut entry = InlineTable::new();
    entry.insert("rows", (evidence.rows as i64).into());
    entry.insert("kinds", evidence.kinds.iter().collect::<Array>().into());
    if let Some(error) = evidence.held_out {
        let ends = [error.low, error.high].map(|end| (end.clamp(-0.999, 1e6) * 1e3).round() / 1e3);
        entry.insert("error", ends.into_iter().collect::<Array>().into());
    }
    entry
}

/// Four significant digits, with an exponent where the built-in files would have one.
fn number(value: f64) -> Value {
    let text = format!("{value:.3e}");
    let rounded: f64 = text.parse().unwrap_or(value);
    let is_plain = rounded == 0.0 || (0.01..1e5).contains(&rounded.abs());
    text.parse().ok().filter(|_| !is_plain).unwrap_or_else(|| rounded.into())
}
