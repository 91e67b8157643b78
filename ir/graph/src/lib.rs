//! Fusewright's tensor IR and its reference interpreter.
//!
//! A program is a [`Graph`] of a few primitives ([`Op`]) over statically shaped tensors. Softmax, norms and
//! activations are not primitives: front ends spell them out, so no pass knows them by name.
//! This crate does no I/O.

mod arithmetic;
mod collective;
mod dtype;
mod float;
mod graph;
mod infer;
mod interpret;
pub mod limits;
mod macs;
mod op;
mod progress;
mod scalar;
mod scalar_op;
mod tensor;
#[cfg(feature = "testing")]
pub mod testing;
mod types;

pub use collective::{Collective, Groups, Pattern};
pub use dtype::DType;
pub use graph::{Graph, Id, Node, Output, Parameter, Role, Source};
pub use infer::{TypeError, infer};
pub use interpret::{Device, RunError, check_memory, check_memory_on, evaluate, interpret, interpret_observed};
pub use op::{Conv, Dot, Op, Opaque, Padding, Precision, Region, SliceRange, Window};
pub use progress::{Observer, Progress};
pub use scalar::Scalar;
pub use scalar_op::{BinaryOp, CompareOp, Reducer, ScalarOp, UnaryOp};
pub use tensor::Tensor;
pub use types::{Dims, TensorType};
