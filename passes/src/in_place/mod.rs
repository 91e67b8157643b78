//! Lets an `Update` or a `Scatter` overwrite its table whenever every other reader of the table can run before it.
//!
//! The graph has no edge for these anti-dependences, so three passes share the work:
//!
//! 1. The canonicaliser copies a table if one of its [`Readers`] needs the update's result.
//! 2. Fusion makes no kernel that would have to run both before an update and after it.
//! 3. [`order_steps`] then delays each update until the readers have run, and copies the table if no order allows that.
//!
//! The last alone makes a program correct, whatever kernels were chosen. The others keep its copies rare.

mod order;
mod readers;

pub(crate) use self::order::{order_steps, order_without_copies};
pub(crate) use self::readers::{Readers, buffers};
