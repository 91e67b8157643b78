//! What kernels cost: a quick estimate for any candidate, and the target's own search for the few that matter.
//!
//! Both are cached under a signature that holds no graph id, so each layer of a model costs a look-up after the
//! first.

use std::rc::Rc;
use std::sync::Arc;

use fusewright_graph::{DType, Graph, Id, Op, Reducer, Role, Source, TensorType};
use fusewright_kernel::{Body, Cost, Demand, Kernel, Launch, Layout, Numerics, Request, Target};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::dataflow::{Dataflow, Origin};
use super::demand;
use super::group::Group;
use super::layouts::{Layouts, Order, Reading, Variant};
use crate::Options;
use crate::extract::{REFUSED, Score};

/// The prices found so far in one compilation.
pub(crate) struct PriceList<'t> {
    target: &'t dyn Target,
    request: Request,
    ops: IndexSet<(Op, TensorType), FxBuildHasher>,
    /// Each with the type that it is stored in, and whether it is a weight.
    buffers: IndexSet<(TensorType, Layout, DType, bool), FxBuildHasher>,
    prices: IndexMap<Vec<u32>, Price, FxBuildHasher>,
}

/// The target's schedule for a kernel. Kernels that do the same work share one.
#[derive(Debug)]
pub(crate) struct Scheduled {
    pub launches: Vec<Launch>,
}

/// A kernel to be priced.
#[derive(Clone, Debug)]
pub(super) enum Job {
    Fused(Rc<Group>, Variant),
    /// A copy of a value into this layout from its other one.
    Relayout(Id, Order),
}

/// A job, and its place in the price list.
#[derive(Clone, Debug)]
pub(super) struct Quote {
    pub job: Job,
    entry: usize,
}

struct Price {
    /// An estimate until `schedule` is known.
    score: Score,
    roofline: Score,
    schedule: Option<Result<Arc<Scheduled>, String>>,
}

/// Prices the kernels of one graph.
pub(super) struct Pricer<'a, 't> {
    pub flow: &'a Dataflow<'a>,
    pub layouts: &'a Layouts<'a>,
    list: &'a mut PriceList<'t>,
    /// By value, its place among the list's ops, and among its buffers in each order.
    ops: Vec<u32>,
    buffers: Vec<[u32; 2]>,
    online: bool,
}

impl Job {
    pub fn group(&self) -> Option<&Rc<Group>> {
        match self {
            Self::Fused(group, _) => Some(group),
            Self::Relayout(..) => None,
        }
    }
}

impl<'t> PriceList<'t> {
    pub fn new(target: &'t dyn Target, options: &Options) -> Self {
        let mut request = Request::default();
        request.numerics = options.numerics;
        Self { target, request, ops: IndexSet::default(), buffers: IndexSet::default(), prices: IndexMap::default() }
    }

    pub fn target(&self) -> &'t dyn Target {
        self.target
    }

    fn score(&self, cost: &Cost) -> Score {
        // Femtoseconds. The cast saturates, and the cap keeps any sum of real kernels below a refusal.
        ((self.request.score(cost).0 * 1e15) as Score).min(REFUSED >> 24)
    }

    /// The cheapest of the target's schedules for these forms of a kernel.
    fn search(&self, forms: Vec<Body>) -> Result<(Score, Vec<Launch>), String> {
        let schedules = forms.into_iter().map(|body| {
            let launches =
                self.target.schedule(&Arc::new(body), &self.request).map_err(|refusal| refusal.to_string())?;
            Ok((launches.iter().map(|launch| self.score(&launch.cost)).sum(), launches))
        });
        schedules.min_by_key(|schedule| schedule.as_ref().map_or(REFUSED, |found| found.0)).expect("there is a form")
    }
}

impl<'a, 't> Pricer<'a, 't> {
    pub fn new(flow: &'a Dataflow, layouts: &'a Layouts, list: &'a mut PriceList<'t>) -> Self {
        let graph = flow.graph;
        let (mut ops, mut buffers) = (vec![0; graph.len()], vec![[0; 2]; graph.len()]);
        for id in graph.ids() {
            let node = &graph[id];
            if flow.is_inlined(id) || flow.origin(id) == Origin::Kernel {
                ops[id.index()] = list.ops.insert_full((node.op.clone(), node.ty.clone())).0 as u32;
            }
            for order in [Order::Written, Order::Preferred].into_iter().take(1 + usize::from(layouts.has_preferred(id)))
            {
                let buffer = (node.ty.clone(), layouts.layout(id, order), flow.storage.dtype(id), flow.is_weight(id));
                buffers[id.index()][order as usize] = list.buffers.insert_full(buffer).0 as u32;
            }
        }
        Self { flow, layouts, list, ops, buffers, online: false }
    }

    /// From now on, a kernel may use online reductions where the numerics allow.
    pub fn allow_online(&mut self) {
        self.online = self.list.request.numerics == Numerics::Relaxed;
    }

    /// Enters a job in the list, with an estimate.
    ///
    /// That is its roofline, plus what the target's real schedule loses to the roofline on each of its
    /// [cores](Group::cores). An epilogue is thus never the reason for a search, and a prologue always is.
    pub fn quote(&mut self, job: Job) -> Quote {
        let (quote, is_new) = self.enter(job);
        if let (true, Job::Fused(group, variant)) = (is_new, &quote.job) {
            let mut estimate = self.list.prices[quote.entry].roofline;
            for core in group.cores(self.flow.graph) {
                let stores =
                    if variant.reads == Reading::Written { Order::Written } else { self.layouts.natural(&core).stores };
                let (core, _) = self.enter(Job::Fused(Rc::new(core), Variant { stores, ..*variant }));
                estimate += self.exact(&core) - self.list.prices[core.entry].roofline;
            }
            let price = &mut self.list.prices[quote.entry];
            if price.schedule.is_none() {
                price.score = estimate.clamp(1, REFUSED);
            }
        }
        quote
    }

    /// The quote for a group in its natural layouts.
    pub fn quote_natural(&mut self, group: Rc<Group>) -> Quote {
        let variant = self.layouts.natural(&group);
        self.quote(Job::Fused(group, variant))
    }

    /// The exact score if it has been asked for, and otherwise the estimate.
    pub fn known(&self, quote: &Quote) -> Score {
        self.list.prices[quote.entry].score
    }

    pub fn exact(&mut self, quote: &Quote) -> Score {
        // The outcome is read from the list.
        _ = self.schedule(quote);
        self.known(quote)
    }

    /// The target's schedule, or why there is none.
    pub fn schedule(&mut self, quote: &Quote) -> &Result<Arc<Scheduled>, String> {
        if self.list.prices[quote.entry].schedule.is_none() {
            let found = self.forms(&quote.job).and_then(|forms| self.list.search(forms));
            let price = &mut self.list.prices[quote.entry];
            price.score = found.as_ref().map_or(REFUSED, |found| found.0);
            price.schedule = Some(found.map(|(_, launches)| Arc::new(Scheduled { launches })));
        }
        self.list.prices[quote.entry].schedule.as_ref().expect("just found")
    }

    pub fn roofline(&self, demand: &Demand) -> Cost {
        self.list.target.roofline(demand, &self.list.request)
    }

    pub fn target_name(&self) -> &str {
        self.list.target.name()
    }

    /// The values that a job reads, then the one that it stores, each with its layout.
    pub fn buffers(&self, job: &Job) -> Vec<(Id, Order)> {
        match *job {
            Job::Fused(ref group, Variant { reads, stores }) => {
                let inputs = group.inputs().iter().map(|&input| (input, self.layouts.read_order(input, reads)));
                inputs.chain([(group.root(), stores)]).collect()
            }
            Job::Relayout(value, Order::Written) => vec![(value, Order::Preferred), (value, Order::Written)],
            Job::Relayout(value, Order::Preferred) => vec![(value, Order::Written), (value, Order::Preferred)],
        }
    }

    /// Finds or adds a job's entry, and says whether it is new.
    fn enter(&mut self, job: Job) -> (Quote, bool) {
        let signature = self.signature(&job);
        if let Some(entry) = self.list.prices.get_index_of(&signature) {
            return (Quote { job, entry }, false);
        }
        let mut demand = Demand::default();
        match &job {
            Job::Fused(group, _) => demand = demand::of_group(self.flow, group),
            Job::Relayout(value, _) => demand.bytes = 2.0 * self.flow.bytes(*value),
        }
        let roofline = self.list.score(&self.roofline(&demand));
        let (entry, _) = self.list.prices.insert_full(signature, Price { score: roofline, roofline, schedule: None });
        (Quote { job, entry }, true)
    }

    /// Everything that a job's bodies depend on: its buffers, then each op with the places of its operands.
    fn signature(&self, job: &Job) -> Vec<u32> {
        let buffers = self.buffers(job);
        let mut signature = Vec::with_capacity(64);
        signature.push(buffers.len() as u32);
        signature.extend(buffers.iter().map(|&(value, order)| self.buffers[value.index()][order as usize]));
        if let Job::Fused(group, _) = job {
            signature.push(self.may_go_online(group).into());
            for &op in group.ops() {
                let operands = &self.flow.graph[op].operands;
                signature.extend([self.ops[op.index()], operands.len() as u32]);
                signature.extend(operands.iter().map(|operand| match group.ops().binary_search(operand) {
                    Ok(place) => (buffers.len() + place) as u32,
                    Err(_) => group.inputs().iter().take_while(|&input| input != operand).count() as u32,
                }));
            }
        }
        signature
    }

    fn may_go_online(&self, group: &Group) -> bool {
        self.online && group.count(self.flow.graph, |op| matches!(op, Op::Reduce { reducer: Reducer::Max, .. })) > 0
    }

    /// The bodies that compute a job: the plain one, and an online one if there is such.
    fn forms(&self, job: &Job) -> Result<Vec<Body>, String> {
        let (kernel, online) = match job {
            Job::Fused(group, _) => {
                (Kernel::build(self.flow.graph, group.ops(), &[group.root()]), self.may_go_online(group))
            }
            Job::Relayout(value, _) => {
                let (graph, copy) = copy_of(&self.flow.graph[*value].ty);
                (Kernel::build(&graph, &[copy], &[copy]), false)
            }
        };
        let (buffers, storage) = (self.buffers(job), self.flow.storage);
        let layouts = buffers.iter().map(|&(value, order)| self.layouts.layout(value, order));
        let stored = buffers.iter().map(|&(value, _)| storage.dtype(value));
        let body = kernel.map_err(|error| error.to_string())?.body.with_layouts(layouts);
        let is_retyped = storage.floats.is_some() || !stored.clone().eq(body.buffers().iter().map(|it| it.ty.dtype));
        let online = online.then(|| body.online()).flatten();
        let finish = |body: Body| {
            let body =
                if self.list.request.numerics == Numerics::Relaxed { body.skipping_masked_tiles() } else { body };
            if is_retyped { body.retyped(stored.clone(), storage.floats) } else { body }
        };
        Ok([body].into_iter().chain(online).map(finish).collect())
    }
}

fn copy_of(ty: &TensorType) -> (Graph, Id) {
    let mut graph = Graph::default();
    let copy = graph
        .parameter("", Role::Input, ty.clone(), Source::default())
        .and_then(|input| graph.push(Op::Copy, &[input], Source::default()))
        .expect("the type comes from a graph");
    (graph, copy)
}
