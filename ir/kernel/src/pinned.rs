//! The parts of a launch's schedule that a caller may fix. A target searches the rest.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::{AxisSet, Body, OrderKind, Plan};

/// What a search must keep. With anything pinned, a target splits the body only as `split` says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pinned {
    /// The tile sizes. They are ignored unless they [suit](Tile::suits) the body.
    pub tile: Option<Tile>,
    /// One of the target's [dataflows](crate::Target::dataflows). Every product then runs on the matrix units.
    pub dataflow: Option<String>,
    /// The warps of a GPU's block.
    pub warps: Option<u8>,
    /// The stages of a GPU's pipeline.
    pub stages: Option<u8>,
    /// The parts into which a GPU splits the longest fold, or 1 for none.
    pub split: Option<usize>,
    /// Whether a GPU's grid is [persistent](crate::GridMapping::is_persistent), where it can be.
    pub persistent: Option<bool>,
    /// The order in which the blocks of emitted code start.
    pub order: Option<OrderKind>,
}

/// The tile sizes of a body's parallel axes, and of those that are only folded. It reads and prints as `128x256/64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// A lone 1 if the body has no such axis.
    parallel: Vec<usize>,
    folded: Vec<usize>,
}

impl Pinned {
    /// Whether everything is left to the search.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Tile {
    /// The tile of a plan.
    pub fn of(plan: &Plan, body: &Body) -> Self {
        let [mut parallel, folded] = axes(body).map(|axes| axes.iter().map(|axis| plan.tile(axis)).collect_vec());
        // A block that takes one part of a split has the tile that it would have without the split.
        if body.part_axes().iter().all(|axis| plan.tile(axis) == 1) {
            parallel.truncate(parallel.len() - body.part_axes().len());
        }
        Self { parallel: if parallel.is_empty() { vec![1] } else { parallel }, folded }
    }

    /// Whether it has a size for each of the body's axes, and no more.
    pub fn suits(&self, body: &Body) -> bool {
        self.sizes(body).is_some()
    }

    /// Whether it has a size for each axis that numbers the parts of a split.
    #[doc(hidden)]
    pub fn sizes_the_parts(&self, body: &Body) -> bool {
        !body.part_axes().is_empty() && self.parallel.len() >= body.parallel_axes().len()
    }

    /// A plan's [tiles](Plan::tiles), if it suits the body. A size beyond an axis's extent means the whole axis.
    pub fn sizes(&self, body: &Body) -> Option<SmallVec<[usize; 12]>> {
        let mut tiles = Plan::whole(body).tiles;
        for (axes, sizes) in axes(body).into_iter().zip([&self.parallel, &self.folded]) {
            // A body has no axis for a dimension of extent 1, so a surplus size of 1 is no mistake.
            let mut sizes = sizes.clone();
            if ((axes - body.part_axes()).len()..axes.len()).contains(&sizes.len()) {
                sizes.resize(axes.len(), 1);
            }
            while sizes.len() > axes.iter().count() {
                sizes.remove(sizes.iter().position(|&size| size == 1)?);
            }
            for pair in axes.iter().zip_longest(sizes) {
                let (axis, size) = pair.both()?;
                if !body.is_derived(axis) {
                    tiles[axis.index()] = size.min(body.extent(axis));
                }
            }
        }
        Some(tiles)
    }
}

fn axes(body: &Body) -> [AxisSet; 2] {
    [body.parallel_axes(), body.folded_axes() - body.parallel_axes()]
}

impl FromStr for Tile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sizes = |list: &str| -> Option<Vec<usize>> {
            list.split(['x', 'X']).map(|size| size.trim().parse().ok().filter(|&size| size > 0)).collect()
        };
        let parts = match text.split_once('/') {
            Some((parallel, folded)) => sizes(parallel).zip(sizes(folded)),
            None => sizes(text).zip(Some(Vec::new())),
        };
        let (parallel, folded) = parts.ok_or("a tile is written as in `128x256/64`, with sizes of at least 1")?;
        Ok(Self { parallel, folded })
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.parallel.iter().format("x"))?;
        if self.folded.is_empty() { Ok(()) } else { write!(f, "/{}", self.folded.iter().format("x")) }
    }
}
