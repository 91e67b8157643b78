//! The kinds of kernel that measurements tell apart.

use fusewright_kernel::{Bound, Count, Launch, Operation, Product};

/// What a dispatch is, as far as evidence for its estimate goes. It prints as reports and chip files spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[non_exhaustive]
pub enum Kind {
    /// A kernel with no fold.
    #[strum(to_string = "element-wise")]
    ElementWise,
    /// The same, which reads at many places that depend on data.
    #[strum(to_string = "gather")]
    Gather,
    /// A kernel with no product, which writes at many places that depend on data.
    #[strum(to_string = "scatter")]
    Scatter,
    /// A kernel with a fold and no product.
    #[strum(to_string = "reduction")]
    Reduction,
    /// Products whose widest operand has this many bits.
    #[strum(to_string = "{0}-bit matmul")]
    Matmul(u32),
    /// The same, of which one has taps.
    #[strum(to_string = "{0}-bit convolution")]
    Convolution(u32),
    /// The same, where taps are all that the convolutions fold.
    #[strum(to_string = "{0}-bit depthwise convolution")]
    Depthwise(u32),
    /// Products of which two have a softmax between them, along the axis that the second folds.
    #[strum(to_string = "{0}-bit attention")]
    Attention(u32),
    /// Products on matrices that data picks, as a mixture of experts has.
    #[strum(to_string = "{0}-bit grouped matmul")]
    Grouped(u32),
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
    /// That of a launch with its count.
    pub fn of_launch(launch: &Launch, count: &Count) -> Self {
        match Self::of(count) {
            _ if launch.cost.bound == Bound::Host => Self::Host,
            Self::Matmul(bits) if !std::ptr::eq(launch, launch.executed()) => Self::Grouped(bits),
            kind => kind,
        }
    }

    /// That of a kernel which the chip runs as it is written.
    pub fn of(count: &Count) -> Self {
        let Some(bits) = count.products.iter().map(|product| product.dtype().bits()).max() else {
            let is_irregular = |store| count.transfers.iter().any(|it| it.is_irregular && it.is_store == store);
            let reduces = count.work.iter().any(|work| matches!(work.operation, Operation::Reduce(_)));
            return match (is_irregular(true), reduces, is_irregular(false)) {
                (true, ..) => Self::Scatter,
                (_, true, _) => Self::Reduction,
                (.., true) => Self::Gather,
                _ => Self::ElementWise,
            };
        };
        let convolutions = || count.products.iter().filter(|product| !product.axes.taps.is_empty());
        let is_depthwise = |it: &Product| it.axes.depth == it.axes.taps && it.whole.batch > 1;
        match convolutions().next() {
            _ if count.is_attention() => Self::Attention(bits),
            None => Self::Matmul(bits),
            Some(_) if convolutions().all(is_depthwise) => Self::Depthwise(bits),
            Some(_) => Self::Convolution(bits),
        }
    }

    /// The width of its products' operands, if it has products.
    pub fn product_bits(self) -> Option<u32> {
        match self {
            Self::Matmul(bits)
            | Self::Convolution(bits)
            | Self::Depthwise(bits)
            | Self::Attention(bits)
            | Self::Grouped(bits) => Some(bits),
            _ => None,
        }
    }
}
