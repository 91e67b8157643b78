//! Quantised tensors.

use fusewright_graph::Id;
use rustc_hash::FxHashMap;

/// What each dequantised tensor was made from.
pub type Dequantised = FxHashMap<Id, Id>;
