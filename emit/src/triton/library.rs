//! The Python functions that emitted code calls. A module gets only those that it uses.

use rustc_hash::FxHashSet;

/// In each file two empty lines part the definitions, the first part stands in for the rest of a module, and a definition calls only
/// those above it.
const FILES: &[&str] = &[
    include_str!("library/device.py"),
    include_str!("library/nibbles.py"),
    include_str!("library/routines.py"),
    include_str!("library/arguments.py"),
    include_str!("library/launch.py"),
    include_str!("library/graphs.py"),
    include_str!("library/run.py"),
    include_str!("library/ops.py"),
];

/// The definitions that `code` needs, in order.
pub(super) fn used_by(code: &[String]) -> Vec<&'static str> {
    let mut words: FxHashSet<&str> = code.iter().flat_map(|text| words_of(text)).collect();
    let definitions = FILES.iter().flat_map(|file| file.split("\n\n\n").skip(1)).collect::<Vec<_>>();
    let mut used = Vec::new();
    for definition in definitions.into_iter().rev() {
        if name_of(definition).is_some_and(|name| words.contains(name)) {
            words.extend(words_of(definition));
            used.push(definition);
        }
    }
    used.reverse();
    used
}

/// The word after `class` or `def`, or else the one that the definition assigns to.
fn name_of(definition: &str) -> Option<&str> {
    match definition.strip_prefix("class ").or_else(|| Some(definition.split_once("def ")?.1)) {
        Some(rest) => words_of(rest).next(),
        None => words_of(definition.split_once(" = ")?.0).next_back(),
    }
}

pub(super) fn words_of(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
}
