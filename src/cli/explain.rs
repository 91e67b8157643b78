//! `fusewright explain`

use clap::Args;

use super::compilation::{Compilation, OneChip};
use super::options::Source;
use super::{Result, help, progress, text};
use crate::render::screen::explanation;
use crate::{Observer, Registry};

/// The classes of kernel that are explained for one line, unless all are asked for.
const DEAREST: usize = 3;

/// Says why a kernel is as it is, or with none named, what limits the program and what a better chip would gain
#[derive(Args)]
#[command(after_help = help::examples(&[
    "explain examples/attention.fw -t tpu-v5e",
    "explain examples/mlp.fw dot_0",
    "explain examples/mlp.fw mlp.fw:11",
]))]
pub struct Explain {
    #[command(flatten)]
    source: Source,
    /// A kernel that `compile --all` names, a source line (FILE:LINE or LINE), or an ONNX node's name
    #[arg(value_name = "KERNEL|LINE")]
    subject: Option<String>,
    #[command(flatten)]
    compilation: Compilation<OneChip>,
    /// Explains every kernel of a line, and cuts no list short
    #[arg(long)]
    all: bool,
    /// Prints the explanation as JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub fn execute(self, registry: &Registry) -> Result<String> {
        progress::shown(self.json, |observer| self.explain(registry, observer))
    }

    fn explain(self, registry: &Registry, observer: &Observer) -> Result<String> {
        let options = self.compilation.options(registry, observer)?;
        let (chip, model) = (self.compilation.on.chip(registry)?, self.source.load()?);
        let name = model.name();
        let Some(subject) = &self.subject else {
            let program = model.explain(&chip, &options)?;
            return Ok(if self.json { text::json(&program) } else { explanation::program(&name, &program, self.all) });
        };
        let kernels = model.compile(&chip, &options)?.explain(subject, if self.all { usize::MAX } else { DEAREST })?;
        Ok(if self.json { text::json(&kernels) } else { explanation::kernels(&name, &kernels, self.all) })
    }
}
