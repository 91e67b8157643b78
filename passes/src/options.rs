//! What a caller can choose about a compilation.

use fusewright_kernel::Numerics;
use strum::{Display, EnumString, VariantNames};

/// The options of [`compile`](crate::compile).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// How kernels are chosen.
    pub fusion: Fusion,
    /// Whether layouts are chosen.
    pub layout: LayoutMode,
    /// Whether roundings may move.
    pub numerics: Numerics,
    /// The trips to assume for a loop whose own count is unknown. Without it such a loop counts once.
    pub trips: Option<u64>,
}

/// How ops are grouped into kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Fusion {
    /// One kernel an operation. Reshapes, broadcasts and scalars still cost none.
    None,
    /// Priority fusion, as in XLA: one output and at most one product a kernel, and no online reductions.
    Greedy,
    /// Equality saturation. It is never slower than the other two.
    #[default]
    Saturate,
}

/// Whether tensors between kernels may leave their written axis order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum LayoutMode {
    /// Layouts are chosen together with the kernels.
    #[default]
    Auto,
    /// Every tensor stays as written.
    Fixed,
}
