//! Holds the count to the executor, and the executor to the interpreter.

mod chosen;
mod counts;
mod harness;
mod masks;
mod random;
