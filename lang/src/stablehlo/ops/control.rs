//! Calls, loops and branches, and the ops that only hand values on.

use std::sync::Arc;

use fusewright_graph::{BinaryOp, CompareOp, DType, Id, Op};
use itertools::{Itertools, izip};
use smallvec::smallvec;

use super::Lowering::Many;
use super::{Site, Table, push_all};
use crate::Result;
use crate::build::index_dtype;
use crate::diagnostic::{bail, ensure};
use crate::fold::fold;
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::importer::{Captured, Ids, Importer};
use crate::stablehlo::syntax::{self, Block, Item, Operation, Parameter};
use crate::stablehlo::types;

pub const OPS: Table = &[
    ("func.call", Many(call)),
    ("stablehlo.composite", Many(call)),
    ("stablehlo.while", Many(while_loop)),
    ("stablehlo.case", Many(case)),
    ("stablehlo.if", Many(if_else)),
    ("stablehlo.optimization_barrier", Many(barrier)),
    ("stablehlo.get_tuple_element", Many(tuple_element)),
    ("stablehlo.tuple", Many(identity)),
    ("stablehlo.after_all", Many(identity)),
    ("stablehlo.create_token", Many(identity)),
    ("sdy.sharding_constraint", Many(identity)),
    ("sdy.reshard", Many(identity)),
    ("sdy.propagation_barrier", Many(identity)),
    ("sdy.data_flow_edge", Many(identity)),
    ("sdy.sharding_group", Many(|_, _| Ok(Ids::new()))),
    ("@Sharding", Many(identity)),
    ("@LayoutConstraint", Many(identity)),
    ("@xla.sdy.FuncResultSharding", Many(identity)),
];

/// Runs `step` for each position below `trips`. It gives the next values of the first of `carried`; the others stay.
pub fn repeat<'a>(
    cx: &mut Importer<'a>,
    trips: usize,
    carried: &[Id],
    step: impl FnOnce(&mut Importer<'a>, Id, &[Id]) -> Result<Ids>,
) -> Result<Ids> {
    let dtype = index_dtype(trips);
    let initial = [&[cx.b.scalar(0, dtype)?], carried].concat();
    let types = initial.iter().map(|&value| cx.b.ty(value).clone()).collect_vec();
    let condition = cx.region(&types, &mut Captured::new(), |cx, values| {
        let bound = cx.b.scalar(trips as i64, dtype)?;
        Ok(smallvec![cx.b.compare(CompareOp::Lt, values[0], bound)?])
    })?;
    let body = cx.region(&types, &mut Captured::new(), |cx, values| {
        let (mut next, one) = (step(cx, values[0], &values[1..])?, cx.b.scalar(1, dtype)?);
        next.insert(0, cx.b.binary(BinaryOp::Add, values[0], one)?);
        next.extend_from_slice(&values[next.len()..]);
        Ok(next)
    })?;
    let op = Op::Loop { condition: Arc::new(condition), body: Arc::new(body), trips: Some(trips as u64) };
    Ok(push_all(cx, op, &initial)?[1..].into())
}

fn identity(_: &mut Importer<'_>, site: &Site<'_>) -> Result<Ids> {
    Ok(site.operands.clone())
}

fn barrier(cx: &mut Importer<'_>, site: &Site<'_>) -> Result<Ids> {
    site.operands.iter().map(|&operand| cx.b.push(Op::Barrier, &[operand])).collect()
}

fn call<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let module = cx.module;
    cx.call(module.callee(site.op)?, &site.operands).map_err(|error| {
        let remark = if error.labels.is_empty() { "" } else { "called from here" };
        module.label(error, site.op.name, remark)
    })
}

fn tuple_element(_: &mut Importer<'_>, site: &Site<'_>) -> Result<Ids> {
    let position = match (&site.op.items[..], site.attribute(&["index"])) {
        ([Item::Value(_), Item::Group(_, items), ..], index) => Attribute { items, ..index }.index()?,
        (_, index) => index.index()?,
    };
    let Some(&[tuple]) = site.op.signature.operands.as_deref() else { bail!("the tuple's type is missing") };
    let counts = types::parts(tuple).map(types::count).collect_vec();
    let start = counts.iter().take(position).sum();
    match counts.get(position).and_then(|count| site.operands.get(start..start + count)) {
        Some(tensors) => Ok(tensors.into()),
        None => bail!("`{tuple}` has no element {position}"),
    }
}

fn while_loop<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let Some((condition, body)) = site.op.regions().collect_tuple() else { bail!("a loop needs two regions") };
    let (tested, updated) = (loop_parameters(site.op, condition)?, loop_parameters(site.op, body)?);
    let values = LoopValues { depth: cx.depth(), initial: &site.operands, changes: changes(&updated, body) };
    let mut initial = values.carried(&site.operands)?;
    let types = initial.iter().map(|&value| cx.b.ty(value).clone()).collect_vec();
    ensure!(!types.is_empty(), "the loop changes none of its values, so it runs never or for ever");

    let mut captured = Captured::new();
    let mut condition = cx.region(&types, &mut captured, |cx, carried| {
        let arguments = values.all(cx, carried)?;
        cx.block(condition, &tested, &arguments)
    })?;
    let mut body = cx.region(&types, &mut captured, |cx, carried| {
        let arguments = values.all(cx, carried)?;
        values.carried(&cx.block(body, &updated, &arguments)?)
    })?;
    cx.close(&mut condition, types.len(), &captured)?;
    for position in types.len()..body.parameters().len() {
        body.output(body.parameters()[position].id);
    }
    initial.extend(captured);

    let (condition, body) = (Arc::new(condition), Arc::new(body));
    let trips = cx.counter.count(&condition, &body, |position| fold(&cx.b.graph, *initial.get(position)?));
    let last = push_all(cx, Op::Loop { condition, body, trips }, &initial)?;
    values.all(cx, &last)
}

/// What the body returns as it came is captured rather than carried. So a constant bound stays a constant, and a
/// weight is still the same weight after the loop.
struct LoopValues<'s> {
    /// That of the graph that holds the loop.
    depth: usize,
    initial: &'s [Id],
    changes: Vec<bool>,
}

impl LoopValues<'_> {
    /// Picks out the values that change.
    fn carried(&self, all: &[Id]) -> Result<Ids> {
        ensure!(all.len() == self.changes.len(), "the loop has {} values, not {}", self.changes.len(), all.len());
        Ok(izip!(all, &self.changes).filter_map(|(&value, changes)| changes.then_some(value)).collect())
    }

    /// Puts the others back among them.
    fn all(&self, cx: &mut Importer<'_>, carried: &[Id]) -> Result<Ids> {
        let mut carried = carried.iter().copied();
        let value = |(&initial, &changes): (&Id, &bool)| match changes {
            true => Ok(carried.next().expect("each value that changes is carried")),
            false => cx.capture(self.depth, initial),
        };
        izip!(self.initial, &self.changes).map(value).collect()
    }
}

/// For each tensor of a loop, whether its body returns another in its place.
fn changes(parameters: &[Parameter<'_>], body: &Block<'_>) -> Vec<bool> {
    let returned = body.operations.last().map(Operation::operands).unwrap_or_default();
    let of_parameter = |(position, parameter): (usize, &Parameter<'_>)| {
        std::iter::repeat_n(returned.get(position) != Some(&parameter.name), types::count(parameter.ty))
    };
    parameters.iter().enumerate().flat_map(of_parameter).collect()
}

/// The pretty form names them once for both regions: `while(%i = %start) : tensor<i32>`.
fn loop_parameters<'a>(op: &'a Operation<'a>, region: &'a Block<'a>) -> Result<Vec<Parameter<'a>>> {
    if op.is_generic {
        return syntax::parameters(&region.parameters);
    }
    let names = op.lists().flatten().tuple_windows().filter_map(|pair| match pair {
        (Item::Value(name), Item::Equals) => Some(*name),
        _ => None,
    });
    Ok(names.zip(&op.signature.results).map(|(name, ty)| Parameter { name, ty, attributes: &[] }).collect())
}

fn case<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let [choice] = site.operands()?;
    branch(cx, choice, &site.op.regions().collect_vec())
}

fn if_else<'a>(cx: &mut Importer<'a>, site: &Site<'a>) -> Result<Ids> {
    let [condition] = site.operands()?;
    ensure!(cx.b.dtype(condition) == DType::Bool, "a condition must be bool, not {}", cx.b.ty(condition));
    let Some((then, otherwise)) = site.op.regions().collect_tuple() else { bail!("an `if` needs two regions") };
    let choice = cx.b.convert(condition, DType::I32)?;
    branch(cx, choice, &[otherwise, then])
}

/// A choice that is known leaves only its branch.
fn branch<'a>(cx: &mut Importer<'a>, choice: Id, blocks: &[&'a Block<'a>]) -> Result<Ids> {
    let ty = cx.b.ty(choice);
    ensure!(ty.rank() == 0 && ty.dtype.is_integer(), "a scalar integer chooses a branch, not {ty}");
    let Some(last) = blocks.last() else { bail!("a `case` needs a branch") };
    if let Some(known) = fold(&cx.b.graph, choice) {
        let chosen = usize::try_from(known.element(0).as_int()).ok().and_then(|position| blocks.get(position));
        return cx.block(chosen.unwrap_or(last), &[], &[]);
    }
    let mut captured = Captured::new();
    let build = |block: &&'a Block<'a>| cx.region(&[], &mut captured, |cx, _| cx.block(block, &[], &[]));
    let mut branches: Vec<_> = blocks.iter().map(build).try_collect()?;
    if branches.iter().all(|branch| branch.outputs().is_empty()) {
        return Ok(Ids::new());
    }
    branches.iter_mut().try_for_each(|branch| cx.close(branch, 0, &captured))?;
    let operands = [choice].into_iter().chain(captured).collect_vec();
    push_all(cx, Op::Conditional(branches.into_iter().map(Arc::new).collect()), &operands)
}
