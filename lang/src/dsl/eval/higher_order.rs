//! The primitives that take a function, by its name. Only the compiler's own files can declare them.

use fusewright_graph::{BinaryOp, CompareOp, DType, Graph, Id, Op, Region, Role};
use itertools::Itertools;

use super::Evaluator;
use crate::Result;
use crate::diagnostic::bail;
use crate::dsl::value::Value;

impl Evaluator<'_> {
    pub(super) fn argument(&self, name: &str) -> Value {
        self.frame.variables[name].value.clone()
    }

    pub(super) fn call_by_name(&mut self, name: Value, arguments: &[Value]) -> Result<Value> {
        let Value::String(name) = name else { bail!("{} is no function's name", self.builder.describe(&name)) };
        let (module, function) = self.frame.module.function(&name)?;
        self.invoke(module, function, arguments.iter().map(|value| (None, value.clone())).collect())
    }

    /// A region sees only its parameters, so the loop carries a counter, then `carried`, then the tensors in `fixed`.
    pub(super) fn run_time_loop(&mut self) -> Result<Value> {
        let [trips, name, carried, fixed] = ["trips", "name", "carried", "fixed"].map(|name| self.argument(name));
        let Value::Integer(trips @ 0..=0x7fff_ffff) = trips else { bail!("a loop exceeds the limit of 2^31 trips") };
        let count = carried.spread().len();
        let start = self.builder.scalar(0, DType::I32)?;
        let operands = [vec![start], tensors(&carried), tensors(&fixed)].concat();
        let condition = self.region(&operands, |this, parameters| {
            let end = this.builder.scalar(trips, DType::I32)?;
            Ok(vec![this.builder.compare(CompareOp::Lt, parameters[0], end)?])
        })?;
        let body = self.region(&operands, |this, parameters| {
            let arguments = Value::list(vec![Value::Tensor(start), carried, fixed])?;
            let arguments = with_tensors(&arguments, &mut parameters.iter().copied())?;
            let next = this.call_by_name(name, arguments.spread())?;
            let one = this.builder.scalar(1, DType::I32)?;
            let trip = this.builder.binary(BinaryOp::Add, parameters[0], one)?;
            Ok([&[trip], &tensors(&next)[..], &parameters[1 + count..]].concat())
        })?;
        let op = Op::Loop { condition, body, trips: Some(trips as u64) };
        let results = self.builder.graph.push_all(op, &operands, self.builder.source.clone())?;
        Value::list(results[1..=count].iter().copied().map(Value::Tensor).collect())
    }

    /// Builds a graph whose parameters have the types of `operands`.
    fn region(&mut self, operands: &[Id], build: impl FnOnce(&mut Self, &[Id]) -> Result<Vec<Id>>) -> Result<Region> {
        let (mut inner, source) = (Graph::default(), &self.builder.source);
        let declare = |(position, &id)| {
            inner.parameter(&format!("carried{position}"), Role::Input, self.builder.ty(id).clone(), source.clone())
        };
        let parameters: Vec<_> = operands.iter().enumerate().map(declare).try_collect()?;
        let outer = std::mem::replace(&mut self.builder.graph, inner);
        let earlier = std::mem::take(&mut self.used.earlier_operations);
        let outputs = build(self, &parameters);
        self.used.earlier_operations = earlier;
        let mut inner = std::mem::replace(&mut self.builder.graph, outer);
        outputs?.into_iter().for_each(|output| inner.output(output));
        Ok(Region::new(inner))
    }
}

/// The tensors inside a value, in order.
fn tensors(value: &Value) -> Vec<Id> {
    value.items().map_or_else(|| value.tensor().into_iter().collect(), |items| items.iter().flat_map(tensors).collect())
}

/// A value with each of its [`tensors`] replaced by the next of `others`.
fn with_tensors(value: &Value, others: &mut impl Iterator<Item = Id>) -> Result<Value> {
    match value.items() {
        Some(items) => Value::list(items.iter().map(|item| with_tensors(item, others)).try_collect()?),
        None => Ok(value.tensor().and_then(|_| others.next()).map_or_else(|| value.clone(), Value::Tensor)),
    }
}
