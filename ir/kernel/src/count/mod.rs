//! Counts what a body moves, computes and holds under a plan, without running it.

mod alignment;
mod contiguity;
mod coupling;
mod domain;
mod figures;
mod formula;

use rustc_hash::FxHashMap;

pub use self::alignment::Alignment;
pub use self::contiguity::Walk;
use self::coupling::{Coupling, Couplings};
use self::domain::Sizes;
pub use self::figures::{
    Amount, Contiguity, Count, Extents, Footprint, Operation, Product, ProductAxes, Transfer, Unpacked, Work,
};
use self::formula::Formula;
use crate::body::{Node, Term, Value};
use crate::nest::{Loops, Nest};
use crate::span::Cursor;
use crate::{Axis, AxisSet, Body, Plan};

/// Counts one body under many plans. It lowers once for each loop order and set of tiled axes, and other sizes then
/// cost a flat formula.
pub struct Counter<'a> {
    body: &'a Body,
    sizes: Sizes,
    /// Each derived axis, with the coupling that finds its largest tile.
    halos: Vec<(Axis, usize)>,
    couplings: Couplings,
    formulas: FxHashMap<Loops, Formula>,
}

impl<'a> Counter<'a> {
    /// A counter for this body.
    pub fn new(body: &'a Body) -> Self {
        let mut couplings = Couplings::default();
        let halo = |axis: Axis| {
            let loops = body.bases(axis.into()).iter().map(|base| (base, Vec::new())).collect();
            (axis, couplings.intern(Coupling { loops, measured: axis.into() }))
        };
        // The quotients in a fold's inequalities are in no tile.
        let in_tiles: AxisSet = body.facts.iter().map(|facts| facts.axes).collect();
        let halos = in_tiles.iter().filter(|&axis| body.is_derived(axis)).map(halo).collect();
        let sizes = Sizes { whole: body.whole_lengths(), ..Sizes::default() };
        Self { body, sizes, halos, couplings, formulas: FxHashMap::default() }
    }

    /// The count under a plan of this body.
    pub fn count(&mut self, plan: &Plan) -> &Count {
        self.count_within(plan, &mut { u64::MAX }).expect("no sum outlasts this much fuel")
    }

    /// The count, unless it takes more than `fuel`. Loops that a window or a skip couples are summed trip by trip,
    /// and each trip looked at takes one unit.
    pub fn count_within(&mut self, plan: &Plan, fuel: &mut u64) -> Option<&Count> {
        let Self { body, sizes, couplings, .. } = self;
        couplings.fuel = *fuel;
        sizes.tile.clear();
        sizes.tile.extend(plan.tiles.iter().zip(&sizes.whole).map(|(&tile, &whole)| whole.min(tile as u64)));
        sizes.trips.clear();
        sizes.trips.extend(body.all_axes().iter().map(|axis| plan.trips(body, axis) as u64));
        for &(axis, coupling) in &self.halos {
            sizes.tile[axis.index()] = couplings.sum(coupling, body, plan).tile;
        }
        let lower = |loops: &Loops| Formula::new(body, &Nest::lower(body, loops), &sizes.whole, couplings);
        let formula = self.formulas.entry(Loops::of(body, plan)).or_insert_with_key(lower);
        let count = formula.evaluate(body, plan, sizes, couplings);
        *fuel = couplings.fuel;
        (*fuel > 0).then_some(count)
    }
}

impl Body {
    /// The bytes of each operand and result once. A slice, gather or update counts what it touches, and never more
    /// than the whole tensor.
    pub fn io_bytes(&self) -> u64 {
        let lengths = self.whole_lengths();
        let loads = self.values().filter_map(|value| match self.node(value) {
            Node::Load(access) => Some((access.buffer, self.facts(value).axes)),
            _ => None,
        });
        let mut touched = vec![0_u64; self.buffers.len()];
        for (buffer, axes) in loads.chain(self.stores.iter().map(|store| (store.access.buffer, store.axes))) {
            touched[buffer] = touched[buffer].saturating_add(volume(axes, &lengths));
        }
        let buffers = self.buffers.iter().zip(touched);
        buffers.map(|(buffer, touched)| buffer.ty.bytes().min(buffer.ty.dtype.bytes(touched))).sum()
    }

    /// The axes of each product, operands before users.
    pub fn products(&self) -> impl Iterator<Item = ProductAxes> {
        self.folds().filter_map(|(_, fold)| match fold.term {
            Term::Product { operands, taps, .. } => Some(self.product_axes(fold.axes, operands, taps)),
            Term::Reduce(..) => None,
        })
    }

    fn product_axes(&self, depth: AxisSet, operands: [Value; 2], taps: AxisSet) -> ProductAxes {
        let [left, right] = operands.map(|operand| self.facts(operand).axes - depth);
        ProductAxes { batch: left & right, rows: left - right, columns: right - left, depth, taps }
    }

    /// By axis, the positions touched when nothing is tiled.
    fn whole_lengths(&self) -> Vec<u64> {
        let cursor = Cursor::new(&self.axes);
        self.all_axes().iter().map(|axis| cursor.span(axis).len as u64).collect()
    }
}

fn volume(axes: AxisSet, lengths: &[u64]) -> u64 {
    axes.iter().fold(1, |product, axis| product.saturating_mul(lengths[axis.index()]))
}
