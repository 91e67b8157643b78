//! Flattens a TOML document and its overrides into values under dotted keys, in the order written.

use indexmap::IndexMap;
use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{ChipError, Fault, Place};

/// Far above any real chip file. It bounds the time that reading one takes.
const LONGEST_FILE: usize = 1 << 16;

pub(super) struct Entry {
    pub value: Value,
    /// As the user wrote it.
    pub text: String,
    pub place: Place,
    pub layer: Layer,
}

/// Where a field is given. A later layer supersedes an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    Base,
    File,
    Override,
}

pub(super) enum Value {
    Number(f64),
    Flag(bool),
    Text(String),
    List(Vec<String>),
    Interval(f64, f64),
    /// Nothing that a chip file holds, such as a date.
    Other,
}

pub(super) fn entries(
    file: &str,
    text: &str,
    overrides: &[(String, String)],
) -> Result<IndexMap<String, Entry>, ChipError> {
    let breaks: Vec<_> = text.bytes().take(LONGEST_FILE).positions(|byte| byte == b'\n').collect();
    let place = |offset: Option<usize>| {
        let line = offset.map(|offset| 1 + breaks.partition_point(|&end| end < offset));
        Place::File { name: file.to_owned(), line }
    };
    if text.len() > LONGEST_FILE {
        return Err(Fault::TooLong(LONGEST_FILE).at(place(None)));
    }
    let document = DeTable::parse(text).map_err(|error| {
        Fault::Syntax(error.message().replace(char::is_control, " ")).at(place(error.span().map(|span| span.start)))
    })?;
    let mut entries = IndexMap::new();
    for (key, value) in leaves(document.get_ref()) {
        let (written, place) = (text.get(value.span()).unwrap_or_default(), place(Some(value.span().start)));
        entries.insert(
            key,
            Entry { value: Value::of(value.get_ref()), text: written.to_owned(), place, layer: Layer::File },
        );
    }
    for (key, text) in overrides {
        let (key, text) = (key.trim(), text.trim());
        // What the file says of the old value, such as its source, does not hold of the new one.
        entries.retain(|known, _| !known.starts_with(key) || super::figure_of(known) != Some(key));
        let value = DeValue::parse(text).map_or_else(|_| Value::Text(text.to_owned()), |x| Value::of(x.get_ref()));
        let place = Place::Override(key.to_owned());
        entries.insert(key.to_owned(), Entry { value, text: text.to_owned(), place, layer: Layer::Override });
    }
    Ok(entries)
}

fn leaves<'a, 'i>(document: &'a DeTable<'i>) -> Vec<(String, &'a Spanned<DeValue<'i>>)> {
    let (mut leaves, mut tables) = (Vec::new(), vec![(String::new(), document)]);
    while let Some((prefix, table)) = tables.pop() {
        for (key, value) in table {
            let key = format!("{prefix}{}", key.get_ref());
            match value.get_ref() {
                DeValue::Table(inner) => tables.push((key + ".", inner)),
                _ => leaves.push((key, value)),
            }
        }
    }
    leaves.sort_by_key(|(_, value)| value.span().start);
    leaves
}

impl Value {
    fn of(value: &DeValue<'_>) -> Self {
        let known = match value {
            DeValue::Integer(x) => i128::from_str_radix(x.as_str(), x.radix()).ok().map(|x| Self::Number(x as f64)),
            DeValue::Float(x) => x.as_str().parse().ok().map(Self::Number),
            DeValue::Boolean(flag) => Some(Self::Flag(*flag)),
            DeValue::String(text) => Some(Self::Text(text.to_string())),
            DeValue::Array(items) => {
                let texts = items.iter().map(|item| item.get_ref().as_str().map(str::to_owned));
                match &items.iter().map(|item| Self::of(item.get_ref())).collect::<Vec<_>>()[..] {
                    &[Self::Number(least), Self::Number(most)] => Some(Self::Interval(least, most)),
                    _ => texts.collect::<Option<_>>().map(Self::List),
                }
            }
            DeValue::Datetime(_) | DeValue::Table(_) => None,
        };
        known.unwrap_or(Self::Other)
    }
}
