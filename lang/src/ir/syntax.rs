//! From text to a syntax tree that knows no op by name.

use std::ops::Range;

use lalrpop_util::lalrpop_mod;
use logos::Logos;

use super::VERSION;
use super::limits::{BRACKETS, TOKENS};
use crate::trips::TripCounter;
use crate::{Diagnostic, Result, SourceFile};

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/ir/grammar.rs"
);

/// The nodes and results of a graph or a region.
pub struct Block<'a> {
    pub statements: Vec<Statement<'a>>,
    pub outputs: Vec<Output<'a>>,
    /// Shared by all the blocks of a file, so that counting trips has one bound.
    pub counter: &'a TripCounter,
}

/// `%2 = name(%0, %1) key=value : f32[4]  @ "source"`
pub struct Statement<'a> {
    pub value: Text<'a>,
    pub name: Text<'a>,
    pub operands: Vec<Text<'a>>,
    pub attributes: Vec<(Text<'a>, Literal<'a>)>,
    pub dtype: Literal<'a>,
    pub shape: Literal<'a>,
    pub source: Option<Literal<'a>>,
}

/// `%2`, or `%2 replaces %0`
pub struct Output<'a> {
    pub value: Text<'a>,
    pub replaces: Option<Text<'a>>,
}

pub struct Literal<'a> {
    pub text: Text<'a>,
    pub kind: LiteralKind<'a>,
}

pub enum LiteralKind<'a> {
    /// A name or a number.
    Word,
    String,
    List(Vec<Literal<'a>>),
    Region(Box<Block<'a>>),
}

/// A stretch of a file.
#[derive(Clone)]
pub struct Text<'a> {
    pub file: SourceFile<'a>,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, Logos)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
pub enum Token<'a> {
    #[regex(r"return|replaces|[=,:@()\[\]{}]", priority = 3)]
    Symbol(&'a str),
    #[regex("[-+A-Za-z0-9_.]+", priority = 2)]
    Word(&'a str),
    #[regex("%[A-Za-z0-9_.]+")]
    Value,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    String,
}

pub fn parse<'a>(file: SourceFile<'a>, counter: &'a TripCounter) -> Result<Block<'a>> {
    file.check_tokens::<Token<'_>>(TOKENS)?;
    let mut tokens = tokens(file);
    check_version(file, &mut tokens)?;
    grammar::BlockParser::new().parse(file, counter, tokens).map_err(|error| Diagnostic::from_parse_error(file, error))
}

impl<'a> Text<'a> {
    pub fn as_str(&self) -> &'a str {
        &self.file.text[self.span.clone()]
    }

    /// An error that points here.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).label(self.file, self.span.clone(), "")
    }
}

impl Literal<'_> {
    /// Says that something else belongs here.
    pub fn expected(&self, what: &str) -> Diagnostic {
        self.text.error(match self.kind {
            LiteralKind::Word => format!("expected {what}, found `{}`", self.text.as_str()),
            LiteralKind::String => format!("expected {what}, found a string"),
            LiteralKind::List(ref items) => format!("expected {what}, found a list of {}", items.len()),
            LiteralKind::Region(_) => format!("expected {what}, found a region"),
        })
    }
}

type Spanned<'a> = Result<(usize, Token<'a>, usize)>;

/// The version is read before the grammar is, since a newer one may have changed it.
fn check_version<'a>(file: SourceFile<'a>, tokens: &mut impl Iterator<Item = Spanned<'a>>) -> Result<()> {
    if let Some(Ok((start, Token::Word("fwir"), _))) = tokens.next()
        && let Some(Ok((_, Token::Word(version), end))) = tokens.next()
        && let Ok(version @ 1..) = version.parse::<u32>()
    {
        let message = format!("the file is in version {version} of the IR, and the newest known is {VERSION}");
        let newer = || Text { file, span: start..end }.error(message).help("read it with a newer Fusewright");
        return if version <= VERSION { Ok(()) } else { Err(newer()) };
    }
    let error = Text { file, span: 0..0 }.error("the file is not printed IR");
    Err(error.help(format!("printed IR starts with the line `fwir {VERSION}`")))
}

fn tokens(file: SourceFile<'_>) -> impl Iterator<Item = Spanned<'_>> {
    let mut depth = 0_usize;
    Token::lexer(file.text).spanned().map(move |(token, span)| {
        let token = token.map_err(|()| match file.text.as_bytes()[span.start] {
            b'"' => Diagnostic::unexpected_character(file, span.start).help("close the string on the same line"),
            _ => Diagnostic::unexpected_character(file, span.start),
        })?;
        match token {
            Token::Symbol("[" | "{") => depth += 1,
            Token::Symbol("]" | "}") => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > BRACKETS {
            return Err(
                Text { file, span }.error(format!("lists and regions nest deeper than the limit of {BRACKETS}"))
            );
        }
        Ok((span.start, token, span.end))
    })
}
