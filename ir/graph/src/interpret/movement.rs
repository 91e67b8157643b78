//! Ops that rearrange elements at positions known before running.

use super::view::{Axis, View};
use crate::{Padding, Scalar, SliceRange, TensorType, Unpacked};

pub(super) fn iota(ty: TensorType, axis: usize) -> Unpacked {
    let extent = ty.shape[axis];
    let positions = (0..extent as i64).map(|position| Scalar::from_i64(position, ty.dtype)).collect();
    broadcast(&Unpacked::new(TensorType::new(ty.dtype, &[extent]), positions), &ty.shape, &[axis])
}

pub(super) fn broadcast(x: &Unpacked, shape: &[usize], axes: &[usize]) -> Unpacked {
    repeated(&x.ty().shape, shape, axes).tensor(x)
}

/// A tensor of shape `from`, seen as its broadcast to `to`.
pub(super) fn repeated(from: &[usize], to: &[usize], axes: &[usize]) -> View {
    let mut view = View { start: 0, axes: to.iter().map(|&extent| Axis { extent, stride: 0 }).collect() };
    for (source, &axis) in View::of(from).axes.iter().zip(axes).filter(|(source, _)| source.extent > 1) {
        view.axes[axis] = *source;
    }
    view
}

pub(super) fn transpose(x: &Unpacked, order: &[usize]) -> Unpacked {
    let whole = View::of(&x.ty().shape);
    View { start: 0, axes: order.iter().map(|&axis| whole.axes[axis]).collect() }.tensor(x)
}

pub(super) fn slice(x: &Unpacked, ranges: &[SliceRange]) -> Unpacked {
    let mut view = View::of(&x.ty().shape);
    for (axis, range) in ranges.iter().enumerate() {
        view.narrow(axis, range.start, range.extent(), range.step as isize);
    }
    view.tensor(x)
}

pub(super) fn reverse(x: &Unpacked, axes: &[usize]) -> Unpacked {
    let shape = &x.ty().shape;
    let mut view = View::of(shape);
    for &axis in axes {
        view.narrow(axis, shape[axis] - 1, shape[axis], -1);
    }
    view.tensor(x)
}

pub(super) fn pad(x: &Unpacked, fill: Scalar, padding: &[Padding], ty: TensorType) -> Unpacked {
    let (mut from, mut into) = (View::of(&x.ty().shape), View::of(&ty.shape));
    for (axis, padding) in padding.iter().enumerate() {
        let kept = padding.kept(x.ty().shape[axis]);
        if kept.is_empty() {
            return Unpacked::splat(ty, fill);
        }
        from.narrow(axis, kept.start, kept.len(), 1);
        into.narrow(axis, padding.position(kept.start), kept.len(), padding.interior as isize + 1);
    }
    let mut elements = vec![fill; ty.elements()];
    into.write(&mut elements, from.tensor(x).elements());
    Unpacked::new(ty, elements)
}

pub(super) fn concatenate(parts: &[&Unpacked], axis: usize, ty: TensorType) -> Unpacked {
    let rows: usize = ty.shape[..axis].iter().product();
    let mut elements = Vec::with_capacity(ty.elements());
    for row in 0..rows {
        for part in parts {
            let length = part.elements().len() / rows;
            elements.extend_from_slice(&part.elements()[row * length..][..length]);
        }
    }
    Unpacked::new(ty, elements)
}
