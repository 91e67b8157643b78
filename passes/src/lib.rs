//! Fusewright's optimiser: canonicalisation, fusion and layout, extraction, memory planning.

mod canonicalise;

pub use canonicalise::{Hoisted, TooLarge, canonicalise, hoist, try_canonicalise};
