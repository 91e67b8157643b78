//! Expressions, evaluated from left to right.

use fusewright_graph::DType;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::Evaluator;
use super::statement::Flow;
use crate::dsl::index::index;
use crate::dsl::operator;
use crate::dsl::syntax::ast::{Expr, ExprKind, Link, Loop, Operator, Span, Subscript};
use crate::dsl::value::{Value, check_list_size};
use crate::{Diagnostic, Result};

impl<'p> Evaluator<'p> {
    pub(super) fn evaluate(&mut self, expr: &'p Expr) -> Result<Value> {
        let value = self.nested(&expr.span, |this| this.evaluate_kind(expr))?;
        // Nothing that is done with a list takes longer than walking it.
        self.used.steps += value.size() / 2;
        Ok(value)
    }

    pub(super) fn evaluate_condition(&mut self, expr: &'p Expr) -> Result<bool> {
        match self.evaluate(expr)? {
            Value::Bool(holds) => Ok(holds),
            other => {
                let error = self.expected("a compile-time condition", &other, expr);
                Err(if other.tensor().is_some() { error.help("`where` chooses by a tensor's values") } else { error })
            }
        }
    }

    pub(super) fn lookup(&self, name: &str) -> Option<Value> {
        let local = self.frame.variables.get(name).map(|variable| &variable.value);
        let global = || self.globals.get(name).filter(|_| !self.frame.module.is_builtin).map(|(_, _, value)| value);
        local.or_else(global).cloned().or_else(|| Value::predefined(name))
    }

    pub(super) fn expected(&self, what: &str, found: &Value, expr: &Expr) -> Diagnostic {
        self.locate(Diagnostic::new(format!("expected {what}, found {}", self.builder.describe(found))), &expr.span)
    }

    /// Labels an operand with its type.
    pub(super) fn annotate(&self, error: Diagnostic, operand: &Value, span: &Span) -> Diagnostic {
        if operand.tensor().is_none() || self.frame.module.is_builtin {
            return error;
        }
        error.label(self.frame.module.file(), span.clone(), self.builder.describe(operand))
    }

    fn evaluate_kind(&mut self, expr: &'p Expr) -> Result<Value> {
        let span = &expr.span;
        match &expr.kind {
            ExprKind::Integer(value) => Ok(Value::Integer(*value)),
            ExprKind::Float(value) => Ok(Value::Float(*value)),
            ExprKind::String(text) => Ok(Value::string(text)),
            ExprKind::Name(name) => self.lookup(name).ok_or_else(|| self.locate(self.unknown(name), span)),
            ExprKind::List(items) => {
                let items = items.iter().map(|item| self.evaluate(item)).try_collect()?;
                Value::list(items).map_err(|error| self.locate(error, span))
            }
            ExprKind::Comprehension(item, over) => self.comprehend(item, over, span),
            ExprKind::Prefix(prefix, operand) => {
                let operand = self.evaluate(operand)?;
                self.at(span, |this| operator::prefix(this.builder, *prefix, &operand))
            }
            ExprKind::Chain(first, links) => {
                let first = self.evaluate(first)?;
                links.iter().try_fold(first, |left, link| self.apply(left, link))
            }
            ExprKind::Choice(parts) => {
                let [then, condition, otherwise] = &**parts;
                let chosen = if self.evaluate_condition(condition)? { then } else { otherwise };
                self.evaluate(chosen)
            }
            ExprKind::Call(name, arguments) => self.call(name, arguments),
            ExprKind::Index(base, subscripts) => {
                let base = self.evaluate(base)?;
                let subscripts: Vec<_> = subscripts.iter().map(|subscript| self.subscript(subscript)).try_collect()?;
                self.at(span, |this| index(this.builder, &base, &subscripts))
            }
        }
    }

    pub(super) fn apply(&mut self, left: Value, link: &'p Link) -> Result<Value> {
        self.used.steps += 1 + left.size() / 2;
        if let (Operator::AndThen, Value::Bool(false)) | (Operator::OrElse, Value::Bool(true)) = (link.operator, &left)
        {
            return Ok(left);
        }
        let right = self.evaluate(&link.right)?;
        self.at(&link.span, |this| operator::infix(this.builder, link.operator, &left, &right))
            .map_err(|error| self.annotate(self.annotate(error, &left, &link.left), &right, &link.right.span))
    }

    fn comprehend(&mut self, item: &'p Expr, over: &'p Loop, span: &Span) -> Result<Value> {
        let (mut items, mut size) = (Vec::new(), 0);
        let _: Flow = self.iterate(over, |this| {
            let value = this.evaluate(item)?;
            size += 1 + value.size();
            check_list_size(size).map_err(|error| this.locate(error, span))?;
            items.push(value);
            Ok(Flow::Continue(()))
        })?;
        Value::list(items).map_err(|error| self.locate(error, span))
    }

    fn subscript(&mut self, subscript: &'p Subscript<Expr>) -> Result<Subscript<Value>> {
        Ok(match subscript {
            Subscript::Item(item) => Subscript::Item(self.evaluate(item)?),
            Subscript::Slice(bounds) => {
                let mut bound = |which: usize| bounds[which].as_ref().map(|bound| self.evaluate(bound)).transpose();
                Subscript::Slice(Box::new([bound(0)?, bound(1)?, bound(2)?]))
            }
            Subscript::Ellipsis => Subscript::Ellipsis,
        })
    }

    fn unknown(&self, name: &str) -> Diagnostic {
        let error = Diagnostic::new(format!("cannot find `{name}`"));
        if self.frame.module.function(name).is_ok() {
            return error.help(format!("`{name}` is a function: call it, as in `{name}(x)`"));
        }
        let predefined =
            DType::iter().map(|dtype| -> &str { dtype.into() }).chain(["None", "true", "false", "inf", "nan", "pi"]);
        error.suggest(name, self.frame.sorted_names().chain(self.globals.keys().copied()).chain(predefined))
    }
}
