//! The e-graph of one island, or of a whole graph. Its nodes are the IR's ops, and its analysis knows types and what
//! load time knows.
//!
//! Invariant: every node is well-typed, since [`EGraph::add`] checks it, and what is inserted comes from a graph.

use std::rc::Rc;

use egg::{Analysis, DidMerge, Language, merge_max, merge_min};
use fusewright_graph::{BinaryOp, DType, Dims, Op, ScalarOp, TensorType, infer};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::islands::Expression;
use super::proposals::Proposals;
use super::range::Range;
use super::rules::{Match, Rule};
use crate::Stop;
use crate::canonicalise::{Known, PADDING_GROWTH};

pub(super) type Class = egg::Id;
pub(super) type Operands = SmallVec<[Class; 3]>;

/// Saturation stops at either limit, and the best form so far is still a right one.
pub(super) const NODE_LIMIT: usize = 600;
const SWEEP_LIMIT: usize = 10;

pub(super) struct EGraph {
    pub egg: egg::EGraph<Term, Heads>,
    /// The size at which rules stop.
    node_limit: usize,
}

/// A node without its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Head {
    /// The value outside the island that this step reads.
    Leaf(usize, Facts),
    /// A product also names the step that wrote its contraction, so that it keeps its source however it is rewritten.
    Op(Op, Option<usize>),
}

/// What holds for every node of a class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Facts {
    pub ty: TensorType,
    pub known: Known,
    /// The bytes of weights that nothing but this value needs, and that it could therefore replace at load.
    pub spare: u64,
    pub range: Range,
}

/// An op and its operands, as a rule sees them.
#[derive(Clone)]
pub(super) struct Node {
    pub class: Class,
    pub operands: Operands,
    head: Rc<Head>,
}

/// The interned head with this number, on these classes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term(usize, Operands);

#[derive(Default)]
pub(super) struct Heads(IndexSet<Rc<Head>, FxBuildHasher>);

impl EGraph {
    pub fn new(node_limit: usize) -> Self {
        Self { egg: egg::EGraph::default(), node_limit }
    }

    /// The e-graph of an expression, and the class of each step.
    pub fn of(expression: &Expression, node_limit: usize) -> (Self, Vec<Class>) {
        let (mut egraph, mut classes) = (Self::new(node_limit), Vec::with_capacity(expression.len()));
        for step in expression {
            let operands = step.operands.iter().map(|&operand| classes[operand]).collect();
            classes.push(egraph.insert(step.head.clone(), operands));
        }
        (egraph, classes)
    }

    /// Applies the rules until they add nothing, or reach a limit.
    ///
    /// A sweep visits operands first and merges at once, so a transpose sinks through a whole chain in one.
    pub fn saturate<'r>(&mut self, rules: impl Iterator<Item = &'r Rule> + Clone, proposals: &mut Proposals) -> Stop {
        for _ in 0..SWEEP_LIMIT {
            let before = proposals.kept();
            (0..self.egg.nodes().len()).for_each(|index| self.apply_at(index, rules.clone(), proposals));
            self.egg.rebuild();
            if self.is_full() {
                return Stop::NodeLimit;
            } else if proposals.kept() == before {
                return Stop::Saturated;
            }
        }
        Stop::SweepLimit
    }

    /// Applies the rules whose outer op is the node that was added at this position.
    pub fn apply_at<'r>(
        &mut self,
        index: usize,
        rules: impl Iterator<Item = &'r Rule> + Clone,
        proposals: &mut Proposals,
    ) {
        let Some(outer) = self.node(index.into(), &self.egg.nodes()[index]) else { return };
        // Arithmetic at load is free however it is written.
        if matches!(outer.op(), Op::Map(_)) && self.facts(outer.class).known != Known::AtRun {
            return;
        }
        for (side, &operand) in outer.operands.iter().enumerate() {
            for inner in self.nodes(operand) {
                for rule in rules.clone() {
                    if !self.is_full()
                        && let Some(equal) = (rule.rewrite)(self, &Match { outer: &outer, side, inner: &inner })
                    {
                        proposals.offer(self, rule.name, outer.class, equal);
                    }
                }
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.egg.nodes().len() >= self.node_limit
    }

    /// Adds a node that is known to be well-typed.
    pub fn insert(&mut self, head: Head, operands: Operands) -> Class {
        let (number, _) = self.egg.analysis.0.insert_full(Rc::new(head));
        self.egg.add(Term(number, operands))
    }

    /// The class that holds an op, other than a product, on these operands.
    pub fn lookup(&self, op: Op, operands: &[Class]) -> Option<Class> {
        self.egg.lookup(Term(self.egg.analysis.0.get_index_of(&Head::Op(op, None))?, operands.into()))
    }

    /// A node as its class holds it, now that classes have merged.
    pub fn canonical(&self, term: &Term) -> Term {
        term.clone().map_children(|operand| self.egg.find(operand))
    }

    /// Adds an op, unless it would exceed a limit of the IR. One that does nothing is its operand.
    pub fn add(&mut self, op: Op, operands: &[Class]) -> Option<Class> {
        self.add_checked(op, None, operands)
    }

    /// Adds an op that does the contraction of the product `like`.
    pub fn add_product(&mut self, like: &Node, op: Op, operands: &[Class]) -> Option<Class> {
        self.add_checked(op, like.head.written_at(), operands)
    }

    /// Adds the op of a node on other operands.
    pub fn reapply(&mut self, node: &Node, operands: &[Class]) -> Option<Class> {
        self.add_checked(node.op().clone(), node.head.written_at(), operands)
    }

    /// Adds a node again, with one operand replaced.
    pub fn replace(&mut self, node: &Node, side: usize, operand: Class) -> Option<Class> {
        let mut operands = node.operands.clone();
        operands[side] = operand;
        self.reapply(node, &operands)
    }

    pub fn binary(&mut self, op: BinaryOp, x: Class, y: Class) -> Option<Class> {
        self.add(Op::Map(ScalarOp::Binary(op)), &[x, y])
    }

    pub fn convert(&mut self, x: Class, to: DType) -> Option<Class> {
        self.add(Op::Map(ScalarOp::Convert(to)), &[x])
    }

    pub fn transpose(&mut self, x: Class, order: Dims) -> Option<Class> {
        self.add(Op::Transpose(order), &[x])
    }

    pub fn reshape(&mut self, x: Class, shape: &[usize]) -> Option<Class> {
        self.add(Op::Reshape(shape.into()), &[x])
    }

    pub fn facts(&self, x: Class) -> &Facts {
        &self.egg[x].data
    }

    pub fn ty(&self, x: Class) -> &TensorType {
        &self.facts(x).ty
    }

    /// A value that a rule has made, if its type is sure to hold it.
    pub fn in_range(&self, x: Class) -> Option<Class> {
        (self.facts(x).range <= Range::of_type(self.dtype(x))).then_some(x)
    }

    pub fn dtype(&self, x: Class) -> DType {
        self.ty(x).dtype
    }

    pub fn head(&self, term: &Term) -> &Head {
        &self.egg.analysis.0[term.0]
    }

    /// The ops that are known to compute a class.
    pub fn nodes(&self, class: Class) -> SmallVec<[Node; 2]> {
        self.egg[class].iter().filter_map(|term| self.node(class, term)).collect()
    }

    /// The node that was added at this position, unless it is a leaf.
    pub fn node_at(&self, position: usize) -> Option<Node> {
        self.node(position.into(), &self.egg.nodes()[position])
    }

    /// The node that a class was made for, unless it is a leaf. Its operands are older, so a walk along these ends.
    pub fn first(&self, class: Class) -> Option<Node> {
        self.node_at(class.into())
    }

    /// The ops of a class without copies, for a reader that adds nothing.
    pub fn ops(&self, class: Class) -> impl Iterator<Item = (&Op, &[Class])> {
        self.egg[class].iter().filter_map(|term| match self.head(term) {
            Head::Op(op, _) => Some((op, &term.1[..])),
            Head::Leaf(..) => None,
        })
    }

    fn node(&self, class: Class, term: &Term) -> Option<Node> {
        let head = &self.egg.analysis.0[term.0];
        matches!(**head, Head::Op(..)).then(|| Node { class, operands: term.1.clone(), head: head.clone() })
    }

    fn add_checked(&mut self, op: Op, written_at: Option<usize>, operands: &[Class]) -> Option<Class> {
        let types: SmallVec<[_; 3]> = operands.iter().map(|&x| self.ty(x)).collect();
        let keeps_type = Some(&infer(&op, &types).ok()?[0]) == types.first().copied();
        let does_nothing = match &op {
            Op::Reshape(_) | Op::Map(ScalarOp::Convert(_)) => keeps_type,
            Op::Transpose(axes) | Op::Broadcast { axes, .. } => keeps_type && axes.is_sorted(),
            _ => false,
        };
        drop(types);
        Some(if does_nothing { operands[0] } else { self.insert(Head::Op(op, written_at), operands.into()) })
    }
}

impl Head {
    pub fn written_at(&self) -> Option<usize> {
        match *self {
            Self::Leaf(step, _) => Some(step),
            Self::Op(_, step) => step,
        }
    }
}

impl Facts {
    /// Those of a graph's value whose operands the e-graph does not hold. `is_spare` says that nothing else needs it.
    pub fn of_leaf(node: &fusewright_graph::Node, known: Known, is_spare: bool) -> Self {
        let spare = if is_spare { node.ty.bytes() } else { 0 };
        Self { ty: node.ty.clone(), known, spare, range: Range::of_result(&node.op, known, []) }
    }

    /// Whether load time can compute the value and keep it in the place of the weights that it is made of.
    pub fn replaces_weights(&self) -> bool {
        self.known == Known::AtLoad && self.spare >= self.ty.bytes()
    }
}

impl Node {
    pub fn op(&self) -> &Op {
        match &*self.head {
            Head::Op(op, _) => op,
            Head::Leaf(..) => unreachable!("a leaf is no node"),
        }
    }
}

impl Language for Term {
    type Discriminant = usize;

    fn discriminant(&self) -> usize {
        self.0
    }

    fn matches(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1.len() == other.1.len()
    }

    fn children(&self) -> &[Class] {
        &self.1
    }

    fn children_mut(&mut self) -> &mut [Class] {
        &mut self.1
    }
}

impl Analysis<Term> for Heads {
    type Data = Facts;

    fn make(egraph: &mut egg::EGraph<Term, Self>, term: &Term, _: Class) -> Facts {
        let op = match &*egraph.analysis.0[term.0] {
            Head::Leaf(_, facts) => return facts.clone(),
            Head::Op(op, _) => op,
        };
        let operands = || term.1.iter().map(|&x| &egraph[x].data);
        let types: SmallVec<[_; 3]> = operands().map(|it| &it.ty).collect();
        let ty = infer(op, &types).expect("checked when the node was added").swap_remove(0);
        let known = operands().map(|it| it.known).max().unwrap_or(Known::Always);
        let growth = if matches!(op, Op::Pad(_)) { PADDING_GROWTH } else { 1 };
        let spare = operands().map(|it| it.spare).fold(0, u64::saturating_add).saturating_mul(growth).min(ty.bytes());
        Facts { ty, known, spare, range: Range::of_result(op, known, operands().map(|it| it.range)) }
    }

    fn merge(&mut self, kept: &mut Facts, other: Facts) -> DidMerge {
        merge_min(&mut kept.known, other.known)
            | merge_max(&mut kept.spare, other.spare)
            | merge_min(&mut kept.range, other.range)
    }
}
