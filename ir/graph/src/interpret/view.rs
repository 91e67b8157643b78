//! Strided views of row-major elements. Every op that moves data reads or writes through one.

use smallvec::{SmallVec, smallvec};

use crate::{Dims, Scalar, TensorType, Unpacked};

/// Some positions of a tensor, as a tensor of their own. It is never empty.
pub(super) struct View {
    /// The first position.
    pub start: usize,
    pub axes: SmallVec<[Axis; 5]>,
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub extent: usize,
    pub stride: isize,
}

impl View {
    /// The whole of a tensor.
    pub fn of(shape: &[usize]) -> Self {
        let mut axes: SmallVec<[Axis; 5]> = shape.iter().map(|&extent| Axis { extent, stride: 1 }).collect();
        for axis in (1..shape.len()).rev() {
            axes[axis - 1].stride = axes[axis].stride * shape[axis] as isize;
        }
        Self { start: 0, axes }
    }

    /// Keeps `extent` positions of an axis, `step` apart, from `first`.
    pub fn narrow(&mut self, axis: usize, first: usize, extent: usize, step: isize) {
        let stride = self.axes[axis].stride;
        self.start = self.start.wrapping_add_signed(first as isize * stride);
        // A step that is never taken may be large enough to overflow.
        self.axes[axis] = Axis { extent, stride: if extent > 1 { stride * step } else { 0 } };
    }

    /// The viewed elements of `x`, which are shared if they are all of it, in order.
    pub fn tensor(&self, x: &Unpacked) -> Unpacked {
        let shape: Dims = self.axes.iter().map(|axis| axis.extent).collect();
        let (outer, row) = self.rows();
        if outer.is_empty() && row.stride == 1 && row.extent == x.elements().len() {
            return x.reshaped(&shape);
        }
        let ty = TensorType { dtype: x.ty().dtype, shape };
        let mut elements = Vec::with_capacity(ty.elements());
        self.read(x.elements(), &mut elements);
        Unpacked::new(ty, elements)
    }

    /// Appends the viewed elements of `from` to `into`.
    pub fn read(&self, from: &[Scalar], into: &mut Vec<Scalar>) {
        self.for_each_row(|start, row| match row.stride {
            0 => into.resize(into.len() + row.extent, from[start]),
            1 => into.extend_from_slice(&from[start..start + row.extent]),
            _ => into.extend(row.positions(start).map(|position| from[position])),
        });
    }

    /// Replaces each viewed element of `into` by its combination with the next of `from`.
    pub fn combine(&self, into: &mut [Scalar], mut from: &[Scalar], combine: impl Fn(Scalar, Scalar) -> Scalar) {
        self.for_each_row(|start, row| {
            for (position, &new) in row.positions(start).zip(from) {
                into[position] = combine(into[position], new);
            }
            from = &from[row.extent..];
        });
    }

    /// Replaces the viewed elements of `into` by those of `from`.
    pub fn write(&self, into: &mut [Scalar], from: &[Scalar]) {
        self.combine(into, from, |_, new| new);
    }

    /// Visits the start of each row, in row-major order.
    fn for_each_row(&self, mut visit: impl FnMut(usize, Axis)) {
        let (outer, row) = self.rows();
        let mut index: Dims = smallvec![0; outer.len()];
        let mut start = self.start;
        'rows: loop {
            visit(start, row);
            for (i, axis) in index.iter_mut().zip(&outer).rev() {
                *i += 1;
                if *i < axis.extent {
                    start = start.wrapping_add_signed(axis.stride);
                    continue 'rows;
                }
                start = start.wrapping_add_signed(-axis.stride * (axis.extent - 1) as isize);
                *i = 0;
            }
            return;
        }
    }

    /// The same positions over as few axes as can be: the outer ones, and the row.
    fn rows(&self) -> (SmallVec<[Axis; 5]>, Axis) {
        let mut axes = SmallVec::<[Axis; 5]>::new();
        for axis in self.axes.iter().filter(|axis| axis.extent != 1) {
            match axes.last_mut() {
                Some(outer) if outer.stride == axis.stride * axis.extent as isize => {
                    *outer = Axis { extent: outer.extent * axis.extent, stride: axis.stride };
                }
                _ => axes.push(*axis),
            }
        }
        let row = axes.pop().unwrap_or(Axis { extent: 1, stride: 1 });
        (axes, row)
    }
}

impl Axis {
    #[inline]
    fn positions(self, start: usize) -> impl Iterator<Item = usize> {
        (0..self.extent as isize).map(move |i| start.wrapping_add_signed(i.wrapping_mul(self.stride)))
    }
}
