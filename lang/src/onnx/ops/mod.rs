//! The tables from an op's name to its lowering. A new op is a row of its file's `OPS`, or a function of the
//! [`library`] if the language can express it.

mod control;
mod elementwise;
mod integer;
mod movement;
mod product;
mod qlinear;
mod quantised;
mod reduce;
mod values;
mod window;

use std::mem;

use fusewright_graph::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(super) use self::quantised::Dequantised;
use super::context::Context;
use super::library;
use super::proto::{Function, Node};
use crate::Result;

/// Adds the current node to the graph, and returns its first output.
pub type Lowering = fn(&mut Context<'_>) -> Result<Id>;

/// An op outside ONNX's own domain is named with its domain, as `com.microsoft.QGemm`.
type Table = &'static [(&'static str, Lowering)];

const TABLES: &[Table] = &[
    control::OPS,
    elementwise::OPS,
    product::OPS,
    qlinear::OPS,
    quantised::OPS,
    reduce::OPS,
    window::OPS,
    movement::OPS,
    values::OPS,
];

/// The name of each op that is read, in order. One outside ONNX's own domain starts with its domain.
pub fn supported_ops() -> impl Iterator<Item = &'static str> {
    TABLES.iter().copied().flatten().map(|&(name, _)| name).chain(library::ops()).sorted()
}

/// Lowers another op on these inputs, with the current node's attributes.
fn lower_as(cx: &mut Context<'_>, op: &str, inputs: &[Id]) -> Result<Id> {
    let own =
        (mem::replace(&mut cx.node.inputs, inputs.iter().copied().map(Some).collect()), cx.node.read_inputs.take());
    let result = match TABLES.iter().copied().flatten().find(|&&(name, _)| name == op) {
        Some((_, lowering)) => lowering(cx),
        None => library::lower(cx, op),
    };
    (cx.node.inputs, *cx.node.read_inputs.get_mut()) = own;
    result
}

/// The ops of one model.
pub struct Ops<'m> {
    lowerings: FxHashMap<&'static str, Lowering>,
    /// By domain, name and overload.
    functions: FxHashMap<[&'m str; 3], &'m Function>,
}

/// What a node's op means.
pub enum Callee<'m> {
    Lowering(Lowering),
    Library(&'static str),
    Function(&'m Function),
}

impl<'m> Ops<'m> {
    pub fn new(functions: &'m [Function]) -> Self {
        Self {
            lowerings: TABLES.iter().copied().flatten().copied().collect(),
            functions: functions.iter().map(|it| ([&*it.domain, &it.name, &it.overload], it)).collect(),
        }
    }

    /// A model's own function hides an op of its name.
    pub fn find(&self, node: &'m Node) -> Option<Callee<'m>> {
        if let Some(function) = self.functions.get(&[&*node.domain, &node.op_type, &node.overload]) {
            return Some(Callee::Function(function));
        }
        let op = node.op();
        let written = || library::ops().find(|&name| name == op).map(Callee::Library);
        self.lowerings.get(op.as_str()).copied().map(Callee::Lowering).or_else(written)
    }
}
