//! Fusewright's front ends: text formats to and from the IR.
//!
//! Bad input gives a [`Diagnostic`], never a panic. This crate does no I/O.

mod diagnostic;

pub use diagnostic::{Diagnostic, Label, SourceFile, nearest};
