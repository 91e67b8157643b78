//! Derives how often a loop runs. No front end takes a count on trust: schedules run it without testing the condition.
//!
//! A loop's *counters* are the carried values that its condition depends on. If they all start from known values, a
//! formula gives the count of an ordinary loop, and any other is rehearsed: its counters are run alone.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use fusewright_graph::{BinaryOp, CompareOp, DType, Graph, Id, Op, Region, Scalar, ScalarOp, Tensor, evaluate, infer};
use itertools::Itertools;

use crate::fold::{fold_given, is_cheap};

/// The most nodes that are run to count the trips of one file's loops. Past it a loop's count is unknown.
pub const REHEARSED_NODES: usize = 1 << 20;

/// Counts the trips of one file's loops.
#[derive(Default)]
pub struct TripCounter {
    rehearsed: Cell<usize>,
}

impl TripCounter {
    /// `first` gives the value that the loop starts from at a position, if that is known. Regions whose types do not
    /// suit each other have no count.
    pub fn count(
        &self,
        condition: &Region,
        body: &Region,
        mut first: impl FnMut(usize) -> Option<Tensor>,
    ) -> Option<u64> {
        let carried = body.parameters().iter().map(|parameter| &body[parameter.id].ty).collect_vec();
        infer(&Op::Loop { condition: condition.clone(), body: body.clone(), trips: None }, &carried).ok()?;
        let test = condition.outputs()[0].value;
        let (mut tested, mut stepped, mut counters) = (BTreeSet::new(), BTreeSet::new(), Counters::new());
        let mut pending = reach(condition, test, &mut tested)?;
        while let Some(position) = pending.pop() {
            pending.extend(reach(body, body.outputs()[position].value, &mut stepped)?);
            counters.insert(position, first(position).filter(|value| value.ty() == carried[position])?);
        }
        let repeated = Loop { condition, body, first: &counters };
        repeated.by_formula(test).or_else(|| self.rehearse(&repeated, &tested, &stepped))
    }

    fn rehearse(&self, repeated: &Loop<'_>, tested: &BTreeSet<Id>, stepped: &BTreeSet<Id>) -> Option<u64> {
        let Loop { condition, body, first } = *repeated;
        let (mut counters, mut earlier, mut trips) = (first.clone(), Counters::new(), 0_u64);
        loop {
            self.rehearsed.set(self.rehearsed.get() + tested.len() + stepped.len());
            // Counters that come back to earlier values go round for ever. This is Brent's test for a cycle.
            if self.rehearsed.get() > REHEARSED_NODES || (trips > 0 && counters == earlier) {
                return None;
            }
            if run(condition, tested, &counters)?[&condition.outputs()[0].value].to_f64() == [0.0] {
                return Some(trips);
            }
            let values = run(body, stepped, &counters)?;
            let next = counters.keys().map(|&at| (at, values[&body.outputs()[at].value].clone())).collect();
            let last = std::mem::replace(&mut counters, next);
            trips += 1;
            if trips.is_power_of_two() {
                earlier = last;
            }
        }
    }
}

/// The value of each counter, by its position among the carried values.
type Counters = BTreeMap<usize, Tensor>;

struct Loop<'g> {
    condition: &'g Graph,
    body: &'g Graph,
    first: &'g Counters,
}

impl Loop<'_> {
    /// The trips of a loop that compares a counter with a fixed bound, where the step is fixed and the counter does not
    /// overflow. ONNX joins that test to a flag, which may stay true.
    fn by_formula(&self, mut test: Id) -> Option<u64> {
        let node = &self.condition[test];
        if let (Op::Map(ScalarOp::Binary(BinaryOp::And)), &[a, b]) = (&node.op, &node.operands[..]) {
            let always_holds = |flag| self.known(self.condition, flag).is_some_and(|it| it.to_f64() == [1.0]);
            test = [(a, b), (b, a)].into_iter().find(|&(flag, _)| always_holds(flag))?.1;
        }
        let test = &self.condition[test];
        let (Op::Map(ScalarOp::Compare(op)), &[left, right]) = (&test.op, &test.operands[..]) else { return None };
        self.count(left, *op, right).or_else(|| self.count(right, mirrored(*op), left))
    }

    fn count(&self, counter: Id, op: CompareOp, bound: Id) -> Option<u64> {
        let Op::Parameter(position) = self.condition[counter].op else { return None };
        let start = integer(&self.first[&position])?;
        let (step, bound) = (self.step(position)?, integer(&self.known(self.condition, bound)?)?);
        let trips = match op {
            CompareOp::Lt => steps_below(bound - start, step)?,
            CompareOp::Le => steps_below(bound - start + 1, step)?,
            CompareOp::Gt => steps_below(start - bound, -step)?,
            CompareOp::Ge => steps_below(start - bound + 1, -step)?,
            CompareOp::Ne => (bound - start).checked_div(step).filter(|trips| start + trips * step == bound)?,
            CompareOp::Eq => (step != 0).then_some((start == bound).into())?,
        };
        let (last, dtype) = (start + trips * step, self.condition[counter].ty.dtype);
        let stored = integer(&Tensor::scalar(dtype, Scalar::from_bits(last as u64, dtype)))?;
        u64::try_from(trips).ok().filter(|_| stored == last)
    }

    /// What each trip adds to a counter.
    fn step(&self, position: usize) -> Option<i128> {
        let (counter, next) = (self.body.parameters()[position].id, self.body.outputs()[position].value);
        let known = |value| integer(&self.known(self.body, value)?);
        match (&self.body[next].op, &self.body[next].operands[..]) {
            (Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[a, b]) if a == counter => known(b),
            (Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[a, b]) if b == counter => known(a),
            (Op::Map(ScalarOp::Binary(BinaryOp::Sub)), &[a, b]) if a == counter => Some(-known(b)?),
            _ => None,
        }
    }

    /// A value of the condition or the body that is the same on every trip.
    fn known(&self, region: &Graph, value: Id) -> Option<Tensor> {
        let next = |position: usize| self.body.outputs()[position].value;
        let kept = |at: usize| (next(at) == self.body.parameters()[at].id).then(|| self.first[&at].clone());
        fold_given(region, value, |at| fold_given(self.body, next(at), kept).filter(|next| *next == self.first[&at]))
    }
}

/// Adds what `root` needs to `seen`, and gives the positions of the parameters among them that are new. Nothing is
/// given if one of them is too dear to compute while reading.
fn reach(region: &Graph, root: Id, seen: &mut BTreeSet<Id>) -> Option<Vec<usize>> {
    let (mut positions, mut pending) = (Vec::new(), vec![root]);
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            is_cheap(&region[id]).then_some(())?;
            pending.extend(&region[id].operands);
            positions.extend(if let Op::Parameter(position) = region[id].op { Some(position) } else { None });
        }
    }
    Some(positions)
}

/// The values of some nodes, among which are all their operands.
fn run(region: &Graph, nodes: &BTreeSet<Id>, counters: &Counters) -> Option<BTreeMap<Id, Tensor>> {
    let mut values = BTreeMap::new();
    for &id in nodes {
        let value = match &region[id].op {
            Op::Parameter(position) => counters[position].clone(),
            op => {
                evaluate(op, &region[id].operands.iter().map(|operand| &values[operand]).collect_vec()).ok()?.pop()?
            }
        };
        values.insert(id, value);
    }
    Some(values)
}

/// How many of 0, `step`, 2 `step`... lie below `distance`, if they ever reach it.
fn steps_below(distance: i128, step: i128) -> Option<i128> {
    if distance <= 0 { Some(0) } else { (step > 0).then(|| (distance + step - 1) / step) }
}

fn integer(tensor: &Tensor) -> Option<i128> {
    match (tensor.ty().dtype, &tensor.elements()[..]) {
        (DType::U64, &[value]) => Some(value.to_bits(DType::U64).into()),
        (dtype, &[value]) if dtype.is_integer() => Some(value.as_int().into()),
        _ => None,
    }
}

fn mirrored(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Lt => CompareOp::Gt,
        CompareOp::Le => CompareOp::Ge,
        CompareOp::Gt => CompareOp::Lt,
        CompareOp::Ge => CompareOp::Le,
        CompareOp::Eq | CompareOp::Ne => op,
    }
}
