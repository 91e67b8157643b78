//! A stable sort under a program's own comparator, which need not be consistent.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{Run, RunError};
use crate::{Graph, Op, Scalar, Tensor};

pub(super) fn sort(run: &mut Run, xs: &[&Tensor], axis: usize, before: &Graph) -> Result<Vec<Tensor>, RunError> {
    let (shape, count) = (&xs[0].ty().shape, xs[0].elements().len());
    let (extent, stride) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let mut comparator = Comparator { graph: before, operands: xs, values: Vec::new() };
    let mut sources = vec![0; count];
    for line in 0..count / extent.max(1) {
        let first = line / stride * stride * extent + line % stride;
        let positions = (0..extent).map(|i| first + i * stride);
        let sorted = merge_sort(positions.clone().collect(), |a, b| comparator.before(run, [a, b]))?;
        positions.zip(sorted).for_each(|(position, source)| sources[position] = source);
    }
    let permute = |x: &&Tensor| Tensor::new(x.ty().clone(), sources.iter().map(|&at| x.elements()[at]).collect());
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

struct Comparator<'a> {
    graph: &'a Graph,
    operands: &'a [&'a Tensor],
    /// The value of each node, kept between comparisons for its storage.
    values: Vec<Scalar>,
}

impl Comparator<'_> {
    fn before(&mut self, run: &mut Run, pair: [usize; 2]) -> Result<bool, RunError> {
        if let Some(verdict) = self.on_scalars(pair) {
            return Ok(verdict != Scalar::ZERO);
        }
        let entries = |x: &&Tensor| pair.map(|at| Tensor::scalar(x.ty().dtype, x.elements()[at]));
        run.holds(self.graph, &self.operands.iter().flat_map(entries).collect_vec())
    }

    /// The verdict, reached without making a tensor, if the comparator is plain scalar arithmetic.
    fn on_scalars(&mut self, pair: [usize; 2]) -> Option<Scalar> {
        self.values.clear();
        for id in self.graph.ids() {
            let node = &self.graph[id];
            let value = match &node.op {
                Op::Parameter(position) => self.operands[position / 2].elements()[pair[position % 2]],
                Op::Constant(tensor) if node.ty.rank() == 0 => tensor.elements()[0],
                Op::Map(op) => {
                    let args: SmallVec<[_; 3]> = node.operands.iter().map(|x| self.values[x.index()]).collect();
                    op.apply(self.graph[*node.operands.last()?].ty.dtype, &args)
                }
                _ => return None,
            };
            self.values.push(value);
        }
        Some(self.values[self.graph.outputs()[0].value.index()])
    }
}
