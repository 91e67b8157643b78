//! The element-wise functions that a rule's variable can stand for: any expression of scalar ops and literals.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use fusewright_graph::{BinaryOp, Dims, Graph, Id, Op, Opaque, Scalar, ScalarOp, Source, Tensor, UnaryOp};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::SideError;
use crate::algebra::egraph::{Class, EGraph, Operands};

/// The most ops of a function that is found in a program. An activation has about a dozen.
pub(super) const OPS: usize = 24;

/// An element-wise function of some tensors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    arity: usize,
    /// Each reads earlier ones, and the last gives the result.
    steps: Arc<[Step]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Operand(usize),
    Literal(Tensor),
    /// A literal of the first operand's type.
    Number(i64),
    Map(ScalarOp, SmallVec<[usize; 3]>),
    /// An opaque op on all the operands, named by this number.
    Placeholder(usize),
}

impl Function {
    /// Adds the function of operands that have one shape.
    pub fn apply(&self, graph: &mut Graph, operands: &[Id]) -> Result<Id, SideError> {
        if operands.len() != self.arity {
            return Err(format!("the function is of {} tensors, and not of {}", self.arity, operands.len()).into());
        }
        let (ty, mut values) = (graph[operands[0]].ty.clone(), Vec::<Id>::new());
        let splat = |graph: &mut Graph, scalar: Tensor| {
            let scalar = graph.push(Op::Constant(scalar), &[], Source::default())?;
            graph.push(Op::Broadcast { shape: ty.shape.clone(), axes: Dims::new() }, &[scalar], Source::default())
        };
        for step in &*self.steps {
            values.push(match step {
                Step::Operand(position) => operands[*position],
                Step::Literal(scalar) => splat(graph, scalar.clone())?,
                Step::Number(number) => splat(graph, Tensor::scalar(ty.dtype, Scalar::from_i64(*number, ty.dtype)))?,
                Step::Map(op, steps) => {
                    let operands = steps.iter().map(|&step| values[step]).collect_vec();
                    graph.push(Op::Map(*op), &operands, Source::default())?
                }
                Step::Placeholder(number) => {
                    let opaque = Opaque { name: number.to_string(), results: vec![ty.clone()] };
                    graph.push(Op::Opaque(Box::new(opaque)), operands, Source::default())?
                }
            });
        }
        Ok(values[values.len() - 1])
    }

    /// One with no property that a rule could rely on: it is not linear, monotone, symmetric or zero at zero.
    /// Those of two variables differ, and do not commute.
    pub(super) fn sample(arity: usize, variable: usize) -> Self {
        let binary = |op, x, y| Step::Map(ScalarOp::Binary(op), smallvec![x, y]);
        let mut steps = vec![Step::Number(variable as i64 + 2)];
        for operand in 0..arity {
            let before = steps.len() - 1;
            steps.extend([
                Step::Operand(operand),
                Step::Number(1),
                binary(BinaryOp::Sub, before + 1, before + 2),
                Step::Map(ScalarOp::Unary(UnaryOp::Abs), smallvec![before + 3]),
                binary(BinaryOp::Sub, before + 4, before),
            ]);
        }
        Self { arity, steps: steps.into() }
    }

    /// One that stays a single op through canonicalisation, and so shows where a rule calls a variable.
    pub(super) fn placeholder(arity: usize, variable: usize) -> Self {
        Self { arity, steps: [Step::Placeholder(variable)].into() }
    }

    /// Its number of ops, which does not depend on how its operands are ordered.
    pub(super) fn ops(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step, Step::Map(..))).count()
    }

    /// The ways to see a class as a function of `arity` other classes, from the fewest ops to the most.
    pub(super) fn computing(egraph: &EGraph, class: Class, arity: usize) -> Vec<(Self, Operands)> {
        let mut found = Vec::new();
        for root in maps(egraph, class) {
            let (mut inside, mut frontier) = (FxHashMap::default(), BTreeSet::new());
            let mut next = Some((class, root));
            while let Some((expanded, node)) = next.filter(|_| inside.len() < OPS) {
                frontier.remove(&expanded);
                inside.insert(expanded, node);
                let operands = node.1.iter().map(|&x| egraph.egg.find(x));
                frontier.extend(operands.filter(|&x| !inside.contains_key(&x) && literal(egraph, x).is_none()));
                if frontier.len() == arity {
                    let orders = frontier.iter().copied().permutations(arity);
                    found.extend(orders.filter_map(|order| Cut::function(egraph, &inside, order.into(), class)));
                }
                // Readers are numbered after their operands, so a value goes inside only after all its readers there.
                next = frontier.iter().rev().find_map(|&x| Some((x, maps(egraph, x).next()?)));
            }
        }
        found
    }

    fn write_step(&self, f: &mut fmt::Formatter<'_>, step: usize, depth: usize) -> fmt::Result {
        match &self.steps[step] {
            Step::Operand(position) => write!(f, "#{position}"),
            Step::Literal(scalar) => write!(f, "{}", scalar.to_f64()[0] as f32),
            Step::Number(number) => write!(f, "{number}"),
            Step::Map(op, operands) if depth > 0 => {
                for (position, &operand) in operands.iter().enumerate() {
                    write!(f, "{}", if position == 0 { format!("{}(", op.name()) } else { ", ".to_owned() })?;
                    self.write_step(f, operand, depth - 1)?;
                }
                f.write_str(")")
            }
            Step::Map(..) | Step::Placeholder(_) => f.write_str("..."),
        }
    }
}

/// As it follows a variable's name in a message: `(#0) = max(#0, 0)`.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DEPTH: usize = 4;
        write!(f, "({}) = ", (0..self.arity).map(|position| format!("#{position}")).join(", "))?;
        self.write_step(f, self.steps.len() - 1, DEPTH)
    }
}

type Map<'a> = (ScalarOp, &'a [Class]);

/// Writes out the ops that lie between a class and some operands.
struct Cut<'a> {
    egraph: &'a EGraph,
    inside: &'a FxHashMap<Class, Map<'a>>,
    /// A class has no step while its operands are being written, so a cycle gives no function.
    step_of: FxHashMap<Class, Option<usize>>,
    steps: Vec<Step>,
}

impl<'a> Cut<'a> {
    fn function(
        egraph: &'a EGraph,
        inside: &'a FxHashMap<Class, Map<'a>>,
        operands: Operands,
        root: Class,
    ) -> Option<(Function, Operands)> {
        let step_of = operands.iter().enumerate().map(|(position, &x)| (x, Some(position))).collect();
        let mut cut = Self { egraph, inside, step_of, steps: (0..operands.len()).map(Step::Operand).collect() };
        cut.step(root)?;
        Some((Function { arity: operands.len(), steps: cut.steps.into() }, operands))
    }

    fn step(&mut self, class: Class) -> Option<usize> {
        let class = self.egraph.egg.find(class);
        if let Some(&known) = self.step_of.get(&class) {
            return known;
        }
        self.step_of.insert(class, None);
        let step = match self.inside.get(&class) {
            Some(&(op, operands)) => Step::Map(op, operands.iter().map(|&x| self.step(x)).collect::<Option<_>>()?),
            None => Step::Literal(literal(self.egraph, class)?.clone()),
        };
        self.steps.push(step);
        self.step_of.insert(class, Some(self.steps.len() - 1));
        Some(self.steps.len() - 1)
    }
}

fn maps(egraph: &EGraph, class: Class) -> impl Iterator<Item = Map<'_>> {
    egraph.ops(class).filter_map(|(op, operands)| if let Op::Map(op) = *op { Some((op, operands)) } else { None })
}

/// The scalar that a class repeats.
fn literal(egraph: &EGraph, class: Class) -> Option<&Tensor> {
    let repeated = egraph.ops(class).find(|(op, _)| matches!(op, Op::Broadcast { axes, .. } if axes.is_empty()));
    egraph.ops(repeated.map_or(class, |(_, operands)| operands[0])).find_map(|(op, _)| match op {
        Op::Constant(tensor) if tensor.ty().rank() == 0 => Some(tensor),
        _ => None,
    })
}
