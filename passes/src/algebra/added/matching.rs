//! Finds a rule's left side in an e-graph, in two steps.
//!
//! The ops of a left side depend on its variables' types, which only a match can tell. So its [`Outline`], which holds
//! whatever those are, first suggests values for the variables. The side is then built at their types, and must be
//! [there exactly](is_present).

use fusewright_graph::{CompareOp, Id, Op, ScalarOp};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::equation::Equation;
use crate::algebra::egraph::{Class, EGraph};
use crate::canonicalise::Known;

/// The most steps spent on one outline at one class. Commutative ops could otherwise take exponential time.
/// A step is a goal, or a look at one node.
pub(super) const STEPS: usize = 100_000;

/// The most classes looked at behind one operand.
const ADAPTED: usize = 8;

/// A value for each variable.
pub(super) type Binding = SmallVec<[Class; 4]>;

/// An expression without its attributes, its constants' values, and the ops that only [adapt](adapts) an operand.
#[derive(PartialEq)]
pub(super) struct Outline {
    /// The variables come first.
    parts: Vec<Part>,
    root: usize,
}

#[derive(PartialEq)]
enum Part {
    Variable,
    /// Anything that is made of literals.
    Constant,
    Op {
        name: &'static str,
        operands: Vec<usize>,
        either_order: bool,
    },
}

impl Outline {
    /// There is none if the left side has lost a variable, for which no match could then give a value.
    pub fn of(equation: &Equation) -> Option<Self> {
        let (graph, mut parts) = (&equation.graph, Vec::new());
        let (in_left, mut part_of) = (graph.needed([equation.left], |_| false), vec![0; graph.len()]);
        graph.parameters().iter().all(|variable| in_left[variable.id.index()]).then_some(())?;
        for id in graph.ids().filter(|id| in_left[id.index()]) {
            let op = &graph[id].op;
            let operands: Vec<usize> = graph[id].operands.iter().map(|x| part_of[x.index()]).collect();
            if adapts(op) {
                part_of[id.index()] = operands[0];
                continue;
            }
            part_of[id.index()] = parts.len();
            parts.push(match op {
                Op::Parameter(_) => Part::Variable,
                _ if operands.iter().all(|&x| parts[x] == Part::Constant) => Part::Constant,
                _ => Part::Op { name: family(op), operands, either_order: mirrored(op).is_some() },
            });
        }
        Some(Self { parts, root: part_of[equation.left.index()] })
    }

    /// Adds each binding under which a class may be the left side, and gives the steps taken. Past [`STEPS`] it gives up.
    pub fn suggest(&self, egraph: &EGraph, class: Class, found: &mut IndexSet<Binding, FxBuildHasher>) -> usize {
        let (goals, bound) = (vec![(self.root, class)], vec![None; self.parts.len()]);
        let mut walk = Walk { parts: &self.parts, egraph, goals, bound, found, steps: 0 };
        walk.next_goal();
        walk.steps
    }
}

/// Whether a class is computed by the left side of an equation, with its variables bound. It counts its steps.
pub(super) fn is_present(
    egraph: &EGraph,
    equation: &Equation,
    binding: &[Class],
    class: Class,
    steps: &mut usize,
) -> bool {
    Exact { egraph, equation, binding, steps, known: FxHashMap::default() }.computes(equation.left, class)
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
fn adapts(op: &Op) -> bool {
    matches!(op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Map(ScalarOp::Convert(_)))
}

fn family(op: &Op) -> &'static str {
    if matches!(op, Op::Map(ScalarOp::Compare(_))) { "compare" } else { op.name() }
}

/// A backtracking search. Each method leaves the goals and the bound parts as it found them.
struct Walk<'a> {
    parts: &'a [Part],
    egraph: &'a EGraph,
    /// Parts that are yet to be found, each at or behind a class.
    goals: Vec<(usize, Class)>,
    bound: Vec<Option<Class>>,
    found: &'a mut IndexSet<Binding, FxBuildHasher>,
    steps: usize,
}

impl Walk<'_> {
    fn next_goal(&mut self) {
        self.steps += 1;
        if self.steps > STEPS {
            return;
        }
        let Some((part, class)) = self.goals.pop() else {
            let variables = self.parts.iter().zip(&self.bound).take_while(|(part, _)| **part == Part::Variable);
            self.found.insert(variables.filter_map(|(_, &class)| class).collect());
            return;
        };
        let (parts, bound) = (self.parts, self.bound[part]);
        match (&parts[part], bound) {
            (Part::Constant, _) if self.egraph.facts(class).known == Known::Always => self.next_goal(),
            (Part::Constant, _) => {}
            (_, Some(bound)) => {
                if self.behind(class).contains(&bound) {
                    self.next_goal();
                }
            }
            (_, None) => self.behind(class).into_iter().for_each(|class| self.bind(part, class)),
        }
        self.goals.push((part, class));
    }

    fn bind(&mut self, part: usize, class: Class) {
        self.bound[part] = Some(class);
        if let Part::Op { name, operands, either_order } = &self.parts[part] {
            self.steps += self.egraph.egg[class].len();
            let ops = self.egraph.ops(class);
            for (_, classes) in ops.filter(|(op, classes)| family(op) == *name && classes.len() == operands.len()) {
                self.try_operands(operands, classes);
                if *either_order {
                    self.try_operands(operands, &[classes[1], classes[0]]);
                }
            }
        } else {
            self.next_goal();
        }
        self.bound[part] = None;
    }

    fn try_operands(&mut self, parts: &[usize], classes: &[Class]) {
        self.goals.extend(parts.iter().copied().zip(classes.iter().copied()));
        self.next_goal();
        self.goals.truncate(self.goals.len() - parts.len());
    }

    /// A class, then those of which it is an adaptation.
    fn behind(&mut self, class: Class) -> SmallVec<[Class; ADAPTED]> {
        let (mut classes, mut next): (SmallVec<_>, _) = (smallvec![self.egraph.egg.find(class)], 0);
        while let Some(&class) = classes.get(next) {
            self.steps += self.egraph.egg[class].len();
            for (_, operands) in self.egraph.ops(class).filter(|(op, _)| adapts(op)) {
                let operand = self.egraph.egg.find(operands[0]);
                if classes.len() < ADAPTED && !classes.contains(&operand) {
                    classes.push(operand);
                }
            }
            next += 1;
        }
        classes
    }
}

struct Exact<'a> {
    egraph: &'a EGraph,
    equation: &'a Equation,
    binding: &'a [Class],
    steps: &'a mut usize,
    known: FxHashMap<(Id, Class), bool>,
}

impl Exact<'_> {
    fn computes(&mut self, id: Id, class: Class) -> bool {
        let (wanted, class) = (&self.equation.graph[id], self.egraph.egg.find(class));
        if let Op::Parameter(variable) = wanted.op {
            return self.egraph.egg.find(self.binding[variable]) == class;
        }
        if let Some(&answer) = self.known.get(&(id, class)) {
            return answer;
        }
        *self.steps += self.egraph.egg[class].len();
        let other_way = mirrored(&wanted.op);
        let answer = self.egraph.ops(class).any(|(op, operands)| {
            *op == wanted.op && self.all(&wanted.operands, operands)
                || Some(op) == other_way.as_ref() && self.all(&wanted.operands, &[operands[1], operands[0]])
        });
        self.known.insert((id, class), answer);
        answer
    }

    fn all(&mut self, ids: &[Id], classes: &[Class]) -> bool {
        ids.len() == classes.len() && ids.iter().zip(classes).all(|(&id, &class)| self.computes(id, class))
    }
}
