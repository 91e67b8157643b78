//! Ops that are written in the language: each function of these files whose name does not start with `_` is the
//! lowering of the op of that name, and returns its outputs.
//!
//! - The node's inputs go to the first parameters, in order. One that is left out takes the parameter's default.
//! - A parameter named `known_...` takes its input's elements as a flat list, so they must be known while reading.
//! - Attributes are keyword arguments, so one that a function does not declare is an error, and is never ignored.
//! - A parameter named `opset` takes the version of ONNX's ops that the node follows.

use std::sync::LazyLock;

use fusewright_graph::{Id, Tensor};
use itertools::Itertools;

use super::context::{Context, required};
use super::proto::{Attribute, Kind};
use crate::Result;
use crate::diagnostic::bail;
use crate::dsl::{Library, Value};

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let text = concat!(
        include_str!("attention.fw"),
        include_str!("elementwise.fw"),
        include_str!("movement.fw"),
        include_str!("recurrent.fw"),
        include_str!("reduce.fw"),
        include_str!("resize.fw"),
        include_str!("sample.fw"),
    );
    Library::new("the library of ONNX ops", text)
});

/// The attributes whose integer is the code of an element type.
const TYPE_ATTRIBUTES: [&str; 2] = ["dtype", "to"];

pub fn ops() -> impl Iterator<Item = &'static str> {
    LIBRARY.names()
}

/// Adds the current node, which is one of [`ops`], to the graph, and returns its first output.
pub fn lower(cx: &mut Context<'_>, op: &str) -> Result<Id> {
    cx.node.read_attributes.get_mut().extend(0..cx.node.attributes.len());
    let parameters = LIBRARY.parameters(op)?;
    let (mut positional, mut keywords) = (Vec::new(), Vec::new());
    for position in 0..cx.node.inputs.len() {
        let parameter = parameters.get(position).copied().unwrap_or_default();
        match input(cx, parameter, position)? {
            Some(value) if positional.len() == position => positional.push(value),
            value => keywords.extend(value.map(|value| (parameter, value))),
        }
    }
    for &(name, given) in &cx.node.attributes {
        keywords.push((name, attribute(cx, name, given)?));
    }
    keywords.extend(parameters.contains(&"opset").then_some(("opset", Value::Integer(cx.node.opset))));
    let outputs = LIBRARY.call(&mut cx.builder, op, &positional, &keywords)?;
    let outputs: Vec<_> = outputs.spread().iter().map(|output| required("an output", output.tensor())).try_collect()?;
    cx.set_outputs(outputs)
}

fn input(cx: &mut Context<'_>, parameter: &str, position: usize) -> Result<Option<Value>> {
    match parameter.strip_prefix("known_") {
        Some(name) => cx.known(name, position)?.as_ref().map(elements).transpose(),
        None => Ok(cx.optional(position).map(Value::Tensor)),
    }
}

fn elements(tensor: &Tensor) -> Result<Value> {
    let dtype = tensor.ty().dtype;
    let elements = tensor.iter().map(|element| match dtype.is_float() {
        true => Value::Float(element.as_float()),
        false => Value::Integer(element.to_position(dtype)),
    });
    Value::list(elements.collect())
}

fn attribute(cx: &Context<'_>, name: &str, attribute: &Attribute) -> Result<Value> {
    let text = |bytes: &[u8]| Value::string(&String::from_utf8_lossy(bytes));
    match attribute.kind() {
        _ if TYPE_ATTRIBUTES.contains(&name) => required(name, cx.dtype(name)?).map(Value::DType),
        Kind::Int => Ok(Value::Integer(attribute.int)),
        Kind::Float => Ok(Value::Float(attribute.float.into())),
        Kind::String => Ok(text(&attribute.string)),
        Kind::Ints => Value::list(attribute.ints.iter().copied().map(Value::Integer).collect()),
        Kind::Strings => Value::list(attribute.strings.iter().map(|bytes| text(bytes)).collect()),
        kind => bail!("the attribute `{name}`, of type {kind:?}, is not supported"),
    }
}
