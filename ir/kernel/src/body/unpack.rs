//! Finds the operands of products that are unpacked from fewer bits, as quantised weights are.

use fusewright_graph::{BinaryOp, ScalarOp};

use super::{Body, Node, Value};

/// How an operand is made of its stored form.
pub(crate) struct Unpacking {
    /// What is loaded for each element, scales and zero points included.
    pub bits: f64,
    /// The operations that are done for each element.
    pub steps: Vec<Value>,
}

impl Body {
    /// The unpacking of a float operand, if loads of fewer bits make it through shifts, masks, conversions, offsets
    /// and scales alone.
    pub(crate) fn unpacking(&self, operand: Value) -> Option<Unpacking> {
        use BinaryOp as B;
        let own = self.facts(operand);
        if own.wave > 0 || !own.dtype.is_float() || !matches!(self.node(operand), Node::Map(..)) {
            return None;
        }
        let is_behind = self.upstream_of([operand], |node| matches!(node, Node::Map(..)));
        let (mut bits, mut steps) = (0.0, Vec::new());
        for value in self.values().filter(|value| is_behind[value.0]) {
            let facts = self.facts(value);
            let repeats: f64 = (own.axes - facts.axes).iter().map(|axis| self.extent(axis) as f64).product();
            match self.node(value) {
                // Wider words hold several elements each. A whole element of 16 bits is only converted.
                Node::Load(_) if facts.axes == own.axes && facts.dtype.bits() >= 16 => return None,
                Node::Load(_) => bits += f64::from(facts.dtype.bits()) / repeats,
                _ if facts.axes != own.axes => {}
                Node::Map(ScalarOp::Convert(_) | ScalarOp::Bitcast(_), _)
                | Node::Map(ScalarOp::Binary(B::Add | B::Sub | B::Mul | B::And | B::Or | B::Xor), _)
                | Node::Map(ScalarOp::Binary(B::ShiftLeft | B::ShiftRightLogical | B::ShiftRightArithmetic), _) => {
                    steps.push(value);
                }
                _ => return None,
            }
        }
        (1.0..16.0).contains(&bits).then_some(Unpacking { bits, steps })
    }
}
