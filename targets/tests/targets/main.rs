//! Tests of the chip files and the three models, through the crate's public face.

mod harness;
mod schedules;
