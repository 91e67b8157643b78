//! Where operands lie: the caller's tensors, a call's arena, the model's own copy of the weights, and the literals.

use std::fmt;

use fusewright_graph::Tensor;
use fusewright_kernel::simd::Packing;
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::header::quoted;

/// Every block starts on a cache line.
const ALIGNMENT: u64 = 64;

/// An operand, as a row of a program's table of places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Address {
    /// The caller's tensor at this position: at load a weight, and in a run an input or a state.
    Input(usize),
    Output(usize),
    Arena(u64),
    /// In the memory that the load fills and the model keeps.
    Held(u64),
    Constant(u64),
    /// No memory, but a number for the task.
    Number(u64),
    /// The result at this position of the work at load. It gets a real address before the table is printed.
    Prepared(usize),
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    At(Address),
    /// It is so many bytes at this address during the load, so a run can read only a copy that the model holds.
    AtLoad(Address, u64),
}

/// The copies that a run reads, each plain or packed, with their offsets.
#[derive(Default)]
pub(super) struct Held {
    pub copies: IndexMap<(Origin, Option<Packing>), u64, FxBuildHasher>,
    pub bytes: u64,
}

impl Held {
    pub fn copy(&mut self, origin: Origin, packing: Option<&Packing>, bytes: u64) -> Address {
        // Two kernels share a copy though they number the weight differently.
        let mut packing = packing.cloned();
        packing.iter_mut().for_each(|packing| packing.buffer = 0);
        Address::Held(*self.copies.entry((origin, packing)).or_insert_with(|| reserve(&mut self.bytes, bytes)))
    }
}

/// The literals, each once, in one array.
#[derive(Default)]
pub(super) struct Constants {
    offsets: FxHashMap<Tensor, u64>,
    bytes: Vec<u8>,
}

impl Constants {
    pub fn add(&mut self, tensor: &Tensor) -> Address {
        Address::Constant(*self.offsets.entry(tensor.clone()).or_insert_with(|| {
            let (data, alignment) = (tensor.to_le_bytes(), tensor.ty().bytes().next_power_of_two().min(ALIGNMENT));
            let offset = (self.bytes.len() as u64).next_multiple_of(alignment);
            self.bytes.resize(offset as usize, 0);
            self.bytes.extend_from_slice(&data);
            offset
        }))
    }

    /// A string compiles many times faster than a list of numbers.
    pub fn text(&self) -> String {
        let lines = self.bytes.chunks(32).map(|line| format!("\n    {}", quoted(line))).join("");
        format!("static _Alignas({ALIGNMENT}) const char fw_constants[] = \"\"{lines};\n")
    }
}

/// Adds a block to some memory of `size` bytes, and gives its offset. A size that saturates fails to be allocated.
pub(super) fn reserve(size: &mut u64, bytes: u64) -> u64 {
    let offset = size.checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX);
    *size = offset.saturating_add(bytes);
    offset
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, at) = match *self {
            Self::Input(position) => ("INPUT", position as u64),
            Self::Output(position) => ("OUTPUT", position as u64),
            Self::Arena(offset) => ("ARENA", offset),
            Self::Held(offset) => ("HELD", offset),
            Self::Constant(offset) => ("CONSTANT", offset),
            Self::Number(number) => ("NUMBER", number),
            Self::Prepared(_) => unreachable!("the load has placed its results"),
        };
        write!(f, "{{FW_{kind}, {at}u}}")
    }
}
