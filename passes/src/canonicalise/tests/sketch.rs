//! A graph builder whose calls nest, so that a test's program reads as one expression.

use std::cell::RefCell;

use fusewright_graph::{
    BinaryOp, DType, Dot, Graph, Id, Op, Padding, Precision, Reducer, Role, ScalarOp, SliceRange, Source, Tensor,
    TensorType, UnaryOp,
};

#[derive(Default)]
pub(super) struct Sketch(pub RefCell<Graph>);

impl Sketch {
    /// The graph whose last output is what `build` returns.
    pub fn of(build: impl FnOnce(&Self) -> Id) -> Graph {
        let sketch = Self::default();
        sketch.output(build(&sketch));
        sketch.0.into_inner()
    }

    pub fn output(&self, x: Id) -> Id {
        self.0.borrow_mut().output(x);
        x
    }

    pub fn parameter(&self, name: &str, role: Role, dtype: DType, shape: &[usize]) -> Id {
        self.0.borrow_mut().parameter(name, role, TensorType::new(dtype, shape), Source::new(name)).unwrap()
    }

    pub fn input(&self, name: &str, shape: &[usize]) -> Id {
        self.parameter(name, Role::Input, DType::F32, shape)
    }

    pub fn weight(&self, name: &str, shape: &[usize]) -> Id {
        self.parameter(name, Role::Weight, DType::F32, shape)
    }

    pub fn index(&self) -> Id {
        self.parameter("i", Role::Input, DType::I32, &[])
    }

    pub fn push(&self, op: Op, operands: &[Id]) -> Id {
        let mut graph = self.0.borrow_mut();
        let source = Source::new(&format!("line {}", graph.len()));
        graph.push(op, operands, source).unwrap()
    }

    pub fn constant(&self, dtype: DType, shape: &[usize], values: &[f64]) -> Id {
        self.push(Op::Constant(Tensor::from_f64(TensorType::new(dtype, shape), values.iter().copied())), &[])
    }

    pub fn splat(&self, dtype: DType, shape: &[usize], value: f64) -> Id {
        self.broadcast(self.constant(dtype, &[], &[value]), shape, &[])
    }

    pub fn broadcast(&self, x: Id, shape: &[usize], axes: &[usize]) -> Id {
        self.push(Op::Broadcast { shape: shape.into(), axes: axes.into() }, &[x])
    }

    pub fn reshape(&self, x: Id, shape: &[usize]) -> Id {
        self.push(Op::Reshape(shape.into()), &[x])
    }

    pub fn transpose(&self, x: Id, order: &[usize]) -> Id {
        self.push(Op::Transpose(order.into()), &[x])
    }

    pub fn slice(&self, x: Id, start: usize, end: usize, step: usize) -> Id {
        self.push(Op::Slice(vec![SliceRange { start, end, step }]), &[x])
    }

    pub fn pad(&self, x: Id, low: i64, high: i64, interior: usize) -> Id {
        self.push(Op::Pad(vec![Padding { low, high, interior }]), &[x, self.constant(DType::F32, &[], &[9.0])])
    }

    pub fn reduce(&self, reducer: Reducer, x: Id, axes: &[usize]) -> Id {
        self.push(Op::Reduce { reducer, axes: axes.into() }, &[x])
    }

    pub fn neg(&self, x: Id) -> Id {
        self.push(Op::Map(ScalarOp::Unary(UnaryOp::Neg)), &[x])
    }

    pub fn binary(&self, op: BinaryOp, x: Id, y: Id) -> Id {
        self.push(Op::Map(ScalarOp::Binary(op)), &[x, y])
    }

    pub fn convert(&self, x: Id, dtype: DType) -> Id {
        self.push(Op::Map(ScalarOp::Convert(dtype)), &[x])
    }

    pub fn matmul(&self, x: Id, y: Id) -> Id {
        let (batch, contract) = (Default::default(), [[1][..].into(), [0][..].into()]);
        self.push(Op::Dot(Box::new(Dot { batch, contract, dtype: DType::F32, precision: Precision::Default })), &[x, y])
    }

    /// Writes two new elements into a vector.
    pub fn update(&self, table: Id) -> Id {
        self.push(Op::Update([0][..].into()), &[table, self.input("new", &[2]), self.index()])
    }
}
