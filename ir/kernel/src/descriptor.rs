//! Tensor descriptors, by which a GPU copies a tile of a matrix with no address or mask for each element.
//!
//! A GPU's model prices them and the emitter prints them, so both take them from here.

use fusewright_graph::DType;
use itertools::Itertools;

use crate::body::{Access, Node, Store, Term, Write};
use crate::{Axis, Blocks};

/// A matrix's start, its rows and a tile's rows are multiples of this.
const ALIGNMENT_BITS: i64 = 128;

/// The longest side of a tile.
const LONGEST_SIDE: usize = 256;

/// Positions in a matrix have 32 bits.
const LONGEST_AXIS: usize = 1 << 30;

/// A row-major matrix in a buffer, and the shape of its tiles. Outside it a load gives zeros, and a store does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Descriptor {
    /// The buffer's position in the body.
    pub buffer: usize,
    /// The elements before the matrix.
    pub offset: i64,
    /// Those from one row to the next.
    pub stride: i64,
    /// The axes of its rows and its columns.
    pub axes: [Axis; 2],
    /// Their extents.
    pub shape: [usize; 2],
    /// The sides of a tile.
    pub tile: [usize; 2],
}

impl Blocks<'_> {
    /// Those of the left and the right operand, if the body's only fold is a product of two matrices as they lie in
    /// memory, and every result has that product's shape.
    pub fn operand_descriptors(&self) -> Option<[Descriptor; 2]> {
        let body = self.body();
        let (value, fold) = body.folds().exactly_one().ok()?;
        let Term::Product { operands, .. } = fold.term else { return None };
        let [left, right] = operands.map(|operand| match body.node(operand) {
            Node::Load(access) => self.descriptor(access),
            _ => None,
        });
        let axes = body.facts(value).axes;
        let is_plain = axes.len() == 2 && !axes.meets(fold.axes) && body.stores.iter().all(|it| it.axes == axes);
        Some([left?, right?]).filter(|_| is_plain && self.matrix_type(value).is_some())
    }

    /// That of each store in turn, where it has one.
    pub fn store_descriptors(&self) -> impl Iterator<Item = Option<Descriptor>> {
        let is_whole = |store: &Store| store.write == Write::Plain && store.access.offset.axes() == store.axes;
        self.body().stores.iter().map(move |store| self.descriptor(&store.access).filter(|_| is_whole(store)))
    }

    fn descriptor(&self, access: &Access) -> Option<Descriptor> {
        let (body, buffer) = (self.body(), access.buffer);
        let (address, bits) = (body.address(access)?, i64::from(body.buffers()[buffer].ty.dtype.bits()));
        let terms: [_; 2] = address.terms().try_into().ok()?;
        let [(columns, step), (rows, stride)] = if terms[0].1 == 1 { terms } else { [terms[1], terms[0]] };
        let axes = [rows, columns];
        let [height, width] = axes.map(|axis| {
            let size = self.dimensions().iter().find(|it| it.axes == axis.into())?.size;
            let is_tile = size == self.tile(axis) || self.tile(axis) >= body.extent(axis);
            (is_tile && size <= LONGEST_SIDE && body.extent(axis) < LONGEST_AXIS).then_some(size)
        });
        let (shape, tile, offset) = (axes.map(|axis| body.extent(axis)), [height?, width?], address.constant);
        let width = body.overhang(access).map_or(shape[1], |(_, pitch)| pitch);
        let is_aligned =
            [offset, stride, width as i64, tile[1] as i64].iter().all(|it| it * bits % ALIGNMENT_BITS == 0);
        let is_matrix = access.lookups.is_empty() && step == 1 && stride >= shape[1] as i64;
        (is_matrix && is_aligned && (8..=32).contains(&bits) && body.buffers()[buffer].ty.dtype != DType::Bool)
            .then_some(Descriptor { buffer, offset, stride, axes, shape, tile })
    }
}
