//! What a rule of your own needs. `docs/rules.md` walks through each kind.
//!
//! - **From text:** [`load_rules`] or [`parse_rules`].
//! - **An identity in Rust:** implement [`AlgebraicRule`], and give it to [`Rules::add_algebraic`].
//! - **A way to fuse:** give [`Rules::add_fusion`] a function that makes [`Proposal`]s.

use std::path::Path;

use fusewright_graph::{Graph, Id, TensorType};
use fusewright_lang::dsl;
pub use fusewright_passes::{AlgebraicRule, ListedRule, Pass, Proposal, RefusedRule, RuleError, Rules, SideError};

use crate::file::{self, Kind, Wanted};
use crate::{Diagnostic, Result};

/// Adds the rules of a file, as [`parse_rules`] does.
pub fn load_rules(path: impl AsRef<Path>, rules: &mut Rules) -> Result<()> {
    let path = path.as_ref();
    let wanted = Wanted("a file of rules", &[Kind::Rules]);
    file::parse_text(path, wanted, |text| parse_rules(&path.to_string_lossy(), text, rules))
}

/// Adds the rules of a text that messages know by this name. Each is first tried on random tensors, and if one is
/// refused, none is added.
///
/// ```
/// use fusewright::{LoadOptions, Model, Options, parse_rules};
///
/// let mut options = Options::default();
/// parse_rules("my.rules", "rule factor(a, b, w): a @ w + b @ w => (a + b) @ w;", &mut options.rules)?;
/// let text = "fn main(x: f32[8, 8], y: f32[8, 8], z: f32[8, 8]) { return x @ z + y @ z; }";
/// let model = Model::parse("sum.fw", text, &LoadOptions::default())?;
/// assert_eq!(model.simplify(&options)?.graph().macs(1), 8 * 8 * 8);
///
/// let wrong = parse_rules("my.rules", "rule drop_sign(a): sqrt(a * a) => a;", &mut options.rules);
/// assert!(wrong.unwrap_err().to_string().starts_with("error: the rule `drop_sign` is wrong"));
/// # Ok::<(), fusewright::Error>(())
/// ```
pub fn parse_rules(name: &str, text: &str, rules: &mut Rules) -> Result<()> {
    let mut extended = rules.clone();
    for rule in dsl::parse_rules(name, text)? {
        extended.add_algebraic(Written(rule.clone())).map_err(|error| explain(&rule, error))?;
    }
    *rules = extended;
    Ok(())
}

fn explain(rule: &dsl::Rule, error: RuleError) -> Diagnostic {
    if let RuleError::Unbuildable { rule: name, types, cause } = &error
        && let Some(diagnostic) = cause.downcast_ref::<Diagnostic>()
    {
        let note = format!("this is with {types}, and `{name}` suits no other type that was tried");
        return diagnostic.clone().note(note).note("a rule for one shape can declare it, as in `x: f32[6, 10]`");
    }
    rule.locate(Diagnostic::new(error.to_string()))
}

/// A rule in the language, as the passes take one.
struct Written(dsl::Rule);

impl AlgebraicRule for Written {
    fn name(&self) -> String {
        self.0.name().to_owned()
    }

    fn variables(&self) -> Vec<String> {
        self.0.variables().iter().map(|(name, _)| name.clone()).collect()
    }

    fn left(&self, graph: &mut Graph, variables: &[Id]) -> Result<Id, SideError> {
        Ok(self.0.left(graph, variables)?)
    }

    fn right(&self, graph: &mut Graph, variables: &[Id], left: Id) -> Result<Option<Id>, SideError> {
        Ok(self.0.right(graph, variables, left)?)
    }

    fn example(&self, variable: usize) -> Option<TensorType> {
        self.0.variables()[variable].1.clone()
    }

    fn bounds(&self) -> Vec<usize> {
        self.0.whole_numbers()
    }

    fn place(&self) -> Option<String> {
        Some(self.0.place())
    }
}
