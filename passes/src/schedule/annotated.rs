//! The results of the later passes as one graph again, so that they can be printed as IR.
//!
//! The graph has the written program's parameters and outputs. Work at load comes first, and then each step's ops
//! together. An op that several kernels compute appears in each.

use fusewright_graph::{Graph, Id};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Compilation;
use crate::TooLarge;
use crate::canonicalise::{Hoisted, copy_output, copy_parameter, hoist};

/// A graph, with remarks on what the graph itself cannot say.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Annotated {
    /// It computes what the program does.
    pub graph: Graph,
    /// Lines in order, each with the number of nodes that come before it.
    pub remarks: Vec<(usize, String)>,
}

/// Copies the graph of a run after the graph of its load.
struct Joiner<'a> {
    run: &'a Graph,
    joined: Annotated,
    /// The counterparts of the run's values that are in memory.
    stored: FxHashMap<Id, Id>,
}

impl Annotated {
    /// A canonical graph, with the work on weights alone moved to its front.
    pub fn hoisted(graph: &Graph) -> Result<Self, TooLarge> {
        let Hoisted { load, run, .. } = hoist(graph);
        let mut joiner = Joiner::new(&load, &run)?;
        let ops = run.ids().filter(|&id| run.role(id).is_none()).collect_vec();
        let copies = copy(&run, ops, &joiner.stored, &mut joiner.joined.graph)?;
        joiner.stored.extend(copies);
        joiner.finish()
    }

    /// A schedule's ops, grouped by kernel. With `shows_memory`, the remarks also say what stays on chip.
    pub fn scheduled(compilation: &Compilation, shows_memory: bool) -> Result<Self, TooLarge> {
        let (program, module) = (&compilation.program, compilation.module());
        let mut joiner = Joiner::new(&module.load_graph, &program.graph)?;
        for (step, lowered) in program.steps.iter().zip(&module.run.steps) {
            step.reads.iter().try_for_each(|slot| joiner.supply(slot.value).map(drop))?;
            let start = joiner.joined.graph.len();
            if !step.is_copy() {
                let copies = copy(joiner.run, step.all_ops(joiner.run), &joiner.stored, &mut joiner.joined.graph)?;
                joiner.stored.extend(step.writes.iter().map(|slot| (slot.value, copies[&slot.value])));
            }
            let lines = module.run.describe(lowered, shows_memory, &|value| joiner.stored[&value].to_string());
            joiner.joined.remarks.extend(lines.into_iter().map(|line| (start, line)));
        }
        joiner.finish()
    }
}

impl<'a> Joiner<'a> {
    fn new(load: &Graph, run: &'a Graph) -> Result<Self, TooLarge> {
        let (mut graph, mut parameters) = (Graph::default(), FxHashMap::default());
        for it in load.parameters() {
            parameters.insert(it.id, copy_parameter(&mut graph, load, it));
        }
        let loaded = copy(load, load.ids().filter(|&id| load.role(id).is_none()), &parameters, &mut graph)?;
        let at_load = (!loaded.is_empty()).then(|| (parameters.len(), "Once, at load".to_owned()));
        let remarks = at_load.into_iter().chain([(graph.len(), "In each run".to_owned())]).collect();
        let given = load.parameters().iter().map(|parameter| parameters[&parameter.id]);
        let given = given.chain(load.outputs().iter().map(|output| loaded[&output.value]));
        let stored = run.parameters().iter().map(|parameter| parameter.id).zip(given).collect();
        Ok(Self { run, joined: Annotated { graph, remarks }, stored })
    }

    /// The counterpart of a value in memory. One that no step has stored is there from the start, as a constant is.
    fn supply(&mut self, value: Id) -> Result<Id, TooLarge> {
        if !self.stored.contains_key(&value) {
            let given = copy(self.run, [value], &self.stored, &mut self.joined.graph)?;
            self.stored.extend(given);
        }
        Ok(self.stored[&value])
    }

    fn finish(mut self) -> Result<Annotated, TooLarge> {
        for output in self.run.outputs() {
            let value = self.supply(output.value)?;
            copy_output(&mut self.joined.graph, value, output.replaces);
        }
        Ok(self.joined)
    }
}

/// Copies some ops in order, given the counterparts of what they read, and returns their own.
fn copy(
    from: &Graph,
    ops: impl IntoIterator<Item = Id>,
    given: &FxHashMap<Id, Id>,
    into: &mut Graph,
) -> Result<FxHashMap<Id, Id>, TooLarge> {
    let mut copies = FxHashMap::default();
    for op in ops {
        let operands = from[op].operands.iter().map(|x| *copies.get(x).unwrap_or_else(|| &given[x])).collect_vec();
        let pushed = into.push(from[op].op.clone(), &operands, from.source(op).clone());
        copies.insert(op, pushed.map_err(|cause| TooLarge { cause, place: from.source(op).clone() })?);
    }
    Ok(copies)
}
