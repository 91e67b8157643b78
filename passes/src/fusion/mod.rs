//! Chooses kernels and layouts together, by the target's cost.
//!
//! Every mode fills an e-graph whose nodes are whole kernels, and extracts the cheapest DAG from it. They differ in
//! what they put there: each op alone, the kernels of priority fusion, or those and whatever the rules derive.

mod dataflow;
mod demand;
mod egraph;
mod glue;
mod greedy;
mod group;
mod layouts;
mod prices;
mod rules;
mod select;

use std::sync::Arc;

use fusewright_graph::Graph;

use self::dataflow::Dataflow;
use self::egraph::build;
use self::layouts::Layouts;
pub(crate) use self::layouts::Order;
use self::prices::Pricer;
pub(crate) use self::prices::{PriceList, Scheduled};
use self::select::select;
use crate::schedule::{Program, Step};
use crate::storage::Storage;
use crate::{CompileError, Fusion, Options};

/// The steps that compute a canonical graph, in order. Loops and conditionals are left for the caller to plan.
pub(crate) fn choose_steps(
    graph: &Arc<Graph>,
    storage: &Storage,
    fusion: Fusion,
    prices: &mut PriceList,
    options: &Options,
) -> Result<Program, CompileError> {
    let mut bonds = glue::free_nodes(graph, fusion != Fusion::None);
    if fusion != Fusion::None {
        glue::glue_chains(graph, &mut bonds, |op| prices.runs_on_host(op));
    }
    let flow = Dataflow::new(graph, storage, bonds);
    let layouts = Layouts::new(&flow, prices.target(), options.layout);
    let steps = select_steps(&mut Pricer::new(&flow, &layouts, prices), fusion)?;
    let sizes =
        graph.ids().map(|id| [Order::Written, Order::Preferred].map(|order| layouts.bytes(id, order))).collect();
    Ok(Program { graph: graph.clone(), storage: storage.clone(), sizes, steps })
}

fn select_steps(pricer: &mut Pricer, fusion: Fusion) -> Result<Vec<Step>, CompileError> {
    let seeds = if fusion == Fusion::None { greedy::unfused(pricer.flow) } else { greedy::fuse(pricer) };
    let baseline = select(build(pricer, &seeds, &[rules::change_layout()]), &seeds);
    if fusion != Fusion::Saturate {
        return baseline.map(|selection| selection.steps);
    }
    pricer.allow_online();
    let saturated = select(build(pricer, &seeds, &[rules::absorb_producer(), rules::change_layout()]), &seeds)?;
    Ok(baseline.ok().filter(|baseline| baseline.score < saturated.score).unwrap_or(saturated).steps)
}
