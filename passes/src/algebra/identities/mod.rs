//! The identities whose worth depends on shapes and on the chip. Each is tried on every op of a whole graph, and may
//! look far below it. It proposes only what could pay somewhere, and leaves the choice to the chip's prices.

mod along;
mod concatenations;
mod convolutions;
mod linear;
mod network;
mod push;
mod selections;
mod sums;

use super::egraph::{Class, Node};
use super::whole::Whole;

pub(super) const IDENTITIES: &[Identity] = &[
    Identity { name: "select-first", exact: true, speculates: false, rewrite: selections::select_first },
    Identity { name: "repeat-last", exact: true, speculates: false, rewrite: selections::repeat_last },
    Identity { name: "commute-linear-maps", exact: false, speculates: true, rewrite: linear::commute },
    Identity { name: "reassociate-products", exact: false, speculates: false, rewrite: network::reassociate },
    Identity { name: "one-hot-to-gather", exact: false, speculates: true, rewrite: network::gather_one_hot },
    Identity { name: "distribute-product", exact: false, speculates: true, rewrite: concatenations::distribute },
    Identity { name: "join-products", exact: false, speculates: true, rewrite: concatenations::join_products },
    Identity { name: "factor-sum", exact: false, speculates: true, rewrite: sums::factor },
    Identity { name: "stride-to-channels", exact: false, speculates: true, rewrite: convolutions::stride_to_channels },
    Identity {
        name: "upsampling-to-channels",
        exact: false,
        speculates: true,
        rewrite: convolutions::upsampling_to_channels,
    },
];

#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub name: &'static str,
    /// Whether it keeps every rounding.
    pub exact: bool,
    /// Whether a chip should price its proposals even where the roofline prefers what they replace.
    pub speculates: bool,
    /// Adds a value that equals the node, and returns it.
    pub rewrite: fn(&mut Whole, &Node) -> Option<Class>,
}
