//! The attributes of collectives. Strided groups take three numbers, however many devices they hold.

use fusewright_graph::{Collective, Groups, Op};

use super::attribute::{Attributes, Spelling};
use crate::Result;

pub fn write(named: Spelling, collective: &Collective) -> Spelling {
    let named = match collective.groups().map(|groups| (groups, groups.stride())) {
        None => named.with("devices", &collective.devices()),
        Some((groups, None)) => named.with("groups", &groups.lists()),
        Some((groups, Some(stride))) => named
            .with("devices", &groups.devices())
            .with_unless("members", &groups.members(), groups.devices())
            .with_unless("stride", &stride, 1),
    };
    match collective {
        Collective::AllReduce { reducer, .. } => named.with("reducer", reducer),
        Collective::AllGather { axis, .. } => named.with("axis", axis),
        Collective::ReduceScatter { reducer, axis, .. } => named.with("reducer", reducer).with("axis", axis),
        Collective::AllToAll { split, join, .. } => named.with("split", split).with("join", join),
        Collective::Permute { pairs, .. } => named.with("pairs", &pairs.to_vec()),
    }
}

pub fn all_reduce(a: &mut Attributes<'_>) -> Result<Op> {
    Ok(op(Collective::AllReduce { groups: groups(a)?, reducer: a.get("reducer")? }))
}

pub fn all_gather(a: &mut Attributes<'_>) -> Result<Op> {
    Ok(op(Collective::AllGather { groups: groups(a)?, axis: a.get("axis")? }))
}

pub fn reduce_scatter(a: &mut Attributes<'_>) -> Result<Op> {
    Ok(op(Collective::ReduceScatter { groups: groups(a)?, reducer: a.get("reducer")?, axis: a.get("axis")? }))
}

pub fn all_to_all(a: &mut Attributes<'_>) -> Result<Op> {
    Ok(op(Collective::AllToAll { groups: groups(a)?, split: a.get("split")?, join: a.get("join")? }))
}

pub fn permute(a: &mut Attributes<'_>) -> Result<Op> {
    Ok(op(Collective::Permute { devices: a.get("devices")?, pairs: a.get::<Vec<_>>("pairs")?.into() }))
}

fn op(collective: Collective) -> Op {
    Op::Collective(Box::new(collective))
}

fn groups(a: &mut Attributes<'_>) -> Result<Groups> {
    let (key, groups) = match a.get_or::<Option<Vec<_>>>("groups", None)? {
        Some(lists) => ("groups", Groups::listed(&lists)),
        None => {
            let devices = a.get("devices")?;
            ("devices", Groups::strided(devices, a.get_or("members", devices)?, a.get_or("stride", 1)?))
        }
    };
    let place = &a.literal(key)?.text;
    groups.map_err(|error| place.error(error.to_string()))
}
