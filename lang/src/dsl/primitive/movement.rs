//! Primitives that move elements.

use fusewright_graph::{Dims, Id, Op, SliceRange};

use super::Call;
use crate::Result;
use crate::build::index_dtype;
use crate::diagnostic::{bail, ensure};
use crate::dsl::value::Value;

pub fn reshape(call: &mut Call) -> Result<Value> {
    call.builder.reshape_inferring(call.tensor("x")?, &call.integers("shape")?).map(Value::Tensor)
}

pub fn permute(call: &mut Call) -> Result<Value> {
    call.builder.transpose(call.tensor("x")?, &call.axes("x", "axes")?).map(Value::Tensor)
}

pub fn broadcast_to(call: &mut Call) -> Result<Value> {
    let [x] = call.builder.operands([call.value("x")])?;
    call.builder.broadcast_to(x, &call.sizes("shape")?).map(Value::Tensor)
}

pub fn broadcast(call: &mut Call) -> Result<Value> {
    call.push(Op::Broadcast { shape: call.sizes("shape")?, axes: call.sizes("axes")? }, "x")
}

pub fn narrow(call: &mut Call) -> Result<Value> {
    let (x, axis) = (call.tensor("x")?, call.axis("x", "axis")?);
    let (start, length) = (call.size("start")?, call.size("length")?);
    let mut ranges: Vec<_> = call.builder.shape(x).into_iter().map(SliceRange::whole).collect();
    ranges[axis] = SliceRange { start, end: start + length, step: 1 };
    call.builder.slice(x, ranges).map(Value::Tensor)
}

pub fn flip(call: &mut Call) -> Result<Value> {
    call.builder.reverse(call.tensor("x")?, &call.axes("x", "axis")?).map(Value::Tensor)
}

pub fn concatenate(call: &mut Call) -> Result<Value> {
    let parts = call.tensors("tensors")?;
    let axis = call.builder.axis(parts[0], call.integer("axis")?)?;
    call.builder.concatenate(&parts, axis).map(Value::Tensor)
}

pub fn pad(call: &mut Call) -> Result<Value> {
    let padding = call.padding("padding", call.builder.rank(call.tensor("x")?))?;
    let [x, fill] = call.builder.operands([call.value("x"), call.value("value")])?;
    call.builder.pad(x, fill, padding).map(Value::Tensor)
}

pub fn take(call: &mut Call) -> Result<Value> {
    call.builder.take(call.tensor("x")?, &call.axes("x", "axis")?, &call.tensors("indices")?).map(Value::Tensor)
}

pub fn scatter(call: &mut Call) -> Result<Value> {
    let (axes, indices) = (call.axes("x", "axis")?, call.tensors("indices")?);
    let [table, values] = call.builder.operands([call.value("x"), call.value("src")])?;
    let reducer = call.is_given("reduce").then(|| call.reducer("reduce")).transpose()?;
    call.builder.scatter(table, &axes, &indices, values, reducer).map(Value::Tensor)
}

pub fn wrap(call: &mut Call) -> Result<Value> {
    call.builder.wrap_indices(call.tensor("indices")?, call.size("extent")?).map(Value::Tensor)
}

pub fn dynamic_slice(call: &mut Call) -> Result<Value> {
    let (table, sizes) = (call.tensor("x")?, call.sizes("sizes")?);
    let (axes, starts) = starts(call, table, &sizes)?;
    call.builder.push(Op::Gather { axes, sizes }, &[&[table], &starts[..]].concat()).map(Value::Tensor)
}

pub fn update(call: &mut Call) -> Result<Value> {
    let (table, block) = (call.tensor("x")?, call.tensor("block")?);
    let (axes, starts) = starts(call, table, &call.builder.shape(block))?;
    call.builder.push(Op::Update(axes), &[&[table, block], &starts[..]].concat()).map(Value::Tensor)
}

/// The axes along which a block does not start at 0, and its start along each.
fn starts(call: &mut Call, table: Id, sizes: &[usize]) -> Result<(Dims, Vec<Id>)> {
    let ty = call.builder.ty(table).clone();
    let given = call.value("starts").spread();
    ensure!(given.len() == ty.rank(), "{ty} needs a start for each of its {} axes, not {}", ty.rank(), given.len());
    let (mut axes, mut starts) = (Dims::new(), Vec::new());
    for (axis, (start, &size)) in given.iter().zip(sizes).enumerate() {
        starts.push(match *start {
            Value::Integer(0) => continue,
            Value::Integer(start) => {
                let fits = usize::try_from(start).is_ok_and(|start| start.saturating_add(size) <= ty.shape[axis]);
                ensure!(fits, "{size} elements from {start} do not fit in axis {axis} of {ty}");
                call.builder.scalar(start, index_dtype(ty.shape[axis]))?
            }
            Value::Tensor(start) if call.builder.rank(start) == 0 => start,
            _ => bail!("a start must be an integer or a tensor without axes, not {}", call.builder.describe(start)),
        });
        axes.push(axis);
    }
    Ok((axes, starts))
}
