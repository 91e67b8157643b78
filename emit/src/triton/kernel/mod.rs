//! One launch as a Triton function. It takes the nest's steps as the executor does, and prints each.
//!
//! | In the nest | In Triton |
//! |---|---|
//! | The spread loops | The grid, flattened to one axis. If it is persistent, each block loops over its share |
//! | Any other loop | `for`, over the trips that a mask leaves: one for those that need masks, and one for the rest |
//! | A tile | A block, padded to powers of two; loads, stores and folds mask the padding |
//! | A window | Its source, computed at the window's own indices. So a convolution is an implicit matrix product |

mod access;
mod code;
mod descriptor;
mod edges;
mod exponential;
mod fold;
mod grid;
mod loops;
mod packed;
mod scalar;

use fusewright_graph::{DType, Scalar, ScalarOp};
use fusewright_kernel::lowered::{Lowered, Node, Step, Write};
use fusewright_kernel::{
    Architecture, Axis, BlockOrder, Blocks, Body, BufferSet, Descriptor, Launch, Layout, Numerics, Plan,
};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::code::{Block, Code};
use self::descriptor::Descriptors;
pub(super) use self::descriptor::described;
use self::edges::Interior;
use self::loops::Position;
pub(super) use self::scalar::Dialect;
use super::syntax::{Printed, Unprintable, triton_type};

/// Triton's limit on the elements of a block.
const MOST_ELEMENTS: usize = 1 << 20;

/// An `f32` holds any sum of so many products of `i8`.
const EXACT_TERMS: usize = 1 << 10;

/// From this extent or size on, indices have 64 bits. The margin is for padding and halos.
pub(super) const WIDE: usize = 1 << 30;

pub(super) struct Kernel {
    /// The definition, from just after the function's name.
    pub text: String,
    /// The size of the grid.
    pub blocks: usize,
    /// The arguments that follow the buffers.
    pub descriptors: Vec<Descriptor>,
    /// The keyword arguments of a launch.
    pub options: String,
    /// Whether several elements may be stored at one place, in no order.
    pub is_racy: bool,
}

/// How a kernel's buffers are given to it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Inputs {
    pub layouts: Vec<Layout>,
    /// Those that hold two 4-bit elements in each byte.
    pub packed: BufferSet,
    /// In a grouped product, the axis along which the last buffer is negative for a tile with no rows.
    pub tile_axis: Option<Axis>,
}

struct Printer<'a> {
    inputs: &'a Inputs,
    body: &'a Body,
    plan: &'a Plan,
    lowered: &'a Lowered<'a>,
    blocks: &'a Blocks<'a>,
    dialect: Dialect,
    order: BlockOrder,
    descriptors: Descriptors,
    /// The type of indices and offsets.
    index_type: DType,
    code: Code<'a>,
    /// Where each axis is, in the loop or window being printed.
    positions: FxHashMap<Axis, Position>,
    interior: Interior<'a>,
    /// By tile, the variable of a fold or a running maximum.
    accumulators: FxHashMap<usize, Block>,
    /// By running maximum, what it was before the current trip.
    earlier_maxima: FxHashMap<usize, Block>,
}

/// The launch's kernel, on these inputs.
pub(super) fn print(launch: &Launch, inputs: &Inputs, dialect: Dialect) -> Printed<Kernel> {
    let (body, plan) = (&launch.body.with_layouts(inputs.layouts.iter().cloned()), &launch.plan);
    let (lowered, blocks) = (&Lowered::new(body, plan), &Blocks::new(body, |axis| plan.tile(axis)));
    check(body, blocks, dialect)?;
    // A target from outside may leave the configuration to its defaults.
    let configuration = launch.mapping.grid().copied().unwrap_or_default();
    let descriptors = match configuration.is_persistent.then(|| Descriptors::of(blocks)) {
        Some(None) => {
            return Unprintable::because("its grid is persistent, and it is no product of two plain matrices");
        }
        described => described.flatten().unwrap_or_default(),
    };
    let mut printer = Printer {
        inputs,
        body,
        plan,
        lowered,
        blocks,
        dialect,
        order: configuration.order,
        descriptors,
        index_type: index_type(body, lowered),
        code: Code::new(blocks.dimensions()),
        positions: FxHashMap::default(),
        interior: Interior::default(),
        accumulators: FxHashMap::default(),
        earlier_maxima: FxHashMap::default(),
    };
    let parameters =
        (0..body.buffers().len()).map(|buffer| format!("b{buffer}")).chain(printer.descriptors.names()).join(", ");
    printer.code.open(format!("({parameters}):"));
    let (tiles, warps) = (printer.grid()?, usize::from(configuration.warps));
    let grid = if configuration.is_persistent { tiles.min(configuration.blocks as usize) } else { tiles };
    if grid > most_blocks(dialect.architecture, warps) {
        return Unprintable::because("it has more blocks than a grid can hold");
    }
    // NVIDIA's library would otherwise take subnormal operands for zero. AMD's back end has no such option.
    let subnormals =
        if matches!(dialect.architecture, Architecture::Nvidia(_)) { ", enable_reflect_ftz=False" } else { "" };
    let fuses = if dialect.numerics == Numerics::Strict { "False" } else { "True" };
    Ok(Kernel {
        text: printer.code.into_text(),
        blocks: grid,
        descriptors: printer.descriptors.into_arguments(),
        options: format!(
            "num_warps={warps}, num_stages={}, enable_fp_fusion={fuses}{subnormals}",
            configuration.stages
        ),
        is_racy: lowered.stores().iter().zip(&lowered.nest().writes).any(|(store, placed)| {
            let starts = &placed.operands[..placed.operands.len() - 1];
            store.write == Write::Scatter(None) && starts.iter().any(|&start| !lowered.facts(start).axes.is_empty())
        }),
    })
}

/// The search keeps within most of these limits, but a target from outside may not.
fn check(body: &Body, blocks: &Blocks, dialect: Dialect) -> Printed<()> {
    if body.has_window_on_fold() {
        return Unprintable::because("a window reads the result of a fold");
    }
    let mut of_bytes = blocks.matrix_products().filter(|product| product.dtype == Some(DType::I8));
    if !dialect.architecture.has_matrix_instructions() && of_bytes.any(|product| product.depth > EXACT_TERMS) {
        return Unprintable::because("a tile is too deep to multiply its integers as floats");
    }
    if blocks.largest() > MOST_ELEMENTS {
        return Unprintable::because("a tile is larger than Triton's blocks can be");
    }
    Ok(())
}

fn index_type(body: &Body, lowered: &Lowered) -> DType {
    let indices = (0..lowered.nest().tiles.len()).flat_map(|tile| match lowered.node(tile) {
        Node::Index(_, index) => vec![index],
        Node::Window { bindings, .. } => bindings.iter().map(|binding| &binding.index).collect(),
        _ => Vec::new(),
    });
    let indices = indices.chain(lowered.nest().scopes.iter().flat_map(|scope| &scope.visible));
    let ends = indices.flat_map(|index| <[i64; 2]>::from(lowered.range(index).into_inner()));
    let mut sizes = (body.buffers().iter().map(|buffer| buffer.layout.cells(&buffer.ty.shape)))
        .chain(body.scopes().map(|axes| axes.iter().map(|axis| body.extent(axis)).fold(1, usize::saturating_mul)))
        .chain(ends.map(|end| end.unsigned_abs() as usize));
    if sizes.any(|size| size >= WIDE) { DType::I64 } else { DType::I32 }
}

/// CUDA counts a grid's blocks in 31 bits. HIP counts its threads in 32, and has up to 64 in a warp.
fn most_blocks(architecture: Architecture, warps: usize) -> usize {
    match architecture {
        Architecture::Nvidia(_) => i32::MAX as usize,
        _ => u32::MAX as usize / (64 * warps),
    }
}

impl Printer<'_> {
    fn take_steps(&mut self, scope: usize) -> Printed<()> {
        for &step in &self.lowered.nest().scopes[scope].steps {
            match step {
                _ if self.is_idle(step) => {}
                Step::Compute { tile, .. } if self.is_settled(tile) => {}
                Step::Compute { tile, .. } => _ = self.read(tile),
                Step::Start(tile) => self.start(tile),
                Step::Accumulate(tile) => self.accumulate(tile),
                Step::Finish(tile) => self.finish(tile),
                Step::Store(store) => self.store(store)?,
                Step::Loop(inner) => self.repeat(inner)?,
                Step::Free(_) => {}
            }
        }
        Ok(())
    }

    /// Whether a step prints nothing. Triton frees for itself, and a window computes its own source.
    fn is_idle(&self, step: Step) -> bool {
        match step {
            Step::Compute { tile, .. } => self.body.has_derived(self.lowered.facts(tile).axes),
            step => matches!(step, Step::Free(_)),
        }
    }

    /// Whether a tile is a condition that is the same throughout an interior tile, so that no choice reads it.
    fn is_settled(&self, tile: usize) -> bool {
        self.body.truth_within(self.lowered.nest().tiles[tile].value, self.interior.visible).is_some()
    }

    /// The block of a tile, which is computed here unless it has been in a scope around.
    fn read(&mut self, tile: usize) -> Block {
        let derived = self.lowered.facts(tile).axes.iter().filter(|&axis| self.body.is_derived(axis));
        let key = (tile, derived.map(|axis| self.positions[&axis].clone()).collect_vec());
        if let Some(block) = self.code.recall(&key) {
            return block;
        }
        let block = self.compute(tile);
        self.code.remember(key, block.clone());
        block
    }

    fn compute(&mut self, tile: usize) -> Block {
        let (dtype, operands) = (self.lowered.facts(tile).dtype, &self.lowered.nest().tiles[tile].at.operands);
        if let Some(chosen) = self.body.choice_within(self.lowered.nest().tiles[tile].value, self.interior.visible) {
            // The condition may have axes that the chosen operand lacks.
            let block = self.read(operands[chosen]);
            return self.code.broadcast(block, self.body.bases(self.lowered.facts(tile).axes));
        }
        if let Some(exponent) = self.exponent(tile) {
            return self.exponential(tile, exponent);
        }
        match self.lowered.node(tile) {
            Node::Load(access) if self.inputs.packed.contains(access.buffer) => {
                self.load_packed(access, operands, dtype)
            }
            Node::Load(access) => self.load_described(tile).unwrap_or_else(|| self.load(access, operands, dtype)),
            Node::Window { bindings, .. } => self.window(bindings, operands[0], operands.get(1).copied()),
            Node::Fold(_) | Node::RunningMax(..) => self.accumulated(tile),
            &Node::Constant(_, value) => self.constant(value, dtype),
            Node::Index(_, index) => {
                // A loop's counter is a Python integer in Triton's interpreter.
                let index = self.index(index);
                let typed = index.with(format!("tl.cast({}, {})", index.text, triton_type(self.index_type)));
                let typed = self.code.bind("v", if self.code.rank(index.axes) == 0 { typed } else { index });
                self.convert(typed, self.index_type, dtype)
            }
            &Node::Map(op, _) => {
                let x = operands.iter().map(|&operand| self.read(operand)).collect_vec();
                let dtype = self.lowered.facts(operands[x.len() - 1]).dtype;
                if let ScalarOp::Convert(to) = op {
                    return self.convert(x[0].clone(), dtype, to);
                }
                let expression = |x: &[String]| self.dialect.expression(op, dtype, x);
                let value = self.code.combined(&x.iter().collect_vec(), expression);
                if matches!(op, ScalarOp::Compare(_)) { self.code.test("v", value) } else { self.code.bind("v", value) }
            }
        }
    }

    fn constant(&mut self, value: Scalar, dtype: DType) -> Block {
        self.code.bind("v", Block::scalar(self.dialect.filled("()", value, dtype)))
    }

    /// Zeros stay zeros.
    fn convert(&mut self, block: Block, from: DType, to: DType) -> Block {
        let value = Block { text: self.dialect.converted(&block.text, from, to), ..block };
        if to == DType::Bool && from != to { self.code.test("v", value) } else { self.code.bind("v", value) }
    }
}
