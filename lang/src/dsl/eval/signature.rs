//! Reads the types of a rule's variables. Whatever holds no new name is evaluated, and the rest is kept as a formula.

use fusewright_graph::Sort;
use itertools::Itertools;

use super::Evaluator;
use crate::dsl::limits;
use crate::dsl::signature::{Extent, Pattern, Signature, Variable, sort_named};
use crate::dsl::syntax::ast::{Expr, ExprKind, Operator, Subscript, Type, Variable as Written};
use crate::dsl::value::Value;
use crate::{Diagnostic, Result};

impl<'p> Evaluator<'p> {
    pub(super) fn signature(&mut self, written: &'p [Written]) -> Result<Signature> {
        let variable = |Written { name, ty }: &Written| {
            let word = ty.as_ref().filter(|ty| ty.axes.is_none()).and_then(|ty| self.new_name(ty.element.as_ref()?));
            Variable { name: name.text.clone(), sort: word.and_then(sort_named).unwrap_or(Sort::Tensor), ty: None }
        };
        let mut signature = Signature { variables: written.iter().map(variable).collect(), names: Vec::new() };
        for (position, Written { ty, .. }) in written.iter().enumerate() {
            if let (Some(ty), Sort::Tensor) = (ty, signature.variables[position].sort) {
                signature.variables[position].ty = Some(self.pattern(ty, &mut signature)?);
            }
        }
        signature.complete();
        Ok(signature)
    }

    fn pattern(&mut self, ty: &'p Type, signature: &mut Signature) -> Result<Pattern> {
        const SORTS: &str = "a variable is a tensor, such as `[m, k]` or `f32[..., k]`, or an `axis`, `axes`, `int`, \
                             `shape`, `unary` or `binary`";
        let dtype = ty.element.as_ref().map(|it| self.evaluate_dtype(it)).transpose().map_err(|it| it.note(SORTS))?;
        let mut pattern = Pattern { dtype, extents: Vec::new(), ellipsis: None, span: ty.span.clone() };
        for axis in ty.axes.iter().flatten() {
            match axis {
                Subscript::Ellipsis if pattern.ellipsis.is_none() => pattern.ellipsis = Some(pattern.extents.len()),
                Subscript::Item(extent) if self.is_formula(extent) => {
                    pattern.extents.push(self.formula(extent, signature)?)
                }
                Subscript::Item(extent) => {
                    for value in self.evaluate(extent)?.spread() {
                        let &Value::Integer(size @ 1..) = value else {
                            return Err(self.expected("a positive extent", value, extent));
                        };
                        pattern.extents.push(Extent::Number(size as usize));
                    }
                }
                _ => {
                    let message = "a shape is a list of extents, without `:` and with at most one `...`";
                    return Err(self.locate(Diagnostic::new(message), &ty.span));
                }
            }
        }
        Ok(pattern)
    }

    fn formula(&mut self, expr: &'p Expr, signature: &mut Signature) -> Result<Extent> {
        self.nested(&expr.span, |this| match &expr.kind {
            ExprKind::Name(name) if this.is_formula(expr) => {
                name_position(name, signature).map(Extent::Name).map_err(|error| this.locate(error, &expr.span))
            }
            ExprKind::Chain(first, links) if this.is_formula(expr) => {
                use Operator::{Add, Divide, Multiply, Subtract};
                if let Some(link) =
                    links.iter().find(|link| !matches!(link.operator, Add | Subtract | Multiply | Divide))
                {
                    let error = Diagnostic::new("named extents combine only by `+`, `-`, `*` and `/`");
                    return Err(this.locate(error.help("state any other condition in a guard, after `if`"), &link.span));
                }
                let first = Box::new(this.formula(first, signature)?);
                let links = links.iter().map(|link| this.formula(&link.right, signature).map(|it| (link.operator, it)));
                Ok(Extent::Chain(first, links.try_collect()?))
            }
            _ => match this.evaluate(expr)? {
                Value::Integer(number @ 0..) => Ok(Extent::Number(number as usize)),
                other => Err(this.expected("a whole number", &other, expr)),
            },
        })
    }

    fn is_formula(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Chain(first, links) => {
                self.is_formula(first) || links.iter().any(|it| self.is_formula(&it.right))
            }
            _ => self.new_name(expr).is_some(),
        }
    }

    /// The name that an expression is, if the file gives it no meaning.
    fn new_name<'e>(&self, expr: &'e Expr) -> Option<&'e str> {
        let ExprKind::Name(name) = &expr.kind else { return None };
        self.lookup(name).is_none().then_some(name)
    }
}

fn name_position(name: &str, signature: &mut Signature) -> Result<usize> {
    if signature.variable(name).is_some_and(|position| signature.variables[position].sort != Sort::Integer) {
        return Err(
            Diagnostic::new(format!("`{name}` is a variable, so it cannot name an extent")).help("rename one of them")
        );
    }
    if let Some(position) = signature.names.iter().position(|other| **other == *name) {
        return Ok(position);
    }
    if signature.names.len() == limits::NAMED_EXTENTS {
        return Err(Diagnostic::new(format!("the rule exceeds the limit of {} named extents", limits::NAMED_EXTENTS)));
    }
    signature.names.push(name.into());
    Ok(signature.names.len() - 1)
}
