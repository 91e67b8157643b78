//! The limit on the length of a text that a program wrote.

use logos::Logos;

use crate::{Diagnostic, Result, SourceFile};

impl<'a> SourceFile<'a> {
    /// Refuses a file of too many tokens. Counting them takes a small part of the time that parsing them would.
    pub(crate) fn check_tokens<T: Logos<'a, Source = str, Extras = ()>>(self, limit: usize) -> Result<()> {
        if self.text.len() <= limit {
            return Ok(());
        }
        // What is no token is for the parser to report.
        let mut tokens = T::lexer(self.text).spanned().take_while(|(token, _)| token.is_ok());
        tokens.nth(limit).map_or(Ok(()), |(_, span)| {
            Err(Diagnostic::new(format!("the file exceeds the limit of {limit} tokens")).label(self, span, ""))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Logos)]
    #[logos(skip " ")]
    enum Token {
        #[regex("[a-z]+")]
        Word,
    }

    #[test]
    fn a_file_may_have_as_many_tokens_as_the_limit() {
        let file = SourceFile { name: "words", text: "one two three" };
        assert!(file.check_tokens::<Token>(3).is_ok());
        assert_eq!(file.check_tokens::<Token>(2).unwrap_err().message, "the file exceeds the limit of 2 tokens");
    }
}
