//! Errors as plain data, rendered as rustc renders its own.
//!
//! Whatever the input, a rendering is a few thousand characters at most and holds no control character from it.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use fusewright_graph::text::{nearest, printable};
use itertools::Itertools;
use lalrpop_util::ParseError;

/// Why some input was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The cause, in one line.
    pub message: String,
    /// The place of the fault, then places that explain it.
    pub labels: Vec<Label>,
    /// The file, where it has no lines to point at.
    pub file: Option<Box<str>>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What the user might do.
    pub help: Option<String>,
}

/// A remark on a stretch of one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Label {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// The remark, which may be empty.
    pub message: String,
    /// The line, or the part of a long one that surrounds the stretch.
    excerpt: String,
    /// The stretch, in bytes of the excerpt.
    span: Range<usize>,
}

/// A text, and the name by which the user knows it.
#[derive(Clone, Copy, Debug)]
pub struct SourceFile<'a> {
    /// The name that messages show.
    pub name: &'a str,
    /// The content.
    pub text: &'a str,
}

impl Diagnostic {
    /// An error that has no place yet.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), labels: Vec::new(), file: None, notes: Vec::new(), help: None }
    }

    /// Points at a range of bytes, or at its first line. The first label is the place of the fault.
    #[doc(hidden)]
    pub fn label(mut self, file: SourceFile<'_>, span: Range<usize>, message: impl Into<String>) -> Self {
        self.labels.push(Label::new(file, span, message.into()));
        self
    }

    /// Names the file of a fault that is on no line.
    #[doc(hidden)]
    pub fn in_file(mut self, name: &str) -> Self {
        self.file = Some(name.into());
        self
    }

    /// Adds a fact.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Says what the user might do.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Asks whether the user meant the [`nearest`] candidate, if there is one.
    #[doc(hidden)]
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, candidates) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None => self,
        }
    }

    /// The text to show, with ANSI colours or without.
    pub fn render(&self, colour: bool) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(printable(&self.message, MESSAGE_CHARS)));
        let shown = self.labels.iter().take(LABELS).enumerate();
        for (_, labels) in &shown.chunk_by(|(_, label)| (&label.file, label.line, &label.excerpt)) {
            let labels = labels.collect_vec();
            let (_, first) = labels[0];
            // Blanks stand for what was cut off a long line, so that the column is right. The renderer drops them.
            let cut = first.column - 1 - first.excerpt[..first.span.start].chars().count();
            let annotations = labels.iter().map(|&(position, label)| {
                let kind = if position == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                let message = Some(printable(&label.message, EXCERPT_CHARS)).filter(|message| !message.is_empty());
                kind.span(cut + label.span.start..cut + label.span.end).label(message)
            });
            let snippet = Snippet::source(" ".repeat(cut) + &first.excerpt).line_start(first.line);
            group = group.element(snippet.path(printable(&first.file, NOTE_CHARS)).annotations(annotations));
        }
        let group = group.elements(self.file.iter().map(|file| Origin::path(printable(file, NOTE_CHARS))));
        let notes = self.notes.iter().take(NOTES).map(|note| Level::NOTE.message(printable(note, NOTE_CHARS)));
        let help = self.help.iter().map(|help| Level::HELP.message(printable(help, HELP_CHARS)));
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group.elements(notes).elements(help)])
    }

    /// Describes a syntax error. In the grammar a terminal is either its own text in quotes, as `"("`, or a bare
    /// name for a class of tokens, as `Integer`.
    pub(crate) fn from_parse_error<T>(file: SourceFile<'_>, error: ParseError<usize, T, Self>) -> Self {
        let (span, expected) = match error {
            ParseError::User { error } => return error,
            ParseError::UnrecognizedToken { token: (start, _, end), expected } => (start..end, expected),
            ParseError::UnrecognizedEof { location, expected } => (location..location, expected),
            ParseError::ExtraToken { token: (start, _, end) } => (start..end, Vec::new()),
            ParseError::InvalidToken { location } => return Self::unexpected_character(file, location),
        };
        let found = match &file.text[span.clone()] {
            "" => "end of file".to_owned(),
            text => format!("`{}`", printable(text, TOKEN_CHARS)),
        };
        let expected = expected.iter().map(|terminal| describe_terminal(terminal)).unique().collect_vec();
        let choices = match &expected[..] {
            [] => return Self::new(format!("unexpected {found}")).label(file, span, ""),
            [only] => only.clone(),
            [others @ .., last] => format!("{} or {last}", others.join(", ")),
        };
        if expected.len() <= CHOICES_IN_TITLE {
            Self::new(format!("expected {choices}, found {found}")).label(file, span, format!("expected {choices}"))
        } else {
            Self::new(format!("unexpected {found}")).label(file, span, "").note(format!("expected {choices}"))
        }
    }

    /// Says that no token starts with the character at this byte.
    pub(crate) fn unexpected_character(file: SourceFile<'_>, offset: usize) -> Self {
        let offset = file.text.floor_char_boundary(offset);
        let character = file.text[offset..].chars().next().unwrap_or_default();
        let shown =
            if character.is_ascii_graphic() { character.to_string() } else { character.escape_debug().collect() };
        Self::new(format!("unexpected character `{shown}`")).label(file, offset..offset + character.len_utf8(), "")
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostic {}

/// Returns an error that has no place yet: a formatted message, then optionally `; help:` and another.
macro_rules! bail {
    ($($message:expr),+ $(; help: $($help:expr),+)?) => {
        return Err($crate::Diagnostic::new(format!($($message),+))$(.help(format!($($help),+)))?)
    };
}

/// [`bail`]s unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $($error:tt)+) => {
        if !$holds {
            $crate::diagnostic::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure};

const MESSAGE_CHARS: usize = 400;
const NOTE_CHARS: usize = 240;
/// Help may hold options to paste, which are no use cut short.
const HELP_CHARS: usize = 1000;
const EXCERPT_CHARS: usize = 124;
const TOKEN_CHARS: usize = 40;
const LABELS: usize = 6;
const NOTES: usize = 8;
const CHOICES_IN_TITLE: usize = 4;

impl Label {
    fn new(file: SourceFile<'_>, span: Range<usize>, message: String) -> Self {
        let (before, after) = file.text.split_at(file.text.floor_char_boundary(span.start));
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let (inside, after) = after.split_at(after.floor_char_boundary(span.len()));
        let column = before.chars().count() + 1;

        let is_long = column + inside.chars().count() + after.chars().count() > EXCERPT_CHARS;
        let share = if is_long { EXCERPT_CHARS / 3 } else { EXCERPT_CHARS };
        let before: String = printable(&before.chars().rev().collect::<String>(), share).chars().rev().collect();
        let (inside, after) = (printable(inside, share), printable(after, share));
        let span = before.len()..before.len() + inside.len();
        Self { file: file.name.to_owned(), line, column, message, excerpt: before + &inside + &after, span }
    }
}

fn describe_terminal(terminal: &str) -> String {
    match terminal.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) => format!("`{text}`"),
        None => {
            let class = terminal.to_lowercase();
            format!("{} {class}", if class.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_cut_and_keeps_its_column() {
        let text = format!("first\n{0}é\u{1b}[2J{0}\n", "(".repeat(1_000_000));
        let file = SourceFile { name: "long.fw", text: &text };
        let shown = Diagnostic::new(&text).label(file, 1_000_006..text.len(), &text).note(&text).to_string();
        assert!(shown.starts_with("error: first") && shown.contains("long.fw:2:1000001"), "{shown}");
        assert!(shown.len() < 2000 && !shown.contains('\u{1b}'), "{shown}");
    }

    #[test]
    fn labels_on_one_line_share_it() {
        let file = SourceFile { name: "a.fw", text: "let y = a + b;\r\nf(y)" };
        let error = Diagnostic::new("no").label(file, 10..11, "").label(file, 8..9, "left").label(file, 20..20, "end");
        insta::assert_snapshot!(error.suggest("sofmax", ["max", "softmax"]), @r"
        error: no
         --> a.fw:1:11
          |
        1 | let y = a + b;
          |         - ^
          |         |
          |         left
          |
         ::: a.fw:2:5
          |
        2 | f(y)
          |     - end
          |
          = help: did you mean `softmax`?
        ");
    }
}
