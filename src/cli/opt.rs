//! `fusewright opt`

use clap::{Args, ValueEnum};

use crate::options::Source;
use crate::{Result, output};

/// Runs passes over a program, and prints its IR
#[derive(Args)]
pub struct Opt {
    #[command(flatten)]
    source: Source,
    /// The passes to run, in order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<Pass>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Pass {
    /// Folds constants, shares subexpressions and removes what does nothing
    #[value(alias = "canonicalize")]
    Canonicalise,
}

impl Opt {
    pub fn execute(self) -> Result<String> {
        let model = self.passes.iter().try_fold(self.source.load()?, |model, pass| match pass {
            Pass::Canonicalise => model.canonicalise(),
        })?;
        output::warn(model.warnings());
        Ok(model.to_ir())
    }
}
