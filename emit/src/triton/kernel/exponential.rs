//! Exponentials that take in their scale, and an online sum's maximum, with one instruction.

use std::f64::consts::LOG2_E;

use fusewright_kernel::lowered::{Exponent, Node};
use fusewright_kernel::{Architecture, Numerics};

use super::Printer;
use super::code::Block;

/// From this size on, rounding a scaled maximum to `f32` moves every weight by more than a factor of the root of 2.
const COARSE: f64 = (1 << 23) as f64;

impl Printer<'_> {
    /// The parts of a tile, if it is printed as such an exponential.
    pub(super) fn exponent(&self, tile: usize) -> Option<Exponent> {
        let value = self.lowered.nest().tiles[tile].value;
        self.body.exponent(value).filter(|_| self.dialect.numerics != Numerics::Strict)
    }

    pub(super) fn exponential(&mut self, tile: usize, exponent: Exponent) -> Block {
        let (function, per_unit) = match self.dialect.architecture {
            Architecture::Nvidia(_) => ("_exp4", LOG2_E / 2.0),
            _ => ("tl.exp2", LOG2_E),
        };
        let (factor, tiles) = (exponent.scale * per_unit, &self.lowered.nest().tiles);
        let mut argument = tiles[tile].at.operands[0];
        if exponent.scaling.is_some() {
            let x = &tiles[argument].at.operands;
            argument =
                x.iter().copied().find(|&it| !matches!(self.lowered.node(it), Node::Constant(..))).unwrap_or(x[0]);
        }
        if exponent.maximum.is_none() {
            let operand = self.read(argument);
            return self.code.combine("v", &[&operand], |x| format!("{function}({} * {:?})", x[0], factor as f32));
        }
        let [score, maximum] = [0, 1].map(|side| self.read(tiles[argument].at.operands[side]));
        // A power of two scales a huge maximum exactly, such as a mask's fill. Scores so large lie too far apart to tell.
        let (limit, exact) = ((COARSE / factor) as f32, factor.log2().round().exp2().min(1.0));
        let choice = |x: &[String]| format!("tl.where(tl.abs({}) < {limit:?}, {:?}, {exact:?})", x[0], factor as f32);
        let factor = self.code.combine("v", &[&maximum], choice);
        let shift = self.code.combine("v", &[&maximum, &factor], |x| format!("{} * -{}", x[0], x[1]));
        self.code.combine("v", &[&score, &factor, &shift], |x| format!("{function}({} * {} + {})", x[0], x[1], x[2]))
    }
}
