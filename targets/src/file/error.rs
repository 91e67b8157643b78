//! Why a chip could not be loaded. Each message starts with its cause, and quotes only a little of the user's text.

use std::fmt;

use fusewright_graph::text::{nearest_within, printable, tolerance};
use itertools::Itertools;

/// The most characters of the user's text that a message quotes.
const QUOTED: usize = 200;

/// Why a chip could not be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}{}", place.as_ref().map_or(String::new(), |place| format!("\n --> {place}")))]
#[non_exhaustive]
pub struct ChipError {
    /// What is wrong.
    pub fault: Box<Fault>,
    /// Where, unless the fault is in the name of a built-in chip.
    pub place: Option<Place>,
}

/// What is wrong with a chip's description. Fields are named by their dotted keys.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("no built-in chip is named {}{}", quoted(name), hint(nearest))]
    UnknownChip { name: String, nearest: Hint },
    #[error("{} could be any of several chips; choose {}", quoted(name), choices.iter().map(|it| quoted(it)).join(" or "))]
    AmbiguousChip { name: String, choices: Vec<String> },
    #[error("the chip file is not valid TOML: {0}")]
    Syntax(String),
    #[error(
        "the chip file is in version {found} of its format, and the newest known is {known}; \
        read it with a newer Fusewright"
    )]
    Newer { found: u64, known: u64 },
    #[error("the chip lacks the field {}, which must be {expected}", quoted(field))]
    Missing { field: String, expected: String },
    #[error("the chip has no field {}{}", quoted(field), hint(nearest))]
    Unknown { field: String, nearest: Hint },
    #[error("{} must be {expected}, and is {}{}", quoted(field), quoted(found), hint(nearest))]
    Impossible { field: String, expected: String, found: String, nearest: Hint },
    #[error("{} {problem}", quoted(field))]
    Inconsistent { field: String, problem: String },
    #[error("the chip file is over the limit of {0} bytes")]
    TooLong(usize),
}

/// What might have been meant: one close match, several choices, or nothing.
type Hint = Vec<String>;

/// Where a field was given, or should have been.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// In a file.
    File {
        /// The name by which the user knows it.
        name: String,
        /// The line from 1, unless the field is missing.
        line: Option<usize>,
    },
    /// In an override of this key.
    Override(String),
}

impl ChipError {
    /// That of a name which none of these chips has.
    #[doc(hidden)]
    pub fn unknown_chip<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        let nearest =
            closest(name, known.clone()).map_or_else(|| known.map(str::to_owned).collect(), |near| vec![near]);
        Fault::UnknownChip { name: name.to_owned(), nearest }.at(None)
    }
}

impl Fault {
    pub(crate) fn at(self, place: impl Into<Option<Place>>) -> ChipError {
        ChipError { fault: Box::new(self), place: place.into() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { name, line: Some(line) } => write!(f, "{}:{line}", printable(name, QUOTED)),
            Self::File { name, line: None } => f.write_str(&printable(name, QUOTED)),
            Self::Override(key) => write!(f, "--set {}", printable(key, QUOTED)),
        }
    }
}

/// The candidate that `word` most likely stands for: one that it misspells, or one that only adds a table or a unit.
pub(crate) fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let (field, candidates) = (word.rsplit('.').next().unwrap_or(word), candidates.into_iter().collect_vec());
    let misspelt = nearest_within(tolerance(field), word, candidates.iter().copied());
    let word = word.to_lowercase();
    let abbreviated = || candidates.iter().copied().find(|candidate| word.len() > 2 && candidate.contains(&word));
    misspelt.or_else(abbreviated).map(str::to_owned)
}

fn hint(choices: &[String]) -> String {
    match choices {
        [] => String::new(),
        [one] => format!("; did you mean {}?", quoted(one)),
        many => format!("; there are {}", many.iter().map(|choice| printable(choice, QUOTED)).format(", ")),
    }
}

fn quoted(text: &str) -> String {
    format!("`{}`", printable(text, QUOTED))
}
