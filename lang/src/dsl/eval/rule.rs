//! The parts of a rewrite rule, each evaluated as if it were the body of a function of the rule's variables.

use std::mem::swap;

use fusewright_graph::{Graph, Id, TensorType};

use super::Evaluator;
use super::scope::Frame;
use crate::build::Builder;
use crate::dsl::limits;
use crate::dsl::module::Module;
use crate::dsl::syntax::ast::{Parameter, Rule};
use crate::dsl::value::Value;
use crate::{Options, Result};

/// A rule, and the file whose functions and constants it sees.
#[derive(Clone, Copy)]
pub struct RuleScope<'p> {
    pub module: &'p Module,
    pub rule: &'p Rule,
}

impl RuleScope<'_> {
    pub fn declared_types(self) -> Result<Vec<Option<TensorType>>> {
        self.enter(&mut Graph::default(), &[], |this, rule| {
            rule.variables.iter().map(|it| it.ty.as_ref().map(|ty| this.evaluate_type(ty)).transpose()).collect()
        })
    }

    pub fn left(self, graph: &mut Graph, variables: &[Id]) -> Result<Id> {
        self.enter(graph, variables, |this, Rule { left, .. }| {
            let value = this.evaluate(left)?;
            value.tensor().ok_or_else(|| this.expected("a tensor", &value, left))
        })
    }

    pub fn right(self, graph: &mut Graph, variables: &[Id], left: Id) -> Result<Option<Id>> {
        self.enter(graph, variables, |this, Rule { right, guard, .. }| {
            if !guard.as_ref().map_or(Ok(true), |guard| this.evaluate_condition(guard))? {
                return Ok(None);
            }
            let value = this.evaluate(right)?;
            let TensorType { dtype, shape } = this.builder.ty(left).clone();
            let right = this.at(&right.span, |this| this.builder.tensor_or_literal(&value, dtype))?;
            // Sides of different shapes are the caller's to report.
            Ok(Some(this.builder.broadcast_to(right, &shape).unwrap_or(right)))
        })
    }

    fn enter<T>(
        self,
        graph: &mut Graph,
        variables: &[Id],
        act: impl for<'e> FnOnce(&mut Evaluator<'e>, &'e Rule) -> Result<T>,
    ) -> Result<T> {
        let mut builder = Builder::default();
        let mut this = Evaluator::new(&mut builder);
        (this.frame, this.most_steps) = (Frame::new(self.module, None), limits::RULE_STEPS);
        for global in &self.module.globals {
            this.define(global, &Options::default())?;
        }
        swap(&mut this.builder.graph, graph);
        let result = this.bind_variables(&self.rule.variables, variables).and_then(|()| act(&mut this, self.rule));
        swap(&mut builder.graph, graph);
        result
    }
}

impl<'p> Evaluator<'p> {
    fn bind_variables(&mut self, variables: &'p [Parameter], values: &[Id]) -> Result<()> {
        for (Parameter { name, ty, .. }, &id) in variables.iter().zip(values) {
            ty.iter().try_for_each(|ty| self.check_type(&name.text, &Value::Tensor(id), ty))?;
            self.frame.bind(&name.text, Value::Tensor(id), None);
        }
        Ok(())
    }
}
