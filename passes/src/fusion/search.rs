//! Fills the kernel e-graph with one form of a program, and extracts from it.

use egg::Id as Class;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::added::Vetted;
use super::dataflow::Origin;
use super::egraph::{AS_WRITTEN, Head, Kernels, Member, NATURAL, SEEDS, UNREPEATED};
use super::greedy::{self, Seeds};
use super::merge::{Merge, merge};
use super::pick::Pick;
use super::record::{KernelGraph, KernelNode};
use super::rules::{self, Rule};
use super::select::{Flattened, Selection};
use super::switches::{MERGE_OUTPUTS, PRIORITY_FUSION, Switches};
use super::tally::{self, Chosen};
use crate::extract::Subsets;
use crate::{Fusion, Options, Pass, Stop};

/// The kernels that are left once those of an extraction have been merged, and once those that repeat no fold have.
const MERGED: [Subsets; 2] = [1 << 4, 1 << 5];

/// The classes of a form's outputs, and what they need. With `counts`, the search is entered in the statistics.
pub(super) fn search(
    kernels: &mut Kernels,
    fusion: Fusion,
    options: &Options,
    switches: &Switches,
    counts: bool,
) -> (Vec<Class>, Selection) {
    let pricer = &mut *kernels.pricer;
    let seeds = if switches.seeds { greedy::fuse(pricer, !switches.is_rich) } else { greedy::unfused(pricer.flow) };
    let added = options.rules.added_to_fusion().filter(|_| switches.saturates).enumerate();
    let added = added.map(|(position, rule)| rule.vet(position, pricer)).collect_vec();
    let absorb = (switches.saturates && switches.absorbs).then(|| rules::absorb_producer(options.beam));
    let rules = absorb.into_iter().chain(added.iter().map(rules::added)).chain([rules::change_layout()]).collect_vec();
    let stop = saturate(kernels, &seeds, &rules, options.node_limit.filter(|_| switches.saturates));
    let roots = kernels.add_outputs();

    kernels.pricer.observer().begin("extracting");
    let timer = kernels.pricer.statistics().start();
    let mut flattened = Flattened::new(kernels.egraph, &kernels.members, &roots);
    let mut selection = flattened.select(kernels, &[0, SEEDS, AS_WRITTEN, NATURAL], fusion == Fusion::Exact);
    let extracted = picks(kernels, &selection.chosen);
    let chosen = counts.then(|| Chosen::new(&extracted));
    let mut candidates = chosen.iter().flat_map(|chosen| tally::candidates(kernels, chosen)).collect_vec();

    if switches.is_rich {
        let (timer, single) = (kernels.pricer.statistics().start(), kernels.members.len());
        let merged = |kernels: &mut Kernels, solution: &[usize], subset| {
            let wanted = added.iter().flat_map(Vetted::merges);
            let (merges, pairs) = merge(&picks(kernels, solution), kernels.pricer, switches, wanted);
            add_merges(kernels, merges, solution, subset);
            pairs
        };
        candidates.push((MERGE_OUTPUTS, merged(kernels, &selection.chosen, MERGED[0])));
        let repeats = |member: &Member| member.subsets & (MERGED[0] | UNREPEATED) == MERGED[0];
        let tries_again = switches.saturates && switches.merges && kernels.members[..single].iter().any(repeats);
        if tries_again {
            let unrepeated = flattened.within(kernels, UNREPEATED);
            merged(kernels, &unrepeated, MERGED[1]);
        }
        kernels.pricer.statistics().stop(timer, Pass::Merge);
        if kernels.members.len() > single {
            flattened = Flattened::new(kernels.egraph, &kernels.members, &roots);
            let unproven = selection.unproven;
            selection = flattened.select(kernels, &MERGED[..1 + usize::from(tries_again)], fusion == Fusion::Exact);
            selection.unproven = selection.unproven.or(unproven);
        }
    }
    kernels.pricer.statistics().stop(timer, Pass::Extract);

    if let Some(chosen) = &chosen {
        let picks = picks(kernels, &selection.chosen);
        let added = added.iter().map(|rule| (rule.name, rule.candidates(chosen, &picks, kernels.pricer))).collect_vec();
        let (nodes, classes) = (flattened.members.len(), flattened.choices.class_count());
        let egraph = options.keeps_egraphs.then(|| {
            let members = kernels.members.iter().map(|member| KernelNode::of(member, 0, kernels.pricer)).collect_vec();
            KernelGraph::new(&flattened, &members, &selection.chosen)
        });
        let statistics = kernels.pricer.statistics();
        statistics.egraphs.extend(egraph);
        statistics.searched(Pass::Fuse, nodes, classes, stop);
        statistics.searched(Pass::Extract, nodes, classes, selection.stop);
        candidates.into_iter().chain(added).for_each(|(rule, candidates)| statistics.count(rule, candidates));
    }
    (roots, selection)
}

/// The steps of these members.
pub(super) fn picks(kernels: &Kernels, members: &[usize]) -> Vec<Pick> {
    members.iter().filter_map(|&member| kernels.members[member].pick.clone()).collect()
}

/// Applying the rules value by value in topological order reaches their fixed point in one sweep, where a `Runner`
/// would search every class again for each op that a kernel grows by.
///
/// Once the e-graph has `node_limit` nodes, later values get their seeds alone.
fn saturate(kernels: &mut Kernels, seeds: &Seeds, rules: &[Rule], node_limit: Option<usize>) -> Stop {
    let (flow, mut stop) = (kernels.pricer.flow, Stop::Saturated);
    for value in flow.graph.ids() {
        kernels.pricer.observer().reach("choosing kernels", value.index(), flow.graph.len());
        match flow.origin(value) {
            Origin::Nowhere => continue,
            Origin::Given | Origin::Alias | Origin::Step | Origin::Result => kernels.add_other(value),
            Origin::Kernel => {
                let group = seeds[value.index()].as_ref().expect("it has a seed");
                let mut seed = kernels.pricer.quote_natural(group.clone());
                if group.has_absorbed(flow) {
                    seed.rules.insert(PRIORITY_FUSION);
                    kernels.pricer.tally.seeds.kept.push(seed.clone());
                }
                kernels.add_kernel(seed);
                for rule in rules {
                    if node_limit.is_some_and(|limit| kernels.members.len() >= limit) {
                        stop = Stop::NodeLimit;
                        break;
                    }
                    rule(kernels, group).into_iter().for_each(|quote| kernels.add_kernel(quote));
                }
            }
        }
        kernels.make_available(value);
    }
    stop
}

/// Adds the kernels that merging a solution has made, and puts the merged solution in a subset.
fn add_merges(kernels: &mut Kernels, merges: Vec<Merge>, solution: &[usize], subset: Subsets) {
    let mut merged = Vec::new();
    for Merge { quote, stands } in merges {
        merged.extend(kernels.add_tuple(quote).filter(|_| stands));
    }
    let class = |member: &usize| kernels.egraph.find(kernels.members[*member].class);
    let is_projection = |member: &&usize| matches!(kernels.members[**member].term.head, Head::Projection(_));
    let replaced: FxHashSet<Class> = merged.iter().filter(is_projection).map(class).collect();
    let kept = solution.iter().filter(|member| !replaced.contains(&class(member))).copied().collect_vec();
    merged.into_iter().chain(kept).for_each(|member| kernels.members[member].subsets |= subset);
}
