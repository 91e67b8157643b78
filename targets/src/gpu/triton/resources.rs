//! The shared memory and the registers that Triton allots to a block.
//!
//! A block with too much of the first cannot launch, so that figure is a bound. One with too many of the second spills,
//! and that figure is an estimate, which the search keeps well under the limit. A test holds both to Triton's compiler.

use fusewright_graph::{BinaryOp, DType, ScalarOp, UnaryOp};
use fusewright_kernel::Transfer;
use fusewright_kernel::lowered::{Node, Value};
use itertools::Itertools;

use super::form::{Dot, Feed, Form, GROUP_ROWS, Operand, VECTOR_BYTES};

/// For barriers, and for reductions across warps.
const SCRATCH_BYTES: u64 = 2 << 10;

/// A conversion between layouts passes a larger block through shared memory in several rounds.
const CONVERSION_BYTES: u64 = 64 << 10;

/// For indices, counters, and the temporaries of one element's arithmetic.
const OWN_REGISTERS: f64 = 32.0;

/// The lanes that a matrix instruction spreads a row of its result over.
const LANES_OF_A_ROW: f64 = 4.0;

/// A single warp reads so much of its operands' depth into registers before it multiplies.
const FRAGMENT_DEPTH: u64 = 64;

/// The temporaries of each element of `erf` in a single warp's prologue, where Triton 3.7 takes more than elsewhere.
const ERF_IN_A_PROLOGUE: f64 = 2.2;

/// The warps of one block.
#[derive(Clone, Copy)]
pub(super) struct Warps {
    pub count: u8,
    pub lanes: f64,
}

impl Warps {
    pub fn threads(self) -> f64 {
        f64::from(self.count) * self.lanes
    }

    /// The rows and the columns of a product that one warp, or one group, has.
    pub fn share(self, dot: &Dot) -> [f64; 2] {
        let (mut sides, mut left) = ([dot.rows, dot.columns], self.count / if dot.by_groups { 4 } else { 1 });
        while left > 1 {
            let cuts_rows = if dot.by_groups { sides[0] > GROUP_ROWS } else { sides[0] >= sides[1].max(32) };
            sides[usize::from(!cuts_rows)] /= 2;
            left /= 2;
        }
        sides.map(|side| side.max(8) as f64)
    }
}

impl Form<'_> {
    /// Stages are dead by the epilogue, whose conversions then take their place.
    pub fn shared_bytes(&self, stages: u8) -> u64 {
        let transfers = || self.count.transfers.iter().zip(&self.staged);
        let staged: u64 = transfers().filter(|(_, staged)| **staged).map(|(it, _)| it.tile_bytes()).sum();
        if self.is_persistent() {
            return SCRATCH_BYTES + staged * u64::from(stages) + self.epilogue_bytes(CONVERSION_BYTES);
        }
        let operands = self.dots.iter().flat_map(|dot| dot.operands).filter(|it| it.feed == Feed::Stored);
        let stored: u64 = operands.map(|it| it.bytes).sum();
        let converted = |in_loop: bool| {
            let unstaged = transfers().filter(|(it, staged)| it.is_pipelined == in_loop && !**staged);
            // A block may be converted before it is narrowed.
            let bytes = unstaged.map(|(it, _)| it.dtype.accumulator().bytes(it.elements.tile));
            bytes.max().unwrap_or(0).min(CONVERSION_BYTES)
        };
        // Single warps take an operand's stage into registers, which frees it for the next copy.
        let direct = self.dots.iter().flat_map(|dot| dot.operands).filter(|it| it.feed == Feed::Staged);
        let frees = stages > 1 && self.dots.iter().all(|dot| !dot.by_groups);
        let freed = direct.unique_by(|it| it.value).map(|it| it.bytes).filter(|_| frees).sum::<u64>().min(staged);
        SCRATCH_BYTES + (staged * u64::from(stages) - freed + stored + converted(true)).max(converted(false))
    }

    /// Those of one thread.
    pub fn registers(&self, warps: Warps, stages: u8) -> f64 {
        let live = |values: &[Value]| values.iter().map(|&value| self.holding(value, warps)).sum::<f64>();
        let peak = self.count.live.iter().map(|values| live(values)).fold(0.0, f64::max);
        let operands = self.dots.iter().map(|dot| self.feeding(dot, warps)).fold(0.0, f64::max);
        let arithmetic = self.arithmetic().max(self.epilogue_registers()) / warps.threads();
        let copied = self.count.transfers.iter().zip(&self.staged).filter(|(_, staged)| **staged && stages == 1);
        let passing = copied.map(|(it, _)| it.tile_bytes() as f64 / 4.0).sum::<f64>() / warps.threads();
        OWN_REGISTERS + peak + operands + arithmetic + passing + self.addressing(warps)
    }

    /// What the dearest operation takes for its whole block. A comparison leaves a mask. A long function runs on all
    /// the elements before the next begins, so whatever is computed before it and read after it is live too.
    fn arithmetic(&self) -> f64 {
        let of_map = |value: Value| {
            let (Node::Map(op, _), facts) = (self.body.node(value), self.body.facts(value)) else { return 0.0 };
            let each = match temporaries(*op, facts.dtype) {
                0.0 if matches!(op, ScalarOp::Compare(_)) => 0.25,
                0.0 => 0.0,
                // One such value usually takes the place of the load or the accumulator that it is made of.
                each => each + self.body.maps_live_across(value).saturating_sub(1) as f64,
            };
            if each > 0.0 { each * self.blocks.elements(facts.axes) as f64 } else { 0.0 }
        };
        self.body.values().map(of_map).fold(0.0, f64::max)
    }

    fn holding(&self, value: Value, warps: Warps) -> f64 {
        let facts = self.body.facts(value);
        let is_own = |dot: &Dot| dot.operands.iter().any(|it| self.body.unwindowed(it.value) == value);
        let load = self.count.transfers.iter().position(|it| !it.is_store && it.value == value);
        let is_operand = load.is_some() && self.dots.iter().any(is_own);
        let is_outside = |at: usize| self.staged[at] || !self.count.transfers[at].is_pipelined;
        if is_operand && load.is_some_and(is_outside) && self.body.readers(value) == 1 {
            return 0.0;
        }
        let axes = self.body.bases(facts.axes) | self.blocks.deferred(value);
        let elements = self.blocks.elements(axes) as f64;
        // Every row of a product's result needs a vector along its columns, so each thread holds much of that.
        let repeated = self.dots.iter().filter(|dot| {
            let product = self.count.products[dot.product].axes;
            axes.meets(product.columns) && !axes.meets(product.rows | product.depth)
        });
        let copies = repeated.map(|dot| warps.share(dot)[1] / LANES_OF_A_ROW).fold(0.0, f64::max);
        let words = f64::from(facts.dtype.bits().max(if load.is_some() { 16 } else { 32 })) / 32.0;
        (elements / warps.threads()).max(copies).max(elements.min(2.0)) * words
    }

    /// What a product's operands take on their way, beside the values that they are made of.
    fn feeding(&self, dot: &Dot, warps: Warps) -> f64 {
        let computed = dot.operands.iter().filter(|it| it.in_loop && it.is_computed);
        let passing = computed.map(|it| it.bytes as f64 / 4.0 / warps.threads()).sum::<f64>();
        if dot.by_groups {
            // The instruction for 8-bit floats has a short accumulator of its own, which is added to the long one.
            let is_f8 = dot.dtype.is_float() && dot.dtype.bits() == 8;
            return passing + if is_f8 { (dot.rows * dot.columns) as f64 / warps.threads() } else { 0.0 };
        }
        let depth = if dot.on_matrix { dot.depth.min(FRAGMENT_DEPTH) } else { 4 * dot.depth };
        let fragments = warps.share(dot).iter().sum::<f64>() * dot.dtype.bytes(depth) as f64 / 4.0 / warps.lanes;
        passing.max(self.prologues(dot, warps)) + fragments
    }

    /// For single warps, Triton computes a prologue in the layout of the operand. So each warp computes all of its own
    /// share, over the whole depth, whether or not the others repeat it.
    fn prologues(&self, dot: &Dot, warps: Warps) -> f64 {
        let of_operand = |(operand, side): (&Operand, f64)| {
            let reaches = self.body.feeding(&[operand.value]);
            let of_map = |value| match self.body.node(value) {
                Node::Map(ScalarOp::Unary(UnaryOp::Erf), _) if reaches(value) => ERF_IN_A_PROLOGUE,
                Node::Map(op, _) if reaches(value) => temporaries(*op, self.body.facts(value).dtype),
                _ => 0.0,
            };
            // A long function holds all its elements in 32 bits. Any other prologue narrows each as it goes.
            let long: f64 = self.body.values().map(of_map).sum();
            let each = if long > 0.0 { 1.0 + long } else { f64::from(dot.dtype.bits()) / 32.0 };
            side * dot.depth as f64 / warps.lanes * each
        };
        let operands = dot.operands.iter().zip(warps.share(dot));
        operands.filter(|(it, _)| dot.on_matrix && it.is_computed && !it.follows_a_dot).map(of_operand).sum()
    }

    /// An address is a constant away from the one before, unless a window or a lookup makes it.
    fn addressing(&self, warps: Warps) -> f64 {
        let looped = self.count.transfers.iter().filter(|it| it.is_pipelined);
        let each = |it: &Transfer| {
            let is_computed = it.is_irregular || self.body.has_derived(it.axes);
            self.accesses(it) as f64 / warps.threads() * if is_computed { 4.0 } else { 1.0 }
        };
        // Outside a loop, only the narrow accesses of one transfer add up.
        let narrow = self.count.transfers.iter().filter(|it| !it.is_pipelined);
        let narrow = narrow.map(|it| self.accesses(it).saturating_sub(it.tile_bytes() / VECTOR_BYTES) as f64);
        looped.map(each).sum::<f64>() + narrow.fold(0.0, f64::max) / warps.threads()
    }
}

/// The registers that an operation takes for each element of its block, if it is not interleaved with its neighbours.
fn temporaries(op: ScalarOp, dtype: DType) -> f64 {
    use {BinaryOp as B, ScalarOp as S, UnaryOp as U};
    let each = match op {
        S::Unary(U::Sin | U::Cos | U::Tan) | S::Binary(B::Pow | B::Atan2 | B::Rem) => 4.0,
        S::Unary(U::Erfc) => 2.0,
        S::Binary(B::Div) if !dtype.is_float() || dtype.bits() > 32 => 2.0,
        S::Unary(U::Tanh | U::Erf | U::Log | U::Log1p | U::Expm1 | U::Cbrt | U::Sqrt) => 0.6,
        _ => 0.0,
    };
    each * if dtype.bits() > 32 { 2.0 } else { 1.0 }
}
