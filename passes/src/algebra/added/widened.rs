//! The sides of a rule in `f64`, where rounding hides no mistake and makes none.
//!
//! A literal is still rounded to its written type, so right sides differ a little. How much is found by *jitter*: every
//! operand and result of arithmetic moves at random by a rounding of its written type. An element's tolerance thus
//! follows the largest intermediates that reach it, and has no absolute part.

use fusewright_graph::{
    BinaryOp, DType, Graph, Id, Op, Reducer, RunError, ScalarOp, Tensor, TensorType, UnaryOp, evaluate,
};
use itertools::Itertools;

use super::draws::signed;
use super::equation::Equation;
use crate::algebra::rules::is_computed_in;

pub(super) struct Widened<'a> {
    written: &'a Graph,
    /// The positions of the two outputs that are compared.
    outputs: [usize; 2],
    /// Each node has its written id. There is none if an op depends on a type's width, as a bitcast or a sort does.
    wide: Option<Graph>,
}

/// One random move of every value. The same seed with the other sign makes the opposite move.
#[derive(Clone, Copy)]
pub(super) struct Jitter {
    pub seed: u64,
    pub sign: f64,
}

/// How far, relative to its size, rounding may move a value. In 32 bits it allows for a literal of six digits.
pub(super) fn rounding(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 1.0 / 256.0,
        DType::F16 => 1.0 / 2048.0,
        DType::F32 | DType::F64 => 4e-6,
        _ => 0.0,
    }
}

impl<'a> Widened<'a> {
    pub fn new(equation: &'a Equation, outputs: [usize; 2]) -> Self {
        let written = &equation.graph;
        let in_left = written.needed(equation.left.iter().copied(), |_| false);
        let dtypes = written.ids().filter(|id| in_left[id.index()]).map(|id| written[id].ty.dtype);
        // A type that only the right side has is not widened, so a rule that narrows is found out.
        let floats = dtypes.filter(|&dtype| is_computed_in(dtype)).unique().collect_vec();
        Self { written, outputs, wide: widen(written, &floats) }
    }

    /// The elements of each side.
    pub fn sides(&self, arguments: &[Tensor], jitter: Option<Jitter>) -> Result<[Vec<f64>; 2], RunError> {
        let graph = self.wide.as_ref().unwrap_or(self.written);
        let mut jitter = jitter.map(|it| (fastrand::Rng::with_seed(it.seed), it.sign));
        let mut moved = |tensor: &Tensor, id: Id| match &mut jitter {
            Some((rng, sign)) if tensor.ty().dtype == DType::F64 || self.wide.is_none() => {
                jittered(tensor, *sign * rounding(self.written[id].ty.dtype), rng)
            }
            _ => tensor.clone(),
        };
        let mut values: Vec<Tensor> = Vec::with_capacity(graph.len());
        for id in graph.ids() {
            let (node, value) = (&graph[id], |x: &Id| &values[x.index()]);
            values.push(match node.op {
                Op::Parameter(position) => arguments[position].convert(node.ty.dtype),
                // An integer that its float cannot hold is lost, and not merely rounded.
                Op::Map(ScalarOp::Convert(to)) if !graph[node.operands[0]].ty.dtype.is_float() => {
                    value(&node.operands[0]).convert(self.written[id].ty.dtype).convert(to)
                }
                _ if rounds(&node.op) => {
                    let operands = node.operands.iter().map(|x| moved(value(x), *x)).collect_vec();
                    moved(&evaluate(&node.op, &operands.iter().collect_vec())?[0], id)
                }
                _ => evaluate(&node.op, &node.operands.iter().map(value).collect_vec())?.swap_remove(0),
            });
        }
        Ok(self.outputs.map(|side| values[graph.outputs()[side].value.index()].to_f64()))
    }
}

/// A value that has overflowed or underflowed even in `f64` moves to the end of that range, which bounds what was lost.
fn jittered(tensor: &Tensor, by: f64, rng: &mut fastrand::Rng) -> Tensor {
    if by == 0.0 {
        return tensor.clone();
    }
    let moved = |x: f64| (x * (1.0 + by * signed(rng)) + f64::MIN_POSITIVE.copysign(x)).clamp(f64::MIN, f64::MAX);
    Tensor::from_f64(tensor.ty().clone(), tensor.to_f64().into_iter().map(moved))
}

/// Whether an op computes new floats, and does not just move, choose or compare them.
fn rounds(op: &Op) -> bool {
    use UnaryOp::{Abs, Ceil, Floor, Neg, Round, Sign};
    match op {
        Op::Map(ScalarOp::Unary(unary)) => !matches!(unary, Neg | Abs | Sign | Floor | Ceil | Round),
        Op::Map(ScalarOp::Binary(binary)) => !matches!(binary, BinaryOp::Max | BinaryOp::Min),
        Op::Reduce { reducer, .. } | Op::ReduceWindow { reducer, .. } | Op::Cumulative { reducer, .. } => {
            matches!(reducer, Reducer::Sum | Reducer::Product)
        }
        _ => op.is_product(),
    }
}

/// The graph with `f64` in the place of some types.
fn widen(graph: &Graph, narrow: &[DType]) -> Option<Graph> {
    let wide = |dtype| if narrow.contains(&dtype) { DType::F64 } else { dtype };
    let mut copy = Graph::default();
    for id in graph.ids() {
        let (node, source) = (&graph[id], graph.source(id).clone());
        let (mut op, ty) = (node.op.clone(), node.ty.with_dtype(wide(node.ty.dtype)));
        match &mut op {
            Op::Constant(tensor) => *tensor = tensor.convert(ty.dtype),
            Op::Iota { ty: TensorType { dtype, .. }, .. } | Op::Map(ScalarOp::Convert(dtype)) => *dtype = ty.dtype,
            Op::Dot(dot) => dot.dtype = ty.dtype,
            Op::Conv(conv) => conv.dtype = ty.dtype,
            Op::Map(ScalarOp::Bitcast(_)) => return None,
            _ => {}
        }
        // Each node keeps its id.
        let _: Id = match graph.role(id) {
            Some(role) => copy.parameter("", role, ty, source).ok()?,
            None => copy.push(op, &node.operands, source).ok()?,
        };
    }
    graph.outputs().iter().for_each(|output| copy.output(output.value));
    Some(copy)
}
