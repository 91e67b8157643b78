//! Finds a rule's left side in an e-graph, in two steps.
//!
//! The ops of a left side depend on its arguments, which only a match can tell. So its [`Outline`], which holds whatever
//! those are, first suggests values for the variables. The side is then built at them, and must be [there exactly](is_present).

use fusewright_graph::{Id, Op};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::equation::Equation;
use super::function::{self, Function};
use super::outline::{Outline, Part, adapts, family, mirrored};
use crate::algebra::egraph::{Class, EGraph, Head};
use crate::canonicalise::Known;

/// The most steps spent on one outline at one class. Commutative ops could otherwise take exponential time.
/// A step is a goal, or a look at one node.
pub(super) const STEPS: usize = 100_000;

/// The most classes looked at behind one operand.
const ADAPTED: usize = 8;

/// The most readers of a shared value among which a further output is looked for.
const READERS: usize = 64;

/// What a match may give the outputs of a left side, and those variables that an outline shows.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Binding {
    pub outputs: SmallVec<[Class; 2]>,
    pub tensors: SmallVec<[Class; 4]>,
    /// Each with its variable's position.
    pub functions: Vec<(usize, Function)>,
}

/// Each binding, with the classes of its match, whose ops hold any attributes.
pub(super) type Suggestions = IndexMap<Binding, Vec<Class>, FxBuildHasher>;

/// Adds each binding under which a class may be an output of the left side, and any others are `eligible`.
/// It gives the steps taken, and gives up past [`STEPS`].
pub(super) fn suggest(
    outline: &Outline,
    egraph: &EGraph,
    class: Class,
    eligible: &dyn Fn(Class) -> bool,
    found: &mut Suggestions,
) -> usize {
    let (outputs, bound) = (vec![None; outline.roots.len()], vec![None; outline.parts.len()]);
    let (goals, reached, functions) = Default::default();
    let mut walk = Walk { outline, egraph, eligible, goals, reached, outputs, bound, functions, found, steps: 0 };
    (0..outline.roots.len()).for_each(|output| walk.try_output(output, egraph.egg.find(class)));
    walk.steps
}

/// Whether the left side of an equation computes the outputs of a binding from its tensors. It counts its steps.
pub(super) fn is_present(egraph: &EGraph, equation: &Equation, binding: &Binding, steps: &mut usize) -> bool {
    let mut exact = Exact { egraph, equation, binding: &binding.tensors, steps, known: FxHashMap::default() };
    exact.all(&equation.left, &binding.outputs)
}

/// A class, then those of which it is an adaptation.
pub(super) fn behind(egraph: &EGraph, class: Class, steps: &mut usize) -> SmallVec<[Class; ADAPTED]> {
    let (mut classes, mut next): (SmallVec<_>, _) = (smallvec![egraph.egg.find(class)], 0);
    while let Some(&class) = classes.get(next) {
        *steps += egraph.egg[class].len();
        for (_, operands) in egraph.ops(class).filter(|(op, _)| adapts(op)) {
            let operand = egraph.egg.find(operands[0]);
            if classes.len() < ADAPTED && !classes.contains(&operand) {
                classes.push(operand);
            }
        }
        next += 1;
    }
    classes
}

type Classes = IndexSet<Class, FxBuildHasher>;

/// A backtracking search. Each method leaves the goals and what is bound as it found them.
struct Walk<'a> {
    outline: &'a Outline,
    egraph: &'a EGraph,
    eligible: &'a dyn Fn(Class) -> bool,
    /// Parts that are yet to be found, each at or behind a class.
    goals: Vec<(usize, Class)>,
    /// The classes of the goals that have been met.
    reached: Vec<Class>,
    outputs: Vec<Option<Class>>,
    bound: Vec<Option<Class>>,
    functions: Vec<(usize, Function)>,
    found: &'a mut Suggestions,
    steps: usize,
}

impl Walk<'_> {
    fn try_output(&mut self, output: usize, class: Class) {
        self.outputs[output] = Some(class);
        self.try_operands(&[self.outline.roots[output]], &[class]);
        self.outputs[output] = None;
    }

    fn next_goal(&mut self) {
        self.steps += 1;
        if self.steps > STEPS {
            return;
        }
        let Some((part, class)) = self.goals.pop() else { return self.next_output() };
        self.reached.push(class);
        let (outline, bound) = (self.outline, self.bound[part]);
        match (&outline.parts[part], bound) {
            (Part::Constant, _) if self.egraph.facts(class).known == Known::Always => self.next_goal(),
            (Part::Constant, _) => {}
            (_, Some(bound)) => {
                if behind(self.egraph, class, &mut self.steps).contains(&bound) {
                    self.next_goal();
                }
            }
            (_, None) => behind(self.egraph, class, &mut self.steps).into_iter().for_each(|it| self.bind(part, it)),
        }
        self.reached.pop();
        self.goals.push((part, class));
    }

    /// Looks for a further output among the readers of what is bound, or else records the match.
    fn next_output(&mut self) {
        let Outline { parts, roots, tensors } = self.outline;
        let bound =
            self.bound.iter().zip(tensors).filter(|(class, _)| class.is_some()).fold(0, |all, (_, it)| all | it);
        let is_next = |&output: &usize| self.outputs[output].is_none() && tensors[roots[output]] & bound != 0;
        if let Some(output) = (0..roots.len()).find(is_next) {
            for class in self.candidates(roots[output], bound) {
                if !self.outputs.contains(&Some(class)) && (self.eligible)(class) {
                    self.try_output(output, class);
                }
            }
            return;
        }
        let tensors = parts.iter().zip(&self.bound).take_while(|(part, _)| **part == Part::Tensor);
        let binding = Binding {
            outputs: self.outputs.iter().flatten().copied().collect(),
            tensors: tensors.filter_map(|(_, &class)| class).collect(),
            functions: self.functions.clone(),
        };
        self.found.entry(binding).or_default().extend(&self.reached);
    }

    /// The classes at or behind which a part may be, given that it depends on some of the `bound` tensors.
    fn candidates(&mut self, part: usize, bound: u32) -> Classes {
        let outline = self.outline;
        let operand = outline.parts[part].operands().iter().find(|&&x| outline.tensors[x] & bound != 0);
        let classes = match (self.bound[part], operand) {
            (None, Some(&operand)) => {
                let below = self.candidates(operand, bound);
                match outline.parts[part] {
                    Part::Op { name, .. } => self.readers(&below, |op| family(op) == name),
                    _ => self.with_readers(below, function::OPS, |op| matches!(op, Op::Map(_))),
                }
            }
            (class, _) => class.into_iter().collect(),
        };
        self.with_readers(classes, ADAPTED, adapts)
    }

    fn with_readers(&mut self, mut classes: Classes, depth: usize, is_wanted: impl Fn(&Op) -> bool) -> Classes {
        let mut latest = classes.clone();
        for _ in 0..depth {
            latest = self.readers(&latest, &is_wanted);
            latest.retain(|&class| classes.len() < READERS && classes.insert(class));
        }
        classes
    }

    fn readers(&mut self, classes: &Classes, is_wanted: impl Fn(&Op) -> bool) -> Classes {
        let egraph = self.egraph;
        let nodes = classes.iter().flat_map(|&class| egraph.egg[class].parents()).inspect(|_| self.steps += 1);
        let is_wanted =
            |&node: &Class| matches!(egraph.head(egraph.egg.id_to_node(node)), Head::Op(op, _) if is_wanted(op));
        nodes.filter(is_wanted).map(|node| egraph.egg.find(node)).unique().take(READERS).collect()
    }

    fn bind(&mut self, part: usize, class: Class) {
        let (outline, egraph) = (self.outline, self.egraph);
        self.bound[part] = Some(class);
        match &outline.parts[part] {
            Part::Op { name, operands, either_order } => {
                self.steps += egraph.egg[class].len();
                let ops = egraph.ops(class);
                for (_, classes) in ops.filter(|(op, classes)| family(op) == *name && classes.len() == operands.len()) {
                    self.try_operands(operands, classes);
                    if *either_order {
                        self.try_operands(operands, &[classes[1], classes[0]]);
                    }
                }
            }
            Part::Call { variable, operands } => {
                self.steps += egraph.egg[class].len() * function::OPS;
                for (function, classes) in Function::computing(egraph, class, operands.len()) {
                    self.try_call(*variable, function, operands, &classes);
                }
            }
            Part::Tensor | Part::Constant => self.next_goal(),
        }
        self.bound[part] = None;
    }

    /// A second call need only be as long as the first. The exact match tells whether it is the same function.
    fn try_call(&mut self, variable: usize, function: Function, parts: &[usize], classes: &[Class]) {
        match self.functions.iter().find(|(other, _)| *other == variable) {
            Some((_, first)) if first.ops() == function.ops() => self.try_operands(parts, classes),
            Some(_) => {}
            None => {
                self.functions.push((variable, function));
                self.try_operands(parts, classes);
                self.functions.pop();
            }
        }
    }

    fn try_operands(&mut self, parts: &[usize], classes: &[Class]) {
        self.goals.extend(parts.iter().copied().zip(classes.iter().copied()));
        self.next_goal();
        self.goals.truncate(self.goals.len() - parts.len());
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
