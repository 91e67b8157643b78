//! The three ways to lay one tile of a product onto the array of PEs.
//!
//! | Mapping | Across the rows | Across the columns | Stays in a PE |
//! |---|---|---|---|
//! | weight-stationary | depth | output channels | weights |
//! | output-stationary | pixels | output channels | sums |
//! | row-stationary | filter rows, then input channels | image rows | a row of each filter, as the image slides by |
//!
//! PEs left over take other members of the batch, which is what a depthwise convolution has plenty of.

use fusewright_kernel::{Axis, Body, Count, Product};

use super::levels::{Accesses, Levels, Operand};
use crate::file::{Fields, range};
use crate::platform::{operand_type, pieces, width};
use crate::product::{Shape, image};

/// The width of a partial sum.
const SUM_BYTES: f64 = 4.0;

#[derive(Clone, Debug)]
pub(super) struct Array {
    /// The fixed cost of starting a tile.
    pub step_cycles: f64,
    rows: f64,
    columns: f64,
    mappings: Vec<Mapping>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Mapping {
    #[strum(to_string = "weight-stationary")]
    Weight,
    #[strum(to_string = "output-stationary")]
    Output,
    #[strum(to_string = "row-stationary")]
    Row,
}

/// One tile of a product, with the filter as its right operand.
pub(super) struct Tile {
    shape: Shape,
    filter_rows: f64,
    /// The outputs in one row of the image, or 1 if this is no convolution.
    image_width: f64,
    /// The elements of the left operand, counting once those that several taps read.
    inputs: f64,
}

/// How a row-stationary mapping shares out its copies of a set of filter rows by image rows.
struct Copies {
    channels: f64,
    filters: f64,
    groups: f64,
}

impl Tile {
    pub fn of(body: &Body, product: &Product, count: &Count) -> Self {
        let shape = Shape::of(product, count);
        let shape = if product.is_weight == [true, false] { shape.transposed() } else { shape };
        let length = |axis: Axis| count.extents[axis.index()].max(1) as f64;
        let unrolled = shape.batch * shape.rows * shape.depth;
        let mut taps = product.axes.taps.iter();
        let Some(first_tap) = taps.next() else {
            return Self { shape, filter_rows: 1.0, image_width: 1.0, inputs: unrolled };
        };
        let loaded = image(body, product, count).map_or(0.0, |image| image.elements.tile as f64);
        let widest = product.axes.rows.iter().last().filter(|_| taps.next().is_some());
        Self {
            shape,
            filter_rows: length(first_tap),
            image_width: widest.map_or(1.0, length).min(shape.rows),
            inputs: loaded.max(unrolled / shape.taps).min(unrolled),
        }
    }

    fn image_rows(&self) -> f64 {
        self.shape.rows / self.image_width
    }

    fn filter_width(&self) -> f64 {
        self.shape.taps / self.filter_rows
    }
}

impl Array {
    pub fn read(fields: &mut Fields) -> Self {
        let names = [Mapping::Weight, Mapping::Output, Mapping::Row].map(|mapping| (mapping.to_string(), mapping));
        Self {
            rows: fields.whole("array.rows", range::COUNT),
            columns: fields.whole("array.columns", range::COUNT),
            mappings: fields.choices("array.dataflows", &names),
            step_cycles: fields.number("array.step_cycles", range::CYCLES),
        }
    }

    pub fn pes(&self) -> f64 {
        self.rows * self.columns
    }

    /// Those that the chip can use. There is at least one.
    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    /// The cycles of one tile, if each PE does one multiply-accumulate a cycle.
    pub fn cycles(&self, mapping: Mapping, tile: &Tile) -> f64 {
        let Shape { batch, rows, columns, depth, .. } = tile.shape;
        match mapping {
            Mapping::Weight => {
                // A row of PEs shares an input and a column shares a sum, so groups fit only along the diagonal.
                let groups = fits(depth, self.rows).min(fits(columns, self.columns));
                pieces(batch, groups) * pieces(depth, self.rows) * pieces(columns, self.columns) * rows
            }
            Mapping::Output => {
                let groups = fits(rows, self.rows) * fits(columns, self.columns);
                pieces(batch, groups) * pieces(rows, self.rows) * pieces(columns, self.columns) * depth
            }
            Mapping::Row => {
                let copies = self.copies(tile);
                let sets = pieces(tile.filter_rows, self.rows) * pieces(tile.image_rows(), self.columns);
                let turns = pieces(tile.shape.channels(), copies.channels) * pieces(columns, copies.filters);
                sets * turns * pieces(batch, copies.groups) * tile.filter_width() * tile.image_width
            }
        }
    }

    /// Adds what a product reads and writes at each level.
    ///
    /// An operand comes from its buffer once for each pass that needs it. A PE with room for `n` by `n` of what
    /// stays in it makes the array in effect `n` times larger each way, and the passes fewer.
    pub fn add_accesses(&self, mapping: Mapping, tile: &Tile, product: &Product, levels: &Levels, to: &mut Accesses) {
        let (Shape { batch, rows, columns, depth, .. }, width) = (tile.shape, width(operand_type(product)));
        let side = |operand, width| levels.pe_words(operand, width).sqrt().floor();
        let unrolled = batch * rows * depth;
        // The passes of weights and of sums, the inputs read, and each operand's uses inside a PE for one product.
        let (weight_passes, sum_passes, inputs, uses) = match mapping {
            Mapping::Weight => {
                let n = side(Operand::Weights, width);
                (1.0, pieces(depth, self.rows * n), unrolled * pieces(columns, self.columns * n), [0.0, 1.0, 2.0])
            }
            Mapping::Output => {
                let n = side(Operand::Outputs, SUM_BYTES);
                (pieces(rows, self.rows * n), 1.0, unrolled * pieces(columns, self.columns * n), [1.0, 1.0, 0.0])
            }
            Mapping::Row => {
                let (n, copies) = (side(Operand::Weights, width * tile.filter_width()), self.copies(tile));
                let sums = pieces(tile.filter_rows, self.rows) * pieces(tile.shape.channels(), copies.channels * n);
                let inputs = tile.inputs * pieces(columns, copies.filters * n);
                (pieces(tile.image_rows(), self.columns), sums, inputs, [1.0, 1.0, 2.0])
            }
        };
        let (macs, visits) = (product.macs.total as f64, product.macs.visits as f64);
        let filters = if product.is_weight.contains(&true) { Operand::Weights } else { Operand::Inputs };
        to.buffers[filters as usize] += visits * batch * depth * columns * weight_passes * width;
        to.buffers[Operand::Inputs as usize] += visits * inputs * width;
        to.buffers[Operand::Outputs as usize] += visits * batch * rows * columns * sum_passes * 2.0 * SUM_BYTES;
        for ((bytes, uses), width) in to.in_pes.iter_mut().zip(uses).zip([width, width, SUM_BYTES]) {
            *bytes += macs * uses * width;
        }
    }

    fn copies(&self, tile: &Tile) -> Copies {
        let stacked = fits(tile.filter_rows, self.rows);
        let sets = stacked * fits(tile.image_rows(), self.columns);
        // Only stacked sets can add their sums together.
        let channels = stacked.min(tile.shape.channels());
        let filters = fits(channels, sets).min(tile.shape.columns);
        Copies { channels, filters, groups: fits(channels * filters, sets) }
    }
}

/// How many of `size` fit side by side in `room`, counting one that has to be cut up.
fn fits(size: f64, room: f64) -> f64 {
    (room / size).floor().max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utilisation(mapping: Mapping, shape: Shape) -> f64 {
        let array = Array { step_cycles: 0.0, rows: 12.0, columns: 14.0, mappings: Vec::new() };
        let tile = Tile { shape, filter_rows: 3.0, image_width: 14.0, inputs: 0.0 };
        shape.batch * shape.rows * shape.columns * shape.depth / (array.pes() * array.cycles(mapping, &tile))
    }

    #[test]
    fn a_dense_convolution_of_the_right_size_fills_the_array_under_every_mapping() {
        let shape = Shape { batch: 1.0, rows: 42.0 * 14.0, columns: 28.0, depth: 9.0 * 8.0, taps: 9.0 };
        assert_eq!(
            [Mapping::Weight, Mapping::Output, Mapping::Row].map(|mapping| utilisation(mapping, shape)),
            [1.0; 3]
        );
    }

    #[test]
    fn a_depthwise_convolution_starves_stationary_weights_alone() {
        let shape = Shape { batch: 28.0, rows: 42.0 * 14.0, columns: 1.0, depth: 9.0, taps: 9.0 };
        assert_eq!(utilisation(Mapping::Weight, shape), 9.0 / (12.0 * 14.0));
        assert_eq!([Mapping::Output, Mapping::Row].map(|mapping| utilisation(mapping, shape)), [1.0; 2]);
    }
}
