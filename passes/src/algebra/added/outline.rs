//! What a rule's left side looks like whatever its arguments are.

use fusewright_graph::{CompareOp, Op, ScalarOp};

use super::equation::left_side;
use super::function::Function;
use super::schema::{Argument, RuleSchema, Sort};
use crate::canonicalise::canonicalise;

/// An expression without its attributes, its constants' values, and the ops that only [adapt](adapts) an operand.
#[derive(PartialEq)]
pub(super) struct Outline {
    /// The tensors come first.
    pub parts: Vec<Part>,
    /// The part that gives each output.
    pub roots: Vec<usize>,
    /// By part, a bit for each tensor that it depends on.
    pub tensors: Vec<u32>,
}

#[derive(PartialEq)]
pub(super) enum Part {
    Tensor,
    /// Anything that is made of literals.
    Constant,
    Op {
        name: &'static str,
        operands: Vec<usize>,
        either_order: bool,
    },
    /// A call of the variable at this position.
    Call {
        variable: usize,
        operands: Vec<usize>,
    },
}

/// Why no match could give a value to each variable of a left side.
pub(super) type Unmatchable = &'static str;

impl Outline {
    /// The outline at arguments that suit the left side.
    pub fn of(rule: &dyn RuleSchema, arguments: &[Argument]) -> Result<Self, Unmatchable> {
        const LOST: Unmatchable = "does not depend on every variable";
        let (mut arguments, mut functions) = (arguments.to_vec(), Vec::new());
        for (variable, (_, sort)) in rule.variables().into_iter().enumerate() {
            if let Sort::Function(arity) = sort {
                arguments[variable] = Argument::Function(Function::placeholder(arity, variable));
                functions.push(variable);
            }
        }
        let graph = left_side(rule, &arguments).and_then(|graph| canonicalise(&graph).ok()).ok_or(LOST)?;
        let (mut parts, mut tensors, mut part_of) = (Vec::new(), Vec::<u32>::new(), vec![0; graph.len()]);
        for id in graph.ids() {
            let op = &graph[id].op;
            let operands: Vec<usize> = graph[id].operands.iter().map(|x| part_of[x.index()]).collect();
            if adapts(op) {
                part_of[id.index()] = operands[0];
                continue;
            }
            part_of[id.index()] = parts.len();
            let below = operands.iter().fold(0, |below, &x| below | tensors[x]);
            tensors.push(if let Op::Parameter(position) = op { 1 << position } else { below });
            parts.push(match op {
                Op::Parameter(_) => Part::Tensor,
                _ if below == 0 => Part::Constant,
                Op::Opaque(call) => Part::Call { variable: call.name.parse().map_err(|_| LOST)?, operands },
                _ => Part::Op { name: family(op), operands, either_order: mirrored(op).is_some() },
            });
        }
        let roots: Vec<usize> = graph.outputs().iter().map(|output| part_of[output.value.index()]).collect();
        let below = || roots.iter().map(|&root| tensors[root]);
        let is_called =
            |&it: &usize| parts.iter().any(|part| matches!(*part, Part::Call { variable, .. } if variable == it));
        if below().fold(0, |all, it| all | it).count_ones() as usize != graph.parameters().len()
            || !functions.iter().all(is_called)
        {
            return Err(LOST);
        }
        let widen = |reached: u32, _| below().filter(|it| it & reached != 0).fold(reached, |all, it| all | it);
        let connected = roots.iter().fold(tensors[roots[0]], widen);
        if below().any(|it| it & connected == 0) {
            return Err("has outputs that share no tensor");
        }
        Ok(Self { parts, roots, tensors })
    }

    /// Whether an op may be one of those that the left side is lowered to.
    pub fn may_hold(&self, op: &Op) -> bool {
        adapts(op) || self.parts.iter().any(|part| matches!(part, Part::Op { name, .. } if *name == family(op)))
    }
}

impl Part {
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Op { operands, .. } | Self::Call { operands, .. } => operands,
            Self::Tensor | Self::Constant => &[],
        }
    }
}

/// The op that gives the same result on two operands in the other order.
pub(super) fn mirrored(op: &Op) -> Option<Op> {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    match *op {
        Op::Map(ScalarOp::Binary(binary)) if binary.is_commutative() => Some(op.clone()),
        Op::Map(ScalarOp::Compare(comparison)) => Some(Op::Map(ScalarOp::Compare(match comparison {
            Eq | Ne => comparison,
            Lt => Gt,
            Gt => Lt,
            Le => Ge,
            Ge => Le,
        }))),
        _ => None,
    }
}

/// Whether an op comes and goes with the shape and type of its operand.
pub(super) fn adapts(op: &Op) -> bool {
    matches!(op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Map(ScalarOp::Convert(_)))
}

pub(super) fn family(op: &Op) -> &'static str {
    if matches!(op, Op::Map(ScalarOp::Compare(_))) { "compare" } else { op.name() }
}
