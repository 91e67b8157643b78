//! Reads a primitive's arguments. An error names the parameter, so the prelude passes each on under the user's name
//! for it.

use fusewright_graph::{DType, Dims, Id, Op, Padding, Precision, Reducer};
use itertools::Itertools;

use crate::build::{Builder, ProductOptions};
use crate::diagnostic::ensure;
use crate::dsl::value::Value;
use crate::{Diagnostic, Result};

/// A call of a primitive.
pub struct Call<'n, 'a> {
    pub name: &'n str,
    pub builder: &'a mut Builder,
    pub arguments: &'a dyn Fn(&str) -> &'a Value,
}

impl<'a> Call<'_, 'a> {
    pub fn value(&self, name: &str) -> &'a Value {
        (self.arguments)(name)
    }

    pub fn is_given(&self, name: &str) -> bool {
        *self.value(name) != Value::None
    }

    /// Applies an op to one argument.
    pub fn push(&mut self, op: Op, name: &str) -> Result<Value> {
        self.builder.push(op, &[self.tensor(name)?]).map(Value::Tensor)
    }

    pub fn invalid(&self, name: &str, wanted: &str) -> Diagnostic {
        Diagnostic::new(format!("`{name}` must be {wanted}, not {}", self.builder.describe(self.value(name))))
    }

    pub fn tensor(&self, name: &str) -> Result<Id> {
        self.read(name, "a tensor", Value::tensor)
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<Id>> {
        let tensors =
            |list: &Value| list.items().filter(|items| !items.is_empty())?.iter().map(Value::tensor).collect();
        self.read(name, "a list of tensors", tensors)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.read(name, "true or false", |value| if let Value::Bool(flag) = value { Some(*flag) } else { None })
    }

    pub fn string(&self, name: &str) -> Result<&'a str> {
        self.read(name, "a string", string)
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        self.read(name, "an element type", |value| if let Value::DType(dtype) = value { Some(*dtype) } else { None })
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        self.read(name, "an integer", integer)
    }

    /// An integer, or lists of them in a row.
    pub fn integers(&self, name: &str) -> Result<Vec<i64>> {
        self.read(name, "integers", |value| value.spread().iter().flat_map(Value::spread).map(integer).collect())
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        self.read(name, "an integer, 0 or more", size)
    }

    pub fn sizes(&self, name: &str) -> Result<Dims> {
        self.read(name, "integers, 0 or more", |value| value.spread().iter().map(size).collect())
    }

    /// A list of lists of integers, 0 or more, if it is one.
    pub fn table(&self, name: &str) -> Option<Vec<Vec<usize>>> {
        self.value(name).items()?.iter().map(|row| row.items()?.iter().map(size).collect()).collect()
    }

    pub fn axis(&self, of: &str, name: &str) -> Result<usize> {
        self.builder.axis(self.tensor(of)?, self.integer(name)?)
    }

    /// One axis, a list of them, or `None` for all.
    pub fn axes(&self, of: &str, name: &str) -> Result<Dims> {
        let x = self.tensor(of)?;
        if !self.is_given(name) {
            return Ok((0..self.builder.rank(x)).collect());
        }
        self.integers(name)?.into_iter().map(|axis| self.builder.axis(x, axis)).collect()
    }

    /// A positive integer for each of `count` axes, or one for them all.
    pub fn steps(&self, name: &str, count: usize) -> Result<Vec<usize>> {
        let wanted = format!("a positive integer, or a list of {count}");
        self.read(name, &wanted, |value| each_axis(value, count, |step| size(step).filter(|&step| step > 0)))
    }

    /// An amount or a `[before, after]` pair for each of `count` axes, or one amount for them all.
    pub fn padding(&self, name: &str, count: usize) -> Result<Vec<Padding>> {
        let padding = |value: &Value| match value.spread() {
            [both] => Some(Padding { low: integer(both)?, high: integer(both)?, interior: 0 }),
            [low, high] => Some(Padding { low: integer(low)?, high: integer(high)?, interior: 0 }),
            _ => None,
        };
        let wanted = format!("an integer, or a list of {count} integers or pairs");
        self.read(name, &wanted, |value| each_axis(value, count, padding))
    }

    pub fn reducer(&self, name: &str) -> Result<Reducer> {
        use Reducer::{Max, Min, Product, Sum};
        self.choice(name, &[("sum", Sum), ("prod", Product), ("max", Max), ("min", Min)])
    }

    /// The `dtype` and `precision` of a product.
    pub fn product_options(&self) -> Result<ProductOptions> {
        let dtype = self.is_given("dtype").then(|| self.dtype("dtype")).transpose()?;
        let precision =
            self.choice("precision", &[("default", Precision::Default), ("highest", Precision::Highest)])?;
        Ok(ProductOptions { dtype, precision })
    }

    /// Refuses a tensor without exactly this many axes.
    pub fn tensor_of_rank(&self, name: &str, rank: usize) -> Result<Id> {
        let x = self.tensor(name)?;
        ensure!(self.builder.rank(x) == rank, "`{name}` must have {rank} axes, unlike {}", self.builder.ty(x));
        Ok(x)
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| string(self.value(name)) == Some(word));
        let words = || choices.iter().map(|(word, _)| format!("\"{word}\"")).join(" or ");
        chosen.map(|&(_, choice)| choice).ok_or_else(|| self.invalid(name, &words()))
    }

    fn read<T>(&self, name: &str, wanted: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        read(self.value(name)).ok_or_else(|| self.invalid(name, wanted))
    }
}

fn integer(value: &Value) -> Option<i64> {
    if let Value::Integer(value) = value { Some(*value) } else { None }
}

fn size(value: &Value) -> Option<usize> {
    integer(value)?.try_into().ok()
}

fn string(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn each_axis<T: Clone>(value: &Value, count: usize, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    match value.items() {
        Some(items) => (items.len() == count).then(|| items.iter().map(read).collect())?,
        None => Some(vec![read(value)?; count]),
    }
}
