//! The arguments that a match may give a rule. Axes, integers and shapes are read off the ops that were matched.
//!
//! Which op holds which variable is not known, so every choice is offered, and the exact match picks among them.

use fusewright_graph::{Op, Padding, Role, Window};
use itertools::Itertools;

use super::matching::{Binding, behind};
use super::outline::Outline;
use super::schema::{Argument, Sort};
use crate::algebra::egraph::{Class, EGraph};
use crate::canonicalise::Known;

/// For each variable, the values that it may have, given the classes that a match has `reached`.
pub(super) fn choices(
    egraph: &EGraph,
    sorts: &[Sort],
    outlines: &[Outline],
    binding: &Binding,
    reached: &[Class],
) -> Vec<Vec<Argument>> {
    let classes = || reached.iter().flat_map(|&class| behind(egraph, class, &mut 0)).unique();
    let nodes = || {
        let nodes = classes().flat_map(|class| egraph.ops(class).map(move |(op, operands)| (class, op, operands)));
        nodes.filter(|(_, op, _)| outlines.iter().any(|outline| outline.may_hold(op)))
    };
    let mut tensors = binding.tensors.iter().map(|&x| {
        let role = if egraph.facts(x).known == Known::AtRun { Role::Input } else { Role::Weight };
        Argument::Tensor(egraph.ty(x).clone(), role)
    });
    let of_variable = |(variable, sort): (usize, &Sort)| match sort {
        Sort::Tensor => tensors.next().into_iter().collect(),
        Sort::Function(_) => {
            let bound = binding.functions.iter().filter(|(other, _)| *other == variable);
            bound.map(|(_, function)| Argument::Function(function.clone())).collect()
        }
        Sort::Axis => (0..classes().map(|x| egraph.ty(x).rank()).max().unwrap_or(0)).map(Argument::Axis).collect(),
        Sort::Axes => {
            let lists = nodes().filter_map(|(_, op, _)| match op {
                Op::Transpose(axes) | Op::Reverse(axes) | Op::Reduce { axes, .. } => Some(axes.clone()),
                _ => None,
            });
            lists.unique().map(Argument::Axes).collect()
        }
        Sort::Shape => {
            let shaped = nodes().filter(|(_, op, _)| matches!(op, Op::Reshape(_) | Op::Broadcast { .. }));
            shaped.map(|(class, ..)| egraph.ty(class).shape.clone()).unique().map(Argument::Shape).collect()
        }
        Sort::Integer => {
            let held = nodes().flat_map(|(_, op, operands)| integers(op, &egraph.ty(operands[0]).shape));
            held.chain([0, 1]).unique().map(Argument::Integer).collect()
        }
    };
    sorts.iter().enumerate().map(of_variable).collect()
}

/// The numbers with which an op on an operand of this shape could have been written.
fn integers(op: &Op, operand: &[usize]) -> Vec<usize> {
    let of_padding = |it: &Padding| [it.low, it.high].map(|amount| amount.unsigned_abs() as usize);
    let of_window = |it: &Window| [it.size, it.stride, it.dilation].into_iter().chain(of_padding(&it.padding));
    match op {
        Op::Slice(ranges) => {
            let narrowed = ranges.iter().zip(operand).filter(|&(range, &extent)| range.extent() < extent);
            narrowed.flat_map(|(it, extent)| [it.start, it.end, it.step, it.extent(), extent - it.end]).collect()
        }
        Op::Pad(padding) => padding.iter().flat_map(of_padding).collect(),
        Op::Conv(conv) => conv.windows.iter().flat_map(of_window).chain([conv.groups]).collect(),
        Op::ReduceWindow { windows, .. } => windows.iter().flat_map(of_window).collect(),
        Op::Broadcast { axes, .. } if axes.is_empty() => Vec::new(),
        Op::Reshape(shape) | Op::Broadcast { shape, .. } => shape.to_vec(),
        _ => Vec::new(),
    }
}
