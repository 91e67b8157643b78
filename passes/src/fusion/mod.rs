//! Chooses kernels and layouts together, by the target's cost.
//!
//! Every mode fills an e-graph whose nodes are whole kernels, and extracts the cheapest DAG from it. They differ in
//! what they put there: each op alone, the kernels of priority fusion, or those and whatever the rules derive.
//! The richer modes then merge the chosen kernels into ones with several outputs.

mod dataflow;
mod demand;
mod egraph;
mod glue;
mod greedy;
mod group;
mod layouts;
mod merge;
mod pick;
mod prices;
mod rules;
mod select;
mod switches;
mod trial;

use std::sync::Arc;

use fusewright_graph::Graph;
use itertools::Itertools;

use self::dataflow::Dataflow;
use self::egraph::build;
use self::layouts::Layouts;
pub use self::layouts::Order;
use self::prices::Pricer;
pub use self::prices::Scheduled;
pub(crate) use self::prices::{Obstacle, PriceList, copy_body};
use self::select::select;
pub(crate) use self::switches::BUILT_IN_RULES;
pub(crate) use self::trial::{Unmerged, merge_on_trial};
use crate::extract::Unproven;
use crate::schedule::Program;
use crate::storage::Storage;
use crate::{CompileError, Fusion, LayoutMode};

/// The steps that compute a canonical graph, in order. Loops and conditionals are left for the caller to plan.
pub(crate) fn choose_steps(
    graph: &Arc<Graph>,
    storage: Storage,
    fusion: Fusion,
    layout: LayoutMode,
    prices: &mut PriceList,
) -> Result<(Program, Option<Unproven>), CompileError> {
    let mut bonds = glue::free_nodes(graph, fusion != Fusion::None);
    if fusion != Fusion::None {
        glue::glue_chains(graph, &mut bonds, |op| prices.runs_on_host(op));
    }
    let flow = Dataflow::new(graph, &storage, bonds);
    let layouts = Layouts::new(&flow, prices.target(), layout);
    let is_rich = !matches!(fusion, Fusion::None | Fusion::Greedy);
    let pricer = &mut Pricer::new(&flow, &layouts, prices, is_rich);

    let seeds = if fusion == Fusion::None { greedy::unfused(&flow) } else { greedy::fuse(pricer, !is_rich) };
    let rules = match fusion {
        Fusion::Saturate | Fusion::Exact => vec![rules::absorb_producer(), rules::change_layout()],
        _ => vec![rules::change_layout()],
    };
    let (picks, unproven) = select(build(pricer, &seeds, &rules), &seeds, fusion == Fusion::Exact);
    drop(rules);
    let picks = if is_rich { merge::merge(picks, pricer) } else { picks };

    let steps = picks.into_iter().map(|pick| pick.into_step(pricer)).try_collect()?;
    let sizes =
        graph.ids().map(|id| [Order::Written, Order::Preferred].map(|order| layouts.bytes(id, order))).collect();
    Ok((Program { graph: graph.clone(), storage, sizes, steps, placements: Vec::new() }, unproven))
}
