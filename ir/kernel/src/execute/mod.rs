//! Runs a launch tile by tile, and counts what it moves.
//!
//! The executor takes the nest's steps and nothing of the count: it derives its own ranges, holds only the buffers
//! that the nest allots, and tallies each element that it loads or stores.

mod machine;
mod memory;
mod tile;

use derive_more::AddAssign;
use fusewright_graph::limits;

use self::machine::Machine;
pub use self::memory::Memory;
use crate::nest::{Loops, Nest};
use crate::{Body, Counter, Plan};

/// What the executor saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign)]
#[non_exhaustive]
pub struct Counted {
    /// Launches.
    pub kernels: u64,
    /// Trips of innermost loops.
    pub tiles: u64,
    /// Bytes loaded and stored.
    pub tile_bytes: u64,
}

/// Why a launch did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ExecuteError {
    /// The caller's mistake.
    #[error("buffer {0} does not have the type and layout that the kernel expects")]
    WrongBuffer(usize),
    /// The plan does not fit where it was said to.
    #[error("the kernel holds {held} bytes on chip, more than the {capacity} allotted")]
    Overflow {
        /// The bytes of the live buffers.
        held: u64,
        /// The bytes allowed.
        capacity: u64,
    },
    /// The plan fits the chip, but not the machine that simulates it.
    #[error(
        "a tile exceeds the limit of {} elements that can be run; shrink the chip or the program",
        limits::INTERPRETED_ELEMENTS
    )]
    TileTooLarge,
}

/// Runs a body under a plan, holding at most `capacity` bytes at once. There is a memory for each of its buffers.
pub fn execute(body: &Body, plan: &Plan, capacity: u64, memories: &mut [Memory]) -> Result<Counted, ExecuteError> {
    for (position, buffer) in body.buffers.iter().enumerate() {
        if !memories.get(position).is_some_and(|memory| memory.holds(&buffer.ty, &buffer.layout)) {
            return Err(ExecuteError::WrongBuffer(position));
        }
    }
    let extents = Counter::new(body).count(plan).extents.clone();
    let size = |axes: crate::AxisSet| axes.iter().fold(1, |size: u64, axis| size.saturating_mul(extents[axis.index()]));
    let folded = body
        .folds()
        .flat_map(|(value, fold)| body.facts(value).operands.iter().map(|&x| body.facts(x).axes | fold.axes));
    if body
        .facts
        .iter()
        .map(|facts| facts.axes)
        .chain(folded)
        .any(|axes| size(axes) > limits::INTERPRETED_ELEMENTS as u64)
    {
        return Err(ExecuteError::TileTooLarge);
    }
    Machine::new(body, plan, &Nest::lower(body, &Loops::of(body, plan)), capacity, memories).run()
}
