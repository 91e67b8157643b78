//! Holds the count to the executor, and the executor to the interpreter.

mod harness;
mod random;
