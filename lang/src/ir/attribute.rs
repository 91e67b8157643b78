//! How each kind of attribute is written and read, whichever op has it.

use fusewright_graph::{DType, Dims, Padding, Precision, Reducer, Region, SliceRange, TensorType};
use itertools::Itertools;

use super::block;
use super::syntax::{Literal, LiteralKind, Statement};
use crate::Result;

/// A value with a spelling. Reading what was written gives it back.
pub trait Attribute: Sized {
    fn write(&self) -> String;
    fn read(literal: &Literal<'_>) -> Result<Self>;
}

/// An op's name and attributes, as they are printed.
pub struct Spelling {
    pub name: String,
    /// Each as ` key=value`.
    pub attributes: String,
}

/// The attributes of one statement, and the type that it claims.
pub struct Attributes<'a> {
    pub ty: TensorType,
    statement: &'a Statement<'a>,
    asked: Vec<&'static str>,
}

impl Spelling {
    pub fn new(name: impl ToString) -> Self {
        Self { name: name.to_string(), attributes: String::new() }
    }

    pub fn with(self, key: &str, value: &impl Attribute) -> Self {
        self.with_text(key, &value.write())
    }

    pub fn with_text(mut self, key: &str, text: &str) -> Self {
        self.attributes.extend([" ", key, "=", text]);
        self
    }

    /// Leaves out a value that is the default, as [`Attributes::get_or`] expects.
    pub fn with_unless<T: Attribute + PartialEq>(self, key: &str, value: &T, default: T) -> Self {
        if *value == default { self } else { self.with(key, value) }
    }
}

impl<'a> Attributes<'a> {
    pub fn of(statement: &'a Statement<'a>) -> Result<Self> {
        let ty = TensorType { dtype: DType::read(&statement.dtype)?, shape: Dims::read(&statement.shape)? };
        Ok(Self { ty, statement, asked: Vec::new() })
    }

    pub fn get<T: Attribute>(&mut self, key: &'static str) -> Result<T> {
        T::read(self.literal(key)?)
    }

    pub fn get_or<T: Attribute>(&mut self, key: &'static str, default: T) -> Result<T> {
        self.find(key).map_or(Ok(default), T::read)
    }

    /// A list with an item for each of `count` axes.
    pub fn get_each<T: Attribute + Clone>(&mut self, key: &'static str, count: usize, default: T) -> Result<Vec<T>> {
        self.find(key).map_or(Ok(vec![default; count]), |literal| read_list(literal, count, T::read))
    }

    pub fn literal(&mut self, key: &'static str) -> Result<&'a Literal<'a>> {
        let name = &self.statement.name;
        self.find(key).ok_or_else(|| name.error(format!("`{}` needs the attribute `{key}`", name.as_str())))
    }

    /// Refuses any attribute that was not read.
    pub fn finish(self) -> Result<()> {
        let keys = self.statement.attributes.iter().map(|(key, _)| key);
        if let Some(key) = keys.clone().find(|key| !self.asked.contains(&key.as_str())) {
            let message = format!("`{}` has no attribute `{}`", self.statement.name.as_str(), key.as_str());
            return Err(key.error(message).suggest(key.as_str(), self.asked));
        }
        match keys.duplicates_by(|key| key.as_str()).next() {
            Some(key) => Err(key.error(format!("`{}` is given twice", key.as_str()))),
            None => Ok(()),
        }
    }

    fn find(&mut self, key: &'static str) -> Option<&'a Literal<'a>> {
        self.asked.push(key);
        self.statement.attributes.iter().find(|(name, _)| name.as_str() == key).map(|(_, literal)| literal)
    }
}

pub fn write_list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.format(", "))
}

/// Reads a list of exactly `count` items.
pub fn read_list<T>(literal: &Literal<'_>, count: usize, read: impl Fn(&Literal<'_>) -> Result<T>) -> Result<Vec<T>> {
    match &literal.kind {
        LiteralKind::List(items) if items.len() == count => items.iter().map(read).collect(),
        _ => Err(literal.expected(&format!("a list of {count}"))),
    }
}

macro_rules! words {
    ($($ty:ty: $what:literal),* $(,)?) => {$(
        impl Attribute for $ty {
            fn write(&self) -> String {
                self.to_string()
            }

            fn read(literal: &Literal<'_>) -> Result<Self> {
                literal.text.as_str().parse().map_err(|_| literal.expected($what))
            }
        }
    )*};
}

words! {
    bool: "`true` or `false`",
    usize: "a count",
    u64: "a count",
    i64: "an integer",
    DType: "an element type",
    Reducer: "`sum`, `product`, `max` or `min`",
    Precision: "`default` or `highest`",
}

/// `None` is only ever spelled by leaving the attribute out.
impl<T: Attribute> Attribute for Option<T> {
    fn write(&self) -> String {
        self.iter().map(T::write).collect()
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        T::read(literal).map(Some)
    }
}

impl<T: Attribute> Attribute for Vec<T> {
    fn write(&self) -> String {
        write_list(self.iter().map(T::write))
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        items(literal)?.iter().map(T::read).collect()
    }
}

impl Attribute for Dims {
    fn write(&self) -> String {
        self.to_vec().write()
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        Vec::read(literal).map(Self::from_vec)
    }
}

impl Attribute for [Dims; 2] {
    fn write(&self) -> String {
        self.to_vec().write()
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        Vec::read(literal)?.try_into().map_err(|_| literal.expected("the axes of two operands"))
    }
}

impl Attribute for [usize; 2] {
    fn write(&self) -> String {
        self.to_vec().write()
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        Vec::read(literal)?.try_into().map_err(|_| literal.expected("a pair"))
    }
}

impl Attribute for TensorType {
    fn write(&self) -> String {
        write_list([self.dtype.write(), self.shape.write()].into_iter())
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        match items(literal)? {
            [dtype, shape] => Ok(Self { dtype: Attribute::read(dtype)?, shape: Attribute::read(shape)? }),
            _ => Err(literal.expected("an element type and a shape")),
        }
    }
}

impl Attribute for SliceRange {
    fn write(&self) -> String {
        write_pair(self.start, self.end, self.step, 1)
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        let (start, end, step) = read_pair(literal, "`[start, end]` or `[start, end, step]`", 1)?;
        Ok(Self { start, end, step })
    }
}

impl Attribute for Padding {
    fn write(&self) -> String {
        write_pair(self.low, self.high, self.interior, 0)
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        let (low, high, interior) = read_pair(literal, "`[low, high]` or `[low, high, interior]`", 0)?;
        Ok(Self { low, high, interior })
    }
}

impl Attribute for Region {
    fn write(&self) -> String {
        format!("{{\n  {}\n}}", block::write(self).replace('\n', "\n  "))
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        match &literal.kind {
            LiteralKind::Region(region) => block::read(region, true).map(Self::new),
            _ => Err(literal.expected("a region")),
        }
    }
}

impl Attribute for String {
    fn write(&self) -> String {
        let mut quoted = Self::from('"');
        for character in self.chars() {
            match character {
                '"' | '\\' => quoted.extend(['\\', character]),
                _ if character == '\'' || character.escape_debug().len() == 1 => quoted.push(character),
                _ => quoted.extend(character.escape_unicode()),
            }
        }
        quoted + "\""
    }

    fn read(literal: &Literal<'_>) -> Result<Self> {
        let (LiteralKind::String, quoted) = (&literal.kind, literal.text.as_str()) else {
            return Err(literal.expected("a string"));
        };
        unescape(&quoted[1..quoted.len() - 1]).ok_or_else(|| {
            literal.text.error("the string has an unknown escape").help(r#"the escapes are `\"`, `\\` and `\u{1b}`"#)
        })
    }
}

fn unescape(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (character, after) = match escape.split_at_checked(1)? {
            ("\"", after) => ('"', after),
            ("\\", after) => ('\\', after),
            _ => {
                let (digits, after) = escape.strip_prefix("u{")?.split_once('}')?;
                (char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, after)
            }
        };
        text.extend(plain.chars().chain([character]));
        rest = after;
    }
    Some(text + rest)
}

fn items<'a>(literal: &'a Literal<'a>) -> Result<&'a [Literal<'a>]> {
    match &literal.kind {
        LiteralKind::List(items) => Ok(items),
        _ => Err(literal.expected("a list")),
    }
}

/// Two ends, then a spacing unless it is the usual one.
fn write_pair<T: Attribute>(first: T, last: T, spacing: usize, usual: usize) -> String {
    write_list([first.write(), last.write()].into_iter().chain((spacing != usual).then(|| spacing.write())))
}

fn read_pair<T: Attribute>(literal: &Literal<'_>, form: &str, usual: usize) -> Result<(T, T, usize)> {
    match items(literal) {
        Ok([first, last]) => Ok((T::read(first)?, T::read(last)?, usual)),
        Ok([first, last, spacing]) => Ok((T::read(first)?, T::read(last)?, usize::read(spacing)?)),
        _ => Err(literal.expected(form)),
    }
}
