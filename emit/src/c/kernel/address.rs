//! Where an element lies: in a buffer, in a packed weight, or in the thread's scratch memory.

use fusewright_graph::DType;
use fusewright_kernel::simd::{Expr, Id, Linear, Location};

use super::code::sum;
use super::value::Point;
use super::{Operand, Printer};

pub(super) struct Address {
    pub pointer: String,
    /// That of the first lane, in elements.
    pub offset: String,
    /// The elements between one lane and the next.
    pub step: i64,
    /// The type in memory.
    pub dtype: DType,
    /// Whether the lanes outside the tile can be read too.
    pub is_padded: bool,
}

impl Printer<'_> {
    /// The address of a location at a point. `read` is the expression that reads it, if one does.
    pub fn address(&mut self, read: Option<Id>, location: &Location, point: &mut Point) -> Address {
        let packed = point.sweep.packed.iter().find(|packed| Some(packed.read) == read && point.vector.is_some());
        let (mut origin, mut is_padded) = (Vec::new(), false);
        let (pointer, dtype, index) = match (location, packed) {
            (Location::Buffer(..), Some(packed)) => {
                let (packing, address) = self.program.packing(self.body, point.sweep, packed, self.simd, self.extents);
                origin.extend(point.vector.map(|vector| (format!("i{}", vector.index()), address.by_start)));
                is_padded = address.is_padded;
                let dtype = packing.dtype;
                (self.operand(Operand::Packed(packing)), dtype, address.offset)
            }
            (Location::Buffer(buffer, offset), None) => {
                (self.operand(Operand::Buffer(*buffer)), self.body.buffers()[*buffer].ty.dtype, offset.clone())
            }
            (Location::Scratch(tile, positions), _) => {
                let (scratch, placed) = (&self.program.scratch[*tile], &self.layout.tiles[*tile]);
                let mut index = Linear::default();
                for ((position, &dim), &pitch) in positions.iter().zip(&scratch.dims).zip(&placed.pitches) {
                    let (span, pitch) = (self.program.exprs.span(dim), pitch as i64);
                    let fixed = self.extents[span].fixed;
                    index = index + (position.clone() + -fixed.unwrap_or(0)) * pitch;
                    origin.extend(fixed.is_none().then(|| (self.first(span), -pitch)));
                }
                self.pointers.insert(format!("char *const t{tile} = scratch + {};", placed.offset));
                (format!("t{tile}"), scratch.dtype, index)
            }
        };
        let ((mut terms, constant), step) = (self.terms(&index, point), point.step(&index));
        terms.extend(origin);
        let offset = sum(terms, constant);
        if read.is_some_and(|read| matches!(self.program.exprs[read], Expr::Word(..))) {
            let pointer = format!("{pointer} + ({offset})");
            return Address { pointer, offset: "0".to_owned(), step: step / 4, dtype: DType::I32, is_padded };
        }
        Address { pointer, offset, step, dtype, is_padded }
    }

    fn operand(&mut self, operand: Operand) -> String {
        let (position, _) = self.operands.insert_full(operand);
        self.pointers.insert(format!("char *const b{position} = buffers[{position}];"));
        format!("b{position}")
    }
}
