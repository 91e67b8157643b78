//! The grid: which tile each block takes.

use fusewright_kernel::{Axis, AxisSet, BlockOrder, Flattened};
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use super::loops::{Position, digit};
use crate::triton::syntax::{Printed, Unprintable};

/// What one digit of a counter numbers the tiles of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Digit {
    Axis(Axis),
    Flattened(Flattened),
}

impl Digit {
    fn lies_in(self, axes: AxisSet) -> bool {
        match self {
            Self::Axis(axis) => axes.contains(axis),
            Self::Flattened(flat) => flat.axes.meets(axes),
        }
    }
}

impl Printer<'_> {
    /// Prints every nest, each for its own range of blocks, and returns the number of tiles.
    pub(super) fn grid(&mut self) -> Printed<usize> {
        let flat = self.blocks.flattened().map(|flat| flat.axes).unwrap_or_default();
        if flat.iter().any(|axis| !self.plan.order[..self.plan.spread].contains(&axis)) {
            return Unprintable::because("a block loops over the rows of its product");
        }
        let axes = ((self.body.parallel_axes() | self.body.folded_axes()) - flat).iter();
        for axis in axes.filter(|&axis| self.plan.trips(self.body, axis) == 1) {
            self.place(axis, None);
        }
        let nests = self.lowered.nest().tops().map(|top| self.chain(top, true)).collect_vec();
        let block = if self.descriptors.is_empty() {
            self.code.bind("block", Block::scalar(self.widened("tl.program_id(0)"))).text
        } else {
            // Triton joins this loop and the one inside it, so that the next tile's copies run during an epilogue.
            let [first, end, step] =
                ["tl.program_id(0)", &self.tiles(&self.digits(&nests[0].0)).to_string(), "tl.num_programs(0)"]
                    .map(|it| self.widened(it));
            self.code.open(format!("for block in tl.range({first}, {end}, {step}, flatten=True):"));
            self.code.bind("block", Block::scalar(self.widened("block"))).text
        };
        let mut first = 0_usize;
        for (position, (axes, scope)) in nests.iter().enumerate() {
            let digits = self.digits(axes);
            let end = first.saturating_add(self.tiles(&digits));
            if nests.len() > 1 {
                self.code.open(format!("{} {block} < {end}:", if position == 0 { "if" } else { "elif" }));
            }
            self.take_tile(&if first == 0 { block.clone() } else { format!("({block} - {first})") }, &digits);
            self.take_steps_unless_empty(*scope)?;
            if nests.len() > 1 {
                self.code.close();
                axes.iter().for_each(|axis| _ = self.positions.remove(axis));
            }
            first = end;
        }
        Ok(first)
    }

    /// A grouped product's grid has room for any routing, so some of its blocks have no rows.
    fn take_steps_unless_empty(&mut self, scope: usize) -> Printed<()> {
        let own = self.inputs.tile_axis.filter(|&axis| self.code.rank(axis.into()) == 0);
        let Some(tile) = own.and_then(|axis| self.positions.get(&axis)) else { return self.take_steps(scope) };
        self.code.open(format!("if tl.load(b{} + {}) >= 0:", self.body.buffers().len() - 1, tile.index.text));
        self.take_steps(scope)?;
        self.code.close();
        Ok(())
    }

    /// The digits of a counter over the tiles of these axes, outermost first.
    pub(super) fn digits(&self, axes: &[Axis]) -> Vec<Digit> {
        let flat = self.blocks.flattened();
        let digit = |&axis: &Axis| flat.filter(|it| it.axes.contains(axis)).map_or(Digit::Axis(axis), Digit::Flattened);
        axes.iter().map(digit).fold(Vec::new(), |mut digits, digit| {
            digits.extend((!digits.contains(&digit)).then_some(digit));
            digits
        })
    }

    /// Places axes at the tiles that a counter numbers, in row-major order.
    pub(super) fn unravel(&mut self, counter: &str, digits: &[Digit]) {
        for (position, &own) in digits.iter().enumerate() {
            let tiles = self.tiles(&[own]);
            let mut trip = digit(counter, self.tiles(&digits[position + 1..]), (position > 0).then_some(tiles));
            let axis = match own {
                Digit::Axis(axis) => axis,
                Digit::Flattened(flat) => {
                    self.place_flattened(flat, &trip);
                    continue;
                }
            };
            if self.order == BlockOrder::LongestFirst(axis) {
                trip = format!("({} - {trip})", tiles - 1);
            }
            let start = match self.plan.tile(axis) {
                1 => self.code.bind(&axis.to_string(), Block::scalar(trip)),
                tile => self.code.bind("start", Block::scalar(format!("{trip} * {tile}"))),
            };
            self.place(axis, Some(start.text));
        }
    }

    /// Places the spread axes for a block, in the launch's order.
    fn take_tile(&mut self, block: &str, digits: &[Digit]) {
        let BlockOrder::Grouped { rows, columns, height } = self.order else { return self.unravel(block, digits) };
        let among = |axes: AxisSet| digits.iter().copied().filter(|it| it.lies_in(axes)).collect_vec();
        let others = digits.iter().copied().filter(|it| !it.lies_in(rows | columns)).collect_vec();
        let (rows, columns) = (among(rows), among(columns));
        let (down, across) = (self.tiles(&rows), self.tiles(&columns));
        if down == 1 || across == 1 {
            return self.unravel(block, digits);
        }
        let mut scalar = |stem, text| self.code.bind(stem, Block::scalar(text)).text;
        let (height, member) = (height.min(down), digit(block, down * across, None));
        let tile =
            if others.is_empty() { block.to_owned() } else { scalar("tile", digit(block, 1, Some(down * across))) };
        let top = scalar("top", format!("{tile} // {} * {height}", height * across));
        let within = scalar("within", digit(&tile, 1, Some(height * across)));
        // The last group may be lower.
        let height = match down % height {
            0 => height.to_string(),
            _ => scalar("height", format!("tl.minimum({down} - {top}, {height})")),
        };
        let row = scalar("row", format!("{top} + {within} % {height}"));
        let column = scalar("column", format!("{within} // {height}"));
        self.unravel(&member, &others);
        self.unravel(&row, &rows);
        self.unravel(&column, &columns);
    }

    fn place_flattened(&mut self, flat: Flattened, trip: &str) {
        let size = self.blocks.elements(flat.axes);
        let lanes = self.widened(&format!("tl.arange(0, {size})"));
        let index = self.code.assign("rows", Block::new(format!("{trip} * {size} + {lanes}"), flat.axes));
        let overhang = (!flat.elements.is_multiple_of(size)).then(|| format!("{} < {}", index.text, flat.elements));
        let guards = overhang.map(|text| self.code.bind("m", index.with(text))).into_iter().collect_vec();
        let mut unit = 1;
        for axis in self.blocks.minor_first(flat.axes) {
            let extent = self.body.extent(axis);
            let text = digit(&index.text, unit, (unit * extent < flat.elements).then_some(extent));
            let own = self.code.bind(&axis.to_string(), index.with(text));
            self.positions.insert(axis, Position { index: own, guards: guards.clone(), end: None, start: None });
            unit *= extent;
        }
    }

    fn tiles(&self, digits: &[Digit]) -> usize {
        let tiles = |digit: &Digit| match *digit {
            Digit::Axis(axis) => self.plan.trips(self.body, axis),
            Digit::Flattened(flat) => flat.tiles,
        };
        digits.iter().map(tiles).fold(1, usize::saturating_mul)
    }
}
