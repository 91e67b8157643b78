//! The vector unit: plain lanes, and narrower special-function lanes that work beside them.

use fusewright_graph::{BinaryOp, DType, ScalarOp, UnaryOp};
use fusewright_kernel::units::Joules;
use fusewright_kernel::{Count, Operation, Work};

use super::padding;
use crate::file::{Fields, range};

#[derive(Clone, Debug)]
pub(crate) struct VectorUnit {
    pub lanes: f64,
    pub op: Joules,
    pub special_lanes: f64,
    slots_per_wide_op: f64,
}

/// Uses of one lane for one cycle.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slots {
    pub plain: f64,
    pub special: f64,
    /// Those of either kind that are not padding.
    pub useful: f64,
}

impl VectorUnit {
    pub fn read(fields: &mut Fields) -> Self {
        Self {
            lanes: fields.whole("vector.lanes", range::COUNT),
            special_lanes: fields.whole("vector.special_lanes", range::COUNT),
            slots_per_wide_op: fields.number("vector.slots_per_64_bit_op", 1.0..=1e3),
            op: Joules(fields.number("vector.op_j", range::ENERGY)),
        }
    }

    /// The slots of a count's vector work as it is written, with each tile padded to a multiple of `lanes`.
    pub fn slots(&self, count: &Count, lanes: f64) -> Slots {
        self.counted(&count.work, lanes, |work| instructions(work.operation, work.dtype))
    }

    /// The slots of some operations in a tuned kernel, which unpacks 16-bit operands two to a lane, and scales an
    /// attention's scores by a constant divisor's reciprocal.
    pub fn slots_of<'a>(&self, works: impl IntoIterator<Item = &'a Work>, lanes: f64) -> Slots {
        self.counted(works, lanes, |work| match work {
            _ if work.unpacks => (instructions_of_a_pair(work.operation, work.dtype) / 2.0, 0.0),
            _ if work.divides_by_constant => (1.0, 0.0),
            _ => instructions(work.operation, work.dtype),
        })
    }

    fn counted<'a>(
        &self,
        works: impl IntoIterator<Item = &'a Work>,
        lanes: f64,
        instructions: impl Fn(&Work) -> (f64, f64),
    ) -> Slots {
        let mut slots = Slots::default();
        // Neighbouring operations mostly share a tile, and the division is the dear part.
        let (mut tile, mut waste) = (0, 1.0);
        for work in works {
            if work.elements.tile != tile {
                (tile, waste) = (work.elements.tile, padding(work.elements.tile as f64, lanes));
            }
            let (plain, special) = instructions(work);
            let elements = work.elements.total as f64 * self.width_cost(work.dtype);
            slots.plain += elements * waste * plain;
            slots.special += elements * waste * special;
            slots.useful += elements * (plain + special);
        }
        slots
    }

    /// The cycles that one core takes.
    pub fn cycles(&self, slots: Slots) -> f64 {
        (slots.plain / self.lanes).max(slots.special / self.special_lanes)
    }

    /// The slots that one instruction on this type takes.
    pub fn width_cost(&self, dtype: DType) -> f64 {
        if dtype.bits() > 32 { self.slots_per_wide_op } else { 1.0 }
    }
}

/// The instructions that one step of unpacking takes for two elements. To become floats, their bits are masked into
/// the mantissas of a constant, which is then subtracted with any zero point. They are 16 bits wide from there on, so
/// no other conversion is done.
fn instructions_of_a_pair(operation: Operation, from: DType) -> f64 {
    match operation {
        Operation::Map(ScalarOp::Convert(to)) if to.is_float() && (!from.is_float() || from.bits() < 16) => 2.0,
        Operation::Map(
            ScalarOp::Convert(_) | ScalarOp::Bitcast(_) | ScalarOp::Binary(BinaryOp::Add | BinaryOp::Sub),
        ) => 0.0,
        _ => 1.0,
    }
}

/// The plain and the special instructions of the usual fast expansion of an operation. The special ones are the
/// reciprocal, its square root, the exponential and logarithm in base 2, the sine and the cosine.
fn instructions(operation: Operation, dtype: DType) -> (f64, f64) {
    use {BinaryOp as B, UnaryOp as U};
    match operation {
        Operation::Map(ScalarOp::Bitcast(_)) => (0.0, 0.0),
        Operation::Map(ScalarOp::Unary(op)) => match op {
            U::Rsqrt => (0.0, 1.0),
            U::Sqrt | U::Exp | U::Log => (1.0, 1.0),
            U::Expm1 | U::Log1p | U::Sin | U::Cos => (3.0, 1.0),
            U::Tanh | U::Cbrt => (3.0, 2.0),
            U::Tan => (4.0, 3.0),
            U::Erf | U::Erfc => (8.0, 1.0),
            _ => (1.0, 0.0),
        },
        Operation::Map(ScalarOp::Binary(op)) => match op {
            B::Div if dtype.is_float() => (1.0, 1.0),
            B::Div | B::Rem => (8.0, 1.0),
            B::Pow => (3.0, 2.0),
            B::Atan2 => (12.0, 1.0),
            _ => (1.0, 0.0),
        },
        _ => (1.0, 0.0),
    }
}
