//! The ops of a launch, by name.

use std::fmt;

use itertools::Itertools;

/// What a launch computes. It prints as `conv+add+max`, or for one half of a split as `(partial) dot`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Ops<'a> {
    /// In order, without reshapes, broadcasts and scalars. A change of layout has only `relayout`.
    pub names: Vec<&'a str>,
    /// Which launch of a split it is.
    pub part: Option<Part>,
}

/// One of the two launches of a split fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    /// Stores a result for each stretch of the fold.
    Partial,
    /// Combines those, and does the rest.
    Combine,
}

impl<'a> Ops<'a> {
    /// Reads the `ops` of a JSON report, which may have been saved by an earlier release.
    pub fn from_report(text: &'a str) -> Self {
        let (part, list) = text.rsplit_once(' ').unwrap_or(("", text));
        Self { names: list.split('+').collect(), part: part.trim_matches(['(', ')']).parse().ok() }
    }
}

impl fmt::Display for Ops<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(part) = self.part {
            write!(f, "({part}) ")?;
        }
        write!(f, "{}", self.names.iter().format("+"))
    }
}
