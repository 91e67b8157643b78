//! A compiled program: its kernels in order, what they cost, and the means to run them.

mod annotated;
mod ledger;
mod listing;
mod names;
mod run;
mod text;
mod trace;

use fusewright_graph::{Device, Graph, Observer, Tensor, check_memory, interpret};
use fusewright_kernel::units::{Joules, Seconds};
use fusewright_kernel::{Cost, Counted, Request, Target};

pub use self::annotated::Annotated;
pub use self::ledger::Ledger;
pub use self::listing::KernelRun;
use self::listing::Listing;
pub use self::names::LaunchNames;
pub use self::run::RunError;
pub use self::trace::{Trace, Traced};
use crate::program::Program;
use crate::{Options, Retype, Statistics, memory};

/// A program, scheduled for one chip. Its costs are estimates for one run; work at load is left out.
#[derive(Debug)]
pub struct Schedule {
    /// Computes the weights that `program` takes after the written program's parameters.
    load: Graph,
    pub(crate) program: Program,
    kernels: Vec<KernelRun>,
    warnings: Vec<String>,
    startup: Cost,
    unfused_kernels: Seconds,
    peak_memory_bytes: u64,
    is_retyped: bool,
    pub(crate) request: Request,
    pub(crate) statistics: Statistics,
    observer: Observer,
}

impl Schedule {
    pub(crate) fn new(
        load: Graph,
        program: Program,
        unfused_kernels: Seconds,
        target: &dyn Target,
        options: &Options,
        request: &Request,
    ) -> Self {
        let Listing { kernels, warnings, .. } = Listing::of(&program);
        let warnings = warnings.into_iter().chain(memory::padding_warning(&program));
        let warnings = options.retypes.iter().map(Retype::warning).chain(warnings).chain(target.caveats()).collect();
        let (startup, peak_memory_bytes) = (target.startup(), memory::peak_bytes(&program));
        Self {
            load,
            program,
            kernels,
            warnings,
            startup,
            unfused_kernels,
            peak_memory_bytes,
            is_retyped: !options.retypes.is_empty(),
            request: request.clone(),
            statistics: Statistics::default(),
            observer: options.observer.clone(),
        }
    }

    pub(crate) fn warning_of(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.splice(..0, warnings);
        self
    }

    /// Every kernel in order. One in a loop is listed once, with its trips in its count.
    pub fn kernels(&self) -> &[KernelRun] {
        &self.kernels
    }

    /// The work done once, at load. It takes the written program's parameters, and reads only the weights among them.
    pub fn load(&self) -> &Graph {
        &self.load
    }

    /// The steps of one run. It takes the written program's parameters, and then the results of [`Schedule::load`].
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The names that emitted code gives to launches.
    ///
    /// A launch has its name in [`Schedule::kernels`]. One that is not costed, as in a conditional's cheaper branch, has
    /// a name that none there has.
    pub fn launch_names(&self) -> LaunchNames<'_> {
        LaunchNames::of(&self.program, &self.kernels)
    }

    /// What it was searched for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The fixed cost of starting a run.
    pub fn startup(&self) -> Cost {
        self.startup
    }

    /// The start and every launch, less the overlap.
    pub fn latency(&self) -> Seconds {
        let kernels = self.kernels.iter().map(|kernel| kernel.cost.latency * kernel.count as f64);
        self.startup.latency + kernels.sum() - self.overlap()
    }

    /// The time that prefetching hides.
    pub fn overlap(&self) -> Seconds {
        self.kernels.iter().fold(Seconds(0.0), |sum, kernel| sum + kernel.prefetch.hidden * kernel.count as f64)
    }

    /// The start and every launch, less the static energy of the overlap.
    pub fn energy(&self) -> Joules {
        let kernels = self
            .kernels
            .iter()
            .map(|kernel| (kernel.cost.energy.total() - kernel.prefetch.energy) * kernel.count as f64);
        self.startup.energy.total() + kernels.sum()
    }

    /// The latency with one kernel an operation.
    pub fn unfused_latency(&self) -> Seconds {
        self.startup.latency + self.unfused_kernels
    }

    /// The weights, the inputs and the live activations at their peak.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.peak_memory_bytes
    }

    /// What the estimate approximates or assumes.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What the passes did to make it.
    pub fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    /// What is needed to price the same schedule on a chip with other constants.
    pub fn ledger(&self) -> Ledger {
        let mut request = Request::default();
        (request.numerics, request.codegen) = (self.request.numerics, self.request.codegen);
        Ledger::of(&self.program, &request)
    }

    /// Each kernel's work, the kernels that it reads from, and the memory that is live while it runs.
    pub fn trace(&self) -> Trace {
        Trace::of(&self.program)
    }

    /// Executes the schedule tile by tile, on an argument for each parameter of the written program.
    pub fn run(&self, arguments: &[Tensor]) -> Result<(Vec<Tensor>, Counted), RunError> {
        self.run_on(&Device::default(), &[arguments, &self.prepare(arguments)?].concat())
    }

    /// Does the work of [`Schedule::load`], once it is known that the schedule can be run.
    pub fn prepare(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        if self.is_retyped {
            return Err(RunError::Retyped);
        }
        check_memory(&self.program.graph)?;
        self.observer.begin("preparing weights");
        Ok(interpret(&self.load, arguments)?)
    }

    /// Executes [`Schedule::program`] on one device, given arguments of its types. Only the first reports its progress.
    pub fn run_on(&self, device: &Device, arguments: &[Tensor]) -> Result<(Vec<Tensor>, Counted), RunError> {
        let observer = if device.number() == 0 { self.observer.clone() } else { Observer::default() };
        run::run(&self.program, device, arguments, &observer)
    }
}
