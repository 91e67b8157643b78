//! A rule at one type for each variable.

use fusewright_graph::{Graph, Id, Op, Role, Source, TensorType};
use itertools::Itertools;

use super::{AlgebraicRule, SideError};
use crate::Rules;
use crate::canonicalise::canonicalise_by;

/// The most ops of both sides together. It bounds the recursion of matching.
const OPS: usize = 512;

/// What a rule may know of the value that a variable stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variable {
    pub ty: TensorType,
    pub role: Role,
}

pub(super) struct Equation {
    /// Canonical. Its parameters are the variables, and its outputs the left side and any right side.
    pub graph: Graph,
    pub left: Id,
    pub right: Result<Id, Declined>,
}

/// Why a rule has no right side at types that suit its left.
pub(super) enum Declined {
    Guard,
    Unbuildable(SideError),
}

impl Equation {
    /// Fails if the left side cannot be built.
    pub fn new(rule: &dyn AlgebraicRule, variables: &[Variable], rules: &Rules) -> Result<Self, SideError> {
        let mut graph = Graph::default();
        let declare =
            |(name, it): (String, &Variable)| graph.parameter(&name, it.role, it.ty.clone(), Source::default());
        let parameters: Vec<Id> = rule.variables().into_iter().zip(variables).map(declare).try_collect()?;
        let left = rule.left(&mut graph, &parameters)?;
        check_side(&graph, left, variables.len())?;
        graph.output(left);
        let mut both = graph.clone();
        let declined = match right_side(rule, &mut both, &parameters, left) {
            Ok(Some(right)) => {
                both.output(right);
                graph = both;
                None
            }
            Ok(None) => Some(Declined::Guard),
            Err(cause) => Some(Declined::Unbuildable(cause)),
        };
        let graph = canonicalise_by(&graph, rules)?;
        let side = |position: usize| graph.outputs()[position].value;
        Ok(Self { left: side(0), right: declined.map_or_else(|| Ok(side(1)), Err), graph })
    }

    pub fn variables(&self) -> Vec<Variable> {
        self.graph.parameters().iter().map(|it| Variable { ty: self.graph[it.id].ty.clone(), role: it.role }).collect()
    }

    /// The variables' types, as a message lists them.
    pub fn types(&self) -> String {
        describe(self.graph.parameters().iter().map(|it| &it.name), &self.variables())
    }

    /// Whether it has two sides, of one type.
    pub fn is_well_typed(&self) -> bool {
        self.right.as_ref().is_ok_and(|&right| self.graph[right].ty == self.graph[self.left].ty)
    }
}

pub(super) fn describe(names: impl IntoIterator<Item = impl AsRef<str>>, variables: &[Variable]) -> String {
    names.into_iter().zip(variables).map(|(name, it)| format!("{}: {}", name.as_ref(), it.ty)).join(", ")
}

/// Whether a node does nothing but compute one value from its operands. Any other is a leaf of the e-graph.
pub(in crate::algebra) fn is_expression(graph: &Graph, id: Id) -> bool {
    match &graph[id].op {
        Op::Sort { .. } => graph[id].operands.len() == 1,
        Op::Parameter(_) | Op::Result(_) | Op::Barrier | Op::Copy | Op::Collective(_) | Op::Device(_) => false,
        op => !op.is_variadic() && !op.writes_in_place(),
    }
}

fn right_side(
    rule: &dyn AlgebraicRule,
    graph: &mut Graph,
    variables: &[Id],
    left: Id,
) -> Result<Option<Id>, SideError> {
    let Some(right) = rule.right(graph, variables, left)? else { return Ok(None) };
    check_side(graph, right, variables.len())?;
    match [left, right].map(|side| graph[side].ty.dtype) {
        [left, right] if left != right => Err(format!("the left side is {left}, but the right is {right}").into()),
        _ => Ok(Some(right)),
    }
}

fn check_side(graph: &Graph, side: Id, variables: usize) -> Result<(), SideError> {
    let is_foreign = |&id: &Id| !matches!(graph[id].op, Op::Parameter(_)) && !is_expression(graph, id);
    let fault = if side.index() >= graph.len() {
        "a side belongs to another graph".to_owned()
    } else if graph.parameters().len() != variables || graph.outputs().len() > 1 {
        "a rule cannot declare weights, state or outputs".to_owned()
    } else if graph.len() > OPS {
        format!("the sides exceed the limit of {OPS} operations")
    } else if let Some(id) = graph.ids().find(is_foreign) {
        format!("a rule cannot hold this `{}`: it must only compute one value from others", graph[id].op.name())
    } else {
        return Ok(());
    };
    Err(fault.into())
}
