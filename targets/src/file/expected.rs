//! What a field must hold. An error says it in words, and the schema in JSON.

use std::fmt;
use std::ops::RangeInclusive;

use itertools::Itertools;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expected {
    Number {
        range: RangeInclusive<f64>,
        whole: bool,
    },
    /// Two numbers in order.
    Interval(RangeInclusive<f64>),
    Version(f64),
    Flag,
    Line,
    Lines,
    OneOf(Vec<String>),
    SomeOf(Vec<String>),
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ends = |range: &RangeInclusive<f64>| format!("from {} to {}", short(*range.start()), short(*range.end()));
        match self {
            Self::Number { range, whole: true } => write!(f, "a whole number {}", ends(range)),
            Self::Number { range, whole: false } => write!(f, "a number {}", ends(range)),
            Self::Interval(range) => write!(f, "`[least, most]`, both {}", ends(range)),
            Self::Version(version) => write!(f, "{version}"),
            Self::Flag => f.write_str("true or false"),
            Self::Line => f.write_str("one line of text"),
            Self::Lines => f.write_str("a list of lines of text"),
            Self::OneOf(words) => write!(f, "one of {}", words.iter().format(", ")),
            Self::SomeOf(words) => write!(f, "a list in which each is one of {}", words.iter().format(", ")),
        }
    }
}

fn short(bound: f64) -> String {
    if bound == 0.0 || (0.001..=10_000.0).contains(&bound) { bound.to_string() } else { format!("{bound:e}") }
}
