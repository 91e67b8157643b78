//! The rules of a compilation: the built-in ones, less those that are switched off, and those that the caller adds.
//!
//! A pass asks [`Rules::is_enabled`] once for each of its rules, before it searches.

use std::collections::BTreeSet;
use std::sync::Arc;

use fusewright_graph::Graph;
use itertools::Itertools;

use crate::algebra::{Added, Simple};
use crate::canonicalise::rule_names as canonicalising_rules;
use crate::fusion::AddedRule;
use crate::{AlgebraicRule, CompileError, Pass, Proposal, RefusedRule, RuleError, RuleSchema, algebra, fusion};

/// Which rules a compilation applies. By default these are all the built-in ones. A clone is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    disabled: Arc<BTreeSet<String>>,
    forced: Arc<BTreeSet<String>>,
    pub(crate) algebraic: Arc<Vec<Added>>,
    fusion: Arc<Vec<AddedRule>>,
}

/// A rule, as [`Rules::list`] gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedRule {
    /// What switches it off.
    pub name: String,
    /// The pass that applies it.
    pub pass: Pass,
}

impl Rules {
    /// Adds an algebraic rule, once it has been tried on random tensors. Compiling tries it again where it matches.
    pub fn add_algebraic(&mut self, rule: impl AlgebraicRule) -> Result<(), RuleError> {
        self.add_schema(Simple(rule))
    }

    /// As [`add_algebraic`](Self::add_algebraic), for a rule in its general form.
    pub fn add_schema(&mut self, rule: impl RuleSchema) -> Result<(), RuleError> {
        if self.list().iter().any(|other| other.name == rule.name()) {
            return Err(RefusedRule::new(&rule, "has the name of another").into());
        }
        Arc::make_mut(&mut self.algebraic).push(Added::new(rule)?);
        Ok(())
    }

    /// Adds a fusion rule: a function from a graph to kernels that the search should also consider.
    ///
    /// It sees the graph after algebra and hoisting, and each loop's body as a graph of its own. It may be called more
    /// than once, and must answer alike each time. A proposal that cannot be a kernel is counted as pruned, and any
    /// other is chosen only if it pays. The modes below [`Fusion::Saturate`](crate::Fusion::Saturate) do not call it.
    pub fn add_fusion(&mut self, name: &str, propose: impl Fn(&Graph) -> Vec<Proposal> + Send + Sync + 'static) {
        Arc::make_mut(&mut self.fusion).push(AddedRule { name: name.to_owned(), propose: Arc::new(propose) });
    }

    /// Switches a rule off. It may be added later, so only compiling refuses a name that no rule has.
    pub fn disable(&mut self, name: &str) {
        Arc::make_mut(&mut self.disabled).insert(name.to_owned());
    }

    /// Has an identity or an added algebraic rule rewrite the program wherever it applies, whatever that costs.
    /// The schedule's warnings then give both prices.
    pub fn force(&mut self, name: &str) {
        Arc::make_mut(&mut self.forced).insert(name.to_owned());
    }

    /// The names that are forced, in alphabetical order.
    pub fn forced(&self) -> impl Iterator<Item = &str> {
        self.forced.iter().map(String::as_str)
    }

    /// Whether a rule has been left on.
    pub fn is_enabled(&self, name: &str) -> bool {
        !self.disabled.contains(name)
    }

    /// The names that are switched off, in alphabetical order.
    pub fn disabled(&self) -> impl Iterator<Item = &str> {
        self.disabled.iter().map(String::as_str)
    }

    /// Every rule, on or off, in the order of the passes.
    pub fn list(&self) -> Vec<ListedRule> {
        let algebraic = algebra::rule_names().chain(self.algebraic.iter().map(|rule| rule.name.as_str()));
        let all = canonicalising_rules()
            .map(|name| (name, Pass::Canonicalise))
            .chain(algebraic.map(|name| (name, Pass::Algebra)))
            .chain(fusion::BUILT_IN_RULES.iter().copied())
            .chain(self.fusion.iter().map(|rule| (rule.name.as_str(), Pass::Fuse)));
        all.map(|(name, pass)| ListedRule { name: name.to_owned(), pass }).sorted_by_key(|rule| rule.pass).collect()
    }

    pub(crate) fn is_forced(&self, name: &str) -> bool {
        self.forced.contains(name)
    }

    /// The same rules, with none forced.
    #[must_use]
    pub fn unforced(&self) -> Self {
        Self { forced: Arc::default(), ..self.clone() }
    }

    /// Whether the caller has added an algebraic rule of this name.
    pub(crate) fn is_added(&self, name: &str) -> bool {
        self.algebraic.iter().any(|rule| rule.name == name)
    }

    /// Whether a rule offers forms that a chip chooses among.
    pub(crate) fn offers_forms(&self, name: &str) -> bool {
        self.is_added(name) || algebra::identity_names().any(|identity| identity == name)
    }

    /// The added fusion rules that are on.
    pub(crate) fn added_to_fusion(&self) -> impl Iterator<Item = &AddedRule> {
        self.fusion.iter().filter(|rule| self.is_enabled(&rule.name))
    }

    pub(crate) fn check(&self) -> Result<(), CompileError> {
        let known = self.list().into_iter().map(|rule| rule.name).collect_vec();
        if let Some(name) = known.iter().duplicates().next() {
            return Err(CompileError::RuleNamedTwice(name.clone()));
        }
        if let Some(name) = self.disabled.iter().chain(&*self.forced).find(|&name| !known.contains(name)) {
            return Err(CompileError::UnknownRule { name: name.clone(), known });
        }
        if let Some(name) = self.forced.iter().find(|name| !self.is_enabled(name)) {
            return Err(CompileError::ForcedAndDisabled(name.clone()));
        }
        let can_force = |name: &String| self.offers_forms(name) && self.is_enabled(name);
        match self.forced.iter().find(|name| !can_force(name)) {
            Some(name) => Err(CompileError::Unforceable {
                name: name.clone(),
                known: known.into_iter().filter(can_force).collect(),
            }),
            None => Ok(()),
        }
    }
}
