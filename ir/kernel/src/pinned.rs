//! The parts of a launch's schedule that a caller may fix. A target searches the rest.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::{AxisSet, Body, Plan};

/// What a search must keep. With anything pinned, a target does not split the body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pinned {
    /// The tile sizes. They are ignored unless they [suit](Tile::suits) the body.
    pub tile: Option<Tile>,
    /// One of the target's [dataflows](crate::Target::dataflows). Every product then runs on the matrix units.
    pub dataflow: Option<String>,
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
        let [parallel, folded] = axes(body).map(|axes| axes.iter().map(|axis| plan.tile(axis)).collect_vec());
        Self { parallel: if parallel.is_empty() { vec![1] } else { parallel }, folded }
    }

    /// Whether it has a size for each of the body's axes, and no more.
    pub fn suits(&self, body: &Body) -> bool {
        self.sizes(body).is_some()
    }

    /// A plan's [tiles](Plan::tiles), if it suits the body. A size beyond an axis's extent means the whole axis.
    pub fn sizes(&self, body: &Body) -> Option<SmallVec<[usize; 12]>> {
        let mut tiles = Plan::whole(body).tiles;
        for (axes, sizes) in axes(body).into_iter().zip([&self.parallel, &self.folded]) {
            // A body has no axis for a dimension of extent 1, so a surplus size of 1 is no mistake.
            let mut sizes = sizes.clone();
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
