//! From text to a tree that knows no op by name, so that unknown ops and attributes still parse.
//!
//! Every `&str` in the tree is a slice of the file, and so is also a place. Walking the tree may recurse, since its
//! depth is within the [limit](super::limits::BRACKETS).

mod lexer;

use std::cell::OnceCell;

use fusewright_graph::Source;
use itertools::Itertools;
use lalrpop_util::{ParseError, lalrpop_mod};
use logos::Logos;
use smallvec::SmallVec;

use crate::{Diagnostic, Result, SourceFile};
use lexer::{Token, Tokens};

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/stablehlo/syntax/grammar.rs"
);

/// The content of a file or of a region.
pub struct Block<'a> {
    /// What `^bb0(...)` holds.
    pub parameters: Vec<Item<'a>>,
    pub operations: Vec<Operation<'a>>,
}

/// `%2 = stablehlo.reduce(%0 init: %1) applies ... : (tensor<4xf32>, tensor<f32>) -> tensor<f32> loc(#loc7)`
pub struct Operation<'a> {
    /// All of it.
    pub text: &'a str,
    pub results: Vec<Defined<'a>>,
    /// Without the quotes of the generic form.
    pub name: &'a str,
    pub is_generic: bool,
    /// Whatever follows the name, but for the signature.
    pub items: Vec<Item<'a>>,
    pub signature: Signature<'a>,
    /// Worked out once, however often the op is inlined.
    pub source: OnceCell<Source>,
}

/// `%2`, or `%2:3` for the values `%2#0` to `%2#2`.
pub struct Defined<'a> {
    pub name: &'a str,
    pub count: Option<&'a str>,
}

/// The types after the colon. Without an arrow, the last ones are those of the results.
#[derive(Default)]
pub struct Signature<'a> {
    pub operands: Option<Vec<&'a str>>,
    pub results: Vec<&'a str>,
}

pub enum Item<'a> {
    Word(&'a str),
    Value(&'a str),
    String(&'a str),
    Type(&'a str),
    Dense(&'a str),
    Equals,
    Comma,
    Colon,
    Arrow,
    Group(Bracket, Vec<Self>),
    Location(Vec<Self>),
    Region(Box<Block<'a>>),
}

pub enum Bracket {
    Round,
    Square,
    Angle,
    Curly,
}

/// `%arg0: tensor<4xf32> {tf.aliasing_output = 0 : i32}`
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    pub name: &'a str,
    pub ty: &'a str,
    pub attributes: &'a [Item<'a>],
}

pub fn parse(file: SourceFile<'_>) -> Result<Block<'_>> {
    grammar::BlockParser::new().parse(file.text, Tokens::new(file)?).map_err(|error| match error {
        // Nearly any token may come next, so listing them would not help.
        ParseError::UnrecognizedEof { location, .. } => Diagnostic::new("the file ends too soon")
            .label(file, location..location, "")
            .help("check that it was saved or fetched whole"),
        ParseError::UnrecognizedToken { token, expected } if expected.len() > 6 => {
            Diagnostic::from_parse_error(file, ParseError::ExtraToken { token })
        }
        error => Diagnostic::from_parse_error(file, error),
    })
}

/// What lies between the commas of a list.
pub fn fields<'i, 'a>(items: &'i [Item<'a>]) -> impl Iterator<Item = &'i [Item<'a>]> {
    items.split(|item| matches!(item, Item::Comma)).filter(|field| !field.is_empty())
}

/// The names and numbers of a text that is quoted in a string. Its own strings are passed over.
pub fn quoted_words(string: &str) -> Vec<String> {
    let inner = string.get(1..string.len() - 1).unwrap_or_default();
    let text = inner.split(r"\\").map(|part| part.replace(r"\22", "\"").replace("\\\"", "\"")).join("\\");
    let word = |token| if let Ok(Token::Word(word)) = token { Some(String::from(word)) } else { None };
    Token::lexer(&text).filter_map(word).collect()
}

/// The parameters that a list declares.
pub fn parameters<'a>(items: &'a [Item<'a>]) -> Result<Vec<Parameter<'a>>> {
    let parameter = |declared: &'a [Item<'a>]| match *declared {
        [Item::Value(name), Item::Colon, Item::Type(ty) | Item::Word(ty), ref attributes @ ..] => {
            Ok(Parameter { name, ty, attributes })
        }
        _ => Err(Diagnostic::new("a parameter needs a name and a type, as in `%arg0: tensor<4xf32>`")),
    };
    fields(items).map(parameter).collect()
}

/// Splits `%2#1` into the name that is defined and a position among its values.
pub fn value_name(name: &str) -> (&str, usize) {
    name.split_once('#').map_or((name, 0), |(name, position)| (name, position.parse().unwrap_or(usize::MAX)))
}

impl<'a> Operation<'a> {
    fn new(
        text: &'a str,
        results: Vec<Defined<'a>>,
        name: &'a str,
        items: Vec<Item<'a>>,
        signature: Signature<'a>,
    ) -> Self {
        let (name, is_generic) = (name.trim_matches('"'), name.starts_with('"'));
        Self { text, results, name, is_generic, items, signature, source: OnceCell::new() }
    }

    /// The values used, in the order of the generic form.
    pub fn operands(&self) -> SmallVec<[&'a str; 4]> {
        let (mut operands, mut initial) = (SmallVec::new(), Vec::new());
        for item in &self.items {
            match item {
                Item::Value(name) => operands.push(*name),
                Item::Group(Bracket::Round, inner) => match inner[..] {
                    [Item::Value(input), Item::Word("init"), Item::Colon, Item::Value(init)] => {
                        operands.push(input);
                        initial.push(init);
                    }
                    _ => operands.extend((0..inner.len()).filter_map(|position| match inner[position..] {
                        [Item::Value(_), Item::Equals | Item::Colon, ..] => None,
                        [Item::Value(name), ..] => Some(name),
                        _ => None,
                    })),
                },
                _ => {}
            }
        }
        operands.extend(initial);
        operands
    }

    pub fn regions(&self) -> impl Iterator<Item = &Block<'a>> {
        let items = self.items.iter().flat_map(|item| match item {
            Item::Group(Bracket::Round, inner) => &inner[..],
            _ => std::slice::from_ref(item),
        });
        items.filter_map(|item| if let Item::Region(block) = item { Some(&**block) } else { None })
    }

    /// What each pair of round brackets holds.
    pub fn lists(&self) -> impl Iterator<Item = &[Item<'a>]> {
        self.items.iter().filter_map(|item| match item {
            Item::Group(Bracket::Round, inner) => Some(&inner[..]),
            _ => None,
        })
    }

    /// Every type of the signature.
    pub fn types(&self) -> impl Iterator<Item = &'a str> {
        self.signature.operands.iter().flatten().chain(&self.signature.results).copied()
    }

    pub fn is_return(&self) -> bool {
        matches!(self.name, "return" | "func.return" | "stablehlo.return" | "sdy.return")
    }
}
