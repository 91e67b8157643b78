//! Proves that the loss does not depend on a maximum that is subtracted for safety, as in a softmax.
//!
//! Its cotangent would be a sum that comes to 0 but for rounding, and would cost the backward pass two reductions.
//! The proof adds some δ to the maximum, and follows what that does to each later value until it has cancelled in all.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::{BinaryOp, Dims, Graph, Id, Op, Reducer, ScalarOp, UnaryOp};

/// The most values that one proof follows.
const REACH: usize = 64;

/// What δ does to a value. With a count of 0 it does nothing.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// It adds so many times δ.
    Shift(i32),
    /// It multiplies by `exp(δ)` so many times.
    Scale(i32),
}

/// A change, and for each axis along which δ varies, that axis of the value.
type Response = (Change, Dims);

/// The maxima among some nodes on which none of the `losses` depends.
pub(super) fn cancelled(graph: &Graph, ids: &[Id], flowing: &BTreeSet<Id>, losses: &[Id]) -> BTreeSet<Id> {
    let (mut readers, mut maxima) = (BTreeMap::<Id, Vec<Id>>::new(), BTreeSet::new());
    for &id in ids.iter().rev().filter(|id| flowing.contains(id)) {
        if losses.contains(&id) || readers.contains_key(&id) {
            graph[id].operands.iter().for_each(|&operand| readers.entry(operand).or_default().push(id));
            maxima.extend(subtracted_maximum(graph, id));
        }
    }
    maxima.retain(|&maximum| cancels(graph, maximum, &readers, losses).is_some());
    maxima
}

fn subtracted_maximum(graph: &Graph, difference: Id) -> Option<Id> {
    let is_view =
        |id: &Id| matches!(graph[*id].op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Map(ScalarOp::Convert(_)));
    let subtracted =
        (graph[difference].op == Op::Map(ScalarOp::Binary(BinaryOp::Sub))).then(|| graph[difference].operands[1]);
    let source = std::iter::successors(subtracted, |id| is_view(id).then(|| graph[*id].operands[0])).last()?;
    matches!(graph[source].op, Op::Reduce { reducer: Reducer::Max, .. } | Op::Map(ScalarOp::Binary(BinaryOp::Max)))
        .then_some(source)
}

fn cancels(graph: &Graph, maximum: Id, readers: &BTreeMap<Id, Vec<Id>>, losses: &[Id]) -> Option<()> {
    let axes = graph[maximum].ty.shape.iter().positions(|&extent| extent > 1).collect();
    let (mut responses, mut pending) = (BTreeMap::from([(maximum, (Change::Shift(1), axes))]), BTreeSet::new());
    let mut changed = Some(maximum);
    loop {
        if let Some(id) = changed.take() {
            (!losses.contains(&id) && responses.len() <= REACH).then_some(())?;
            pending.extend(readers.get(&id).into_iter().flatten().copied());
        }
        let Some(id) = pending.pop_first() else { return Some(()) };
        let response = response(graph, id, &responses)?;
        if !matches!(response.0, Change::Shift(0) | Change::Scale(0)) {
            responses.insert(id, response);
            changed = Some(id);
        }
    }
}

/// That of a node with some changed operand, if it is of either kind.
fn response(graph: &Graph, id: Id, responses: &BTreeMap<Id, Response>) -> Option<Response> {
    let node = &graph[id];
    let given = node.operands.iter().map(|operand| responses.get(operand)).collect_vec();
    let types = node.operands.iter().map(|&operand| &graph[operand].ty).collect_vec();
    let moved = |number: usize| {
        (0..node.ty.rank()).find(|&axis| {
            let agrees =
                |(own, source): (&Option<&Response>, Option<usize>)| own.is_none_or(|it| Some(it.1[number]) == source);
            node.op.axis_sources(&types, axis).is_some_and(|sources| given.iter().zip(sources).all(agrees))
        })
    };
    let (first, count) = given.iter().flatten().map(|(change, axes)| (*change, axes.len())).next()?;
    let counts = |kind: fn(i32) -> Change| {
        let count = |own: &Option<&Response>| match own.map_or(kind(0), |it| it.0) {
            change @ (Change::Shift(count) | Change::Scale(count)) => (change == kind(count)).then_some(count),
        };
        Some([count(given.first()?)?, count(given.get(1)?)?])
    };
    let marked = given.iter().map(Option::is_some).collect_vec();
    let change = match (&node.op, first) {
        (Op::Map(ScalarOp::Binary(BinaryOp::Add)), Change::Shift(_)) => {
            counts(Change::Shift).map(|[x, y]| Change::Shift(x.saturating_add(y)))?
        }
        (Op::Map(ScalarOp::Binary(BinaryOp::Sub)), Change::Shift(_)) => {
            counts(Change::Shift).map(|[x, y]| Change::Shift(x.saturating_sub(y)))?
        }
        (Op::Map(ScalarOp::Binary(BinaryOp::Mul)), _) => {
            counts(Change::Scale).map(|[x, y]| Change::Scale(x.saturating_add(y)))?
        }
        (Op::Map(ScalarOp::Binary(BinaryOp::Div)), _) => {
            counts(Change::Scale).map(|[x, y]| Change::Scale(x.saturating_sub(y)))?
        }
        (Op::Map(ScalarOp::Unary(UnaryOp::Exp)), Change::Shift(count)) => Change::Scale(count),
        (Op::Map(ScalarOp::Unary(UnaryOp::Log)), Change::Scale(count)) => Change::Shift(count),
        (Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Map(ScalarOp::Convert(_)), _) => first,
        (op, Change::Scale(_)) if op.is_linear_in(&marked) && given.iter().flatten().all(|it| it.0 == first) => first,
        _ => return None,
    };
    Some((change, (0..count).map(moved).collect::<Option<_>>()?))
}
