//! Which tiles of an axis a loop visits, and which of them need masks.
//!
//! A peeled loop is printed twice. One takes the interior tiles, which lie inside the axis and which a static mask shows
//! whole, so it has no guard and no select. The other takes the edge tiles at both ends.

use fusewright_kernel::Axis;
use fusewright_kernel::lowered::Affine;
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use crate::triton::syntax::Printed;

/// What holds throughout the tile of the loop being printed.
#[derive(Clone, Copy, Default)]
pub(super) struct Interior<'a> {
    /// The axis whose end the tile does not pass.
    pub axis: Option<Axis>,
    /// Indices that are not negative.
    pub visible: &'a [Affine],
}

impl<'a> Printer<'a> {
    /// Prints the loop over one axis, with the steps of `scope` inside.
    pub(super) fn sweep(&mut self, axis: Axis, visible: &'a [Affine], scope: usize) -> Printed<()> {
        let ([first, end], edge) = (self.bounds(axis, visible, false), Interior::default());
        // A descriptor needs no mask.
        if !self.blocks.is_peeled(axis, visible) || !self.descriptors.is_empty() {
            return self.take_tiles(axis, [&first, &end], None, edge, scope);
        }
        let [low, high] = self.bounds(axis, visible, true);
        let low = self.code.bind("low", Block::scalar(low)).text;
        let high = if visible.is_empty() { high } else { format!("tl.maximum({low}, {high})") };
        let high = self.code.bind("high", Block::scalar(high)).text;
        let interior = Interior { axis: Some(axis), visible };
        if visible.is_empty() {
            // A loop of one trip is inlined. Ahead of the other, its operands would lie in shared memory beside the stages.
            self.take_tiles(axis, [&low, &high], None, interior, scope)?;
            return self.take_tiles(axis, [&high, &end], None, edge, scope);
        }
        // With the interior first, the assembler of Triton 3.7 makes each warp-group instruction wait for the one before.
        if visible.iter().all(|index| index.coefficient(axis) < 0) {
            self.take_tiles(axis, [&high, &end], None, edge, scope)?;
        } else {
            let length = self.code.bind("length", Block::scalar(format!("{high} - {low}"))).text;
            self.take_tiles(axis, [&first, &format!("{end} - {length}")], Some([&low, &length]), edge, scope)?;
        }
        self.take_tiles(axis, [&low, &high], None, interior, scope)
    }

    /// One loop over a range of starts. It steps over the `gap`, which has a start and a length.
    fn take_tiles(
        &mut self,
        axis: Axis,
        [first, end]: [&str; 2],
        gap: Option<[&str; 2]>,
        interior: Interior<'a>,
        scope: usize,
    ) -> Printed<()> {
        let counter = self.code.fresh("start");
        self.code.open(format!("for {counter} in range({first}, {end}, {}):", self.plan.tile(axis)));
        let mut start = self.code.bind("start", Block::scalar(self.widened(&counter)));
        if let Some([from, length]) = gap {
            let is_before = self.code.test("m", Block::scalar(format!("{from} > {}", start.text)));
            let text = format!("{} + tl.where({}, 0, {length})", start.text, is_before.text);
            start = self.code.bind("start", Block::scalar(text));
        }
        let (outer, accumulators) = (std::mem::replace(&mut self.interior, interior), self.accumulators.clone());
        self.place(axis, Some(start.text));
        self.take_steps(scope)?;
        self.code.close();
        (self.interior, self.accumulators) = (outer, accumulators);
        Ok(())
    }

    /// The first tile of an axis in which each inequality `index >= 0` holds, somewhere or `throughout`, and where such
    /// tiles end.
    fn bounds(&self, axis: Axis, visible: &[Affine], throughout: bool) -> [String; 2] {
        let (extent, tile) = (self.body.extent(axis), self.plan.tile(axis));
        let extent = if throughout { extent / tile * tile } else { extent };
        let [mut first, mut end] = [0, extent].map(|bound| self.widened(&bound.to_string()));
        for index in visible.iter().filter(|index| index.coefficient(axis) != 0) {
            let (starts, constant) = self.extreme(index, Some(axis), !throughout);
            let step = index.coefficient(axis);
            let stride = step.abs() * tile as i64;
            let rest = |sign: i64, offset: i64| {
                let terms = starts.iter().map(|(start, coefficient)| (start, sign * coefficient)).collect_vec();
                self.sum(&terms, sign * constant + offset).text
            };
            match step {
                ..0 if throughout => end = format!("tl.minimum({end}, ({}) // {stride} * {tile})", rest(1, -step)),
                -1 => end = format!("tl.minimum({end}, {})", rest(1, 1)),
                ..0 => end = format!("tl.minimum({end}, ({}) // {})", rest(1, -step), -step),
                _ => {
                    let rounding = if throughout { stride - 1 } else { 0 };
                    first = format!("tl.maximum({first}, ({}) // {stride} * {tile})", rest(-1, rounding));
                }
            }
        }
        [first, end]
    }

    /// The least or the greatest value of an index over the current tiles, without the term of the axis `apart`: multiples
    /// of scalars, and a constant.
    fn extreme(&self, index: &Affine, apart: Option<Axis>, is_greatest: bool) -> (Vec<(Block, i64)>, i64) {
        let (mut starts, mut constant) = (Vec::new(), index.constant);
        for &(axis, coefficient) in index.terms().iter().filter(|term| Some(term.0) != apart) {
            let takes_last = (coefficient > 0) == is_greatest;
            if let Some((dividend, divisor)) = self.body.quotient(axis) {
                let (terms, rest) = self.extreme(dividend, None, takes_last);
                let dividend = self.sum(&terms.iter().map(|(start, by)| (start, *by)).collect_vec(), rest).text;
                starts.push((Block::scalar(format!("(({dividend}) // {divisor})")), coefficient));
                continue;
            }
            let start = self.positions.get(&axis).and_then(|position| position.start.clone());
            let length = if start.is_some() { self.plan.tile(axis) } else { self.body.extent(axis) };
            constant += i64::from(takes_last) * coefficient * (length as i64 - 1);
            starts.extend(start.map(|start| (Block::scalar(start), coefficient)));
        }
        (starts, constant)
    }
}
