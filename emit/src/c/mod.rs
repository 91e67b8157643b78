//! A schedule as C.

#![allow(dead_code)]

mod library;
#[cfg(test)]
mod testing;
