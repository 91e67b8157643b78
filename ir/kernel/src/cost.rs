//! What a launch costs, split into the terms that explain it.

use derive_more::{Add, AddAssign};

use crate::units::{Bytes, Joules, Seconds};

/// The estimate for one launch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// From the end of the launch before to the end of this one.
    pub latency: Seconds,
    /// The roofline bound for this schedule at datasheet rates. Never above `latency`.
    pub floor: Seconds,
    /// What limits the latency.
    pub bound: Bound,
    /// How long each resource is busy.
    pub time: TimeTerms,
    /// Where the energy goes.
    pub energy: EnergyTerms,
    /// Off-chip traffic, with the chip's padding and without what a cache serves.
    pub dram_bytes: Bytes,
    /// The most that one SM or core holds at once, pipeline buffers included.
    pub onchip_bytes: u64,
    /// Whether it is a collective that leaves its node. Measurements within a node say nothing of those.
    pub uses_network: bool,
}

/// The resource that limits a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Bound {
    /// The matrix or vector units.
    Compute,
    /// Bandwidth, on chip or off.
    Memory,
    /// The fixed cost of starting it.
    #[default]
    Launch,
    /// The power limit.
    Power,
    /// The links to other devices.
    Link,
    /// The host, which runs what the chip cannot.
    Host,
}

/// Busy time by resource. Resources overlap, so the terms need not add up to the latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Add, AddAssign)]
#[non_exhaustive]
pub struct TimeTerms {
    /// Starting the launch and filling its pipeline.
    pub launch: Seconds,
    /// The matrix units.
    pub matrix: Seconds,
    /// The vector and special-function units.
    pub vector: Seconds,
    /// Moving data between levels on the chip.
    pub onchip: Seconds,
    /// Moving data on and off the chip.
    pub offchip: Seconds,
    /// Moving data between devices.
    pub link: Seconds,
    /// The host.
    pub host: Seconds,
    /// Time added to stay within the power limit.
    pub throttle: Seconds,
}

/// Energy by cause. The terms add up to the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Add, AddAssign)]
#[non_exhaustive]
pub struct EnergyTerms {
    /// Static power over the latency.
    pub idle: Joules,
    /// Matrix and vector arithmetic.
    pub arithmetic: Joules,
    /// Registers, buffers and caches.
    pub onchip: Joules,
    /// Off-chip memory.
    pub offchip: Joules,
    /// The links to other devices.
    pub link: Joules,
}

impl Cost {
    /// That of this launch and another after it.
    #[doc(hidden)]
    pub fn then(&self, next: &Self) -> Self {
        Self {
            latency: self.latency + next.latency,
            floor: self.floor + next.floor,
            bound: if self.latency < next.latency { next.bound } else { self.bound },
            time: self.time + next.time,
            energy: self.energy + next.energy,
            dram_bytes: self.dram_bytes + next.dram_bytes,
            onchip_bytes: self.onchip_bytes.max(next.onchip_bytes),
            uses_network: self.uses_network || next.uses_network,
        }
    }
}

impl EnergyTerms {
    /// The sum of the terms.
    pub fn total(&self) -> Joules {
        self.idle + self.arithmetic + self.onchip + self.offchip + self.link
    }
}
