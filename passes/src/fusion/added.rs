//! Fusion rules from outside this crate.
//!
//! Nothing that such a rule says is trusted. Each root of a proposal gives one kernel, which reads only earlier values
//! and so cannot make a cycle, and whatever the builder accepts computes the same values. Those kernels compete in the
//! e-graph. The ones that then store the roots are merged, under the checks of any other merge.

use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use fusewright_graph::{Graph, Id};
use itertools::Itertools;

use super::dataflow::{Dataflow, Origin};
use super::group::{Group, Roots};
use super::job::Job;
use super::pick::Pick;
use super::prices::{Pricer, Quote};
use super::switches::RuleSet;
use super::tally::Chosen;
use crate::Candidates;
use crate::extract::REFUSED;

/// Some ops that a [fusion rule](crate::Rules::add_fusion) offers as one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    ops: BTreeSet<Id>,
    roots: BTreeSet<Id>,
}

/// A caller's rule. Two are equal only if one is a clone of the other.
#[derive(Clone)]
pub(crate) struct AddedRule {
    pub name: String,
    pub propose: Arc<Propose>,
}

type Propose = dyn Fn(&Graph) -> Vec<Proposal> + Send + Sync;

/// What one rule proposed for one graph.
pub(super) struct Vetted<'r> {
    pub name: &'r str,
    proposed: usize,
    /// For each proposal that the builder and the chip accept, a kernel for each root.
    accepted: Vec<Vec<Quote>>,
}

impl Proposal {
    /// A kernel that stores the `roots`, computes those of the `ops` that they need, and reads all else from memory.
    ///
    /// The roots need not be among the ops, nor need reshapes, broadcasts, scalars or chains of light ops that end in
    /// one of the ops: every kernel computes those for itself.
    pub fn new(ops: impl IntoIterator<Item = Id>, roots: impl IntoIterator<Item = Id>) -> Self {
        Self { ops: ops.into_iter().collect(), roots: roots.into_iter().collect() }
    }

    fn vet(&self, pricer: &mut Pricer) -> Option<Vec<Quote>> {
        let flow = pricer.flow;
        let exists = |id: &Id| id.index() < flow.graph.len();
        let is_root = |id: &Id| exists(id) && flow.origin(*id) == Origin::Kernel;
        let is_op = |id: &Id| exists(id) && (flow.is_inlined(*id) || flow.can_absorb(*id) || self.roots.contains(id));
        if self.roots.is_empty() || !self.roots.iter().all(is_root) || !self.ops.iter().all(is_op) {
            return None;
        }
        let whole = self.group(self.roots.iter().copied().collect(), flow)?;
        let part = |&root: &Id| Some(pricer.quote_natural(self.group([root].into_iter().collect(), flow)?));
        let parts: Vec<_> = self.roots.iter().map(part).collect::<Option<_>>()?;
        let whole =
            if let [only] = &parts[..] { only.clone() } else { pricer.quote(Job::merged(whole, pricer.layouts)) };
        (pricer.exact(&whole) < REFUSED).then_some(parts)
    }

    /// The kernel that stores these roots, if it is within the limits of any kernel.
    fn group(&self, roots: Roots, flow: &Dataflow) -> Option<Rc<Group>> {
        let is_proposed = |id: &Id| flow.can_absorb(*id) && (self.ops.contains(id) || self.roots.contains(id));
        let (mut ops, mut pending) = (BTreeSet::new(), roots.to_vec());
        while let Some(op) = pending.pop() {
            if ops.insert(op) {
                pending.extend(flow.graph[op].operands.iter().filter(|&x| flow.is_inlined(*x) || is_proposed(x)));
            }
        }
        Group::within_limits(flow, ops.into_iter().collect(), roots).map(Rc::new)
    }
}

impl AddedRule {
    /// `position` is the rule's among the added rules that are on.
    pub(super) fn vet(&self, position: usize, pricer: &mut Pricer) -> Vetted<'_> {
        let proposals = (self.propose)(pricer.flow.graph);
        let accepted = proposals.iter().unique().filter_map(|proposal| proposal.vet(pricer));
        let own = |parts: Vec<Quote>| parts.into_iter().map(|it| it.derived_by(RuleSet::of_added(position))).collect();
        let accepted = accepted.map(own).collect();
        Vetted { name: &self.name, proposed: proposals.len(), accepted }
    }
}

impl Vetted<'_> {
    /// Its kernels for the e-graph.
    pub fn quotes(&self) -> impl Iterator<Item = &Quote> {
        self.accepted.iter().flatten()
    }

    /// The sets of values that it wants one kernel to store.
    pub fn merges(&self) -> impl Iterator<Item = Roots> {
        let roots = |parts: &Vec<Quote>| parts.iter().filter_map(|quote| Some(quote.job.group()?.root())).collect();
        self.accepted.iter().filter(|parts| parts.len() > 1).map(roots)
    }

    /// A proposal of one root is chosen if it was `extracted`, and any other if one of the `merged` stores all its roots.
    pub fn candidates(&self, extracted: &Chosen, merged: &[Pick], pricer: &Pricer) -> Candidates {
        let alone = self.accepted.iter().filter(|parts| matches!(&parts[..], [only] if extracted.has(only, pricer)));
        let groups = merged.iter().filter_map(|pick| pick.quote()?.job.group());
        let stored = groups.flat_map(|group| group.roots().iter().map(|&root| (root, group.roots()))).into_group_map();
        let is_together = |roots: &Roots| {
            stored.get(&roots[0]).into_iter().flatten().any(|stored| roots.iter().all(|root| stored.contains(root)))
        };
        Candidates::new(self.proposed, self.accepted.len(), alone.count() + self.merges().filter(is_together).count())
    }
}

impl fmt::Debug for AddedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl PartialEq for AddedRule {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.propose, &other.propose)
    }
}
