//! Moves a [map along some axes](Along) up through every op that it commutes with.
//!
//! A selection commutes with any op that does not mix its axes, and a linear map with any such op that is linear.
//! A value is entered only once all its readers have been, at the same axes. Otherwise it would be computed twice.

use fusewright_graph::{BinaryOp, Dims, Op, ScalarOp};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::along::{Along, Positions, present};
use super::linear;
use super::selections::narrowed;
use crate::algebra::build::carrier;
use crate::algebra::channel::wide_enough;
use crate::algebra::egraph::{Class, EGraph, Node, Operands};
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// The most ops that one map moves through.
const MOST_OPS: usize = 1024;

/// A value, and where it has the map's axes.
pub(super) type Key = (Class, Positions);

/// The ops that a map can pass.
pub(super) struct Passage<'a> {
    along: &'a Along,
    start: Key,
    pub steps: IndexMap<Key, Step, FxBuildHasher>,
    /// The values that nothing else reads, and whose op the map cannot pass.
    ends: FxHashSet<Key>,
}

pub(super) struct Step {
    pub node: Node,
    pub operands: SmallVec<[Operand; 3]>,
}

/// What a map does to one operand of an op that it passes.
#[derive(Clone, PartialEq)]
pub(super) enum Operand {
    /// It goes on to it.
    Mapped(Key),
    /// The operand lacks the axes, and stays.
    Kept,
    /// The operand is a broadcast along the axes, such as a scale, and only takes the new shape.
    Stretched,
}

impl<'a> Passage<'a> {
    /// The first op is entered whoever else reads it.
    pub fn new(whole: &Whole, along: &'a Along, start: Key) -> Self {
        let (mut steps, mut arrivals) = (IndexMap::default(), FxHashMap::<Key, usize>::default());
        let (mut pending, mut ends) = (vec![start.clone()], FxHashSet::default());
        while let Some(key) = pending.pop() {
            let count = *arrivals.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
            let is_due = (key == start || count == whole.reader_count(key.0)) && steps.len() < MOST_OPS;
            if let Some(step) = is_due.then(|| step(&whole.egraph, along, &key)).flatten() {
                pending.extend(step.mapped().cloned());
                steps.insert(key, step);
            } else if is_due && !whole.egraph.facts(key.0).replaces_weights() {
                ends.insert(key);
            }
        }
        Self { along, start, steps, ends }
    }

    /// Some of the steps of another passage.
    pub fn through(along: &'a Along, start: Key, steps: IndexMap<Key, Step, FxBuildHasher>) -> Self {
        Self { along, start, steps, ends: FxHashSet::default() }
    }

    pub fn passes_any(&self) -> bool {
        self.steps.contains_key(&self.start)
    }

    /// The map's result, in a type that may be wider than the written one.
    pub fn build(&self, whole: &mut Whole) -> Option<Class> {
        let mut built = FxHashMap::default();
        // Operands are older than their readers.
        for (key, step) in self.reached().into_iter().sorted_by_key(|(key, _)| key.0) {
            let value = match step {
                Some(step) => self.pass(&mut whole.egraph, key, step, &built)?,
                None => self.stop_at(&mut whole.egraph, key)?,
            };
            whole.attribute_to(key.0);
            built.insert(key, value);
        }
        built.get(&self.start).copied()
    }

    fn reached(&self) -> IndexMap<&Key, Option<&Step>, FxBuildHasher> {
        let (mut reached, mut pending) = (IndexMap::default(), vec![&self.start]);
        while let Some(key) = pending.pop() {
            if reached.insert(key, self.steps.get(key)).is_none() {
                pending.extend(self.steps.get(key).into_iter().flat_map(Step::mapped));
            }
        }
        reached
    }

    /// The op on its mapped operands.
    fn pass(
        &self,
        g: &mut EGraph,
        (class, positions): &Key,
        step: &Step,
        built: &FxHashMap<&Key, Class>,
    ) -> Option<Class> {
        let (node, shape) = (&step.node, self.along.shape(g, g.shape(*class), positions));
        let mut op =
            present(positions).fold(node.op().clone(), |op, (_, it)| op.resized(shape.len(), it.axis, shape[it.axis]));
        let operand = |(operand, &x): (&Operand, &Class)| match operand {
            Operand::Mapped(key) => Some(built[key]),
            Operand::Kept => Some(x),
            Operand::Stretched => stretched(g, x, &shape),
        };
        let mut operands: Operands = step.operands.iter().zip(&node.operands).map(operand).collect::<Option<_>>()?;
        if !self.along.selects() {
            retype(g, &mut op, &mut operands, step)?;
        }
        g.add(op, &operands)
    }

    /// Applies the map to a value. A broadcast is mapped before it grows along its other axes.
    fn stop_at(&self, g: &mut EGraph, key @ (class, positions): &Key) -> Option<Class> {
        if let (Along::Slice(range), &[Some(place)]) = (self.along, &positions[..])
            && self.ends.contains(key)
            && place.extent == g.ty(*class).shape[place.axis]
            && let Some(narrower) = narrowed(g, *class, place.axis, *range)
        {
            return Some(narrower);
        }
        let Some(node) = g.first(*class).filter(|node| matches!(node.op(), Op::Broadcast { .. })) else {
            return self.along.apply(g, *class, positions);
        };
        let (Op::Broadcast { axes, .. }, x) = (node.op(), node.operands[0]) else { return None };
        let (full, wanted) = (g.shape(*class), self.along.shape(g, g.shape(*class), positions));
        let mut least = Dims::from_elem(1, full.len());
        axes.iter().zip(&g.ty(x).shape).for_each(|(&axis, &extent)| least[axis] = extent);
        if self.along.selects() && present(positions).all(|(_, place)| least[place.axis] == 1) {
            return stretched(g, *class, &wanted);
        }
        present(positions).for_each(|(_, place)| least[place.axis] = full[place.axis]);
        let small = g.broadcast(x, &least, axes.clone())?;
        let mapped = self.along.apply(g, small, positions)?;
        g.broadcast(mapped, &wanted, (0..wanted.len()).collect())
    }
}

impl Step {
    pub fn mapped(&self) -> impl Iterator<Item = &Key> {
        self.operands.iter().filter_map(|operand| if let Operand::Mapped(key) = operand { Some(key) } else { None })
    }
}

/// How a map passes the op that computes a value, if it can. A weight is mapped at load as it is.
fn step(g: &EGraph, along: &Along, (class, positions): &Key) -> Option<Step> {
    let node = g.first(*class).filter(|_| !g.facts(*class).replaces_weights())?;
    let (types, shape) = (g.operand_types(&node), &g.ty(*class).shape);
    let mut below = vec![Positions::new(); types.len()];
    for place in positions {
        match (place, node.op()) {
            (None, _) => below.iter_mut().for_each(|positions| positions.push(None)),
            (Some(place), Op::Reshape(_)) => below[0].push(Some(place.reshaped(shape, &types[0].shape)?)),
            (Some(place), op) => {
                let sources = op.axis_sources(&types, place.axis)?;
                below.iter_mut().zip(sources).for_each(|(own, source)| own.push(source.map(|axis| place.on(axis))));
            }
        }
    }
    let operand = |(&x, positions): (&Class, Positions)| match positions {
        _ if positions.iter().all(Option::is_none) => Some(Operand::Kept),
        _ => along.suits(&positions).then_some(Operand::Mapped((x, positions))),
    };
    let operands = node.operands.iter().zip(below).map(operand).collect::<Option<_>>()?;
    let step = Step { node, operands };
    if along.selects() { Some(step) } else { linear::admit(g, along, step) }
}

/// A broadcast, to another shape.
fn stretched(g: &mut EGraph, x: Class, shape: &[usize]) -> Option<Class> {
    let node = g.first(x)?;
    let Op::Broadcast { axes, .. } = node.op() else { return None };
    g.broadcast(node.operands[0], shape, axes.clone())
}

/// Gives an op that a linear map has passed the types that are sure to hold its new values.
fn retype(g: &mut EGraph, op: &mut Op, operands: &mut Operands, Step { node, operands: ways }: &Step) -> Option<()> {
    let written = g.dtype(node.class);
    let mapped = ways.iter().position(|it| matches!(it, Operand::Mapped(_)))?;
    match op {
        Op::Map(ScalarOp::Convert(to)) => *to = wide_enough(carrier(*to), g.dtype(operands[0])),
        Op::Dot(_) | Op::Conv(_) => {
            let (narrow, is_merged) = (g.dtype(node.operands[mapped]), g.facts(operands[mapped]).known != Known::AtRun);
            operands[mapped] = g.convert(operands[mapped], if is_merged { narrow } else { carrier(narrow) })?;
            if is_merged {
                g.in_range(operands[mapped])?;
            }
            *operands = g.unify([operands[0], operands[1]])?[..].into();
            match op {
                Op::Dot(dot) => dot.dtype = written.accumulator(),
                Op::Conv(conv) => conv.dtype = written.accumulator(),
                _ => {}
            }
        }
        _ => {
            let computes =
                matches!(op, Op::Map(ScalarOp::Binary(BinaryOp::Add | BinaryOp::Mul | BinaryOp::Div))) || op.is_fold();
            let floats = operands.iter().map(|&x| g.dtype(x)).filter(|dtype| dtype.is_float());
            let common = floats.reduce(wide_enough).map(|it| if computes { carrier(it) } else { it })?;
            for x in operands.iter_mut() {
                *x = if g.dtype(*x).is_float() { g.convert(*x, common)? } else { *x };
            }
        }
    }
    Some(())
}
