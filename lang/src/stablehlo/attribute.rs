//! Finds an op's attributes, wherever its form puts them.
//!
//! The pretty form has `dims = [0, 1]`, and the generic form `<{broadcast_dimensions = array<i64: 0, 1>}>`. Both are
//! a name, `=` and a value at some depth of brackets, so one search for either name serves.

use fusewright_graph::Dims;
use smallvec::SmallVec;

use super::syntax::{Bracket, Item, Operation};
use super::{literal, types};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

pub type Integers = SmallVec<[i64; 8]>;

/// The items that follow `name =`. They run on past the value, and are empty if the attribute is absent.
#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub name: &'a str,
    pub items: &'a [Item<'a>],
}

impl<'a> Operation<'a> {
    /// The attribute that has one of these names.
    pub fn attribute(&'a self, names: &[&'a str]) -> Attribute<'a> {
        Attribute::find(&self.items, names)
    }

    /// Whether a keyword, such as a case of an enum, occurs among the op's attributes.
    pub fn mentions(&self, keyword: &str) -> bool {
        any_word(&self.items, &|word| word == keyword)
    }

    /// The function that a call names, or the target of a `custom_call`.
    pub fn symbol(&'a self) -> Option<&'a str> {
        let first = self.items.iter().find_map(|item| match item {
            Item::Word(word) => word.strip_prefix('@'),
            _ => None,
        });
        let named = || self.attribute(&["callee", "decomposition", "call_target_name", "sym_name"]).word().ok();
        first.or_else(named).map(|name| name.trim_start_matches('@').trim_matches('"'))
    }
}

impl<'a> Attribute<'a> {
    pub fn find(items: &'a [Item<'a>], names: &[&'a str]) -> Self {
        search(items, names).unwrap_or(Self { name: names[0], items: &[] })
    }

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

    pub fn is_true(self) -> bool {
        matches!(self.word(), Ok("true"))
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

/// Whether some word or string passes a test. Regions and locations are not searched.
pub fn any_word(items: &[Item<'_>], test: &impl Fn(&str) -> bool) -> bool {
    items.iter().any(|item| match item {
        Item::Word(word) => test(word),
        Item::String(string) => test(string.trim_matches('"')),
        Item::Group(_, inner) => any_word(inner, test),
        _ => false,
    })
}

fn search<'a>(items: &'a [Item<'a>], names: &[&str]) -> Option<Attribute<'a>> {
    (0..items.len()).find_map(|position| match &items[position..] {
        [Item::Word(name), Item::Equals, items @ ..] if names.contains(name) => Some(Attribute { name, items }),
        [Item::Group(_, inner), ..] => search(inner, names),
        _ => None,
    })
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
