//! From text to a syntax tree.

pub mod ast;
mod lexer;

use lalrpop_util::{ParseError, lalrpop_mod};

use super::limits;
use crate::{Diagnostic, Result, SourceFile};

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/dsl/syntax/grammar.rs"
);

pub fn parse(file: SourceFile<'_>) -> Result<Vec<ast::Item>> {
    if file.text.len() > limits::FILE_BYTES {
        let message = format!("the file exceeds the limit of {} MiB", limits::FILE_BYTES >> 20);
        return Err(Diagnostic::new(message).label(file, 0..0, ""));
    }
    grammar::ItemsParser::new().parse(file, lexer::tokens(file)).map_err(|mut error| {
        if let ParseError::UnrecognizedToken { expected, .. } | ParseError::UnrecognizedEof { expected, .. } =
            &mut error
        {
            summarise(expected);
        }
        Diagnostic::from_parse_error(file, error)
    })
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
