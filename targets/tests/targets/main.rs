//! Tests of the chip files and the four models, through the crate's public face.

mod cpu;
mod dataflow;
mod files;
mod harness;
mod links;
mod mechanisms;
mod nests;
mod properties;
mod schedules;
mod systolic;
