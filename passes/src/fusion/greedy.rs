//! Priority fusion, after XLA's: repeatedly fuse the producer that saves the most time into all its readers.
//!
//! It is the greedy baselines' first step, and it seeds saturation.

use std::collections::{BTreeSet, BinaryHeap};
use std::rc::Rc;

use fusewright_graph::Id;

use super::dataflow::{Dataflow, Origin};
use super::group::Group;
use super::prices::{Pricer, Quote};
use crate::extract::{REFUSED, Score};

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
        quotes: vec![None; graph.len()],
        mergers: vec![None; graph.len()],
        readers: vec![BTreeSet::new(); graph.len()],
        stays: vec![false; graph.len()],
        queue: BinaryHeap::new(),
        changed: graph.ids().collect(),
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
    while let Some((expected, producer)) = fuser.next() {
        match fuser.judge(producer) {
            Some((saving, merged)) if saving >= expected && !fuser.refine(producer, &merged) => {
                fuser.commit(producer, &merged)
            }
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
    /// By value, the quote for its group, once that has been asked for.
    quotes: Vec<Option<Quote>>,
    /// By value, what was last found by [`Self::merged`], until its group or a reader's changes.
    mergers: Vec<Option<Rc<[Quote]>>>,
    /// By value, the roots of the live groups that read it.
    readers: Vec<BTreeSet<Id>>,
    /// By value, whether something other than a kernel needs it in memory.
    stays: Vec<bool>,
    /// A producer's saving is found again when its turn comes.
    queue: BinaryHeap<(Score, Id)>,
    /// The values whose groups or readers have changed since the queue was filled.
    changed: BTreeSet<Id>,
}

impl Fuser<'_, '_, '_> {
    fn group(&self, root: Id) -> Rc<Group> {
        self.groups[root.index()].clone().expect("a kernel stores it")
    }

    fn score(&mut self, root: Id) -> Score {
        let group = self.group(root);
        let quote = self.quotes[root.index()].get_or_insert_with(|| self.pricer.quote_natural(group));
        self.pricer.known(quote)
    }

    /// Whether any of these groups needed a search before its score could be trusted.
    ///
    /// A producer without folds leaves the loops of its readers as they were, so only their cores can surprise.
    fn refine(&mut self, producer: Id, quotes: &[Quote]) -> bool {
        let brings_folds = self.group(producer).folds > 0;
        quotes.iter().any(|quote| self.pricer.refine(quote, brings_folds))
    }

    /// The producer that is expected to save most, and how much.
    fn next(&mut self) -> Option<(Score, Id)> {
        if self.queue.is_empty() {
            let changed = std::mem::take(&mut self.changed).into_iter();
            self.queue = changed.filter_map(|producer| Some((self.judge(producer)?.0, producer))).collect();
        }
        self.queue.pop()
    }

    /// What fusing a producer into all its readers saves, and the groups that they become, if it saves anything.
    fn judge(&mut self, producer: Id) -> Option<(Score, Rc<[Quote]>)> {
        let merged = self.mergers[producer.index()].take().unwrap_or_else(|| self.merged(producer));
        self.mergers[producer.index()] = Some(merged.clone());
        if merged.is_empty() {
            return None;
        }
        self.pricer.tally.seeds.proposed += merged.len();
        let mut saving = if self.stays[producer.index()] { 0 } else { self.score(producer) };
        for quote in merged.iter() {
            saving += self.score(group_of(quote).root()) - self.pricer.known(quote);
        }
        (saving > 0).then_some((saving, merged))
    }

    /// Each reader of a producer with that fused into it, or none unless all can take it.
    fn merged(&mut self, producer: Id) -> Rc<[Quote]> {
        let flow = self.pricer.flow;
        let absorb = |&reader: &Id| {
            let merged = self.group(reader).absorbing(&self.group(producer), flow)?;
            (merged.products <= 1 || !self.one_product).then(|| Rc::new(merged))
        };
        let readers = &self.readers[producer.index()];
        let groups: Option<Vec<_>> = flow.can_absorb(producer).then(|| readers.iter().map(absorb).collect()).flatten();
        groups.unwrap_or_default().into_iter().map(|group| self.pricer.quote_natural(group)).collect()
    }

    fn commit(&mut self, producer: Id, merged: &[Quote]) {
        let own = self.group(producer);
        self.readers[producer.index()].clear();
        let mut affected = Vec::new();
        for quote in merged {
            let (group, root) = (group_of(quote), group_of(quote).root());
            for input in self.group(root).inputs() {
                self.readers[input.index()].remove(&root);
                self.mergers[input.index()] = None;
            }
            for input in group.inputs() {
                self.readers[input.index()].insert(root);
            }
            affected.extend(group.inputs().iter().copied().chain([root]));
            (self.groups[root.index()], self.quotes[root.index()]) = (Some(group.clone()), Some(quote.clone()));
        }
        for input in own.inputs().iter().filter(|_| !self.stays[producer.index()]) {
            self.readers[input.index()].remove(&producer);
        }
        affected.iter().chain(own.inputs()).for_each(|value| self.mergers[value.index()] = None);
        self.changed.extend(affected);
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

fn group_of(quote: &Quote) -> &Rc<Group> {
    quote.job.group().expect("it is the quote for a group")
}
