//! Element-wise operations, with NumPy's broadcasting.

use fusewright_graph::{BinaryOp, CompareOp, DType, Id, Op, ScalarOp};

use super::Builder;
use crate::Result;
use crate::diagnostic::ensure;

impl Builder {
    /// Applies `op` to as many operands as it takes, once they are broadcast together.
    pub fn map(&mut self, op: ScalarOp, operands: &[Id]) -> Result<Id> {
        if let [.., a, b] = *operands {
            self.check_same_dtype(a, b)?;
        }
        let operands = self.broadcast_together(operands)?;
        self.push(Op::Map(op), &operands)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Id, b: Id) -> Result<Id> {
        self.map(ScalarOp::Binary(op), &[a, b])
    }

    pub fn compare(&mut self, op: CompareOp, a: Id, b: Id) -> Result<Id> {
        self.map(ScalarOp::Compare(op), &[a, b])
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Result<Id> {
        ensure!(self.dtype(condition) == DType::Bool, "a condition must be bool, not {}", self.ty(condition));
        self.map(ScalarOp::Select, &[condition, then, otherwise])
    }

    pub fn convert(&mut self, x: Id, dtype: DType) -> Result<Id> {
        if self.dtype(x) == dtype { Ok(x) } else { self.push(Op::Map(ScalarOp::Convert(dtype)), &[x]) }
    }
}
