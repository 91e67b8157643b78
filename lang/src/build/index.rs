//! Reads and writes at run-time positions, and sorting.

use fusewright_graph::{BinaryOp, CompareOp, DType, Dims, Id, Op, Reducer, Region, Role, TensorType};
use itertools::Itertools;

use super::{Builder, index_dtype};
use crate::Result;
use crate::diagnostic::ensure;

impl Builder {
    /// Indexes some axes of a table by one tensor each, which broadcast together. The result has their shape, then
    /// the table's other axes.
    pub fn gather(&mut self, table: Id, axes: &[usize], indices: &[Id]) -> Result<Id> {
        let starts = self.broadcast_together(indices)?;
        let (sizes, shape) = self.block_shapes(table, axes, &starts);
        let blocks = self.push(Op::Gather { axes: axes.into(), sizes }, &[&[table], &starts[..]].concat())?;
        self.reshape(blocks, &shape)
    }

    /// Writes values where [`Self::gather`] would read them. They broadcast to the shape that it would give.
    pub fn scatter(
        &mut self,
        table: Id,
        axes: &[usize],
        indices: &[Id],
        values: Id,
        how: Option<Reducer>,
    ) -> Result<Id> {
        self.check_same_dtype(table, values)?;
        let starts = self.broadcast_together(indices)?;
        let (sizes, shape) = self.block_shapes(table, axes, &starts);
        let values = self.broadcast_to(values, &shape)?;
        let positions = starts.first().map(|&start| self.shape(start)).unwrap_or_default();
        let blocks = self.reshape(values, &[positions, sizes].concat())?;
        self.push(Op::Scatter { axes: axes.into(), reducer: how }, &[&[table, blocks], &starts[..]].concat())
    }

    /// As [`Self::gather`], with the indices' axes in the place of the indexed ones, if those are adjacent.
    pub fn take(&mut self, table: Id, axes: &[usize], indices: &[Id]) -> Result<Id> {
        let taken = self.gather(table, axes, indices)?;
        let are_adjacent = axes.iter().tuple_windows().all(|(a, b)| a + 1 == *b);
        let Some(&before) = axes.first().filter(|_| are_adjacent) else { return Ok(taken) };
        let rank = self.rank(taken);
        let added = rank + axes.len() - self.rank(table);
        self.transpose(taken, &(added..added + before).chain(0..added).chain(added + before..rank).collect::<Dims>())
    }

    /// Makes negative indices count from the end of an axis.
    pub fn wrap_indices(&mut self, indices: Id, extent: usize) -> Result<Id> {
        let dtype = self.dtype(indices);
        ensure!(dtype.is_integer(), "indices must be integers, not {}", self.ty(indices));
        if dtype.is_unsigned() {
            return Ok(indices);
        }
        let dtype = if dtype == DType::I64 { dtype } else { index_dtype(extent) };
        let indices = self.convert(indices, dtype)?;
        let (zero, extent) = (self.scalar(0, dtype)?, self.scalar(extent as i64, dtype)?);
        let (is_negative, wrapped) =
            (self.compare(CompareOp::Lt, indices, zero)?, self.binary(BinaryOp::Add, indices, extent)?);
        self.select(is_negative, wrapped, indices)
    }

    /// Sorts the operands stably by the first of them. NaN is the greatest value.
    pub fn sort(&mut self, operands: &[Id], axis: usize, descending: bool) -> Result<Vec<Id>> {
        let key = (operands.iter().map(|&operand| self.dtype(operand)).collect_vec(), descending);
        let before = self.comparators.get(&key).cloned().map_or_else(|| self.comparator(&key.0, descending), Ok)?;
        self.comparators.insert(key, before.clone());
        Ok(self.graph.push_all(Op::Sort { axis, before }, operands, self.source.clone())?)
    }

    fn comparator(&self, dtypes: &[DType], descending: bool) -> Result<Region> {
        let mut inner = Self { source: self.source.clone(), ..Self::default() };
        let mut entries = Vec::new();
        for ((position, &dtype), side) in dtypes.iter().enumerate().cartesian_product(["a", "b"]) {
            let (name, ty) = (format!("{side}{position}"), TensorType::scalar(dtype));
            entries.push(inner.graph.parameter(&name, Role::Input, ty, self.source.clone())?);
        }
        let (a, b) = if descending { (entries[1], entries[0]) } else { (entries[0], entries[1]) };
        let is_before = inner.is_less_with_nan_last(a, b)?;
        inner.graph.output(is_before);
        Ok(Region::new(inner.graph))
    }

    fn is_less_with_nan_last(&mut self, a: Id, b: Id) -> Result<Id> {
        let is_less = self.compare(CompareOp::Lt, a, b)?;
        if !self.dtype(a).is_float() {
            return Ok(is_less);
        }
        let (a_is_number, b_is_nan) = (self.compare(CompareOp::Eq, a, a)?, self.compare(CompareOp::Ne, b, b)?);
        let only_b_is_nan = self.binary(BinaryOp::And, a_is_number, b_is_nan)?;
        self.binary(BinaryOp::Or, is_less, only_b_is_nan)
    }

    /// The shape of one block, and that of all blocks without the indexed axes.
    fn block_shapes(&self, table: Id, axes: &[usize], starts: &[Id]) -> (Dims, Dims) {
        let extents = self.shape(table).into_iter().enumerate();
        let kept = extents.map(|(axis, extent)| (!axes.contains(&axis)).then_some(extent)).collect_vec();
        let positions = starts.first().map(|&start| self.shape(start)).unwrap_or_default();
        let sizes = kept.iter().map(|extent| extent.unwrap_or(1)).collect();
        (sizes, positions.into_iter().chain(kept.into_iter().flatten()).collect())
    }
}
