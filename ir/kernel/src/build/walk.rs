//! The walk's bookkeeping: who reads each op at which index, and which axes there are.

use std::collections::BTreeMap;

use fusewright_graph::{Graph, Id, Op, Role};
use itertools::Itertools;
use smallvec::smallvec;

use super::BuildError;
use super::classes::{Class, Classes, Factor};
use super::stencil::FEWEST_TAPS;
use crate::affine::Affine;
use crate::axis::Hull;
use crate::body::{Access, Binding, Draft, Node, Value};
use crate::{Axis, AxisSet, Body, Buffer, BufferKind};

/// Bounds the work of one build, and the depth of every recursion over a body.
const MAX_VALUES: usize = 2000;

/// A position in a tensor: an index for each dimension.
pub(super) type Index = Vec<Affine>;

/// An index at which a tensor is read, and the value that stands for that element.
pub(super) type Read = (Index, Value);

pub(super) type Walked<T> = Result<T, Interrupt>;

pub(super) enum Interrupt {
    /// A reshape needs this factor in two, the inner of this extent. The walk restarts.
    Cut(Factor, usize),
    Refuse(BuildError),
}

pub(super) struct Walk<'a> {
    pub graph: &'a Graph,
    pub draft: Draft,
    ops: &'a [Id],
    inputs: &'a [Id],
    classes: &'a Classes,
    /// By op, the indices at which it is read, and the values reserved for them.
    reads: Vec<Vec<Read>>,
    /// If stencils are to be merged, the reads of each tensor in memory.
    loads: Option<BTreeMap<Id, Vec<Read>>>,
    /// The axes given out for each class. It has several sets where one index needs it twice, as in `x + x @ w`.
    named: Vec<(Class, Vec<Axis>)>,
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, ops: &'a [Id], inputs: &'a [Id], classes: &'a Classes, shares_halos: bool) -> Self {
        let reads = vec![Vec::new(); ops.len()];
        let slices = ops.iter().filter(|&&op| matches!(graph[op].op, Op::Slice(_)));
        let loads = (shares_halos && slices.count() >= FEWEST_TAPS).then(BTreeMap::new);
        Self { graph, draft: Draft::default(), ops, inputs, classes, reads, loads, named: Vec::new() }
    }

    pub fn run(mut self, roots: &[Id]) -> Walked<Body> {
        for &id in self.inputs.iter().chain(roots) {
            let known = self.graph.role(id) == Some(Role::Weight) || matches!(self.graph[id].op, Op::Constant(_));
            let kind = if known && !roots.contains(&id) { BufferKind::Weight } else { BufferKind::Activation };
            self.draft.buffers.push(Buffer::new(self.graph[id].ty.clone(), kind));
        }
        for (position, &root) in roots.iter().enumerate() {
            self.store(root, self.inputs.len() + position)?;
        }
        let holds_fold = self.holds_fold();
        for (position, &id) in self.ops.iter().enumerate().rev() {
            let mut reads = std::mem::take(&mut self.reads[position]);
            if reads.len() > 1 && holds_fold[position] {
                reads = vec![self.read_once(id, reads)?];
            } else if self.loads.is_some() {
                reads = self.merge_stencils(id, reads)?;
            }
            for (index, reserved) in reads {
                let value = self.compute(id, &index)?;
                self.draft.define(reserved, value);
                within_limits((self.draft.len() <= MAX_VALUES).then_some(()))?;
            }
        }
        for (id, reads) in self.loads.take().into_iter().flatten() {
            for (index, reserved) in self.merge_stencils(id, reads)? {
                let load = self.read(id, index);
                self.draft.define(reserved, load);
            }
        }
        Ok(self.draft.finish())
    }

    /// The element of `id` at `index`: a load, or a value that the walk defines when it reaches the op.
    pub fn read(&mut self, id: Id, mut index: Index) -> Value {
        let shape = &self.graph[id].ty.shape;
        index.iter_mut().zip(shape).filter(|(_, extent)| **extent == 1).for_each(|(at, _)| *at = Affine::default());
        let reads = match (self.buffer(id), &mut self.loads) {
            (Some(_), Some(loads)) => loads.entry(id).or_default(),
            (Some(buffer), None) => {
                return self.draft.push(Node::Load(Access::new(buffer, Affine::flatten(&index, shape))));
            }
            (None, _) => &mut self.reads[self.ops.binary_search(&id).expect("what is not an input is computed")],
        };
        reads.iter().find(|read| read.0 == index).map(|read| read.1).unwrap_or_else(|| {
            let reserved = self.draft.reserve();
            reads.push((index, reserved));
            reserved
        })
    }

    /// The buffer that holds the elements of `id` in row-major order, if it is an input or a view of one.
    pub fn buffer(&self, mut id: Id) -> Option<usize> {
        while matches!(self.graph[id].op, Op::Reshape(_)) && self.ops.binary_search(&id).is_ok() {
            id = self.graph[id].operands[0];
        }
        self.inputs.iter().position(|&input| input == id)
    }

    /// An index that runs over a dimension, on axes that are not yet `taken` and then are.
    pub fn run_over(&mut self, id: Id, dimension: usize, taken: &mut AxisSet) -> Walked<Affine> {
        let class = self.classes.of(self.graph, id, dimension);
        let factors = self.classes.factors(class);
        let free = |(named, axes): &(Class, Vec<Axis>)| *named == class && !axes.iter().any(|&a| taken.contains(a));
        let position = self.named.iter().position(free).unwrap_or(self.named.len());
        if position == self.named.len() {
            let axes = factors.iter().map(|&extent| self.draft.axis(extent)).collect();
            self.named.push((class, within_limits(axes)?));
        }
        let axes = &self.named[position].1;
        *taken |= axes.iter().copied().collect();
        Ok(Affine::flatten(&axes.iter().map(|&axis| axis.into()).collect_vec(), &factors))
    }

    /// The tileable axes that an index holds, directly or through a derived axis.
    pub fn held_by(&self, index: &[Affine]) -> AxisSet {
        self.draft.bases(index.iter().map(Affine::axes).collect())
    }

    /// An index into a dimension of `extent` that stands for `index`, which may leave it or revisit a position.
    /// Where it does, the result is a derived axis, and a window must apply the binding added.
    pub fn clip(&mut self, index: Affine, extent: usize, bindings: &mut Vec<Binding>) -> Walked<Affine> {
        let (low, high) = index.range(&self.draft.axes).into_inner();
        if low >= 0 && high < extent as i64 && index.is_injective(&self.draft.axes) {
            return Ok(index);
        }
        let axis = within_limits(self.draft.derived_axis(extent, Hull { indices: vec![index.clone()], divisor: 1 }))?;
        bindings.push(Binding { axes: smallvec![axis], index });
        Ok(axis.into())
    }

    /// The index into `shape` whose row-major position is `flat`.
    ///
    /// Where no cut of an axis makes that affine, as from 6x4 to 4x6, derived axes cover a range of quotients and
    /// every remainder, and a window must apply the binding added.
    pub fn unflatten(&mut self, mut flat: Affine, shape: &[usize], bindings: &mut Vec<Binding>) -> Walked<Index> {
        let mut index = vec![Affine::default(); shape.len()];
        for dimension in (1..shape.len()).rev() {
            let extent = shape[dimension] as i64;
            if let Some((quotient, remainder)) = flat.div_rem(extent, &self.draft.axes) {
                (flat, index[dimension]) = (quotient, remainder);
                continue;
            }
            if let Some(cut) = flat.terms().iter().find_map(|&(axis, step)| self.cut_at(axis, step.abs(), extent)) {
                return Err(cut);
            }
            let divisor = shape[1..=dimension].iter().product::<usize>() as i64;
            let quotients = Hull { indices: vec![flat.clone()], divisor };
            let hulls = std::iter::once(quotients).chain(std::iter::repeat(Hull { indices: Vec::new(), divisor: 1 }));
            let axes = shape[..=dimension].iter().zip(hulls).map(|(&n, hull)| self.draft.derived_axis(n, hull));
            let binding = Binding { axes: within_limits(axes.collect())?, index: flat };
            index.iter_mut().zip(&binding.axes).for_each(|(at, &axis)| *at = axis.into());
            bindings.push(binding);
            return Ok(index);
        }
        index[0] = flat;
        Ok(index)
    }

    /// `source` as seen through the bindings, if there are any.
    pub fn window(&mut self, source: Value, bindings: Vec<Binding>, fill: Option<Value>) -> Value {
        if bindings.is_empty() { source } else { self.draft.push(Node::Window { source, bindings, fill }) }
    }

    /// The cut that stops an axis, advancing by `step`, from running across a boundary at multiples of `extent`.
    fn cut_at(&self, axis: Axis, step: i64, extent: i64) -> Option<Interrupt> {
        let (inner, whole) = ((extent / step) as usize, self.draft.axes[axis.index()].extent);
        let factor =
            self.named.iter().find_map(|(class, axes)| Some(Factor(*class, axes.iter().position(|&a| a == axis)?)));
        let fits = extent % step == 0 && inner > 1 && inner < whole && whole.is_multiple_of(inner);
        factor.filter(|_| fits).map(|factor| Interrupt::Cut(factor, inner))
    }

    /// Turns reads at several indices into windows on one read over their hull. Otherwise rotary embedding would
    /// double the product before it, and each block of a residual chain all the blocks before.
    pub fn read_once(&mut self, id: Id, reads: Vec<Read>) -> Walked<Read> {
        let (mut index, mut hulls) = (reads[0].0.clone(), Vec::new());
        for (dimension, &extent) in self.graph[id].ty.shape.iter().enumerate() {
            let indices = reads.iter().map(|read| read.0[dimension].clone()).unique().collect_vec();
            if indices.len() > 1 {
                let axis = within_limits(self.draft.derived_axis(extent, Hull { indices, divisor: 1 }))?;
                index[dimension] = axis.into();
                hulls.push((dimension, axis));
            }
        }
        let source = self.draft.reserve();
        for (at, reserved) in reads {
            let bind =
                |&(dimension, axis): &(usize, Axis)| Binding { axes: smallvec![axis], index: at[dimension].clone() };
            self.draft
                .replace(reserved, Node::Window { source, bindings: hulls.iter().map(bind).collect(), fill: None });
        }
        Ok((index, source))
    }

    /// By op, whether it is a fold or the kernel computes one for it.
    fn holds_fold(&self) -> Vec<bool> {
        let mut holds: Vec<bool> = Vec::with_capacity(self.ops.len());
        for node in self.ops.iter().map(|&id| &self.graph[id]) {
            let below = node.operands.iter().any(|operand| self.ops.binary_search(operand).is_ok_and(|at| holds[at]));
            holds.push(below || node.op.is_fold());
        }
        holds
    }
}

pub(super) fn within_limits<T>(made: Option<T>) -> Walked<T> {
    made.ok_or(Interrupt::Refuse(BuildError::TooLarge))
}
