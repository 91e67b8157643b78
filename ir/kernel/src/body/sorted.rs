//! A grouped product as a block language runs it: in three launches, none of which waits for the host.
//!
//! ```text
//! matrices[pick] = ids[pick], clamped
//! picks[tile, row], owners[tile] = the picks sorted by matrix, in tiles that each have one
//! y[picks[tile, row], n] = sum over k of x[picks[tile, row], k] * w[owners[tile], k, n]
//! ```
//!
//! The first and the last are ordinary bodies, so whatever is fused with the product follows. The last has the
//! stand-in's axes and plan, with as many tiles as any routing can need in place of its groups.

use std::sync::Arc;

use fusewright_graph::{BinaryOp, DType, Scalar, TensorType};
use itertools::Itertools;

use super::grouped::Routing;
use super::{Access, Body, Buffer, BufferKind, Draft, Lookup, Node, Store, Value, Write};
use crate::affine::Affine;
use crate::{
    Axis, AxisSet, BlockOrder, Blocks, Cost, Demand, Launch, Mapping, Numerics, OrderKind, Pinned, Request, Target,
    routine,
};

/// The sort numbers picks, matrices and rows in 32 bits.
const MOST_ROWS: usize = 1 << 30;

/// The most picks that a block of the sort reads at once.
const SORT_BLOCK: usize = 1024;

/// The launches of a grouped product. Each body has the written one's buffers, and its own after those.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Grouping {
    /// Stores the number of each pick's matrix.
    pub numbering: Launch,
    /// The number of picks. In a tile, it marks a spare row.
    pub picks: usize,
    /// The number of matrices, and of blocks in the sort.
    pub matrices: usize,
    /// The picks of a tile.
    pub rows: usize,
    /// Reads the picks of each tile, and then its matrix, which is negative if the tile is empty.
    pub product: Launch,
    /// The product's axis that numbers the tiles.
    pub tile_axis: Axis,
    /// That of all but the product.
    pub(crate) cost: Cost,
}

impl Grouping {
    /// The picks that a block of the sort reads at once, and its warps.
    pub fn sort_block(&self) -> [usize; 2] {
        let block = self.picks.next_power_of_two().min(SORT_BLOCK);
        [block, routine::warps(block)]
    }

    /// Each block of the sort reads every pick twice: to count, and then to place its own.
    fn sort_demand(&self) -> Demand {
        const OPS_OF_A_PICK: f64 = 24.0;
        let (blocks, trips) = (self.matrices as f64, self.picks.div_ceil(SORT_BLOCK) as f64);
        Demand {
            bytes: 4.0 * (2.0 * self.picks as f64 + blocks * self.rows as f64),
            vector_ops: blocks * self.picks as f64 * OPS_OF_A_PICK,
            blocks,
            exchanges: 4.0 * (trips + 1.0),
            // What the first trips loaded is then in the SM's cache.
            loads: trips,
            ..Demand::default()
        }
    }
}

impl Routing<'_> {
    /// Whether the rows of a tile can be any picks: nothing is folded across them, and each has results of its own.
    pub(super) fn can_be_sorted(&self) -> bool {
        let body = self.body;
        let is_own = |store: &Store| match store.write {
            Write::Plain => store.access.lookups.is_empty(),
            Write::Scatter(reducer) => reducer.is_some(),
        };
        let clamps_alike = |node: &Node| match node {
            Node::Load(it) if self.names(it) => body.varying(it).map(|lookup| lookup.limit).eq(self.limits.clone()),
            Node::Window { bindings, .. } => bindings.iter().all(|it| !it.index.axes().meets(self.axes)),
            _ => true,
        };
        !body.folded_axes().meets(self.axes)
            && body.stores.iter().all(|store| self.axes.is_subset(store.axes) && is_own(store))
            && body.nodes.iter().all(clamps_alike)
    }

    /// The launches that do what `priced`, a launch of the stand-in, stands for.
    pub(super) fn grouping(&self, priced: &Launch, target: &dyn Target, request: &Request) -> Option<Grouping> {
        let [tile_axis, row] = self.group_and_row(&mut Draft::of(self.body))?;
        let (mut plan, planned) = (priced.plan.clone(), priced.plan.tile(row));
        // The rows that pad a block may as well hold picks.
        let size = |rows| {
            let blocks = Blocks::new(&priced.body, |axis| if axis == row { rows } else { plan.tile(axis) });
            blocks.elements(row.into())
        };
        let rows = Some(planned.next_power_of_two()).filter(|&it| size(it) == size(planned)).unwrap_or(planned);
        let tiles = (self.picks / rows).checked_add(self.matrices).filter(|it| it.saturating_mul(rows) < MOST_ROWS)?;
        plan.tiles[row.index()] = rows;

        // The stand-in was priced without the roundings that relaxed numerics leave out.
        let body = self.sorted(tiles, rows)?;
        let body = if request.numerics == Numerics::Strict { body } else { body.lightened() };
        let mut product = Launch::new(Arc::new(body), plan, priced.cost);
        let mut grid = *priced.mapping.grid()?;
        let spread = product.plan.order[..product.plan.spread].iter().map(|&it| product.plan.trips(&product.body, it));
        grid.blocks = spread.fold(1, usize::saturating_mul) as u64;
        // The tiles of one matrix run together, so that it is read from memory once.
        let height = priced.plan.trips(&priced.body, row).next_power_of_two();
        let columns = product.body.parallel_axes() - tile_axis.into() - row.into();
        grid.order = match request.pinned.order {
            Some(OrderKind::RowMajor) => BlockOrder::RowMajor,
            _ => BlockOrder::Grouped { rows: tile_axis.into(), columns, height },
        };
        product.mapping = Mapping::Grid(grid);

        let whole = request.pinning(&Pinned { split: Some(1), persistent: Some(false), ..Pinned::default() });
        let numbering = target.schedule(&Arc::new(self.numbering()), &whole).ok()?.pop()?;
        let (picks, matrices, cost) = (self.picks, self.matrices, numbering.cost);
        let mut grouping = Grouping { numbering, picks, matrices, rows, product, tile_axis, cost };
        grouping.cost = cost.then(&target.roofline(&grouping.sort_demand(), request));
        Some(grouping)
    }

    /// The body that stores each pick's matrix, numbered in row-major order of the clamped ids.
    fn numbering(&self) -> Body {
        let mut draft = Draft::of(self.body);
        let mut number = None;
        for (&id, &limit) in self.ids.iter().zip(&self.limits) {
            let dtype = self.body.facts(id).dtype;
            let wide = if dtype.bits() < 32 { DType::I32 } else { dtype };
            let id = draft.convert(id, wide);
            let id = with_constant(&mut draft, BinaryOp::Max, id, 0, wide);
            let id = with_constant(&mut draft, BinaryOp::Min, id, limit, wide);
            let id = draft.convert(id, DType::I32);
            let outer = number.map(|it| with_constant(&mut draft, BinaryOp::Mul, it, limit + 1, DType::I32));
            number = Some(outer.map_or(id, |outer| draft.binary(BinaryOp::Add, outer, id)));
        }
        let access = table(&mut draft, &self.axes.iter().collect_vec());
        let store = |value| Store { access, value, axes: self.axes, write: Write::Plain };
        draft.stores = number.map(store).into_iter().collect();
        draft.finish()
    }

    /// The body over tiles and their rows in place of the picks. A spare row's pick is out of range, so its loads
    /// are clamped and its stores are dropped.
    fn sorted(&self, tiles: usize, rows: usize) -> Option<Body> {
        let (body, mut draft) = (self.body, Draft::of(self.body));
        let [tile, row] = self.group_and_row(&mut draft)?;
        (draft.axes[tile.index()].extent, draft.axes[row.index()].extent) = (tiles, rows);
        let [pick, matrix] = [&[tile, row][..], &[tile]].map(|axes| {
            let access = table(&mut draft, axes);
            draft.push(Node::Load(access))
        });
        let extents = self.axes.iter().map(|axis| body.extent(axis) as i64).collect_vec();
        let places = digits(&mut draft, pick, &extents);
        let ids = digits(&mut draft, matrix, &self.limits.iter().map(|limit| limit + 1).collect_vec());
        // Takes the picks' terms out of an index, as lookups.
        let look_up = |index: &mut Affine| {
            let lookup = |((axis, &start), extent): ((Axis, &Value), &i64)| {
                let stride = index.coefficient(axis);
                *index = index.clone() - &(Affine::from(axis) * stride);
                Lookup { start, stride, limit: extent - 1 }
            };
            self.axes.iter().zip(&places).zip(&extents).map(lookup).collect_vec()
        };

        for value in body.values() {
            match body.node(value).clone() {
                Node::Load(mut access) if self.names(&access) => {
                    let varying = access.lookups.iter_mut().filter(|lookup| body.varies(lookup));
                    varying.zip(&ids).for_each(|(lookup, &id)| lookup.start = id);
                    draft.replace(value, Node::Load(access));
                }
                Node::Load(mut access) => {
                    access.lookups.extend(look_up(&mut access.offset).into_iter().filter(|it| it.stride != 0));
                    draft.replace(value, Node::Load(access));
                }
                Node::Index(dtype, mut index) if index.axes().meets(self.axes) => {
                    let lookups = look_up(&mut index);
                    let mut sum = draft.push(Node::Index(DType::I64, index));
                    for lookup in lookups {
                        let place = draft.convert(lookup.start, DType::I64);
                        let term = with_constant(&mut draft, BinaryOp::Mul, place, lookup.stride, DType::I64);
                        sum = draft.binary(BinaryOp::Add, sum, term);
                    }
                    let index = draft.convert(sum, dtype);
                    draft.define(value, index);
                }
                _ => {}
            }
        }
        for store in &mut draft.stores {
            store.access.lookups.extend(look_up(&mut store.access.offset));
            store.axes = (store.axes - self.axes) | AxisSet::from_iter([tile, row]);
            if store.write == Write::Plain {
                store.write = Write::Scatter(None);
            }
        }
        Some(draft.finish())
    }
}

/// A new buffer with an `i32` for each position of these axes.
fn table(draft: &mut Draft, axes: &[Axis]) -> Access {
    let shape = axes.iter().map(|axis| draft.axes[axis.index()].extent).collect_vec();
    draft.buffers.push(Buffer::new(TensorType::new(DType::I32, &shape), BufferKind::Activation));
    Access::new(draft.buffers.len() - 1, Affine::flatten(&axes.iter().map(|&it| it.into()).collect_vec(), &shape))
}

/// The digits of a number in a mixed radix. The first is not reduced, so it shows a number that is out of range.
fn digits(draft: &mut Draft, number: Value, radices: &[i64]) -> Vec<Value> {
    let digit = |position: usize| {
        let quotient = match radices[position + 1..].iter().product() {
            1 => number,
            unit => with_constant(draft, BinaryOp::Div, number, unit, DType::I32),
        };
        match position {
            0 => quotient,
            _ => with_constant(draft, BinaryOp::Rem, quotient, radices[position], DType::I32),
        }
    };
    (0..radices.len()).map(digit).collect()
}

fn with_constant(draft: &mut Draft, op: BinaryOp, x: Value, constant: i64, dtype: DType) -> Value {
    let constant = draft.push(Node::Constant(dtype, Scalar::from_i64(constant, dtype)));
    draft.binary(op, x, constant)
}
