//! Reads and writes at run-time positions.
//!
//! StableHLO packs the starts into one tensor and interleaves positions with blocks. The IR has a tensor of starts
//! for each axis, and puts positions first.

use fusewright_graph::{Dims, Id, Op, Reducer, ScalarOp, SliceRange, TensorType, UnaryOp};
use itertools::{Itertools, izip};

use super::Lowering::{Many, One};
use super::combiner::Combiner;
use super::control::repeat;
use super::{Site, Table, check_axes, known_integers};
use crate::Result;
use crate::diagnostic::ensure;
use crate::stablehlo::attribute::to_dims;
use crate::stablehlo::importer::{Ids, Importer};

pub const OPS: Table = &[
    ("stablehlo.dynamic_slice", One(dynamic_slice)),
    ("stablehlo.dynamic_update_slice", One(dynamic_update_slice)),
    ("stablehlo.gather", One(gather)),
    ("stablehlo.dynamic_gather", One(dynamic_gather)),
    ("stablehlo.scatter", Many(scatter)),
];

fn dynamic_slice(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let ([table], starts) = site.leading()?;
    let sizes = site.attribute(&["sizes", "slice_sizes"]).dims()?;
    ensure!(starts.iter().all(|&start| cx.b.rank(start) == 0), "each start must be a scalar");
    cx.b.push(Op::Gather { axes: (0..cx.b.rank(table)).collect(), sizes }, &site.operands)
}

fn dynamic_update_slice(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let ([table, _], _) = site.leading()?;
    cx.b.push(Op::Update((0..cx.b.rank(table)).collect()), &site.operands)
}

fn gather(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    gather_blocks(cx, site, site.operands()?, site.attribute(&["slice_sizes"]).dims()?)
}

fn dynamic_gather(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [table, indices, sizes] = site.operands()?;
    gather_blocks(cx, site, [table, indices], to_dims(&known_integers(cx, sizes, "slice sizes")?, "slice_sizes")?)
}

fn gather_blocks(cx: &mut Importer<'_>, site: &Site<'_>, [table, indices]: [Id; 2], sizes: Dims) -> Result<Id> {
    let layout = Layout::read(cx, site, table, indices)?;
    let op = Op::Gather { axes: layout.axes.clone(), sizes: sizes.clone() };
    let blocks = cx.b.push(op, &[&[table], &layout.starts[..]].concat())?;
    let blocks = cx.b.broadcast_to(blocks, &[&layout.positions[..], &sizes].concat())?;
    let shape: Dims = layout.positions.iter().copied().chain(layout.kept.iter().map(|&axis| sizes[axis])).collect();
    let blocks = cx.b.reshape(blocks, &shape)?;
    cx.b.transpose(blocks, &(0..shape.len()).sorted_by_key(|&axis| layout.order[axis]).collect::<Dims>())
}

fn scatter<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let count = site.operands.len() / 2;
    ensure!(count > 0 && site.operands.len() % 2 == 1, "`scatter` takes tables, indices, and an update for each table");
    let combiner = Combiner::read(cx, site, 0)?;
    let tables = combiner.promote(cx, &site.operands[..count])?;
    let layout = Layout::read(cx, site, tables[0], site.operands[count])?;
    let updates = combiner.promote(cx, &site.operands[count + 1..])?;
    let blocks: Ids = updates.iter().map(|&update| layout.blocks(cx, update, cx.b.rank(tables[0]))).try_collect()?;
    let (axes, starts) = (&layout.axes[..], &layout.starts[..]);

    if (0..count).all(|i| combiner.reducer(i).is_some() || combiner.replaces(i) || combiner.subtracts(i)) {
        let each = |position: usize| {
            let (mut block, mut reducer) = (blocks[position], combiner.reducer(position));
            if combiner.subtracts(position) {
                (block, reducer) = (cx.b.map(ScalarOp::Unary(UnaryOp::Neg), &[block])?, Some(Reducer::Sum));
            }
            cx.b.push(Op::Scatter { axes: axes.into(), reducer }, &[&[tables[position], block], starts].concat())
        };
        return (0..count).map(each).collect();
    }
    let positions = layout.positions.iter().product();
    if positions <= 1 || site.attribute(&["unique_indices"]).flag()? {
        return combine_once(cx, &combiner, axes, [&tables, &blocks, starts]);
    }
    // Blocks may overlap, and each must see what the last one wrote.
    let mut carried = tables;
    for &tensor in blocks.iter().chain(starts) {
        carried.push(cx.b.reshape(tensor, &[&[positions], &cx.b.shape(tensor)[layout.positions.len()..]].concat())?);
    }
    let results = repeat(cx, positions, &carried, |cx, position, values| {
        let row = |&tensor: &Id| cx.b.gather(tensor, &[0], &[position]);
        let rows: Ids = values[count..].iter().map(row).try_collect()?;
        combine_once(cx, &combiner, axes, [&values[..count], &rows[..count], &rows[count..]])
    })?;
    Ok(results[..count].into())
}

/// Reads blocks that do not overlap, combines them with the new ones, and writes them back.
fn combine_once(cx: &mut Importer<'_>, combiner: &Combiner, axes: &[usize], operands: [&[Id]; 3]) -> Result<Ids> {
    let [tables, blocks, starts] = operands;
    let mut old = Ids::new();
    for (&table, &block) in izip!(tables, blocks) {
        let sizes = cx.b.shape(block)[cx.b.rank(block).saturating_sub(cx.b.rank(table))..].into();
        old.push(cx.b.push(Op::Gather { axes: axes.into(), sizes }, &[&[table], starts].concat())?);
    }
    let combined = combiner.apply(cx, &[&old, blocks].concat())?;
    let op = Op::Scatter { axes: axes.into(), reducer: None };
    izip!(tables, combined).map(|(&table, block)| cx.b.push(op.clone(), &[&[table, block], starts].concat())).collect()
}

/// The dimension numbers of a gather or a scatter, in the IR's terms.
struct Layout {
    /// The table's axes that have a start, and those starts.
    axes: Dims,
    starts: Ids,
    /// The shape of the starts.
    positions: Dims,
    /// The table's axes that a block keeps.
    kept: Dims,
    /// Where each axis of the positions, then each kept axis, lies in the gathered or the scattered tensor.
    order: Dims,
}

impl Layout {
    fn read(cx: &mut Importer<'_>, site: &Site<'_>, table: Id, indices: Id) -> Result<Self> {
        let window = site.attribute(&["offset_dims", "update_window_dims"]).dims()?;
        let dropped = site.attribute(&["collapsed_slice_dims", "inserted_window_dims"]).dims()?;
        let indexed = site.attribute(&["start_index_map", "scatter_dims_to_operand_dims"]).dims()?;
        let batch = site.attribute(&["operand_batching_dims", "input_batching_dims"]).dims()?;
        let index_batch = site.attribute(&["start_indices_batching_dims", "scatter_indices_batching_dims"]).dims()?;
        let vector = site.attribute(&["index_vector_dim"]).index_or(0)?;

        let mut shape = cx.b.shape(indices);
        if vector == shape.len() {
            shape.push(1);
        }
        let indices = cx.b.reshape(indices, &shape)?;
        let (ty, index_ty) = (cx.b.ty(table).clone(), cx.b.ty(indices));
        check_axes(index_batch.iter().chain(&[vector]), index_ty)?;
        check_axes(dropped.iter().chain(&batch), &ty)?;
        check_axes(indexed.iter().chain(&batch), &ty)?;
        let entries = shape[vector];
        ensure!(entries == indexed.len(), "an index of length {entries} cannot give starts for the axes {indexed:?}");
        let are_paired = batch.iter().map(|&axis| ty.shape[axis]).eq(index_batch.iter().map(|&axis| shape[axis]));
        ensure!(are_paired, "the batch axes of {ty} and {index_ty} differ");
        let mut positions = shape.clone();
        positions.remove(vector);

        let mut starts = Vec::new();
        for (entry, &axis) in indexed.iter().enumerate() {
            let mut ranges = shape.iter().map(|&extent| SliceRange::whole(extent)).collect_vec();
            ranges[vector] = SliceRange { start: entry, end: entry + 1, step: 1 };
            let start = cx.b.slice(indices, ranges)?;
            starts.push((axis, cx.b.reshape(start, &positions)?));
        }
        for (&axis, &along) in izip!(&batch, &index_batch) {
            starts.push((axis, cx.b.iota(&positions, along - usize::from(along > vector))?));
        }
        // Blocks that all start at the origin still need positions.
        if starts.is_empty() && ty.rank() > 0 {
            let zero = cx.b.scalar(0, cx.b.dtype(indices))?;
            starts.push((0, cx.b.broadcast_to(zero, &positions)?));
        }
        let (axes, starts) = starts.into_iter().sorted().unzip();

        let kept: Dims = (0..ty.rank()).filter(|axis| !dropped.contains(axis) && !batch.contains(axis)).collect();
        let rank = positions.len() + kept.len();
        let fits = window.len() == kept.len() && window.iter().chain(&[rank]).is_sorted_by(|a, b| a < b);
        ensure!(fits, "a block's axes must be {} rising axes below {rank}, not {window:?}", kept.len());
        let order = (0..rank).filter(|axis| !window.contains(axis)).chain(window.iter().copied()).collect();
        Ok(Self { axes, starts, positions, kept, order })
    }

    /// A scatter's update, as the positions followed by blocks of the table's rank.
    fn blocks(&self, cx: &mut Importer<'_>, update: Id, rank: usize) -> Result<Id> {
        let update = cx.b.transpose(update, &self.order)?;
        let TensorType { shape, .. } = cx.b.ty(update);
        let fits = shape.len() == self.order.len() && shape.starts_with(&self.positions);
        ensure!(fits, "the update must have a block for each of the positions {:?}", self.positions);
        let mut sizes = Dims::from_elem(1, rank);
        izip!(&self.kept, &shape[self.positions.len()..]).for_each(|(&axis, &extent)| sizes[axis] = extent);
        cx.b.reshape(update, &[&self.positions[..], &sizes].concat())
    }
}
