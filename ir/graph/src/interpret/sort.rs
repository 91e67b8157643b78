//! A stable sort under a program's own comparator, which need not be consistent.

use super::scalar_region::{ScalarRegion, Scalars};
use super::{Run, RunError};
use crate::{Graph, Scalar, Unpacked};

pub(super) fn sort(run: &mut Run, xs: &[&Unpacked], axis: usize, before: &Graph) -> Result<Vec<Unpacked>, RunError> {
    let (shape, count) = (&xs[0].ty().shape, xs[0].elements().len());
    let (extent, stride) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let mut comparator = ScalarRegion::new(before);
    let mut before = |a: usize, b: usize| {
        let entries: Scalars = xs.iter().flat_map(|x| [x.elements()[a], x.elements()[b]]).collect();
        Ok(comparator.call(run, &entries)?[0] != Scalar::ZERO)
    };
    let mut sources = vec![0; count];
    for line in 0..count / extent.max(1) {
        let first = line / stride * stride * extent + line % stride;
        let positions = (0..extent).map(|i| first + i * stride);
        let sorted = merge_sort(positions.clone().collect(), &mut before)?;
        positions.zip(sorted).for_each(|(position, source)| sources[position] = source);
    }
    let permute = |x: &&Unpacked| Unpacked::new(x.ty().clone(), sources.iter().map(|&at| x.elements()[at]).collect());
    Ok(xs.iter().map(permute).collect())
}

/// The standard library's sorts may panic on an order that is not total, such as `<` among NaNs.
fn merge_sort(
    mut entries: Vec<usize>,
    mut before: impl FnMut(usize, usize) -> Result<bool, RunError>,
) -> Result<Vec<usize>, RunError> {
    let mut width = 1;
    while width < entries.len() {
        let mut merged = Vec::with_capacity(entries.len());
        for pair in entries.chunks(2 * width) {
            let (mut left, mut right) = pair.split_at(width.min(pair.len()));
            while let (Some(&a), Some(&b)) = (left.first(), right.first()) {
                let earlier = if before(b, a)? { &mut right } else { &mut left };
                merged.extend(earlier.split_off_first());
            }
            merged.extend(left.iter().chain(right));
        }
        (entries, width) = (merged, 2 * width);
    }
    Ok(entries)
}
