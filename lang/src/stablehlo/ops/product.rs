//! Matrix products and convolutions.

use fusewright_graph::{CompareOp, Conv, DType, Dims, Dot, Id, Op, Precision, TensorType};
use itertools::Itertools;
use smallvec::smallvec;

use super::Lowering::One;
use super::precision::{multiply, precision};
use super::window::windows;
use super::{Site, Table, check_axes, formula, integer, known_integers};
use crate::Result;
use crate::build::ProductOptions;
use crate::diagnostic::{bail, ensure};
use crate::stablehlo::importer::Importer;
use crate::stablehlo::syntax::{Bracket, Item};

pub const OPS: Table = &[
    ("stablehlo.dot_general", One(dot_general)),
    ("stablehlo.dot", One(dot)),
    ("stablehlo.einsum", One(einsum)),
    ("stablehlo.unary_einsum", One(einsum)),
    ("chlo.ragged_dot", One(ragged_dot)),
    ("stablehlo.convolution", One(convolution)),
    ("stablehlo.dynamic_conv", One(dynamic_conv)),
];

fn dot_general(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    contract(cx, site, site.operands()?, paired_axes(site, BATCH)?, paired_axes(site, CONTRACTED)?)
}

fn dot(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [lhs, rhs] = site.operands()?;
    contract(cx, site, [lhs, rhs], Default::default(), [smallvec![cx.b.axis(lhs, -1)?], smallvec![0]])
}

fn einsum(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let equation = site.attribute(&["config", "einsum_config"]).word()?;
    let options = ProductOptions { dtype: Some(site.result()?.dtype), precision: precision(cx, site)? };
    cx.b.einsum(equation, &site.operands, options)
}

/// The pretty form's name for a pair of lists, then the generic form's for each.
type Names = [&'static str; 3];

const BATCH: Names = ["batching_dims", "lhs_batching_dimensions", "rhs_batching_dimensions"];
const CONTRACTED: Names = ["contracting_dims", "lhs_contracting_dimensions", "rhs_contracting_dimensions"];

fn paired_axes(site: &Site<'_>, [both, left, right]: Names) -> Result<[Dims; 2]> {
    let both = site.attribute(&[both]);
    let [left, right] =
        if both.is_present() { [both, both.skip(2)] } else { [left, right].map(|it| site.attribute(&[it])) };
    Ok([left.dims()?, right.dims()?])
}

fn contract(
    cx: &mut Importer<'_>,
    site: &Site<'_>,
    operands: [Id; 2],
    batch: [Dims; 2],
    contract: [Dims; 2],
) -> Result<Id> {
    multiply(cx, site, operands, |dtype, precision| {
        Op::Dot(Box::new(Dot { batch: batch.clone(), contract: contract.clone(), dtype, precision }))
    })
}

fn ragged_dot(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [lhs, rhs, sizes] = site.operands()?;
    let (batch, contracted) = (paired_axes(site, BATCH)?, paired_axes(site, CONTRACTED)?);
    let [ragged] = site.attribute(&["lhs_ragged_dimensions"]).dims()?[..] else { bail!("one axis must be ragged") };
    check_axes(&[ragged], cx.b.ty(lhs))?;
    check_axes(batch[0].iter().chain(&contracted[0]), cx.b.ty(lhs))?;
    if batch[0].contains(&ragged) {
        return contract(cx, site, [lhs, rhs], batch, contracted);
    }
    let rank = cx.b.rank(sizes);
    ensure!(rank == 1 || rank == batch[0].len() + 1, "group sizes may vary only along the batch axes");
    let lower = if contracted[0].contains(&ragged) { ragged_depth } else { ragged_rows };
    lower(cx, site, ragged, batch, contracted)
}

/// Each row gathers its group's matrix, which makes a grouped product. Rows past the last group are zero.
fn ragged_rows(
    cx: &mut Importer<'_>,
    site: &Site<'_>,
    ragged: usize,
    [lhs_batch, rhs_batch]: [Dims; 2],
    [lhs_depth, rhs_depth]: [Dims; 2],
) -> Result<Id> {
    let [lhs, rhs, sizes] = site.operands()?;
    let [group] = site.attribute(&["rhs_group_dimensions"]).dims()?[..] else { bail!("one axis must hold the groups") };
    let rhs_axes = || rhs_batch.iter().chain(&rhs_depth).chain([&group]);
    check_axes(rhs_axes(), cx.b.ty(rhs))?;
    ensure!(rhs_axes().all_unique() && lhs_batch.len() == rhs_batch.len(), "the axes of the operands do not pair up");
    let (rows, leading) = (cx.b.shape(lhs)[ragged], cx.b.rank(sizes) - 1);
    let ids = formula(cx, "group_of_each", &[sizes], &[integer(rows)])?;

    // Where the sizes vary along batch axes, those are indexed too, and so come first.
    let indexed: Dims = rhs_batch[..leading].iter().copied().chain([group]).collect();
    let shape = cx.b.shape(ids);
    let iota = |axis| cx.b.push(Op::Iota { ty: TensorType { dtype: DType::I32, shape: shape.clone() }, axis }, &[]);
    let starts: Vec<Id> = (0..leading).map(iota).chain([Ok(ids)]).try_collect()?;
    let matrices = cx.b.gather(rhs, &indexed, &starts)?;
    let moved = |&axis: &usize| leading + 1 + axis - indexed.iter().filter(|&&other| other < axis).count();
    let batch = [
        lhs_batch.iter().copied().chain([ragged]).collect(),
        (0..leading).chain(rhs_batch[leading..].iter().map(moved)).chain([leading]).collect(),
    ];
    let free_before = (0..ragged).filter(|axis| !lhs_batch.contains(axis) && !lhs_depth.contains(axis)).count();
    let product = contract(cx, site, [lhs, matrices], batch, [lhs_depth, rhs_depth.iter().map(moved).collect()])?;

    let groups = cx.b.scalar(cx.b.shape(rhs)[group] as i64, DType::I32)?;
    let is_grouped = cx.b.compare(CompareOp::Lt, ids, groups)?;
    let spread = Op::Broadcast { shape: cx.b.shape(product), axes: (0..leading).chain([lhs_batch.len()]).collect() };
    let (is_grouped, zero) = (cx.b.push(spread, &[is_grouped])?, cx.b.scalar(0, cx.b.dtype(product))?);
    let product = cx.b.select(is_grouped, product, zero)?;
    let mut order: Dims = (0..cx.b.rank(product)).collect();
    order[lhs_batch.len()..][..=free_before].rotate_left(1);
    cx.b.transpose(product, &order)
}

/// Gives each group a copy of the left operand in which the other groups' parts are zero.
fn ragged_depth(
    cx: &mut Importer<'_>,
    site: &Site<'_>,
    ragged: usize,
    mut batch: [Dims; 2],
    mut contracted: [Dims; 2],
) -> Result<Id> {
    cx.warn_of_placeholder(
        "a `ragged_dot` that contracts its ragged axis is costed as dense in every group, which overstates it",
    );
    let [lhs, rhs, sizes] = site.operands()?;
    let (ty, leading) = (cx.b.ty(lhs).clone(), cx.b.rank(sizes) - 1);
    let is_member = formula(cx, "group_members", &[sizes], &[integer(ty.shape[ragged])])?;
    batch[0].iter_mut().chain(&mut contracted[0]).for_each(|axis| *axis += 1);
    let shape = [&cx.b.shape(sizes)[leading..], &ty.shape].concat().into();
    let axes = batch[0].iter().take(leading).copied().chain([0, ragged + 1]).collect();
    let (is_member, zero) = (cx.b.push(Op::Broadcast { shape, axes }, &[is_member])?, cx.b.scalar(0, ty.dtype)?);
    let copies = cx.b.select(is_member, lhs, zero)?;
    let group = batch[0].len();
    let product = contract(cx, site, [copies, rhs], batch, contracted)?;
    let others = (0..cx.b.rank(product)).filter(|&axis| axis != group);
    cx.b.transpose(product, &[group].into_iter().chain(others).collect::<Dims>())
}

fn convolution(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x, filter] = site.operands()?;
    let padding = site.attribute(&["pad", "padding"]).integers_or(0, 2 * cx.b.rank(x).saturating_sub(2))?;
    convolve(cx, site, [x, filter], &padding)
}

fn dynamic_conv(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Id> {
    let [x, filter, padding] = site.operands()?;
    convolve(cx, site, [x, filter], &known_integers(cx, padding, "amounts of padding")?)
}

fn convolve(cx: &mut Importer<'_>, site: &Site<'_>, [mut x, w]: [Id; 2], padding: &[i64]) -> Result<Id> {
    let [input, filter, output] = convolution_axes(site)?;
    for (axes, operand) in [(&input, x), (&filter, w)] {
        let ty = cx.b.ty(operand);
        ensure!(axes.len() == ty.rank(), "the dimension numbers name {} axes of {ty}", axes.len());
        check_axes(axes, ty)?;
    }
    let (taps, shape) = (&filter[2..], cx.b.shape(w));
    let windows = windows(site, &taps.iter().map(|&axis| shape[axis]).collect::<Dims>(), padding)?;
    let reversal = site.attribute(&["reverse", "window_reversal"]).integers_or(0, taps.len())?;
    let w =
        cx.b.reverse(w, &taps.iter().zip(reversal).filter(|pair| pair.1 != 0).map(|pair| *pair.0).collect::<Dims>())?;
    let mut groups = site.attribute(&["feature_group_count"]).index_or(1)?;
    let batch_groups = site.attribute(&["batch_group_count"]).index_or(1)?;
    if batch_groups != 1 {
        ensure!(groups == 1, "a convolution may group its batch or its features, but not both");
        (x, groups) = (batch_groups_to_channels(cx, x, [input[0], input[1]], batch_groups)?, batch_groups);
    }
    let (dtype, precision) = (site.result()?.dtype, Precision::Default);
    let conv = Conv { input, filter, output, windows, groups, transposed: false, dtype, precision };
    multiply(cx, site, [x, w], |dtype, precision| Op::Conv(Box::new(Conv { dtype, precision, ..conv.clone() })))
}

/// Splits the groups off the batch axis, and makes them the outer part of the channel axis.
fn batch_groups_to_channels(cx: &mut Importer<'_>, x: Id, [batch, channel]: [usize; 2], groups: usize) -> Result<Id> {
    let TensorType { mut shape, .. } = cx.b.ty(x).clone();
    let divides = (1..=shape[batch]).contains(&groups) && shape[batch].is_multiple_of(groups);
    ensure!(divides, "a batch of {} does not form {groups} groups", shape[batch]);
    shape[batch] /= groups;
    let split = cx.b.reshape(x, &[&shape[..batch], &[groups], &shape[batch..]].concat())?;
    let mut order: Dims = (0..=shape.len()).filter(|&axis| axis != batch).collect();
    order.insert(channel, batch);
    let moved = cx.b.transpose(split, &order)?;
    shape[channel] *= groups;
    cx.b.reshape(moved, &shape)
}

/// Reads `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
fn convolution_axes(site: &Site<'_>) -> Result<[Dims; 3]> {
    let numbers = site.attribute(&["dim_numbers", "dimension_numbers"]);
    let items =
        if let [Item::Word(_), Item::Group(Bracket::Angle, inner), ..] = numbers.items { inner } else { numbers.items };
    let read = |labels: &[Item<'_>], letters: [&str; 2]| -> Option<Dims> {
        let labels = labels.iter().filter_map(|item| if let Item::Word(label) = item { Some(*label) } else { None });
        let role = |label: &str| {
            letters.iter().position(|it| *it == label).or_else(|| Some(usize::from(label.parse::<u8>().ok()?) + 2))
        };
        let roles: Dims = labels.map(role).collect::<Option<_>>()?;
        (0..roles.len().max(2)).map(|role| roles.iter().position(|&own| own == role)).collect()
    };
    let axes = match items {
        [Item::Group(_, input), Item::Word("x"), Item::Group(_, filter), Item::Arrow, Item::Group(_, output), ..] => {
            [read(input, ["b", "f"]), read(filter, ["o", "i"]), read(output, ["b", "f"])]
                .into_iter()
                .flatten()
                .collect_array()
        }
        _ => None,
    };
    axes.ok_or_else(|| numbers.expected("three layouts, as in `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`"))
}
