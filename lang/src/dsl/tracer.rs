//! Builds a program one call at a time, for a front end that is outside this crate.
//!
//! A refused call may leave nodes behind, but no warning, and [`Tracer::finish`] keeps only what the outputs need.

use std::sync::Arc;

use fusewright_graph::{CompareOp, Graph, Id, Op, Source};
use indexmap::IndexMap;

use super::module::{Module, prelude};
use super::syntax::ast::{Operator, Prefix};
use super::value::Value;
use super::{eval, operator};
use crate::build::Builder;
use crate::diagnostic::{bail, ensure};
use crate::{Program, Result};

/// A graph under construction, and the functions that may be called on its nodes.
#[derive(Default)]
pub struct Tracer {
    builder: Builder,
    /// The caller's own functions. Later files come first, and see the earlier ones.
    libraries: Vec<Arc<Module>>,
}

impl Tracer {
    /// The nodes so far.
    pub fn graph(&self) -> &Graph {
        &self.builder.graph
    }

    /// The graph, to add parameters, constants and outputs to.
    pub fn graph_mut(&mut self) -> &mut Graph {
        &mut self.builder.graph
    }

    /// Where the next nodes come from.
    pub fn source(&self) -> &Source {
        &self.builder.source
    }

    /// Says where the next nodes come from.
    pub fn set_source(&mut self, source: Source) {
        self.builder.source = source;
    }

    /// Adds the functions of a file. Each hides any earlier function or built-in of its name.
    pub fn define(&mut self, file_name: &str, text: &str) -> Result<()> {
        let library = Module::library(file_name, text, self.libraries.clone())?;
        self.libraries.insert(0, library.into());
        Ok(())
    }

    /// Calls a function by its name, or an operator by its symbol. Tensors must be nodes of this graph.
    pub fn call(&mut self, name: &str, positional: &[Value], keywords: &[(&str, Value)]) -> Result<Value> {
        let module = self.libraries.first().map_or(prelude(), |library| library);
        self.builder.attempt(|builder| {
            let (prefix, infix) = (find(&PREFIXES, name), find(&INFIXES, name));
            if prefix.is_none() && infix.is_none() {
                ensure!(!name.starts_with('_'), "the function `{name}` is private to its file");
                return eval::call_in(module, builder, name, positional, keywords);
            }
            ensure!(keywords.is_empty(), "the operator `{name}` takes no keyword");
            match (prefix, infix, positional) {
                (Some(prefix), _, [operand]) => operator::prefix(builder, prefix, operand),
                (_, Some(infix), [left, right]) => operator::infix(builder, infix, left, right),
                _ => bail!(
                    "the operator `{name}` is given too {} operands",
                    if positional.len() < 2 { "few" } else { "many" }
                ),
            }
        })
    }

    /// The program of every parameter, and of the nodes that its outputs need.
    pub fn finish(self) -> Result<Program> {
        let mut program = self.builder.finish(IndexMap::new());
        program.graph = without_dead_nodes(&program.graph)?;
        Ok(program)
    }
}

const PREFIXES: [(&str, Prefix); 3] = [("-", Prefix::Negate), ("!", Prefix::Not), ("~", Prefix::Not)];

const INFIXES: [(&str, Operator); 21] = [
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("**", Operator::Power),
    ("@", Operator::MatMul),
    ("&", Operator::And),
    ("|", Operator::Or),
    ("^", Operator::Xor),
    ("<<", Operator::ShiftLeft),
    (">>", Operator::ShiftRight),
    ("&&", Operator::AndThen),
    ("||", Operator::OrElse),
    ("==", Operator::Compare(CompareOp::Eq)),
    ("!=", Operator::Compare(CompareOp::Ne)),
    ("<", Operator::Compare(CompareOp::Lt)),
    ("<=", Operator::Compare(CompareOp::Le)),
    (">", Operator::Compare(CompareOp::Gt)),
    (">=", Operator::Compare(CompareOp::Ge)),
    ("as", Operator::As),
];

fn find<T: Copy>(operators: &[(&str, T)], symbol: &str) -> Option<T> {
    operators.iter().find(|(known, _)| *known == symbol).map(|&(_, operator)| operator)
}

fn without_dead_nodes(graph: &Graph) -> Result<Graph> {
    let is_live = graph.needed(graph.outputs().iter().map(|output| output.value), |_| false);
    let (mut kept, mut renamed) = (Graph::default(), vec![None; graph.len()]);
    let rename = |renamed: &[Option<Id>], id: Id| renamed[id.index()].expect("operands precede their users");
    for id in graph.ids() {
        let (node, source) = (&graph[id], graph.source(id).clone());
        renamed[id.index()] = match node.op {
            Op::Parameter(position) => {
                let parameter = &graph.parameters()[position];
                Some(kept.parameter(&parameter.name, parameter.role, node.ty.clone(), source)?)
            }
            _ if is_live[id.index()] => {
                let operands: Vec<_> = node.operands.iter().map(|&operand| rename(&renamed, operand)).collect();
                Some(kept.push(node.op.clone(), &operands, source)?)
            }
            _ => None,
        };
    }
    for output in graph.outputs() {
        let value = rename(&renamed, output.value);
        match output.replaces {
            Some(position) => kept.output_replacing(value, position)?,
            None => kept.output(value),
        }
    }
    Ok(kept)
}
