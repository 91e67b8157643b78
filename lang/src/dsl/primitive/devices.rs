//! Primitives that involve other devices. Each takes `devices`: their number, or their groups.

use fusewright_graph::{Collective, DType, Groups, Scalar, TensorType, limits};
use itertools::Itertools;

use super::Call;
use crate::Result;
use crate::diagnostic::ensure;
use crate::dsl::value::Value;

pub fn all_reduce(call: &mut Call) -> Result<Value> {
    exchange(call, Collective::AllReduce { groups: groups(call)?, reducer: call.reducer("reduce")? })
}

pub fn all_gather(call: &mut Call) -> Result<Value> {
    exchange(call, Collective::AllGather { groups: groups(call)?, axis: call.axis("x", "axis")? })
}

pub fn reduce_scatter(call: &mut Call) -> Result<Value> {
    let (groups, reducer, axis) = (groups(call)?, call.reducer("reduce")?, call.axis("x", "axis")?);
    exchange(call, Collective::ReduceScatter { groups, reducer, axis })
}

pub fn all_to_all(call: &mut Call) -> Result<Value> {
    let (split, join) = (call.axis("x", "split_axis")?, call.axis("x", "concat_axis")?);
    exchange(call, Collective::AllToAll { groups: groups(call)?, split, join })
}

pub fn permute(call: &mut Call) -> Result<Value> {
    let groups = groups(call)?;
    let members = groups.members();
    let places: Vec<[usize; 2]> = if call.is_given("pairs") {
        let pair = |pair: Vec<usize>| pair.try_into().ok().filter(|pair: &[_; 2]| pair.iter().all(|&it| it < members));
        let pairs = call.table("pairs").and_then(|rows| rows.into_iter().map(pair).collect());
        pairs.ok_or_else(|| call.invalid("pairs", &format!("a list of `[from, to]`, each below {members}")))?
    } else {
        let shift = call.integer("shift")?.rem_euclid(members as i64) as usize;
        (0..members).map(|from| [from, (from + shift) % members]).collect()
    };
    ensure!(places.len() <= members, "a group of {members} devices cannot have {} senders", places.len());
    let pairs =
        groups.lists().iter().cartesian_product(&places).map(|(group, pair)| pair.map(|it| group[it])).collect();
    exchange(call, Collective::Permute { devices: groups.devices(), pairs })
}

/// The device's place in its group.
pub fn index(call: &mut Call) -> Result<Value> {
    let groups = groups(call)?;
    if let Some(stride) = groups.stride() {
        return call.builder.coordinate(groups.devices(), groups.members(), stride).map(Value::Tensor);
    }
    let mut places = vec![Scalar::ZERO; groups.devices()];
    for (place, device) in groups.lists().into_iter().flat_map(|group| group.into_iter().enumerate()) {
        places[device] = Scalar::from_i64(place as i64, DType::I32);
    }
    let table = call.builder.constant(TensorType::new(DType::I32, &[groups.devices()]), places)?;
    let device = call.builder.device(groups.devices())?;
    call.builder.gather(table, &[0], &[device]).map(Value::Tensor)
}

/// The groups along one axis of a row-major mesh.
pub fn mesh_axis(call: &mut Call) -> Result<Value> {
    let mesh = call.sizes("mesh")?;
    let axis = crate::build::position(call.integer("axis")?, mesh.len());
    let axis = axis.ok_or_else(|| call.invalid("axis", "an axis of the mesh"))?;
    let product = |extents: &[usize]| extents.iter().copied().fold(1, usize::saturating_mul);
    let groups = Groups::strided(product(&mesh), mesh[axis], product(&mesh[axis + 1..]))?;
    let list = |group: Vec<usize>| Value::list(group.into_iter().map(|device| Value::Integer(device as i64)).collect());
    Value::list(groups.lists().into_iter().map(list).try_collect()?)
}

fn exchange(call: &mut Call, collective: Collective) -> Result<Value> {
    call.builder.collective(collective, call.tensor("x")?).map(Value::Tensor)
}

fn groups(call: &Call) -> Result<Groups> {
    match (call.size("devices"), call.table("devices")) {
        (Ok(devices), _) => Ok(Groups::all(devices)?),
        (_, Some(lists)) => Ok(Groups::listed(&lists)?),
        _ => Err(call.invalid("devices", &format!("1 to {}, or groups such as [[0, 1], [2, 3]]", limits::DEVICES))),
    }
}
