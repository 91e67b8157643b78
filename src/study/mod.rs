//! Studies of many results: across chips, across settings, across versions, and against measurements.

pub mod accuracy;
pub mod compare;
pub mod diff;
pub(crate) mod measurements;
pub mod sweep;
