//! Tokens. MLIR ends no operation with a mark, and braces both regions and dictionaries, so the lexer decides each.

use logos::{Lexer, Logos};

use crate::stablehlo::limits;
use crate::{Diagnostic, Result, SourceFile};

#[derive(Clone, Copy, Debug, PartialEq, Logos)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
pub enum Token<'a> {
    /// A name, a number, a `@symbol`, an `#alias`, or a sign that no op of ours gives a meaning.
    #[regex(r"[A-Za-z_#@][A-Za-z0-9_$.]*|[-+*/?|&;]")]
    #[regex(r"[-+]?[0-9][A-Za-z0-9_.]*([eE][-+][0-9]+)?")]
    #[regex(r#"@"([^"\\\n]|\\[^\n])*""#)]
    Word(&'a str),
    #[regex(r"%[-A-Za-z0-9_$.]+(#[0-9]+)?")]
    Value(&'a str),
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    String(&'a str),
    #[regex(r"(tensor|tuple|memref|vector|![A-Za-z0-9_$.]+)<", through_closing_angle)]
    #[regex(r"![A-Za-z0-9_$.]+")]
    Type(&'a str),
    /// The elements of a constant are read once its type is known.
    #[token("dense<", through_closing_angle)]
    Dense(&'a str),
    #[regex(r"\^[A-Za-z0-9_$.]+")]
    Label,
    #[token("loc(")]
    OpenLocation,
    #[token("(")]
    OpenRound,
    #[token(")")]
    CloseRound,
    #[token("[")]
    OpenSquare,
    #[token("]")]
    CloseSquare,
    #[token("<")]
    OpenAngle,
    #[token(">")]
    CloseAngle,
    #[token("{")]
    OpenCurly,
    #[token("}")]
    CloseCurly,
    #[token("=")]
    Equals,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("->")]
    Arrow,
    /// A `{` that operations follow.
    OpenRegion,
    /// The gap between two operations.
    Break,
}

type Spanned<'a> = (usize, Token<'a>, usize);

pub struct Tokens<'a> {
    file: SourceFile<'a>,
    lexer: Lexer<'a, Token<'a>>,
    /// The brackets that are open.
    open: Vec<Token<'a>>,
    previous: Spanned<'a>,
    /// The token that follows a `Break`.
    pending: Option<Spanned<'a>>,
}

impl<'a> Tokens<'a> {
    pub fn new(file: SourceFile<'a>) -> Result<Self> {
        file.check_tokens::<Token<'a>>(limits::TOKENS)?;
        let previous = (0, Token::OpenRegion, 0);
        Ok(Self { file, lexer: Token::lexer(file.text), open: Vec::new(), previous, pending: None })
    }

    fn accept(&mut self, mut token: Token<'a>) -> Result<Spanned<'a>> {
        use Token as T;
        let span = self.lexer.span();
        if token == T::OpenCurly && self.operations_follow() {
            token = T::OpenRegion;
        }
        let starts_another = self.starts_another_operation(token, span.start);
        match token {
            T::OpenRound | T::OpenSquare | T::OpenAngle | T::OpenCurly | T::OpenRegion | T::OpenLocation => {
                self.open.push(token);
            }
            T::CloseRound | T::CloseSquare | T::CloseAngle | T::CloseCurly => drop(self.open.pop()),
            _ => {}
        }
        if self.open.len() > limits::BRACKETS {
            let message = format!("brackets nest deeper than the limit of {}", limits::BRACKETS);
            return Err(Diagnostic::new(message).label(self.file, span, ""));
        }
        self.previous = (span.start, token, span.end);
        self.pending = starts_another.then_some(self.previous);
        Ok(if starts_another { (span.start, T::Break, span.end) } else { self.previous })
    }

    /// A dictionary's first key may look like an op's name, but what follows it does not look like operands.
    fn operations_follow(&self) -> bool {
        let mut ahead = self.lexer.clone().map_while(|token| token.ok());
        match ahead.next() {
            Some(Token::Value(_) | Token::Label | Token::Word("return" | "func.return" | "stablehlo.return")) => true,
            Some(first) if is_op_name(first) => {
                !matches!(ahead.next(), Some(Token::Equals | Token::Comma | Token::Colon | Token::CloseCurly))
            }
            _ => false,
        }
    }

    fn starts_another_operation(&self, token: Token<'a>, start: usize) -> bool {
        let may_start = match (self.open.last(), token) {
            (None | Some(Token::OpenRegion), Token::Value(_)) | (None, Token::Type(_)) => true,
            (None, Token::Word(word)) if word.starts_with('#') => true,
            (None | Some(Token::OpenRegion), _) => is_op_name(token),
            _ => false,
        };
        let (_, previous, end) = self.previous;
        may_start
            && match previous {
                Token::Comma | Token::Equals | Token::Colon | Token::Arrow | Token::OpenRegion => false,
                Token::Type(_) | Token::CloseRound => true,
                Token::CloseCurly if is_op_name(token) => true,
                _ => self.file.text[end..start].contains(['\n', '\r']),
            }
    }

    fn unexpected(&self) -> Diagnostic {
        let span = self.lexer.span();
        match self.lexer.slice() {
            text if text.ends_with('<') => Diagnostic::new("this `<` is never closed").label(self.file, span, ""),
            text if text.starts_with('"') => Diagnostic::new("this string is never closed").label(self.file, span, ""),
            _ => Diagnostic::unexpected_character(self.file, span.start),
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Result<Spanned<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(pending) = self.pending.take() {
            return Some(Ok(pending));
        }
        Some(self.lexer.next()?.map_err(|()| self.unexpected()).and_then(|token| self.accept(token)))
    }
}

fn is_op_name(token: Token<'_>) -> bool {
    match token {
        Token::String(_) | Token::Word("return" | "call" | "module") => true,
        Token::Word(word) => word.starts_with(|first: char| first.is_ascii_alphabetic()) && word.contains('.'),
        _ => false,
    }
}

fn through_closing_angle<'a>(lexer: &mut Lexer<'a, Token<'a>>) -> Option<&'a str> {
    let mut depth = 1_usize;
    let last = lexer.remainder().bytes().position(|byte| {
        depth = depth + usize::from(byte == b'<') - usize::from(byte == b'>');
        depth == 0
    })?;
    lexer.bump(last + 1);
    Some(lexer.slice())
}
