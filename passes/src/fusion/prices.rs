//! What kernels cost: a quick estimate for any candidate, and the target's own search for the few that matter.
//!
//! Both are cached under a signature that holds no graph id, so each layer of a model costs a look-up after the
//! first.

use std::rc::Rc;
use std::sync::Arc;

use fusewright_graph::{DType, Graph, Id, Observer, Op, Role, Source, TensorType};
use fusewright_kernel::{
    Body, Bound, BuildError, Cost, Demand, Kernel, Launch, Layout, Numerics, Refusal, Request, Target,
};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::dataflow::{Dataflow, Origin, is_product};
use super::demand;
use super::group::Group;
use super::layouts::{Layouts, Order, Reading, Variant};
use super::switches::{ONLINE_REDUCTION, SKIP_MASKED_TILES};
use super::tally::Tally;
use crate::extract::{REFUSED, Score};
use crate::schedule::Slot;
use crate::{Options, Pass, Statistics};

/// A kernel of several products must win by one part in this many. A tile search resolves no less, and prefetch hides
/// about as much between the same products run apart.
const TIE: Score = 500;

/// The prices found so far in one compilation.
pub(crate) struct PriceList<'t> {
    /// They are kept here because any pass that asks for a price may set off a search for tiles.
    pub statistics: Statistics,
    target: &'t dyn Target,
    request: Request,
    observer: Observer,
    /// The forms that the numerics and the rules allow.
    allowed: Form,
    ops: IndexSet<(Op, TensorType), FxBuildHasher>,
    /// Each with the type that it is stored in, and whether it is a weight.
    buffers: IndexSet<(TensorType, Layout, DType, bool), FxBuildHasher>,
    prices: IndexMap<Vec<u32>, Price, FxBuildHasher>,
    /// Different sets of ops often have one body.
    searched: FxHashMap<Arc<Body>, Searched>,
}

/// The target's schedule for a kernel. Kernels that do the same work share one.
#[derive(Debug)]
pub struct Scheduled {
    /// As the target was given it, before any split.
    pub body: Arc<Body>,
    /// One, or the two of a split.
    pub launches: Vec<Launch>,
    score: Score,
}

/// A schedule, or why there is none.
type Searched = Result<Arc<Scheduled>, Obstacle>;

/// Why a set of ops has no schedule.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error(transparent)]
    Unbuilt(#[from] BuildError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A kernel to be priced.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Job {
    Fused(Rc<Group>, Variant),
    /// A group of several roots, with the layout of each buffer.
    Merged(Rc<Group>, Vec<Order>),
    /// A copy of a value into this layout from its other one.
    Relayout(Id, Order),
}

/// How a body departs from its ops as written.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub is_online: bool,
    pub skips_tiles: bool,
}

/// A job, and its place in the price list.
#[derive(Clone, Debug)]
pub(super) struct Quote {
    pub job: Job,
    entry: usize,
}

/// Until the target has searched, a kernel is estimated at its roofline plus what its parts lose to theirs.
///
/// The parts of a kernel are its [cores](Group::cores), and those of a core are its product alone and the cores before
/// that. So an epilogue needs no search of its own, and what one search finds corrects every estimate that builds on it.
struct Price {
    roofline: Score,
    parts: SmallVec<[usize; 2]>,
    searched: Option<Searched>,
    /// Those that were searched, the best first.
    forms: SmallVec<[Form; 2]>,
}

/// Prices the kernels of one graph.
pub(super) struct Pricer<'a, 't> {
    pub flow: &'a Dataflow<'a>,
    pub layouts: &'a Layouts<'a>,
    pub tally: Tally,
    list: &'a mut PriceList<'t>,
    /// By value, its place among the list's ops, and among its buffers in each order.
    ops: Vec<u32>,
    buffers: Vec<[u32; 2]>,
    /// By value, its place in the signature being written, if it has one.
    places: Vec<u32>,
    online: bool,
}

impl Job {
    /// A group of several roots, in the layouts that need no copy.
    pub fn merged(group: Rc<Group>, layouts: &Layouts) -> Self {
        let buffers = group.inputs().iter().chain(group.roots());
        let orders = buffers.map(|&value| layouts.read_order(value, Reading::Computed)).collect();
        Self::Merged(group, orders)
    }

    pub fn group(&self) -> Option<&Rc<Group>> {
        match self {
            Self::Fused(group, _) | Self::Merged(group, _) => Some(group),
            Self::Relayout(..) => None,
        }
    }
}

impl Scheduled {
    /// A schedule that fusion will not compare with others.
    pub fn unranked(body: Arc<Body>, launches: Vec<Launch>) -> Arc<Self> {
        Arc::new(Self { body, launches, score: 0 })
    }
}

impl<'t> PriceList<'t> {
    pub fn new(target: &'t dyn Target, options: &Options, request: &Request) -> Self {
        let allows = |rule| request.numerics == Numerics::Relaxed && options.rules.is_enabled(rule);
        Self {
            statistics: Statistics::default(),
            allowed: Form { is_online: allows(ONLINE_REDUCTION), skips_tiles: allows(SKIP_MASKED_TILES) },
            target,
            request: request.clone(),
            observer: options.observer.clone(),
            ops: IndexSet::default(),
            buffers: IndexSet::default(),
            prices: IndexMap::default(),
            searched: FxHashMap::default(),
        }
    }

    pub fn target(&self) -> &'t dyn Target {
        self.target
    }

    fn score(&self, cost: &Cost) -> Score {
        // Femtoseconds, under any objective. The cast saturates, and the cap keeps any sum of real kernels below a refusal.
        ((self.request.score(cost).0 * 1e15) as Score).min(REFUSED >> 24)
    }

    pub fn runs_on_host(&self, op: &Op) -> bool {
        let mut demand = Demand::default();
        demand.op = Some(op.name());
        matches!(op, Op::Map(_)) && self.target.roofline(&demand, &self.request).bound == Bound::Host
    }

    fn known(&self, entry: usize) -> Score {
        let price = &self.prices[entry];
        let excess = price.parts.iter().map(|&part| self.known(part) - self.prices[part].roofline);
        price.searched.as_ref().map_or_else(|| (price.roofline + excess.sum::<Score>()).clamp(1, REFUSED), score_of)
    }

    fn search(&mut self, body: Body) -> Searched {
        if let Some(known) = self.searched.get(&body) {
            return known.clone();
        }
        self.statistics.tile_searches += 1;
        let body = Arc::new(body);
        let searched = body.schedule(self.target, &self.request).map_err(Obstacle::from).map(|launches| {
            let score: Score = launches.iter().map(|launch| self.score(&launch.cost)).sum();
            let handicap = if body.products().count() > 1 { score / TIE } else { 0 };
            Arc::new(Scheduled { body: body.clone(), score: score + handicap, launches })
        });
        self.searched.entry(body).or_insert(searched).clone()
    }
}

fn score_of(searched: &Searched) -> Score {
    searched.as_ref().map_or(REFUSED, |scheduled| scheduled.score)
}

impl<'a, 't> Pricer<'a, 't> {
    /// With `online`, a kernel may use online reductions where the numerics and the rules allow.
    pub fn new(flow: &'a Dataflow, layouts: &'a Layouts, list: &'a mut PriceList<'t>, online: bool) -> Self {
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
        Self {
            online: online && list.allowed.is_online,
            tally: Tally::default(),
            flow,
            layouts,
            list,
            places: vec![0; graph.len()],
            ops,
            buffers,
        }
    }

    /// Enters a job in the list, with an estimate. Only a product alone, or an attention, is searched at once.
    pub fn quote(&mut self, job: Job) -> Quote {
        let signature = self.signature(&job);
        if let Some(entry) = self.list.prices.get_index_of(&signature) {
            return Quote { job, entry };
        }
        let mut demand = Demand::default();
        match &job {
            Job::Fused(group, _) | Job::Merged(group, _) => demand = demand::of_group(self.flow, group),
            Job::Relayout(value, _) => demand.bytes = 2.0 * self.flow.bytes(*value),
        }
        let (roofline, parts) = (self.list.score(&self.roofline(&demand)), self.parts(&job));
        let entries = parts.iter().map(|part| part.entry).collect();
        let price = Price { roofline, parts: entries, searched: None, forms: SmallVec::new() };
        let quote = Quote { job, entry: self.list.prices.insert_full(signature, price).0 };
        if parts.is_empty() && self.is_core(&quote.job) {
            self.exact(&quote);
        }
        quote
    }

    /// Makes one estimate good enough to choose by, and says whether that took a search.
    ///
    /// Tiles that must suit several folds defeat estimates, so a kernel that is `whole` and has several is searched.
    /// For any other it is enough that its cores have been.
    pub fn refine(&mut self, quote: &Quote, whole: bool) -> bool {
        let is_searched = |entry: &usize| self.list.prices[*entry].searched.is_some();
        let is_intricate = self.is_core(&quote.job) || whole && quote.job.group().is_some_and(|group| group.folds > 1);
        if is_searched(&quote.entry) || !is_intricate && self.list.prices[quote.entry].parts.iter().all(is_searched) {
            return false;
        }
        let unknown = if is_intricate { vec![quote.clone()] } else { self.parts(&quote.job) };
        unknown.iter().for_each(|quote| _ = self.exact(quote));
        true
    }

    /// The quote for a group in its natural layouts.
    pub fn quote_natural(&mut self, group: Rc<Group>) -> Quote {
        let variant = self.layouts.natural(&group);
        self.quote(Job::Fused(group, variant))
    }

    /// The exact score if it has been asked for, and otherwise the estimate.
    pub fn known(&self, quote: &Quote) -> Score {
        self.list.known(quote.entry)
    }

    /// The roofline's score, which no schedule beats.
    pub fn least(&self, quote: &Quote) -> Score {
        self.list.prices[quote.entry].roofline
    }

    pub fn exact(&mut self, quote: &Quote) -> Score {
        score_of(self.schedule(quote))
    }

    /// The cheapest of the target's schedules for the job's forms.
    pub fn schedule(&mut self, quote: &Quote) -> &Searched {
        if self.list.prices[quote.entry].searched.is_none() {
            let timer = self.list.statistics.start();
            let searched = self.forms(&quote.job).and_then(|forms| {
                let searched = forms.into_iter().map(|(form, body)| (form, self.list.search(body)));
                let (forms, searched): (_, Vec<_>) = searched.sorted_by_key(|(_, searched)| score_of(searched)).unzip();
                self.list.prices[quote.entry].forms = forms;
                searched.into_iter().next().expect("there is a form")
            });
            self.list.prices[quote.entry].searched = Some(searched);
            self.list.statistics.stop(timer, Pass::Tile);
        }
        self.list.prices[quote.entry].searched.as_ref().expect("just searched")
    }

    /// The forms of a job that have been searched, the best first.
    pub fn forms_of(&self, quote: &Quote) -> &[Form] {
        &self.list.prices[quote.entry].forms
    }

    pub fn statistics(&mut self) -> &mut Statistics {
        &mut self.list.statistics
    }

    pub fn roofline(&self, demand: &Demand) -> Cost {
        self.list.target.roofline(demand, &self.list.request)
    }

    pub fn observer(&self) -> &Observer {
        &self.list.observer
    }

    pub fn target(&self) -> &dyn Target {
        self.list.target
    }

    pub fn target_name(&self) -> &str {
        self.list.target.name()
    }

    /// The values that a job reads, then those that it stores, each in its layout.
    pub fn buffers(&self, job: &Job) -> Vec<Slot> {
        let slot = |(&value, order)| Slot { value, order };
        match job {
            Job::Fused(group, Variant { reads, stores }) => {
                let inputs = group.inputs().iter().map(|input| (input, self.layouts.read_order(*input, *reads)));
                inputs.chain([(&group.roots()[0], *stores)]).map(slot).collect()
            }
            Job::Merged(group, orders) => {
                group.inputs().iter().chain(group.roots()).zip(orders.iter().copied()).map(slot).collect()
            }
            Job::Relayout(value, order) => {
                let other = if *order == Order::Written { Order::Preferred } else { Order::Written };
                [(value, other), (value, *order)].map(slot).into()
            }
        }
    }

    fn is_core(&self, job: &Job) -> bool {
        matches!(job, Job::Fused(group, _) if is_product(&self.flow.graph[group.root()].op))
    }

    /// See [`Price`].
    fn parts(&mut self, job: &Job) -> Vec<Quote> {
        let Job::Fused(group, variant) = job else { return Vec::new() };
        let is_core = self.is_core(job);
        // An attention is far cheaper than its parts suggest, and under a mask than its roofline. So it has none.
        if is_core && group.products == 2 && group.folds >= 4 && self.may_go_online(group) {
            return Vec::new();
        }
        let mut parts = group.cores(group.ops().len() - usize::from(is_core), self.flow);
        parts.extend(is_core.then(|| Group::single(self.flow, group.root())).filter(|single| *single != **group));
        let quote = |part: Group| {
            let stores =
                if variant.reads == Reading::Written { Order::Written } else { self.layouts.natural(&part).stores };
            self.quote(Job::Fused(Rc::new(part), Variant { stores, ..*variant }))
        };
        parts.into_iter().map(quote).collect()
    }

    /// Everything that a job's bodies depend on: its buffers, then each op with the places of its operands.
    fn signature(&mut self, job: &Job) -> Vec<u32> {
        let buffers = self.buffers(job);
        let mut signature =
            Vec::with_capacity(8 + buffers.len() + job.group().map_or(0, |group| 4 * group.ops().len()));
        signature.push(buffers.len() as u32);
        signature.extend(buffers.iter().map(|slot| self.buffers[slot.value.index()][slot.order as usize]));
        if let Some(group) = job.group() {
            signature.extend([self.may_go_online(group).into(), group.roots().len() as u32]);
            signature.extend(group.roots().iter().map(|root| group.ops().partition_point(|op| op < root) as u32));
            // A table that is overwritten is neither read nor computed.
            group.tables(self.flow.graph).flatten().for_each(|table| self.places[table.index()] = u32::MAX);
            for (place, value) in group.inputs().iter().chain(group.ops()).enumerate() {
                self.places[value.index()] = place as u32;
            }
            for &op in group.ops() {
                let operands = &self.flow.graph[op].operands;
                signature.extend([self.ops[op.index()], operands.len() as u32]);
                signature.extend(operands.iter().map(|operand| self.places[operand.index()]));
            }
        }
        signature
    }

    fn may_go_online(&self, group: &Group) -> bool {
        self.online && group.folds > group.products.max(1)
    }

    /// The bodies that compute a job: an online one if there is such, and the plain one unless that needs more passes.
    fn forms(&self, job: &Job) -> Result<Vec<(Form, Body)>, Obstacle> {
        let (body, online) = match job {
            Job::Fused(group, _) | Job::Merged(group, _) => {
                let kernel = Kernel::build(self.flow.graph, group.ops(), group.roots());
                (kernel?.body, self.may_go_online(group))
            }
            Job::Relayout(value, _) => (copy_body(&self.flow.graph[*value].ty), false),
        };
        let (buffers, storage) = (self.buffers(job), self.flow.storage);
        let layouts = buffers.iter().map(|slot| self.layouts.layout(slot.value, slot.order));
        let stored = buffers.iter().map(|slot| storage.dtype(slot.value));
        let body = body.with_layouts(layouts);
        let is_retyped = storage.floats.is_some() || !stored.clone().eq(body.buffers().iter().map(|it| it.ty.dtype));
        let online = online.then(|| body.online()).flatten();
        let finish = |body: Body, is_online| {
            let body = if self.list.allowed.skips_tiles { body.skipping_masked_tiles() } else { body };
            let form = Form { is_online, skips_tiles: body.skips_tiles() };
            (form, if is_retyped { body.retyped(stored.clone(), storage.floats) } else { body })
        };
        let plain = online.as_ref().is_none_or(|online| online.has_maximum()).then_some(body);
        Ok(plain.map(|body| finish(body, false)).into_iter().chain(online.map(|body| finish(body, true))).collect())
    }
}

/// A copy of a tensor, both as written.
pub(crate) fn copy_body(ty: &TensorType) -> Body {
    let mut graph = Graph::default();
    let copy = graph
        .parameter("", Role::Input, ty.clone(), Source::default())
        .and_then(|input| graph.push(Op::Copy, &[input], Source::default()))
        .expect("the type comes from a graph");
    Kernel::build(&graph, &[copy], &[copy]).expect("a copy has no more axes than its tensor").body
}
