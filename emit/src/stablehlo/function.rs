//! The text of one function under construction, and the few operations that everything else is made with.

use std::fmt::{self, Write};

use fusewright_graph::{DType, Graph, Scalar, Tensor, TensorType};
use itertools::Itertools;

use super::syntax::{dense, list, tensor_type};
use crate::EmitError;

/// Invariant: every value has a number of its own, in regions too.
#[derive(Default)]
pub struct Function {
    text: String,
    values: usize,
    depth: usize,
}

/// A value of a function. It prints as its name.
#[derive(Clone)]
pub struct Value {
    name: String,
    pub ty: TensorType,
}

/// An op in MLIR's generic form, which any version of the dialect reads.
pub struct Generic<'a> {
    pub name: &'a str,
    pub operands: &'a [Value],
    pub properties: String,
    pub regions: Vec<String>,
}

impl Function {
    pub fn argument(&mut self, ty: &TensorType) -> Value {
        self.values += 1;
        Value { name: format!("%{}", self.values - 1), ty: ty.clone() }
    }

    pub fn arguments_of(&mut self, graph: &Graph) -> Vec<Value> {
        graph.parameters().iter().map(|parameter| self.argument(&graph[parameter.id].ty)).collect()
    }

    /// Prints `%n = text`, and returns the results.
    pub fn assign(&mut self, text: &str, types: &[TensorType]) -> Vec<Value> {
        let Some(first) = types.first() else { return Vec::new() };
        let value = self.argument(first);
        if types.len() == 1 {
            self.line(&format!("{value} = {text}"));
            return vec![value];
        }
        self.line(&format!("{value}:{} = {text}", types.len()));
        types.iter().enumerate().map(|(at, ty)| Value { name: format!("{value}#{at}"), ty: ty.clone() }).collect()
    }

    /// An op whose custom form ends in a function type. `rest` follows its operands.
    pub fn apply(&mut self, name: &str, operands: &[Value], rest: &str, ty: TensorType) -> Value {
        let types = [ty];
        let text = format!("stablehlo.{name} {}{rest} : {}", names(operands), signature(operands, &types));
        self.assign(&text, &types).remove(0)
    }

    /// An op whose operands and result have one type.
    pub fn uniform(&mut self, name: &str, operands: &[Value]) -> Value {
        self.typed(&format!("stablehlo.{name} {}", names(operands)), &operands[0].ty)
    }

    /// Prints `%n = text : type`.
    pub fn typed(&mut self, text: &str, ty: &TensorType) -> Value {
        self.assign(&format!("{text} : {}", tensor_type(ty)), std::slice::from_ref(ty)).remove(0)
    }

    pub fn generic(&mut self, op: Generic<'_>, types: &[TensorType]) -> Vec<Value> {
        let Generic { name, operands, properties, regions } = op;
        let properties = if properties.is_empty() { properties } else { format!(" <{{{properties}}}>") };
        let regions = if regions.is_empty() { String::new() } else { format!(" ({})", regions.join(", ")) };
        let (names, signature) = (names(operands), signature(operands, types));
        self.assign(&format!("\"stablehlo.{name}\"({names}){properties}{regions} : {signature}"), types)
    }

    /// The text of a region, which `fill` prints given its arguments.
    pub fn region(
        &mut self,
        types: &[TensorType],
        fill: impl FnOnce(&mut Self, &[Value]) -> Result<Vec<Value>, EmitError>,
    ) -> Result<String, EmitError> {
        let arguments = types.iter().map(|ty| self.argument(ty)).collect_vec();
        let outer = std::mem::take(&mut self.text);
        if !arguments.is_empty() {
            self.line(&format!("^bb0({}):", arguments.iter().map(Value::declared).format(", ")));
        }
        self.depth += 1;
        let results = fill(self, &arguments)?;
        self.give("stablehlo.return", &results);
        self.depth -= 1;
        self.line("}");
        Ok(format!("{{\n{}", std::mem::replace(&mut self.text, outer).trim_end()))
    }

    /// Calls a function whose results are like `results`.
    pub fn call(&mut self, name: &str, operands: &[Value], results: &[Value]) -> Vec<Value> {
        let types = types(results);
        self.assign(&format!("func.call @{name}({}) : {}", names(operands), signature(operands, &types)), &types)
    }

    pub fn private(self, name: &str, arguments: &[Value], results: &[Value]) -> String {
        self.define(&format!("private @{name}"), &arguments.iter().map(Value::declared).join(", "), results)
    }

    pub fn define(mut self, head: &str, arguments: &str, results: &[Value]) -> String {
        self.give("return", results);
        format!("  func.func {head}({arguments}) -> ({}) {{\n{}  }}\n", type_list(&types(results)), self.text)
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Value {
        self.typed(&format!("stablehlo.constant {}", dense(tensor)), tensor.ty())
    }

    pub fn splat(&mut self, ty: &TensorType, value: Scalar) -> Value {
        let element = Tensor::scalar(ty.dtype, value);
        self.typed(&format!("stablehlo.constant {}", dense(&element)), ty)
    }

    pub fn convert(&mut self, x: &Value, dtype: DType) -> Value {
        let ty = x.ty.with_dtype(dtype);
        if ty == x.ty { x.clone() } else { self.apply("convert", std::slice::from_ref(x), "", ty) }
    }

    pub fn reshape(&mut self, x: &Value, shape: &[usize]) -> Value {
        let ty = TensorType::new(x.ty.dtype, shape);
        if ty == x.ty { x.clone() } else { self.apply("reshape", std::slice::from_ref(x), "", ty) }
    }

    pub fn transpose(&mut self, x: &Value, order: &[usize]) -> Value {
        if order.is_sorted() {
            return x.clone();
        }
        let ty = TensorType::new(x.ty.dtype, &order.iter().map(|&axis| x.ty.shape[axis]).collect_vec());
        self.apply("transpose", std::slice::from_ref(x), &format!(", dims = {}", list(order)), ty)
    }

    fn give(&mut self, keyword: &str, results: &[Value]) {
        match results {
            [] => self.line(keyword),
            _ => self.line(&format!("{keyword} {} : {}", names(results), type_list(&types(results)))),
        }
    }

    fn line(&mut self, text: &str) {
        writeln!(self.text, "{:indent$}{text}", "", indent = 2 * (self.depth + 2)).expect("a string takes any text");
    }
}

impl Value {
    pub fn declared(&self) -> String {
        format!("{self}: {}", tensor_type(&self.ty))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn types(values: &[Value]) -> Vec<TensorType> {
    values.iter().map(|value| value.ty.clone()).collect()
}

pub fn names(values: &[Value]) -> String {
    values.iter().join(", ")
}

pub fn signature(operands: &[Value], results: &[TensorType]) -> String {
    let results = if let [only] = results { tensor_type(only) } else { format!("({})", type_list(results)) };
    format!("({}) -> {results}", type_list(&types(operands)))
}

fn type_list(types: &[TensorType]) -> String {
    types.iter().map(tensor_type).join(", ")
}
