//! What native code is called with, and how long it takes. `docs/native.md` describes how it is built and run.

mod bench;

pub use fusewright_runtime::{Element, Input, Port, Recycled, Signature, Slice, SliceMut};

pub use self::bench::{Benchmark, KernelTime};
