//! Files of rewrite rules, which `docs/rules.md` describes.
//!
//! A rule is generic, so it stays a syntax tree, and each side is lowered on the variables that a caller supplies.

use std::sync::Arc;

use fusewright_graph::{Graph, Id, TensorType};
use itertools::Itertools;

use super::eval::RuleScope;
use super::module::{self, Module};
use super::syntax::{self, Kind, ast};
use super::{Imported, limits};
use crate::{Diagnostic, Result};

/// One `rule` of a file. It may use the file's functions and constants.
#[derive(Clone)]
pub struct Rule {
    module: Arc<Module>,
    position: usize,
    variables: Vec<(String, Option<TensorType>)>,
    /// The whole numbers that it spells out, and those of the file's functions and constants.
    numbers: [Arc<[usize]>; 2],
}

/// The rules of a file, in order.
pub fn parse_rules(file_name: &str, text: &str) -> Result<Vec<Rule>> {
    let mut alone = |_: &str, _: &str| Err::<Imported, _>("a file of rules stands alone".to_owned());
    let module = module::load(file_name, text, Kind::Rules, &mut alone)?.swap_remove(0);
    if let Some(extra) = module.rules.get(limits::RULES) {
        let message = format!("the file exceeds the limit of {} rules", limits::RULES);
        return Err(Diagnostic::new(message).label(module.file(), extra.name.span.clone(), ""));
    }
    let mut numbers = syntax::whole_numbers(module.file())
        .map(|(offset, number)| (rule_at(&module.rules, offset), number))
        .unique()
        .into_group_map();
    let mut numbers_of = |position| Arc::<[usize]>::from(numbers.remove(&position).unwrap_or_default());
    let shared = numbers_of(None);
    let rule = |(position, rule): (usize, &ast::Rule)| {
        let names = rule.variables.iter().map(|variable| variable.name.text.to_string());
        let variables = names.zip(RuleScope { module: &module, rule }.declared_types()?).collect();
        Ok(Rule { module: module.clone(), position, variables, numbers: [numbers_of(Some(position)), shared.clone()] })
    };
    module.rules.iter().enumerate().map(rule).collect()
}

/// The position of the rule whose sides or guard hold an offset.
fn rule_at(rules: &[ast::Rule], offset: usize) -> Option<usize> {
    let position = rules.partition_point(|rule| rule.name.span.start <= offset).checked_sub(1)?;
    let ast::Rule { right, guard, .. } = &rules[position];
    (offset < guard.as_ref().unwrap_or(right).span.end).then_some(position)
}

impl Rule {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.scope().rule.name.text
    }

    /// Its file and line.
    pub fn place(&self) -> String {
        format!("{}:{}", self.module.name, self.module.line(self.scope().rule.name.span.start))
    }

    /// The name of each variable, and its type if that is declared.
    pub fn variables(&self) -> &[(String, Option<TensorType>)] {
        &self.variables
    }

    /// The whole numbers that it mentions, or may reach through the file's functions and constants.
    pub fn whole_numbers(&self) -> Vec<usize> {
        self.numbers.concat()
    }

    /// Adds the left side to a graph that holds a value for each variable.
    pub fn left(&self, graph: &mut Graph, variables: &[Id]) -> Result<Id> {
        self.scope().left(graph, variables)
    }

    /// Adds the right side, if the guard holds. It stretches to the shape of `left`, and a literal takes its type.
    pub fn right(&self, graph: &mut Graph, variables: &[Id], left: Id) -> Result<Option<Id>> {
        self.scope().right(graph, variables, left)
    }

    /// Points an error at the rule's name.
    pub fn locate(&self, error: Diagnostic) -> Diagnostic {
        error.label(self.module.file(), self.scope().rule.name.span.clone(), "")
    }

    fn scope(&self) -> RuleScope<'_> {
        RuleScope { module: &self.module, rule: &self.module.rules[self.position] }
    }
}
