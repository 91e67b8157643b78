//! The kinds of kernel that measurements tell apart.

use fusewright_graph::DType;
use fusewright_kernel::{Count, Operation};

/// What a dispatch is, as far as evidence for its estimate goes. It prints as reports and chip files spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[non_exhaustive]
pub enum Kind {
    /// A kernel with no fold.
    #[strum(to_string = "element-wise")]
    ElementWise,
    /// A kernel with a fold and no product.
    #[strum(to_string = "reduction")]
    Reduction,
    /// Products whose widest operand has this many bits.
    #[strum(to_string = "{0}-bit matmul")]
    Matmul(u32),
    /// The same, of which one has taps.
    #[strum(to_string = "{0}-bit convolution")]
    Convolution(u32),
    /// The same, around a softmax.
    #[strum(to_string = "{0}-bit attention")]
    Attention(u32),
    /// A kernel that the chip leaves to its host.
    #[strum(to_string = "host work")]
    Host,
    /// The op of this name, which has no body: a routine such as `sort`, or a collective within one node.
    #[strum(to_string = "{0}")]
    Op(&'static str),
    /// The collective of this name, over the network.
    #[strum(to_string = "{0} between nodes")]
    BetweenNodes(&'static str),
}

impl Kind {
    /// That of a kernel which the chip runs.
    pub fn of(count: &Count) -> Self {
        let Some(bits) = count.products.iter().flat_map(|product| product.dtypes).map(DType::bits).max() else {
            let reduces = count.work.iter().any(|work| matches!(work.operation, Operation::Reduce(_)));
            return if reduces { Self::Reduction } else { Self::ElementWise };
        };
        if count.products.iter().any(|product| !product.axes.taps.is_empty()) {
            return Self::Convolution(bits);
        }
        if count.is_attention() { Self::Attention(bits) } else { Self::Matmul(bits) }
    }

    /// The width of its products' operands, if it has products.
    pub fn product_bits(self) -> Option<u32> {
        if let Self::Matmul(bits) | Self::Convolution(bits) | Self::Attention(bits) = self { Some(bits) } else { None }
    }
}
