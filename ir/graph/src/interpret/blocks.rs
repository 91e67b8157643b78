//! Ops that read or write blocks of a table at run-time positions.

use super::view::View;
use crate::{Reducer, ScalarOp, TensorType, Unpacked};

pub(super) fn gather(
    table: &Unpacked,
    starts: &[&Unpacked],
    axes: &[usize],
    sizes: &[usize],
    ty: TensorType,
) -> Unpacked {
    let mut elements = Vec::with_capacity(ty.elements());
    for index in 0..starts.first().map_or(1, |starts| starts.elements().len()) {
        Block::locate(table, sizes, axes, starts, index).view.read(table.elements(), &mut elements);
    }
    Unpacked::new(ty, elements)
}

pub(super) fn scatter(
    table: &Unpacked,
    blocks: &Unpacked,
    starts: &[&Unpacked],
    axes: &[usize],
    reducer: Option<Reducer>,
) -> Unpacked {
    let ty = table.ty();
    let sizes = &blocks.ty().shape[blocks.ty().rank() - ty.rank()..];
    let combine = |old, new| reducer.map_or(new, |it| ScalarOp::Binary(it.binary()).apply(ty.dtype, &[old, new]));
    let mut elements = table.elements().to_vec();
    for (index, values) in blocks.elements().chunks(sizes.iter().product::<usize>().max(1)).enumerate() {
        let block = Block::locate(table, sizes, axes, starts, index);
        if !block.clamped {
            block.view.combine(&mut elements, values, combine);
        }
    }
    Unpacked::new(ty.clone(), elements)
}

pub(super) fn update(table: &Unpacked, block: &Unpacked, starts: &[&Unpacked], axes: &[usize]) -> Unpacked {
    let mut elements = table.elements().to_vec();
    if !block.elements().is_empty() {
        Block::locate(table, &block.ty().shape, axes, starts, 0).view.write(&mut elements, block.elements());
    }
    Unpacked::new(table.ty().clone(), elements)
}

struct Block {
    view: View,
    /// Whether it was moved so as to lie inside the table.
    clamped: bool,
}

impl Block {
    /// The block at the `index`th of the starts.
    fn locate(table: &Unpacked, sizes: &[usize], axes: &[usize], starts: &[&Unpacked], index: usize) -> Self {
        let shape = &table.ty().shape;
        let mut block = Self { view: View::of(shape), clamped: false };
        for (axis, &size) in sizes.iter().enumerate() {
            let along = axes.iter().position(|&indexed| indexed == axis).map(|position| starts[position]);
            let asked = along.map_or(0, |starts| starts.elements()[index].to_position(starts.ty().dtype));
            let start = asked.clamp(0, (shape[axis] - size) as i64);
            block.clamped |= start != asked;
            block.view.narrow(axis, start as usize, size, 1);
        }
        block
    }
}
