//! A tensor compiler that estimates latency and energy on GPUs, TPUs and NPUs.
//!
//! Load a [`Model`], choose a [chip](load_chip), and compile. The result gives a [`Report`], and can be run.
//!
//! ```
//! use fusewright::{LoadOptions, Model, Options, load_chip};
//!
//! let text = "dim n = 64; fn main(x: f16[n, n]) { weight w: f16[n, n]; return relu(x @ w); }";
//! let model = Model::parse("layer.fw", text, &LoadOptions::default().with_dim("n", 1024))?;
//! let report = model.compile(&load_chip("h100", &[])?, &Options::default())?.report();
//! assert_eq!((report.macs, report.kernel_count), (1 << 30, 1));
//! # Ok::<(), fusewright::Error>(())
//! ```
//!
//! This crate does all the project's I/O. Bad input gives an [`Error`], never a panic.

pub mod accuracy;
#[cfg(feature = "cli")]
pub mod cli;
pub mod compare;
mod compiled;
pub mod diff;
mod error;
pub mod explain;
mod file;
mod measurements;
mod model;
mod page;
mod recipe;
mod registry;
pub mod report;
mod rules;
#[cfg(feature = "screen")]
mod screen;
pub mod service;
pub mod statistics;
pub mod sweep;
pub mod target;
pub mod tensors;
mod text;
mod trust;

pub use compiled::{Compiled, Executable, schedule};
pub use error::{Error, Fault};
pub use fusewright_emit::Emitted;
pub use fusewright_graph as graph;
pub use fusewright_graph::{Observer, Progress};
pub use fusewright_kernel::{Counted, Numerics, Target};
pub use fusewright_lang::Diagnostic;
pub use fusewright_lang::Options as LoadOptions;
pub use fusewright_passes::{AlgebraicRule, Refusal, RuleError, SideError};
pub use fusewright_passes::{
    Backend, Fusion, LayoutMode, ListedRule, Objective, Options, Pass, Pin, Proposal, Retype, Retyped, Rules,
};
pub use fusewright_targets::Chip;
pub use model::{Argument, Builder, Model, Value};
pub use registry::{Registry, load_chip};
pub use report::Report;
pub use rules::{load_rules, parse_rules};
pub use service::Scenario;
pub use statistics::Statistics;

type Result<T, E = Error> = std::result::Result<T, E>;

/// The manual's example runs as a test.
#[cfg(doctest)]
#[doc = include_str!("../docs/api.md")]
struct Manual;
