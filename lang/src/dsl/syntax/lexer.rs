//! Tokens. Brackets and signs are counted here, so that deep nesting is refused before the parser stacks it up.

use logos::Logos;
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::dsl::limits;
use crate::{Diagnostic, Result, SourceFile};

#[derive(Clone, Copy, Debug, Logos)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
pub enum Token<'a> {
    #[regex("as|assert|const|dim|else|fn|for|if|import|in|let|return|state|weight", priority = 3)]
    #[regex(r"[-+*/%@&|^!~<>=.,:;()\[\]{}]|[-+*/<>=!]=|<?=>|\*\*|&&|\|\||<<|>>|\.\.\.?")]
    Symbol(&'a str),
    /// Any character beyond ASCII is taken here and [checked](stranger) later, which keeps the automaton small.
    #[regex(r"[A-Za-z_[^\x00-\x7f\u{feff}]][A-Za-z0-9_[^\x00-\x7f\u{feff}]]*", priority = 2)]
    Name(&'a str),
    #[regex("[0-9][0-9_]*")]
    Integer(&'a str),
    #[regex(r"[0-9]+(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)", |lexer| lexer.slice().parse().ok())]
    Float(f64),
    #[regex(r#""[^"\n]*""#, |lexer| lexer.slice().trim_matches('"'))]
    String(&'a str),
}

pub fn tokens(file: SourceFile<'_>) -> impl Iterator<Item = Result<(usize, Token<'_>, usize)>> {
    let (mut depth, mut signs) = (0_usize, 0);
    Token::lexer(file.text).spanned().map(move |(token, span)| {
        let token = token.map_err(|()| unexpected(file, span.start))?;
        if let Token::Name(name) = token
            && let Some(offset) = stranger(name)
        {
            return Err(unexpected(file, span.start + offset));
        }
        match token {
            Token::Symbol("(" | "[" | "{") => depth += 1,
            Token::Symbol(")" | "]" | "}") => depth = depth.saturating_sub(1),
            _ => {}
        }
        signs = if matches!(token, Token::Symbol("-" | "!" | "~")) { signs + 1 } else { 0 };
        let message = if depth.max(signs) > limits::NESTING {
            format!("brackets or signs nest deeper than the limit of {}", limits::NESTING)
        } else if span.len() > limits::TOKEN_BYTES {
            format!("a name, number or string exceeds the limit of {} bytes", limits::TOKEN_BYTES)
        } else {
            return Ok((span.start, token, span.end));
        };
        Err(Diagnostic::new(message).label(file, span, ""))
    })
}

/// The offset of the first character that Unicode does not allow at its place in a name.
fn stranger(name: &str) -> Option<usize> {
    let is_allowed = |offset, it| if offset == 0 { it == '_' || is_xid_start(it) } else { is_xid_continue(it) };
    name.char_indices().find(|&(offset, character)| !is_allowed(offset, character)).map(|(offset, _)| offset)
}

fn unexpected(file: SourceFile<'_>, offset: usize) -> Diagnostic {
    let error = Diagnostic::unexpected_character(file, offset);
    match file.text.as_bytes()[offset] {
        b'"' => error.help("close the string on the same line"),
        b'\'' => error.help("strings take double quotes"),
        b'#' => error.help("comments start with `//`"),
        _ => error,
    }
}
