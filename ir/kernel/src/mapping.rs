//! A launch's configuration: what a target chooses beside the plan.

use std::fmt;

use itertools::Itertools;

use crate::{Axis, AxisSet};

/// How a launch is put on the chip. It prints in a few words, such as `3 stages, 2 blocks per SM`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Mapping {
    /// The plan says all.
    #[default]
    Plain,
    /// As a grid of blocks on a GPU.
    Grid(GridMapping),
    /// On cores that are fed by DMA, with any products on their arrays.
    Array(ArrayMapping),
    /// As tasks that a CPU's threads share.
    Threads(ThreadMapping),
    /// On the host, since the chip lacks one of its ops.
    Host,
    /// The choices of a target from outside, in its own words. They are only ever printed.
    Other(String),
}

/// The configuration of a launch on a GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GridMapping {
    /// The warps of one block.
    pub warps: u8,
    /// The tiles of one operand that a loop has in flight or in use.
    pub stages: u8,
    /// The blocks that one SM holds at once.
    pub resident_blocks: u32,
    /// The parts of the fold in the first launch of a [split](crate::Body::split), and otherwise 1.
    pub split: usize,
    /// The size of the grid.
    pub blocks: u64,
    /// The order in which blocks start.
    pub order: BlockOrder,
    /// Whether the grid has only the blocks that run at once, which take all the tiles in turn, and move them by
    /// [descriptors](crate::Descriptor).
    pub is_persistent: bool,
    /// A bound on the registers of one thread, where the code is known.
    pub registers: Option<u32>,
    /// A bound on the shared memory of one block, where the code is known.
    pub shared_bytes: Option<u64>,
}

/// Which tile each block of a grid takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlockOrder {
    /// That of the plan's loops.
    #[default]
    RowMajor,
    /// A few rows of tiles at a time, column by column, so that blocks that run together share operands in the cache.
    Grouped {
        /// The axes of the rows.
        rows: AxisSet,
        /// Those of the columns.
        columns: AxisSet,
        /// The rows of tiles in a group.
        height: usize,
    },
    /// Backwards along an axis, whose last tiles a mask leaves the most work.
    LongestFirst(Axis),
}

/// A [`BlockOrder`] as a pin and a report name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are those of `BlockOrder`")]
pub enum OrderKind {
    RowMajor,
    Grouped,
    LongestFirst,
}

/// The configuration of a launch on a systolic or a dataflow chip.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ArrayMapping {
    /// Those of the target's [dataflows](crate::Target::dataflows) that its products use, each once.
    pub dataflows: Vec<String>,
    /// The share of the processing elements that do useful work, if the target knows it.
    pub busy_share: Option<f64>,
    /// Whether the next tile loads while one is in use. A launch of one tile has no such choice.
    pub double_buffered: Option<bool>,
}

/// The configuration of a launch on a CPU.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ThreadMapping {
    /// The rows and the vectors of each product's register tile.
    pub registers: Vec<[usize; 2]>,
    /// The tasks of the nest that has most.
    pub tasks: u64,
    /// The parts of the fold in the first launch of a [split](crate::Body::split), and otherwise 1.
    pub split: usize,
}

impl ThreadMapping {
    /// That of a launch which is no part of a split.
    pub fn new(registers: Vec<[usize; 2]>, tasks: u64) -> Self {
        Self { registers, tasks, split: 1 }
    }
}

impl BlockOrder {
    /// Its kind, without its axes.
    pub fn kind(self) -> OrderKind {
        match self {
            Self::RowMajor => OrderKind::RowMajor,
            Self::Grouped { .. } => OrderKind::Grouped,
            Self::LongestFirst(_) => OrderKind::LongestFirst,
        }
    }
}

impl OrderKind {
    /// Its spelling, such as `row-major`.
    pub fn name(self) -> &'static str {
        match self {
            Self::RowMajor => "row-major",
            Self::Grouped => "grouped",
            Self::LongestFirst => "longest-first",
        }
    }

    /// The kind that is spelt so.
    pub fn named(name: &str) -> Option<Self> {
        [Self::RowMajor, Self::Grouped, Self::LongestFirst].into_iter().find(|kind| kind.name() == name)
    }
}

impl Mapping {
    /// The dataflows that the launch uses.
    pub fn dataflows(&self) -> &[String] {
        if let Self::Array(array) = self { &array.dataflows } else { &[] }
    }

    /// The configuration, if the launch is a GPU's.
    pub fn grid(&self) -> Option<&GridMapping> {
        if let Self::Grid(grid) = self { Some(grid) } else { None }
    }

    /// The stages of a GPU's pipeline. Any other mapping has 1.
    pub fn stages(&self) -> u8 {
        self.grid().map_or(1, |grid| grid.stages)
    }
}

impl Default for GridMapping {
    fn default() -> Self {
        let (order, is_persistent, registers, shared_bytes) = Default::default();
        Self {
            warps: 4,
            stages: 1,
            resident_blocks: 1,
            split: 1,
            blocks: 1,
            order,
            is_persistent,
            registers,
            shared_bytes,
        }
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain => Ok(()),
            Self::Threads(ThreadMapping { registers, tasks, split }) => {
                let tiles = registers.iter().dedup().map(|[rows, vectors]| format!("{rows}x{vectors}")).join(" and ");
                if !tiles.is_empty() {
                    write!(f, "{tiles} registers, ")?;
                }
                write!(f, "{tasks} task{}", if *tasks > 1 { "s" } else { "" })?;
                if *split > 1 { write!(f, ", fold split in {split}") } else { Ok(()) }
            }
            &Self::Grid(GridMapping { warps, stages, resident_blocks, split, is_persistent, registers, .. }) => {
                // A library's warps are not priced.
                if registers.is_some() {
                    write!(f, "{warps} warp{}, ", if warps > 1 { "s" } else { "" })?;
                }
                if stages > 1 {
                    write!(f, "{stages} stages, ")?;
                }
                let kind = if is_persistent { " persistent" } else { "" };
                write!(f, "{resident_blocks}{kind} block{} per SM", if resident_blocks > 1 { "s" } else { "" })?;
                if split > 1 { write!(f, ", fold split in {split}") } else { Ok(()) }
            }
            Self::Array(ArrayMapping { dataflows, busy_share, double_buffered }) => {
                let busy = busy_share.map(|share| format!("{:.0}% of PEs", 100.0 * share));
                let buffering = double_buffered.map(|it| if it { "double-buffered" } else { "single-buffered" });
                let words = dataflows.iter().map(String::as_str).chain(busy.as_deref()).chain(buffering);
                write!(f, "{}", words.format(", "))
            }
            Self::Host => f.write_str("on the host"),
            Self::Other(words) => f.write_str(words),
        }
    }
}
