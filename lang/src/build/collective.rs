//! Work among several devices.

use fusewright_graph::{BinaryOp, Collective, DType, Id, Op};

use super::Builder;
use crate::Result;

impl Builder {
    pub fn collective(&mut self, collective: Collective, x: Id) -> Result<Id> {
        collective.result(self.ty(x))?;
        // One that moves nothing among several devices still says how many there are.
        if collective.is_identity() && collective.devices() == 1 {
            Ok(x)
        } else {
            self.push(Op::Collective(Box::new(collective)), &[x])
        }
    }

    /// The device's own number among this many.
    pub fn device(&mut self, devices: usize) -> Result<Id> {
        if devices == 1 { self.scalar(0, DType::I32) } else { self.push(Op::Device(devices), &[]) }
    }

    /// The device's place along an axis of a mesh.
    pub fn coordinate(&mut self, devices: usize, members: usize, stride: usize) -> Result<Id> {
        if members == 1 {
            return self.scalar(0, DType::I32);
        }
        let mut place = self.device(devices)?;
        for (op, by, matters) in
            [(BinaryOp::Div, stride, stride > 1), (BinaryOp::Rem, members, members * stride < devices)]
        {
            if matters {
                let by = self.scalar(by as i64, DType::I32)?;
                place = self.binary(op, place, by)?;
            }
        }
        Ok(place)
    }
}
