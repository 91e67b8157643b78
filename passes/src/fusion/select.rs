//! Hands the e-graph to the extractor, and turns its choice into steps.

use egg::{Id as Class, Language};
use fusewright_graph::{Id, Op};
use rustc_hash::FxHashMap;

use super::dataflow::Origin;
use super::demand;
use super::egraph::{EGraph, Kernels, Term};
use super::greedy::Seeds;
use super::layouts::Order;
use super::prices::{Job, Quote};
use crate::CompileError;
use crate::extract::{Choices, Habits, Prices, Score, extract};
use crate::schedule::{Action, Slot, Step};

pub(super) struct Selection {
    pub steps: Vec<Step>,
    pub score: Score,
}

pub(super) fn select(mut egraph: EGraph, seeds: &Seeds) -> Result<Selection, CompileError> {
    egraph.analysis.pricer.observer().begin("extracting");
    let (choices, terms) = flatten(&egraph, seeds);
    let mut costs = Costs { terms: &terms, kernels: &mut egraph.analysis };
    let chosen = extract(&choices, &mut costs);
    let score = chosen.iter().map(|&node| costs.exact(node)).sum();
    let steps = chosen.into_iter().filter_map(|node| step(&terms[node], costs.kernels).transpose());
    Ok(Selection { steps: steps.collect::<Result<_, _>>()?, score })
}

/// The e-graph's classes in topological order, and the term behind each of their nodes.
fn flatten(egraph: &EGraph, seeds: &Seeds) -> (Choices, Vec<Term>) {
    let kernels = &egraph.analysis;
    let flow = kernels.pricer.flow;
    let (mut choices, mut terms) = (Choices::default(), Vec::new());
    let mut places: FxHashMap<Class, (usize, Id)> = FxHashMap::default();
    for value in flow.graph.ids() {
        let classes = kernels.native[value.index()].iter().chain(&kernels.available[value.index()]).flatten();
        for class in classes.map(|&class| egraph.find(class)) {
            places.insert(class, (choices.open_class(), value));
            for term in egraph[class].iter() {
                let group = kernels.quote_of(term).and_then(|quote| quote.job.group());
                let share = |read: Id| match group {
                    _ if read == value => 1.0,
                    Some(group) => group.share_of(read, flow),
                    None => 1.0 / f64::from(flow.readers(read)),
                };
                let children = term.children().iter().map(|child| places[child]);
                let is_seed = group.is_none() || group == seeds[value.index()].as_ref();
                let stays_as_written = kernels.quote_of(term).is_none_or(|quote| {
                    kernels.pricer.buffers(&quote.job).iter().all(|&(_, order)| order == Order::Written)
                });
                let habits = Habits::from(is_seed) | Habits::from(stays_as_written) << 1;
                choices.add_node(children.map(|(place, read)| (place, share(read))), habits);
                terms.push(term.clone());
            }
        }
    }
    let outputs = flow.graph.outputs().iter().map(|output| kernels.class_of(output.value, Order::Written));
    choices.roots = outputs.map(|class| places[&egraph.find(class)].0).collect();
    (choices, terms)
}

fn step(term: &Term, kernels: &mut Kernels) -> Result<Option<Step>, CompileError> {
    let flow = kernels.pricer.flow;
    let graph = flow.graph;
    if let Some(quote) = kernels.quote_of(term).cloned() {
        return kernel_step(&quote, kernels).map(Some);
    }
    let &Term::Step(op, _) = term else { return Ok(None) };
    let action = match graph[op].op {
        _ if flow.origin(op) == Origin::Alias => Action::Alias,
        Op::Loop { .. } | Op::Conditional(_) => Action::Control,
        _ => Action::Routine(kernels.pricer.roofline(&demand::of_routine(flow, op))),
    };
    let reads = graph[op].operands.iter().map(|&operand| Slot::written(operand)).collect();
    let writes = [op].iter().chain(flow.further_results(op)).copied().map(Slot::written).collect();
    Ok(Some(Step { action, reads, writes }))
}

fn kernel_step(quote: &Quote, kernels: &mut Kernels) -> Result<Step, CompileError> {
    let pricer = &mut *kernels.pricer;
    let graph = pricer.flow.graph;
    let mut reads: Vec<_> =
        pricer.buffers(&quote.job).into_iter().map(|(value, order)| Slot { value, order }).collect();
    let writes = reads.split_off(reads.len() - 1);
    let scheduled = pricer.schedule(quote).clone().map_err(|reason| CompileError::Unschedulable {
        target: pricer.target_name().to_owned(),
        op: graph[writes[0].value].op.name().to_owned(),
        reason,
        place: graph.source(writes[0].value).clone(),
    })?;
    let (ops, table) = match &quote.job {
        Job::Fused(group, _) => {
            let own = group.ops().iter().copied().filter(|&op| op == group.root() || !pricer.flow.is_free(op));
            (own.collect(), group.overwrites(graph))
        }
        Job::Relayout(..) => (Vec::new(), None),
    };
    reads.extend(table.map(Slot::written));
    Ok(Step { action: Action::Kernel { scheduled, ops, tables: vec![table.map(Slot::written)] }, reads, writes })
}

struct Costs<'k, 'p, 'a, 't> {
    terms: &'k [Term],
    kernels: &'k mut Kernels<'p, 'a, 't>,
}

/// A step that is no kernel has no alternative, so its cost cannot change the choice.
impl Prices for Costs<'_, '_, '_, '_> {
    fn known(&self, node: usize) -> Score {
        self.kernels.quote_of(&self.terms[node]).map_or(0, |quote| self.kernels.pricer.known(quote))
    }

    fn exact(&mut self, node: usize) -> Score {
        match self.terms[node] {
            Term::Kernel(quote, _) | Term::Relayout(quote, _) => self.kernels.pricer.exact(&self.kernels.quotes[quote]),
            _ => 0,
        }
    }
}

impl Kernels<'_, '_, '_> {
    fn quote_of(&self, term: &Term) -> Option<&Quote> {
        match *term {
            Term::Kernel(quote, _) | Term::Relayout(quote, _) => Some(&self.quotes[quote]),
            _ => None,
        }
    }
}
