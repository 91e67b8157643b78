//! Counts the multiply-accumulates of products and convolutions as they are written.

use crate::{Graph, Id, Op};

impl Graph {
    /// The multiply-accumulates of one run. Padding and masked positions count; zeros inserted by dilation do not.
    ///
    /// A loop of unknown length counts `assumed_trips` times, and a conditional counts its largest branch.
    pub fn macs(&self, assumed_trips: u64) -> u128 {
        let of_node = |id| match &self[id].op {
            Op::Loop { condition, body, trips } => {
                let trip = condition.macs(assumed_trips).saturating_add(body.macs(assumed_trips));
                trip.saturating_mul(trips.unwrap_or(assumed_trips).into())
            }
            Op::Conditional(branches) => branches.iter().map(|branch| branch.macs(assumed_trips)).max().unwrap_or(0),
            _ => self.product_macs(id),
        };
        self.ids().map(of_node).fold(0, u128::saturating_add)
    }

    /// The multiply-accumulates of one product or convolution. Any other node has none.
    pub fn product_macs(&self, id: Id) -> u128 {
        let node = &self[id];
        let operand = |position: usize| &self[node.operands[position]].ty;
        let results = node.ty.elements() as u128;
        match &node.op {
            Op::Dot(dot) => results * product(dot.contract[0].iter().map(|&axis| operand(0).shape[axis])),
            Op::Conv(conv) if conv.transposed => {
                let pixels = conv.input[2..].iter().chain(&conv.input[..1]).map(|&axis| operand(0).shape[axis]);
                product(pixels) * operand(1).elements() as u128
            }
            Op::Conv(conv) => {
                let dense = results * product(conv.filter[1..].iter().map(|&axis| operand(1).shape[axis]));
                dense / product(conv.windows.iter().map(|window| window.padding.interior + 1))
            }
            _ => 0,
        }
    }
}

fn product(extents: impl Iterator<Item = usize>) -> u128 {
    extents.fold(1, |product, extent| product.saturating_mul(extent as u128))
}
