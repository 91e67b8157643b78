//! Constants, and ops that move elements to places that are known before running.
//!
//! A `dynamic_` op is its static twin: its result's type, or an operand that folds, gives the shape.

use std::collections::hash_map::Entry;

use fusewright_graph::{DType, Dims, Id, Op, Padding, SliceRange, Tensor, TensorType};
use itertools::{Itertools, izip};

use super::Lowering::One;
use super::{Site, Table, check_axes, known_integers};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::stablehlo::attribute::{Integers, to_dims};
use crate::stablehlo::importer::Importer;
use crate::stablehlo::literal;
use crate::stablehlo::syntax::{Bracket, Item};

pub const OPS: Table = &[
    ("stablehlo.constant", One(constant)),
    ("chlo.constant", One(constant)),
    ("sdy.constant", One(constant)),
    ("arith.constant", One(constant)),
    ("stablehlo.iota", One(iota)),
    ("stablehlo.dynamic_iota", One(iota)),
    ("stablehlo.broadcast", One(broadcast)),
    ("stablehlo.broadcast_in_dim", One(broadcast_in_dim)),
    ("stablehlo.dynamic_broadcast_in_dim", One(broadcast_in_dim)),
    ("stablehlo.reshape", One(reshape)),
    ("stablehlo.dynamic_reshape", One(reshape)),
    ("stablehlo.transpose", One(transpose)),
    ("stablehlo.slice", One(slice)),
    ("stablehlo.real_dynamic_slice", One(real_dynamic_slice)),
    ("stablehlo.pad", One(pad)),
    ("stablehlo.dynamic_pad", One(dynamic_pad)),
    ("stablehlo.concatenate", One(concatenate)),
    ("stablehlo.reverse", One(reverse)),
    ("stablehlo.get_dimension_size", One(dimension_size)),
];

fn constant(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let ty = site.result()?;
    let items = if site.op.is_generic { site.attribute(&["value"]).items } else { &site.op.items };
    let attributes = items.iter().take_while(|item| matches!(item, Item::Group(Bracket::Curly, _))).count();
    let (text, read): (_, fn(&str, &TensorType) -> Result<Tensor>) = match &items[attributes..] {
        [Item::Dense(text), ..] => (*text, literal::dense),
        [Item::Word("dense_resource"), Item::Group(_, key), ..] => {
            let [Item::Word(key) | Item::String(key)] = key[..] else { bail!("a resource needs a name") };
            let Some(digits) = cx.module.resources.get(key.trim_matches('"')) else { return cx.weight(site.op, ty) };
            (*digits, literal::hexadecimal)
        }
        _ => bail!("a constant's value must be `dense<...>` or `dense_resource<...>`"),
    };
    let tensor = match cx.literals.entry((cx.module.offset(text), ty.clone())) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(read(text, ty)?).clone(),
    };
    let value = cx.b.push(Op::Constant(tensor), &[])?;
    cx.b.broadcast_to(value, &ty.shape)
}

/// The operands of an op, less the shape that its dynamic twin takes last, which must be the result's.
fn without_shape<const N: usize>(cx: &Importer<'_>, site: &Site<'_>) -> Result<[Id; N]> {
    if !site.op.name.starts_with("stablehlo.dynamic_") {
        return site.operands();
    }
    site.check_arity(N + 1)?;
    let (ty, shape) = (site.result()?, to_dims(&known_integers(cx, site.operands[N], "extents")?, "shape")?);
    ensure!(shape == ty.shape, "the shape is {shape:?}, but the result is declared as {ty}");
    Ok(site.leading()?.0)
}

fn iota(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [] = without_shape(cx, site)?;
    cx.b.push(Op::Iota { ty: site.result()?.clone(), axis: site.attribute(&["dim", "iota_dimension"]).index()? }, &[])
}

fn broadcast(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    cx.b.broadcast_to(x, &[site.attribute(&["sizes", "broadcast_sizes"]).dims()?, cx.b.shape(x)].concat())
}

fn broadcast_in_dim(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = without_shape(cx, site)?;
    let (shape, axes) = (site.result()?.shape.clone(), site.attribute(&["dims", "broadcast_dimensions"]).dims()?);
    let changes_nothing = cx.b.ty(x).shape == shape && axes.iter().copied().eq(0..shape.len());
    if changes_nothing { Ok(x) } else { cx.b.push(Op::Broadcast { shape, axes }, &[x]) }
}

fn reshape(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = without_shape(cx, site)?;
    cx.b.reshape(x, &site.result()?.shape)
}

fn transpose(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    cx.b.transpose(x, &site.attribute(&["dims", "permutation"]).dims()?)
}

fn slice(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    if let [Item::Value(_), Item::Group(Bracket::Square, ranges), ..] = &site.op.items[..] {
        let ranges = ranges.split(|item| matches!(item, Item::Comma)).filter(|range| !range.is_empty());
        let Some(ranges) = ranges.map(range).collect() else { bail!("a range is `start:end` or `start:end:step`") };
        return cx.b.slice(x, ranges);
    }
    let bounds = ["start_indices", "limit_indices", "strides"].map(|name| site.attribute(&[name]).integers());
    slice_between(cx, x, bounds)
}

fn range(items: &[Item<'_>]) -> Option<SliceRange> {
    let (start, end, step) = match *items {
        [Item::Word(start), Item::Colon, Item::Word(end)] => (start, end, "1"),
        [Item::Word(start), Item::Colon, Item::Word(end), Item::Colon, Item::Word(step)] => (start, end, step),
        _ => return None,
    };
    Some(SliceRange { start: start.parse().ok()?, end: end.parse().ok()?, step: step.parse().ok()? })
}

fn real_dynamic_slice(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x, bounds @ ..] = site.operands::<4>()?;
    slice_between(cx, x, bounds.map(|bound| known_integers(cx, bound, "slice's bounds")))
}

fn slice_between(cx: &mut Importer<'_>, x: Id, bounds: [Result<Integers>; 3]) -> Result<Id> {
    let [starts, ends, steps] = bounds.map(|bound| -> Result<Dims> { to_dims(&bound?, "the slice's bounds") });
    let (starts, ends, steps) = (starts?, ends?, steps?);
    ensure!(starts.len() == ends.len() && ends.len() == steps.len(), "each axis needs a start, a limit and a stride");
    cx.b.slice(x, izip!(starts, ends, steps).map(|(start, end, step)| SliceRange { start, end, step }).collect())
}

fn pad(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let names = [["low", "edge_padding_low"], ["high", "edge_padding_high"], ["interior", "interior_padding"]];
    pad_by(cx, site.operands()?, names.map(|names| site.attribute(&names).integers()))
}

fn dynamic_pad(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x, fill, amounts @ ..] = site.operands::<5>()?;
    pad_by(cx, [x, fill], amounts.map(|amount| known_integers(cx, amount, "amounts of padding")))
}

fn pad_by(cx: &mut Importer<'_>, [x, fill]: [Id; 2], [low, high, interior]: [Result<Integers>; 3]) -> Result<Id> {
    let (low, high, interior) = (low?, high?, to_dims(&interior?, "interior")?);
    ensure!(low.len() == high.len() && high.len() == interior.len(), "each axis needs low, high and interior padding");
    let padding = izip!(low, high, interior).map(|(low, high, interior)| Padding { low, high, interior });
    cx.b.pad(x, fill, padding.collect_vec())
}

fn concatenate(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    cx.b.push(Op::Concatenate(site.attribute(&["dim", "dimension"]).index()?), &site.operands)
}

fn reverse(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x] = site.operands()?;
    cx.b.reverse(x, &site.attribute(&["dims", "dimensions"]).dims()?)
}

fn dimension_size(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let ([x], axis) = (site.operands()?, site.attribute(&["dim", "dimension"]).index()?);
    check_axes(&[axis], cx.b.ty(x))?;
    cx.b.scalar(cx.b.shape(x)[axis] as i64, DType::I32)
}
