//! The tensor descriptors of a persistent kernel. The host makes them, and they follow the buffers as arguments.

use fusewright_graph::DType;
use fusewright_kernel::lowered::Term;
use fusewright_kernel::{AxisSet, Blocks, Descriptor};
use itertools::Itertools;

use super::Printer;
use super::code::Block;
use crate::triton::syntax::tuple;

/// Those of the operands, and then of each store. A kernel that is not persistent has none.
#[derive(Default)]
pub(super) struct Descriptors(Vec<Option<Descriptor>>);

const OPERANDS: usize = 2;

impl Descriptors {
    pub fn of(blocks: &Blocks) -> Option<Self> {
        Some(Self(blocks.operand_descriptors()?.map(Some).into_iter().chain(blocks.store_descriptors()).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().positions(Option::is_some).map(|position| format!("d{position}"))
    }

    pub fn into_arguments(self) -> Vec<Descriptor> {
        self.0.into_iter().flatten().collect()
    }
}

/// The expression that makes a descriptor, given the tensors of the kernel's buffers.
pub(in crate::triton) fn described(descriptor: &Descriptor, tensors: &[String]) -> String {
    let Descriptor { buffer, offset, stride, shape, tile, .. } = descriptor;
    format!("_described({}, {offset}, {}, {stride}, {})", tensors[*buffer], tuple(shape), tuple(tile))
}

impl Printer<'_> {
    /// A tile that is an operand of the product, through its descriptor if it has one.
    pub(super) fn load_described(&mut self, tile: usize) -> Option<Block> {
        let ((_, fold), value) = (self.body.folds().next()?, self.lowered.nest().tiles[tile].value);
        let Term::Product { operands, .. } = fold.term else { return None };
        let side = operands.iter().position(|&operand| operand == value)?;
        let descriptor = (*self.descriptors.0.get(side)?)?;
        let text = self.turned(format!("d{side}.load({})", self.corner(&descriptor)), &descriptor);
        let axes = descriptor.axes.into_iter().collect();
        Some(self.code.bind("v", Block { text, axes, zero_outside: self.guards(axes) }))
    }

    /// Prints a store through its descriptor, and returns whether it has one.
    pub(super) fn store_described(&mut self, store: usize, value: &Block) -> bool {
        let Some(&Some(descriptor)) = self.descriptors.0.get(OPERANDS + store) else { return false };
        let value = self.code.broadcast(value.clone(), descriptor.axes.into_iter().collect::<AxisSet>());
        let (corner, value) = (self.corner(&descriptor), self.turned(value.text, &descriptor));
        self.code.push(format!("d{}.store({corner}, {value})", OPERANDS + store));
        true
    }

    /// Where the current tile starts.
    fn corner(&self, descriptor: &Descriptor) -> String {
        let starts = descriptor.axes.iter().map(|axis| match &self.positions[axis].start {
            Some(start) if self.index_type == DType::I64 => format!("tl.cast({start}, tl.int32)"),
            Some(start) => start.clone(),
            None => "0".to_owned(),
        });
        format!("[{}]", starts.format(", "))
    }

    /// A tile in the order of the kernel's dimensions, from the matrix's, or the reverse.
    fn turned(&self, tile: String, descriptor: &Descriptor) -> String {
        let dimensions = self.code.dimensions(descriptor.axes.into_iter().collect());
        if dimensions[0].axes.contains(descriptor.axes[0]) { tile } else { format!("tl.trans({tile})") }
    }
}
