//! Runs the C that Fusewright emits: compiles it, caches the library, loads it and calls it.
//!
//! This is the only crate with `unsafe` code. Nothing reaches the C unchecked: each buffer has its parameter's element
//! type, length and alignment, and the borrows of [`Slice`] and [`SliceMut`] keep what is written apart from what is read.

mod cache;
mod compiler;
mod error;
mod library;
mod memory;
mod model;
mod recycled;
mod signature;
mod slices;
mod system;

pub use error::NativeError;
pub use memory::{ExitWhenExhausted, check_memory};
pub use model::{Code, Loaded};
pub use recycled::Recycled;
pub use signature::{Port, Signature};
pub use slices::{Element, Input, Slice, SliceMut};
pub use system::threads;

type Result<T, E = NativeError> = std::result::Result<T, E>;
