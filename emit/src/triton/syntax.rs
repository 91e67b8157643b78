//! Python's lines and literals, and the names of element types.

use std::fmt::{Display, Write};

use fusewright_graph::{DType, Graph, Id, Scalar};
use itertools::Itertools;

use crate::EmitError;

/// Indented lines.
#[derive(Default)]
pub(super) struct Lines {
    text: String,
    depth: usize,
}

/// Why something cannot be printed, as the end of a sentence.
#[derive(Clone, Debug)]
pub(super) struct Unprintable(pub String);

pub(super) type Printed<T> = Result<T, Unprintable>;

impl Lines {
    pub fn push(&mut self, line: impl AsRef<str>) {
        let indent = if line.as_ref().is_empty() { 0 } else { 4 * self.depth };
        _ = writeln!(self.text, "{:indent$}{}", "", line.as_ref());
    }

    /// Adds a line, and indents those that follow.
    pub fn open(&mut self, line: impl AsRef<str>) {
        self.push(line);
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
    }

    pub fn append(&mut self, other: &Self) {
        other.text.lines().for_each(|line| self.push(line));
    }

    /// Adds a function with this name and these parameters.
    pub fn define(&mut self, signature: &str, body: &Self) {
        self.open(format!("def {signature}:"));
        if body.text.is_empty() {
            self.push("pass")
        } else {
            self.append(body)
        }
        self.close();
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

impl Unprintable {
    pub fn because<T>(reason: impl Into<String>) -> Printed<T> {
        Err(Self(reason.into()))
    }

    pub fn at(self, graph: &Graph, id: Id) -> EmitError {
        EmitError { what: place(graph, id), reason: self.0 }
    }
}

/// An op and where it came from, for a message.
pub(super) fn place(graph: &Graph, id: Id) -> String {
    match graph.source(id).as_str() {
        "" => format!("`{}`", graph[id].op.name()),
        source => format!("`{}` at {source}", graph[id].op.name()),
    }
}

/// A string literal of printable ASCII, on one line, whatever the text.
pub(super) fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

pub(super) fn tuple(items: impl IntoIterator<Item: Display>) -> String {
    match items.into_iter().exactly_one() {
        Ok(item) => format!("({item},)"),
        Err(items) => format!("({})", items.format(", ")),
    }
}

pub(super) fn literal(value: Scalar, dtype: DType) -> String {
    match dtype {
        DType::U64 => value.as_int().cast_unsigned().to_string(),
        _ if !dtype.is_float() => value.as_int().to_string(),
        _ if value.as_float().is_finite() => format!("{:?}", value.as_float()),
        _ => format!("float(\"{}\")", value.as_float().to_string().to_lowercase()),
    }
}

pub(super) fn torch_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "torch.bool".to_owned(),
        DType::F8 => "torch.float8_e4m3fn".to_owned(),
        DType::F8E5M2 => "torch.float8_e5m2".to_owned(),
        _ => format!("torch.{}", common_name(dtype)),
    }
}

pub(super) fn triton_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "tl.int1".to_owned(),
        DType::F8 => "tl.float8e4nv".to_owned(),
        DType::F8E5M2 => "tl.float8e5".to_owned(),
        _ => format!("tl.{}", common_name(dtype)),
    }
}

fn common_name(dtype: DType) -> String {
    let kind = match dtype {
        DType::BF16 => "bfloat",
        _ if dtype.is_float() => "float",
        _ if dtype.is_signed() => "int",
        _ => "uint",
    };
    format!("{kind}{}", dtype.holder().bits())
}
