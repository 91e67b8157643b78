//! What compiling found, as plain data. Serialised, it is the JSON report that `docs/cli.md` describes.
//!
//! Every figure is an estimate or a count, in the SI unit that its name ends with.

use std::ops::Add;

use fusewright_kernel::{EnergyTerms, TimeTerms};
use fusewright_passes::KernelRun;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use crate::Compiled;
pub use crate::recipe::Recipe;
use crate::service::Service;
pub use crate::trust::{Basis, ErrorRange, Trust};

/// The version of the JSON report. Adding a key does not change it.
pub const SCHEMA: u32 = 1;

/// The estimates for one run of a model on a chip. Work on weights and constants alone is left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// [`SCHEMA`].
    pub schema: u32,
    /// The version of the compiler.
    pub version: String,
    /// The chip's name.
    pub target: String,
    /// What the search minimised.
    pub objective: String,
    /// The value of each named dimension.
    pub dims: IndexMap<String, i64>,
    /// The options that made it.
    pub options: Recipe,
    /// The devices that run the program together. Every figure outside `service` is that of one.
    pub devices: u64,
    /// The kernels' latencies, plus `startup_s`, less `overlap_s`.
    pub latency_s: f64,
    /// The sum of the terms of `energy`.
    pub energy_j: f64,
    /// The fixed cost of starting a run.
    pub startup_s: f64,
    /// Time hidden between kernels, by prefetch.
    pub overlap_s: f64,
    /// The roofline bound for this schedule at datasheet rates.
    pub latency_floor_s: f64,
    /// The latency with one kernel an operation.
    pub unfused_latency_s: f64,
    /// The latency that each bound accounts for, the greatest first. Starting the run counts as `launch`.
    pub bound_s: IndexMap<String, f64>,
    /// How long each resource is busy, over all kernels.
    pub time: Time,
    /// Where the energy goes.
    pub energy: Energy,
    /// The multiply-accumulates of products and convolutions as they are written.
    pub macs: u128,
    /// Each operand and result of each kernel, once.
    pub io_bytes: u128,
    /// What all tiles load and store, with re-reads.
    pub tile_bytes: u128,
    /// Modelled off-chip traffic.
    pub dram_bytes: u128,
    /// Launches.
    pub kernel_count: u128,
    /// Weights, inputs and live activations at their peak.
    pub peak_memory_bytes: u64,
    /// What the device holds.
    pub memory_capacity_bytes: u64,
    /// Whether it holds the peak.
    pub fits: bool,
    /// By how much the peak exceeds what it holds. 0 if it fits.
    pub memory_shortfall_bytes: u64,
    /// The fewest chips that hold the peaks of all devices: a lower bound, which assumes an even split.
    pub least_devices: u64,
    /// Throughput, power, cost and budgets. These alone are over all devices.
    #[serde(flatten)]
    pub service: Service,
    /// What measurements stand behind the latency and the energy.
    pub trust: Trust,
    /// Everything that was approximated or assumed.
    pub warnings: Vec<String>,
    /// The kernels, in the order of launch.
    pub kernels: Vec<Kernel>,
}

/// One kernel. Its figures are for one launch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// An identifier that no other kernel has.
    pub name: String,
    /// What it computes, such as `conv+add+max`.
    pub ops: String,
    /// The kind that measurements know it by, such as `16-bit convolution` or `element-wise`.
    pub kind: String,
    /// The source lines or node names that it came from.
    pub sources: Vec<String>,
    /// Equal for kernels that do the same work under the same schedule.
    pub class: usize,
    /// Launches in one run.
    pub count: u64,
    /// From the end of the launch before to the end of this one, if none of it were hidden.
    pub latency_s: f64,
    /// The part of that which is hidden behind the launch before.
    pub overlap_s: f64,
    /// The sum of the terms of `energy`.
    pub energy_j: f64,
    /// The roofline bound for its schedule at datasheet rates.
    pub latency_floor_s: f64,
    /// The resource that limits it.
    pub bound: String,
    /// How long each resource is busy.
    pub time: Time,
    /// Where the energy goes.
    pub energy: Energy,
    /// Each operand and result, once.
    pub io_bytes: u64,
    /// What its tiles load and store, with re-reads.
    pub tile_bytes: u64,
    /// Modelled off-chip traffic.
    pub dram_bytes: u64,
    /// The most that one SM or core holds at once.
    pub onchip_bytes: u64,
    /// The whole tensors that stay on chip while it runs, over all cores.
    pub kept_bytes: u64,
    /// The size of its tiles.
    pub tile: String,
    /// The order of its tensors' axes in memory.
    pub layout: String,
    /// The family's other choices, such as `3 stages` or `row-stationary`.
    pub mapping: String,
}

/// Declares the serialised form of a cost's terms, so that each term is named once.
macro_rules! terms {
    ($(#[$doc:meta])* $name:ident from $source:ty { $($key:ident: $term:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct $name {$(
            #[doc = concat!("See [`", stringify!($source), "::", stringify!($term), "`].")]
            pub $key: f64,
        )*}

        impl $name {
            /// Each term's name and value.
            pub fn terms(&self) -> Vec<(&'static str, f64)> {
                vec![$((stringify!($term), self.$key)),*]
            }

            fn of(terms: $source, launches: u64) -> Self {
                Self { $($key: terms.$term.0 * launches as f64),* }
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self { $($key: self.$key + other.$key),* }
            }
        }
    };
}

terms! {
    /// Busy time by resource. Resources overlap, so the terms need not add up to the latency.
    Time from TimeTerms {
        launch_s: launch, matrix_s: matrix, vector_s: vector, onchip_s: onchip, offchip_s: offchip, link_s: link, host_s: host,
        throttle_s: throttle
    }
}

terms! {
    /// Energy by cause. The terms add up to the total.
    Energy from EnergyTerms { idle_j: idle, arithmetic_j: arithmetic, onchip_j: onchip, offchip_j: offchip, link_j: link }
}

impl Report {
    /// All but `service`, which is derived from the rest.
    pub(crate) fn new(compiled: &Compiled) -> Self {
        let Compiled { model, target, options, schedule } = compiled;
        let (runs, startup) = (schedule.kernels(), schedule.startup());
        let kernels = runs.iter().map(Kernel::new).collect_vec();
        let total = |each: fn(&Kernel) -> u64| {
            let all_launches = kernels.iter().map(|kernel| u128::from(kernel.count) * u128::from(each(kernel)));
            all_launches.fold(0, u128::saturating_add)
        };
        let (peak_memory_bytes, memory_capacity_bytes) = (schedule.peak_memory_bytes(), target.memory_bytes());
        let fits = peak_memory_bytes <= memory_capacity_bytes;
        let devices = model.devices() as u64;
        let memory_shortfall_bytes = peak_memory_bytes.saturating_sub(memory_capacity_bytes);
        let least_devices = peak_memory_bytes.saturating_mul(devices).div_ceil(memory_capacity_bytes.max(1)).max(1);
        let too_large = (!fits).then(|| does_not_fit(target.name(), memory_shortfall_bytes, least_devices));
        let (trust, unmeasured) = Trust::new(target.name(), target.evidence(), &kernels);
        let warnings = too_large.iter().chain(&unmeasured).chain(model.warnings()).chain(schedule.warnings());
        Self {
            schema: SCHEMA,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            target: target.name().to_owned(),
            objective: options.objective.to_string(),
            dims: model.dims().clone(),
            options: Recipe::of(compiled),
            devices,
            latency_s: schedule.latency().0,
            energy_j: schedule.energy().0,
            startup_s: startup.latency.0,
            overlap_s: schedule.overlap().0,
            latency_floor_s: runs
                .iter()
                .fold(0.0, |sum, run| sum + run.count as f64 * (run.cost.floor - run.prefetch.floor).0),
            unfused_latency_s: schedule.unfused_latency().0,
            bound_s: latency_by_bound(&kernels, startup.latency.0),
            time: runs.iter().map(|run| Time::of(run.cost.time, run.count)).fold(Time::default(), Add::add),
            energy: runs
                .iter()
                .map(|run| Energy::of(spent(run), run.count))
                .fold(Energy::of(startup.energy, 1), Add::add),
            macs: model.graph().macs(options.trips.unwrap_or(1)),
            io_bytes: total(|kernel| kernel.io_bytes),
            tile_bytes: total(|kernel| kernel.tile_bytes),
            dram_bytes: total(|kernel| kernel.dram_bytes),
            kernel_count: total(|_| 1),
            peak_memory_bytes,
            memory_capacity_bytes,
            fits,
            memory_shortfall_bytes,
            least_devices,
            service: Service::default(),
            trust,
            warnings: warnings.cloned().collect(),
            kernels,
        }
    }
}

impl Kernel {
    fn new(run: &KernelRun) -> Self {
        let cost = &run.cost;
        Self {
            name: run.name.clone(),
            ops: run.ops.clone(),
            kind: run.kind.clone(),
            sources: run.sources.iter().map(|source| source.as_str().to_owned()).collect(),
            class: run.class,
            count: run.count,
            latency_s: cost.latency.0,
            overlap_s: run.prefetch.hidden.0,
            energy_j: cost.energy.total().0,
            latency_floor_s: cost.floor.0,
            bound: cost.bound.to_string(),
            time: Time::of(cost.time, 1),
            energy: Energy::of(cost.energy, 1),
            io_bytes: run.io_bytes,
            tile_bytes: run.tile_bytes,
            dram_bytes: cost.dram_bytes.0.round() as u64,
            onchip_bytes: cost.onchip_bytes,
            kept_bytes: run.kept_bytes,
            tile: run.tile.clone(),
            layout: run.layout.clone(),
            mapping: run.mapping.clone(),
        }
    }
}

fn does_not_fit(chip: &str, shortfall: u64, least_devices: u64) -> String {
    let (size, unit) =
        [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")].into_iter().find(|it| shortfall as f64 >= it.0).unwrap_or((1e3, "kB"));
    format!(
        "the model does not fit in the memory of {chip}, by {:.2} {unit}, and is costed as if it did; it needs at least \
        {least_devices} chips, a lower bound that assumes an even split",
        shortfall as f64 / size
    )
}

/// The energy of one launch, less what hiding part of it saves.
fn spent(run: &KernelRun) -> EnergyTerms {
    let mut energy = run.cost.energy;
    energy.idle = energy.idle - run.prefetch.energy;
    energy
}

fn latency_by_bound(kernels: &[Kernel], startup_s: f64) -> IndexMap<String, f64> {
    let mut bounds = IndexMap::from([(fusewright_kernel::Bound::Launch.to_string(), startup_s)]);
    for kernel in kernels {
        *bounds.entry(kernel.bound.clone()).or_default() += kernel.count as f64 * (kernel.latency_s - kernel.overlap_s);
    }
    bounds.sort_by(|_, a, _, b| b.total_cmp(a));
    bounds
}
