//! From text to a syntax tree.

pub mod ast;
mod lexer;

use itertools::Itertools;
use lalrpop_util::{ParseError, lalrpop_mod};

use self::lexer::Token;
use super::limits;
use crate::{Diagnostic, Result, SourceFile};

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/dsl/syntax/grammar.rs"
);

/// The newest version of the language that is read, in programs and in files of rules.
const VERSION: u32 = 1;

/// What a file holds. Only a file of rules has the keyword `rule`, so a program may use the name.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Program,
    Rules,
}

pub fn parse(file: SourceFile<'_>, kind: Kind) -> Result<Vec<ast::Item>> {
    if file.text.len() > limits::FILE_BYTES {
        let message = format!("the file exceeds the limit of {} MiB", limits::FILE_BYTES >> 20);
        return Err(Diagnostic::new(message).label(file, 0..0, ""));
    }
    let header = version_tokens(file, kind)?;
    let tokens = lexer::tokens(file).skip(header).map_ok(|token| match token {
        (start, Token::Name("rule"), end) if kind == Kind::Rules => (start, Token::Symbol("rule"), end),
        _ => token,
    });
    grammar::ItemsParser::new().parse(file, tokens).map_err(|mut error| {
        if let ParseError::UnrecognizedToken { expected, .. } | ParseError::UnrecognizedEof { expected, .. } =
            &mut error
        {
            expected.retain(|terminal| kind == Kind::Rules || terminal != r#""rule""#);
            summarise(expected);
        }
        Diagnostic::from_parse_error(file, error)
    })
}

/// Each whole number that a file spells out, with its offset.
pub fn whole_numbers(file: SourceFile<'_>) -> impl Iterator<Item = (usize, usize)> {
    lexer::tokens(file).filter_map(|token| match token.ok()? {
        (offset, Token::Integer(digits), _) => Some((offset, digits.replace('_', "").parse().ok()?)),
        _ => None,
    })
}

/// The number of tokens in the line `fw 1` or `fwrules 1`, which is optional. A newer version may have another grammar.
fn version_tokens(file: SourceFile<'_>, kind: Kind) -> Result<usize> {
    let (word, format) = match kind {
        Kind::Program => ("fw", "the language"),
        Kind::Rules => ("fwrules", "the format for rules"),
    };
    let mut tokens = lexer::tokens(file);
    let (start, end) = match tokens.next() {
        Some(Ok((start, Token::Name(first), end))) if first == word => (start, end),
        _ => return Ok(0),
    };
    let version = match tokens.next() {
        Some(Ok((_, Token::Integer(digits), _))) => digits.parse().ok(),
        _ => None,
    };
    let (message, help) = match version {
        Some(1..=VERSION) => return Ok(2),
        Some(newer @ 1..) => (
            format!("the file is in version {newer} of {format}, and the newest known is {VERSION}"),
            "read it with a newer Fusewright".to_owned(),
        ),
        _ => (format!("expected a version after `{word}`"), format!("write `{word} {VERSION}`")),
    };
    Err(Diagnostic::new(message).label(file, start..end, "").help(help))
}

/// Where the first terminal is expected, the word stands for all of them.
const CLASSES: [(&str, &str); 5] = [
    ("let for if return assert weight state dim Name", "Statement"),
    ("Float Integer String Name ( [ - ! ~ weight state dim", "Expression"),
    ("== != < <= > >= + - * / % @ ** & | ^ << >> && || as if . [ (", "Operator"),
    ("+ - * / % @ ** & | ^ << >> && || as if . [ (", "Operator"),
    ("Name weight state dim", "Name"),
];

/// Says "an operator" rather than listing twenty.
fn summarise(expected: &mut Vec<String>) {
    for (members, class) in CLASSES {
        let members: Vec<_> = members.split(' ').collect();
        if expected.iter().any(|terminal| terminal.trim_matches('"') == members[0]) {
            expected.retain(|terminal| !members.contains(&terminal.trim_matches('"')));
            expected.push(class.to_owned());
        }
    }
}
