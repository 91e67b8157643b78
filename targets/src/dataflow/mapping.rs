//! The three ways to lay one tile of a product onto the array of PEs.
//!
//! | Mapping | Across the rows | Across the columns | Stays in a PE |
//! |---|---|---|---|
//! | weight-stationary | depth | output channels | weights |
//! | output-stationary | pixels | output channels | sums |
//! | row-stationary | filter rows, then input channels | image rows | a row of each filter, as the image slides by |
//!
//! PEs left over take other members of the batch, which is what a depthwise convolution has plenty of.
//!
//! A row-stationary chip may always take the widest [strip](Strip) of output rows, as Eyeriss does.

use fusewright_kernel::{Axis, Body, Count, Product};
use itertools::Itertools;

use super::levels::{Accesses, Levels, Operand};
use crate::file::{Fields, range};
use crate::platform::{padded, pieces, width};
use crate::product::{Shape, image};

const STRIP_WINDOWS: &str = "array.strip_windows";

#[derive(Clone, Debug)]
pub(super) struct Array {
    rows: f64,
    columns: f64,
    mappings: Vec<Mapping>,
    /// The share of its rate that it sustains, however well a tile fills it.
    efficiency: f64,
    /// What it takes to move stationary sums out, after each pass over the depth. A shallow layer pays most.
    drain_cycles: f64,
    /// Each tap takes its input channels in whole blocks of this many.
    channel_block: f64,
    /// The width of a partial sum.
    sum_bytes: f64,
    /// The windows of the image that a PE interleaves, if the chip always takes the widest strip.
    strip_windows: Option<f64>,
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
    /// The rows of the whole output image, if the filter has several.
    image_height: Option<f64>,
    /// The elements of the left operand, counting once those that several taps read.
    inputs: f64,
}

/// How a row-stationary mapping shares out its copies of a set of filter rows by image rows.
struct Copies {
    channels: f64,
    filters: f64,
    groups: f64,
}

/// The widest strip of a layer's output rows. Rows and input channels compete for the PEs' windows, so a tall image
/// leaves room for few channels, and its sums go back to the buffer often.
///
/// The array is configured once for a layer, so the strip follows from the whole image and not from a tile.
struct Strip {
    /// The output rows of one pass.
    height: f64,
    /// The input channels that one pass sums.
    channels: f64,
    /// The sets of filter rows by image rows that lie in the array at once.
    sets: f64,
    /// The share of a set's columns that have an image row, over the whole image.
    filled: f64,
    /// The image rows across one set.
    across: f64,
}

impl Tile {
    pub fn of(body: &Body, product: &Product, count: &Count) -> Self {
        let shape = Shape::of(product, count);
        let shape = if product.is_weight == [true, false] { shape.transposed() } else { shape };
        let length = |axis: Axis| count.extents[axis.index()].max(1) as f64;
        let unrolled = shape.batch * shape.rows * shape.depth;
        let mut taps = product.axes.taps.iter();
        let Some(first_tap) = taps.next() else {
            return Self { shape, filter_rows: 1.0, image_width: 1.0, image_height: None, inputs: unrolled };
        };
        let loaded = image(body, product, count).map_or(0.0, |image| image.elements.tile as f64);
        let widest = product.axes.rows.iter().last().filter(|_| taps.next().is_some());
        let tallest = product.axes.rows.iter().tuple_windows().last().map(|(axis, _)| body.extent(axis) as f64);
        Self {
            shape,
            image_height: tallest.filter(|_| widest.is_some()),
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
            efficiency: fields.number_or("array.efficiency", range::EFFICIENCY, 1.0),
            drain_cycles: fields.number_or("array.drain_cycles", range::CYCLES, 0.0),
            channel_block: fields.number_or("array.channel_block", range::COUNT, 1.0),
            sum_bytes: fields.number_or("array.sum_bytes", 1.0..=16.0, 4.0),
            strip_windows: fields.has(STRIP_WINDOWS).then(|| fields.whole(STRIP_WINDOWS, range::COUNT)),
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
        let Shape { batch, rows, columns, depth, taps } = tile.shape;
        let blocked = taps * padded(tile.shape.channels(), self.channel_block);
        let cycles = match (mapping, self.strip(tile)) {
            (Mapping::Weight, _) => {
                // A row of PEs shares an input and a column shares a sum, so groups fit only along the diagonal.
                let groups = fits(depth, self.rows).min(fits(columns, self.columns));
                pieces(batch, groups) * pieces(blocked, self.rows) * pieces(columns, self.columns) * rows
            }
            (Mapping::Output, _) => {
                let groups = fits(rows, self.rows) * fits(columns, self.columns);
                pieces(batch, groups)
                    * pieces(rows, self.rows)
                    * pieces(columns, self.columns)
                    * (blocked + self.drain_cycles)
            }
            (Mapping::Row, Some(strip)) => {
                let turns =
                    pieces(tile.filter_rows, self.rows) * pieces(batch * tile.shape.channels() * columns, strip.sets);
                turns * pieces(rows, strip.across) / strip.filled * tile.filter_width()
            }
            (Mapping::Row, None) => {
                let copies = self.copies(tile);
                let sets = pieces(tile.filter_rows, self.rows) * pieces(tile.image_rows(), self.columns);
                let turns = pieces(tile.shape.channels(), copies.channels) * pieces(columns, copies.filters);
                sets * turns * pieces(batch, copies.groups) * tile.filter_width() * tile.image_width
            }
        };
        cycles / self.efficiency
    }

    /// Adds what a product reads and writes at each level.
    ///
    /// An operand comes from its buffer once for each pass that needs it. A PE with room for `n` by `n` of what
    /// stays in it makes the array in effect `n` times larger each way, and the passes fewer.
    pub fn add_accesses(&self, mapping: Mapping, tile: &Tile, product: &Product, levels: &Levels, to: &mut Accesses) {
        let (Shape { batch, rows, columns, depth, .. }, width) = (tile.shape, width(product.dtype()));
        let side = |operand, width| levels.pe_words(operand, width).sqrt().floor();
        let unrolled = batch * rows * depth;
        // The passes of weights and of sums, the inputs read, and each operand's uses inside a PE for one product.
        let (weight_passes, sum_passes, inputs, uses) = match (mapping, self.strip(tile)) {
            (Mapping::Weight, _) => {
                let n = side(Operand::Weights, width);
                (1.0, pieces(depth, self.rows * n), unrolled * pieces(columns, self.columns * n), [0.0, 1.0, 2.0])
            }
            (Mapping::Output, _) => {
                let n = side(Operand::Outputs, self.sum_bytes);
                (pieces(rows, self.rows * n), 1.0, unrolled * pieces(columns, self.columns * n), [1.0, 1.0, 0.0])
            }
            (Mapping::Row, Some(strip)) => {
                let sums = pieces(tile.filter_rows, self.rows) * pieces(tile.shape.channels(), strip.channels);
                let inputs = tile.inputs * pieces(columns, levels.pe_words(Operand::Outputs, self.sum_bytes));
                (pieces(tile.image_rows(), strip.height), sums, inputs, [1.0, 1.0, 2.0])
            }
            (Mapping::Row, None) => {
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
        to.buffers[Operand::Outputs as usize] += visits * batch * rows * columns * sum_passes * 2.0 * self.sum_bytes;
        for ((bytes, uses), width) in to.in_pes.iter_mut().zip(uses).zip([width, width, self.sum_bytes]) {
            *bytes += macs * uses * width;
        }
    }

    /// A set that is wider than the array is cut into segments, which are stacked.
    fn strip(&self, tile: &Tile) -> Option<Strip> {
        let (windows, whole) = self.strip_windows.zip(tile.image_height)?;
        let stacked = fits(tile.filter_rows, self.rows);
        let across = whole.min(stacked * self.columns);
        let sets = fits(pieces(across, self.columns), stacked) * fits(across, self.columns);
        // Only stacked sets can add their sums together.
        let slots = fits(pieces(across, self.columns), stacked) * windows;
        let height = whole.min(across * slots);
        Some(Strip {
            height,
            channels: fits(pieces(height, across), slots),
            sets,
            filled: whole / padded(whole, across),
            across,
        })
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
        let array = Array {
            rows: 12.0,
            columns: 14.0,
            mappings: Vec::new(),
            efficiency: 1.0,
            drain_cycles: 0.0,
            channel_block: 1.0,
            sum_bytes: 4.0,
            strip_windows: None,
        };
        let tile = Tile { shape, filter_rows: 3.0, image_width: 14.0, image_height: None, inputs: 0.0 };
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
