//! Walks a nest, and makes the sweeps of each step.
//!
//! Only folds, stores and loops are taken in the nest's order. An element-wise tile is computed when it is first read,
//! and its sweep joins its own scope. A loop joins its parent once it is complete, so whatever it hoists comes before it.

use std::cmp::Reverse;

use fusewright_graph::{BinaryOp, CompareOp, DType, ScalarOp};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fold::Maximum;
use super::read::{Kept, View};
use super::stage::Staging;
use super::{Dim, Expr, Exprs, Id, Linear, Location, Scope, Scratch, Step, Structure, Sweep, Vectorised, hold};
use crate::body::{Facts, Node, Write};
use crate::nest::{self, Nest};
use crate::{AxisSet, Body};

pub(super) struct Lowering<'a> {
    pub body: &'a Body,
    pub nest: &'a Nest,
    pub structure: &'a Structure,
    pub exprs: Exprs,
    pub scratch: Vec<Scratch>,
    /// By tile, whether it is [held](hold::held), and where it lies once it has been computed.
    pub held: Vec<bool>,
    pub kept: Vec<Option<Kept>>,
    pub reads: FxHashMap<(usize, View), Id>,
    pub views: Vec<Vec<(Dim, Linear)>>,
    pub staged: FxHashMap<Staging, Id>,
    pub maxima: FxHashMap<usize, Maximum>,
    pub reductions: usize,
    pub scopes: Vec<Scope>,
    pub sweeps: Vec<Sweep>,
}

pub(super) fn lower(body: &Body, structure: &Structure) -> Vectorised {
    let nest = &Nest::lower(body, &structure.loops);
    // Threads would race for the elements that a scatter writes twice, and for the bytes that 4-bit elements share.
    let is_serial =
        body.stores.iter().any(|it| it.write != Write::Plain || body.buffers[it.access.buffer].ty.dtype.bits() < 8);
    let scope = |scope: &nest::Scope| Scope {
        within: scope.within,
        spread: scope.spread && !is_serial,
        visible: scope.visible.clone(),
        steps: Vec::new(),
    };
    let mut lowering = Lowering {
        body,
        nest,
        structure,
        exprs: Exprs::new(body),
        scratch: Vec::new(),
        held: hold::held(body, nest),
        kept: vec![None; nest.tiles.len()],
        reads: FxHashMap::default(),
        views: vec![Vec::new()],
        staged: FxHashMap::default(),
        maxima: FxHashMap::default(),
        reductions: 0,
        scopes: nest.scopes.iter().map(scope).collect(),
        sweeps: Vec::new(),
    };
    nest.tops().for_each(|top| lowering.scope(top));
    let Lowering { scopes, sweeps, exprs, scratch, .. } = lowering;
    Vectorised { scopes, sweeps, exprs, scratch }
}

impl<'a> Lowering<'a> {
    pub fn node(&self, tile: usize) -> &'a Node {
        self.body.node(self.nest.tiles[tile].value)
    }

    pub fn facts(&self, tile: usize) -> &'a Facts {
        self.body.facts(self.nest.tiles[tile].value)
    }

    /// Computes a value into a new scratch tile over `dims`, whose last is `minor` if that is given.
    pub fn keep(&mut self, scope: usize, dims: SmallVec<[Dim; 4]>, value: Id, minor: Option<Dim>) -> Kept {
        let vector = self.vector_dim(&dims, minor, &[value], None);
        let kept = self.allot(dims, self.exprs.dtype(value), minor, vector);
        let sweep = Sweep { vector, ..self.assignment(scope, &kept, value) };
        self.add_turned(sweep);
        kept
    }

    /// The sweep that writes a value all over a scratch tile, along that tile's last dimension.
    pub fn assignment(&self, scope: usize, kept: &Kept, value: Id) -> Sweep {
        let dims = self.scratch[kept.scratch].dims.clone();
        let into = Location::Scratch(kept.scratch, dims.iter().map(|&dim| dim.into()).collect());
        Sweep::new(scope, dims.last().copied(), dims, into, value)
    }

    pub fn add(&mut self, mut sweep: Sweep) {
        self.order_loops(&mut sweep);
        sweep.packed = self.packed_reads(&sweep);
        self.scopes[sweep.scope].steps.push(Step::Sweep(self.sweeps.len()));
        self.sweeps.push(sweep);
    }

    fn scope(&mut self, scope: usize) {
        let (body, steps) = (self.body, &self.nest.scopes[scope].steps);
        // Each store reads its operands anew, so one that [may overwrite](Body::may_overwrite) them follows the others.
        let stores = steps.iter().filter_map(|step| if let nest::Step::Store(it) = *step { Some(it) } else { None });
        let mut stores = stores.sorted_by_key(|&store| Reverse(body.stores[store].value.0));
        for &step in steps {
            match step {
                nest::Step::Accumulate(tile) => self.accumulate(tile),
                nest::Step::Finish(tile) => self.finish(tile),
                nest::Step::Store(_) => stores.by_ref().for_each(|store| self.store(store)),
                nest::Step::Loop(inner) => {
                    self.scope(inner);
                    self.scopes[scope].steps.push(Step::Loop(inner));
                }
                nest::Step::Start(_) | nest::Step::Compute { .. } | nest::Step::Free(_) => {}
            }
        }
    }

    fn store(&mut self, position: usize) {
        let (store, placed) = (&self.body.stores[position], &self.nest.writes[position]);
        let (into, clamps) = self.locate(&store.access, &placed.operands, View::default());
        let mut value = self.read(placed.operands[placed.operands.len() - 1], View::default());
        let mut only_if = None;
        if let Write::Scatter(reducer) = store.write {
            if let Some(reducer) = reducer {
                let old = self.exprs.push(Expr::Read(into.clone()), self.exprs.dtype(value));
                value = self.exprs.binary(reducer.binary(), old, value);
            }
            for ends in clamps {
                let is_inside = self.exprs.map(ScalarOp::Compare(CompareOp::Eq), &ends);
                only_if = Some(only_if.map_or(is_inside, |all| self.exprs.binary(BinaryOp::And, all, is_inside)));
            }
        }
        let dims: SmallVec<_> = store.axes.iter().map(Dim::from).collect();
        // Where a scatter's positions are all one, each block must find what the one before it left.
        let apart = dims.iter().copied().filter(|&dim| store.write == Write::Plain || self.stride(&into, dim) != 0);
        let vector = self.vector_dim(&Vec::from_iter(apart), None, &[value], Some(&into));
        let loops: AxisSet = self.nest.loops_around(placed.scope).map(|(_, axis)| axis).collect();
        let sweep = Sweep::new(placed.scope, vector, dims, into, value);
        self.add_turned(Sweep { only_if, first_trip_of: loops - store.axes, ..sweep });
    }

    /// A new scratch tile. Values are stored as wide as they are in registers, but for the bytes of a dot product.
    pub fn allot(
        &mut self,
        mut dims: SmallVec<[Dim; 4]>,
        dtype: DType,
        minor: Option<Dim>,
        vector: Option<Dim>,
    ) -> Kept {
        let minor = minor.or_else(|| self.planned_dim(&dims)).or(vector.filter(|dim| dims.contains(dim)));
        let minor = minor.or_else(|| dims.iter().copied().max_by_key(|&dim| self.exprs.whole(dim)));
        dims.sort_by_key(|&dim| Some(dim) == minor);
        let stored = match dtype {
            DType::I8 | DType::U8 if !self.structure.quartered.is_empty() => dtype,
            _ if dtype.bits() >= 32 => dtype,
            _ if dtype.is_float() => DType::F32,
            _ => DType::I32,
        };
        self.scratch.push(Scratch { dtype: stored, dims });
        Kept { scratch: self.scratch.len() - 1, dtype, indices: SmallVec::new() }
    }
}

impl Sweep {
    fn new(scope: usize, vector: Option<Dim>, dims: SmallVec<[Dim; 4]>, into: Location, value: Id) -> Self {
        let (turns, reduction, only_if, first_trip_of, packed) = Default::default();
        Self { scope, dims, vector, turns, into, value, reduction, only_if, first_trip_of, packed }
    }
}
