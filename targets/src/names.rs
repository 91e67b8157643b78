//! The names that built-in chips go by, which `chips/names.txt` lists.

use std::sync::LazyLock;

use itertools::Itertools;

use crate::{Chip, ChipError, Fault};

/// A chip's names, and the words that may come before them, as [`plain`] spells them.
struct Names {
    chip: &'static str,
    prefixes: Vec<String>,
    names: Vec<String>,
}

static TABLE: LazyLock<Vec<Names>> = LazyLock::new(|| {
    let lines = include_str!("../chips/names.txt").lines().filter(|line| !line.starts_with('#'));
    let rows = lines.filter_map(|line| line.split('|').map(str::trim).collect_tuple()).collect_vec();
    let list = |text: &str| text.split(',').map(plain).filter(|name| !name.is_empty()).collect_vec();
    let names = |chip| {
        let (_, prefixes, others) = rows.iter().copied().find(|row: &(_, _, _)| row.0 == chip).unwrap_or_default();
        Names { chip, prefixes: list(prefixes), names: [list(chip), list(others)].concat() }
    };
    Chip::builtin_names().map(names).collect()
});

/// The one built-in chip that goes by a name.
pub(crate) fn resolve(name: &str) -> Result<&'static str, ChipError> {
    let spelt = plain(name);
    match TABLE.iter().filter(|row| row.has(&spelt)).map(|row| row.chip).collect_vec()[..] {
        [chip] => Ok(chip),
        [] => Err(ChipError::unknown_chip(name, Chip::builtin_names())),
        ref chips => {
            let choices = chips.iter().map(|&chip| chip.to_owned()).collect();
            Err(Fault::AmbiguousChip { name: name.to_owned(), choices }.at(None))
        }
    }
}

impl Names {
    fn has(&self, spelt: &str) -> bool {
        let is_known = |rest: &str| self.names.iter().any(|name| name == rest);
        let mut rest = spelt;
        for prefix in &self.prefixes {
            if is_known(rest) {
                break;
            }
            rest = rest.strip_prefix(prefix).unwrap_or(rest);
        }
        is_known(rest)
    }
}

fn plain(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
