//! `fusewright opt`

use crate::{Numerics, Registry};
use clap::{Args, ValueEnum};

use super::options::{Source, variant};
use super::{Result, output};

/// Runs passes over a program, and prints its IR
#[derive(Args)]
pub struct Opt {
    #[command(flatten)]
    source: Source,
    /// The passes to run, in order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<Pass>,
    /// Whether the passes may move roundings
    #[arg(long, value_name = "MODE", default_value_t, value_parser = variant::<Numerics>())]
    numerics: Numerics,
}

#[derive(Clone, Copy, ValueEnum)]
enum Pass {
    /// Folds constants, shares subexpressions and removes what does nothing
    #[value(alias = "canonicalize")]
    Canonicalise,
    /// Canonicalises, then cancels transposes and converts, folds scales into weights and reorders products
    Algebra,
}

impl Opt {
    pub fn execute(self, _registry: &Registry) -> Result<String> {
        let model = self.passes.iter().try_fold(self.source.load()?, |model, pass| match pass {
            Pass::Canonicalise => model.canonicalise(),
            Pass::Algebra => model.simplify(self.numerics),
        })?;
        output::warn(model.warnings());
        Ok(model.to_ir())
    }
}
