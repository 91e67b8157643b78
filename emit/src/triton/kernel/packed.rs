//! Loads of 4-bit weights, which lie two to a byte with the first in the low half.
//!
//! Where neighbouring lanes want the halves of one byte, a block of half the size is loaded and then spread out, so
//! that Triton sees whole vectors of bytes. Any other access loads a byte for each element.

use fusewright_graph::{DType, ScalarOp};
use fusewright_kernel::lowered::{Access, Affine};
use fusewright_kernel::{Axis, AxisSet, Dimension};
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use super::loops::digit;
use crate::triton::syntax::tuple;

impl Printer<'_> {
    pub(super) fn load_packed(&mut self, access: &Access, starts: &[usize], dtype: DType) -> Block {
        let paired = self.lowered.address(access).and_then(|address| Some((self.pairing(access, &address)?, address)));
        let codes = match paired {
            Some((dimension, address)) => self.load_pairs(access, starts, &address, dimension),
            None => self.load_singly(access, starts),
        };
        let codes = self.code.bind("v", codes);
        let value = self.dialect.expression(ScalarOp::Bitcast(dtype), DType::U4, std::slice::from_ref(&codes.text));
        self.code.bind("v", Block { text: value, zero_outside: self.guards(access.offset.axes()), ..codes })
    }

    /// The dimension in which each even lane shares its byte with the next, if there is one.
    fn pairing(&self, access: &Access, address: &Affine) -> Option<Dimension> {
        let &(axis, step) = address.terms().iter().filter(|term| term.1 % 2 != 0).exactly_one().ok()?;
        let dimension = *self.code.dimensions(axis.into()).first()?;
        let is_even = address.constant % 2 == 0
            && access.lookups.iter().all(|lookup| lookup.stride % 2 == 0)
            && [self.body.extent(axis), self.plan.tile(axis)].iter().all(|length| length.is_multiple_of(2));
        let starts: AxisSet = access.lookups.iter().map(|lookup| self.body.facts(lookup.start).axes).collect();
        let is_plain = !self.body.has_derived(address.axes() | starts)
            && !starts.meets(dimension.axes)
            && self.blocks.flattened().is_none_or(|flat| flat.axes != dimension.axes);
        (step == 1 && is_even && is_plain && self.blocks.minor_first(dimension.axes)[0] == axis).then_some(dimension)
    }

    fn load_pairs(&mut self, access: &Access, starts: &[usize], address: &Affine, dimension: Dimension) -> Block {
        let (mut terms, mut guards) = (Vec::new(), self.guards(address.axes() - dimension.axes));
        for (lookup, &start) in access.lookups.iter().zip(starts) {
            let [_, start] = self.clamp(lookup, start);
            terms.push((start, lookup.stride / 2));
        }
        for &(axis, step) in address.terms() {
            let index = match dimension.axes.contains(axis) {
                true => self.index_of_pairs(axis, dimension, &mut guards),
                false => self.positions[&axis].index.clone(),
            };
            terms.push((index, if step == 1 { 1 } else { step / 2 }));
        }
        let offset = self.sum(&terms.iter().map(|(index, step)| (index, *step)).collect_vec(), address.constant / 2);
        let bytes = self.load_bytes(access, &offset, &guards);

        let dimensions = self.code.dimensions(bytes.axes);
        let (rank, after) = (dimensions.len(), dimensions.iter().take_while(|&&it| it != dimension).count() + 1);
        let mut halves = format!("tl.join({0} & 15, {0} >> 4)", bytes.text);
        if after < rank {
            halves = format!("tl.permute({halves}, {})", tuple((0..after).chain([rank]).chain(after..rank)));
        }
        bytes.with(format!("tl.reshape({halves}, {})", self.code.shape(bytes.axes)))
    }

    /// An axis's index in the even lanes of its dimension. That of the minor axis counts pairs.
    fn index_of_pairs(&mut self, axis: Axis, dimension: Dimension, guards: &mut Vec<Block>) -> Block {
        let order = self.blocks.minor_first(dimension.axes);
        let (unit, is_major) = (if order[0] == axis { 2 } else { 1 }, order.last() == Some(&axis));
        let (extent, tile) = (self.body.extent(axis) / unit, self.plan.tile(axis) / unit);
        let lanes_before: usize = order.iter().take_while(|&&it| it != axis).map(|&it| self.plan.tile(it)).product();
        let (inner, size) = (lanes_before.div_ceil(2), dimension.size / 2);

        let within = digit(&self.widened(&format!("tl.arange(0, {size})")), inner, (!is_major).then_some(tile));
        let start = self.positions[&axis].start.as_ref().map(|start| digit(start, unit, None));
        let text = start.map_or(within.clone(), |start| format!("{start} + {within}"));
        let index = self.code.bind("pair", Block::new(text, axis.into()));
        let conditions = [
            (is_major && inner * tile < size).then(|| format!("{within} < {tile}")),
            (!extent.is_multiple_of(tile) && self.interior.axis != Some(axis))
                .then(|| format!("{} < {extent}", index.text)),
        ];
        guards.extend(conditions.into_iter().flatten().map(|text| self.code.bind("m", index.with(text))));
        index
    }

    fn load_singly(&mut self, access: &Access, starts: &[usize]) -> Block {
        let (offset, _) = self.offset(access, starts);
        let (offset, guards) = (self.code.bind("at", offset), self.guards(access.offset.axes()));
        let bytes = self.load_bytes(access, &offset.with(format!("{} >> 1", offset.text)), &guards);
        bytes.with(format!("(({} >> ({} & 1) * 4) & 15).to(tl.uint8)", bytes.text, offset.text))
    }

    fn load_bytes(&mut self, access: &Access, offset: &Block, guards: &[Block]) -> Block {
        let mask =
            self.code.all(guards).map(|mask| format!(", mask={}, other=0", self.code.aligned(&mask, offset.axes)));
        let text = format!("tl.load(b{} + ({}){})", access.buffer, offset.text, mask.unwrap_or_default());
        self.code.bind("v", offset.with(text))
    }
}
