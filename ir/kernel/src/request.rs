//! What a caller wants of a schedule.

use crate::units::Seconds;
use crate::{Cost, Pinned};

/// What a schedule is wanted for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Under `Strict`, every product of `f32` is costed at full precision.
    pub numerics: Numerics,
    /// What the [score](Self::score) is made of. By default it is the latency.
    pub weights: Weights,
    /// What the search may not choose.
    pub pinned: Pinned,
    /// The kind of code that the schedule must suit.
    pub codegen: Codegen,
}

/// The kind of code that carries out a schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Codegen {
    /// Whatever the chip's own libraries could do.
    #[default]
    Library,
    /// GPU programs on [`Blocks`](crate::Blocks), as Triton writes them. Any other chip refuses.
    Blocks,
    /// C with vector types and threads, for a CPU. Any other chip refuses.
    C,
}

/// What latency and energy count for. Energy is priced in time, so that scores keep one scale under every objective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights {
    /// The factor on the latency.
    pub latency: f64,
    /// The time that is worth one joule.
    pub seconds_per_joule: f64,
}

/// How closely the optimised program follows the written one's roundings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Numerics {
    /// May move roundings, widen, and merge weights at load, within the contract of `docs/numerics.md`.
    #[default]
    Relaxed,
    /// Keeps every rounding.
    Strict,
}

impl Codegen {
    /// The word under which a chip file keeps the figures and the evidence for this code.
    pub fn table(self) -> &'static str {
        match self {
            Self::Library => "library",
            Self::Blocks => "triton",
            Self::C => "c",
        }
    }
}

impl Request {
    /// The same request with these pins.
    #[doc(hidden)]
    pub fn pinning(&self, pinned: &Pinned) -> Self {
        Self { pinned: pinned.clone(), ..self.clone() }
    }

    /// What a search minimises. Scores of launches add up.
    pub fn score(&self, cost: &Cost) -> Seconds {
        cost.latency * self.weights.latency + Seconds(cost.energy.total().0 * self.weights.seconds_per_joule)
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self { latency: 1.0, seconds_per_joule: 0.0 }
    }
}
