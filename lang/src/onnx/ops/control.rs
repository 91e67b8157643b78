//! `If`, `Loop` and `Scan`.
//!
//! A subgraph is lowered into the flat graph, on stand-ins for its inputs, and then outlined as a region. What it
//! reads from outside becomes further operands.

use fusewright_graph::{BinaryOp, CompareOp, DType, Dims, Id, Op, Region, Role, TensorType};
use itertools::{Itertools, chain};

use super::Table;
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::onnx::context::{Context, required};
use crate::onnx::outline::{captures, region};

pub const OPS: Table = &[("If", conditional), ("Loop", repeat), ("Scan", scan)];

/// A value that a loop carries.
#[derive(Clone, Copy)]
struct Carried {
    first: Id,
    /// What stands for it inside the loop.
    current: Id,
    next: Id,
}

/// A loop under construction.
struct Loop {
    /// The flat graph's first node that belongs to it.
    start: usize,
    /// The number of trips so far.
    count: Carried,
    carried: Vec<Carried>,
}

fn conditional(cx: &mut Context<'_>) -> Result<Id> {
    let (condition, branches) = (cx.input(0)?, [cx.subgraph("else_branch")?, cx.subgraph("then_branch")?]);
    if let Some(known) = cx.peek_number(condition) {
        let results = cx.inline(branches[usize::from(known != 0.0)], &[])?;
        return cx.set_outputs(results);
    }
    let choice = scalar(cx, condition, DType::I32)?;
    let start = cx.builder.graph.len();
    let results = [cx.inline(branches[0], &[])?, cx.inline(branches[1], &[])?];
    let flat = &cx.builder.graph;
    let captured = captures(flat, start, &results.concat());
    let regions = results.iter().map(|results| region(flat, &captured, results)).try_collect()?;
    let results = push_all(cx, Op::Conditional(regions), &[vec![choice], captured].concat())?;
    cx.set_outputs(results)
}

fn repeat(cx: &mut Context<'_>) -> Result<Id> {
    let limit = cx.optional(0).map(|limit| scalar(cx, limit, DType::I64)).transpose()?;
    let goes_on = cx.optional(1).map_or_else(|| cx.builder.scalar(1, DType::Bool), Ok)?;
    let goes_on = scalar(cx, goes_on, DType::Bool)?;
    let state: Vec<_> = (2..cx.node.inputs.len()).map(|position| cx.input(position)).try_collect()?;
    let mut repeated = Loop::open(cx, chain([goes_on], state))?;
    let arguments = chain([&repeated.count], &repeated.carried).map(|value| value.current).collect_vec();
    let scanned = repeated.run_body(cx, &arguments)?;
    let flag = &mut repeated.carried[0];
    // Without a first condition, the body's is ignored.
    flag.next = if cx.optional(1).is_some() { scalar(cx, flag.next, DType::Bool)? } else { flag.current };
    let mut condition = flag.current;
    if let Some(limit) = limit {
        let is_below = cx.builder.compare(CompareOp::Lt, repeated.count.current, limit)?;
        condition = cx.builder.binary(BinaryOp::And, condition, is_below)?;
    }
    let (first, tested, body) = repeated.outline(cx, condition)?;
    let (graph, known) = (&cx.builder.graph, &mut cx.known);
    let trips = cx.counter.count(&tested, &body, |position| known.value(graph, first[position]).ok());
    for value in scanned {
        let Some(trips) = trips else {
            bail!("a loop that stacks a value from each trip needs a number of trips that is known before it runs");
        };
        repeated.stack(cx, value, trips as usize)?;
    }
    let results = repeated.close(cx, condition, trips)?;
    cx.set_outputs(results.into_iter().skip(1))
}

fn scan(cx: &mut Context<'_>) -> Result<Id> {
    ensure!(cx.node.opset >= 9, "`Scan` of opset 8 is not supported"; help: "export with opset 11 or later");
    let (inputs, count) = (cx.variadic()?, required("num_scan_inputs", cx.int("num_scan_inputs")?)?);
    ensure!((1..=inputs.len() as i64).contains(&count), "cannot scan {count} of {} inputs", inputs.len());
    let (state, scanned) = inputs.split_at(inputs.len() - count as usize);
    let sequences: Vec<_> = scanned.iter().enumerate().map(|(at, &x)| sequence(cx, x, at)).try_collect()?;
    let Ok(trips) = sequences.iter().map(|&(x, axis)| cx.builder.ty(x).shape[axis]).all_equal_value() else {
        bail!("the scanned inputs differ in length");
    };
    let mut repeated = Loop::open(cx, state.iter().copied())?;
    let mut arguments = repeated.carried.iter().map(|value| value.current).collect_vec();
    for (x, axis) in sequences {
        arguments.push(cx.builder.gather(x, &[axis], &[repeated.count.current])?);
    }
    for value in repeated.run_body(cx, &arguments)? {
        repeated.stack(cx, value, trips)?;
    }
    let limit = cx.builder.scalar(trips as i64, DType::I64)?;
    let condition = cx.builder.compare(CompareOp::Lt, repeated.count.current, limit)?;
    let mut results = repeated.close(cx, condition, Some(trips as u64))?;
    for (at, stacked) in results[state.len()..].iter_mut().enumerate() {
        *stacked = restacked(cx, *stacked, at)?;
    }
    cx.set_outputs(results)
}

/// A scanned input in the order in which it is read, and the axis that it is read along.
fn sequence(cx: &mut Context<'_>, x: Id, at: usize) -> Result<(Id, usize)> {
    let axis = cx.builder.axis(x, entry(cx, "scan_input_axes", at)?)?;
    Ok((if entry(cx, "scan_input_directions", at)? == 0 { x } else { cx.builder.reverse(x, &[axis])? }, axis))
}

/// A scan's output, with the trips in the order and along the axis that the attributes ask for.
fn restacked(cx: &mut Context<'_>, x: Id, at: usize) -> Result<Id> {
    let x = if entry(cx, "scan_output_directions", at)? == 0 { x } else { cx.builder.reverse(x, &[0])? };
    let (axis, rank) = (cx.builder.axis(x, entry(cx, "scan_output_axes", at)?)?, cx.builder.rank(x));
    cx.builder.transpose(x, &chain!(1..=axis, [0], axis + 1..rank).collect::<Dims>())
}

fn entry(cx: &Context<'_>, name: &str, at: usize) -> Result<i64> {
    Ok(cx.ints(name)?.and_then(|values| values.get(at).copied()).unwrap_or(0))
}

impl Loop {
    fn open(cx: &mut Context<'_>, state: impl Iterator<Item = Id>) -> Result<Self> {
        let (start, zero, one) =
            (cx.builder.graph.len(), cx.builder.scalar(0, DType::I64)?, cx.builder.scalar(1, DType::I64)?);
        let mut count = carry(cx, zero)?;
        count.next = cx.builder.binary(BinaryOp::Add, count.current, one)?;
        Ok(Self { start, count, carried: state.map(|first| carry(cx, first)).try_collect()? })
    }

    /// Lowers the node's body, whose first results are the next state, and returns its others.
    fn run_body(&mut self, cx: &mut Context<'_>, arguments: &[Id]) -> Result<Vec<Id>> {
        let mut results = cx.inline(cx.subgraph("body")?, arguments)?;
        let (given, carried) = (results.len(), self.carried.len());
        ensure!(given >= carried, "its body gives {given} outputs for {carried} carried values");
        self.carried.iter_mut().zip(results.drain(..carried)).for_each(|(value, next)| value.next = next);
        Ok(results)
    }

    /// Carries a buffer into which each trip writes its `value`.
    fn stack(&mut self, cx: &mut Context<'_>, value: Id, trips: usize) -> Result<()> {
        let TensorType { dtype, shape } = cx.builder.ty(value).clone();
        let zero = cx.builder.scalar(0, dtype)?;
        let empty = cx.builder.broadcast_to(zero, &[&[trips], &shape[..]].concat())?;
        let mut buffer = carry(cx, empty)?;
        if trips > 0 {
            let row = cx.builder.reshape(value, &[&[1], &shape[..]].concat())?;
            buffer.next =
                cx.builder.push(Op::Update([0].into_iter().collect()), &[buffer.current, row, self.count.current])?;
        }
        self.carried.push(buffer);
        Ok(())
    }

    /// The last value of everything carried but the count.
    fn close(self, cx: &mut Context<'_>, condition: Id, trips: Option<u64>) -> Result<Vec<Id>> {
        let (first, condition, body) = self.outline(cx, condition)?;
        Ok(push_all(cx, Op::Loop { condition, body, trips }, &first)?[1..=self.carried.len()].to_vec())
    }

    /// The loop's operands, its condition and its body.
    fn outline(&self, cx: &Context<'_>, condition: Id) -> Result<(Vec<Id>, Region, Region)> {
        let (flat, mut all) = (&cx.builder.graph, [&[self.count], &self.carried[..]].concat());
        for value in &all {
            let (before, after) = (&flat[value.current].ty, &flat[value.next].ty);
            ensure!(before == after, "a carried value must keep its type, but a trip turns {before} into {after}");
        }
        let computed = chain(all.iter().map(|value| value.next), [condition]).collect_vec();
        let outer = captures(flat, self.start, &computed).into_iter();
        let outer = outer.filter(|&id| all.iter().all(|value| value.current != id)).collect_vec();
        all.extend(outer.into_iter().map(|id| Carried { first: id, current: id, next: id }));
        let (first, current, next): (Vec<_>, Vec<_>, Vec<_>) =
            all.iter().map(|it| (it.first, it.current, it.next)).multiunzip();
        Ok((first, region(flat, &current, &[condition])?, region(flat, &current, &next)?))
    }
}

fn carry(cx: &mut Context<'_>, first: Id) -> Result<Carried> {
    let (name, ty) = (format!("carried{}", cx.builder.graph.parameters().len()), cx.builder.ty(first).clone());
    let current = cx.builder.graph.parameter(&name, Role::Input, ty, cx.builder.source.clone())?;
    Ok(Carried { first, current, next: current })
}

fn scalar(cx: &mut Context<'_>, x: Id, dtype: DType) -> Result<Id> {
    let x = cx.builder.reshape(x, &[])?;
    cx.builder.convert(x, dtype)
}

fn push_all(cx: &mut Context<'_>, op: Op, operands: &[Id]) -> Result<Vec<Id>> {
    Ok(cx.builder.graph.push_all(op, operands, cx.builder.source.clone())?)
}
