//! Files of rewrite rules, which `docs/rules.md` describes.
//!
//! A rule is generic, so it stays a syntax tree, and each side is lowered on the variables that a caller supplies.

use std::sync::Arc;

use fusewright_graph::{DType, Dims, Graph, Id, Sort};
use itertools::Itertools;

use super::eval::RuleScope;
use super::module::{self, Module};
use super::signature::Signature;
use super::syntax::{self, Kind, ast};
use super::{Imported, limits};
use crate::{Diagnostic, Result};

/// One `rule` of a file. It may use the file's functions and constants.
#[derive(Clone)]
pub struct Rule {
    module: Arc<Module>,
    position: usize,
    is_converse: bool,
    signature: Arc<Signature>,
    /// The whole numbers that it spells out, and those of the file's functions and constants.
    numbers: [Arc<[usize]>; 2],
}

/// The value of a rule's variable.
pub enum Argument<'a> {
    /// A tensor of the graph.
    Tensor(Id),
    /// An axis or an integer.
    Integer(usize),
    /// Axes or a shape.
    List(&'a [usize]),
    /// An element-wise function.
    Function(Box<Apply<'a>>),
}

/// Adds a function of tensors that have one shape to their graph, or says why it cannot.
pub type Apply<'a> = dyn Fn(&mut Graph, &[Id]) -> Result<Id, String> + 'a;

/// What a rule declares of a variable, at some value for each named extent.
pub enum Declared {
    /// Its element type and its shape, as far as it has them.
    Tensor(Option<DType>, Option<Dims>),
    /// It is an integer that is part of an extent.
    Integer(usize),
    /// It may be anything of its sort.
    Nothing,
}

/// What a rule gives for a left side.
pub enum Right {
    /// A value for each output.
    Built(Vec<Id>),
    /// Its guard does not hold.
    Declined {
        /// How many of the conditions that `&&` joins held before one did not.
        held: usize,
    },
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
        let signature = Arc::new(RuleScope { module: &module, rule, is_converse: false }.signature()?);
        Ok(Rule {
            module: module.clone(),
            position,
            is_converse: false,
            signature,
            numbers: [numbers_of(Some(position)), shared.clone()],
        })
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

    /// The name and sort of each variable. Named extents that the shapes do not give come last, as integers.
    pub fn variables(&self) -> impl Iterator<Item = (&str, Sort)> {
        self.signature.variables.iter().map(|it| (&*it.name, it.sort))
    }

    /// Whether a variable has a declared shape.
    pub fn is_declared(&self, variable: usize) -> bool {
        self.signature.variables[variable].ty.is_some()
    }

    /// What it declares of each variable, given the number of axes for each `...` and a value for each free extent.
    pub fn declared(&self, leading: usize, extent: &dyn Fn(usize) -> usize) -> Vec<Declared> {
        let Signature { variables, names } = &*self.signature;
        let values = (0..names.len()).map(|name| Some(extent(name))).collect_vec();
        let leading = (0..leading).map(|axis| extent(names.len() + axis)).collect_vec();
        let declared =
            variables.iter().map(|variable| match (&variable.ty, names.iter().position(|it| *it == variable.name)) {
                (Some(pattern), _) => Declared::Tensor(pattern.dtype, pattern.shape(&values, &leading)),
                (None, Some(name)) => Declared::Integer(extent(name)),
                (None, None) => Declared::Nothing,
            });
        declared.collect()
    }

    /// The whole numbers that it mentions, or may reach through the file's functions and constants.
    pub fn whole_numbers(&self) -> Vec<usize> {
        self.numbers.concat()
    }

    /// The same rule from right to left, if it goes both ways.
    pub fn converse(&self) -> Option<Self> {
        self.scope().rule.goes_both_ways.then(|| Self { is_converse: !self.is_converse, ..self.clone() })
    }

    /// Adds the outputs of the left side to a graph that holds the tensors among the arguments.
    pub fn left(&self, graph: &mut Graph, arguments: &[Argument<'_>]) -> Result<Vec<Id>> {
        self.scope().left(graph, &self.signature, arguments)
    }

    /// Adds the right side, if the guard holds. Each output stretches to the shape of the left's, and a literal takes its type.
    pub fn right(&self, graph: &mut Graph, arguments: &[Argument<'_>], left: &[Id]) -> Result<Right> {
        self.scope().right(graph, &self.signature, arguments, left)
    }

    /// Points an error at the rule's name.
    pub fn locate(&self, error: Diagnostic) -> Diagnostic {
        error.label(self.module.file(), self.scope().rule.name.span.clone(), "")
    }

    fn scope(&self) -> RuleScope<'_> {
        RuleScope { module: &self.module, rule: &self.module.rules[self.position], is_converse: self.is_converse }
    }
}
