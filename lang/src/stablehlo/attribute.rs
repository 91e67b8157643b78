//! Reads the value of one attribute, in the pretty or the generic spelling.

use fusewright_graph::Dims;
use itertools::Itertools;
use smallvec::SmallVec;

use super::syntax::{Bracket, Item, fields};
use super::{literal, types};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

pub type Integers = SmallVec<[i64; 8]>;

/// A name and the items of its value, of which there are none if the attribute is absent.
#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub name: &'a str,
    pub items: &'a [Item<'a>],
}

impl<'a> Attribute<'a> {
    pub fn is_present(self) -> bool {
        !self.items.is_empty()
    }

    /// What follows the first `count` items, as in `[0] x [1]`.
    pub fn skip(self, count: usize) -> Self {
        Self { items: self.items.get(count..).unwrap_or_default(), ..self }
    }

    /// A word, or a string without its quotes.
    pub fn word(self) -> Result<&'a str> {
        match self.items.first() {
            Some(Item::Word(word) | Item::String(word)) => Ok(word.trim_matches('"')),
            _ => Err(self.expected("a single value")),
        }
    }

    pub fn number<T: std::str::FromStr>(self, what: &str) -> Result<T> {
        self.word()?.parse().map_err(|_| self.expected(what))
    }

    /// An axis or a count.
    pub fn index(self) -> Result<usize> {
        self.number("an integer that is not negative")
    }

    pub fn index_or(self, default: usize) -> Result<usize> {
        if self.is_present() { self.index() } else { Ok(default) }
    }

    /// A `bool` that is false if it is absent. A name that stands alone is true.
    pub fn flag(self) -> Result<bool> {
        match self.word() {
            _ if !self.is_present() => Ok(false),
            Ok("false") => Ok(false),
            Ok(word) if word == "true" || word == self.name => Ok(true),
            _ => Err(self.expected("`true` or `false`")),
        }
    }

    /// What a case of an enum stands for. It is spelt `LT` or `#stablehlo<comparison_direction LT>`.
    pub fn case<T: Copy>(self, cases: &[(&str, T)]) -> Result<T> {
        let written = match self.items {
            [Item::Word(word) | Item::String(word)] => word.trim_matches('"'),
            [Item::Word(_), Item::Group(Bracket::Angle, inner)] => match inner[..] {
                [Item::Word(word)] | [Item::Word(_), Item::Word(word)] => word,
                _ => "",
            },
            _ => "",
        };
        let found = cases.iter().find(|(name, _)| *name == written);
        found
            .map(|case| case.1)
            .ok_or_else(|| self.expected(&format!("one of {}", cases.iter().map(|it| it.0).join(", "))))
    }

    /// The values of a list in square brackets. An absent list is empty.
    pub fn list(self) -> Result<Vec<Self>> {
        match self.items {
            [] => Ok(Vec::new()),
            [Item::Group(Bracket::Square, items)] => Ok(fields(items).map(|items| Self { items, ..self }).collect()),
            _ => Err(self.expected("a list")),
        }
    }

    /// The integers or `bool`s of a list, flattened. An absent list is empty.
    pub fn integers(self) -> Result<Integers> {
        let mut integers = Integers::new();
        let listed = match self.items {
            [] => return Ok(integers),
            [Item::Group(Bracket::Square, items), ..] => &items[..],
            [Item::Word("array"), Item::Group(Bracket::Angle, items), ..] => items.get(2..).unwrap_or_default(),
            [Item::Dense(elements), Item::Colon, Item::Type(ty), ..] => return self.dense_integers(elements, ty),
            _ => return Err(self.expected("a list of integers")),
        };
        flatten(listed, &mut integers).ok_or_else(|| self.expected("a list of integers"))?;
        Ok(integers)
    }

    /// Axes or extents.
    pub fn dims(self) -> Result<Dims> {
        to_dims(&self.integers()?, self.name)
    }

    /// A list of this length, which is all `default` if it is absent.
    pub fn integers_or(self, default: i64, length: usize) -> Result<Integers> {
        let integers = if self.is_present() { self.integers()? } else { SmallVec::from_elem(default, length) };
        ensure!(integers.len() == length, "`{}` needs {length} entries, not {}", self.name, integers.len());
        Ok(integers)
    }

    /// Strides or dilations.
    pub fn steps(self, length: usize) -> Result<Dims> {
        let steps = to_dims(&self.integers_or(1, length)?, self.name)?;
        ensure!(!steps.contains(&0), "each entry of `{}` must be at least 1", self.name);
        Ok(steps)
    }

    pub fn expected(self, what: &str) -> Diagnostic {
        Diagnostic::new(match self.is_present() {
            true => format!("the attribute `{}` must be {what}", self.name),
            false => format!("the attribute `{}` is missing", self.name),
        })
    }

    fn dense_integers(self, elements: &str, ty: &str) -> Result<Integers> {
        let ty = types::tensor(ty)?;
        if ty.dtype.is_float() || ty.elements() > 2 * fusewright_graph::limits::RANK {
            return Err(self.expected("a short list of integers"));
        }
        let tensor = literal::dense(elements, &ty)?;
        Ok(tensor.iter().cycle().take(ty.elements()).map(|element| element.as_int()).collect())
    }
}

pub fn to_dims(integers: &[i64], name: &str) -> Result<Dims> {
    let limit = fusewright_graph::limits::RANK;
    ensure!(integers.len() <= limit, "`{name}` exceeds the limit of {limit} axes");
    let Ok(dims) = integers.iter().map(|&integer| usize::try_from(integer)).collect() else {
        bail!("no entry of `{name}` may be negative, unlike in {integers:?}");
    };
    Ok(dims)
}

fn flatten(items: &[Item<'_>], integers: &mut Integers) -> Option<()> {
    for item in items {
        match item {
            Item::Word(word @ ("true" | "false")) => integers.push((*word == "true").into()),
            Item::Word(word) => integers.push(word.parse().ok()?),
            Item::Group(Bracket::Square, inner) => flatten(inner, integers)?,
            Item::Comma => {}
            _ => return None,
        }
    }
    Some(())
}
