//! The kernel e-graph. Its nodes are whole kernels, so that costs add up.
//!
//! A kernel is interned by its content: the work that it does, and the classes that it reads. Equal kernels on equal
//! values are therefore one node, whichever form of a program proposed them.
//!
//! Each value has two classes for each of its layouts. *Native* holds the ways to produce it there. *Available* holds
//! a use of that, and a copy from the other layout's native class. A kernel with several outputs is a tuple in a class
//! of its own, with a projection in the native class of each output.

use std::ops::Range;

use egg::{Id as Class, Language};
use fusewright_graph::Id;
use smallvec::{SmallVec, smallvec};

use super::dataflow::Origin;
use super::job::Job;
use super::pick::Pick;
use super::prices::{Pricer, Quote};
use crate::extract::Subsets;
use crate::program::{Order, Slot};

pub(super) type EGraph = egg::EGraph<Term, ()>;

/// The kernels of priority fusion.
pub(super) const SEEDS: Subsets = 1;
/// The kernels that leave every tensor as written.
pub(super) const AS_WRITTEN: Subsets = 1 << 1;
/// The kernels in their natural layouts. Tensors that a residual couples change layout only together, so no descent
/// finds these from the others.
pub(super) const NATURAL: Subsets = 1 << 2;
/// The kernels that compute no shared fold again for a product. Products that each did could not merge as siblings.
pub(super) const UNREPEATED: Subsets = 1 << 3;

const EVERY: Subsets = SEEDS | AS_WRITTEN | NATURAL | UNREPEATED;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term {
    pub head: Head,
    pub children: SmallVec<[Class; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Head {
    /// A value of this form that no kernel of ours stores: a parameter, a constant, or the result of another step.
    Other(usize, Id, Order),
    /// The kernel with this entry in the price list, on its inputs and then the tables that it overwrites. Two copies
    /// of one table are different buffers, so the second names its value.
    Kernel(usize, Option<Id>),
    /// The same for a copy into another layout.
    Relayout(usize),
    /// The same for a kernel with any number of outputs.
    Tuple(usize),
    /// This output of a tuple.
    Projection(usize),
    Use,
}

/// A node of the e-graph, as one form of the program knows it.
pub(super) struct Member {
    pub class: Class,
    pub term: Term,
    /// By child, the fraction of its readers that this node stands for.
    pub shares: SmallVec<[f64; 3]>,
    /// What it stores, or the first of what it stores.
    pub value: Id,
    pub pick: Option<Pick>,
    pub subsets: Subsets,
}

/// The part of an e-graph that one form of a program has added.
pub(super) struct Kernels<'e, 'p, 'a, 't> {
    pub pricer: &'p mut Pricer<'a, 't>,
    pub egraph: &'e mut EGraph,
    pub members: Vec<Member>,
    /// By value and order.
    pub native: Vec<[Option<Class>; 2]>,
    pub available: Vec<[Option<Class>; 2]>,
    /// By value, the kernels that store it in their natural layouts, from its seed on.
    pub natural: Vec<SmallVec<[Quote; 2]>>,
    /// By value, an estimate of the whole cost of producing it, with shared inputs paid for in part.
    pub upstream: Vec<f64>,
    form: usize,
}

impl<'e, 'p, 'a, 't> Kernels<'e, 'p, 'a, 't> {
    pub fn new(egraph: &'e mut EGraph, pricer: &'p mut Pricer<'a, 't>, form: usize) -> Self {
        let values = pricer.flow.graph.len();
        let (native, available) = (vec![[None; 2]; values], vec![[None; 2]; values]);
        let (natural, upstream) = (vec![SmallVec::new(); values], vec![0.0; values]);
        Self { pricer, egraph, members: Vec::new(), native, available, natural, upstream, form }
    }

    /// Adds a value that no kernel of ours stores.
    pub fn add_other(&mut self, value: Id) {
        let (flow, layouts) = (self.pricer.flow, self.pricer.layouts);
        let operands = &flow.graph[value].operands;
        let children: SmallVec<_> = operands.iter().map(|&x| self.class_of(Slot::written(x))).collect();
        let is_step = matches!(flow.origin(value), Origin::Alias | Origin::Step);
        let orders = 1 + usize::from(flow.origin(value) == Origin::Given && layouts.is_open(value));
        for order in [Order::Written, Order::Preferred].into_iter().take(orders) {
            let term = Term { head: Head::Other(self.form, value, order), children: children.clone() };
            let shares = operands.iter().map(|&x| 1.0 / f64::from(flow.readers(x).max(1))).collect();
            let added = self.add(term, shares, value, is_step.then_some(Pick::Other(value)), EVERY);
            self.native[value.index()][order as usize] = Some(added);
        }
    }

    /// Adds a kernel with one output to the native class of what it stores.
    pub fn add_kernel(&mut self, quote: Quote) {
        let Job::Fused(group, variant) = &quote.job else { unreachable!("a rule proposes a group in some layouts") };
        let (value, is_natural) = (group.root(), *variant == self.pricer.layouts.natural(group));
        let stored = Slot { value, order: variant.stores };
        let is_seed = self.natural[value.index()].first().is_none_or(|seed| seed.job.group() == Some(group));
        let (mut term, shares, is_as_written) = self.term(Head::Kernel(quote.entry(), None), &quote);
        if self.egraph.lookup(term.clone()).is_some() {
            term.head = Head::Kernel(quote.entry(), Some(value));
        }
        let within = |holds: bool, subset: Subsets| if holds { subset } else { 0 };
        let subsets = within(is_seed, SEEDS)
            | within(is_as_written, AS_WRITTEN)
            | within(is_natural, NATURAL)
            | within(!group.repeats_a_fold || group.products == 0, UNREPEATED);
        self.natural[value.index()].extend(is_natural.then(|| quote.clone()));
        let added = self.add(term, shares, value, Some(Pick::Kernel(quote)), subsets);
        self.unite_native(stored, added);
    }

    /// Adds a kernel with any number of outputs and its projections, and returns their positions among the members.
    pub fn add_tuple(&mut self, quote: Quote) -> Range<usize> {
        let (first, (term, shares, _)) = (self.members.len(), self.term(Head::Tuple(quote.entry()), &quote));
        let pick = Pick::Kernel(quote);
        let (_, writes) = pick.slots(self.pricer);
        let tuple = self.add(term, shares, writes[0].value, Some(pick), 0);
        for (position, slot) in writes.into_iter().enumerate() {
            let term = Term { head: Head::Projection(position), children: smallvec![tuple] };
            let added = self.add(term, smallvec![1.0], slot.value, None, 0);
            self.unite_native(slot, added);
        }
        first..self.members.len()
    }

    /// Lets later kernels read a value, once every way to produce it has been added.
    pub fn make_available(&mut self, value: Id) {
        let [written, preferred] = self.native[value.index()];
        let ways = [(Order::Written, written, preferred), (Order::Preferred, preferred, written)];
        for (order, own, other) in ways.into_iter().take(1 + usize::from(self.pricer.layouts.has_preferred(value))) {
            let used = own.map(|own| self.add_use(own, value));
            let copied = other.map(|other| {
                let quote = self.pricer.quote(Job::Relayout(value, order));
                let term = Term { head: Head::Relayout(quote.entry()), children: smallvec![other] };
                self.add(term, smallvec![1.0], value, Some(Pick::Kernel(quote)), EVERY & !AS_WRITTEN)
            });
            if let Some((used, copied)) = used.zip(copied) {
                self.egraph.union(used, copied);
            }
            self.available[value.index()][order as usize] = used.or(copied);
        }
    }

    /// The class of each output. One that is [open](super::layouts::Layouts::is_open) may be in either layout.
    pub fn add_outputs(&mut self) -> Vec<Class> {
        let outputs = self.pricer.flow.graph.outputs().iter().map(|output| output.value);
        let root = |value: Id| match self.available[value.index()] {
            [Some(written), Some(preferred)] if self.pricer.layouts.is_open(value) => {
                let [written, preferred] = [written, preferred].map(|class| self.add_use(class, value));
                self.egraph.union(written, preferred);
                written
            }
            _ => self.class_of(Slot::written(value)),
        };
        outputs.map(root).collect()
    }

    pub fn quotes(&self) -> impl Iterator<Item = &Quote> {
        self.members.iter().filter_map(|member| member.pick.as_ref()?.quote())
    }

    fn add_use(&mut self, class: Class, value: Id) -> Class {
        let term = Term { head: Head::Use, children: smallvec![class] };
        self.add(term, smallvec![1.0], value, None, EVERY)
    }

    fn add(
        &mut self,
        term: Term,
        shares: SmallVec<[f64; 3]>,
        value: Id,
        pick: Option<Pick>,
        subsets: Subsets,
    ) -> Class {
        let class = self.egraph.add(term.clone());
        self.members.push(Member { class, term, shares, value, pick, subsets });
        class
    }

    fn unite_native(&mut self, slot: Slot, added: Class) {
        let class = *self.native[slot.value.index()][slot.order as usize].get_or_insert(added);
        self.egraph.union(class, added);
    }

    /// A kernel's node, its shares of what it reads, and whether all its buffers lie as written.
    fn term(&self, head: Head, quote: &Quote) -> (Term, SmallVec<[f64; 3]>, bool) {
        let (reads, writes) = Pick::Kernel(quote.clone()).slots(self.pricer);
        let share = |slot: &Slot| quote.job.group().map_or(1.0, |group| group.share_of(slot.value, self.pricer.flow));
        let term = Term { head, children: reads.iter().map(|&slot| self.class_of(slot)).collect() };
        (term, reads.iter().map(share).collect(), reads.iter().chain(&writes).all(|slot| slot.order == Order::Written))
    }

    /// The class that readers of a value name.
    fn class_of(&self, slot: Slot) -> Class {
        self.available[slot.value.index()][slot.order as usize].expect("operands precede their users")
    }
}

impl Language for Term {
    type Discriminant = Head;

    fn discriminant(&self) -> Head {
        self.head
    }

    fn matches(&self, other: &Self) -> bool {
        self.head == other.head && self.len() == other.len()
    }

    fn children(&self) -> &[Class] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Class] {
        &mut self.children
    }
}
