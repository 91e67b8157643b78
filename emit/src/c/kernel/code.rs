//! C statements in nested blocks, in which equal expressions get one variable.

use std::fmt::Write;

use indexmap::IndexMap;

#[derive(Default)]
pub(super) struct Code {
    text: String,
    /// Each declaration that is in scope, with its variable.
    declared: IndexMap<String, String>,
    /// By open block, how many declarations came before it.
    blocks: Vec<usize>,
    variables: usize,
}

impl Code {
    pub fn line(&mut self, line: impl AsRef<str>) {
        _ = writeln!(self.text, "{:indent$}{}", "", line.as_ref(), indent = 4 * (self.blocks.len() + 1));
    }

    /// Opens a block after a loop's header, a condition, or nothing.
    pub fn open(&mut self, header: impl AsRef<str>) {
        self.line(format!("{} {{", header.as_ref()).trim_start());
        self.blocks.push(self.declared.len());
    }

    pub fn close(&mut self) {
        self.declared.truncate(self.blocks.pop().expect("a block is open"));
        self.line("}");
    }

    /// A variable that holds an expression. Nothing that it reads may change while its block is open.
    pub fn constant(&mut self, ty: &str, value: &str) -> String {
        let declaration = format!("{ty} {value}");
        if let Some(name) = self.declared.get(&declaration) {
            return name.clone();
        }
        let name = self.variable(&format!("const {ty}"), value);
        self.declared.insert(declaration, name.clone());
        name
    }

    /// A new variable that starts at a value.
    pub fn variable(&mut self, ty: &str, value: &str) -> String {
        let name = format!("v{}", self.variables);
        self.variables += 1;
        self.line(format!("{ty} {name} = {value};"));
        name
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// Multiples of variables, and a constant.
pub(super) fn sum(terms: impl IntoIterator<Item = (String, i64)>, constant: i64) -> String {
    let mut text = String::new();
    for (name, by) in terms.into_iter().chain([(String::new(), constant)]).filter(|term| term.1 != 0) {
        let sign = match (text.is_empty(), by < 0) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        _ = match (name.as_str(), by.unsigned_abs()) {
            ("", by) => write!(text, "{sign}{by}"),
            (name, 1) => write!(text, "{sign}{name}"),
            (name, by) => write!(text, "{sign}{by} * {name}"),
        };
    }
    if text.is_empty() { "0".to_owned() } else { text }
}
