//! Reductions and sorts. A combiner is spelt with plain reducers wherever it can be, since only those fuse.

use fusewright_graph::{Dims, Id, Op, Reducer, Scalar, SliceRange, Tensor, Window};
use itertools::{Itertools, izip};
use smallvec::smallvec;

use super::Lowering::Many;
use super::combiner::{Choice, Combiner};
use super::{Site, Table, check_axes, formula, push_all};
use crate::Result;
use crate::diagnostic::ensure;
use crate::fold::fold;
use crate::stablehlo::importer::{Ids, Importer};

pub const OPS: Table = &[
    ("stablehlo.reduce", Many(reduce)),
    ("stablehlo.sort", Many(sort)),
    ("chlo.top_k", Many(top_k)),
    ("@mhlo.topk", Many(top_k)),
];

/// The operands of a `reduce` or a `reduce_window`, in the combiner's types. There is at least one input.
pub struct Reduction {
    pub combiner: Combiner,
    pub inputs: Ids,
    pub initial: Ids,
}

impl Reduction {
    pub fn read<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Self> {
        let (inputs, initial) = site.operands.split_at(site.operands.len() / 2);
        let are_paired = inputs.len() == initial.len() && initial.iter().all(|&value| cx.b.rank(value) == 0);
        ensure!(are_paired && !inputs.is_empty(), "each input of `{}` needs a scalar initial value", site.op.name);
        ensure!(inputs.iter().map(|&input| cx.b.shape(input)).all_equal(), "the shapes of the inputs differ");
        let combiner = Combiner::read(cx, site, 0)?;
        Ok(Self { inputs: combiner.promote(cx, inputs)?, initial: combiner.promote(cx, initial)?, combiner })
    }

    /// The last resort: a kernel of its own that runs the combiner.
    pub fn in_general(self, cx: &mut Importer<'_>, windows: Vec<Window>) -> Result<Ids> {
        let op = Op::ReduceWith { windows, combine: self.combiner.into_region()? };
        push_all(cx, op, &[self.inputs, self.initial].concat())
    }
}

/// Combines a reduction's result with its initial value, unless that changes nothing.
pub fn with_initial(cx: &mut Importer<'_>, reducer: Reducer, reduced: Id, initial: Id) -> Result<Id> {
    if is_identity(cx, reducer, initial) { Ok(reduced) } else { cx.b.binary(reducer.binary(), reduced, initial) }
}

pub fn is_identity(cx: &Importer<'_>, reducer: Reducer, value: Id) -> bool {
    is_scalar(cx, value, reducer.identity(cx.b.dtype(value)))
}

fn is_scalar(cx: &Importer<'_>, value: Id, expected: Scalar) -> bool {
    fold(&cx.b.graph, value).is_some_and(|known| known.elements() == [expected])
}

fn reduce<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let (reduction, axes) = (Reduction::read(cx, site)?, site.attribute(&["dimensions"]).dims()?);
    let ty = cx.b.ty(reduction.inputs[0]).clone();
    check_axes(&axes, &ty)?;
    if let Some(reducers) = reduction.combiner.reducers() {
        let each = |(reducer, &input, &initial)| {
            let reduced = cx.b.reduce(reducer, input, &axes, false)?;
            with_initial(cx, reducer, reduced, initial)
        };
        return izip!(reducers, &reduction.inputs, &reduction.initial).map(each).collect();
    }
    let kept: Dims = (0..ty.rank()).filter(|axis| !axes.contains(axis)).map(|axis| ty.shape[axis]).collect();
    if ty.elements() == 0 {
        return reduction.initial.iter().map(|&initial| cx.b.broadcast_to(initial, &kept)).collect();
    }
    if let Some(choice) = reduction.combiner.choice() {
        return choose(cx, &reduction, choice, &axes);
    }
    let window = |(axis, &extent)| Window { size: if axes.contains(&axis) { extent } else { 1 }, ..Window::UNIT };
    let results = reduction.in_general(cx, ty.shape.iter().enumerate().map(window).collect())?;
    results.into_iter().map(|result| cx.b.reshape(result, &kept)).collect()
}

/// Finds the best value, then the best of the indices that have it.
fn choose(cx: &mut Importer<'_>, reduction: &Reduction, choice: Choice, axes: &[usize]) -> Result<Ids> {
    let (values, indices) = (reduction.inputs[0], reduction.inputs[1]);
    let best = cx.b.reduce(choice.value, values, axes, false)?;
    let shape = cx.b.shape(values);
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let spread = cx.b.push(Op::Broadcast { shape, axes: kept }, &[best])?;
    let dtype = cx.b.dtype(indices);
    let worst = cx.b.push(Op::Constant(Tensor::scalar(dtype, choice.index.identity(dtype))), &[])?;
    let candidates = formula(cx, "indices_of", &[values, spread, indices, worst], &[])?;
    let index = cx.b.reduce(choice.index, candidates, axes, false)?;

    // The usual start, the worst value at index 0, is what the first element amounts to when all are that bad.
    let counts = matches!(cx.b.graph[indices].op, Op::Iota { axis, .. } if axes.contains(&axis));
    let starts_at_first = counts && choice.index == Reducer::Min && is_scalar(cx, reduction.initial[1], Scalar::ZERO);
    if starts_at_first && is_identity(cx, choice.value, reduction.initial[0]) {
        return Ok(smallvec![best, index]);
    }
    reduction.combiner.apply(cx, &[reduction.initial[0], reduction.initial[1], best, index])
}

fn sort<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let (([first], _), dimension) = (site.leading()?, site.attribute(&["dimension"]));
    let axis = cx.b.axis(first, if dimension.is_present() { dimension.number("an integer")? } else { -1 })?;
    let before = Combiner::read(cx, site, 0)?.into_region()?;
    push_all(cx, Op::Sort { axis, before }, &site.operands)
}

fn top_k(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Ids> {
    let ([x], count) = (site.operands()?, site.attribute(&["k"]).index()?);
    let (axis, shape) = (cx.b.axis(x, -1)?, cx.b.shape(x));
    ensure!(count <= shape[axis], "cannot take the top {count} of {}", cx.b.ty(x));
    let positions = cx.b.iota(&shape, axis)?;
    let mut ranges = shape.iter().map(|&extent| SliceRange::whole(extent)).collect_vec();
    ranges[axis].end = count;
    // Floats go by their total order, in which a NaN's sign counts and -0 is below 0.
    let dtype = cx.b.dtype(x);
    let keys = if dtype.is_float() { formula(cx, "total_order", &[x], &[])? } else { x };
    let largest = site.attribute(&["largest"]);
    let sorted = cx.b.sort(&[keys, positions], axis, !largest.is_present() || largest.flag()?)?;
    // The values are picked and not decoded from their keys, so that a gradient can pass.
    let positions = cx.b.slice(sorted[1], ranges)?;
    let values = formula(cx, "picked", &[x, positions], &[])?;
    Ok(smallvec![values, positions])
}
