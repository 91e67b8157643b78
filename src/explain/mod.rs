//! Why a kernel is as it is, and what would speed a program up, as plain data. Serialised, it is the JSON of
//! `fusewright explain`.
//!
//! ```
//! use fusewright::{LoadOptions, Model, Options, load_chip};
//!
//! let text = "fn main(x: f32[64, 64]) { return exp(barrier(x + x)); }";
//! let (model, chip) = (Model::parse("two.fw", text, &LoadOptions::default())?, load_chip("h100", &[])?);
//! let explained = model.compile(&chip, &Options::default())?.explain("exp_1", 1)?;
//! assert_eq!(explained.kernels[0].neighbours[0].verdict, "illegal");
//! # Ok::<(), fusewright::Error>(())
//! ```

mod kernel;
mod program;
mod subject;

use indexmap::IndexMap;
use itertools::Itertools;

pub use self::kernel::{Buffer, ExplainedKernel, ExplainedKernels, Neighbour, Op, Price, RunnerUp, RunnersUp};
pub use self::program::{Doubling, ExplainedProgram, NOISE, Share};
use crate::report::Kernel;

/// The positions of some kernels, grouped by class, with each class's time in one run. The dearest comes first.
fn by_class(kernels: &[Kernel], positions: impl IntoIterator<Item = usize>) -> Vec<(Vec<usize>, f64)> {
    let mut classes = IndexMap::<_, (Vec<usize>, f64)>::new();
    for position in positions {
        let kernel = &kernels[position];
        let (members, time) = classes.entry(kernel.class).or_default();
        members.push(position);
        *time += kernel.count as f64 * (kernel.latency_s - kernel.overlap_s);
    }
    classes.into_values().sorted_by(|a, b| b.1.total_cmp(&a.1)).collect()
}
