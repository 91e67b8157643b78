//! What a plan holds and multiplies once its tiles are padded to [`Blocks`].
//!
//! The limits are those within which Triton's code for sm_90 keeps its blocks in registers and shared memory.

use fusewright_kernel::{Architecture, Blocks, Body, Count, Launch, MatrixProduct, Request};

use crate::platform::Platform;
use crate::search::TooLarge;

/// The most elements of one block beside the matrix unit: 128 for each of 256 threads.
const MOST_RESULTS: usize = 1 << 15;

/// The same elsewhere, where each element may also need an address and a mask.
const MOST_ELEMENTS: usize = 1 << 14;

/// The shared memory for barriers, for reductions across warps, and that the driver keeps.
const SCRATCH_BYTES: u64 = 8 << 10;

pub(super) struct Padded {
    pub count: Count,
    /// The shared memory that a block takes beside its stages.
    pub reserved: f64,
}

pub(super) fn padded(body: &Body, count: &Count) -> Result<Padded, TooLarge> {
    let blocks = Blocks::new(body, |axis| count.extents[axis.index()] as usize);
    let most = if blocks.matrix_operands().next().is_some() { MOST_RESULTS } else { MOST_ELEMENTS };
    let excess = blocks.largest() as f64 / most as f64;
    if excess > 1.0 {
        return Err(TooLarge(excess));
    }
    let (mut count, size) = (count.clone(), |axes| blocks.elements(axes) as u64);
    for transfer in &mut count.transfers {
        let padding = size(transfer.axes).saturating_sub(transfer.elements.tile);
        transfer.elements.tile += padding;
        if !transfer.is_store {
            count.footprint.inputs += transfer.dtype.bytes(padding);
        }
    }
    for product in &mut count.products {
        let (axes, tile) = (product.axes, &mut product.tile);
        [tile.batch, tile.rows, tile.columns, tile.depth] = [axes.batch, axes.rows, axes.columns, axes.depth].map(size);
        let padding = (tile.batch * tile.rows * tile.columns).saturating_sub(product.results.tile);
        count.footprint.accumulators += product.dtypes[0].accumulator().bytes(padding);
    }
    // The matrix unit reads a stage where it lies only if it is 16 bits wide. Any other operand is laid out again.
    let is_a_stage = |axes| {
        let mut stages = count.transfers.iter().filter(|it| it.is_pipelined && !it.is_store && it.dtype.bits() == 16);
        stages.any(|stage| body.bases(stage.axes) == body.bases(axes))
    };
    let copies = blocks.matrix_operands().filter(|&(axes, _, is_loaded)| !is_loaded || !is_a_stage(axes));
    let reserved = (SCRATCH_BYTES + copies.map(|(_, bytes, _)| bytes).sum::<u64>()) as f64;
    Ok(Padded { count, reserved })
}

/// A warning for each product that Triton cannot multiply at the rate at which the launch is priced.
pub(super) fn slower_than_priced(
    launch: &Launch,
    architecture: Architecture,
    platform: &Platform,
    request: &Request,
) -> Vec<String> {
    let rate = |(dtype, precision)| platform.types.product(dtype, precision, request).matrix.map(|unit| unit.rate);
    let warning = |product: MatrixProduct| {
        let [left, right] = product.operands;
        let dtype = std::cmp::max_by_key(right, left, |dtype| dtype.bits());
        let priced = rate((dtype, product.precision))?;
        let dot = architecture.dot(&product, request.numerics).filter(|_| architecture.has_matrix_instructions());
        let how = match dot.and_then(|dot| Some((dot.0, rate(dot)?))) {
            Some((_, reached)) if reached >= priced => return None,
            Some((wider, _)) => format!("as {wider}"),
            None => "without the matrix unit".to_owned(),
        };
        let types = if left == right { left.to_string() } else { format!("{left} by {right}") };
        Some(format!("Triton multiplies {types} {how} on {architecture}, so its kernels will be slower than estimated"))
    };
    let blocks = Blocks::new(&launch.body, |axis| launch.plan.tile(axis));
    blocks.matrix_products().filter(|_| launch.cost.time.matrix.0 > 0.0).filter_map(warning).collect()
}
