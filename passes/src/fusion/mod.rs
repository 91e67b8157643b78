//! Chooses kernels and layouts together, by the target's cost.
//!
//! Every mode fills an e-graph whose nodes are whole kernels, and extracts the cheapest DAG from it. They differ in
//! what they put there: each op alone, the kernels of priority fusion, or those and whatever the rules derive.
//! The richer modes then merge the chosen kernels into ones with several outputs.

mod added;
mod dataflow;
mod demand;
mod egraph;
mod glue;
mod greedy;
mod group;
mod job;
mod layouts;
mod merge;
mod pick;
mod price_list;
mod prices;
mod rules;
mod select;
mod switches;
mod tally;
mod trial;

use std::sync::Arc;

use fusewright_graph::Graph;
use itertools::Itertools;

pub(crate) use self::added::AddedRule;
pub use self::added::Proposal;
use self::added::Vetted;
use self::dataflow::Dataflow;
use self::egraph::build;
pub(crate) use self::job::copy_body;
use self::layouts::Layouts;
use self::pick::Pick;
pub(crate) use self::price_list::{Obstacle, PriceList};
use self::prices::Pricer;
use self::select::{Selection, select};
pub(crate) use self::switches::BUILT_IN_RULES;
use self::switches::{CHANGE_LAYOUT, MERGE_OUTPUTS, Switches};
use self::tally::Chosen;
pub(crate) use self::trial::{Unmerged, merge_on_trial};
use crate::extract::Unproven;
use crate::program::{Order, Program};
use crate::storage::Storage;
use crate::{CompileError, Fusion, LayoutMode, Options, Pass};

/// The steps that compute a canonical graph, in order. Loops and conditionals are left for the caller to plan.
///
/// Searches and candidates are counted only in the mode that the options name, and not in its simpler rivals.
pub(crate) fn choose_steps(
    graph: &Arc<Graph>,
    storage: Storage,
    fusion: Fusion,
    options: &Options,
    prices: &mut PriceList,
) -> Result<(Program, Option<Unproven>), CompileError> {
    let (switches, timer) = (Switches::new(&options.rules, fusion), prices.statistics.start());
    let mut bonds = glue::free_nodes(graph, fusion != Fusion::None);
    if switches.glues {
        glue::glue_chains(graph, &mut bonds, |op| prices.runs_on_host(op));
    }
    let flow = Dataflow::new(graph, &storage, bonds);
    // The natural layouts are already the target's, so without the rule there must be no second layout at all.
    let layout = if options.rules.is_enabled(CHANGE_LAYOUT) { options.layout } else { LayoutMode::Fixed };
    let layouts = Layouts::new(&flow, prices.target(), layout);
    let pricer = &mut Pricer::new(&flow, &layouts, prices, switches.is_rich);
    let (picks, unproven) = search(pricer, fusion, options, &switches);

    let steps = picks.into_iter().map(|pick| pick.into_step(pricer)).try_collect();
    let sizes =
        graph.ids().map(|id| [Order::Written, Order::Preferred].map(|order| layouts.bytes(id, order))).collect();
    prices.statistics.stop(timer, Pass::Fuse);
    Ok((Program { graph: graph.clone(), storage, sizes, steps: steps?, placements: Vec::new() }, unproven))
}

/// Seeds an e-graph, saturates it, extracts from it, and merges what was extracted.
fn search(
    pricer: &mut Pricer,
    fusion: Fusion,
    options: &Options,
    switches: &Switches,
) -> (Vec<Pick>, Option<Unproven>) {
    let seeds = if switches.seeds { greedy::fuse(pricer, !switches.is_rich) } else { greedy::unfused(pricer.flow) };
    let added =
        options.rules.added_to_fusion().filter(|_| switches.saturates).map(|rule| rule.vet(pricer)).collect_vec();
    let absorb = (switches.saturates && switches.absorbs).then(|| rules::absorb_producer(options.beam));
    let rules = absorb.into_iter().chain(added.iter().map(rules::added)).chain([rules::change_layout()]).collect_vec();
    let (mut egraph, stop) = build(pricer, &seeds, &rules, options.node_limit.filter(|_| switches.saturates));

    let timer = egraph.analysis.pricer.statistics().start();
    let Selection { picks: extracted, stop: extraction_stop, unproven } =
        select(&mut egraph, &seeds, fusion == Fusion::Exact);
    let chosen = (fusion == options.fusion).then(|| Chosen::new(&extracted));
    let candidates = chosen.iter().flat_map(|chosen| tally::candidates(&egraph.analysis, chosen)).collect_vec();
    let (nodes, classes) = (egraph.total_size(), egraph.number_of_classes());
    drop((egraph, rules));
    pricer.statistics().stop(timer, Pass::Extract);

    let timer = pricer.statistics().start();
    let (picks, merges) = merge::merge(&extracted, pricer, switches, added.iter().flat_map(Vetted::merges));
    pricer.statistics().stop(timer, Pass::Merge);

    if let Some(chosen) = &chosen {
        let added = added.iter().map(|rule| (rule.name, rule.candidates(chosen, &picks, pricer))).collect_vec();
        let statistics = pricer.statistics();
        statistics.searched(Pass::Fuse, nodes, classes, stop);
        statistics.searched(Pass::Extract, nodes, classes, extraction_stop);
        for (rule, candidates) in candidates.into_iter().chain([(MERGE_OUTPUTS, merges)]).chain(added) {
            statistics.count(rule, candidates);
        }
    }
    (picks, unproven)
}
