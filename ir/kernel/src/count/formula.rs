//! A nest flattened so that trying other tile sizes takes a few multiplications.

use fusewright_graph::{BinaryOp, DType, Reducer, ScalarOp, UnaryOp};
use smallvec::SmallVec;

use super::contiguity::Strides;
use super::coupling::Couplings;
use super::domain::{Domain, Sizes};
use super::{Amount, Contiguity, Count, Extents, Footprint, Operation, Product, Transfer, Unpacked, Work, volume};
use crate::body::{Access, Fold, Node, Term, Value, Write};
use crate::nest::{Nest, Step, Tile};
use crate::{AxisSet, Body, BufferKind, Plan};

/// A count whose static parts are filled in, and where each of the others comes from.
/// Numbers here are positions in `domains`.
#[derive(Default)]
pub(super) struct Formula {
    count: Count,
    domains: Vec<Domain>,
    amounts: Vec<Amount>,
    /// By nest, its spread axes.
    grids: Vec<AxisSet>,
    innermost: Vec<usize>,
    /// By transfer: its domain, its strides, the spread axes of its nest, and those of them that repeat it.
    transfers: Vec<(usize, Strides, [AxisSet; 2])>,
    /// By product: the domains of its terms and of its result.
    products: Vec<[usize; 2]>,
    work: Vec<usize>,
    prologues: Vec<(usize, DType)>,
    /// For each operand that is unpacked: its product, its side and its domain.
    unpacked: Vec<[usize; 3]>,
    /// The sets of buffers that are live together, one at each local peak.
    peaks: Vec<SmallVec<[Held; 8]>>,
}

#[derive(Clone, Copy)]
struct Held {
    tile: usize,
    domain: usize,
    dtype: DType,
    class: fn(&mut Footprint) -> &mut u64,
}

impl Formula {
    pub fn new(body: &Body, nest: &Nest, whole: &[u64], couplings: &mut Couplings) -> Self {
        let (mut formula, known) = (Self::default(), Vec::with_capacity(nest.tiles.len()));
        formula.count.is_attention = body.is_attention();
        formula.count.widest_share = body.widest_share();
        formula.domains.reserve(nest.tiles.len());
        formula.work.reserve(nest.tiles.len());
        formula.count.work.reserve(nest.tiles.len());
        formula.transfers.reserve(body.buffers.len());
        formula.count.transfers.reserve(body.buffers.len());
        let mut builder = Builder { body, nest, whole, couplings, known, formula };
        nest.tiles.iter().for_each(|tile| builder.add_tile(tile));
        for (store, write) in body.stores.iter().zip(&nest.writes) {
            let domain = builder.formula.domains.len();
            builder.formula.domains.push(Domain::once(store.axes));
            if let Write::Scatter(Some(reducer)) = store.write {
                builder.add_transfer(&store.access, store.value, false, write.scope, store.axes, domain);
                builder.add_work(store.value, Operation::Reduce(reducer), body.facts(store.value).dtype, domain);
            }
            builder.add_transfer(&store.access, store.value, true, write.scope, store.axes, domain);
        }
        for top in nest.tops() {
            builder.formula.grids.push(AxisSet::EMPTY);
            builder.add_scope(top, &mut SmallVec::new(), &mut false);
        }
        let values = |live: &SmallVec<[Held; 8]>| live.iter().map(|held| nest.tiles[held.tile].value).collect();
        builder.formula.count.live = builder.formula.peaks.iter().map(values).collect();
        builder.formula
    }

    pub fn evaluate(&mut self, body: &Body, plan: &Plan, sizes: &Sizes, couplings: &mut Couplings) -> &Count {
        let Self { count, amounts, .. } = self;
        amounts.clear();
        amounts.extend(self.domains.iter().map(|domain| domain.amount(sizes, |id| couplings.sum(id, body, plan))));
        count.extents.clone_from(&sizes.tile);
        count.blocks = self.grids.iter().map(|&grid| volume(grid, &sizes.trips)).fold(0, u64::saturating_add);
        count.tiles = self.innermost.iter().map(|&domain| amounts[domain].visits).fold(0, u64::saturating_add);
        for (transfer, (domain, strides, spread)) in count.transfers.iter_mut().zip(&self.transfers) {
            transfer.elements = amounts[*domain];
            [transfer.blocks, transfer.sharers] = spread.map(|axes| volume(axes, &sizes.trips));
            transfer.contiguity = strides.contiguity(&sizes.tile);
        }
        for (product, &[terms, result]) in count.products.iter_mut().zip(&self.products) {
            (product.macs, product.results) = (amounts[terms], amounts[result]);
            product.tile = product.axes.extents(&sizes.tile);
        }
        count.work.iter_mut().zip(&self.work).for_each(|(work, &domain)| work.elements = amounts[domain]);
        let prologues = self.prologues.iter().map(|&(domain, dtype)| dtype.bytes(amounts[domain].total));
        count.prologue_bytes = prologues.fold(0, u64::saturating_add);
        for &[product, side, domain] in &self.unpacked {
            let product = &mut count.products[product];
            product.unpacked[side]
                .iter_mut()
                .for_each(|it| it.bytes = product.dtypes[side].bytes(amounts[domain].total));
        }
        count.footprint = self.peaks.iter().map(|live| footprint(live, amounts)).fold(Footprint::default(), larger);
        count
    }
}

fn footprint(live: &[Held], amounts: &[Amount]) -> Footprint {
    let mut footprint = Footprint::default();
    for held in live {
        let bytes = held.dtype.bytes(amounts[held.domain].tile);
        footprint.total = footprint.total.saturating_add(bytes);
        let class = (held.class)(&mut footprint);
        *class = class.saturating_add(bytes);
    }
    footprint
}

fn larger(a: Footprint, b: Footprint) -> Footprint {
    Footprint {
        total: a.total.max(b.total),
        weights: a.weights.max(b.weights),
        inputs: a.inputs.max(b.inputs),
        intermediates: a.intermediates.max(b.intermediates),
        accumulators: a.accumulators.max(b.accumulators),
    }
}

struct Builder<'a> {
    body: &'a Body,
    nest: &'a Nest,
    whole: &'a [u64],
    couplings: &'a mut Couplings,
    known: Vec<((usize, AxisSet), usize)>,
    formula: Formula,
}

impl Builder<'_> {
    fn domain(&mut self, scope: usize, axes: AxisSet) -> usize {
        if let Some(&(_, domain)) = self.known.iter().find(|known| known.0 == (scope, axes)) {
            return domain;
        }
        self.known.push(((scope, axes), self.formula.domains.len()));
        self.formula.domains.push(Domain::new(self.body, self.nest, scope, axes, self.couplings));
        self.formula.domains.len() - 1
    }

    fn add_tile(&mut self, tile: &Tile) {
        let (body, scope) = (self.body, tile.at.scope);
        let facts = body.facts(tile.value);
        let (operation, dtype, axes) = match body.node(tile.value) {
            Node::Constant(..) | Node::Window { .. } => return,
            Node::Load(access) => {
                let domain = self.domain(scope, facts.axes);
                return self.add_transfer(access, tile.value, false, scope, facts.axes, domain);
            }
            Node::Fold(fold) => return self.add_fold(fold, tile),
            Node::Index(..) => (Operation::Index, facts.dtype, facts.axes),
            Node::Map(op, operands) => {
                (Operation::Map(*op), body.facts(operands[operands.len() - 1]).dtype, facts.axes)
            }
            Node::RunningMax(over, _) => {
                let rows = self.domain(scope, facts.axes);
                self.add_work(tile.value, Operation::Map(ScalarOp::Unary(UnaryOp::Exp)), facts.dtype, rows);
                (Operation::Reduce(Reducer::Max), facts.dtype, facts.axes | *over)
            }
        };
        let domain = self.domain(scope, axes);
        self.add_work(tile.value, operation, dtype, domain);
    }

    fn add_fold(&mut self, fold: &Fold, tile: &Tile) {
        let (body, axes) = (self.body, self.body.facts(tile.value).axes);
        let terms = self.domain(tile.at.scope, axes | fold.axes);
        if fold.rescaled_by.is_some() {
            let accumulator = self.domain(tile.at.scope, axes);
            self.add_work(tile.value, Operation::Map(ScalarOp::Binary(BinaryOp::Mul)), fold.dtype, accumulator);
        }
        match fold.term {
            Term::Reduce(reducer, _) => self.add_work(tile.value, Operation::Reduce(reducer), fold.dtype, terms),
            Term::Product { operands, taps, precision } => {
                let result = self.domain(tile.owner, axes);
                tile.at.operands.iter().for_each(|&operand| self.add_prologue(operand));
                let unpacked = [0, 1].map(|side| self.add_unpacking(tile.at.operands[side], side));
                let axes = body.product_axes(fold.axes, operands, taps);
                self.formula.products.push([terms, result]);
                self.formula.count.products.push(Product {
                    axes,
                    dtypes: operands.map(|operand| body.facts(operand).dtype),
                    precision,
                    is_weight: operands.map(|operand| !body.facts(operand).reads_activations),
                    tile: Extents::default(),
                    whole: axes.extents(self.whole),
                    macs: Amount::default(),
                    results: Amount::default(),
                    unpacked,
                    value: tile.value,
                    operands,
                });
            }
        }
    }

    fn add_prologue(&mut self, operand: usize) {
        let tile = &self.nest.tiles[operand];
        let facts = self.body.facts(tile.value);
        match self.body.node(tile.value) {
            Node::Window { .. } => self.add_prologue(tile.at.operands[0]),
            Node::Map(..) if facts.wave == 0 => {
                let domain = self.domain(tile.at.scope, facts.axes);
                self.formula.prologues.push((domain, facts.dtype));
            }
            _ => {}
        }
    }

    /// Marks the work that unpacks an operand of the next product.
    fn add_unpacking(&mut self, operand: usize, side: usize) -> Option<Unpacked> {
        let tile = &self.nest.tiles[operand];
        let (unpacking, facts) = (self.body.unpacking(tile.value)?, self.body.facts(tile.value));
        let steps = self.formula.count.work.iter_mut().filter(|work| unpacking.steps.contains(&work.value));
        steps.for_each(|work| work.unpacks = facts.dtype.bits() == 16);
        let domain = self.domain(tile.at.scope, facts.axes);
        self.formula.unpacked.push([self.formula.products.len(), side, domain]);
        Some(Unpacked { bits: unpacking.bits, bytes: 0 })
    }

    fn add_work(&mut self, value: Value, operation: Operation, dtype: DType, domain: usize) {
        self.formula.work.push(domain);
        let axes = self.formula.domains[domain].axes;
        let divides_by_constant = matches!(self.body.node(value), Node::Map(ScalarOp::Binary(BinaryOp::Div), x)
            if self.formula.count.is_attention && dtype.is_float() && matches!(self.body.node(x[1]), Node::Constant(..)));
        let (elements, unpacks) = Default::default();
        self.formula.count.work.push(Work { operation, dtype, axes, elements, unpacks, divides_by_constant, value });
    }

    fn add_transfer(
        &mut self,
        access: &Access,
        value: Value,
        is_store: bool,
        scope: usize,
        axes: AxisSet,
        domain: usize,
    ) {
        let buffer = &self.body.buffers[access.buffer];
        let spread = |&(scope, _): &(usize, _)| self.nest.scopes[scope].spread;
        let grid: AxisSet = self.nest.loops_around(scope).filter(spread).map(|(_, axis)| axis).collect();
        let shared = if is_store { AxisSet::EMPTY } else { grid - self.body.bases(axes) };
        self.formula.transfers.push((domain, Strides::of(self.body, access), [grid, shared]));
        self.formula.count.transfers.push(Transfer {
            buffer: access.buffer,
            kind: buffer.kind,
            dtype: buffer.ty.dtype,
            is_store,
            is_indirect: !access.lookups.is_empty(),
            is_irregular: access.lookups.iter().any(|lookup| !self.body.facts(lookup.start).axes.is_empty()),
            is_pipelined: !self.nest.loops_around(scope).all(|enclosing| spread(&enclosing)),
            axes,
            elements: Amount::default(),
            distinct: volume(axes, self.whole).min(buffer.ty.elements() as u64),
            blocks: 1,
            sharers: 1,
            contiguity: Contiguity::default(),
            alignment: self.body.alignment(access),
            value,
        });
    }

    /// Follows the steps, noting the live buffers whenever one is freed just after one was allotted.
    fn add_scope(&mut self, scope: usize, live: &mut SmallVec<[Held; 8]>, grew: &mut bool) {
        let nest = self.nest;
        if let Some((grid, (_, axis))) = self.formula.grids.last_mut().zip(nest.scopes[scope].within) {
            *grid |= nest.scopes[scope].spread.then_some(axis).into_iter().collect();
        }
        if nest.is_innermost(scope) {
            let trips = self.domain(scope, AxisSet::EMPTY);
            self.formula.innermost.push(trips);
        }
        for step in &nest.scopes[scope].steps {
            if let Step::Free(freed) | Step::Compute { reusing: Some(freed), .. } = *step {
                self.formula.peaks.extend(std::mem::take(grew).then(|| live.clone()));
                live.retain(|held| held.tile != freed);
            }
            match *step {
                Step::Compute { tile, .. } | Step::Start(tile) => {
                    live.push(self.held(tile));
                    *grew = true;
                }
                Step::Loop(inner) => self.add_scope(inner, live, grew),
                _ => {}
            }
        }
    }

    fn held(&mut self, tile: usize) -> Held {
        let Tile { value, owner, .. } = self.nest.tiles[tile];
        let class: fn(&mut Footprint) -> &mut u64 = match self.body.node(value) {
            Node::Load(access) if self.body.buffers[access.buffer].kind == BufferKind::Weight => |all| &mut all.weights,
            Node::Load(_) => |all| &mut all.inputs,
            Node::Map(..) => |all| &mut all.intermediates,
            _ => |all| &mut all.accumulators,
        };
        let facts = self.body.facts(value);
        Held { tile, domain: self.domain(owner, facts.axes), dtype: facts.dtype, class }
    }
}
