//! Why a chip could not be loaded. Each message starts with its cause, and quotes the user's text escaped and short.

use std::fmt;

use itertools::Itertools;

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
            Self::File { name, line: Some(line) } => write!(f, "{}:{line}", printable(name)),
            Self::File { name, line: None } => f.write_str(&printable(name)),
            Self::Override(key) => write!(f, "--set {}", printable(key)),
        }
    }
}

/// The candidate that `word` most likely stands for: one that it misspells, or one that only adds a table or a unit.
pub(crate) fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = printable(word).to_lowercase();
    let tolerance = word.rsplit('.').next().map_or(0, str::len).max(3) / 3;
    let distance = |candidate: &str| {
        let abbreviates = word.len() > 2 && candidate.contains(&word);
        strsim::osa_distance(&word, candidate).min(if abbreviates { tolerance } else { usize::MAX })
    };
    let ranked = candidates.into_iter().map(|candidate| (distance(candidate), candidate));
    let close = ranked.filter(|&(distance, _)| distance <= tolerance);
    close.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate.to_owned())
}

fn hint(choices: &[String]) -> String {
    match choices {
        [] => String::new(),
        [one] => format!("; did you mean {}?", quoted(one)),
        many => format!("; there are {}", many.iter().map(|choice| printable(choice)).format(", ")),
    }
}

fn quoted(text: &str) -> String {
    format!("`{}`", printable(text))
}

/// The start of a text, with its control characters escaped.
fn printable(text: &str) -> String {
    const LONGEST: usize = 200;
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let ellipsis = text.chars().nth(LONGEST).map(|_| "...".to_owned());
    text.chars().take(LONGEST).map(escape).chain(ellipsis).collect()
}
