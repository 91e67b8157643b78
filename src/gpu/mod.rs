//! Checks, times and tunes emitted Triton on this machine's GPU, for `fusewright bench`.
//!
//! Invariant: every time comes from a GPU. In Triton's interpreter only the values are checked.

mod timer;
mod tuning;
mod values;

use std::collections::HashMap;
use std::time::Duration;

use fusewright_graph::{DType, Tensor};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::timer::Timer;
pub use self::tuning::Winner;
use self::values::Tolerance;
use crate::native::KernelTime;
use crate::{Backend, Chip, Compiled, Error, Fault, Numerics, Result};

/// What was measured, beside the estimates. Serialised, it is the JSON of `fusewright bench` for a GPU.
#[derive(Debug, Serialize)]
pub struct Benchmark {
    pub target: String,
    /// The GPU's own name. Triton's interpreter has none.
    pub gpu: Option<String>,
    /// The greatest relative error of a result, if the written program could be run.
    pub error: Option<f64>,
    #[serde(flatten)]
    pub time: Time,
    pub latency_s: f64,
    pub kernel_runs: usize,
    pub peers: Vec<Peer>,
    /// With tuning, the kernels whose pins won.
    pub tuned: Option<Vec<Winner>>,
    pub warnings: Vec<String>,
    pub kernels: Vec<KernelTime>,
}

/// The time of one run, as the least and the median of some batches.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Time {
    pub measured_s: Option<f64>,
    pub median_s: Option<f64>,
    pub runs: usize,
    /// Whether the runs were replays of a CUDA graph, which leaves out the host's time.
    pub captured: bool,
}

/// Another stack's time for the same program.
#[derive(Debug, Serialize)]
pub struct Peer {
    pub name: &'static str,
    #[serde(flatten)]
    pub time: Time,
}

/// The GPU at hand.
#[derive(Debug, Deserialize)]
pub struct Gpu {
    pub name: String,
    cores: u64,
}

/// One program's arguments and expected results, on the GPU.
pub struct Session {
    /// None in Triton's interpreter.
    pub gpu: Option<Gpu>,
    timer: Timer,
    tolerance: Tolerance,
    /// The path of the written program in PyTorch, if its results are known.
    reference: Option<String>,
}

impl Gpu {
    /// Why its times are not those of a chip, if they are not. A chip that is not built in is taken at its word.
    pub fn mismatch(&self, chip: &Chip) -> Option<String> {
        let builtin = Chip::builtin(chip.name()).ok()?;
        let has_cores = builtin.figures().iter().any(|it| it.key == "cores" && it.value as u64 == self.cores);
        let is_same = has_cores && Chip::standard_name(&self.name) == builtin.name();
        (!is_same).then(|| format!("`{}` does not describe this {} with {} SMs", chip.name(), self.name, self.cores))
    }
}

impl Session {
    pub const PEERS: [&str; 3] = ["eager", "inductor", "xla"];

    /// Starts Python, and finds the GPU.
    pub fn open(model: &crate::Model) -> Result<Self> {
        let lacking = |reason| model.error(Fault::NoGpu { reason });
        let mut timer = Timer::start().map_err(lacking)?;
        let gpu = timer.ask("open", &json!({})).map_err(lacking)?;
        Ok(Self { gpu, timer, tolerance: Tolerance::of(model.graph()), reference: None })
    }

    /// Moves the arguments to the GPU, and computes there what the written program gives on them.
    pub fn load(&mut self, compiled: &Compiled, arguments: Vec<Tensor>) -> Result<()> {
        for argument in arguments {
            self.timer.send(widened(argument).as_bytes()).map_err(|reason| Self::failure(compiled, reason))?;
        }
        compiled.options.observer.begin("running the written program");
        let reference = fusewright_emit::pytorch(compiled.model.graph()).map_err(|cause| cause.to_string());
        let path = reference.and_then(|it| self.timer.save(&it.text));
        match path.and_then(|path| self.timer.ask("expect", &json!({ "path": path })).map(|()| path)) {
            Ok(path) => self.reference = Some(path),
            Err(reason) => {
                let warning =
                    "the values are not checked and no peer is timed, since PyTorch cannot run the written program";
                self.timer.warnings.insert(format!("{warning}: {reason}"));
            }
        }
        Ok(())
    }

    /// Checks the values, and times the whole, the kernels and these peers for about `time` each.
    pub fn bench(&mut self, compiled: &Compiled, peers: &[&'static str], time: Duration) -> Result<Benchmark> {
        let (report, observer) = (compiled.report(), &compiled.options.observer);
        observer.begin("checking values");
        let (module, errors) = self.checked(compiled).map_err(|reason| Self::failure(compiled, reason))?;
        self.timer.warnings.extend(self.tolerance.doubts(&errors));
        let (mut whole, mut kernel_runs, mut times, mut others) = Default::default();
        if self.gpu.is_some() {
            observer.begin("timing");
            let asked = self.timer.ask("time", &json!({ "path": module, "seconds": time.as_secs_f64() }));
            whole = asked.map_err(|reason| Self::failure(compiled, reason))?;
            let profile = self.profile(compiled, &module, time);
            (kernel_runs, times) = self.or_warn(profile, "no kernel is timed").unwrap_or_default();
            observer.begin("timing peers");
            others = peers.iter().filter_map(|name| self.peer(compiled, name, time)).collect();
        }
        let emitted = compiled.emit(Backend::Triton)?.warnings;
        Ok(Benchmark {
            gpu: self.gpu.as_ref().map(|gpu| gpu.name.clone()),
            error: self.reference.as_ref().and(self.tolerance.judge(&errors).ok()),
            time: whole,
            latency_s: report.latency_s,
            kernel_runs,
            peers: others,
            tuned: None,
            kernels: report.kernels.iter().map(|it| KernelTime::new(it, times.get(&it.name).copied())).collect(),
            warnings: report.warnings.into_iter().chain(emitted).chain(self.timer.warnings.drain(..)).collect(),
            target: report.target,
        })
    }

    /// The path of the emitted module and the errors of its results, if those are right.
    fn checked(&mut self, compiled: &Compiled) -> Result<(String, Vec<Option<f64>>), String> {
        let path = self.timer.save(&compiled.emit(Backend::Triton).map_err(|error| error.cause())?.text)?;
        let errors: Vec<_> = self.timer.ask("check", &json!({ "path": path }))?;
        self.tolerance.judge(&errors).map_err(|what| format!("it departs from the written program: {what}"))?;
        Ok((path, errors))
    }

    /// The runs, and by kernel the time of all its launches in one.
    fn profile(
        &mut self,
        compiled: &Compiled,
        module: &str,
        time: Duration,
    ) -> Result<(usize, HashMap<String, f64>), String> {
        let names = tuning::launches(&compiled.module().run).concat();
        self.timer.ask("profile", &json!({ "path": module, "names": names, "seconds": time.as_secs_f64() }))
    }

    /// A peer that is missing, fails or is wrong leaves a warning and no time.
    fn peer(&mut self, compiled: &Compiled, name: &'static str, time: Duration) -> Option<Peer> {
        let (path, graph) = (self.reference.clone()?, compiled.model.graph());
        let states = (0..graph.parameters().len()).filter_map(|at| Some([at, graph.replacement(at)?])).collect_vec();
        let mut timed = || {
            let stablehlo = (name == "xla").then(|| compiled.emit(Backend::StableHlo).map_err(|error| error.cause()));
            let request = json!({
                "name": name,
                "path": path,
                "seconds": time.as_secs_f64(),
                "strict": compiled.options.numerics == Numerics::Strict,
                "stablehlo": stablehlo.map(|it| self.timer.save(&it?.text)).transpose()?,
                "states": states,
            });
            let (time, errors): (Time, Vec<_>) = self.timer.ask("peer", &request)?;
            self.tolerance.judge(&errors).map(|_| Peer { name, time })
        };
        let outcome = timed();
        self.or_warn(outcome, &format!("`{name}` is not timed"))
    }

    fn or_warn<T>(&mut self, outcome: Result<T, String>, consequence: &str) -> Option<T> {
        let brief = |reason: String| fusewright_lang::printable(&reason, 400);
        outcome.map_err(|reason| self.timer.warnings.insert(format!("{consequence}: {}", brief(reason)))).ok()
    }

    fn failure(compiled: &Compiled, reason: String) -> Error {
        compiled.model.error(Fault::OnGpu { reason })
    }
}

/// An emitted module takes a 4-bit type in the least type of PyTorch that holds it.
fn widened(argument: Tensor) -> Tensor {
    match argument.ty().dtype {
        dtype if dtype.bits() >= 8 || dtype == DType::Bool => argument,
        dtype if dtype.is_float() => argument.convert(DType::F16),
        dtype => argument.convert(if dtype.is_signed() { DType::I8 } else { DType::U8 }),
    }
}
