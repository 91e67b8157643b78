//! How a tensor lies in memory. A layout changes addresses alone.

use std::fmt;

use fusewright_graph::Dims;
use itertools::Itertools;

/// An axis order, with optional tiling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The tensor's axes, outermost first.
    pub order: Dims,
    /// The blocks in which the two minor axes are stored, each padded to full size.
    pub tile: Option<[usize; 2]>,
}

impl Layout {
    /// The order as written, untiled.
    pub fn row_major(rank: usize) -> Self {
        Self { order: (0..rank).collect(), tile: None }
    }

    /// Whether the axes are in their written order.
    pub fn is_as_written(&self) -> bool {
        self.order.is_sorted()
    }

    /// The distance in elements between neighbours along each axis, were there no tiling.
    pub(crate) fn strides(&self, shape: &[usize]) -> Dims {
        let mut strides = Dims::from_elem(0, shape.len());
        self.order.iter().rev().fold(1, |stride, &axis| {
            strides[axis] = stride;
            stride * shape[axis]
        });
        strides
    }

    /// The same with the padding of [rows](Self::padded_row), as generated code addresses a tensor.
    pub(crate) fn pitches(&self, shape: &[usize]) -> Dims {
        let Some([width, pitch]) = self.padded_row(shape) else { return self.strides(shape) };
        self.strides(shape)
            .into_iter()
            .map(|stride| if stride < width { stride } else { stride / width * pitch })
            .collect()
    }

    /// The elements of a row along the minor axis, and those from one row's start to the next, if these differ.
    /// Tiles of one row pad it so, and leave the order of the elements as it is.
    pub fn padded_row(&self, shape: &[usize]) -> Option<[usize; 2]> {
        let [1, columns] = self.tile? else { return None };
        let width = self.order.iter().rev().map(|&axis| shape[axis]).find(|&extent| extent > 1)?;
        (!width.is_multiple_of(columns)).then(|| [width, width.next_multiple_of(columns)])
    }

    /// The number of elements that a tensor has room for, padding included.
    pub fn cells(&self, shape: &[usize]) -> usize {
        let padded = shape.iter().zip(self.blocks(shape)).map(|(extent, block)| extent.next_multiple_of(block));
        padded.fold(1, usize::saturating_mul)
    }

    /// The extent of a block along each axis. Axes of extent 1 are no reason to pad, and one axis alone fills blocks.
    fn blocks(&self, shape: &[usize]) -> Dims {
        let mut blocks = Dims::from_elem(1, shape.len());
        let mut minor_first = self.order.iter().rev().filter(|&&axis| shape[axis] > 1);
        if let (Some([rows, columns]), Some(&minor)) = (self.tile, minor_first.next()) {
            blocks[minor] = columns;
            blocks[*minor_first.next().unwrap_or(&minor)] *= rows;
        }
        blocks
    }

    /// The cell of each element in row-major order, were there no tiling.
    pub(crate) fn addresses(&self, shape: &[usize]) -> Vec<usize> {
        shape.iter().zip(self.strides(shape)).fold(vec![0], |outer, (&extent, stride)| {
            outer.iter().cartesian_product(0..extent).map(|(base, i)| base + i * stride).collect()
        })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.order.iter().format(","))?;
        self.tile.map_or(Ok(()), |[rows, columns]| write!(f, " in {rows}x{columns}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_permutes_addresses() {
        let layout = Layout { order: Dims::from_slice(&[1, 0]), tile: None };
        assert_eq!(layout.addresses(&[2, 3]), [0, 2, 4, 1, 3, 5]);
    }

    #[test]
    fn tiles_are_padded() {
        let layout = Layout { tile: Some([2, 2]), ..Layout::row_major(2) };
        assert_eq!([[3, 3], [1, 5], [1, 1]].map(|shape| layout.cells(&shape)), [16, 8, 1]);
    }
}
