//! Products on gathered matrices, as in a mixture of experts: `x @ w[ids]`.
//!
//! A chip sorts the picks by the matrix that they name, and multiplies each matrix once by all its rows. How many are
//! named depends on data, so the target prices a *stand-in* in which the routing is uniform:
//!
//! ```text
//! y[pick, n] = sum over k of x[pick, k] * w[ids[pick], k, n]                  as written
//! y[group, row, n] = sum over k of x[at[group, row], k] * w[group, k, n]      the stand-in
//! ```
//!
//! A stand-in can be counted and priced, but not run. Each of its launches carries the one that is run instead,
//! and for a block language the [launches that sort the picks](super::sorted).

use std::sync::Arc;

use fusewright_graph::{Reducer, ScalarOp};
use itertools::Itertools;

use super::{Access, Body, BufferKind, Draft, Fold, Lookup, Node, Term, Value, Write};
use crate::affine::Affine;
use crate::{Axis, AxisSet, Bound, Codegen, Cost, Launch, Pinned, Plan, Refusal, Request, Target};

impl Body {
    /// The target's launches for this body, or for its stand-in if it has a product on gathered matrices.
    #[doc(hidden)]
    pub fn schedule(self: &Arc<Self>, target: &dyn Target, request: &Request) -> Result<Vec<Launch>, Refusal> {
        if request.codegen == Codegen::Blocks {
            let sorted = Routing::of(self).and_then(|routing| routing.sorted_launch(self, target, request));
            if let Some(sorted) = sorted.as_ref().filter(|_| !takes_pinned_tile(self, request)) {
                return Ok(vec![sorted.clone()]);
            }
            let written = target.schedule(self, request);
            // With few picks for each matrix, sorting them costs more than it saves.
            let score = |launches: &[Launch]| launches.iter().map(|it| request.score(&it.cost).0).sum::<f64>();
            let pays = |sorted: &Vec<Launch>| !written.as_ref().is_ok_and(|written| score(written) <= score(sorted));
            return sorted.map(|launch| vec![launch]).filter(pays).map_or(written, Ok);
        }
        // Emitted C does not sort its picks.
        let routing = Routing::of(self).filter(|_| request.codegen == Codegen::Library);
        let grouped = routing.and_then(|routing| Some((Arc::new(routing.stand_in(routing.mean_rows())?), routing)));
        let Some((stand_in, routing)) = grouped else { return target.schedule(self, request) };
        let mut launches = target.schedule(&stand_in, request)?;
        // A chip that cannot gather or scatter rows has no grouped product.
        let is_on_chip = launches.iter().all(|launch| launch.cost.bound != Bound::Host);
        let Some(written) = self.split_like(&launches).filter(|_| is_on_chip) else {
            return target.schedule(self, request);
        };
        for (launch, body) in launches.iter_mut().zip(written) {
            launch.stands_for = Some(Box::new(routing.pick_by_pick(body, launch)));
        }
        launches[0].warnings.push(routing.warning() + "; sorting the picks is not costed");
        Ok(launches)
    }

    /// This body, or its halves if the target split its stand-in.
    fn split_like(self: &Arc<Self>, launches: &[Launch]) -> Option<Vec<Arc<Self>>> {
        let [first, second] = launches else { return Some(vec![Arc::clone(self)]) };
        let axes = self.folded_axes().iter().filter(|&axis| first.body.extent(axis) != second.body.extent(axis));
        let cuts: Vec<_> = axes.zip(first.body.part_axes().iter().map(|part| first.body.extent(part))).collect();
        Some(self.split_over(&cuts)?.map(Arc::new).into())
    }

    /// The loads that a value is computed from, element by element.
    pub(super) fn loads_behind(&self, value: Value) -> impl Iterator<Item = &Access> {
        let reached = self.upstream_of([value], |node| matches!(node, Node::Map(..) | Node::Window { .. }));
        self.nodes.iter().zip(reached).filter_map(|(node, reached)| match node {
            Node::Load(access) if reached => Some(access),
            _ => None,
        })
    }

    /// The lookups of an access that differ from one element to another.
    pub(super) fn varying<'a>(&self, access: &'a Access) -> impl Iterator<Item = &'a Lookup> {
        access.lookups.iter().filter(|lookup| self.varies(lookup))
    }

    pub(super) fn varies(&self, lookup: &Lookup) -> bool {
        lookup.limit > 0 && !self.facts(lookup.start).axes.is_empty()
    }
}

/// A search ignores a pinned tile that does not suit its body, so such a body must not compete with one that it suits.
fn takes_pinned_tile(body: &Body, request: &Request) -> bool {
    request.pinned.tile.as_ref().is_none_or(|tile| tile.suits(body))
}

/// How the rows of a product pick their matrices.
pub(super) struct Routing<'a> {
    pub body: &'a Body,
    /// The run-time values that name a matrix.
    pub ids: Vec<Value>,
    /// The greatest of each, to which it is clamped.
    pub limits: Vec<i64>,
    /// Their axes.
    pub axes: AxisSet,
    pub picks: usize,
    pub matrices: usize,
}

impl<'a> Routing<'a> {
    fn of(body: &'a Body) -> Option<Self> {
        body.nodes.iter().find(|node| matches!(node, Node::Load(access) if body.varying(access).next().is_some()))?;
        body.folds().find_map(|(_, fold)| {
            let Term::Product { operands: [left, right], .. } = fold.term else { return None };
            [[left, right], [right, left]].into_iter().find_map(|[rows, table]| {
                body.loads_behind(table).find_map(|access| Self::through(body, access, rows, fold.axes))
            })
        })
    }

    /// The routing of `rows`, if this access gathers whole matrices for them. An embedding gathers vectors, and a
    /// dynamic slice has one place. A table that is no weight may be a paged cache, whose picks never repeat, so it
    /// counts only where each row has its own pick and some must.
    fn through(body: &'a Body, access: &Access, rows: Value, depth: AxisSet) -> Option<Self> {
        let ids = body.varying(access).map(|lookup| lookup.start).collect_vec();
        let axes: AxisSet = ids.iter().map(|&id| body.facts(id).axes).collect();
        let picks = axes.iter().map(|axis| body.extent(axis)).try_fold(1, usize::checked_mul)?;
        let matrices = body.varying(access).map(|lookup| lookup.limit as usize + 1).product();
        let (block, rows) = (access.offset.axes(), body.facts(rows));
        let is_matrix = block.meets(depth) && !(block - depth - rows.axes).is_empty() && !block.meets(axes);
        let is_shared =
            body.buffers[access.buffer].kind == BufferKind::Weight || picks > matrices && rows.axes.meets(axes);
        let limits = body.varying(access).map(|lookup| lookup.limit).collect();
        let routing = Self { body, ids, limits, axes, picks, matrices };
        (picks > 1 && is_matrix && is_shared && rows.reads_activations).then_some(routing)
    }

    /// The expected number of distinct matrices, if each pick is any of them with equal chance.
    fn expected_groups(&self) -> f64 {
        let matrices = self.matrices as f64;
        -matrices * (self.picks as f64 * (-1.0 / matrices).ln_1p()).exp_m1()
    }

    fn groups(&self) -> usize {
        self.expected_groups().round() as usize
    }

    fn mean_rows(&self) -> usize {
        self.picks.div_ceil(self.groups())
    }

    /// Whether an access reads what the ids name, such as a matrix or its scales, and so depends on the group alone.
    pub fn names(&self, access: &Access) -> bool {
        self.body.varying(access).map(|it| &it.start).eq(&self.ids) && !access.offset.axes().meets(self.axes)
    }

    /// The axes that take the place of the picks'.
    pub fn group_and_row(&self, draft: &mut Draft) -> Option<[Axis; 2]> {
        let mut own = self.axes.iter();
        Some([own.next()?, own.next().or_else(|| draft.axis(1))?])
    }

    /// The stand-in's launch in a block language, with the sort before it. It is never split.
    fn sorted_launch(&self, body: &Arc<Body>, target: &dyn Target, request: &Request) -> Option<Launch> {
        if !self.can_be_sorted() || request.pinned.split.is_some_and(|parts| parts > 1) {
            return None;
        }
        // Each group pays for whole tiles, so tiles must suit a group that is one standard deviation over the mean.
        let rows = (self.mean_rows() + self.mean_rows().isqrt()).min(self.picks);
        let whole = request.pinning(&Pinned { split: Some(1), ..request.pinned.clone() });
        let stand_in = self.stand_in(rows).filter(|it| takes_pinned_tile(it, request))?;
        let mut launch = target.schedule(&Arc::new(stand_in), &whole).ok()?.pop()?;
        let grouping = self.grouping(&launch, target, request)?;
        (launch.cost, launch.grouping) = (grouping.cost.then(&launch.cost), Some(Arc::new(grouping)));
        launch.stands_for = Some(Box::new(self.pick_by_pick(Arc::clone(body), &launch)));
        launch.warnings.push(self.warning());
        Some(launch)
    }

    fn warning(&self) -> String {
        format!(
            "a product on gathered weights assumes uniform routing: {} picks among {} experts are expected to reach \
             {:.2}, so it reads {} of them once each",
            self.picks,
            self.matrices,
            self.expected_groups(),
            self.groups()
        )
    }

    /// The body over groups and their rows in place of the picks. Its other axes keep their names.
    fn stand_in(&self, rows: usize) -> Option<Body> {
        let (body, mut draft) = (self.body, Draft::of(self.body));
        let mut hulls = body.axes.iter().flat_map(|axis| &axis.hull).flat_map(|hull| &hull.indices);
        if hulls.any(|index| index.axes().meets(self.axes)) || self.axes.iter().any(|axis| body.is_derived(axis)) {
            return None;
        }
        let [group, row] = self.group_and_row(&mut draft)?;
        (draft.axes[group.index()].extent, draft.axes[row.index()].extent) = (self.groups(), rows);
        let sorted = Sorted { routing: self, group, place: Affine::from(group) * rows as i64 + &row.into() };

        let makes_ids = body.upstream_of(self.ids.iter().copied(), |_| true);
        for value in body.values() {
            let mut node = body.node(value).clone();
            match &mut node {
                Node::Load(Access { offset, .. }) if makes_ids[value.0] => sorted.list(offset),
                Node::Load(access) => sorted.load(access),
                Node::Index(_, index) => sorted.list(index),
                Node::Fold(fold) if !self.allows(value, fold) => return None,
                Node::Fold(fold) => fold.axes = fold.axes - self.axes,
                Node::Window { bindings, .. } => bindings.iter_mut().for_each(|it| sorted.list(&mut it.index)),
                Node::Constant(..) | Node::Map(..) | Node::RunningMax(..) => {}
            }
            draft.replace(value, node);
        }
        for store in draft.stores.iter_mut().filter(|it| it.axes.meets(self.axes) || self.sums_picks(it.value)) {
            if self.sums_picks(store.value) {
                store.write = Write::Scatter(Some(Reducer::Sum));
                sorted.look_up_row(&mut store.access);
            } else {
                sorted.list(&mut store.access.offset);
            }
            store.axes = (store.axes - self.axes) | sorted.place.axes();
        }
        Some(draft.finish())
    }

    /// One token's picks land in different groups, so no tile can fold them. Only a product that is stored as it is
    /// may contract them, since each group can add its part in memory.
    fn allows(&self, value: Value, fold: &Fold) -> bool {
        let body = self.body;
        let is_only_stored = || {
            let waits = body.downstream_of(|it| it == value);
            let is_sum = |it: Value| self.unconverted(it) == value;
            body.values().all(|it| !waits[it.0] || is_sum(it))
                && body.stores.iter().all(|store| !is_sum(store.value) || store.write == Write::Plain)
        };
        let is_product = matches!(fold.term, Term::Product { .. }) && !fold.axes.is_subset(self.axes);
        !fold.visible.iter().any(|index| body.bases(index.axes()).meets(self.axes))
            && (!fold.axes.meets(self.axes) || is_product && fold.rescaled_by.is_none() && is_only_stored())
    }

    fn sums_picks(&self, value: Value) -> bool {
        matches!(self.body.node(self.unconverted(value)), Node::Fold(fold) if fold.axes.meets(self.axes))
    }

    fn unconverted(&self, mut value: Value) -> Value {
        while let Node::Map(ScalarOp::Convert(_), operands) = self.body.node(value) {
            value = operands[0];
        }
        value
    }

    /// A launch of the written body that takes one pick at a time, and otherwise has the stand-in's tiles.
    fn pick_by_pick(&self, body: Arc<Body>, priced: &Launch) -> Launch {
        let mut plan = Plan::whole(&body);
        for axis in self.body.all_axes().iter().filter(|&axis| !body.is_derived(axis)) {
            plan.tiles[axis.index()] = if self.axes.contains(axis) { 1 } else { priced.plan.tile(axis) };
        }
        // The stand-in's tiles are the ones that must fit.
        let cost = Cost { onchip_bytes: u64::MAX, ..priced.cost };
        let mapping = priced.grouping.as_ref().map(|it| it.product.mapping.clone()).unwrap_or_default();
        Launch { mapping, grouping: priced.grouping.clone(), ..Launch::new(body, plan, cost) }
    }
}

/// Rewrites indices for picks that are sorted by group.
struct Sorted<'a> {
    routing: &'a Routing<'a>,
    group: Axis,
    /// A pick's place in the sorted list.
    place: Affine,
}

impl Sorted<'_> {
    /// What the ids name, such as a matrix or its scales, depends on the group alone. The rest is read by row.
    fn load(&self, access: &mut Access) {
        let Routing { body, ids, axes, .. } = self.routing;
        match body.varying(access).map(|lookup| lookup.stride).min().filter(|_| self.routing.names(access)) {
            Some(stride) => {
                access.lookups.retain(|lookup| lookup.limit > 0 && !ids.contains(&lookup.start));
                access.offset = Affine::from(self.group) * stride + &access.offset;
            }
            None if access.offset.axes().meets(*axes) => self.look_up_row(access),
            None => {}
        }
    }

    /// The sorted list of rows is as large as the ids, which stand for it.
    fn look_up_row(&self, access: &mut Access) {
        let (stride, limit) = (self.remove_picks(&mut access.offset).unwrap_or(0), self.routing.picks as i64 - 1);
        access.lookups.extend(self.routing.ids.iter().map(|&start| Lookup { start, stride, limit }));
    }

    /// Makes an index run down the sorted list.
    fn list(&self, index: &mut Affine) {
        if let Some(stride) = self.remove_picks(index) {
            *index = self.place.clone() * stride + &*index;
        }
    }

    /// Drops the picks' terms from an index, and returns their least stride.
    fn remove_picks(&self, index: &mut Affine) -> Option<i64> {
        let terms = index.terms().iter().copied().filter(|term| self.routing.axes.contains(term.0)).collect_vec();
        *index = terms.iter().fold(index.clone(), |rest, &(axis, stride)| rest - &(Affine::from(axis) * stride));
        terms.iter().map(|term| term.1.abs()).min()
    }
}
