//! A program's steps, as calls within a function or a region.

use fusewright_graph::{Dims, Graph, Op};
use fusewright_passes::{Action, Program, Slot, Step};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Module;
use super::function::{Function, Value, types};
use crate::EmitError;

/// A tensor as it passes between kernels.
#[derive(Clone)]
pub struct Stored {
    /// Transposed into `order`.
    pub value: Value,
    pub order: Dims,
}

impl<'a> Module<'a> {
    /// Prints a program into `caller`, and returns its outputs.
    pub(super) fn steps(
        &mut self,
        caller: &mut Function,
        program: &'a Program,
        arguments: &[Value],
    ) -> Result<Vec<Value>, EmitError> {
        let graph = &*program.graph;
        let mut slots = FxHashMap::<Slot, Stored>::default();
        let read = |caller: &mut Function, slots: &mut FxHashMap<Slot, Stored>, slot: Slot| {
            if let Some(stored) = slots.get(&slot) {
                return Ok(stored.clone());
            }
            let value = match graph[slot.value].op {
                Op::Parameter(position) => arguments[position].clone(),
                _ => caller.node(graph, slot.value, &[])?.remove(0),
            };
            Ok(slots.entry(slot).or_insert(Stored::as_written(value)).clone())
        };
        for step in &program.steps {
            let reads: Vec<_> = step.reads.iter().map(|&slot| read(caller, &mut slots, slot)).try_collect()?;
            let writes = if let Action::Kernel { .. } = step.action {
                self.kernel(caller, graph, step, &reads)?
            } else {
                let results = self.other(caller, graph, step, &reads.into_iter().map(|it| it.value).collect_vec())?;
                step.writes.iter().map(|slot| Stored::as_written(results[slot.position(graph)].clone())).collect()
            };
            slots.extend(step.writes.iter().copied().zip(writes));
        }
        graph.outputs().iter().map(|output| Ok(read(caller, &mut slots, Slot::written(output.value))?.value)).collect()
    }

    /// All the results of an op that no kernel's body holds.
    fn other(
        &mut self,
        caller: &mut Function,
        graph: &Graph,
        step: &'a Step,
        operands: &[Value],
    ) -> Result<Vec<Value>, EmitError> {
        let mut region = |caller: &mut Function, program: &'a Program| {
            caller.region(&types(operands), |caller, carried| self.steps(caller, program, carried))
        };
        match (&step.action, &graph[step.op()].op) {
            (Action::Repeat { body, .. }, Op::Loop { condition, .. }) => {
                let regions = vec![caller.graph_region(condition)?, region(caller, body)?];
                Ok(caller.repeat(operands, regions))
            }
            (Action::While { condition, body, .. }, _) => {
                let regions = vec![region(caller, condition)?, region(caller, body)?];
                Ok(caller.repeat(operands, regions))
            }
            (Action::Branch(branches), _) => {
                let region = |branch| caller.region(&[], |caller, _| self.steps(caller, branch, &operands[1..]));
                let regions = branches.iter().map(region).try_collect()?;
                Ok(caller.choose(&operands[0], regions, graph.result_types(step.op())))
            }
            (Action::Routine(_) | Action::Exchange(_), _) => {
                let mut function = Function::default();
                let arguments = operands.iter().map(|operand| function.argument(&operand.ty)).collect_vec();
                let results = function.node(graph, step.op(), &arguments)?;
                let name = &self.names.of_step(step)[0];
                self.functions.push(function.private(name, &arguments, &results));
                Ok(caller.call(name, operands, &results))
            }
            _ => caller.node(graph, step.op(), operands),
        }
    }
}

impl Stored {
    pub fn as_written(value: Value) -> Self {
        Self { order: (0..value.ty.rank()).collect(), value }
    }
}
