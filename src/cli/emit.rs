//! `--emit`, an option of `fusewright compile`.

use std::path::PathBuf;

use clap::Args;

use super::options::variant;
use super::output::{OutputFile, Outputs};
use super::product::Product;
use crate::{Backend, Compiled, Diagnostic, Options, Result};

/// Whether to write the optimised program.
#[derive(Args)]
pub struct Emit {
    /// Also writes the optimised program: StableHLO for XLA, a Python module of Triton kernels, or C and its header
    #[arg(long = "emit", value_name = "LANGUAGE", requires = "output", value_parser = variant::<Backend>())]
    language: Option<Backend>,
    /// Where --emit writes it. A C file's header goes beside it
    #[arg(short, long, value_name = "OUT", requires = "language")]
    output: Option<PathBuf>,
}

/// The files that `--emit` will write.
pub struct Claimed {
    language: Backend,
    program: OutputFile,
    header: Option<OutputFile>,
}

impl Emit {
    /// The options, with the back end that `--emit` implies. StableHLO can print a schedule for any back end.
    pub fn added_to(&self, options: Options) -> Result<Options> {
        match (self.language, options.backend) {
            (Some(language), None) => Ok(options.for_backend(language)),
            (Some(language), Some(backend)) if language != backend && language != Backend::StableHlo => {
                Err(Diagnostic::new(format!(
                    "`--emit {language}` implies `--backend {language}`; drop `--backend {backend}`"
                ))
                .into())
            }
            _ => Ok(options),
        }
    }

    pub fn claim(&self, outputs: &mut Outputs) -> Result<Option<Claimed>> {
        let Some((language, path)) = self.language.zip(self.output.as_deref()) else { return Ok(None) };
        let program = outputs.claim(path, Product::Module)?;
        let header =
            (language == Backend::C).then(|| outputs.claim(&path.with_extension("h"), Product::Module)).transpose()?;
        Ok(Some(Claimed { language, program, header }))
    }
}

impl Claimed {
    /// Fills the files, and gives the emitter's warnings.
    pub fn fill(self, compiled: &Compiled, outputs: &mut Outputs) -> Result<Vec<String>> {
        let emitted = compiled.emit(self.language)?;
        outputs.fill(self.program, emitted.text);
        if let Some((file, text)) = self.header.zip(emitted.header) {
            outputs.fill(file, text);
        }
        Ok(emitted.warnings)
    }
}
