//! A rule at one argument for each variable.

use fusewright_graph::{Graph, Id, Op, SliceRange, Source, TensorType};
use itertools::Itertools;

use super::SideError;
use super::outline::adapts;
use super::schema::{Argument, Right, RuleSchema};
use crate::Rules;
use crate::canonicalise::canonicalise_by;

/// The most ops of both sides together. It bounds the recursion of matching.
const OPS: usize = 512;

/// The most outputs of a side.
const OUTPUTS: usize = 8;

pub(super) struct Equation {
    pub arguments: Vec<Argument>,
    /// Canonical. Its parameters are the tensors, and its outputs those of the left side, then any of the right.
    pub graph: Graph,
    pub left: Vec<Id>,
    pub right: Result<Vec<Id>, Declined>,
    pub stage: Stage,
}

/// Why a rule has no right side at arguments that suit its left.
pub(super) enum Declined {
    Guard,
    Unbuildable(SideError),
}

/// How far a rule can be built at some arguments, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Stage {
    NoLeft,
    /// The left side has no element, as when a slice starts past the end.
    Empty,
    Guarded,
    NoRight,
    /// A value on the way is empty, or a filter has one position. That position broadcasts, where no real result would.
    Degenerate,
    /// The sides differ in shape.
    IllTyped,
    Built,
}

/// What a search for arguments maximises: the stage, then the progress within it.
pub(super) type Score = (Stage, usize);

/// The sides as the rule writes them, as far as it gets.
pub(super) struct Attempt {
    pub stage: Stage,
    /// Within the stage: it grows with the ops that were built, the axes that are not empty, or the conditions that held.
    pub progress: usize,
    pub error: Option<SideError>,
    graph: Graph,
    left: Vec<Id>,
    right: Option<Vec<Id>>,
}

impl Attempt {
    pub fn new(rule: &dyn RuleSchema, arguments: &[Argument]) -> Self {
        let (graph, left) = (Graph::default(), Vec::new());
        let mut attempt = Self { stage: Stage::NoLeft, progress: 0, error: None, graph, left, right: None };
        attempt.error = attempt.build(rule, arguments).err();
        if attempt.stage != Stage::Guarded {
            let graph = &attempt.graph;
            attempt.progress =
                graph.ids().filter(|&id| !graph[id].operands.is_empty() && !adapts(&graph[id].op)).count();
        }
        let empty_axes = attempt.left.iter().flat_map(|&id| &attempt.graph[id].ty.shape).filter(|&&it| it == 0).count();
        if empty_axes > 0 {
            (attempt.stage, attempt.progress) = (Stage::Empty, usize::MAX - empty_axes);
        }
        attempt
    }

    pub fn score(&self) -> Score {
        (self.stage, self.progress)
    }

    /// Whether the sides differ in rank.
    pub fn has_unlike_ranks(&self) -> bool {
        self.left
            .iter()
            .zip(self.right.iter().flatten())
            .any(|(&x, &y)| self.graph[x].ty.rank() != self.graph[y].ty.rank())
    }

    /// Each range that a slice takes of an axis, unless it is the whole, with that axis's extent.
    pub fn slices(&self) -> Vec<(SliceRange, usize)> {
        let ranges = self.graph.ids().flat_map(|id| match &self.graph[id].op {
            Op::Slice(ranges) => {
                ranges.iter().copied().zip(self.graph[self.graph[id].operands[0]].ty.shape.clone()).collect()
            }
            _ => Vec::new(),
        });
        ranges.filter(|(range, extent)| range.extent() < *extent).collect()
    }

    fn build(&mut self, rule: &dyn RuleSchema, arguments: &[Argument]) -> Result<(), SideError> {
        declare_tensors(rule, arguments, &mut self.graph)?;
        let tensors = self.graph.parameters().len();
        let left = rule.left(&mut self.graph, arguments)?;
        check_side(&self.graph, &left, tensors)?;
        (self.left, self.stage) = (left, Stage::NoRight);
        let right = match rule.right(&mut self.graph, arguments, &self.left)? {
            Right::Built(right) => right,
            Right::Declined { held } => {
                (self.stage, self.progress) = (Stage::Guarded, held);
                return Ok(());
            }
        };
        check_side(&self.graph, &right, tensors)?;
        if right.len() != self.left.len() {
            return Err(format!("the left side has {} outputs, but the right {}", self.left.len(), right.len()).into());
        }
        let types = || self.left.iter().zip(&right).map(|(&x, &y)| (&self.graph[x].ty, &self.graph[y].ty));
        if let Some((left, right)) = types().find(|(left, right)| left.dtype != right.dtype) {
            return Err(format!("the left side is {}, but the right is {}", left.dtype, right.dtype).into());
        }
        self.stage = if self.graph.ids().any(|id| is_degenerate(&self.graph, id)) {
            Stage::Degenerate
        } else if types().any(|(left, right)| left != right) {
            Stage::IllTyped
        } else {
            Stage::Built
        };
        self.right = Some(right);
        Ok(())
    }
}

impl Equation {
    /// There is none if the left side cannot be built.
    pub fn new(rule: &dyn RuleSchema, arguments: &[Argument], rules: &Rules) -> Option<Self> {
        let Attempt { stage, error, mut graph, left, right, .. } = Attempt::new(rule, arguments);
        if stage <= Stage::Empty {
            return None;
        }
        if right.is_none() {
            // A right side that failed may have left anything in the graph.
            graph = left_side(rule, arguments)?;
        } else {
            left.iter().chain(right.iter().flatten()).for_each(|&id| graph.output(id));
        }
        let graph = canonicalise_by(&graph, rules).ok()?;
        let mut sides = graph.outputs().iter().map(|output| output.value).collect_vec();
        let others = sides.split_off(left.len());
        let right = right.map(|_| others).ok_or_else(|| error.map_or(Declined::Guard, Declined::Unbuildable));
        Some(Self { arguments: arguments.to_vec(), graph, left: sides, right, stage })
    }

    /// The types of the first output that differs between the sides.
    pub fn mismatch(&self) -> Option<[&TensorType; 2]> {
        let pairs = self.left.iter().zip(self.right.iter().flatten());
        pairs.map(|(&left, &right)| [&self.graph[left].ty, &self.graph[right].ty]).find(|[left, right]| left != right)
    }
}

/// The left side alone, as a graph's outputs, and unchecked.
pub(super) fn left_side(rule: &dyn RuleSchema, arguments: &[Argument]) -> Option<Graph> {
    let mut graph = Graph::default();
    declare_tensors(rule, arguments, &mut graph).ok()?;
    rule.left(&mut graph, arguments).ok()?.into_iter().for_each(|id| graph.output(id));
    Some(graph)
}

/// Whether a node does nothing but compute one value from its operands. Any other is a leaf of the e-graph.
pub(in crate::algebra) fn is_expression(graph: &Graph, id: Id) -> bool {
    match &graph[id].op {
        Op::Sort { .. } => graph[id].operands.len() == 1,
        Op::Parameter(_) | Op::Result(_) | Op::Barrier | Op::Copy | Op::Collective(_) | Op::Device(_) => false,
        op => !op.is_variadic() && !op.writes_in_place(),
    }
}

fn declare_tensors(rule: &dyn RuleSchema, arguments: &[Argument], graph: &mut Graph) -> Result<(), SideError> {
    for ((name, _), argument) in rule.variables().iter().zip(arguments) {
        if let Argument::Tensor(ty, role) = argument {
            graph.parameter(name, *role, ty.clone(), Source::default())?;
        }
    }
    Ok(())
}

fn is_degenerate(graph: &Graph, id: Id) -> bool {
    let ty = &graph[id].ty;
    let Op::Conv(conv) = &graph[id].op else { return ty.elements() == 0 };
    conv.output[2..].iter().any(|&axis| ty.shape[axis] <= 1)
}

fn check_side(graph: &Graph, side: &[Id], tensors: usize) -> Result<(), SideError> {
    let is_foreign = |&id: &Id| !matches!(graph[id].op, Op::Parameter(_)) && !is_expression(graph, id);
    let fault = if side.iter().any(|id| id.index() >= graph.len()) {
        "a side belongs to another graph".to_owned()
    } else if !(1..=OUTPUTS).contains(&side.len()) {
        format!("a side must have from 1 to {OUTPUTS} outputs")
    } else if graph.parameters().len() != tensors || !graph.outputs().is_empty() {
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
