//! The parts of a rewrite rule, each evaluated as if it were the body of a function of the rule's variables.

use std::mem::swap;

use fusewright_graph::{Graph, Id, TensorType};
use itertools::Itertools;

use super::Evaluator;
use super::scope::Frame;
use crate::build::Builder;
use crate::diagnostic::ensure;
use crate::dsl::limits;
use crate::dsl::module::Module;
use crate::dsl::rules::{Apply, Argument, Right};
use crate::dsl::signature::{Names, Signature};
use crate::dsl::syntax::ast::{Expr, ExprKind, Operator, Rule};
use crate::dsl::value::Value;
use crate::{Diagnostic, Options, Result};

/// A rule in one direction, and the file whose functions and constants it sees.
#[derive(Clone, Copy)]
pub struct RuleScope<'p> {
    pub module: &'p Module,
    pub rule: &'p Rule,
    pub is_converse: bool,
}

impl<'p> RuleScope<'p> {
    pub fn signature(self) -> Result<Signature> {
        self.enter(&mut Graph::default(), &Signature::default(), &[], |this, it| this.signature(&it.rule.variables))
    }

    pub fn left(self, graph: &mut Graph, signature: &Signature, arguments: &[Argument<'_>]) -> Result<Vec<Id>> {
        self.enter(graph, signature, arguments, |this, scope| {
            let [left, _] = scope.sides();
            let value = this.evaluate(left)?;
            value.spread().iter().map(|it| it.tensor().ok_or_else(|| this.expected("a tensor", it, left))).collect()
        })
    }

    pub fn right(
        self,
        graph: &mut Graph,
        signature: &Signature,
        arguments: &[Argument<'_>],
        left: &[Id],
    ) -> Result<Right> {
        self.enter(graph, signature, arguments, |this, scope| {
            if let Some(held) = scope.rule.guard.as_ref().map(|guard| this.declines(guard)).transpose()?.flatten() {
                return Ok(Right::Declined { held });
            }
            let [_, right] = scope.sides();
            let value = this.evaluate(right)?;
            // Beside one output, a list is a literal.
            let values = if left.len() == 1 { std::slice::from_ref(&value) } else { value.spread() };
            this.at(&right.span, |this| {
                ensure!(values.len() == left.len(), "expected {} outputs, found {}", left.len(), values.len());
                let outputs = values.iter().zip(left).map(|(value, &left)| {
                    let TensorType { dtype, shape } = this.builder.ty(left).clone();
                    let right = this.builder.tensor_or_literal(value, dtype)?;
                    // Sides of different shapes are the caller's to report.
                    Ok(this.builder.broadcast_to(right, &shape).unwrap_or(right))
                });
                outputs.collect::<Result<_>>().map(Right::Built)
            })
        })
    }

    fn sides(self) -> [&'p Expr; 2] {
        let Rule { left, right, .. } = self.rule;
        if self.is_converse { [right, left] } else { [left, right] }
    }

    fn enter<T>(
        self,
        graph: &mut Graph,
        signature: &Signature,
        arguments: &[Argument<'_>],
        act: impl for<'e> FnOnce(&mut Evaluator<'e>, RuleScope<'e>) -> Result<T>,
    ) -> Result<T> {
        let mut builder = Builder::default();
        let mut this = Evaluator::new(&mut builder);
        (this.frame, this.most_steps) = (Frame::new(self.module, None), limits::RULE_STEPS);
        for global in &self.module.globals {
            this.define(global, &Options::default())?;
        }
        swap(&mut this.builder.graph, graph);
        let result = this.bind_variables(signature, arguments).and_then(|()| act(&mut this, self));
        swap(&mut builder.graph, graph);
        result
    }
}

impl<'p> Evaluator<'p> {
    /// Calls a variable of a rule. Its operands stretch to one shape, and a literal takes the type of the first tensor.
    pub(super) fn call_variable(&mut self, apply: &Apply<'_>, operands: &[Value]) -> Result<Value> {
        let beside =
            operands.iter().find_map(Value::tensor).ok_or_else(|| Diagnostic::new("expected a tensor operand"))?;
        let dtype = self.builder.dtype(beside);
        let operands: Vec<Id> = operands.iter().map(|it| self.builder.tensor_or_literal(it, dtype)).try_collect()?;
        let operands = self.builder.broadcast_together(&operands)?;
        apply(&mut self.builder.graph, &operands).map(Value::Tensor).map_err(Diagnostic::new)
    }

    /// If a guard does not hold, how many of the conditions that `&&` joins in it held first.
    fn declines(&mut self, guard: &'p Expr) -> Result<Option<usize>> {
        if self.evaluate_condition(guard)? {
            return Ok(None);
        }
        let ExprKind::Chain(first, links) = &guard.kind else { return Ok(Some(0)) };
        let (mut value, mut held) = (self.evaluate(first)?, 0);
        for link in links {
            held += usize::from(link.operator == Operator::AndThen && value == Value::Bool(true));
            value = self.apply(value, link)?;
        }
        Ok(Some(held))
    }

    fn bind_variables(&mut self, signature: &'p Signature, arguments: &'p [Argument<'p>]) -> Result<()> {
        let integer = |number: &usize| Value::Integer(*number as i64);
        for (variable, argument) in signature.variables.iter().zip(arguments) {
            let value = match argument {
                Argument::Tensor(id) => Value::Tensor(*id),
                Argument::Integer(number) => integer(number),
                Argument::List(numbers) => Value::list(numbers.iter().map(integer).collect())?,
                Argument::Function(apply) => {
                    self.functions.push((&variable.name, &**apply));
                    continue;
                }
            };
            self.frame.bind(&variable.name, value, None);
        }
        for (name, number) in signature.names.iter().zip(self.named_extents(signature, arguments)?) {
            number.iter().for_each(|number| self.frame.bind(name, integer(number), None));
        }
        Ok(())
    }

    /// Checks the tensors against their declared types.
    fn named_extents(&self, signature: &Signature, arguments: &[Argument<'_>]) -> Result<Names> {
        let given = |name: &str| match arguments.get(signature.variable(name)?)? {
            Argument::Integer(number) => Some(*number),
            _ => None,
        };
        let mut names: Names = signature.names.iter().map(|name| given(name)).collect();
        let ty = |it: &Argument<'_>| if let Argument::Tensor(id) = it { Some(self.builder.ty(*id)) } else { None };
        let types = arguments.iter().map(ty).collect_vec();
        let Err(misfit) = signature.solve(&types, &mut names) else { return Ok(names) };
        let (variable, ty) = (&signature.variables[misfit], types[misfit].map(ToString::to_string).unwrap_or_default());
        let span = variable.ty.as_ref().map(|it| it.span.clone()).unwrap_or_default();
        let declared = &self.frame.module.file().text[span.clone()];
        Err(self.locate(Diagnostic::new(format!("`{}` must be {declared}, not {ty}", variable.name)), &span))
    }
}
