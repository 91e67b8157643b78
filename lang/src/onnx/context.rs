//! What a lowering sees: one node's inputs, attributes and opset, and the graph to add to.
//!
//! Whatever is missing, of the wrong kind or never read is an error. Errors have no place: the walk adds the
//! node's name.

use std::cell::RefCell;

use fusewright_graph::{DType, Dims, Id, Op, Scalar, Tensor, TensorType};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::known::Known;
use super::proto::{self, Attribute, Kind};
use super::walk::Walk;
use super::{ops, tensor};
use crate::build::Builder;
use crate::diagnostic::{bail, ensure};
use crate::dsl::{Value, call_builtin};
use crate::trips::TripCounter;
use crate::{Diagnostic, Result};

/// One model, on its way into a graph.
pub struct Context<'m> {
    pub builder: Builder,
    /// The node being lowered.
    pub node: Node<'m>,
    pub known: Known,
    pub counter: TripCounter,
    pub dequantised: ops::Dequantised,
    pub walk: Walk<'m>,
}

/// A node with its names resolved.
#[derive(Default)]
pub struct Node<'m> {
    /// The version of ONNX's own ops that the node follows.
    pub opset: i64,
    pub inputs: Vec<Option<Id>>,
    pub outputs: &'m [String],
    pub attributes: Vec<(&'m str, &'m Attribute)>,
    /// The outputs after the first, by position.
    pub further: Vec<(usize, Id)>,
    /// The positions of the inputs and of the attributes that the lowering has read.
    pub read_inputs: RefCell<FxHashSet<usize>>,
    pub read_attributes: RefCell<FxHashSet<usize>>,
}

/// Inputs and outputs.
impl Context<'_> {
    pub fn input(&self, position: usize) -> Result<Id> {
        self.optional(position).ok_or_else(|| Diagnostic::new(format!("input {position} is missing")))
    }

    pub fn optional(&self, position: usize) -> Option<Id> {
        self.node.read_inputs.borrow_mut().insert(position);
        self.node.inputs.get(position).copied().flatten()
    }

    /// The first inputs.
    pub fn inputs<const N: usize>(&self) -> Result<[Id; N]> {
        let inputs: Vec<_> = (0..N).map(|position| self.input(position)).try_collect()?;
        Ok(std::array::from_fn(|position| inputs[position]))
    }

    /// Every input, of which there is at least one.
    pub fn variadic(&self) -> Result<Vec<Id>> {
        (0..self.node.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// Whether the node names the output at this position.
    pub fn wants(&self, position: usize) -> bool {
        self.node.outputs.get(position).is_some_and(|name| !name.is_empty())
    }

    /// Gives an output after the first, which a lowering returns.
    pub fn set_output(&mut self, position: usize, value: Id) {
        self.node.further.push((position, value));
    }

    /// Gives every output, and returns the first.
    pub fn set_outputs(&mut self, values: impl IntoIterator<Item = Id>) -> Result<Id> {
        let mut values = values.into_iter().enumerate();
        let Some((_, first)) = values.next() else { bail!("the node has no output") };
        self.node.further.extend(values);
        Ok(first)
    }
}

/// Attributes.
impl<'m> Context<'m> {
    pub fn has(&self, name: &str) -> bool {
        self.node.attributes.iter().any(|&(own, _)| own == name)
    }

    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, Kind::Int)?.map(|attribute| attribute.int))
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.int(name)?.unwrap_or(default))
    }

    pub fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int_or(name, default.into())? != 0)
    }

    pub fn float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.attribute(name, Kind::Float)?.map(|attribute| attribute.float.into()))
    }

    pub fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.float(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&'m [i64]>> {
        Ok(self.attribute(name, Kind::Ints)?.map(|attribute| &attribute.ints[..]))
    }

    pub fn string_or(&self, name: &str, default: &'m str) -> Result<&'m str> {
        let Some(attribute) = self.attribute(name, Kind::String)? else { return Ok(default) };
        str::from_utf8(&attribute.string).map_err(|_| Diagnostic::new(format!("the attribute `{name}` is not UTF-8")))
    }

    /// An element type. Code 0 is as good as none.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.filter(|&code| code != 0).map(tensor::dtype).transpose()
    }

    pub fn subgraph(&self, name: &str) -> Result<&'m proto::Graph> {
        required(name, self.attribute(name, Kind::Graph)?.and_then(|attribute| attribute.graph.as_deref()))
    }

    /// The axis of `x` that the attribute `axis` names.
    pub fn axis_or(&self, x: Id, default: i64) -> Result<usize> {
        self.builder.axis(x, self.int_or("axis", default)?)
    }

    pub fn attribute(&self, name: &str, kind: Kind) -> Result<Option<&'m Attribute>> {
        let Some((at, &(_, found))) = self.node.attributes.iter().find_position(|it| it.0 == name) else {
            return Ok(None);
        };
        self.node.read_attributes.borrow_mut().insert(at);
        ensure!(found.kind() == kind, "the attribute `{name}` must be of type {kind:?}, not {:?}", found.kind());
        Ok(Some(found))
    }
}

/// Values that are known while reading.
impl Context<'_> {
    /// The value of a tensor, if the file alone decides it.
    pub fn peek(&mut self, x: Id) -> Option<Tensor> {
        let graph = &self.builder.graph;
        self.known.holds(graph, x).then(|| self.known.value(graph, x).ok())?
    }

    /// The value of a tensor of one element, if the file alone decides it.
    pub fn peek_number(&mut self, x: Id) -> Option<f64> {
        (self.builder.ty(x).elements() == 1).then(|| self.peek(x))?.map(|value| value.to_f64()[0])
    }

    /// The value of the input at this position, which ONNX calls `name`.
    pub fn known(&mut self, name: &str, position: usize) -> Result<Option<Tensor>> {
        let Some(x) = self.optional(position) else { return Ok(None) };
        self.known.value(&self.builder.graph, x).map(Some).map_err(|mut error| {
            error.message = format!("`{name}` must be known before the model runs, but {}", error.message);
            error
        })
    }

    /// The integers of the input at this position, or of the attribute that older opsets have in its place.
    pub fn known_ints(&mut self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        let Some(value) = self.known(name, position)? else { return Ok(self.ints(name)?.map(<[i64]>::to_vec)) };
        let dtype = value.ty().dtype;
        ensure!(dtype.is_integer(), "`{name}` must be integers, not {}", value.ty());
        Ok(Some(value.iter().map(|element| element.to_position(dtype)).collect()))
    }

    /// Resolves distinct axes of `x` that may count from the end.
    pub fn axes(&self, x: Id, axes: &[i64]) -> Result<Dims> {
        let resolved: Dims = axes.iter().map(|&axis| self.builder.axis(x, axis)).try_collect()?;
        ensure!(resolved.iter().all_unique(), "{axes:?} names an axis of {} twice", self.builder.ty(x));
        Ok(resolved)
    }
}

/// Building.
impl Context<'_> {
    /// Calls a function of the language's prelude, so that both spell it with the same primitives.
    pub fn call(&mut self, name: &str, arguments: &[Value]) -> Result<Id> {
        let result = call_builtin(&mut self.builder, name, arguments, &[]).map_err(|mut error| {
            // The prelude's advice is in terms of the language.
            error.help = None;
            error
        })?;
        result.tensor().ok_or_else(|| Diagnostic::new(format!("`{name}` gives no tensor")))
    }

    /// A constant without axes.
    pub fn number(&mut self, value: f64, dtype: DType) -> Result<Id> {
        self.literal(Tensor::scalar(dtype, Scalar::from_f64(value, dtype)))
    }

    /// An `i64` constant of this shape.
    pub fn integers(&mut self, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Result<Id> {
        self.builder.constant(TensorType::new(DType::I64, shape), values.into_iter().map(Scalar::int).collect())
    }

    pub fn literal(&mut self, value: Tensor) -> Result<Id> {
        self.builder.push(Op::Constant(value), &[])
    }
}

/// An attribute or an input that has no default.
pub fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Diagnostic::new(format!("`{name}` is missing")))
}

/// Axes as an argument of a prelude function.
pub fn axis_list(axes: impl IntoIterator<Item = usize>) -> Result<Value> {
    Value::list(axes.into_iter().map(|axis| Value::Integer(axis as i64)).collect())
}
