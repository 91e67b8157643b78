//! Collectives, a device's own number, and `shard_map`.

use fusewright_graph::{Collective, DType, Groups, Id, Reducer};
use itertools::{Itertools, izip};

use super::Lowering::{Many, One};
use super::combiner::Combiner;
use super::{Site, Table};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::stablehlo::importer::{Ids, Importer};
use crate::stablehlo::syntax::{self, Item};
use crate::stablehlo::{shards, topology};

pub const OPS: Table = &[
    ("stablehlo.all_reduce", Many(all_reduce)),
    ("stablehlo.all_gather", Many(all_gather)),
    ("stablehlo.reduce_scatter", Many(reduce_scatter)),
    ("stablehlo.all_to_all", Many(all_to_all)),
    ("stablehlo.collective_permute", One(permute)),
    ("stablehlo.partition_id", One(|cx, _| own_number(cx, cx.topology.partitions(), 1))),
    ("stablehlo.replica_id", One(replica_id)),
    ("sdy.manual_computation", Many(manual_computation)),
];

fn all_reduce<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let groups = groups(cx, site)?;
    combining(cx, site, |reducer| Collective::AllReduce { groups: groups.clone(), reducer })
}

fn reduce_scatter<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let (groups, axis) = (groups(cx, site)?, site.attribute(&["scatter_dimension"]).index()?);
    combining(cx, site, |reducer| Collective::ReduceScatter { groups: groups.clone(), reducer, axis })
}

fn all_gather<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let (groups, axis) = (groups(cx, site)?, site.attribute(&["all_gather_dim"]).index()?);
    each(cx, site, &site.operands, &Collective::AllGather { groups, axis })
}

fn all_to_all<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let (split, join) = (site.attribute(&["split_dimension"]).index()?, site.attribute(&["concat_dimension"]).index()?);
    let groups = groups(cx, site)?;
    each(cx, site, &site.operands, &Collective::AllToAll { groups, split, join })
}

fn permute<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Id> {
    let ([x], attribute) = (site.operands()?, site.attribute(&[topology::PAIRS]));
    let pairs = topology::rows(attribute)?.into_iter().map(|pair| pair.try_into().ok()).collect::<Option<_>>();
    let pairs = pairs.ok_or_else(|| attribute.expected("pairs of devices"))?;
    cx.topology.check_numbering(site)?;
    cx.b.collective(Collective::Permute { devices: cx.topology.devices, pairs }, x)
}

fn replica_id(cx: &mut Importer<'_>, _: &Site<'_>) -> Result<Id> {
    let replicas = cx.topology.replicas();
    own_number(cx, replicas, cx.topology.devices / replicas)
}

fn own_number(cx: &mut Importer<'_>, members: usize, stride: usize) -> Result<Id> {
    let number = cx.b.coordinate(cx.topology.devices, members, stride)?;
    cx.b.convert(number, DType::U32)
}

/// Its body is one device's program, so it is inlined between taking shards and joining them.
fn manual_computation<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let declares = |list: &&[Item<'_>]| matches!(list, [Item::Value(_), Item::Colon, ..]);
    let Some(body) = site.op.regions().next() else { bail!("`{}` lacks a region", site.op.name) };
    let parameters = syntax::parameters(site.op.lists().find(declares).unwrap_or(&body.parameters))?;
    let taken = topology::shardings(cx, site, "in_shardings", site.operands.len())?;
    let arguments: Ids = izip!(&site.operands, taken).map(|(&whole, it)| shards::take(cx, whole, it)).try_collect()?;
    let results = cx.block(body, &parameters, &arguments)?;
    let given = topology::shardings(cx, site, "out_shardings", results.len())?;
    izip!(results, given).map(|(shard, sharding)| shards::join(cx, shard, sharding)).collect()
}

fn combining<'a>(cx: &mut Importer<'a>, site: &Site<'a>, collective: impl Fn(Reducer) -> Collective) -> Result<Ids> {
    let combiner = Combiner::read(cx, site, 0)?;
    let promoted: Vec<_> = site.operands.iter().map(|&x| combiner.promote(cx, &[x])).try_collect()?;
    ensure!(!promoted.is_empty(), "`{}` needs an operand", site.op.name);
    let Some(reducer) = combiner.reducer(0) else {
        bail!("the region of `{}` must add, multiply, or take a maximum or a minimum", site.op.name);
    };
    each(cx, site, &promoted.concat(), &collective(reducer))
}

fn each(cx: &mut Importer<'_>, site: &Site<'_>, operands: &[Id], collective: &Collective) -> Result<Ids> {
    if operands.len() > 1 {
        cx.warn(&format!("`{}` of several tensors is costed as one collective for each", site.op.name));
    }
    operands.iter().map(|&x| cx.b.collective(collective.clone(), x)).collect()
}

fn groups<'a>(cx: &Importer<'a>, site: &Site<'a>) -> Result<Groups> {
    let (lists, devices) = (topology::rows(site.attribute(&[topology::GROUPS]))?, cx.topology.devices);
    cx.topology.check_numbering(site)?;
    let groups = if lists.is_empty() { Groups::all(devices) } else { Groups::listed(&lists) }?;
    ensure!(
        groups.devices() == devices,
        "`replica_groups` names {} devices, and the program has {devices}", groups.devices();
        help: "name every device once"
    );
    Ok(groups)
}
