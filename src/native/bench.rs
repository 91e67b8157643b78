//! Times native code, whole and by kernel, beside its estimates.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fusewright_graph::{Role, Storage, Tensor};
use fusewright_runtime::{Input, Loaded, NativeError, SliceMut};
use itertools::Itertools;
use serde::Serialize;

use crate::report::Kernel;
use crate::study::measurements;
use crate::{Compiled, Executable, Result};

/// The shares of the time for warming up, for whole runs, and for runs that time each kernel.
const SHARES: [f64; 3] = [0.1, 0.55, 0.35];

/// The bounds on the runs of each of the two timed phases. Past the upper one, more would say nothing new.
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 1_000_000;

/// What [`Executable::bench`] measured, beside the estimates. Serialised, it is the JSON of `fusewright bench`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Benchmark {
    /// The chip that the program was scheduled and estimated for. It ran on this machine.
    pub target: String,
    /// The threads that shared each run.
    pub threads: usize,
    /// The runs before any was timed.
    pub warm_up_runs: usize,
    /// The whole runs that were timed.
    pub runs: usize,
    /// The further runs in which each kernel was timed.
    pub kernel_runs: usize,
    /// The least time of a whole run.
    pub measured_s: f64,
    /// The median time of a whole run.
    pub median_s: f64,
    /// The estimate of a whole run.
    pub latency_s: f64,
    /// What the estimate assumes, and where the run departed from it.
    pub warnings: Vec<String>,
    /// Every kernel of the report, in the order of launch.
    pub kernels: Vec<KernelTime>,
}

/// One kernel's time, for one launch. The fields that it shares with a [`Kernel`] of the report mean the same.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the report describes them")]
pub struct KernelTime {
    pub name: String,
    pub ops: String,
    pub kind: String,
    pub sources: Vec<String>,
    pub class: usize,
    pub count: u64,
    pub tile: String,
    pub bound: String,
    /// The least time of all its launches in one run, over `count`. A kernel that no run launched has none.
    pub measured_s: Option<f64>,
    /// The estimate.
    pub latency_s: f64,
}

impl Executable {
    /// Runs native code back to back on these inputs for about `time`, and at least seven times.
    ///
    /// A copy of the state is updated in place from run to run, as the estimate assumes.
    pub fn bench(&self, inputs: &[Tensor], time: Duration) -> Result<Benchmark> {
        let (loaded, compiled) = (self.native("be timed")?, self.compiled());
        compiled.check_types("inputs", |role| role != Role::Weight, inputs)?;
        compiled.options.observer.begin("timing");
        let Times { warm_up_runs, whole, kernel_runs, launches } =
            Times::of(loaded, inputs, time).map_err(|cause| compiled.model.error(cause))?;
        let report = compiled.report();
        let ran = loaded.code().launches().iter().zip(launches).filter(|&(_, seconds)| seconds.is_finite());
        let mut ran: HashMap<_, _> = ran.collect();
        let kernels = report.kernels.iter().map(|kernel| KernelTime::new(kernel, ran.remove(&kernel.name))).collect();
        let others = (!ran.is_empty()).then(|| {
            format!("the run took a branch that the estimate leaves out, with {}", ran.keys().sorted().join(", "))
        });
        Ok(Benchmark {
            target: report.target,
            threads: loaded.threads(),
            warm_up_runs,
            runs: whole.len(),
            kernel_runs,
            measured_s: whole[0],
            median_s: whole[whole.len() / 2],
            latency_s: report.latency_s,
            warnings: report.warnings.into_iter().chain(others).collect(),
            kernels,
        })
    }
}

impl Benchmark {
    /// The whole run as a table of [measurements](crate::accuracy::Measurement), given the program that was timed.
    pub fn to_csv(&self, compiled: &Compiled) -> Result<String> {
        measurements::table_of(
            compiled,
            self.measured_s,
            &format!("bench/{}", crate::render::text::count(self.threads as u64, "thread")),
            &[],
        )
    }
}

impl KernelTime {
    pub(crate) fn new(kernel: &Kernel, seconds: Option<f64>) -> Self {
        let Kernel { name, ops, kind, sources, class, count, tile, bound, latency_s, .. } = kernel.clone();
        let measured_s = seconds.map(|seconds| seconds / count.max(1) as f64);
        Self { name, ops, kind, sources, class, count, tile, bound, measured_s, latency_s }
    }
}

struct Times {
    warm_up_runs: usize,
    /// Each whole run's seconds, from the least.
    whole: Vec<f64>,
    kernel_runs: usize,
    /// Each launch's least seconds in a run, or infinity if it never ran.
    launches: Vec<f64>,
}

impl Times {
    fn of(loaded: &Loaded, tensors: &[Tensor], time: Duration) -> Result<Self, NativeError> {
        let (signature, no_room) = (loaded.code().signature(), |_| NativeError::OutOfMemory);
        let states =
            signature.inputs.iter().zip(tensors).map(|(port, it)| port.state.map(|_| Storage::copy_of(it.as_bytes())));
        let mut states: Vec<_> = states.map(Option::transpose).try_collect().map_err(no_room)?;
        let inputs = tensors.iter().zip(&mut states).map(|(tensor, state)| match state {
            Some(bytes) => Input::Update(SliceMut { dtype: tensor.ty().dtype, bytes }),
            None => Input::Read(tensor.into()),
        });
        let ports = signature.outputs.iter().filter(|port| port.state.is_none());
        let mut results: Vec<_> =
            ports.clone().map(|port| Storage::zeroed(port.ty.bytes())).try_collect().map_err(no_room)?;
        let outputs = ports.zip(&mut results).map(|(port, bytes)| SliceMut { dtype: port.ty.dtype, bytes });
        let (mut inputs, mut outputs) = (inputs.collect_vec(), outputs.collect_vec());

        let [warming, running, profiling] = SHARES.map(|share| time.mul_f64(share));
        let warm_up_runs = repeat(warming, 1, || loaded.run(&mut inputs, &mut outputs))?.len();
        let mut whole = repeat(running, FEWEST_RUNS, || loaded.run(&mut inputs, &mut outputs))?;
        whole.sort_by(f64::total_cmp);
        let mut launches = vec![f64::INFINITY; loaded.code().launches().len()];
        let profiled = repeat(profiling, FEWEST_RUNS, || {
            let pairs = launches.iter_mut().zip(loaded.profile(&mut inputs, &mut outputs)?);
            pairs.filter(|&(_, seconds)| seconds > 0.0).for_each(|(least, seconds)| *least = least.min(seconds));
            Ok(())
        })?;
        Ok(Self { warm_up_runs, whole, kernel_runs: profiled.len(), launches })
    }
}

/// The seconds of each run, for about `time`.
fn repeat(
    time: Duration,
    fewest: usize,
    mut run: impl FnMut() -> Result<(), NativeError>,
) -> Result<Vec<f64>, NativeError> {
    let (mut seconds, first) = (Vec::new(), Instant::now());
    while seconds.len() < fewest || (seconds.len() < MOST_RUNS && first.elapsed() < time) {
        let start = Instant::now();
        run()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    Ok(seconds)
}
