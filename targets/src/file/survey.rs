//! Finds all the fields that a reader takes, by running it and noting what it asks.
//!
//! The first file is empty, so what is asked of it is required. Each question that has another answer then leads to a
//! file that gives that answer: with the optional field, with each word of the choice, or with a name in the table.

use indexmap::{IndexMap, IndexSet};

use super::expected::Expected;
use super::{Fields, figure_of};

/// Stands in a key for a name that the file chooses, as in `levels.*.holds`.
pub(super) const ANY_NAME: &str = "*";

/// What a reader wants to know of a key.
#[derive(Clone, Debug)]
pub(super) enum Question {
    Presence,
    Names,
    Value(Expected),
    /// A number that may also be written as a table.
    Figure(Expected),
}

pub(super) struct Field {
    pub expected: Expected,
    pub is_figure: bool,
    pub is_required: bool,
}

/// By dotted key, every field that `read` asks of some file.
pub(super) fn survey(read: &dyn Fn(&mut Fields)) -> IndexMap<String, Field> {
    let (mut found, mut tried) = (IndexMap::new(), IndexSet::new());
    let mut files = vec![Vec::new()];
    while let Some(file) = files.pop() {
        for (key, question) in questions(read, &file) {
            // The parts of a figure are the same for all.
            if figure_of(&key).is_some_and(|figure| found.contains_key(figure)) {
                continue;
            }
            let untried = other_answers(&key, &question).into_iter().filter(|answer| tried.insert(answer.clone()));
            files.extend(untried.map(|answer| [file.clone(), vec![answer]].concat()));
            let is_figure = matches!(question, Question::Figure(_));
            if let Question::Value(expected) | Question::Figure(expected) = question {
                let field = Field { expected, is_figure, is_required: file.is_empty() };
                found.entry(key).or_insert(field).is_figure |= is_figure;
            }
        }
    }
    found
}

/// No question fails, so a reader goes on through a file that is all faults.
fn questions(read: &dyn Fn(&mut Fields), file: &[(String, String)]) -> Vec<(String, Question)> {
    let mut fields = Fields::parse("", "", file).expect("an empty text is TOML");
    fields.questions = Some(Vec::new());
    read(&mut fields);
    fields.questions.unwrap_or_default()
}

/// Each is a key and the text of its value.
fn other_answers(key: &str, question: &Question) -> Vec<(String, String)> {
    match question {
        Question::Presence => vec![(key.to_owned(), String::new())],
        Question::Names => vec![(format!("{key}.{ANY_NAME}"), String::new())],
        Question::Value(Expected::OneOf(words)) => words.iter().map(|word| (key.to_owned(), word.clone())).collect(),
        Question::Value(_) | Question::Figure(_) => Vec::new(),
    }
}

impl Fields {
    pub(super) fn note(&mut self, key: &str, question: impl FnOnce() -> Question) {
        if let Some(questions) = &mut self.questions {
            questions.push((key.to_owned(), question()));
        }
    }
}
