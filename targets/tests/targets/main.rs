//! Tests of the chip files and the three models, through the crate's public face.

mod dataflow;
mod files;
mod harness;
mod links;
mod mechanisms;
mod nests;
mod properties;
mod schedules;
mod systolic;
