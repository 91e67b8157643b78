//! Reads and writes of blocks at run-time positions.

use fusewright_graph::{DType, Reducer, Scalar, TensorType};
use itertools::Itertools;

use super::function::{Function, Generic, Value};
use super::syntax::{array, list};
use crate::EmitError;

impl Function {
    pub(super) fn gather(
        &mut self,
        table: &Value,
        starts: &[Value],
        axes: &[usize],
        sizes: &[usize],
        ty: TensorType,
    ) -> Value {
        let batch = ty.rank() - sizes.len();
        if batch == 0 {
            let operands = [vec![table.clone()], self.corner(starts, axes, sizes.len())].concat();
            return self.sliced(&operands, sizes, ty);
        }
        let numbers = format!(
            "#stablehlo.gather<offset_dims = {}, start_index_map = {}, index_vector_dim = {batch}>",
            list(batch..ty.rank()),
            list(axes)
        );
        let properties = format!("dimension_numbers = {numbers}, slice_sizes = {}", array(sizes));
        let operands = &[table.clone(), self.stacked(starts)];
        self.generic(Generic { name: "gather", operands, properties, regions: Vec::new() }, &[ty]).remove(0)
    }

    pub(super) fn scatter(
        &mut self,
        table: &Value,
        blocks: &Value,
        starts: &[Value],
        axes: &[usize],
        reducer: Option<Reducer>,
    ) -> Result<Value, EmitError> {
        let batch = blocks.ty.rank() - table.ty.rank();
        let properties = format!(
            "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {}, \
            scatter_dims_to_operand_dims = {}, index_vector_dim = {batch}>",
            list(batch..blocks.ty.rank()),
            list(axes)
        );
        let operands = &[table.clone(), self.stacked(starts), blocks.clone()];
        let regions = vec![self.combiner(reducer, table.ty.dtype)?];
        Ok(self
            .generic(Generic { name: "scatter", operands, properties, regions }, std::slice::from_ref(&table.ty))
            .remove(0))
    }

    pub(super) fn update(&mut self, table: &Value, block: &Value, starts: &[Value], axes: &[usize]) -> Value {
        let operands = [vec![table.clone(), block.clone()], self.corner(starts, axes, table.ty.rank())].concat();
        self.apply("dynamic_update_slice", &operands, "", table.ty.clone())
    }

    fn sliced(&mut self, operands: &[Value], sizes: &[usize], ty: TensorType) -> Value {
        match sizes {
            [] => operands[0].clone(),
            _ => self.apply("dynamic_slice", operands, &format!(", sizes = {}", list(sizes)), ty),
        }
    }

    /// A scalar start for every axis.
    fn corner(&mut self, starts: &[Value], axes: &[usize], rank: usize) -> Vec<Value> {
        let (starts, dtype) = self.positions(starts);
        let mut corner = vec![self.splat(&TensorType::scalar(dtype), Scalar::ZERO); rank];
        axes.iter().zip(starts).for_each(|(&axis, start)| corner[axis] = start);
        corner
    }

    /// The starts side by side along a last axis.
    fn stacked(&mut self, starts: &[Value]) -> Value {
        let (starts, dtype) = self.positions(starts);
        let shape = |last: usize| [starts.first().map_or(&[][..], |first| &first.ty.shape), &[last]].concat();
        let columns = starts.iter().map(|start| self.reshape(start, &shape(1))).collect_vec();
        let ty = TensorType::new(dtype, &shape(starts.len()));
        match &columns[..] {
            [] => self.splat(&ty, Scalar::ZERO),
            [only] => only.clone(),
            _ => self.apply("concatenate", &columns, &format!(", dim = {}", ty.rank() - 1), ty),
        }
    }

    /// The starts in one signed type that holds them all, as StableHLO wants them.
    fn positions(&mut self, starts: &[Value]) -> (Vec<Value>, DType) {
        let is_narrow = |start: &Value| start.ty.dtype.bits() < 32 || start.ty.dtype == DType::I32;
        let dtype = if starts.iter().all(is_narrow) { DType::I32 } else { DType::I64 };
        let position = |start: &Value| {
            let start = if start.ty.dtype == DType::U64 { self.at_most(start, i64::MAX) } else { start.clone() };
            self.convert(&start, dtype)
        };
        (starts.iter().map(position).collect(), dtype)
    }
}
