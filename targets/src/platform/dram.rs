//! Off-chip memory, and the DMA windows through which a chip without a cache reads and writes it.

use fusewright_kernel::units::{Bytes, BytesPerSecond, JoulesPerByte, Seconds};
use fusewright_kernel::{ArrayMapping, BufferSet, Count, Mapping, Transfer};

use super::{padding, width};
use crate::file::{Fields, range};

#[derive(Clone, Debug)]
pub(crate) struct Dram {
    pub capacity: u64,
    /// The datasheet's.
    pub bandwidth: BytesPerSecond,
    pub latency: Seconds,
    pub energy: JoulesPerByte,
    pub burst_bytes: f64,
    efficiency: f64,
}

/// The DMA traffic of one launch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Windows {
    /// With padding.
    pub traffic: Bytes,
    /// Each core's first loads and last stores, which no arithmetic can hide.
    exposed: Bytes,
}

impl Dram {
    pub fn read(fields: &mut Fields) -> Self {
        Self {
            capacity: fields.whole("dram.capacity_bytes", range::CAPACITY) as u64,
            bandwidth: BytesPerSecond(fields.number("dram.bandwidth_bytes_per_s", range::BANDWIDTH)),
            efficiency: fields.number("dram.efficiency", range::EFFICIENCY),
            latency: Seconds(fields.number("dram.latency_s", range::DELAY)),
            burst_bytes: fields.whole("dram.burst_bytes", range::COUNT),
            energy: JoulesPerByte(fields.number("dram.energy_j_per_byte", range::ENERGY)),
        }
    }

    pub fn time(&self, bytes: Bytes) -> Seconds {
        bytes / (self.bandwidth * self.efficiency)
    }

    /// The bytes moved for each one wanted, since memory is read and written in whole bursts.
    pub fn waste(&self, transfer: &Transfer) -> f64 {
        let (width, tile) = (width(transfer.dtype), transfer.contiguity);
        let pitch = (tile.step as f64 * width).min(self.burst_bytes).max(width);
        pitch / width * padding(tile.run as f64 * pitch, self.burst_bytes)
    }
}

impl Windows {
    /// `waste` gives the bytes that a transfer moves for each one wanted. A `resident` buffer needs no DMA.
    pub fn of(count: &Count, resident: BufferSet, cores: f64, waste: impl Fn(&Transfer) -> f64) -> Self {
        let mut windows = Self::default();
        for transfer in count.transfers.iter().filter(|transfer| !resident.contains(transfer.buffer)) {
            let waste = waste(transfer);
            let (all, tile) = (Bytes(transfer.bytes() as f64), Bytes(transfer.tile_bytes() as f64));
            windows.traffic += all * waste;
            windows.exposed += (tile * cores).min(all) * waste;
        }
        windows
    }

    /// The same traffic, of which no arithmetic can hide at least these bytes.
    pub fn exposing(self, bytes: Bytes) -> Self {
        Self { exposed: self.exposed.max(bytes).min(self.traffic), ..self }
    }

    /// How long the launch takes, if the cores need `inside` for their own work. With two buffers for each window,
    /// the DMA fills one while a core works on the other.
    pub fn around(&self, inside: Seconds, double_buffered: bool, dram: &Dram) -> Seconds {
        let exposed = if double_buffered { self.exposed } else { self.traffic };
        dram.time(exposed) + inside.max(dram.time(self.traffic - exposed))
    }
}

/// The mapping of a launch on cores that DMA feeds. One tile alone has nothing to buffer.
pub(crate) fn array_mapping(
    dataflows: Vec<String>,
    busy: Option<f64>,
    double_buffered: bool,
    count: &Count,
) -> Mapping {
    let mut array = ArrayMapping::default();
    (array.dataflows, array.busy_share) = (dataflows, busy);
    array.double_buffered = (count.tiles > 1).then_some(double_buffered);
    Mapping::Array(array)
}
