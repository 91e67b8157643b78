//! Contractions and convolutions, both as matrix products.

use itertools::Itertools;
use ndarray::ArrayView2;

use super::elementwise::rounded;
use super::movement::transpose;
use crate::{Conv, DType, Dims, Dot, Scalar, TensorType, Unpacked, Window};

/// The most elements of an input that a convolution unrolls at a time.
const PATCH_ELEMENTS: usize = 1 << 20;

pub(super) fn dot(spec: &Dot, lhs: &Unpacked, rhs: &Unpacked, ty: TensorType) -> Unpacked {
    let size = |x: &Unpacked, axes: &[usize]| axes.iter().map(|&axis| x.ty().shape[axis]).product::<usize>();
    let (rows, columns) = (spec.free_axes(0, lhs.ty().rank()), spec.free_axes(1, rhs.ty().rank()));
    let (m, k, n) = (size(lhs, &rows), size(lhs, &spec.contract[0]), size(rhs, &columns));
    if k == 0 {
        return Unpacked::splat(ty, Scalar::ZERO);
    }
    let arrange = |x, axes: [&Dims; 3]| transpose(x, &axes.into_iter().flatten().copied().collect::<Dims>());
    let lhs = arrange(lhs, [&spec.batch[0], &rows, &spec.contract[0]]);
    let rhs = arrange(rhs, [&spec.batch[1], &spec.contract[1], &columns]);
    let mut totals = Vec::with_capacity(ty.elements());
    for (lhs, rhs) in lhs.elements().chunks(m * k).zip(rhs.elements().chunks(k * n)) {
        multiply(ty.dtype, lhs, rhs, k, &mut totals);
    }
    rounded(ty, totals)
}

/// Multiplies each group's filters by the matrix of the input's patches, a run of pixels at a time.
pub(super) fn conv(spec: &Conv, input: &Unpacked, filter: &Unpacked, ty: TensorType) -> Unpacked {
    if input.elements().is_empty() {
        return Unpacked::splat(ty, Scalar::ZERO);
    }
    let (input, filter) = (transpose(input, &spec.input), transpose(filter, &spec.filter));
    let shape: Dims = spec.output.iter().map(|&axis| ty.shape[axis]).collect();
    let (image, pixels) = (&input.ty().shape[2..], shape[2..].iter().product());
    let (plane, depth) = (image.iter().product(), filter.elements().len() / shape[1]);
    let (group_inputs, group_outputs) = (filter.ty().shape[1], shape[1] / spec.groups);
    let run = (PATCH_ELEMENTS / depth).max(1);

    let mut totals = vec![Scalar::ZERO; ty.elements()];
    let (mut patches, mut products) = (Vec::new(), Vec::new());
    for first in (0..pixels).step_by(run) {
        let run = first..(first + run).min(pixels);
        let taps = (0..depth / group_inputs).cartesian_product(run.clone());
        let sources = taps.map(|(tap, pixel)| source(&spec.windows, image, &shape[2..], tap, pixel)).collect_vec();
        let groups =
            input.elements().chunks(group_inputs * plane).zip(filter.elements().chunks(group_outputs * depth).cycle());
        for ((channels, filters), totals) in groups.zip(totals.chunks_mut(group_outputs * pixels)) {
            patches.clear();
            for channel in channels.chunks(plane) {
                patches.extend(sources.iter().map(|source| source.map_or(Scalar::ZERO, |at| channel[at])));
            }
            products.clear();
            multiply(ty.dtype, filters, &patches, depth, &mut products);
            for (channel, row) in totals.chunks_mut(pixels).zip(products.chunks(run.len())) {
                channel[run.clone()].copy_from_slice(row);
            }
        }
    }
    let order: Dims = (0..shape.len()).sorted_by_key(|&axis| spec.output[axis]).collect();
    transpose(&rounded(TensorType { dtype: ty.dtype, shape }, totals), &order)
}

/// The pixel of the image under one tap of the window at one pixel of the result, all three in row-major order.
fn source(windows: &[Window], image: &[usize], result: &[usize], mut tap: usize, mut pixel: usize) -> Option<usize> {
    let (mut source, mut stride) = (0, 1);
    for (axis, window) in windows.iter().enumerate().rev() {
        source += stride * window.source(pixel % result[axis], tap % window.size, image[axis])?;
        (tap, pixel, stride) = (tap / window.size, pixel / result[axis], stride * image[axis]);
    }
    Some(source)
}

/// Appends the product of a matrix of `k` columns and one of `k` rows, not yet rounded to `dtype`.
fn multiply(dtype: DType, lhs: &[Scalar], rhs: &[Scalar], k: usize, into: &mut Vec<Scalar>) {
    let (m, n) = (lhs.len() / k, rhs.len() / k);
    if dtype.is_float() {
        let [lhs, rhs] = [lhs, rhs].map(|matrix| matrix.iter().map(|x| x.as_float()).collect_vec());
        let [lhs, rhs] = [((m, k), &lhs), ((k, n), &rhs)]
            .map(|(shape, values)| ArrayView2::from_shape(shape, values).expect("the matrix has whole rows"));
        into.extend(lhs.dot(&rhs).iter().map(|&total| Scalar::float(total)));
        return;
    }
    for row in lhs.chunks(k) {
        let mut totals = vec![0_i64; n];
        for (x, terms) in row.iter().zip(rhs.chunks(n)) {
            for (total, y) in totals.iter_mut().zip(terms) {
                *total = total.wrapping_add(x.as_int().wrapping_mul(y.as_int()));
            }
        }
        into.extend(totals.into_iter().map(Scalar::int));
    }
}
