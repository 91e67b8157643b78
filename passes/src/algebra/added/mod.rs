//! Rules that a caller adds, as text or in code. Each is a pair of expressions that can be built at any types.
//!
//! ```text
//! on adding:     arguments that suit it --> unequal extents --> trial, and the outline of the left side
//! on compiling:  outline --> values for the variables --> equation at those --> exact match --> trial --> e-graph
//! ```
//!
//! Both sides are canonicalised as the program is, so they share its spelling.
//! Invariant: a rule is applied only at types for which it has passed a [trial].

mod apply;
mod arguments;
mod attributes;
mod draws;
mod equation;
mod extents;
mod function;
mod joins;
mod matching;
mod neighbours;
mod outline;
mod probes;
mod run;
mod schema;
mod shrink;
mod trial;
mod widened;

use std::sync::Arc;
use std::{error, fmt};

use fusewright_graph::{Graph, Id, TensorType};

pub(super) use apply::{Budget, InUse};
pub(super) use equation::is_expression;
pub use function::Function;
use outline::{Outline, Unmatchable};
pub(crate) use schema::Simple;
pub use schema::{Argument, Right, RuleSchema, Sort};

/// The most variables of a rule.
const VARIABLES: usize = 16;

/// The note on a fault that only the second direction of a rule has.
const FROM_RIGHT_TO_LEFT: &str = "this is from right to left, so the sides have changed places";

/// Why a side of a rule cannot be built at some types.
pub type SideError = Box<dyn error::Error + Send + Sync>;

/// An identity between two expressions, for [`Rules::add_algebraic`](crate::Rules::add_algebraic).
///
/// The compiler has both sides built at the types of each match, and where either fails the rule does not apply.
/// It tries the rule on random tensors, which also tells it whether roundings change, and judges the profit itself.
///
/// ```
/// use fusewright_graph::{Graph, Id, Op, ScalarOp, Source, UnaryOp};
/// use fusewright_passes::{AlgebraicRule, Rules, SideError};
///
/// /// `f(f(x))` is `f(x)`.
/// struct Idempotent(UnaryOp);
///
/// impl AlgebraicRule for Idempotent {
///     fn name(&self) -> String {
///         format!("{}-once", self.0)
///     }
///     fn variables(&self) -> Vec<String> {
///         vec!["x".into()]
///     }
///     fn left(&self, graph: &mut Graph, x: &[Id]) -> Result<Id, SideError> {
///         let once = graph.push(Op::Map(ScalarOp::Unary(self.0)), x, Source::default())?;
///         Ok(graph.push(Op::Map(ScalarOp::Unary(self.0)), &[once], Source::default())?)
///     }
///     fn right(&self, graph: &mut Graph, _: &[Id], left: Id) -> Result<Option<Id>, SideError> {
///         Ok(Some(graph[left].operands[0]))
///     }
/// }
///
/// let mut rules = Rules::default();
/// assert!(rules.add_algebraic(Idempotent(UnaryOp::Abs)).is_ok());
/// assert!(rules.add_algebraic(Idempotent(UnaryOp::Neg)).unwrap_err().to_string().contains("is wrong"));
/// ```
pub trait AlgebraicRule: Send + Sync + 'static {
    /// What messages and statistics call it, and what switches it off.
    fn name(&self) -> String;

    /// The names of the tensors that it is an identity in.
    fn variables(&self) -> Vec<String>;

    /// Adds the expression to look for. Each variable is a parameter: a weight if it is known before a run.
    fn left(&self, graph: &mut Graph, variables: &[Id]) -> Result<Id, SideError>;

    /// Adds an expression that equals `left`, or gives `None` where the rule's guard does not hold.
    fn right(&self, graph: &mut Graph, variables: &[Id], left: Id) -> Result<Option<Id>, SideError>;

    /// The type at which to try a variable first, for a rule that suits only particular shapes.
    fn example(&self, _variable: usize) -> Option<TensorType> {
        None
    }

    /// The extents at which it starts to act otherwise, such as the 64 of `x[:64]`. A trial keeps extents above them.
    fn bounds(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Where it is written, for messages.
    fn place(&self) -> Option<String> {
        None
    }
}

/// Why a rule was not added.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// Its trial failed, or it is of a kind that cannot be used.
    #[error(transparent)]
    Refused(#[from] RefusedRule),
    /// No types were found at which both sides can be built.
    #[error("the rule `{rule}` cannot be built at any of the types tried; with {types}: {cause}")]
    Unbuildable {
        /// Its name.
        rule: String,
        /// The variables' types at the attempt that came furthest.
        types: String,
        /// What the rule said there.
        cause: SideError,
        /// Which others were tried, in a sentence.
        tried: String,
    },
}

/// What is the matter with a rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` {finding}")]
#[non_exhaustive]
pub struct RefusedRule {
    /// Its name.
    pub rule: String,
    /// Where it is written, if it says.
    pub place: Option<String>,
    /// What was found, such as a counter-example.
    pub finding: String,
    /// The shapes at which it was tried, a sentence for each.
    pub tried: Vec<String>,
}

/// A rule that has passed its first trial, or whose guard admitted no probe.
#[derive(Clone)]
pub(crate) struct Added {
    pub name: String,
    /// As it is written, then from right to left if it goes both ways.
    directions: Arc<[Direction]>,
}

struct Direction {
    rule: Box<dyn RuleSchema>,
    /// The forms that its left side takes, which may differ with rank and type.
    outlines: Result<Vec<Outline>, Unmatchable>,
}

impl Added {
    pub fn new(rule: impl RuleSchema) -> Result<Self, RuleError> {
        if !(1..=VARIABLES).contains(&rule.variables().len()) {
            return Err(RefusedRule::new(&rule, format!("must have from 1 to {VARIABLES} variables")).into());
        }
        if rule.variables().iter().all(|(_, sort)| *sort != Sort::Tensor) {
            return Err(RefusedRule::new(&rule, "must have a variable that is a tensor").into());
        }
        let (name, converse) = (rule.name(), rule.converse());
        let mut directions = vec![Direction { outlines: probes::examine(&rule)?, rule: Box::new(rule) }];
        if let Some(rule) = converse {
            let outlines = probes::examine(&*rule).map_err(RuleError::of_converse)?;
            if let Err(fault) = outlines {
                return Err(
                    RefusedRule::new(&*rule, format!("cannot go from right to left: its right side {fault}")).into()
                );
            }
            directions.push(Direction { rule, outlines });
        }
        Ok(Self { name, directions: directions.into() })
    }
}

impl RuleError {
    fn of_converse(mut self) -> Self {
        match &mut self {
            Self::Refused(refusal) => refusal.tried.push(FROM_RIGHT_TO_LEFT.to_owned()),
            Self::Unbuildable { tried, .. } => tried.push_str(", all from right to left"),
        }
        self
    }
}

impl RefusedRule {
    pub(crate) fn new(rule: &dyn RuleSchema, finding: impl Into<String>) -> Self {
        Self { rule: rule.name(), place: rule.place(), finding: finding.into(), tried: Vec::new() }
    }
}

/// A side's error without the source that it may quote.
fn first_line(cause: &SideError) -> String {
    let message = cause.to_string();
    message.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

impl PartialEq for Added {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.directions, &other.directions)
    }
}

impl fmt::Debug for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
