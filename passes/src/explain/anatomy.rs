//! A launch's ops, loops and buffers.

use fusewright_graph::{Id, Op, Source, TensorType};
use fusewright_kernel::{Bound, Buffer, BufferKind, Counter, Launch, Transfer};
use itertools::Itertools;

use super::Site;
use crate::program::{Action, Program, Slot, kernel_names};

/// What a launch is made of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Anatomy {
    /// In order, without reshapes, broadcasts and scalars. A relayout has none.
    pub ops: Vec<HeldOp>,
    /// Its axes, then its loops, as text. An untiled op has none, and nor has work on the host.
    pub nest: Option<String>,
    /// What it reads and writes.
    pub buffers: Vec<UsedBuffer>,
    /// The other launch, if it is one of a split's two.
    pub other_half: Option<String>,
}

/// An op of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeldOp {
    /// Such as `dot`.
    pub name: &'static str,
    /// That of its result.
    pub ty: TensorType,
    /// Where it came from.
    pub source: Source,
}

/// A tensor that a launch reads or writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UsedBuffer {
    /// Its number in the nest, which calls it `b0`, `b1`...
    pub number: usize,
    /// A parameter's name, or where the value comes from.
    pub holds: String,
    /// As it is stored.
    pub ty: TensorType,
    /// Its axis order and blocks.
    pub layout: String,
    /// Whether the launch writes it.
    pub is_written: bool,
    /// The most that one tile holds of it.
    pub tile_bytes: u64,
    /// What all tiles move of it, with re-reads.
    pub moved_bytes: u64,
    /// Whether it stays on chip between kernels.
    pub is_on_chip: bool,
}

impl Anatomy {
    pub(super) fn of(site: &Site) -> Self {
        let (graph, step) = (&*site.region.graph, &site.region.steps[site.step]);
        let held =
            |&op: &Id| HeldOp { name: graph[op].op.name(), ty: graph[op].ty.clone(), source: graph.source(op).clone() };
        let other_half = kernel_names(graph, step).find(|name| name != site.name);
        let Action::Kernel { scheduled, ops, .. } = &step.action else {
            return Self { ops: vec![held(&step.op())], nest: None, buffers: whole_buffers(site), other_half };
        };
        let launch @ Launch { body, plan, cost, .. } = &scheduled.launches[site.launch];
        let nest = format!("{}{}", body.declarations(), plan.outline(body)).trim_end().to_owned();
        let nest = (cost.bound != Bound::Host).then_some(nest);
        Self { ops: ops.iter().map(held).collect(), nest, buffers: tiled_buffers(site, launch), other_half }
    }
}

/// Those that this launch touches: each half of a split leaves some to the other.
fn tiled_buffers(Site { region, step, .. }: &Site, launch: &Launch) -> Vec<UsedBuffer> {
    let slots = region.steps[*step].inputs().iter().chain(&region.steps[*step].writes).collect_vec();
    let mut counter = Counter::new(&launch.body);
    let count = counter.count(&launch.plan);
    let used = |(number, buffer): (usize, &Buffer)| {
        let transfers = || count.transfers.iter().filter(move |transfer| transfer.buffer == number);
        let slot = slots.get(number).filter(|_| buffer.kind != BufferKind::Partial);
        let is_written = transfers().any(|transfer| transfer.is_store);
        Some(UsedBuffer {
            number,
            holds: slot.map_or("partial results".to_owned(), |&&slot| contents(region, slot, is_written)),
            ty: buffer.ty.clone(),
            layout: if buffer.kind == BufferKind::Weight { "packed at load".into() } else { buffer.layout.to_string() },
            is_written,
            tile_bytes: transfers().map(Transfer::tile_bytes).max()?,
            moved_bytes: transfers().map(Transfer::bytes).fold(0, u64::saturating_add),
            is_on_chip: region.placement(*step).is_some_and(|placement| placement.resident.contains(number)),
        })
    };
    launch.body.buffers().iter().enumerate().filter_map(used).collect()
}

/// An untiled op moves each of its tensors once.
fn whole_buffers(Site { region, step, .. }: &Site) -> Vec<UsedBuffer> {
    let (graph, step) = (&*region.graph, &region.steps[*step]);
    let used = |(number, &slot): (usize, &Slot)| {
        let (ty, is_written) =
            (graph[slot.value].ty.with_dtype(region.storage.dtype(slot.value)), number >= step.reads.len());
        let (holds, layout, bytes) = (contents(region, slot, is_written), "as written".to_owned(), ty.bytes());
        UsedBuffer { number, holds, ty, layout, is_written, tile_bytes: bytes, moved_bytes: bytes, is_on_chip: false }
    };
    step.reads.iter().chain(&step.writes).enumerate().map(used).collect()
}

fn contents(region: &Program, slot: Slot, is_written: bool) -> String {
    let graph = &*region.graph;
    let writer = region.steps.iter().find(|step| step.writes.contains(&slot)).filter(|_| !is_written);
    match (writer.and_then(|step| kernel_names(graph, step).last()), &graph[slot.value].op) {
        (Some(kernel), _) => format!("from {kernel}"),
        (None, &Op::Parameter(position)) => graph.parameters()[position].name.clone(),
        (None, Op::Constant(_)) => "a constant".to_owned(),
        (None, Op::Result(_)) => "a further result".to_owned(),
        (None, op) => format!("result of {}", op.name()),
    }
}
