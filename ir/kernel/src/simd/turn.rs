//! Moves strided reads and writes out of an element-wise sweep, into sweeps that only transpose.
//!
//! A vector whose lanes lie far apart is moved one element at a time. A square of vectors is transposed in registers
//! several times faster, and touches each cache line once.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lower::Lowering;
use super::read::View;
use super::{Dim, Expr, Id, Location, Sweep};

/// A side shorter than this fills too little of a square.
const SHORTEST_SIDE: i64 = 4;

impl Lowering<'_> {
    /// Adds a sweep that has no reduction, with any transpositions before and after it.
    pub fn add_turned(&mut self, mut sweep: Sweep) {
        let Some(vector) = sweep.vector.filter(|_| sweep.only_if.is_none()) else { return self.add(sweep) };
        let written_along = self.contiguous_dim(&sweep.into, sweep.value, &sweep, vector);
        let read_along = self.read_along(sweep.value, &sweep, vector);
        match (read_along, written_along) {
            (Some(_), None) if self.stride(&sweep.into, vector) == 1 => {
                return self.add(Sweep { turns: read_along, ..sweep });
            }
            (Some(read), Some(written)) if read == written => return self.add(Sweep { vector: read_along, ..sweep }),
            _ => sweep.value = self.turned(sweep.value, &sweep, vector, &mut FxHashMap::default()),
        }
        if written_along.is_some() && self.exprs.varies(sweep.value, vector) {
            if !matches!(&self.exprs[sweep.value], Expr::Read(from) if self.stride(from, vector) == 1)
                || written_along.is_some_and(|dim| self.exprs.irregular([sweep.value], None).contains(dim))
            {
                sweep.value = self.copy(sweep.value, &sweep, vector, None);
            }
            (sweep.vector, sweep.turns) = (written_along, Some(vector));
        }
        self.add(sweep);
    }

    /// The same value, reading scratch tiles in place of what is strided. What a window guards stays as it is.
    fn turned(&mut self, id: Id, sweep: &Sweep, vector: Dim, done: &mut FxHashMap<Id, Id>) -> Id {
        if let Some(&known) = done.get(&id) {
            return known;
        }
        let turned = match (self.exprs[id].clone(), self.read_along(id, sweep, vector)) {
            (Expr::Map(op, operands), _) => {
                let operands = operands.iter().map(|&operand| self.turned(operand, sweep, vector, done)).collect();
                self.exprs.push(Expr::Map(op, operands), self.exprs.dtype(id))
            }
            (_, Some(along)) => self.copy(id, sweep, vector, Some(along)),
            _ => id,
        };
        done.insert(id, turned);
        turned
    }

    /// Puts a value in a scratch tile that is contiguous across the lanes, and gives it as read from there.
    fn copy(&mut self, id: Id, sweep: &Sweep, vector: Dim, turns: Option<Dim>) -> Id {
        let dims: SmallVec<_> = sweep.dims.iter().copied().filter(|&dim| self.exprs.varies(id, dim)).collect();
        let kept = self.allot(dims, self.exprs.dtype(id), Some(vector), None);
        self.add(Sweep { turns, ..self.assignment(sweep.scope, &kept, id) });
        self.read_kept(&kept, View::default())
    }

    fn read_along(&self, id: Id, sweep: &Sweep, vector: Dim) -> Option<Dim> {
        let Expr::Read(from) = &self.exprs[id] else { return None };
        // A weight is packed to suit its sweep, unless copying it is all that the sweep does.
        self.contiguous_dim(from, id, sweep, vector).filter(|_| id == sweep.value || !self.can_pack(from, vector))
    }

    /// The dimension along which a location of 32-bit elements is contiguous, if it is strided across the lanes.
    fn contiguous_dim(&self, location: &Location, value: Id, sweep: &Sweep, vector: Dim) -> Option<Dim> {
        let irregular = self.exprs.irregular([], Some(location));
        let suits = |dim: Dim| self.exprs.whole(dim) >= SHORTEST_SIDE && !irregular.contains(dim);
        let is_strided = self.exprs.dtype(value).bits() == 32 && !matches!(self.stride(location, vector), 0 | 1);
        let along = sweep.dims.iter().copied().find(|&dim| self.stride(location, dim) == 1 && suits(dim));
        along.filter(|_| is_strided && suits(vector))
    }
}
