//! Priority fusion, after XLA's: repeatedly fuse the producer that saves the most time into all its readers.
//!
//! It is the greedy baselines' first step, and it seeds saturation.

use std::collections::{BTreeSet, BinaryHeap};
use std::rc::Rc;

use fusewright_graph::Id;

use super::dataflow::{Dataflow, Origin};
use super::group::Group;
use super::prices::Pricer;
use crate::extract::{REFUSED, Score};

/// A value with more readers is judged again only when its turn comes, so that time stays linear.
const WATCHED_READERS: usize = 8;

/// By value, a group that stores it, if a kernel does.
pub(super) type Seeds = Vec<Option<Rc<Group>>>;

pub(super) fn unfused(flow: &Dataflow) -> Seeds {
    flow.graph.ids().map(|id| (flow.origin(id) == Origin::Kernel).then(|| Rc::new(Group::single(flow, id)))).collect()
}

/// With `one_product`, no kernel gets a second.
pub(super) fn fuse(pricer: &mut Pricer, one_product: bool) -> Seeds {
    let (flow, graph) = (pricer.flow, pricer.flow.graph);
    let mut fuser = Fuser {
        groups: unfused(flow),
        readers: vec![BTreeSet::new(); graph.len()],
        stays: vec![false; graph.len()],
        queue: BinaryHeap::new(),
        pricer,
        one_product,
    };
    graph.outputs().iter().for_each(|output| fuser.stays[output.value.index()] = true);
    for id in graph.ids().filter(|&id| flow.origin(id) != Origin::Nowhere) {
        for read in flow.reads(id) {
            if flow.origin(id) == Origin::Kernel {
                fuser.readers[read.index()].insert(id);
            } else {
                fuser.stays[read.index()] = true;
            }
        }
    }
    graph.ids().for_each(|id| fuser.enqueue(id));
    while let Some((expected, producer)) = fuser.queue.pop() {
        match fuser.judge(producer) {
            Some((saving, merged)) if saving >= expected && !fuser.refine(&merged) => fuser.commit(producer, merged),
            Some((saving, _)) => fuser.queue.push((saving, producer)),
            None => {}
        }
    }
    fuser.without_refusals()
}

struct Fuser<'p, 'a, 't> {
    pricer: &'p mut Pricer<'a, 't>,
    one_product: bool,
    groups: Seeds,
    /// By value, the roots of the live groups that read it.
    readers: Vec<BTreeSet<Id>>,
    /// By value, whether something other than a kernel needs it in memory.
    stays: Vec<bool>,
    queue: BinaryHeap<(Score, Id)>,
}

impl Fuser<'_, '_, '_> {
    fn group(&self, root: Id) -> Rc<Group> {
        self.groups[root.index()].clone().expect("a kernel stores it")
    }

    fn score(&mut self, group: Rc<Group>) -> Score {
        let quote = self.pricer.quote_natural(group);
        self.pricer.known(&quote)
    }

    /// Whether any of these groups needed a search before its score could be trusted.
    fn refine(&mut self, groups: &[Rc<Group>]) -> bool {
        groups.iter().any(|group| {
            let quote = self.pricer.quote_natural(group.clone());
            self.pricer.refine(&quote, true)
        })
    }

    fn enqueue(&mut self, producer: Id) {
        if let Some((saving, _)) = self.judge(producer) {
            self.queue.push((saving, producer));
        }
    }

    /// What fusing a producer into all its readers saves, and the groups that they become, if it saves anything.
    fn judge(&mut self, producer: Id) -> Option<(Score, Vec<Rc<Group>>)> {
        let flow = self.pricer.flow;
        if !flow.can_absorb(producer) || self.readers[producer.index()].is_empty() {
            return None;
        }
        let own = self.group(producer);
        let absorb = |&reader: &Id| {
            let merged = self.group(reader).absorbing(&own, flow)?;
            (merged.products <= 1 || !self.one_product).then(|| Rc::new(merged))
        };
        let merged: Vec<_> = self.readers[producer.index()].iter().map(absorb).collect::<Option<_>>()?;
        self.pricer.tally.seeds.proposed += merged.len();
        let mut saving = if self.stays[producer.index()] { 0 } else { self.score(own) };
        for group in &merged {
            saving += self.score(self.group(group.root())) - self.score(group.clone());
        }
        (saving > 0).then_some((saving, merged))
    }

    fn commit(&mut self, producer: Id, merged: Vec<Rc<Group>>) {
        let own = self.group(producer);
        self.readers[producer.index()].clear();
        let mut affected = BTreeSet::new();
        for group in merged {
            let root = group.root();
            for input in self.group(root).inputs() {
                self.readers[input.index()].remove(&root);
            }
            for input in group.inputs() {
                self.readers[input.index()].insert(root);
            }
            affected.extend(group.inputs().iter().copied().chain([root]));
            self.groups[root.index()] = Some(group);
        }
        for input in own.inputs().iter().filter(|_| !self.stays[producer.index()]) {
            self.readers[input.index()].remove(&producer);
        }
        affected.retain(|value| self.readers[value.index()].len() <= WATCHED_READERS);
        affected.into_iter().for_each(|value| self.enqueue(value));
    }

    /// Merges rest on estimates. Where the target then refuses a kernel, its root runs alone.
    fn without_refusals(mut self) -> Seeds {
        let flow = self.pricer.flow;
        for id in flow.graph.ids().rev() {
            if flow.origin(id) != Origin::Kernel || !self.stays[id.index()] {
                continue;
            }
            let quote = self.pricer.quote_natural(self.group(id));
            if self.pricer.exact(&quote) == REFUSED {
                self.groups[id.index()] = Some(Rc::new(Group::single(flow, id)));
            }
            let group = self.group(id);
            let needed = group.inputs().iter().copied().chain(group.tables(flow.graph).flatten());
            needed.for_each(|value| self.stays[value.index()] = true);
        }
        self.groups
    }
}
