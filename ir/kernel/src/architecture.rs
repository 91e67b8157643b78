//! A GPU's instruction set, and what Triton makes of it.
//!
//! A GPU's model warns by these facts and the emitter prints by them, so both take them from here.

use std::fmt;

use fusewright_graph::{DType, Precision};

use crate::{MatrixProduct, Numerics};

/// A GPU's instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// The chip's file does not say. Code for it keeps to what Triton has on every GPU.
    #[default]
    Unknown,
    /// NVIDIA's, by compute capability: 90 is `sm_90`.
    Nvidia(u32),
    /// AMD's, by its hexadecimal number: `0x942` is `gfx942`.
    Amd(u32),
}

impl Architecture {
    /// The one that LLVM calls by this name, such as `sm_90` or `gfx942`.
    pub fn named(name: &str) -> Option<Self> {
        let nvidia = || name.strip_prefix("sm_")?.parse().ok().map(Self::Nvidia);
        nvidia().or_else(|| u32::from_str_radix(name.strip_prefix("gfx")?, 16).ok().map(Self::Amd))
    }

    /// Whether `tl.dot` may run on the matrix unit.
    pub fn has_matrix_instructions(self) -> bool {
        !matches!(self, Self::Nvidia(..80))
    }

    /// Whether four warps can multiply together, straight from shared memory.
    pub fn has_warp_groups(self) -> bool {
        matches!(self, Self::Nvidia(90..120))
    }

    /// Whether a unit of its own copies tiles by [descriptors](crate::Descriptor).
    pub fn has_descriptors(self) -> bool {
        matches!(self, Self::Nvidia(90..))
    }

    /// Whether a loop can fetch the tiles of later trips ahead.
    pub fn has_asynchronous_copies(self) -> bool {
        !matches!(self, Self::Nvidia(..80))
    }

    /// The threads of a warp.
    pub fn warp_lanes(self) -> u32 {
        if matches!(self, Self::Amd(..0x1000)) { 64 } else { 32 }
    }

    /// Whether there are instructions for the 8-bit floats. `gfx942` has them only for formats with another bias.
    pub fn has_f8(self) -> bool {
        matches!(self, Self::Nvidia(89..) | Self::Amd(0x950))
    }

    /// The type in which `tl.dot` is given a product's operands, and whether it may take its quick form for that type:
    /// tf32, or the instruction for 8-bit floats, which keeps fewer than 32 bits of its own sum.
    pub fn dot(self, product: &MatrixProduct, numerics: Numerics) -> Option<(DType, Precision)> {
        let may_round = product.precision == Precision::Default && numerics != Numerics::Strict;
        let has_tf32 = matches!(self, Self::Nvidia(80..) | Self::Amd(0x942));
        // Its 11 bits would round an integer that is wider than a byte.
        let suits_tf32 = product.operands.iter().all(|dtype| dtype.bits() <= if dtype.is_float() { 32 } else { 8 });
        Some(match product.dtype? {
            DType::F8 | DType::F8E5M2 if !may_round || !self.has_f8() => (DType::F16, Precision::Default),
            DType::F4 => (DType::F16, Precision::Default),
            // Without the matrix unit, Triton's compiler fails on a product of integers.
            DType::I8 if !self.has_matrix_instructions() => (DType::F16, Precision::Default),
            DType::F32 if !may_round || !has_tf32 || !suits_tf32 => (DType::F32, Precision::Highest),
            dtype => (dtype, Precision::Default),
        })
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("a GPU whose file gives no `architecture`"),
            Self::Nvidia(number) => write!(f, "sm_{number}"),
            Self::Amd(number) => write!(f, "gfx{number:x}"),
        }
    }
}
