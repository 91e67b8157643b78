//! What the passes did: how large their searches grew, why those stopped, what each rule gave, and how long it took.
//!
//! A pass takes `&mut Statistics`. It tallies in its own variables and enters the sums once for each search, so
//! counting costs nothing in an inner loop. No result depends on the times, and all else is deterministic.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use strum::{Display, EnumString, VariantNames};

use crate::algebra::Rewrite;
use crate::{Fusion, KernelGraph, Rules};

/// A stage of compiling. They are listed in the order in which they first run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Pass {
    /// Gives the program one plain spelling.
    Canonicalise,
    /// Rewrites by algebraic identities, in an e-graph for each island and one for the whole.
    Algebra,
    /// Moves work on weights to load time.
    Hoist,
    /// Fills the e-graph of kernels.
    Fuse,
    /// Builds a kernel's body and has the target schedule it, whenever another pass asks.
    Tile,
    /// Chooses kernels from the e-graph.
    Extract,
    /// Proposes kernels with several outputs.
    Merge,
    /// Applies the user's pins.
    Pin,
    /// Chooses what stays on chip, and what is loaded early.
    Memory,
    /// Names the launches, and counts what they move.
    List,
}

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// No rule or move had anything to add.
    Saturated,
    /// An exact extractor proved its choice the best.
    Optimal,
    /// It had as many nodes as it may.
    NodeLimit,
    /// It had made as many sweeps as it may.
    SweepLimit,
    /// An exact extractor's solver gave up.
    Failed,
}

/// What one compilation did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// The wall-clock time of each pass, less that of any which it calls.
    pub times: BTreeMap<Pass, Duration>,
    /// The searches of each pass that has any.
    pub searches: BTreeMap<Pass, Searches>,
    /// By a rule's name, its candidates.
    pub rules: BTreeMap<String, Candidates>,
    /// The distinct bodies that the target was asked to schedule.
    pub tile_searches: u64,
    /// The mode whose kernels stand. It is simpler than the one asked for if it did better.
    pub winner: Fusion,
    /// What a user should know of the added rules.
    pub(crate) remarks: Vec<String>,
    /// What the algebra's rules did, in order.
    pub(crate) rewrites: IndexSet<Rewrite, FxBuildHasher>,
    /// Only if the options ask for them.
    pub(crate) egraphs: Vec<KernelGraph>,
}

/// The searches, the candidates and the e-graphs of a part of a compilation.
pub(crate) type Counts = (BTreeMap<Pass, Searches>, BTreeMap<String, Candidates>, Vec<KernelGraph>);

/// The searches of one pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Searches {
    /// The nodes of all their e-graphs.
    pub nodes: u64,
    /// The classes of all their e-graphs.
    pub classes: u64,
    /// The nodes of the largest.
    pub most_nodes: u64,
    /// How many ended for each reason.
    pub stops: BTreeMap<Stop, u64>,
}

/// What became of a rule's candidates. Those neither pruned nor chosen lost on cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidates {
    /// All that it offered.
    pub proposed: u64,
    /// Those dropped before the choice: illegal, refused by the chip, repeated, or outside the beam.
    pub pruned: u64,
    /// Those in its pass's result.
    pub chosen: u64,
}

/// When a pass began. It reads the system's clock, which is not the stopped one that egg is given.
pub(crate) struct Timer {
    began: Instant,
    /// The time that was accounted for by then.
    accounted: Duration,
}

impl Statistics {
    /// Runs a pass, and adds the time that the passes inside it do not claim.
    pub(crate) fn timed<T>(&mut self, pass: Pass, run: impl FnOnce(&mut Self) -> T) -> T {
        let timer = self.start();
        let result = run(self);
        self.stop(timer, pass);
        result
    }

    /// With [`Self::stop`], for a pass that cannot lend the statistics to [`Self::timed`].
    pub(crate) fn start(&self) -> Timer {
        Timer { began: Instant::now(), accounted: self.times.values().sum() }
    }

    pub(crate) fn stop(&mut self, timer: Timer, pass: Pass) {
        let inner = self.times.values().sum::<Duration>() - timer.accounted;
        *self.times.entry(pass).or_default() += timer.began.elapsed().saturating_sub(inner);
    }

    /// Enters a finished search, with the size of its e-graph.
    pub(crate) fn searched(&mut self, pass: Pass, nodes: usize, classes: usize, stop: Stop) {
        let searches = self.searches.entry(pass).or_default();
        searches.nodes += nodes as u64;
        searches.classes += classes as u64;
        searches.most_nodes = searches.most_nodes.max(nodes as u64);
        *searches.stops.entry(stop).or_default() += 1;
    }

    /// Adds to a rule's candidates.
    pub(crate) fn count(&mut self, rule: &str, candidates: Candidates) {
        *self.rules.entry(rule.to_owned()).or_default() += candidates;
    }

    /// Takes out all that has been counted so far.
    pub(crate) fn take_counts(&mut self) -> Counts {
        (std::mem::take(&mut self.searches), std::mem::take(&mut self.rules), std::mem::take(&mut self.egraphs))
    }

    pub(crate) fn add(&mut self, (searches, rules, egraphs): Counts) {
        self.egraphs.extend(egraphs);
        for (pass, more) in searches {
            let own = self.searches.entry(pass).or_default();
            (own.nodes, own.classes) = (own.nodes + more.nodes, own.classes + more.classes);
            own.most_nodes = own.most_nodes.max(more.most_nodes);
            more.stops.into_iter().for_each(|(stop, count)| *own.stops.entry(stop).or_default() += count);
        }
        rules.into_iter().for_each(|(rule, candidates)| self.count(&rule, candidates));
    }

    /// Records that the written form has beaten what the rewrites from this position on made of it.
    pub(crate) fn reject_rewrites_from(&mut self, position: usize, rules: &Rules) {
        let rejected = self.rewrites.split_off(position).into_iter().filter(|it| rules.offers_forms(&it.rule));
        self.rewrites.extend(rejected.map(|rewrite| Rewrite { is_taken: false, ..rewrite }));
        self.rules.iter_mut().filter(|(rule, _)| rules.offers_forms(rule)).for_each(|(_, it)| it.chosen = 0);
    }

    /// A sentence for each limit that stopped the rules of an e-graph, and for each added rule that needs attention.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let limits = [
            (Stop::NodeLimit, "node limit", "; raise it with `--node-limit N`"),
            (Stop::SweepLimit, "limit on sweeps", ""),
        ];
        let egraphs = [(Pass::Algebra, "algebraic rewrites"), (Pass::Fuse, "kernels")];
        let stops = itertools::iproduct!(egraphs, limits).filter_map(|((pass, sought), (stop, limit, remedy))| {
            self.searches.get(&pass)?.stops.get(&stop)?;
            Some(format!("the search for {sought} stopped at its {limit}, so it may have missed better ones{remedy}"))
        });
        stops.chain(self.remarks.iter().cloned())
    }
}

impl Candidates {
    /// Given how many were `kept`, that is, not pruned.
    pub(crate) fn new(proposed: usize, kept: usize, chosen: usize) -> Self {
        Self { proposed: proposed as u64, pruned: (proposed - kept) as u64, chosen: chosen as u64 }
    }
}

impl AddAssign for Candidates {
    fn add_assign(&mut self, other: Self) {
        self.proposed += other.proposed;
        self.pruned += other.pruned;
        self.chosen += other.chosen;
    }
}
