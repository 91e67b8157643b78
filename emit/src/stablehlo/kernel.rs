//! A kernel as a function: the ops that lie between its reads and its writes.

use fusewright_graph::{Dims, Graph, Id, Op};
use fusewright_schedule::{Schedule, Step};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Printer;
use super::function::Function;
use super::steps::Stored;
use crate::EmitError;
use crate::walk::reached;

const SPLIT: &str = "StableHLO cannot split a fold, so the first function of a split kernel finishes it";

impl Printer {
    /// Defines and calls a function for each launch.
    pub(super) fn kernel(
        &mut self,
        caller: &mut Function,
        schedule: &Schedule,
        step: &Step,
        reads: &[Stored],
    ) -> Result<Vec<Stored>, EmitError> {
        let (graph, buffers) = (&*schedule.graph, &schedule.buffers);
        let mut reads = step.reads.iter().map(|&it| buffers[it].value).zip(reads.iter().cloned()).collect_vec();
        let writes = step.writes.iter().map(|&it| (buffers[it].value, buffers[it].order[..].into())).collect_vec();
        let names = step.dispatches.iter().map(|dispatch| &dispatch.name).collect_vec();
        if let [partial, _] = &names[..] {
            self.warnings.insert(SPLIT.to_owned());
            let is_fold =
                |id: Id| matches!(graph[id].op, Op::Dot(_) | Op::Conv(_) | Op::Reduce { .. } | Op::ReduceWindow { .. });
            let is_read = |id: Id| reads.iter().any(|(read, _)| *read == id);
            let epilogue = reached(graph, writes.iter().map(|&(id, _)| id), |id| is_read(id) || is_fold(id));
            let folds = epilogue.into_iter().filter(|&id| is_fold(id) && !is_read(id));
            let folds = folds.map(|id| (id, (0..graph[id].ty.rank()).collect())).collect_vec();
            let totals = self.launch(caller, partial, graph, &reads, &folds)?;
            reads.extend(folds.into_iter().map(|(id, _)| id).zip(totals));
        }
        self.launch(caller, names[names.len() - 1], graph, &reads, &writes)
    }

    fn launch(
        &mut self,
        caller: &mut Function,
        name: &str,
        graph: &Graph,
        reads: &[(Id, Stored)],
        writes: &[(Id, Dims)],
    ) -> Result<Vec<Stored>, EmitError> {
        let reads: FxHashMap<Id, &Stored> = reads.iter().map(|(id, stored)| (*id, stored)).collect();
        let needed = reached(graph, writes.iter().map(|&(id, _)| id), |id| reads.contains_key(&id));
        let operands = needed.iter().filter_map(|id| Some(reads.get(id)?.value.clone())).collect_vec();

        let mut function = Function::default();
        let arguments = operands.iter().map(|operand| function.argument(&operand.ty)).collect_vec();
        let (mut unread, mut values) = (arguments.iter(), FxHashMap::default());
        for id in needed {
            let value = if let Some((stored, argument)) = reads.get(&id).and_then(|it| Some((it, unread.next()?))) {
                let inverse = (0..stored.order.len()).sorted_by_key(|&at| stored.order[at]).collect_vec();
                function.transpose(argument, &inverse)
            } else {
                let operands = graph[id].operands.iter().map(|operand| Clone::clone(&values[operand])).collect_vec();
                function.node(graph, id, &operands)?.remove(0)
            };
            values.insert(id, value);
        }
        let results = writes.iter().map(|(id, order)| function.transpose(&values[id], order)).collect_vec();
        self.functions.push(function.private(name, &arguments, &results));

        let stored = caller.call(name, &operands, &results).into_iter().zip(writes);
        Ok(stored.map(|(value, (_, order))| Stored { value, order: order.clone() }).collect())
    }
}
