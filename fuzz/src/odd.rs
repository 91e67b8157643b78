//! Programs that no model looks like: empty and huge axes, every element type, and attributes at their edges.
//!
//! Each op is drawn with little regard for its operands, and the graph turns away those that are ill-typed.

use std::sync::Arc;

use fastrand::Rng;
use fusewright_graph::{
    BinaryOp, CompareOp, Conv, DType, Dims, Dot, Graph, Id, Op, Padding, Precision, Reducer, Role, Scalar, ScalarOp,
    SliceRange, Source, Tensor, TensorType, UnaryOp, Window,
};
use itertools::Itertools;
use strum::IntoEnumIterator;

/// A program of about this many ops. Without floats its values do not depend on the order of any sum.
pub fn program(seed: u64, ops: usize, has_floats: bool) -> Graph {
    let mut rng = Rng::with_seed(seed);
    let dtypes = rng.choose_multiple(DType::iter().filter(|dtype| has_floats || !dtype.is_float()), 2);
    let mut draft = Draft { graph: Graph::default(), is_huge: rng.u8(..6) == 0, is_region: false, dtypes, rng };
    draft.grow(ops);
    let Draft { mut graph, mut rng, .. } = draft;
    let uses = graph.use_counts();
    let mut states = graph.parameters().iter().positions(|it| it.role == Role::State).collect_vec();
    for id in graph.ids().rev().filter(|id| uses[id.index()] == 0 || rng.u8(..8) == 0) {
        match states.iter().position(|&state| graph.output_replacing(id, state).is_ok()) {
            Some(replaced) => drop(states.remove(replaced)),
            None => graph.output(id),
        }
    }
    graph
}

struct Draft {
    graph: Graph,
    rng: Rng,
    dtypes: Vec<DType>,
    is_huge: bool,
    /// A region's parameters are fixed.
    is_region: bool,
}

impl Draft {
    fn grow(&mut self, ops: usize) {
        for _ in 0..ops {
            let x = self.recent().or_else(|| {
                let (dtype, shape) = (self.dtype(), (0..self.rng.usize(1..5)).map(|_| self.extent()).collect_vec());
                self.of_type(dtype, &shape)
            });
            if let Some((op, operands)) = x.and_then(|x| self.draw(x)) {
                self.graph.push_all(op, &operands, Source::default()).ok();
            }
        }
    }

    fn draw(&mut self, x: Id) -> Option<(Op, Vec<Id>)> {
        let TensorType { dtype, mut shape } = self.graph[x].ty.clone();
        let (rank, reducer) = (shape.len(), self.rng.choice(Reducer::iter())?);
        let op = match self.rng.u8(..24) {
            0 => Op::Map(ScalarOp::Unary(self.rng.choice(UnaryOp::iter())?)),
            1 => Op::Map(if self.rng.bool() { ScalarOp::Convert } else { ScalarOp::Bitcast }(self.dtype())),
            2..=4 => {
                let any = self.rng.choice(BinaryOp::iter())?;
                let op = self.rng.choice([BinaryOp::Add, BinaryOp::Mul, any])?;
                return Some((Op::Map(ScalarOp::Binary(op)), vec![x, self.of_type(dtype, &shape)?]));
            }
            5 => {
                let (op, y) = (self.rng.choice(CompareOp::iter())?, self.of_type(dtype, &shape)?);
                let operands = [self.of_type(dtype, &shape)?, y];
                let condition = self.push(Op::Map(ScalarOp::Compare(op)), &operands)?;
                return Some((Op::Map(ScalarOp::Select), vec![condition, x, self.of_type(dtype, &shape)?]));
            }
            6 => {
                let (axes, mut wide) = (self.order(rank + 1), (0..=rank).map(|_| self.extent()).collect::<Dims>());
                axes.iter().zip(shape).filter(|it| it.1 != 1).for_each(|(&axis, extent)| wide[axis] = extent);
                Op::Broadcast { shape: wide, axes: axes[..rank].into() }
            }
            7 | 8 => {
                let mut left: usize = shape.iter().product();
                let factors = (0..self.rng.usize(..4)).map(|_| self.extent().max(1));
                shape = factors.filter(|&it| left.is_multiple_of(it).then(|| left /= it).is_some()).collect();
                shape.insert(self.rng.usize(..=shape.len()), left);
                Op::Reshape(shape)
            }
            9 => Op::Transpose(self.order(rank)),
            10 | 11 => Op::Slice(shape.iter().map(|&extent| self.range(extent)).collect()),
            12 => {
                let padding = (0..rank).map(|_| self.padding()).collect();
                return Some((Op::Pad(padding), vec![x, self.of_type(dtype, &[])?]));
            }
            13 => {
                let axis = self.rng.choice(0..rank)?;
                shape[axis] = self.rng.choice([shape[axis], shape[axis], 0, 1, 3])?;
                let y = self.of_type(dtype, &shape)?;
                return Some((
                    Op::Concatenate(axis),
                    (0..self.rng.usize(1..4)).flat_map(|_| self.rng.choice([x, y])).collect(),
                ));
            }
            14 => Op::Reverse(self.axes(rank)),
            15 => Op::Reduce { reducer, axes: self.axes(rank) },
            16 => Op::ReduceWindow { reducer, windows: (0..rank).map(|_| self.window()).collect() },
            17 => [Op::Cumulative { reducer, axis: self.rng.choice(0..rank)? }, Op::Barrier, Op::Copy]
                [self.rng.usize(..3)]
            .clone(),
            18 | 19 => return self.dot(x),
            20 => return self.conv(x),
            21 | 22 => return self.blocks(x, reducer),
            _ => return self.control(x),
        };
        Some((op, vec![x]))
    }

    fn dot(&mut self, x: Id) -> Option<(Op, Vec<Id>)> {
        let TensorType { dtype, shape } = self.graph[x].ty.clone();
        let shared = self.axes(shape.len());
        let (rank, batch) = (shared.len() + self.rng.usize(..2), self.rng.usize(..=shared.len()));
        let (places, mut other) = (self.order(rank), (0..rank).map(|_| self.extent()).collect_vec());
        shared.iter().zip(&places).for_each(|(&axis, &place)| other[place] = shape[axis]);
        let sides = [&shared[..], &places[..shared.len()]];
        let (batch, contract) = (sides.map(|axes| axes[..batch].into()), sides.map(|axes| axes[batch..].into()));
        let dot = Dot { batch, contract, dtype: self.dtype(), precision: Precision::Default };
        Some((Op::Dot(Box::new(dot)), vec![x, self.of_type(dtype, &other)?]))
    }

    fn conv(&mut self, x: Id) -> Option<(Op, Vec<Id>)> {
        let TensorType { dtype, shape } = self.graph[x].ty.clone();
        let windows = (0..shape.len().checked_sub(2)?).map(|_| self.window()).collect_vec();
        let [input, filter, output] = [shape.len(); 3].map(|rank| self.order(rank));
        let channels = shape[input[1]];
        let groups = self.rng.choice([1, 2, channels.max(1)]).filter(|&it| channels.is_multiple_of(it))?;
        let extents =
            [groups * self.rng.usize(..4), channels / groups].into_iter().chain(windows.iter().map(|it| it.size));
        let other = filter.iter().zip(extents).sorted().map(|(_, extent)| extent).collect_vec();
        let (transposed, precision) = (self.rng.bool(), Precision::Default);
        let conv = Conv { input, filter, output, windows, groups, transposed, dtype: self.dtype(), precision };
        Some((Op::Conv(Box::new(conv)), vec![x, self.of_type(dtype, &other)?]))
    }

    fn blocks(&mut self, table: Id, reducer: Reducer) -> Option<(Op, Vec<Id>)> {
        let TensorType { dtype, shape } = self.graph[table].ty.clone();
        let sizes: Dims = shape.iter().map(|&extent| self.range(extent).extent()).collect();
        let positions = (0..self.rng.usize(..3)).map(|_| self.extent()).collect_vec();
        let (axes, index) = (self.axes(shape.len()), Some(self.dtype()).filter(|it| it.is_integer()));
        let starts = axes.iter().filter_map(|_| self.of_type(index.unwrap_or(DType::I32), &positions)).collect_vec();
        if self.rng.bool() {
            return Some((Op::Gather { axes, sizes }, [vec![table], starts].concat()));
        }
        let values = self.of_type(dtype, &[&positions[..], &sizes].concat())?;
        let reducer = self.rng.bool().then_some(reducer);
        let op =
            if positions.is_empty() && reducer.is_none() { Op::Update(axes) } else { Op::Scatter { axes, reducer } };
        Some((op, [vec![table, values], starts].concat()))
    }

    /// A branch or a short loop over two values of one type.
    fn control(&mut self, x: Id) -> Option<(Op, Vec<Id>)> {
        let (ty, counter) = (self.graph[x].ty.clone(), TensorType::scalar(DType::I32));
        let y = self.of_type(ty.dtype, &ty.shape)?;
        let carried = |draft: &mut Self| {
            draft.grow(3);
            (0..2).map(|_| draft.of_type(ty.dtype, &ty.shape)).collect::<Option<Vec<_>>>()
        };
        if self.rng.bool() {
            let branches = (0..2).map(|_| self.region(&[&ty, &ty], carried)).collect::<Option<_>>()?;
            return Some((Op::Conditional(branches), vec![self.of_type(DType::I32, &[])?, x, y]));
        }
        let (types, trips) = ([&ty, &ty, &counter], self.rng.u8(..4));
        let counting = |draft: &mut Self, op, by: u8| {
            let operands = [draft.graph.parameters()[2].id, draft.literal(DType::I32, by.into())?];
            Some(vec![draft.push(Op::Map(op), &operands)?])
        };
        let condition = self.region(&types, |draft| counting(draft, ScalarOp::Compare(CompareOp::Lt), trips))?;
        let body =
            self.region(&types, |it| Some([carried(it)?, counting(it, ScalarOp::Binary(BinaryOp::Add), 1)?].concat()))?;
        Some((Op::Loop { condition, body, trips: Some(trips.into()) }, vec![x, y, self.literal(DType::I32, 0.0)?]))
    }

    fn region(&mut self, types: &[&TensorType], fill: impl Fn(&mut Self) -> Option<Vec<Id>>) -> Option<Arc<Graph>> {
        let (graph, rng, dtypes) = (Graph::default(), self.rng.fork(), self.dtypes.clone());
        let mut inner = Self { graph, rng, dtypes, is_region: true, ..*self };
        types.iter().try_for_each(|&ty| inner.parameter(Role::Input, ty.clone()).map(drop))?;
        fill(&mut inner)?.into_iter().for_each(|result| inner.graph.output(result));
        Some(inner.graph.into())
    }

    /// Usually the latest value, so that chains form.
    fn recent(&mut self) -> Option<Id> {
        if self.rng.u8(..4) == 0 { self.rng.choice(self.graph.ids()) } else { self.graph.ids().last() }
    }

    /// A value that there is already, or else a new parameter, count or literal.
    fn of_type(&mut self, dtype: DType, shape: &[usize]) -> Option<Id> {
        let ty = TensorType::new(dtype, shape);
        let alike = self.graph.ids().filter(|&id| self.graph[id].ty == ty).collect_vec();
        match self.rng.u8(..8) {
            0..5 if !alike.is_empty() => self.rng.choice(alike),
            0 if !shape.is_empty() => {
                let axis = self.rng.usize(..shape.len());
                self.push(Op::Iota { ty, axis }, &[])
            }
            1..7 if !self.is_region => {
                let role = self.rng.choice([Role::Input, Role::Input, Role::Weight, Role::State])?;
                self.parameter(role, ty)
            }
            _ => {
                let value = self.rng.choice([0.0, 1.0, -1.0, 2.0, 100.0, f64::INFINITY, f64::NEG_INFINITY])?;
                let scalar = self.literal(dtype, value)?;
                self.push(Op::Broadcast { shape: shape.into(), axes: Dims::new() }, &[scalar])
            }
        }
    }

    fn parameter(&mut self, role: Role, ty: TensorType) -> Option<Id> {
        self.graph.parameter(&format!("p{}", self.graph.len()), role, ty, Source::default()).ok()
    }

    fn literal(&mut self, dtype: DType, value: f64) -> Option<Id> {
        self.push(Op::Constant(Tensor::scalar(dtype, Scalar::from_f64(value, dtype))), &[])
    }

    fn push(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        self.graph.push(op, operands, Source::default()).ok()
    }

    fn dtype(&mut self) -> DType {
        self.dtypes[usize::from(self.rng.u8(..4) == 0)]
    }

    fn extent(&mut self) -> usize {
        self.between(0, 30).min(1) * self.between(1, 6)
    }

    /// In a huge program, at times far beyond `most`.
    fn between(&mut self, least: usize, most: usize) -> usize {
        let shift = if self.is_huge && self.rng.u8(..5) == 0 { self.rng.u8(..42) } else { 0 };
        self.rng.usize(least..=most) << shift
    }

    fn order(&mut self, rank: usize) -> Dims {
        let mut order: Dims = (0..rank).collect();
        self.rng.shuffle(&mut order);
        order
    }

    fn axes(&mut self, rank: usize) -> Dims {
        self.order(rank)[..self.rng.usize(..=rank)].into()
    }

    fn range(&mut self, extent: usize) -> SliceRange {
        let (start, cut) = (self.rng.usize(..=extent / 2), self.rng.usize(..=extent / 3));
        if self.rng.bool() {
            SliceRange::whole(extent)
        } else {
            SliceRange { start, end: extent - cut, step: self.between(1, 3) }
        }
    }

    fn padding(&mut self) -> Padding {
        let [low, high] = [(); 2].map(|()| self.between(0, 5) as i64 - self.between(1, 2) as i64);
        let interior = if self.rng.bool() { 0 } else { self.between(1, 2) };
        if self.rng.bool() { Padding::default() } else { Padding { low, high, interior } }
    }

    fn window(&mut self) -> Window {
        let [size, stride, dilation] = [3, 3, 2].map(|most| self.between(1, most));
        if self.rng.u8(..3) == 0 { Window::UNIT } else { Window { size, stride, dilation, padding: self.padding() } }
    }
}
