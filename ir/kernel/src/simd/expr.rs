//! What a sweep computes at one position: a hash-consed DAG that all the sweeps of a launch share.

use std::ops::Index;

use fusewright_graph::{BinaryOp, DType, Scalar, ScalarOp};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::span::Dims;
use super::{Dim, DimSet, Extent, Linear, Span, Var};
use crate::{AxisSet, Body, Plan};

/// Indices are folded into each other only while they stay this small, so that no coefficient can overflow.
const SMALL: i64 = 1 << 30;

/// Names an expression of one launch. Operands precede their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

/// A value at one position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A literal.
    Constant(Scalar),
    /// The value of an index, as an `i32` or an `i64` that holds it.
    Index(Linear),
    /// An element in memory.
    Read(Location),
    /// Four 8-bit elements, this far apart, as one `i32`. They touch, unless the read is [packed](super::Packed).
    Word(Location, i64),
    /// An element-wise operation.
    Map(ScalarOp, SmallVec<[Id; 3]>),
    /// A choice by position. Where `inside` is not chosen it must not be evaluated, since its reads may be out of bounds.
    Within {
        /// Each index, with the extent that it must lie in.
        bounds: Vec<(Linear, i64)>,
        /// The value where they all do.
        inside: Id,
        /// The value elsewhere.
        outside: Id,
    },
}

/// An element's place in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// In one of the body's buffers as it is laid out, at an offset in elements.
    Buffer(usize, Linear),
    /// In a scratch tile, at a position along each of its dimensions.
    Scratch(usize, Vec<Linear>),
}

/// The expressions of one launch, and the dimensions that they range over.
#[derive(Debug)]
pub struct Exprs {
    nodes: IndexSet<(Expr, DType), FxBuildHasher>,
    /// By expression, the dimensions that it depends on, and those on which an index in it depends other than linearly.
    varies: Vec<[DimSet; 2]>,
    pub(super) dims: Dims,
}

impl Location {
    /// Its offset, or its positions.
    pub fn indices(&self) -> &[Linear] {
        match self {
            Self::Buffer(_, offset) => std::slice::from_ref(offset),
            Self::Scratch(_, positions) => positions,
        }
    }

    /// The computed values in them.
    pub fn values(&self) -> impl Iterator<Item = Id> {
        self.indices().iter().flat_map(Linear::values)
    }
}

impl Expr {
    /// Where it reads, if it does.
    pub fn location(&self) -> Option<&Location> {
        if let Self::Read(location) | Self::Word(location, _) = self { Some(location) } else { None }
    }

    fn indices(&self) -> SmallVec<[&Linear; 4]> {
        match self {
            Self::Constant(_) | Self::Map(..) => SmallVec::new(),
            Self::Index(index) => [index].into_iter().collect(),
            Self::Read(location) | Self::Word(location, _) => location.indices().iter().collect(),
            Self::Within { bounds, .. } => bounds.iter().map(|bound| &bound.0).collect(),
        }
    }

    fn operands(&self) -> SmallVec<[Id; 3]> {
        let mut operands = match self {
            Self::Map(_, operands) => operands.clone(),
            Self::Within { inside, outside, .. } => SmallVec::from_slice(&[*inside, *outside]),
            _ => SmallVec::new(),
        };
        operands.extend(self.indices().into_iter().flat_map(Linear::values));
        operands
    }
}

impl Exprs {
    pub(super) fn new(body: &Body) -> Self {
        Self { nodes: IndexSet::default(), varies: Vec::new(), dims: Dims::of(body) }
    }

    /// The type of an expression.
    pub fn dtype(&self, id: Id) -> DType {
        self.nodes[id.0 as usize].1
    }

    /// Whether an expression depends on a dimension.
    pub fn varies(&self, id: Id, dim: Dim) -> bool {
        self.varies[id.0 as usize][0].contains(dim)
    }

    /// These expressions and all that they are made of, each once, users first.
    pub fn reached(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let (mut pending, mut reached) = (std::collections::BinaryHeap::from_iter(roots), Vec::new());
        while let Some(id) = pending.pop() {
            if reached.last() != Some(&id) {
                reached.push(id);
                pending.extend(self[id].operands());
            }
        }
        reached
    }

    /// Every span, those that others are made of first.
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.dims.spans.iter()
    }

    /// The place among [`Self::spans`] of a dimension's span.
    pub fn span(&self, dim: Dim) -> usize {
        self.dims.defs[dim.index()].span
    }

    /// By span, what a plan's tile sizes make of it.
    pub fn extents(&self, body: &Body, plan: &Plan) -> Vec<Extent> {
        self.dims.extents(body, plan)
    }

    /// The tileable axes whose tiles move a dimension.
    pub fn bases(&self, dim: Dim) -> AxisSet {
        self.dims.defs[dim.index()].bases
    }

    /// The tileable axes along which one step is one step of a dimension.
    pub fn follows(&self, dim: Dim) -> AxisSet {
        self.dims.defs[dim.index()].follows
    }

    /// The positions that a dimension has in all its tiles together.
    pub fn whole(&self, dim: Dim) -> i64 {
        let [low, high] = self.var_range(Var::Dim(dim));
        high - low + 1
    }

    /// The least and the greatest value of an index.
    pub fn range(&self, index: &Linear) -> [i64; 2] {
        index.terms().iter().fold([index.constant; 2], |[low, high], &(var, by)| {
            let ends = self.var_range(var).map(|end| end.saturating_mul(by));
            [low.saturating_add(ends[0].min(ends[1])), high.saturating_add(ends[0].max(ends[1]))]
        })
    }

    pub(super) fn var_range(&self, var: Var) -> [i64; 2] {
        match var {
            Var::Dim(dim) => self.dims.defs[dim.index()].range,
            Var::Value(_, bound) => [0, bound],
        }
    }

    /// The dimensions that cannot lie across the lanes of these expressions, since an index would not be linear in them.
    pub(super) fn irregular(&self, ids: impl IntoIterator<Item = Id>, into: Option<&Location>) -> DimSet {
        let placed = into.into_iter().flat_map(Location::values).map(|id| self.varies[id.0 as usize][0]);
        ids.into_iter().map(|id| self.varies[id.0 as usize][1]).chain(placed).collect()
    }

    pub(super) fn push(&mut self, expr: Expr, dtype: DType) -> Id {
        let (position, is_new) = self.nodes.insert_full((expr, dtype));
        if is_new {
            let expr = &self.nodes[position].0;
            let below = |side: usize| expr.operands().iter().map(|id| self.varies[id.0 as usize][side]).collect();
            let [mut dims, mut irregular]: [DimSet; 2] = [below(0), below(1)];
            for &(var, _) in expr.indices().into_iter().flat_map(Linear::terms) {
                match var {
                    Var::Dim(dim) => dims = dims | dim.into(),
                    Var::Value(id, _) => irregular = irregular | self.varies[id.0 as usize][0],
                }
            }
            self.varies.push([dims, irregular]);
        }
        Id(position as u32)
    }

    pub(super) fn int(&mut self, value: i64, dtype: DType) -> Id {
        self.push(Expr::Constant(Scalar::from_i64(value, dtype)), dtype)
    }

    /// An index as a value of this type. It is computed in 32 bits where it fits, since those fill a vector.
    pub(super) fn of_index(&mut self, index: Linear, dtype: DType) -> Id {
        let narrowest = if self.is_small(&index) { DType::I32 } else { DType::I64 };
        let value = self.push(Expr::Index(index), narrowest);
        self.convert(value, dtype)
    }

    pub(super) fn convert(&mut self, value: Id, dtype: DType) -> Id {
        if self.dtype(value) == dtype { value } else { self.map(ScalarOp::Convert(dtype), &[value]) }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, lhs: Id, rhs: Id) -> Id {
        self.map(ScalarOp::Binary(op), &[lhs, rhs])
    }

    /// Sums and comparisons of indices become indices, so that a mask on `i64` positions costs as little as any other.
    pub(super) fn map(&mut self, op: ScalarOp, operands: &[Id]) -> Id {
        let dtype = op.result(self.dtype(operands[operands.len() - 1]));
        if let &[lhs, rhs] = operands
            && let (Some(lhs), Some(rhs)) = (self.as_index(lhs), self.as_index(rhs))
        {
            match op {
                ScalarOp::Binary(BinaryOp::Add) => return self.of_index(lhs + rhs, dtype),
                ScalarOp::Binary(BinaryOp::Sub) => return self.of_index(lhs + rhs * -1, dtype),
                ScalarOp::Compare(_) => {
                    let sides = [self.push(Expr::Index(lhs + rhs * -1), DType::I32), self.int(0, DType::I32)];
                    return self.push(Expr::Map(op, SmallVec::from_slice(&sides)), dtype);
                }
                _ => {}
            }
        }
        self.push(Expr::Map(op, SmallVec::from_slice(operands)), dtype)
    }

    /// The quotient and the remainder of an index, rounding down. Only what is not linear is divided at run time.
    pub(super) fn div_rem(&mut self, index: Linear, divisor: i64) -> (Linear, Linear) {
        let (whole, rest): (SmallVec<[_; 3]>, _) = index.terms.into_iter().partition(|term| term.1 % divisor == 0);
        let mut rest = Linear { constant: index.constant, terms: rest };
        let [low, high] = self.range(&rest);
        let carried = low.div_euclid(divisor);
        rest.constant -= carried * divisor;
        let terms = whole.into_iter().map(|(var, by)| (var, by / divisor)).collect();
        let (quotient, greatest) = (Linear { constant: carried, terms }, high - carried * divisor);
        if greatest < divisor {
            return (quotient, rest);
        }
        let (dividend, by) = (self.push(Expr::Index(rest), DType::I64), self.int(divisor, DType::I64));
        let more = Var::Value(self.binary(BinaryOp::Div, dividend, by), greatest / divisor);
        (quotient + Linear::from(more), Var::Value(self.binary(BinaryOp::Rem, dividend, by), divisor - 1).into())
    }

    fn is_small(&self, index: &Linear) -> bool {
        self.range(index).iter().all(|end| (1 - SMALL..SMALL).contains(end))
    }

    /// The small index that a signed integer of 32 bits or more is equal to.
    fn as_index(&self, id: Id) -> Option<Linear> {
        let index = match &self[id] {
            _ if !matches!(self.dtype(id), DType::I32 | DType::I64) => return None,
            Expr::Constant(value) => Linear::constant(value.as_int()),
            Expr::Index(index) => index.clone(),
            Expr::Map(ScalarOp::Convert(_), operands) => self.as_index(operands[0])?,
            _ => return None,
        };
        self.is_small(&index).then_some(index)
    }
}

impl Index<Id> for Exprs {
    type Output = Expr;

    fn index(&self, id: Id) -> &Expr {
        &self.nodes[id.0 as usize].0
    }
}
