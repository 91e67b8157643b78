//! Derives how often a loop runs.

use fusewright_graph::{BinaryOp, CompareOp, DType, Graph, Id, Op, Scalar, ScalarOp, Tensor};

use super::fold::{fold, fold_given};

/// A loop, and the values in `outer` that it starts from.
pub struct Loop<'g> {
    pub outer: &'g Graph,
    pub initial: &'g [Id],
    pub condition: &'g Graph,
    pub body: &'g Graph,
}

impl Loop<'_> {
    /// The trips of a loop that compares a counter with a bound, where start, step and bound are all known, and the
    /// counter does not overflow.
    pub fn trips(&self) -> Option<u64> {
        let test = &self.condition[self.condition.outputs().first()?.value];
        let (Op::Map(ScalarOp::Compare(op)), &[left, right]) = (&test.op, &test.operands[..]) else { return None };
        self.count(left, *op, right).or_else(|| self.count(right, mirrored(*op), left))
    }

    fn count(&self, counter: Id, op: CompareOp, bound: Id) -> Option<u64> {
        let Op::Parameter(position) = self.condition[counter].op else { return None };
        let start = integer(&fold(self.outer, self.initial[position])?)?;
        let (step, bound) = (self.step(position)?, self.known(self.condition, bound)?);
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

    /// What each trip adds to a carried value.
    fn step(&self, position: usize) -> Option<i128> {
        let (counter, next) = (self.body.parameters()[position].id, self.body.outputs().get(position)?.value);
        match (&self.body[next].op, &self.body[next].operands[..]) {
            (Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[a, b]) if a == counter => self.known(self.body, b),
            (Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[a, b]) if b == counter => self.known(self.body, a),
            (Op::Map(ScalarOp::Binary(BinaryOp::Sub)), &[a, b]) if a == counter => Some(-self.known(self.body, b)?),
            _ => None,
        }
    }

    /// A value of the condition or the body that is the same on every trip.
    fn known(&self, region: &Graph, value: Id) -> Option<i128> {
        let unchanged = |position: usize| {
            let is_kept = self.body.outputs().get(position)?.value == self.body.parameters()[position].id;
            is_kept.then(|| fold(self.outer, self.initial[position]))?
        };
        integer(&fold_given(region, value, unchanged)?)
    }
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
