//! A plan as Triton compiles it: blocks padded to powers of two, and the way of each operand to the matrix unit.

use fusewright_graph::{DType, Precision};
use fusewright_kernel::lowered::{Node, Value};
use fusewright_kernel::{Amount, Architecture, AxisSet, Blocks, Body, BufferKind, Count, Numerics, Product, Transfer};
use smallvec::SmallVec;

use crate::search::TooLarge;

/// The widest access of one thread.
pub(super) const VECTOR_BYTES: u64 = 16;

/// The narrowest asynchronous copy.
const COPY_BYTES: u64 = 4;

/// The most rows or columns of a `tl.dot`. With more, the indices and the masks along that side spill.
const LONGEST_SIDE: u64 = 256;

/// The rows of a warp group's instruction. A smaller tile takes the instructions of single warps.
pub(super) const GROUP_ROWS: u64 = 64;

#[derive(Clone)]
pub(super) struct Form<'a> {
    pub body: &'a Body,
    pub blocks: Blocks<'a>,
    /// What the code does: it works on padding too, and reads a halo again for each tap.
    pub count: Count,
    /// The products that are a `tl.dot`.
    pub dots: SmallVec<[Dot; 2]>,
    /// By transfer, whether a loop copies it to shared memory ahead of its use.
    pub staged: SmallVec<[bool; 8]>,
    /// Whether a second loop takes the edge tiles, and so waits for its first loads as the first loop does.
    pub is_peeled: bool,
    /// The value and the buffer of each transfer that has a tensor descriptor.
    pub described: SmallVec<[(Value, usize); 3]>,
}

#[derive(Clone)]
pub(super) struct Dot {
    /// Its position among the count's products.
    pub product: usize,
    pub dtype: DType,
    pub precision: Precision,
    pub rows: u64,
    pub columns: u64,
    pub depth: u64,
    /// Whether it takes a warp group's instructions, which read shared memory by themselves.
    pub by_groups: bool,
    /// Whether it runs on the matrix unit at all.
    pub on_matrix: bool,
    pub operands: [Operand; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub value: Value,
    pub bytes: u64,
    pub feed: Feed,
    /// Whether a loop makes it anew on each trip.
    pub in_loop: bool,
    /// Whether it is more than a load.
    pub is_computed: bool,
    /// Whether it is made of an earlier product's result.
    pub follows_a_dot: bool,
}

/// How an operand reaches the matrix unit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Feed {
    /// The unit reads it in the stage that it was copied to.
    Staged,
    /// It passes through registers, and is then written to shared memory.
    Stored,
    /// It is a left operand that an earlier product left in registers, as attention's scores are.
    Chained,
}

impl<'a> Form<'a> {
    /// Refuses a `tl.dot` of more than two dimensions, which Triton compiles badly, or of operands to reshape.
    pub fn of(body: &'a Body, count: &Count, architecture: Architecture, numerics: Numerics) -> Result<Self, TooLarge> {
        let blocks = Blocks::new(body, |axis| count.extents[axis.index()] as usize);
        let mut count = padded(body, &blocks, count);
        let is_peeled = super::savings::deduct(body, &blocks, &mut count);
        let is_dot = |product: &Product| architecture.dot(&blocks.matrix_product(product.value)?, numerics);
        let products = count.products.iter().enumerate().filter_map(|(at, it)| Some((at, it, is_dot(it)?)));
        let products: SmallVec<[_; 2]> = products.collect();
        let surplus: f64 = products.iter().map(|(_, product, _)| surplus(&blocks, product)).product();
        if surplus > 1.0 {
            return Err(TooLarge(surplus));
        }
        let feeds_a_dot = body.feeding(&products.iter().map(|(_, product, _)| product.value).collect::<Vec<_>>());
        let is_staged = |it: &Transfer| {
            let can_copy = architecture.has_asynchronous_copies() && vector_bytes(it) >= COPY_BYTES;
            it.is_pipelined && !it.is_store && can_copy && feeds_a_dot(it.value)
        };
        let staged: SmallVec<[bool; 8]> = count.transfers.iter().map(is_staged).collect();
        let dot = |&(position, product, (dtype, precision)): &(usize, &Product, (DType, Precision))| {
            let (rows, columns, depth) = (product.tile.rows, product.tile.columns, product.tile.depth);
            let on_matrix = architecture.has_matrix_instructions() && precision == Precision::Default;
            let by_groups = on_matrix && architecture.has_warp_groups() && rows >= GROUP_ROWS && columns >= 8;
            let operand = |side: usize| {
                let value = body.facts(product.value).operands[side];
                let reaches = body.feeding(&[value]);
                let load = count.transfers.iter().position(|it| !it.is_store && it.value == body.unwindowed(value));
                // Only 16 bits can be transposed on the way out of shared memory.
                let lies_right = |at: usize| {
                    let along_depth =
                        count.transfers[at].alignment.is_some_and(|it| product.axes.depth.contains(it.axis));
                    count.transfers[at].dtype == dtype && (dtype.bits() == 16 || along_depth)
                };
                // What lies in a row's padding is cleared in registers, on every trip unless the last is apart.
                let is_cleared = load.and_then(|at| count.transfers[at].alignment).is_some_and(|it| {
                    let is_apart = !body.skips_tiles() && blocks.is_peeled(it.axis, &[]);
                    it.overhangs && product.axes.depth.contains(it.axis) && !is_apart
                });
                let follows_a_dot = products.iter().any(|(_, earlier, _)| reaches(earlier.value));
                let feed = match load {
                    Some(at) if staged[at] && lies_right(at) && !is_cleared => Feed::Staged,
                    _ if side == 0 && follows_a_dot && by_groups => Feed::Chained,
                    _ => Feed::Stored,
                };
                let in_loop = count.transfers.iter().any(|it| it.is_pipelined && !it.is_store && reaches(it.value));
                let is_computed = is_cleared || !matches!(body.node(value), Node::Load(_) | Node::Window { .. });
                let bytes = dtype.bytes([rows, columns][side].saturating_mul(depth));
                Operand { value, bytes, feed, in_loop, is_computed, follows_a_dot }
            };
            let operands = [0, 1].map(operand);
            Dot { product: position, dtype, precision, rows, columns, depth, by_groups, on_matrix, operands }
        };
        let dots = products.iter().map(dot).collect();
        drop(products);
        Ok(Self { body, blocks, count, dots, staged, is_peeled, described: SmallVec::new() })
    }

    /// The instructions, one for each thread, that a transfer takes for one tile.
    pub fn accesses(&self, transfer: &Transfer) -> u64 {
        if self.is_described(transfer) {
            return 0;
        }
        transfer.tile_bytes().div_ceil(vector_bytes(transfer))
    }

    /// Whether one product's result is an operand of another.
    pub fn is_chain(&self) -> bool {
        self.dots.iter().any(|dot| dot.operands[0].feed == Feed::Chained)
    }
}

/// The bytes that one thread moves at once.
fn vector_bytes(transfer: &Transfer) -> u64 {
    transfer.dtype.bytes(transfer.alignment.map_or(1, |it| it.elements)).min(VECTOR_BYTES)
}

/// How many times more elements a product's blocks have than one dimension of a fair length for each part.
fn surplus(blocks: &Blocks, product: &Product) -> f64 {
    let beside_the_largest = |axes: AxisSet| {
        let sizes = blocks.dimensions().iter().filter(|it| it.axes.meets(axes)).map(|it| it.size);
        blocks.elements(axes) / sizes.max().unwrap_or(1)
    };
    let axes = product.axes;
    let length = product.tile.rows.max(product.tile.columns).div_ceil(LONGEST_SIDE) as usize;
    let parts = [axes.rows, axes.columns, axes.depth].map(beside_the_largest);
    parts.into_iter().chain([length, blocks.elements(axes.batch)]).map(|factor| factor as f64).product()
}

fn padded(body: &Body, blocks: &Blocks, count: &Count) -> Count {
    // Flattened axes have fewer tiles than the plan's rectangles.
    let share = blocks.flattened().map_or(1.0, |flat| {
        let trips = |axis: fusewright_kernel::Axis| (body.extent(axis) as u64).div_ceil(count.extents[axis.index()]);
        flat.tiles as f64 / flat.axes.iter().map(|axis| trips(axis) as f64).product::<f64>()
    });
    let scaled = |number: u64| (number as f64 * share).round() as u64;
    let pad = |amount: &mut Amount, axes: AxisSet| {
        (amount.tile, amount.visits) = (blocks.elements(axes) as u64, scaled(amount.visits));
        amount.total = amount.tile.saturating_mul(amount.visits);
    };
    let mut count = count.clone();
    (count.blocks, count.tiles) = (scaled(count.blocks), scaled(count.tiles));
    for transfer in &mut count.transfers {
        let unpadded = transfer.elements.total;
        pad(&mut transfer.elements, transfer.axes);
        // A weight lies as it is written, but for a filter's taps.
        if transfer.kind == BufferKind::Weight && !transfer.is_indirect {
            let minor = transfer.alignment.map(|it| (count.extents[it.axis.index()], body.extent(it.axis) as u64));
            transfer.contiguity.run = match minor {
                Some((tile, extent)) if tile < extent => tile,
                _ => transfer.contiguity.run,
            };
        }
        // Neighbours along an axis are in neighbouring lanes only if it is the minor one of its dimension.
        transfer.alignment = transfer.alignment.filter(|it| {
            let shared = blocks.dimensions().iter().find(|own| own.axes.contains(it.axis) && own.axes.len() > 1);
            shared.is_none_or(|dimension| blocks.minor_first(dimension.axes)[0] == it.axis)
        });
        if let Some(alignment) = &mut transfer.alignment {
            let (axis, tile) = (alignment.axis, count.extents[alignment.axis.index()]);
            let alone = blocks.dimensions().iter().find(|it| it.axes == axis.into());
            let whole = alone.filter(|_| alignment.overhangs && tile >= body.extent(axis) as u64);
            alignment.elements = alignment.elements.min(whole.map_or(1 << tile.trailing_zeros(), |it| it.size as u64));
        }
        // A masked lane moves nothing.
        if !body.has_derived(transfer.axes) {
            transfer.elements.total = transfer.elements.total.min(unpadded);
        }
    }
    count.work.iter_mut().for_each(|work| pad(&mut work.elements, work.axes));
    for product in &mut count.products {
        let (axes, tile) = (product.axes, &mut product.tile);
        let sides = [axes.batch, axes.rows, axes.columns, axes.depth];
        [tile.batch, tile.rows, tile.columns, tile.depth] = sides.map(|axes| blocks.elements(axes) as u64);
        pad(&mut product.results, axes.batch | axes.rows | axes.columns);
        product.macs.visits = scaled(product.macs.visits);
        product.macs.tile = product.results.tile.saturating_mul(tile.depth);
    }
    count
}
