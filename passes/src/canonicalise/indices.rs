//! What is known of the integers and truths that a program computes from positions alone.
//!
//! Nothing is evaluated element by element, so a mask of any size costs the same to understand.

use fusewright_graph::{BinaryOp, CompareOp, DType, Graph, Id, Op, Reducer, Scalar, ScalarOp, Tensor, UnaryOp};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::line::Line;
use super::rewriter::Draft;

/// Nothing is known of a value of this magnitude or more, so no arithmetic on what is known can overflow.
const LIMIT: i128 = 1 << 48;

/// Bounds the walk that takes two cases apart, which follows a DAG as a tree.
const DEPTH: usize = 4;

/// The least and the greatest element that a tensor can have.
pub(super) type Bounds = [i128; 2];

/// Invariant: the bounds lie within the tensor's type, so no element has wrapped.
#[derive(Clone)]
pub(super) struct Index {
    pub bounds: Bounds,
    pub line: Option<Line>,
}

/// The nodes of one graph of which something is known.
#[derive(Default)]
pub(super) struct Indices(FxHashMap<Id, Index>);

impl Indices {
    pub fn get(&self, x: Id) -> Option<&Index> {
        self.0.get(&x)
    }

    /// Takes note of the graph's newest node.
    pub fn note(&mut self, graph: &Graph, id: Id) {
        let node = &graph[id];
        let known = self.of(graph, &Draft { op: &node.op, operands: &node.operands, ty: &node.ty });
        self.0.extend(known.map(|known| (id, known)));
    }

    /// What follows for a node from what is known of its operands.
    pub fn of(&self, graph: &Graph, node: &Draft) -> Option<Index> {
        if node.ty.dtype.is_float() || node.ty.elements() == 0 {
            return None;
        }
        let operands: SmallVec<[&Index; 3]> = node.operands.iter().map(|&x| self.get(x)).collect::<Option<_>>()?;
        let lines: Option<SmallVec<[_; 3]>> = (operands.iter().zip(node.operands))
            .map(|(index, &x)| Some((index.line.as_ref()?, &graph[x].ty.shape[..])))
            .collect();
        let line = lines.and_then(|lines| Line::of(node, &lines));
        let bounds = match (&line, node.op) {
            (Some(line), _) => line.bounds(&node.ty.shape),
            (_, Op::Map(_)) => self.bounds_of_map(graph, node)?,
            (_, Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Reverse(_)) => {
                operands[0].bounds
            }
            (_, Op::Gather { .. } | Op::Reduce { reducer: Reducer::Max | Reducer::Min, .. }) => operands[0].bounds,
            (_, Op::Concatenate(_) | Op::Pad(_)) => operands.iter().map(|index| index.bounds).reduce(hull)?,
            _ => return None,
        };
        holds(node.ty.dtype, bounds).then_some(Index { bounds, line })
    }

    fn bounds_of_map(&self, graph: &Graph, node: &Draft) -> Option<Bounds> {
        let bounds = self.bounds_given(graph, node, None, 0)?;
        // A test of an index's sign often singles out its first value, as floor division does in JAX.
        let by_cases = || {
            let mut index = node.operands[0];
            for _ in 1..DEPTH {
                if self.get(index)?.line.is_none() && matches!(graph[index].op, Op::Map(_)) {
                    index = graph[index].operands[0];
                }
            }
            let [low, high] = self.get(index).map(|it| it.bounds).filter(|[low, high]| low < high)?;
            let given = |case| self.bounds_given(graph, node, Some((index, case)), DEPTH);
            Some(hull(given([low, low])?, given([low + 1, high])?))
        };
        let is_conjunction = node.ty.dtype == DType::Bool && *node.op == Op::Map(ScalarOp::Binary(BinaryOp::And));
        Some(is_conjunction.then(by_cases).flatten().unwrap_or(bounds))
    }

    /// The bounds of an element-wise op, at those elements where the value of `case` lies within its bounds.
    fn bounds_given(&self, graph: &Graph, node: &Draft, case: Option<(Id, Bounds)>, depth: usize) -> Option<Bounds> {
        let &Op::Map(op) = node.op else { return None };
        let operand = |&x: &Id| {
            let own = Draft { op: &graph[x].op, operands: &graph[x].operands, ty: &graph[x].ty };
            let assumed = case.filter(|&(index, _)| index == x).map(|(_, bounds)| bounds);
            let derived = || self.bounds_given(graph, &own, case, depth.checked_sub(1)?);
            assumed.or_else(derived).or_else(|| Some(self.get(x)?.bounds))
        };
        let operands: SmallVec<[Bounds; 3]> = node.operands.iter().map(operand).collect::<Option<_>>()?;
        let dtype = graph[*node.operands.last()?].ty.dtype;
        bounds_of(op, dtype, &operands).filter(|&bounds| holds(node.ty.dtype, bounds))
    }
}

/// An element of an integer type or `bool`, if it is small enough to be known.
pub(super) fn element(tensor: &Tensor, position: usize) -> Option<i128> {
    Some(tensor.element(position).to_position(tensor.ty().dtype).into()).filter(|value: &i128| value.abs() < LIMIT)
}

/// Whether a type holds these bounds, and they are small enough to be known.
pub(super) fn holds(dtype: DType, bounds: Bounds) -> bool {
    let is_kept = |end: i64| Scalar::from_i64(end, dtype).to_position(dtype) == end;
    bounds.iter().all(|&end| end.abs() < LIMIT && is_kept(end as i64))
}

fn hull(a: Bounds, b: Bounds) -> Bounds {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// The bounds of an operation's result before it wraps. `dtype` is that of the last operand.
fn bounds_of(op: ScalarOp, dtype: DType, operands: &[Bounds]) -> Option<Bounds> {
    use {BinaryOp as B, CompareOp as C, ScalarOp as S, UnaryOp as U};
    if operands.iter().all(|[low, high]| low == high) {
        let values: SmallVec<[_; 3]> = operands.iter().map(|bounds| Scalar::int(bounds[0] as i64)).collect();
        return Some([op.apply(dtype, &values).to_position(op.result(dtype)).into(); 2]);
    }
    let (x, y) = (operands[0], operands[operands.len() - 1]);
    let corners = |f: fn(i128, i128) -> i128| x.iter().cartesian_product(&y).map(|(&x, &y)| [f(x, y); 2]).reduce(hull);
    let apart = x[1] < y[0] || y[1] < x[0];
    match op {
        S::Select => Some(if x[0] == x[1] { operands[2 - x[0] as usize] } else { hull(operands[1], y) }),
        S::Convert(DType::Bool) => Some([(x[0] > 0 || x[1] < 0).into(), 1]),
        S::Convert(_) => Some(x),
        S::Unary(U::Not) if dtype == DType::Bool => Some([0, 1]),
        S::Unary(U::Neg) => Some([-x[1], -x[0]]),
        S::Unary(U::Sign) => Some(x.map(i128::signum)),
        S::Unary(U::Abs) => Some([x[0].max(-x[1]).max(0), x[1].max(-x[0])]),
        S::Compare(C::Eq) => Some([0, (!apart).into()]),
        S::Compare(C::Ne) => Some([apart.into(), 1]),
        S::Compare(C::Lt) => corners(|x, y| (x < y).into()),
        S::Compare(C::Le) => corners(|x, y| (x <= y).into()),
        S::Compare(C::Gt) => corners(|x, y| (x > y).into()),
        S::Compare(C::Ge) => corners(|x, y| (x >= y).into()),
        S::Binary(B::Add) => corners(|x, y| x + y),
        S::Binary(B::Sub) => corners(|x, y| x - y),
        S::Binary(B::Mul) => corners(|x, y| x * y),
        S::Binary(B::Div) if y[0] > 0 => corners(|x, y| x / y),
        S::Binary(B::Rem) if y[0] > 0 => Some([x[0].clamp(1 - y[1], 0), x[1].clamp(0, y[1] - 1)]),
        S::Binary(B::Min) => corners(i128::min),
        S::Binary(B::Max) => corners(i128::max),
        S::Binary(B::And) if dtype == DType::Bool => corners(i128::min),
        S::Binary(B::Or) if dtype == DType::Bool => corners(i128::max),
        _ => None,
    }
}
