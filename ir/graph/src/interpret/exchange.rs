//! What a collective gives each device.

use itertools::Itertools;

use super::{movement, reduce};
use crate::{Collective, Reducer, Scalar, SliceRange, TensorType, Unpacked};

/// By device, the result of a well-typed collective, which has the type `ty`. Equal results share their elements.
pub(super) fn exchange(collective: &Collective, operands: &[Unpacked], ty: &TensorType) -> Vec<Unpacked> {
    let mut results = vec![Unpacked::splat(ty.clone(), Scalar::ZERO); operands.len()];
    if let Collective::Permute { pairs, .. } = collective {
        pairs.iter().for_each(|&[from, to]| results[to] = operands[from].clone());
    }
    for group in collective.groups().filter(|_| ty.elements() > 0).iter().flat_map(|groups| groups.lists()) {
        let given = group.iter().map(|&device| &operands[device]).collect_vec();
        group.iter().zip(within_group(collective, &given, ty)).for_each(|(&device, result)| results[device] = result);
    }
    results
}

fn within_group(collective: &Collective, given: &[&Unpacked], ty: &TensorType) -> Vec<Unpacked> {
    let members = given.len();
    match *collective {
        Collective::AllReduce { reducer, .. } => vec![combined(given, reducer); members],
        Collective::AllGather { axis, .. } => vec![movement::concatenate(given, axis, ty.clone()); members],
        Collective::ReduceScatter { reducer, axis, .. } => {
            let total = combined(given, reducer);
            (0..members).map(|member| part(&total, axis, member, members)).collect()
        }
        Collective::AllToAll { split, join, .. } => {
            let received = |member| {
                let parts = given.iter().map(|x| part(x, split, member, members)).collect_vec();
                movement::concatenate(&parts.iter().collect_vec(), join, ty.clone())
            };
            (0..members).map(received).collect()
        }
        Collective::Permute { .. } => unreachable!("a permute has no groups"),
    }
}

fn combined(given: &[&Unpacked], reducer: Reducer) -> Unpacked {
    let ty = given[0].ty();
    let stacked = movement::concatenate(given, 0, TensorType::new(ty.dtype, &[given.len(), ty.elements()]));
    reduce::reduce(&stacked, reducer, &[0], TensorType::new(ty.dtype, &[ty.elements()])).reshaped(&ty.shape)
}

/// The `index`th of `count` equal parts.
fn part(x: &Unpacked, axis: usize, index: usize, count: usize) -> Unpacked {
    let mut ranges = x.ty().shape.iter().map(|&extent| SliceRange::whole(extent)).collect_vec();
    let extent = ranges[axis].end / count;
    ranges[axis] = SliceRange { start: index * extent, end: (index + 1) * extent, step: 1 };
    movement::slice(x, &ranges)
}
