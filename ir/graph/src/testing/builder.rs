//! A random program under construction, with the pool of values that later steps may read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::magnitude;
use crate::{
    BinaryOp, CompareOp, DType, Dims, Dot, Graph, Id, Op, Precision, Reducer, Region, Role, Scalar, ScalarOp, Source,
    Tensor, TensorType, UnaryOp, evaluate,
};

/// Adds a few nodes, and returns an `f32` value for the pool.
pub(super) type Step = fn(&mut Builder) -> Id;

/// The most elements of a value that is read again, and of a new one.
const POOLED_ELEMENTS: usize = 600;
const FRESH_ELEMENTS: usize = 200;
const POOLED_EXTENT: usize = 24;
const POOLED_MAGNITUDE: f64 = 8.0;

pub(super) struct Builder {
    pub graph: Graph,
    pub rng: fastrand::Rng,
    /// Each node's results on one set of arguments, which show how large they grow.
    samples: Vec<Vec<Tensor>>,
    /// Whether each node has the same bits however the program is computed.
    exact: Vec<bool>,
    pool: Vec<Id>,
}

impl Builder {
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { graph: Graph::default(), rng, samples: Vec::new(), exact: Vec::new(), pool: Vec::new() }
    }

    /// Returns every value that nothing reads, and sometimes one that something does.
    pub fn finish(mut self) -> Graph {
        if self.one_in(2) {
            let shared = self.any();
            self.graph.output(shared);
        }
        let uses = self.graph.use_counts();
        self.graph.ids().filter(|id| uses[id.index()] == 0).for_each(|id| self.graph.output(id));
        self.graph
    }

    /// Lets later steps read a value if it is small, scaling it down if it has grown.
    pub fn offer(&mut self, mut x: Id) {
        let ty = &self.graph[x].ty;
        let extents_fit = ty.shape.iter().all(|extent| (1..=POOLED_EXTENT).contains(extent));
        if extents_fit && ty.rank() <= 4 && ty.elements() <= POOLED_ELEMENTS {
            let magnitude = magnitude(&self.samples[x.index()][0]);
            if magnitude > POOLED_MAGNITUDE {
                x = self.with_literal(BinaryOp::Div, x, magnitude.ceil());
            }
            self.pool.push(x);
        }
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    pub fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    pub fn extent(&mut self) -> usize {
        self.choose(&[1, 2, 2, 3, 3, 4, 4, 5, 6, 6, 7, 8, 9, 11, 12])
    }

    pub fn axis(&mut self, x: Id) -> usize {
        self.rng.usize(..self.graph[x].ty.rank())
    }

    pub fn permutation(&mut self, rank: usize) -> Dims {
        let mut order: Dims = (0..rank).collect();
        self.rng.shuffle(&mut order);
        order
    }

    /// Some of the axes below `rank`, at least one, in any order.
    pub fn axes(&mut self, rank: usize) -> Dims {
        let count = if self.one_in(2) { 1 } else { self.rng.usize(1..=rank) };
        self.permutation(rank)[..count].into()
    }

    pub fn shape(&self, x: Id) -> Dims {
        self.graph[x].ty.shape.clone()
    }

    pub fn any(&mut self) -> Id {
        self.ranked(0..=4)
    }

    /// A value of one of these ranks.
    pub fn ranked(&mut self, ranks: RangeInclusive<usize>) -> Id {
        self.pooled(|ty, _| ranks.contains(&ty.rank())).unwrap_or_else(|| self.fresh(ranks))
    }

    /// A value that a discontinuous op may read.
    pub fn exact(&mut self, ranks: RangeInclusive<usize>) -> Id {
        self.pooled(|ty, exact| exact && ranks.contains(&ty.rank())).unwrap_or_else(|| self.fresh(ranks))
    }

    /// A value of this shape other than `beside`: one from the pool, a broadcast, or a new parameter.
    pub fn shaped(&mut self, shape: &[usize], beside: Id) -> Id {
        let alike = self.pool.iter().filter(|&&x| x != beside && self.graph[x].ty.shape[..] == *shape);
        let alike: Vec<Id> = alike.copied().collect();
        if !alike.is_empty() && !self.one_in(4) {
            return self.choose(&alike);
        }
        let (role, whole) = (self.choose(&[Role::Input, Role::Weight]), self.one_in(2));
        let axes: Dims = (0..shape.len()).filter(|_| whole || self.one_in(2)).collect();
        let extents: Dims = axes.iter().map(|&axis| shape[axis]).collect();
        let x = self.parameter(role, DType::F32, &extents);
        if axes.len() == shape.len() { x } else { self.broadcast(x, shape, &axes) }
    }

    pub fn parameter(&mut self, role: Role, dtype: DType, shape: &[usize]) -> Id {
        let (name, ty) = (format!("{role}{}", self.graph.parameters().len()), TensorType::new(dtype, shape));
        self.samples.push(vec![Tensor::random(ty.clone(), self.rng.u64(..), 1.0)]);
        self.exact.push(true);
        self.graph.parameter(&name, role, ty, self.source()).expect("a small parameter")
    }

    pub fn weight(&mut self, shape: &[usize]) -> Id {
        self.parameter(Role::Weight, DType::F32, shape)
    }

    pub fn push(&mut self, op: Op, operands: &[Id]) -> Id {
        let id = self.graph.push(op, operands, self.source()).expect("each step is well-typed");
        let node = &self.graph[id];
        self.samples.push(match node.op {
            Op::Result(position) => vec![self.samples[operands[0].index()][position].clone()],
            _ => {
                let samples: Vec<_> = operands.iter().map(|x| &self.samples[x.index()][0]).collect();
                evaluate(&node.op, &samples).expect("each step is small")
            }
        });
        let inherited = operands.iter().all(|x| self.exact[x.index()]);
        self.exact.push(inherited && !(node.ty.dtype.is_float() && may_round(&node.op)));
        id
    }

    /// A region from parameters of these types to the values that `body` makes of them.
    pub fn region(&mut self, types: &[TensorType], body: impl FnOnce(&mut Self, &[Id]) -> Vec<Id>) -> Region {
        let mut inner = Self::new(self.rng.u64(..));
        let parameters: Vec<_> = types.iter().map(|ty| inner.parameter(Role::Input, ty.dtype, &ty.shape)).collect();
        body(&mut inner, &parameters).into_iter().for_each(|result| inner.graph.output(result));
        Arc::new(inner.graph)
    }

    pub fn scalar(&mut self, dtype: DType, value: f64) -> Id {
        self.push(Op::Constant(Tensor::scalar(dtype, Scalar::from_f64(value, dtype))), &[])
    }

    /// `value`, with the type and shape of `like`.
    pub fn splat(&mut self, value: f64, like: Id) -> Id {
        let ty = self.graph[like].ty.clone();
        let scalar = self.scalar(ty.dtype, value);
        if ty.rank() == 0 { scalar } else { self.broadcast(scalar, &ty.shape, &[]) }
    }

    pub fn iota(&mut self, shape: &[usize], axis: usize) -> Id {
        self.push(Op::Iota { ty: TensorType::new(DType::I32, shape), axis }, &[])
    }

    pub fn broadcast(&mut self, x: Id, shape: &[usize], axes: &[usize]) -> Id {
        self.push(Op::Broadcast { shape: shape.into(), axes: axes.into() }, &[x])
    }

    pub fn unary(&mut self, op: UnaryOp, x: Id) -> Id {
        self.push(Op::Map(ScalarOp::Unary(op)), &[x])
    }

    pub fn binary(&mut self, op: BinaryOp, x: Id, y: Id) -> Id {
        self.push(Op::Map(ScalarOp::Binary(op)), &[x, y])
    }

    pub fn with_literal(&mut self, op: BinaryOp, x: Id, literal: f64) -> Id {
        let y = self.splat(literal, x);
        self.binary(op, x, y)
    }

    pub fn compare(&mut self, op: CompareOp, x: Id, y: Id) -> Id {
        self.push(Op::Map(ScalarOp::Compare(op)), &[x, y])
    }

    pub fn select(&mut self, condition: Id, yes: Id, no: Id) -> Id {
        self.push(Op::Map(ScalarOp::Select), &[condition, yes, no])
    }

    pub fn convert(&mut self, x: Id, dtype: DType) -> Id {
        self.push(Op::Map(ScalarOp::Convert(dtype)), &[x])
    }

    /// A reduction along one axis, broadcast back to the shape of `x`.
    pub fn statistic(&mut self, reducer: Reducer, x: Id, axis: usize) -> Id {
        let shape = self.shape(x);
        let reduced = self.push(Op::Reduce { reducer, axes: [axis][..].into() }, &[x]);
        self.broadcast(reduced, &shape, &(0..shape.len()).filter(|&other| other != axis).collect::<Dims>())
    }

    /// Contracts the last axis of `x` with an axis of `y`. Their first `batch` axes are paired.
    pub fn dot(&mut self, x: Id, y: Id, batch: usize, axis: usize) -> Id {
        let (ty, batch) = (&self.graph[x].ty, (0..batch).collect::<Dims>());
        let contract = [ty.rank() - 1, axis].map(|axis| [axis][..].into());
        let dtype = ty.dtype.accumulator();
        let dot = Dot { batch: [batch.clone(), batch], contract, dtype, precision: Precision::Default };
        self.push(Op::Dot(Box::new(dot)), &[x, y])
    }

    /// Usually the latest value that suits, so that chains form; else any, so that values have several users.
    fn pooled(&mut self, suits: impl Fn(&TensorType, bool) -> bool) -> Option<Id> {
        let suited: Vec<Id> =
            self.pool.iter().copied().filter(|&x| suits(&self.graph[x].ty, self.exact[x.index()])).collect();
        let latest = *suited.last()?;
        Some(if self.one_in(4) { self.choose(&suited) } else { latest })
    }

    fn fresh(&mut self, ranks: RangeInclusive<usize>) -> Id {
        let rank = self.rng.usize(ranks.clone()).max(self.rng.usize(ranks));
        let mut shapes = std::iter::repeat_with(|| (0..rank).map(|_| self.extent()).collect::<Dims>());
        let shape = shapes.find(|shape| shape.iter().product::<usize>() <= FRESH_ELEMENTS).unwrap_or_default();
        let x = self.parameter(Role::Input, DType::F32, &shape);
        self.pool.push(x);
        x
    }

    fn source(&self) -> Source {
        Source::new(&format!("random:{}", self.graph.len()))
    }
}

/// Whether a float result may depend on how the op is computed.
fn may_round(op: &Op) -> bool {
    match op {
        Op::Map(ScalarOp::Unary(op)) => !matches!(op, UnaryOp::Neg | UnaryOp::Abs),
        Op::Map(ScalarOp::Binary(op)) => !matches!(op, BinaryOp::Max | BinaryOp::Min),
        Op::Reduce { reducer, .. }
        | Op::ReduceWindow { reducer, .. }
        | Op::Cumulative { reducer, .. }
        | Op::Scatter { reducer: Some(reducer), .. } => matches!(reducer, Reducer::Sum | Reducer::Product),
        Op::Map(ScalarOp::Convert(_)) | Op::Dot(_) | Op::Conv(_) | Op::Loop { .. } | Op::Conditional(_) => true,
        _ => false,
    }
}
