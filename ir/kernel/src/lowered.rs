//! A launch's nodes and loops, for a back end to read. Nothing here can change a body.

use std::ops::RangeInclusive;

pub use crate::affine::Affine;
pub use crate::body::{Access, Binding, Exponent, Facts, Fold, Lookup, Node, Store, Term, Value, Write};
pub use crate::count::Unpacked;
use crate::nest::Loops;
pub use crate::nest::{Nest, Placed, Scope, Step, Tile};
use crate::{Body, Layout, Plan};

/// A body, with the nest that a plan makes of it.
#[derive(Debug)]
pub struct Lowered<'a> {
    body: &'a Body,
    nest: Nest,
}

impl<'a> Lowered<'a> {
    /// The same nest that the count and the executor read.
    pub fn new(body: &'a Body, plan: &Plan) -> Self {
        Self { body, nest: Nest::lower(body, &Loops::of(body, plan)) }
    }

    /// The loops and their steps.
    pub fn nest(&self) -> &Nest {
        &self.nest
    }

    /// What one of the nest's tiles holds.
    pub fn node(&self, tile: usize) -> &'a Node {
        self.body.node(self.nest.tiles[tile].value)
    }

    /// The type and axes of one of the nest's tiles.
    pub fn facts(&self, tile: usize) -> &'a Facts {
        self.body.facts(self.nest.tiles[tile].value)
    }

    /// The body's roots, in the order of [`Nest::writes`].
    pub fn stores(&self) -> &'a [Store] {
        &self.body.stores
    }

    /// The least and the greatest value of an index.
    pub fn range(&self, index: &Affine) -> RangeInclusive<i64> {
        index.range(&self.body.axes)
    }

    /// The static part of an access as a position in its buffer's axis order, unless that takes a division.
    pub fn address(&self, access: &Access) -> Option<Affine> {
        self.body.address(access)
    }

    /// For each axis of a buffer, its extent, its row-major stride, and its stride as it lies.
    pub fn strides(&self, buffer: usize) -> Vec<[usize; 3]> {
        let (shape, layout) = (&self.body.buffers[buffer].ty.shape, &self.body.buffers[buffer].layout);
        let (written, stored) = (Layout::row_major(shape.len()).strides(shape), layout.pitches(shape));
        (0..shape.len()).map(|axis| [shape[axis], written[axis], stored[axis]]).collect()
    }
}
