//! Collectives. Each device is a replica.

use fusewright_graph::{Collective, TensorType};
use itertools::Itertools;

use super::function::{Function, Generic, Value};
use super::syntax::matrix;
use crate::EmitError;

impl Function {
    pub(super) fn collective(&mut self, op: &Collective, x: &Value, ty: &TensorType) -> Result<Value, EmitError> {
        let (name, own) = match op {
            Collective::AllReduce { .. } => ("all_reduce", None),
            Collective::AllGather { axis, .. } => ("all_gather", Some(format!("all_gather_dim = {axis} : i64"))),
            Collective::ReduceScatter { axis, .. } => {
                ("reduce_scatter", Some(format!("scatter_dimension = {axis} : i64")))
            }
            Collective::AllToAll { groups, split, join } => {
                let count = groups.members();
                let axes = format!("concat_dimension = {join} : i64, split_dimension = {split} : i64");
                ("all_to_all", Some(format!("{axes}, split_count = {count} : i64")))
            }
            Collective::Permute { pairs, .. } => {
                ("collective_permute", Some(format!("source_target_pairs = {}", matrix(pairs, 2))))
            }
        };
        let groups =
            op.groups().map(|groups| format!("replica_groups = {}", matrix(&groups.lists(), groups.members())));
        let regions = op.reducer().map(|reducer| self.combiner(Some(reducer), ty.dtype)).into_iter().try_collect()?;
        let (operands, properties) = (std::slice::from_ref(x), own.into_iter().chain(groups).join(", "));
        Ok(self.generic(Generic { name, operands, properties, regions }, std::slice::from_ref(ty)).remove(0))
    }
}
