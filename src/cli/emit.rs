//! `--emit`, an option of `fusewright compile`.

use std::path::PathBuf;

use clap::Args;

use super::options::variant;
use super::output::{OutputFile, Outputs};
use crate::{Backend, Options, Result};

/// Whether to write the optimised program.
#[derive(Args)]
pub struct Emit {
    /// Also writes the optimised program: StableHLO for XLA, or a Python module of Triton kernels
    #[arg(long = "emit", value_name = "LANGUAGE", requires = "output", value_parser = variant::<Backend>())]
    backend: Option<Backend>,
    /// Where --emit writes it
    #[arg(short, long, value_name = "OUT", requires = "backend")]
    output: Option<PathBuf>,
}

impl Emit {
    pub fn added_to(&self, options: Options) -> Options {
        self.backend.into_iter().fold(options, Options::for_backend)
    }

    pub fn claim(&self, outputs: &mut Outputs) -> Result<Option<(Backend, OutputFile)>> {
        let file = self.output.as_deref().map(|path| outputs.claim(path)).transpose()?;
        Ok(self.backend.zip(file))
    }
}
