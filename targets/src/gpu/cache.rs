//! The L2 cache: which of the bytes that SMs ask for reach off-chip memory.

use fusewright_kernel::units::{Bytes, BytesPerSecond, JoulesPerByte, Seconds};
use fusewright_kernel::{AxisSet, Body, BufferKind, BufferSet, Count, Keeper, Room};
use smallvec::{SmallVec, smallvec};

use crate::file::{Fields, range};
use crate::platform::{Dram, Platform, width};

#[derive(Clone, Debug)]
pub(super) struct Cache {
    pub bandwidth: BytesPerSecond,
    pub energy: JoulesPerByte,
    /// The most of one tensor that stays between its uses.
    usable_bytes: f64,
    /// The most of a launch's results that is still in the cache when it ends.
    dirty_bytes: f64,
    /// The SMs that one read can feed.
    multicast: f64,
    latency: Seconds,
}

/// The bytes of one launch, in whole sectors.
#[derive(Default)]
pub(super) struct Traffic {
    pub loaded: Bytes,
    pub stored: Bytes,
    /// What the cache itself reads and writes for those, when SMs share a read.
    pub served: Bytes,
    pub offchip: Bytes,
    /// What would be off chip too, if no buffer stayed in the cache between kernels.
    spared: Bytes,
}

/// The blocks that run together.
#[derive(Clone, Copy)]
pub(super) struct Wave {
    pub blocks: f64,
    /// If they take whole rows of a wide grid, the axes of its columns and the tiles along those.
    pub rows: Option<(AxisSet, f64)>,
}

/// The bytes of one buffer that would come from or go off chip.
#[derive(Clone, Copy, Default)]
struct Fetches {
    /// If each transfer fetched its elements once.
    once: f64,
    /// If only blocks that run together shared them.
    by_wave: f64,
    is_stored: bool,
}

impl Cache {
    pub fn read(fields: &mut Fields) -> Self {
        let capacity = fields.whole("l2.capacity_bytes", range::CAPACITY);
        Self {
            usable_bytes: capacity * fields.number("l2.usable_share", range::SHARE),
            dirty_bytes: capacity * fields.number("l2.dirty_share", range::SHARE),
            multicast: fields.whole("l2.multicast", range::COUNT),
            bandwidth: BytesPerSecond(fields.number("l2.bandwidth_bytes_per_s", range::BANDWIDTH)),
            latency: Seconds(fields.number("l2.latency_s", range::DELAY)),
            energy: JoulesPerByte(fields.number("l2.energy_j_per_byte", range::ENERGY)),
        }
    }

    /// The traffic of a launch that runs in such waves.
    pub fn traffic(&self, body: &Body, count: &Count, resident: BufferSet, wave: Wave, chip: &Platform) -> Traffic {
        let mut traffic = Traffic::default();
        let mut buffers: SmallVec<[Fetches; 8]> = smallvec![Fetches::default(); body.buffers().len()];
        let (side, covered) = (wave.blocks.sqrt(), wave.blocks / count.blocks.max(1) as f64);
        for transfer in &count.transfers {
            let (waste, sharers) = (chip.dram.waste(transfer), transfer.sharers as f64);
            let moved = transfer.bytes() as f64 * waste;
            *(if transfer.is_store { &mut traffic.stored } else { &mut traffic.loaded }) += Bytes(moved);
            traffic.served += Bytes(moved / sharers.clamp(1.0, self.multicast));

            // A neighbouring block uses the rest of a sector, or of a halo, while it is still in the cache.
            let size = body.buffers()[transfer.buffer].ty.bytes() as f64;
            let once = (transfer.distinct as f64 * width(transfer.dtype) * waste).min(size).min(moved);
            // A wave is a square patch of the grid, unless it takes whole rows or the grid is too narrow.
            let side = match wave.rows {
                Some((columns, across)) if transfer.axes.meets(columns) => (wave.blocks / across).max(1.0),
                Some((_, across)) => across.min(wave.blocks),
                None => side,
            };
            let together = side.max(sharers * covered).min(sharers);
            let fetches = &mut buffers[transfer.buffer];
            fetches.once += once;
            fetches.is_stored |= transfer.is_store;
            fetches.by_wave +=
                if transfer.is_indirect { moved / together } else { (once * sharers / together).min(moved) };
        }
        // The grid goes through a batch in order, and only the members under way need room. An SM's further blocks
        // add none, since it would sooner hold fewer than thrash the cache.
        let batch = count.products.iter().map(|product| product.whole.batch.max(1)).min().unwrap_or(1);
        let batch_under_way = (chip.cores / count.blocks.max(1) as f64 + 1.0 / batch as f64).min(1.0);
        let mut dirty_room = self.dirty_bytes;
        for (position, fetches) in buffers.into_iter().enumerate().filter(|(_, fetches)| fetches.once > 0.0) {
            let buffer = &body.buffers()[position];
            let touched = fetches.once.min(buffer.ty.bytes() as f64);
            let missed = (1.0 - self.usable_bytes / (touched * batch_under_way)).max(0.0);
            // The second launch of a split follows at once, so partial results need not leave the cache.
            let first =
                if buffer.kind == BufferKind::Partial { (touched - self.usable_bytes).max(0.0) } else { touched };
            // The last results to be stored have not been written back when the launch ends.
            let unwritten = if fetches.is_stored { first.min(dirty_room) } else { 0.0 };
            dirty_room -= unwritten;
            let total = if resident.contains(position) { &mut traffic.spared } else { &mut traffic.offchip };
            *total += Bytes(first - unwritten + (fetches.by_wave - touched).max(0.0) * missed);
        }
        traffic
    }

    /// What a launch's own tensors leave. One that overflows the cache evicts everything, and no weight lasts a run.
    pub fn room(&self, running: Option<(&Body, &Count)>) -> Room {
        let own = running.map_or(0.0, |(body, count)| {
            let activations = body.buffers().iter().filter(|buffer| buffer.kind != BufferKind::Weight);
            let weights = count.transfers.iter().filter(|transfer| transfer.kind == BufferKind::Weight);
            let touched = weights.map(|transfer| transfer.dtype.bytes(transfer.distinct));
            activations.map(|buffer| buffer.ty.bytes()).chain(touched).map(|bytes| bytes as f64).sum()
        });
        let free = self.usable_bytes - own;
        if free < 0.0 { Room::default() } else { Room { weights: 0, ..Room::shared(free as u64, Keeper::Cache) } }
    }

    /// The mean wait for a load. It ignores what stays between kernels, so that a kernel has one pipeline wherever it runs.
    pub fn latency(&self, traffic: &Traffic, dram: &Dram) -> Seconds {
        let missed = ((traffic.offchip + traffic.spared) / (traffic.loaded + traffic.stored)).min(1.0);
        self.latency * (1.0 - missed) + dram.latency * missed
    }
}
