//! A kernel e-graph as plain data, for a picture or for another extractor.

use fusewright_graph::Id;
use itertools::Itertools;

use super::egraph::{Head, Member};
use super::pick::Pick;
use super::prices::Pricer;
use super::select::Flattened;
use crate::extract::REFUSED;
use crate::program::Order;

/// One e-graph of kernels, as the extractor last saw it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelGraph {
    /// The forms of a site that fill it. It is 1 for a whole program, or for the body of a loop.
    pub forms: usize,
    /// Sorted by class. Classes are numbered from 0.
    pub nodes: Vec<KernelNode>,
    /// The classes of the outputs.
    pub roots: Vec<usize>,
}

/// One way to come by a value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelNode {
    /// The class that it is in.
    pub class: usize,
    /// The value's type, layout and source.
    pub value: String,
    /// A kernel's ops, or else `input`, `use`, `relayout`, `output N`, or the name of an op that has no body.
    pub label: String,
    /// The form that proposed it, from 0 for the written one.
    pub form: usize,
    /// The classes that it reads.
    pub children: Vec<usize>,
    /// What the search minimises, in seconds. It is `None` if the chip refuses the kernel.
    pub score_s: Option<f64>,
    /// Whether the score is a quick estimate, with no search for tiles behind it.
    pub is_rough: bool,
    /// Whether extraction took it.
    pub is_chosen: bool,
}

impl KernelGraph {
    /// Given each member [described](KernelNode::of), and the positions of the chosen ones.
    pub(super) fn new(flattened: &Flattened, members: &[KernelNode], chosen: &[usize]) -> Self {
        let (choices, chosen) = (&flattened.choices, chosen.iter().collect::<rustc_hash::FxHashSet<_>>());
        let node = |(node, member): (usize, &usize)| KernelNode {
            class: choices.class_of(node),
            children: choices.children(node).collect(),
            is_chosen: chosen.contains(member),
            ..members[*member].clone()
        };
        let forms = members.last().map_or(1, |last| last.form + 1);
        Self { forms, nodes: flattened.members.iter().enumerate().map(node).collect(), roots: choices.roots.clone() }
    }
}

impl KernelNode {
    /// All but its place in the e-graph.
    pub(super) fn of(member: &Member, form: usize, pricer: &Pricer) -> Self {
        let (flow, graph) = (pricer.flow, pricer.flow.graph);
        let quote = member.pick.as_ref().and_then(Pick::quote);
        let name = |op: Id| graph[op].op.name();
        let label = match (member.term.head, quote.and_then(|quote| quote.job.group())) {
            (_, Some(group)) => group
                .ops()
                .iter()
                .filter(|&op| group.roots().contains(op) || !flow.is_free(*op))
                .map(|&op| name(op))
                .join("+"),
            (Head::Use, _) => "use".to_owned(),
            (Head::Relayout(_), _) => "relayout".to_owned(),
            (Head::Projection(position), _) => format!("output {position}"),
            _ if flow.is_weight(member.value) => "weight".to_owned(),
            _ if graph.role(member.value).is_some() => "input".to_owned(),
            _ => name(member.value).to_owned(),
        };
        let stored = member.pick.iter().flat_map(|pick| pick.slots(pricer).1).collect_vec();
        let layouts = stored.iter().filter(|slot| slot.order == Order::Preferred);
        let layout = layouts.map(|slot| format!(" as {}", pricer.layouts.layout(slot.value, slot.order))).next();
        let value = match member.term.head {
            Head::Tuple(_) => format!("({})", stored.iter().map(|slot| &graph[slot.value].ty).format(", ")),
            _ => format!(
                "{}{}{}",
                graph[member.value].ty,
                layout.unwrap_or_default(),
                graph.source(member.value).mention()
            ),
        };
        let score = match &member.pick {
            Some(Pick::Kernel(quote)) => pricer.known(quote),
            Some(Pick::Other(op)) => pricer.score_of_step(*op),
            None => 0,
        };
        let (score_s, is_rough) = (
            (score < REFUSED / 2).then_some(score as f64 * 1e-15),
            quote.is_some_and(|it| pricer.searched(it).is_none()),
        );
        Self { class: 0, value, label, form, children: Vec::new(), score_s, is_rough, is_chosen: false }
    }
}
