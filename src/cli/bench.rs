//! `fusewright bench`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use itertools::Itertools;

use super::compilation::{Compilation, OneChip};
use super::options::{Format, Source, TensorFiles};
use super::output::{self, Outputs};
use super::product::{Product, TUNED};
use super::{Result, help, progress, text};
use crate::gpu::{Session, Winner};
use crate::study::measurements;
use crate::tensors::{Arguments, Bound};
use crate::{Backend, Chip, Compiled, Diagnostic, Fault, Observer, Pin, Registry};

/// Times a program on this CPU or GPU, whole and by kernel, beside its estimate
#[derive(Args)]
#[command(after_help = help::examples(&["bench examples/mlp.fw -t host --dim batch=4 --dim hidden=64 --time 200ms"]))]
#[command(mut_arg("target", |target| target.default_value("host").help("`host`, or the chip that describes this machine's CPU or GPU")))]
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
    /// About how long to go on running it. On a GPU, each thing that is timed gets so long
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = duration)]
    time: Duration,
    /// Also writes the table that `--csv` prints, for `calibrate`
    #[arg(short, long, value_name = "OUT.csv")]
    output: Option<PathBuf>,
    /// On a GPU, first times other configurations of each kernel, and writes the winners for `--pins`
    #[arg(long, value_name = "OUT")]
    tune: Option<PathBuf>,
    /// How many configurations of each kernel to time, beside the model's own
    #[arg(long, value_name = "N", default_value_t = 5, requires = "tune")]
    candidates: usize,
    /// On a GPU, leaves out eager PyTorch, Inductor and XLA
    #[arg(long)]
    no_peers: bool,
    /// Lists every class of kernels
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    all: bool,
    #[command(flatten)]
    format: Format,
}

/// A benchmark in each of its forms.
struct Measured {
    json: String,
    screen: String,
    /// If it is asked for.
    table: Option<String>,
    pins: Option<String>,
    warnings: Vec<String>,
}

impl Bench {
    pub fn execute(self, registry: &Registry, outputs: &mut Outputs) -> Result<String> {
        let mut claim =
            |path: &Option<PathBuf>, product| path.as_ref().map(|it| outputs.claim(it, product)).transpose();
        let (table_file, pins_file) = (claim(&self.output, Product::Measurements)?, claim(&self.tune, Product::Pins)?);
        let Measured { json, screen, table, pins, warnings } =
            progress::shown(self.format.json, |observer| self.bench(registry, observer))?;
        for (file, content) in [table_file.zip(table.clone()), pins_file.zip(pins)].into_iter().flatten() {
            outputs.fill(file, content);
        }
        Ok(match table.filter(|_| self.format.csv) {
            Some(table) => {
                output::warn(&warnings);
                table
            }
            None if self.format.json => json,
            None => screen,
        })
    }

    fn has_table(&self) -> bool {
        self.format.csv || self.output.is_some()
    }

    fn bench(&self, registry: &Registry, observer: &Observer) -> Result<Measured> {
        let (chip, mut options) = (self.compilation.on.chip(registry)?, self.compilation.options(registry, observer)?);
        let (model, arguments) = (self.source.load()?, self.tensors.arguments(Some(self.random))?);
        if chip.family().name() == "gpu" && crate::Target::codegen(&chip) != fusewright_kernel::Codegen::C {
            options.backend.get_or_insert(Backend::Triton);
        }
        let compiled = model.compile(&chip, &options)?;
        if self.has_table() {
            // What no table can say is refused before the work.
            measurements::table_of(&compiled, 0.0, "", &[])?;
        }
        match options.backend {
            Some(Backend::Triton) => self.on_gpu(compiled, &chip, arguments),
            _ if !compiled.is_native() => Err(model.error(Fault::NotNative { what: "be timed without a GPU" })),
            _ if self.tune.is_some() => Err(Diagnostic::new("`--tune` is for a GPU; name yours with `-t`").into()),
            _ => self.on_cpu(&compiled, arguments),
        }
    }

    fn on_cpu(&self, compiled: &Compiled, arguments: Arguments) -> Result<Measured> {
        compiled.options.observer.begin("reading tensors");
        let Bound { tensors, warnings, .. } = arguments.bind_for(compiled, |_| true)?;
        let (executable, inputs) = compiled.bind_among(tensors)?;
        let mut benchmark = executable.bench(&inputs, self.time)?;
        benchmark.warnings.extend(warnings);
        Ok(Measured {
            json: text::json(&benchmark),
            screen: benchmark.screen(&compiled.model.name(), self.all),
            table: self.has_table().then(|| benchmark.to_csv(compiled)).transpose()?,
            pins: None,
            warnings: benchmark.warnings,
        })
    }

    fn on_gpu(&self, mut compiled: Compiled, chip: &Chip, arguments: Arguments) -> Result<Measured> {
        // What cannot be emitted is refused before Python starts.
        compiled.emit(Backend::Triton)?;
        compiled.options.observer.begin("starting Python");
        let (model, mut session) = (compiled.model.clone(), Session::open(&compiled.model)?);
        let mismatch = session.gpu.as_ref().and_then(|gpu| gpu.mismatch(chip));
        if session.gpu.is_none() && (self.has_table() || self.tune.is_some()) {
            let reason = "Triton's interpreter checks values, and has no time to record or tune by".to_owned();
            return Err(model.error(Fault::NoGpu { reason }));
        }
        if let Some(mismatch) = mismatch.clone().filter(|_| self.has_table()) {
            return Err(model.error(Fault::OtherGpu { mismatch }));
        }
        compiled.options.observer.begin("reading tensors");
        let Bound { tensors, warnings, .. } = arguments.read(&model, |_| true)?;
        session.load(&compiled, tensors)?;
        let tuned = self.tune.as_ref().map(|_| session.tune(&compiled, self.candidates, self.time)).transpose()?;
        let pins =
            tuned.as_ref().zip(session.gpu.as_ref()).map(|(it, gpu)| pins_file(&compiled.options.pins, it, &gpu.name));
        if let Some(winners) = tuned.as_ref().filter(|winners| !winners.is_empty()) {
            compiled = compiled.pinned(winners.iter().flat_map(|winner| winner.pins.clone()))?;
        }
        let mut benchmark = session.bench(&compiled, if self.no_peers { &[] } else { &Session::PEERS }, self.time)?;
        benchmark.tuned = tuned;
        benchmark.warnings.extend(warnings.into_iter().chain(mismatch));
        let peers = benchmark.peers.iter().filter_map(|peer| Some((peer.name, peer.time.measured_s?))).collect_vec();
        let table = benchmark.time.measured_s.filter(|_| self.has_table());
        Ok(Measured {
            json: text::json(&benchmark),
            screen: benchmark.screen(&model.name(), self.all),
            table: table
                .map(|seconds| measurements::table_of(&compiled, seconds, "bench/triton", &peers))
                .transpose()?,
            pins,
            warnings: benchmark.warnings,
        })
    }
}

/// The pins that were given, and then the winners', which replace them.
fn pins_file(given: &[Pin], winners: &[Winner], gpu: &str) -> String {
    let lines = |pins: &[Pin]| pins.iter().map(|pin| format!("{pin}\n")).join("");
    let section = |winner: &Winner| {
        let [after, before] = [winner.measured_s, winner.untuned_s].map(|seconds| text::si(seconds, "s"));
        format!("\n# {after} in each run, and {before} as the model chose\n{}", lines(&winner.pins))
    };
    format!("{TUNED}# Timed on {}.\n{}{}", text::clean(gpu), lines(given), winners.iter().map(section).join(""))
}

fn duration(text: &str) -> Result<Duration, String> {
    Duration::try_from_secs_f64(super::scenario::quantity(text, "s")?).map_err(|cause| cause.to_string())
}
