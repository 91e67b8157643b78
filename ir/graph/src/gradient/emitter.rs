//! Shorthands for the nodes of a gradient. They take `&self`, so that a formula can nest its calls.

use std::cell::RefCell;

use super::{Built, GradientError};
use crate::{
    BinaryOp, CompareOp, DType, Dims, Graph, Id, Node, Op, Reducer, Scalar, ScalarOp, SliceRange, Source, Tensor,
    TensorType, UnaryOp,
};

pub(super) struct Emitter<'g> {
    pub graph: RefCell<&'g mut Graph>,
    /// That of the next nodes.
    pub source: RefCell<Source>,
}

impl<'g> Emitter<'g> {
    pub fn new(graph: &'g mut Graph) -> Self {
        Self { graph: RefCell::new(graph), source: RefCell::default() }
    }

    /// Gives the next nodes the source of an earlier one, so that a backward kernel is credited to its layer.
    pub fn at(&self, id: Id) {
        self.source.replace(self.graph.borrow().source(id).clone());
    }

    pub fn missing(&self, op: &str, why: impl Into<String>) -> GradientError {
        GradientError::Missing { op: op.to_owned(), why: why.into(), place: self.source.borrow().clone() }
    }

    pub fn len(&self) -> usize {
        self.graph.borrow().len()
    }

    pub fn node(&self, id: Id) -> Node {
        self.graph.borrow()[id].clone()
    }

    pub fn ty(&self, id: Id) -> TensorType {
        self.graph.borrow()[id].ty.clone()
    }

    pub fn shape(&self, id: Id) -> Dims {
        self.ty(id).shape
    }

    pub fn dtype(&self, id: Id) -> DType {
        self.graph.borrow()[id].ty.dtype
    }

    pub fn push(&self, op: Op, operands: &[Id]) -> Built {
        Ok(self.graph.borrow_mut().push(op, operands, self.source.borrow().clone())?)
    }

    pub fn push_all(&self, op: Op, operands: &[Id]) -> Built<Vec<Id>> {
        Ok(self.graph.borrow_mut().push_all(op, operands, self.source.borrow().clone())?)
    }

    pub fn scalar(&self, dtype: DType, value: Scalar) -> Built {
        self.push(Op::Constant(Tensor::scalar(dtype, value)), &[])
    }

    pub fn splat(&self, ty: &TensorType, value: f64) -> Built {
        self.broadcast(self.scalar(ty.dtype, Scalar::from_f64(value, ty.dtype))?, &ty.shape, [])
    }

    /// A constant of another value's type.
    pub fn like(&self, x: Id, value: f64) -> Built {
        self.splat(&self.ty(x), value)
    }

    pub fn unary(&self, op: UnaryOp, x: Id) -> Built {
        self.push(Op::Map(ScalarOp::Unary(op)), &[x])
    }

    pub fn binary(&self, op: BinaryOp, x: Id, y: Id) -> Built {
        self.push(Op::Map(ScalarOp::Binary(op)), &[x, y])
    }

    pub fn add(&self, x: Id, y: Id) -> Built {
        self.binary(BinaryOp::Add, x, y)
    }

    pub fn mul(&self, x: Id, y: Id) -> Built {
        self.binary(BinaryOp::Mul, x, y)
    }

    pub fn div(&self, x: Id, y: Id) -> Built {
        self.binary(BinaryOp::Div, x, y)
    }

    pub fn scaled(&self, x: Id, factor: f64) -> Built {
        self.mul(x, self.like(x, factor)?)
    }

    pub fn plus(&self, x: Id, term: f64) -> Built {
        self.add(x, self.like(x, term)?)
    }

    pub fn compare(&self, op: CompareOp, x: Id, y: Id) -> Built {
        self.push(Op::Map(ScalarOp::Compare(op)), &[x, y])
    }

    pub fn is_zero(&self, x: Id) -> Built {
        self.compare(CompareOp::Eq, x, self.like(x, 0.0)?)
    }

    pub fn select(&self, condition: Id, yes: Id, no: Id) -> Built {
        self.push(Op::Map(ScalarOp::Select), &[condition, yes, no])
    }

    /// A value where a condition holds, and elsewhere 0.
    pub fn only(&self, condition: Id, x: Id) -> Built {
        self.select(condition, x, self.like(x, 0.0)?)
    }

    /// 0 where a condition holds, and elsewhere a value.
    pub fn unless(&self, condition: Id, x: Id) -> Built {
        self.select(condition, self.like(x, 0.0)?, x)
    }

    pub fn convert(&self, x: Id, to: DType) -> Built {
        if self.dtype(x) == to { Ok(x) } else { self.push(Op::Map(ScalarOp::Convert(to)), &[x]) }
    }

    pub fn broadcast(&self, x: Id, shape: &[usize], axes: impl IntoIterator<Item = usize>) -> Built {
        if shape.is_empty() {
            return Ok(x);
        }
        self.push(Op::Broadcast { shape: shape.into(), axes: axes.into_iter().collect() }, &[x])
    }

    pub fn reshape(&self, x: Id, shape: &[usize]) -> Built {
        if self.shape(x)[..] == *shape { Ok(x) } else { self.push(Op::Reshape(shape.into()), &[x]) }
    }

    /// Sorts the axes of a value by where each belongs.
    pub fn arrange(&self, x: Id, places: &[usize]) -> Built {
        let mut order: Dims = (0..places.len()).collect();
        order.sort_by_key(|&axis| places[axis]);
        if order.is_sorted() { Ok(x) } else { self.push(Op::Transpose(order), &[x]) }
    }

    /// Slices one axis.
    pub fn slice(&self, x: Id, axis: usize, range: SliceRange) -> Built {
        let mut ranges: Vec<_> = self.shape(x).into_iter().map(SliceRange::whole).collect();
        ranges[axis] = range;
        self.push(Op::Slice(ranges), &[x])
    }

    pub fn sum(&self, x: Id, axes: impl IntoIterator<Item = usize>) -> Built {
        let axes: Dims = axes.into_iter().collect();
        if axes.is_empty() { Ok(x) } else { self.push(Op::Reduce { reducer: Reducer::Sum, axes }, &[x]) }
    }
}
