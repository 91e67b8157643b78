//! Builds graphs in NumPy's terms, for every front end.
//!
//! Shapes broadcast implicitly and element types never convert implicitly. A step that would change nothing adds no
//! node. Errors have no place: the front end knows it, and adds it.

mod collective;
mod elementwise;
mod index;
mod product;
mod shape;
mod window;

use fusewright_graph::{DType, Dims, Graph, Id, Op, Reducer, Region, Scalar, Source, Tensor, TensorType, TypeError};
use indexmap::{IndexMap, IndexSet};

pub(crate) use product::ProductOptions;
pub(crate) use shape::broadcast_shapes;
pub(crate) use window::ConvOptions;

use crate::diagnostic::ensure;
use crate::{Diagnostic, Program, Result};

/// A graph under construction.
#[derive(Debug, Default)]
pub(crate) struct Builder {
    /// The nodes so far.
    pub graph: Graph,
    /// Where the next nodes come from.
    pub source: Source,
    warnings: IndexSet<String>,
    /// The messages of those warnings that are [placeholders](Program::placeholders).
    pub placeholders: IndexSet<String>,
    /// Sorts share a comparator where their operands' types and their direction are the same.
    comparators: IndexMap<(Vec<DType>, bool), Region>,
}

impl Builder {
    pub fn finish(self, dims: IndexMap<String, i64>) -> Program {
        let is_placeholder = |warning: &&String| self.placeholders.iter().any(|message| warning.ends_with(message));
        let placeholders = self.warnings.iter().filter(is_placeholder).cloned().collect();
        let warnings = self.warnings.into_iter().collect();
        Program { graph: self.graph, dims, warnings, placeholders, ..Program::default() }
    }

    /// Records a warning about the current source, once.
    pub fn warn(&mut self, message: &str) {
        self.warnings.insert(format!("{}: {message}", self.source.as_str()));
    }

    /// Does something whose warnings stand only if it succeeds.
    pub fn attempt<T>(&mut self, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let earlier = self.warnings.len();
        act(self).inspect_err(|_| self.warnings.truncate(earlier))
    }

    pub fn push(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        Ok(self.graph.push(op, operands, self.source.clone())?)
    }

    pub fn ty(&self, x: Id) -> &TensorType {
        &self.graph[x].ty
    }

    pub fn dtype(&self, x: Id) -> DType {
        self.ty(x).dtype
    }

    pub fn shape(&self, x: Id) -> Dims {
        self.ty(x).shape.clone()
    }

    pub fn rank(&self, x: Id) -> usize {
        self.ty(x).rank()
    }

    /// Resolves an axis of `x` that may count from the end.
    pub fn axis(&self, x: Id, axis: i64) -> Result<usize> {
        position(axis, self.rank(x)).ok_or_else(|| Diagnostic::new(format!("{} has no axis {axis}", self.ty(x))))
    }

    /// A constant without axes.
    pub fn scalar(&mut self, value: i64, dtype: DType) -> Result<Id> {
        self.constant(TensorType::scalar(dtype), vec![Scalar::from_i64(value, dtype)])
    }

    /// A constant of these elements, in row-major order.
    pub fn constant(&mut self, ty: TensorType, elements: Vec<Scalar>) -> Result<Id> {
        self.push(Op::Constant(Tensor::new(ty, elements)), &[])
    }

    /// Each element's position along an axis, in `i32` where that holds them all.
    pub fn iota(&mut self, shape: &[usize], axis: usize) -> Result<Id> {
        self.push(Op::Iota { ty: TensorType::new(index_dtype(shape[axis]), shape), axis }, &[])
    }

    pub fn reduce(&mut self, reducer: Reducer, x: Id, axes: &[usize], keep_axes: bool) -> Result<Id> {
        if axes.is_empty() {
            return Ok(x);
        }
        let mut axes = Dims::from_slice(axes);
        axes.sort_unstable();
        let reduced = self.push(Op::Reduce { reducer, axes: axes.clone() }, &[x])?;
        if !keep_axes {
            return Ok(reduced);
        }
        let mut shape = self.shape(x);
        axes.iter().for_each(|&axis| shape[axis] = 1);
        self.reshape(reduced, &shape)
    }

    fn check_same_dtype(&self, a: Id, b: Id) -> Result<()> {
        let (a, b) = (self.ty(a), self.ty(b));
        ensure!(
            a.dtype == b.dtype,
            "the element types of {a} and {b} differ";
            help: "convert one of them, with `as {}` or `as {}`", a.dtype, b.dtype
        );
        Ok(())
    }
}

/// Resolves a position among `count` that may count from the end.
pub(crate) fn position(index: i64, count: usize) -> Option<usize> {
    let index = if index < 0 { index + count as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < count)
}

/// The type of positions along an axis of this extent.
pub(crate) fn index_dtype(extent: usize) -> DType {
    if i32::try_from(extent).is_ok() { DType::I32 } else { DType::I64 }
}

impl From<TypeError> for Diagnostic {
    fn from(error: TypeError) -> Self {
        Self::new(error.to_string())
    }
}
