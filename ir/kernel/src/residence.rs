//! What a chip says about the time between kernels: where tensors can stay, and what an early load hides.

use crate::units::{Joules, Seconds};

/// The bytes that the whole chip has free for tensors that outlast a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    /// For activations.
    pub activations: u64,
    /// For weights.
    pub weights: u64,
    /// For both together, which is less than the sum where they share a memory.
    pub total: u64,
    /// Where the room is.
    pub keeper: Keeper,
}

/// The kind of memory that keeps tensors between kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keeper {
    /// A launch's own tensors pass through it, so they have their place outside the [`Room`].
    Cache,
    /// Those of this many cores, each of which holds an equal share beside the launch's tiles.
    Scratchpads(u64),
}

/// Which weights stay on chip from one run to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Retention {
    /// None, since others use the memory between runs.
    Nothing,
    /// All of them, if there is room.
    #[default]
    AllOrNothing,
    /// As many as there is room for. The rest are loaded in every run.
    AsManyAsFit,
}

/// Some of a body's buffers, by position. Those past the 64th are never members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BufferSet(u64);

/// What a launch gains if its loads begin during the launch before.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prefetch {
    /// What arrives early, and needs room meanwhile.
    pub bytes: u64,
    /// The part of its latency that is hidden.
    pub hidden: Seconds,
    /// The part of its floor that is hidden.
    pub floor: Seconds,
    /// The static energy saved.
    pub energy: Joules,
}

impl Room {
    /// One memory for tensors of both kinds.
    pub fn shared(bytes: u64, keeper: Keeper) -> Self {
        Self { activations: bytes, weights: bytes, total: bytes, keeper }
    }

    /// Whether these bytes fit together.
    #[doc(hidden)]
    pub fn holds(&self, activations: u64, weights: u64) -> bool {
        activations <= self.activations && weights <= self.weights && activations.saturating_add(weights) <= self.total
    }

    /// What these bytes leave.
    #[doc(hidden)]
    pub fn less(self, activations: u64, weights: u64) -> Self {
        Self {
            activations: self.activations.saturating_sub(activations),
            weights: self.weights.saturating_sub(weights),
            total: self.total.saturating_sub(activations).saturating_sub(weights),
            ..self
        }
    }

    /// What is free in both.
    #[doc(hidden)]
    pub fn meet(self, other: Self) -> Self {
        Self {
            activations: self.activations.min(other.activations),
            weights: self.weights.min(other.weights),
            total: self.total.min(other.total),
            keeper: if self.keeper == other.keeper { self.keeper } else { Keeper::default() },
        }
    }
}

impl Default for Keeper {
    fn default() -> Self {
        Self::Scratchpads(1)
    }
}

impl BufferSet {
    /// The set with no buffer.
    pub const EMPTY: Self = Self(0);

    /// This set, and one more buffer.
    pub fn with(self, buffer: usize) -> Self {
        if buffer < u64::BITS as usize { Self(self.0 | 1 << buffer) } else { self }
    }

    /// Whether the buffer is a member.
    pub fn contains(self, buffer: usize) -> bool {
        buffer < u64::BITS as usize && self.0 >> buffer & 1 == 1
    }
}
