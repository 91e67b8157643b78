//! What a rule of your own needs. `docs/rules.md` walks through each kind.
//!
//! - **From text:** [`load_rules`] or [`parse_rules`].
//! - **An identity in Rust:** implement [`AlgebraicRule`], and give it to [`Rules::add_algebraic`].
//!   One with several outputs, or with variables for axes or functions, is a [`RuleSchema`].
//! - **A way to fuse:** give [`Rules::add_fusion`] a function that makes [`Proposal`]s.

mod written;

use std::path::Path;

use fusewright_lang::dsl;
pub use fusewright_passes::{
    AlgebraicRule, Argument, Function, ListedRule, Pass, Proposal, RefusedRule, Right, RuleError, RuleSchema, Rules,
    SideError, Sort,
};

use self::written::Written;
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
        extended.add_schema(Written(rule.clone())).map_err(|error| explain(&rule, error))?;
    }
    *rules = extended;
    Ok(())
}

fn explain(rule: &dsl::Rule, error: RuleError) -> Diagnostic {
    if let RuleError::Unbuildable { rule: name, types, cause, tried } = &error
        && let Some(diagnostic) = cause.downcast_ref::<Diagnostic>()
    {
        let note = format!("this is with {types}, and `{name}` suits no other type that was tried");
        let remedy = "a rule can declare its shapes, as in `x: [m, k]` or `x: f32[6, 10]`";
        return diagnostic.clone().note(note).note(tried).note(remedy);
    }
    let tried = match &error {
        RuleError::Refused(refusal) => &refusal.tried[..],
        RuleError::Unbuildable { tried, .. } => std::slice::from_ref(tried),
        _ => &[],
    };
    tried.iter().fold(rule.locate(Diagnostic::new(error.to_string())), Diagnostic::note)
}
