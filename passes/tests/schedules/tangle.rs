//! Random programs whose loops, states and results share memory in every way. The tests of emitted C run them too.

use fusewright_graph::{
    BinaryOp, CompareOp, DType, Graph, Id, Op, Reducer, Role, ScalarOp, Source, Tensor, TensorType, UnaryOp,
};

/// Builds a graph in which every tensor has one type, so that any can be carried, updated or returned for any other.
struct Tangle {
    graph: Graph,
    values: Vec<Id>,
    rng: fastrand::Rng,
}

impl Tangle {
    fn new(seed: u64, roles: &[Role]) -> Self {
        let mut tangle = Self { graph: Graph::default(), values: Vec::new(), rng: fastrand::Rng::with_seed(seed) };
        tangle.values =
            roles.iter().map(|&role| tangle.parameter(role, TensorType::new(DType::F32, &[3, 3]))).collect();
        tangle
    }

    fn parameter(&mut self, role: Role, ty: TensorType) -> Id {
        self.graph.parameter(&format!("p{}", self.graph.len()), role, ty, Source::default()).unwrap()
    }

    fn push(&mut self, op: Op, operands: &[Id]) -> Id {
        self.graph.push(op, operands, Source::default()).unwrap()
    }

    fn integer(&mut self, value: u8) -> Id {
        self.push(Op::Constant(Tensor::from_f64(TensorType::new(DType::I32, &[]), [value.into()])), &[])
    }

    fn any(&mut self) -> Id {
        self.values[self.rng.usize(..self.values.len())]
    }

    fn grow(&mut self, depth: usize) {
        for _ in 0..self.rng.usize(..4 + 3 * depth) {
            let (operands, choice) = ([self.any(), self.any(), self.any()], self.rng.u8(..3));
            let ([x, y, z], number) = (operands, self.integer(choice));
            let (op, operands) = match self.rng.usize(..if depth > 0 { 10 } else { 7 }) {
                0 => (Op::Map(ScalarOp::Unary(UnaryOp::Neg)), vec![x]),
                1 => (Op::Map(ScalarOp::Binary(BinaryOp::Max)), vec![x, y]),
                2 => (Op::Transpose([1, 0][..].into()), vec![x]),
                3 => (Op::Barrier, vec![x]),
                4 => (Op::Cumulative { reducer: Reducer::Max, axis: 0 }, vec![x]),
                5 => (Op::Update([0][..].into()), vec![x, y, number]),
                6 => (Op::Constant(Tensor::random(self.graph[x].ty.clone(), choice.into(), 1.0)), vec![]),
                7 => (Op::Conditional([(); 2].map(|()| self.region(depth).graph.into()).into()), vec![number, x, y, z]),
                _ => (self.counted_loop(depth), vec![x, y, z, self.integer(0)]),
            };
            self.values.extend(self.graph.push_all(op, &operands, Source::default()).unwrap().into_iter().take(3));
        }
    }

    /// From three tensors to three. Each result is as likely as not to be the parameter at its position.
    fn region(&mut self, depth: usize) -> Self {
        let mut region = Self::new(self.rng.u64(..), &[Role::Input; 3]);
        region.grow(depth - 1);
        for position in 0..3 {
            let result = if region.rng.bool() { region.values[position] } else { region.any() };
            region.graph.output(result);
        }
        region
    }

    fn counted_loop(&mut self, depth: usize) -> Op {
        let (mut condition, mut body) = (Self::new(0, &[Role::Input; 3]), self.region(depth));
        let (less, add) = (ScalarOp::Compare(CompareOp::Lt), ScalarOp::Binary(BinaryOp::Add));
        for (region, op, operand) in [(&mut condition, less, 2), (&mut body, add, 1)] {
            let operands = [region.parameter(Role::Input, TensorType::new(DType::I32, &[])), region.integer(operand)];
            let result = region.push(Op::Map(op), &operands);
            region.graph.output(result);
        }
        Op::Loop { condition: condition.graph.into(), body: body.graph.into(), trips: self.rng.bool().then_some(2) }
    }
}

pub fn tangled_program(seed: u64) -> Graph {
    let mut tangle = Tangle::new(seed, &[Role::State, Role::State, Role::Input, Role::Weight]);
    tangle.grow(2);
    for position in 0..4 {
        let result = tangle.any();
        if position < 2 {
            tangle.graph.output_replacing(result, position).unwrap()
        } else {
            tangle.graph.output(result)
        }
    }
    tangle.graph
}
