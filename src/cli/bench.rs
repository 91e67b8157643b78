//! `fusewright bench`

use std::time::Duration;

use clap::Args;

use super::compilation::{Compilation, OneChip};
use super::options::{Format, Source, TensorFiles};
use super::{Result, help, output, progress, text};
use crate::tensors::Bound;
use crate::{Fault, Observer, Registry};

/// Times a program as native code, whole and by kernel, beside its estimate
#[derive(Args)]
#[command(after_help = help::examples(&["bench examples/mlp.fw -t host --dim batch=4 --dim hidden=64 --time 200ms"]))]
#[command(mut_arg("target", |target| target.default_value("host").help("`host`, or a chip's file that describes this machine")))]
// `--dtype` is accepted only to say why it does not apply.
#[command(mut_arg("retypes", |dtype| dtype.hide(true)))]
pub struct Bench {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    compilation: Compilation<OneChip>,
    #[command(flatten)]
    tensors: TensorFiles,
    /// Seeds the random values of whatever neither the model nor a file gives
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    random: u64,
    /// About how long to go on running it
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = duration)]
    time: Duration,
    /// Lists every class of kernels
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    all: bool,
    #[command(flatten)]
    format: Format,
}

impl Bench {
    pub fn execute(self, registry: &Registry) -> Result<String> {
        let (text, warnings) = progress::shown(self.format.json, |observer| self.bench(registry, observer))?;
        output::warn(&warnings);
        Ok(text)
    }

    /// What to print, and the warnings that it does not hold.
    fn bench(&self, registry: &Registry, observer: &Observer) -> Result<(String, Vec<String>)> {
        let (chip, options) = (self.compilation.on.chip(registry)?, self.compilation.options(registry, observer)?);
        let (model, arguments) = (self.source.load()?, self.tensors.arguments(Some(self.random))?);
        let compiled = model.compile(&chip, &options)?;
        if !compiled.is_native() {
            return Err(model.error(Fault::NotNative { what: "be timed" }));
        }
        observer.begin("reading tensors");
        let Bound { tensors, warnings, .. } = arguments.bind_for(&compiled, |_| true)?;
        let (executable, inputs) = compiled.bind_among(tensors)?;
        let mut benchmark = executable.bench(&inputs, self.time)?;
        benchmark.warnings.extend(warnings);
        Ok(match self.format {
            Format { json: true, .. } => (text::json(&benchmark), Vec::new()),
            Format { csv: true, .. } => (benchmark.to_csv(&compiled)?, benchmark.warnings),
            _ => (benchmark.screen(&model.name(), self.all), Vec::new()),
        })
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    Duration::try_from_secs_f64(super::scenario::quantity(text, "s")?).map_err(|cause| cause.to_string())
}
