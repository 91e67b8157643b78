//! One SM: how many blocks it holds at once, and how well they hide the latency of memory.

use fusewright_kernel::units::{Bytes, BytesPerSecond, JoulesPerByte, Seconds};
use fusewright_kernel::{Count, Pinned, Transfer};

use super::tensor::Operands;
use crate::file::{Fields, range};
use crate::platform::{Platform, overlapped};
use crate::search::TooLarge;

/// The most tiles of one operand that a block has in flight or in use.
const MOST_STAGES: u8 = 6;

/// The share of the registers that accumulators can have. Addresses and operand fragments need the rest.
const ACCUMULATOR_SHARE: f64 = 0.75;

/// The most registers of one warp.
const WARP_REGISTER_BYTES: f64 = 32_768.0;

/// The most of an SM's memory that is registers, so that a shrunken SM keeps some shared memory.
const REGISTER_SHARE: f64 = 2.0 / 3.0;

#[derive(Clone, Debug)]
pub(super) struct Sm {
    pub energy: JoulesPerByte,
    /// The share of the shorter of a product's work and its off-chip traffic that hides behind the longer.
    pub memory_overlap: f64,
    onchip_bytes: f64,
    pub register_bytes: f64,
    /// What the file's figures leave, which for a large register file is less than a library is taken to stage tiles in.
    pub stated_shared_bytes: Option<f64>,
    pub most_resident: f64,
    feed: BytesPerSecond,
    pub shared_bytes_per_cycle: f64,
    step_cycles: f64,
    pub gather_per_cycle: f64,
    overlap: f64,
}

/// The bytes that one block holds.
pub(super) struct Needs {
    /// With one stage.
    total: f64,
    accumulators: f64,
    /// The tiles that a loop loads, which shared memory holds once for each stage.
    stage: f64,
}

/// What the mean block asks of an SM that it has to itself.
pub(super) struct Block {
    pub compute: Seconds,
    /// What its products take if each instruction waits for the one before, however few sums it has.
    pub chain: Seconds,
    pub load: Seconds,
    pub store: Seconds,
    /// From asking for a tile to its first byte.
    pub latency: Seconds,
    /// The trips of its innermost loops.
    pub steps: f64,
    /// How many times longer than the mean the longest block is.
    pub longest: f64,
}

/// How an SM works through its blocks.
#[derive(Clone, Copy)]
pub(super) struct Pipeline {
    pub time: Seconds,
    /// Held by the resident blocks together.
    pub bytes: f64,
    pub stages: u8,
    pub resident: f64,
}

impl Sm {
    pub fn read(fields: &mut Fields, platform: &Platform) -> Self {
        let (onchip_bytes, stated) = (platform.onchip_bytes, fields.whole("sm.register_bytes", range::CAPACITY));
        Self {
            onchip_bytes,
            register_bytes: stated.min(onchip_bytes * REGISTER_SHARE),
            stated_shared_bytes: Some(onchip_bytes - stated).filter(|&rest| rest > 0.0),
            most_resident: fields.whole("sm.resident_blocks", range::COUNT),
            feed: Bytes(fields.number("sm.feed_bytes_per_cycle", range::PER_CYCLE)) / platform.seconds(1.0),
            shared_bytes_per_cycle: fields.number("sm.shared_bytes_per_cycle", range::PER_CYCLE),
            step_cycles: fields.number("sm.step_cycles", range::CYCLES),
            gather_per_cycle: fields.number("sm.gather_elements_per_cycle", range::PER_CYCLE),
            overlap: fields.number("sm.overlap", range::SHARE),
            memory_overlap: fields.number("sm.memory_overlap", range::SHARE),
            energy: JoulesPerByte(fields.number("sm.energy_j_per_byte", range::ENERGY)),
        }
    }

    pub fn shared_bytes(&self) -> f64 {
        self.onchip_bytes - self.register_bytes
    }

    /// The time that bytes take between the cache and one SM.
    pub fn feeding(&self, bytes: Bytes) -> Seconds {
        bytes / self.feed
    }

    /// The cycles that all blocks' arithmetic takes, given the cycles of each unit alone.
    pub fn computing(&self, matrix: f64, vector: f64, operands: &Operands, count: &Count) -> f64 {
        let fed = matrix.max(operands.read.0 / self.shared_bytes_per_cycle);
        let stalls = operands.gathered / self.gather_per_cycle + count.tiles as f64 * self.step_cycles;
        // A prologue's tile cannot be copied straight to shared memory: it is read out again and written back.
        let staged = count.prologue_bytes as f64 - operands.in_registers.0;
        overlapped(fed, vector, self.overlap) + stalls + 2.0 * staged / self.shared_bytes_per_cycle
    }

    /// What a block holds, if one fits.
    pub fn needs(&self, count: &Count, pinned: &Pinned) -> Result<Needs, TooLarge> {
        let footprint = count.footprint;
        let bytes = |transfer: &Transfer| transfer.tile_bytes() as f64;
        let looped: f64 = count.transfers.iter().filter(|t| t.is_pipelined && !t.is_store).map(bytes).sum();
        let stored = count.transfers.iter().filter(|t| t.is_store).map(bytes).fold(0.0, f64::max);
        let needs = Needs {
            total: stored.max(footprint.total as f64),
            accumulators: footprint.accumulators as f64,
            stage: looped.min(footprint.inputs as f64 + footprint.weights as f64),
        };
        let of_warps = pinned.warps.map_or(0.0, |warps| needs.warps() / f64::from(warps));
        let load = self.load(&needs, pinned.stages.unwrap_or(1)).max(of_warps);
        if load <= 1.0 { Ok(needs) } else { Err(TooLarge(load)) }
    }

    /// The occupancy: the blocks that fit at once, though never none.
    pub fn resident(&self, needs: &Needs, stages: u8) -> f64 {
        self.load(needs, stages).recip().floor().clamp(1.0, self.most_resident)
    }

    /// The fastest way through a queue of blocks. More stages hide more latency, and leave room for fewer blocks.
    pub fn pipeline(&self, needs: &Needs, block: &Block, queue: f64, pinned: Option<u8>) -> Pipeline {
        let with = |stages: u8| {
            let resident = self.resident(needs, stages).min(queue);
            let time = block.waves(stages, resident, queue);
            Pipeline { time, bytes: needs.with(stages) * resident, stages, resident }
        };
        if let Some(stages) = pinned {
            return with(stages);
        }
        let useful = |&stages: &u8| f64::from(stages) <= block.steps && self.load(needs, stages) <= 1.0;
        let deeper = (2..=MOST_STAGES).take_while(useful).map(with);
        deeper.fold(with(1), |best, next| if next.time < best.time { next } else { best })
    }

    /// The share that one block takes of whichever is scarcest: all memory, registers, or shared memory.
    fn load(&self, needs: &Needs, stages: u8) -> f64 {
        let registers = needs.accumulators / (self.register_bytes * ACCUMULATOR_SHARE);
        let shared = needs.stage * f64::from(stages) / self.shared_bytes();
        (needs.with(stages) / self.onchip_bytes).max(registers).max(shared)
    }
}

impl Needs {
    /// The warps whose registers its accumulators would fill.
    pub fn warps(&self) -> f64 {
        self.accumulators / (WARP_REGISTER_BYTES * ACCUMULATOR_SHARE)
    }

    fn with(&self, stages: u8) -> f64 {
        self.total + self.stage * f64::from(stages - 1)
    }
}

impl Block {
    /// The time for a queue of blocks, `resident` at a time. One block's stalls hide behind the others' work.
    fn waves(&self, stages: u8, resident: f64, queue: f64) -> Seconds {
        let (alone, busy) = (self.alone(stages), self.compute.max(self.load + self.store));
        // The last block of a wave still has its store to do, and the first had to wait for its first tile.
        let ramp = self.load / self.steps + self.store;
        let wave = |blocks: f64| alone.max(busy * blocks);
        // Blocks start as others end, so waves even out. Full waves and a short last one would punish room for more.
        let rounds = (queue / resident).ceil();
        let fewest = (queue / rounds).floor();
        let fuller = queue - fewest * rounds;
        let waves = wave(fewest + 1.0) * fuller + wave(fewest) * (rounds - fuller);
        // The very first wait for memory is part of the launch.
        (waves.max(alone * self.longest) - self.latency).max((self.compute * queue + ramp).max(busy * queue))
    }

    /// From a block's start to its end, on an empty SM.
    fn alone(&self, stages: u8) -> Seconds {
        let (first, compute) = (self.latency + self.load / self.steps, self.compute.max(self.chain));
        if stages == 1 {
            return first * self.steps + compute + self.store;
        }
        // While one stage is in use, the others are in flight.
        let waiting = first * ((self.steps - 1.0) / f64::from(stages - 1));
        first + compute.max(self.load).max(waiting) + self.store
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_for_more_blocks_never_slows_a_queue() {
        let [compute, chain, load, store] = [1.0, 0.0, 0.5, 0.25].map(Seconds);
        for latency in [0.0, 1.0, 2.0, 5.0].map(Seconds) {
            let block = Block { compute, chain, load, store, latency, steps: 1.0, longest: 1.0 };
            for queue in 1..40 {
                let times = (1..=queue).map(|resident| block.waves(1, resident.into(), queue.into()));
                assert!(times.is_sorted_by(|fewer, more| more <= fewer), "{queue} blocks, {latency:?}");
            }
        }
    }
}
