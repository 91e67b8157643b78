//! `fusewright._core`, the extension under the Python package. `fusewright/_core.pyi` states its types.
//!
//! It only converts values and releases the GIL. What a Python user sees is written in Python.

#![cfg(feature = "extension")]

mod builder;
mod compiled;
mod error;
mod model;
mod options;
mod released;
mod tables;
mod tensors;

use pyo3::prelude::*;

#[pymodule(name = "_core")]
mod extension {
    #[pymodule_export]
    use super::builder::{Builder, DType, Value};

    #[pymodule_export]
    use super::{compiled::Compiled, compiled::Executable, model::Model, options::targets, tables::Space};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// As the command line prints it.
fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("plain data serialises")
}
