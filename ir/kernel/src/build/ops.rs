//! What each primitive computes at one index.

use fusewright_graph::{Conv, DType, Dot, Id, Op, Reducer, Scalar, Window};
use itertools::{Itertools, izip};

use super::BuildError;
use super::classes::reshape_groups;
use super::walk::{Index, Interrupt, Walk, Walked, within_limits};
use crate::affine::Affine;
use crate::body::{Access, Binding, Fold, Lookup, Node, Store, Term, Value, Write};
use crate::{AxisSet, Layout};

impl Walk<'_> {
    /// Adds the store of a root. One that writes in place runs over its blocks, not over its table.
    pub fn store(&mut self, root: Id, buffer: usize) -> Walked<()> {
        let node = &self.graph[root];
        let (written, dynamic, write) = match &node.op {
            Op::Update(axes) => (node.operands[1], Some(axes), Write::Plain),
            Op::Scatter { axes, reducer } => (node.operands[1], Some(axes), Write::Scatter(*reducer)),
            _ => (root, None, Write::Plain),
        };
        let (shape, mut axes) = (&self.graph[written].ty.shape, AxisSet::EMPTY);
        let index: Index =
            (0..shape.len()).map(|dimension| self.run_over(written, dimension, &mut axes)).try_collect()?;
        let access = match dynamic {
            Some(dynamic) => {
                self.blocks(buffer, &node.ty.shape, shape, &index, dynamic.iter().zip(&node.operands[2..]))
            }
            None => Access::new(buffer, Affine::flatten(&index, shape)),
        };
        let value = self.read(written, index);
        self.draft.stores.push(Store { access, value, axes, write });
        Ok(())
    }

    /// The element of `id` at `index`, in terms of reads of its operands.
    pub fn compute(&mut self, id: Id, index: &[Affine]) -> Walked<Value> {
        let graph = self.graph;
        let (x, ty) = (&graph[id].operands[..], &graph[id].ty);
        let mut at = index.to_vec();
        Ok(match &graph[id].op {
            Op::Constant(tensor) => self.draft.push(Node::Constant(ty.dtype, tensor.element(0))),
            Op::Iota { axis, .. } => self.draft.push(Node::Index(ty.dtype, at.swap_remove(*axis))),
            Op::Map(op) => {
                let operands = x.iter().map(|&operand| self.read(operand, at.clone())).collect();
                self.draft.push(Node::Map(*op, operands))
            }
            Op::Copy => self.read(x[0], at),
            Op::Broadcast { axes, .. } => self.read(x[0], axes.iter().map(|&axis| index[axis].clone()).collect()),
            Op::Transpose(order) => {
                order.iter().zip(index).for_each(|(&axis, position)| at[axis].clone_from(position));
                self.read(x[0], at)
            }
            Op::Slice(ranges) => {
                let sliced = at.into_iter().zip(ranges).map(|(at, range)| at * range.step as i64 + range.start as i64);
                self.read(x[0], sliced.collect())
            }
            Op::Reverse(axes) => {
                axes.iter().for_each(|&axis| at[axis] = index[axis].clone() * -1 + (ty.shape[axis] as i64 - 1));
                self.read(x[0], at)
            }
            Op::Reshape(shape) => self.reshape(x[0], shape, index)?,
            Op::Pad(padding) => {
                let fill = self.read(x[1], Index::new());
                self.read_or(x[0], at.into_iter().zip(padding).map(|(at, padding)| at + -padding.low), Some(fill))?
            }
            Op::Concatenate(axis) => self.concatenate(x, *axis, at)?,
            Op::Reduce { reducer, axes } => self.reduce(x[0], *reducer, axes, index)?,
            Op::ReduceWindow { reducer, windows } => self.reduce_window(x[0], *reducer, windows, index)?,
            Op::Dot(dot) => self.dot(dot, [x[0], x[1]], index)?,
            Op::Conv(conv) => self.conv(conv, x[0], x[1], index)?,
            Op::Gather { axes, .. } => {
                let buffer = self.buffer(x[0]).ok_or(Interrupt::Refuse(BuildError::ComputedTable))?;
                let access = self.blocks(buffer, &graph[x[0]].ty.shape, &ty.shape, index, axes.iter().zip(&x[1..]));
                self.draft.push(Node::Load(access))
            }
            _ => return Err(Interrupt::Refuse(BuildError::Unfusible)),
        })
    }

    /// The access to a table at `index` of its blocks, which have `shape` and these run-time starts.
    fn blocks<'a>(
        &mut self,
        buffer: usize,
        table: &[usize],
        shape: &[usize],
        index: &[Affine],
        starts: impl Iterator<Item = (&'a usize, &'a Id)>,
    ) -> Access {
        let leading = shape.len() - table.len();
        let strides = Layout::row_major(table.len()).strides(table);
        let lookups = starts.map(|(&axis, &start)| Lookup {
            start: self.read(start, index[..leading].to_vec()),
            stride: strides[axis] as i64,
            limit: (table[axis] - shape[leading + axis]) as i64,
        });
        Access { buffer, lookups: lookups.collect(), offset: Affine::flatten(&index[leading..], table) }
    }

    /// Reads at an index that may lie outside the tensor, where `fill` is found instead.
    fn read_or(&mut self, id: Id, index: impl IntoIterator<Item = Affine>, fill: Option<Value>) -> Walked<Value> {
        let mut bindings = Vec::new();
        let shape = &self.graph[id].ty.shape;
        let inside = index.into_iter().zip(shape).map(|(at, &n)| self.clip(at, n, &mut bindings)).try_collect()?;
        let source = self.read(id, inside);
        Ok(self.window(source, bindings, fill))
    }

    fn reshape(&mut self, operand: Id, shape: &[usize], index: &[Affine]) -> Walked<Value> {
        if let Some(buffer) = self.buffer(operand) {
            return Ok(self.draft.push(Node::Load(Access::new(buffer, Affine::flatten(index, shape)))));
        }
        let source_shape = &self.graph[operand].ty.shape;
        let (mut at, mut bindings) = (vec![Affine::default(); source_shape.len()], Vec::<Binding>::new());
        for (from, to) in reshape_groups(source_shape, shape) {
            let flat = Affine::flatten(&index[to.clone()], &shape[to]);
            at[from.clone()].clone_from_slice(&self.unflatten(flat, &source_shape[from], &mut bindings)?);
        }
        let source = self.read(operand, at);
        Ok(self.window(source, bindings, None))
    }

    /// A chain of windows, each filled by the parts before it. Parts that the index cannot reach are left out.
    fn concatenate(&mut self, parts: &[Id], axis: usize, mut at: Index) -> Walked<Value> {
        let mut joined = None;
        for &part in parts {
            let extent = self.graph[part].ty.shape[axis] as i64;
            let (low, high) = at[axis].range(&self.draft.axes).into_inner();
            if high >= 0 && low < extent {
                joined = Some(self.read_or(part, at.clone(), joined)?);
            }
            at[axis].constant -= extent;
        }
        Ok(joined.expect("an index into a tensor reaches one of its parts"))
    }

    fn reduce(&mut self, operand: Id, reducer: Reducer, reduced: &[usize], index: &[Affine]) -> Walked<Value> {
        let held = self.held_by(index);
        let (mut taken, mut at) = (held, index.to_vec());
        for &dimension in reduced.iter().sorted() {
            at.insert(dimension, self.run_over(operand, dimension, &mut taken)?);
        }
        let (term, dtype) = (self.read(operand, at), self.graph[operand].ty.dtype);
        Ok(self.fold(Fold::new(taken - held, Term::Reduce(reducer, term), reducer.accumulator(dtype)), dtype))
    }

    fn reduce_window(&mut self, operand: Id, reducer: Reducer, windows: &[Window], index: &[Affine]) -> Walked<Value> {
        let tap = |window: &Window| match window.size {
            1 => Some(Affine::default()),
            size => self.draft.axis(size).map(Affine::from),
        };
        let taps: Index = within_limits(windows.iter().map(tap).collect())?;
        let dtype = self.graph[operand].ty.dtype;
        let identity = self.draft.push(Node::Constant(dtype, reducer.identity(dtype)));
        let at = izip!(windows, index, &taps).map(|(window, at, tap)| slide(window, at, tap));
        let term = Term::Reduce(reducer, self.read_or(operand, at, Some(identity))?);
        Ok(self.fold(Fold::new(self.held_by(&taps), term, reducer.accumulator(dtype)), dtype))
    }

    fn dot(&mut self, dot: &Dot, operands: [Id; 2], index: &[Affine]) -> Walked<Value> {
        let held = self.held_by(index);
        let mut taken = held;
        let depth: Index = dot.contract[0].iter().map(|&i| self.run_over(operands[0], i, &mut taken)).try_collect()?;
        let (batch, free) = index.split_at(dot.batch[0].len());
        let mut free = free.iter();
        let operands = [0, 1].map(|side| {
            let mut at = vec![Affine::default(); self.graph[operands[side]].ty.rank()];
            let own = dot.free_axes(side, at.len());
            let paired = dot.batch[side].iter().zip(batch).chain(dot.contract[side].iter().zip(&depth));
            paired.chain(own.iter().zip(&mut free)).for_each(|(&axis, position)| at[axis].clone_from(position));
            self.read(operands[side], at)
        });
        let term = Term::Product { operands, taps: AxisSet::EMPTY, precision: dot.precision };
        Ok(self.fold(Fold::new(taken - held, term, dot.dtype.accumulator()), dot.dtype))
    }

    fn conv(&mut self, conv: &Conv, input: Id, filter: Id, index: &[Affine]) -> Walked<Value> {
        let filter_shape = &self.graph[filter].ty.shape;
        let (outputs, inputs) = (filter_shape[conv.filter[0]], filter_shape[conv.filter[1]]);
        let (grouping, mut bindings) = ([conv.groups, outputs / conv.groups], Vec::new());
        let channel = index[conv.output[1]].clone();
        let (group, channel) = if conv.groups == 1 {
            (Affine::default(), channel)
        } else {
            let grouped = self.unflatten(channel, &grouping, &mut bindings)?;
            (grouped[0].clone(), Affine::flatten(&grouped, &grouping))
        };

        let held = self.held_by(index);
        let mut taken = held;
        let depth: Index = conv.filter[1..].iter().map(|&i| self.run_over(filter, i, &mut taken)).try_collect()?;
        let taps = &depth[1..];
        let pixels =
            izip!(&conv.windows, &conv.output[2..], taps).map(|(window, &i, tap)| slide(window, &index[i], tap));
        let read = [index[conv.output[0]].clone(), group * inputs as i64 + &depth[0]].into_iter().chain(pixels);
        let zero = self.draft.push(Node::Constant(self.graph[input].ty.dtype, Scalar::ZERO));
        let operands = [
            self.read_or(input, placed(&conv.input, read), Some(zero))?,
            self.read(filter, placed(&conv.filter, [channel].into_iter().chain(depth.iter().cloned()))),
        ];

        let term = Term::Product { operands, taps: self.held_by(taps), precision: conv.precision };
        let result = self.fold(Fold::new(taken - held, term, conv.dtype.accumulator()), conv.dtype);
        Ok(self.window(result, bindings, None))
    }

    /// A fold, rounded once to its result's type.
    fn fold(&mut self, fold: Fold, dtype: DType) -> Value {
        let accumulated = self.draft.push(Node::Fold(fold));
        self.draft.convert(accumulated, dtype)
    }
}

/// The input position under one tap of the window at `position`.
fn slide(window: &Window, position: &Affine, tap: &Affine) -> Affine {
    position.clone() * window.stride as i64 + &(tap.clone() * window.dilation as i64) + -window.padding.low
}

/// The index whose dimension `dimensions[i]` is the `i`th of `positions`.
fn placed(dimensions: &[usize], positions: impl Iterator<Item = Affine>) -> Index {
    dimensions.iter().zip(positions).sorted_by_key(|&(dimension, _)| dimension).map(|(_, at)| at).collect()
}
