//! The axis order in which a product would rather read its operands.
//!
//! Fusion offers that order as the second [layout](crate::fusion) of a tensor that a run reads or computes. A weight can
//! take it at load, for nothing.

use fusewright_graph::{DType, Dims, Dot, Graph, Id, Op, Role};
use fusewright_kernel::Codegen;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::canonicalise::{Hoisted, Transcript};

/// Batch axes first and contracted axes last, if an operand of this node lies badly as written.
///
/// No matrix unit runs along a batch axis. A block language transposes only 16-bit tiles on their way to the unit.
pub(crate) fn operand_order(graph: &Graph, product: Id, side: usize, stored: DType, codegen: Codegen) -> Option<Dims> {
    let Op::Dot(dot) = &graph[product].op else { return None };
    let shape = |side: usize| &graph[graph[product].operands[side]].ty.shape;
    let free = |side: usize| {
        (0..shape(side).len()).filter(move |axis| !dot.batch[side].contains(axis) && !dot.contract[side].contains(axis))
    };
    let is_matrix_product = [0, 1].into_iter().all(|side| free(side).any(|axis| shape(side)[axis] > 1))
        && dot.contract[side].iter().any(|&axis| shape(side)[axis] > 1);
    let minor = shape(side).iter().rposition(|&extent| extent > 1)?;
    let needs_depth = codegen == Codegen::Blocks && stored.bits() != 16;
    let lies_badly = dot.batch[side].contains(&minor) || needs_depth && !dot.contract[side].contains(&minor);
    let order = dot.batch[side].iter().copied().chain(free(side)).chain(dot.contract[side].iter().copied());
    (is_matrix_product && lies_badly).then(|| order.collect())
}

/// The program with weights transposed at load, if it has any whose readers all want one other order.
///
/// `stored` has the type of each of the run's parameters.
pub(crate) fn with_weights_transposed(hoisted: &Hoisted, stored: &[DType], codegen: Codegen) -> Option<Hoisted> {
    let (run, written) = (&hoisted.run, hoisted.load.parameters().len());
    let uses = run.ids().flat_map(|id| run[id].operands.iter().enumerate().map(move |(side, &x)| (x, (id, side))));
    let uses = uses.filter(|&(operand, _)| run.role(operand) == Some(Role::Weight)).into_group_map();
    let order_of = |(position, id): (usize, Id)| {
        let is_output = run.outputs().iter().any(|output| output.value == id);
        let mut wanted =
            uses.get(&id)?.iter().map(|&(user, side)| operand_order(run, user, side, stored[position], codegen));
        Some((position, id, wanted.all_equal_value().ok().flatten().filter(|_| !is_output)?))
    };
    let orders = run.parameters().iter().map(|parameter| parameter.id).enumerate().filter_map(order_of).collect_vec();
    if orders.is_empty() {
        return None;
    }

    // A weight that was itself prepared at load gives its place among the load's outputs to its transpose.
    let (mut load, mut made_of) = (Transcript::new(&hoisted.load), hoisted.made_of.clone());
    hoisted.load.ids().try_for_each(|id| load.copy(id)).ok()?;
    let mut prepared = hoisted.load.outputs().iter().map(|output| load.counterpart(output.value)).collect_vec();
    let mut takers = run.parameters()[written..].iter().map(|parameter| parameter.id).collect_vec();
    for (position, id, order) in &orders {
        let place = position.checked_sub(written).unwrap_or_else(|| {
            prepared.push(load.counterpart(hoisted.load.parameters()[*position].id));
            made_of.push(*position);
            takers.push(*id);
            prepared.len() - 1
        });
        prepared[place] =
            load.graph.push(Op::Transpose(order.clone()), &[prepared[place]], run.source(*id).clone()).ok()?;
    }
    prepared.iter().for_each(|&value| load.graph.output(value));

    let mut turned = Transcript::of_first_parameters(run, written);
    for (ordinal, (&id, &value)) in takers.iter().zip(&prepared).enumerate() {
        let name = format!("{}.hoisted.{ordinal}", run.parameters()[made_of[ordinal]].name);
        let parameter =
            turned.graph.parameter(&name, Role::Weight, load.graph[value].ty.clone(), run.source(id).clone());
        turned.bind(id, parameter.ok()?);
    }
    let orders: FxHashMap<Id, &Dims> = orders.iter().map(|(_, id, order)| (*id, order)).collect();
    for id in run.ids() {
        let Op::Dot(dot) = &run[id].op else {
            turned.copy(id).ok()?;
            continue;
        };
        let mut dot = Dot::clone(dot);
        for (side, order) in [0, 1].into_iter().filter_map(|side| Some((side, orders.get(&run[id].operands[side])?))) {
            for axis in dot.batch[side].iter_mut().chain(&mut dot.contract[side]) {
                *axis = order.iter().position(|it| it == axis)?;
            }
        }
        turned.copy_as(id, Op::Dot(dot.into())).ok()?;
    }
    Some(Hoisted { load: load.graph, run: turned.with_outputs(), made_of })
}
