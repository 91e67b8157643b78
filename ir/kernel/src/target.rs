//! What the optimiser asks of a chip. No pass knows more about one than this.

use std::sync::Arc;

use fusewright_graph::{Collective, DType, Dims, Pattern, Precision, TensorType};

use crate::units::{Seconds, Watts};
use crate::{Body, BufferSet, Cost, Count, Evidence, Pinned, Plan, Prefetch, Retention, Room};

/// A chip's cost model, with its search for a schedule. Every answer is a pure function of the question.
pub trait Target: Send + Sync {
    /// The chip's name.
    fn name(&self) -> &str;

    /// The best way found to run a body: one launch, or the two of a [split](Body::split).
    fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal>;

    /// The cost of one launch that meets this demand with perfect reuse and every unit full.
    ///
    /// It takes nanoseconds, and ranks candidates before any is scheduled. It also prices the few ops that have no
    /// body, such as a sort.
    fn roofline(&self, demand: &Demand, request: &Request) -> Cost;

    /// An axis order worth trying beside the written one, outermost first. `channels` is the axis that
    /// convolutions nearby contract or produce.
    fn preferred_order(&self, _ty: &TensorType, _channels: Option<usize>) -> Option<Dims> {
        None
    }

    /// The blocks in which the chip stores a tensor's two minor axes, if it does.
    fn native_tile(&self, _dtype: DType) -> Option<[usize; 2]> {
        None
    }

    /// The dataflows that a request may [pin](Pinned), as a launch's mapping names them.
    fn dataflows(&self) -> Vec<String> {
        Vec::new()
    }

    /// What one device spends on a collective, and what that estimate assumes.
    fn exchange(&self, _exchange: &Exchange) -> Result<(Cost, Vec<String>), Refusal> {
        Err(Refusal::Unsupported("it has no links to other devices".to_owned()))
    }

    /// The datasheet's rates, for products of this type as frameworks run them.
    fn peaks(&self, dtype: DType) -> Peaks {
        // At this size the fixed costs of a launch do not show in a floor.
        const WORK: f64 = 1e18;
        let rate = |demand: Demand| WORK / self.roofline(&demand, &Request::default()).floor.0;
        Peaks {
            macs_per_s: rate(Demand { macs: WORK, product: Some((dtype, Precision::Default)), ..Demand::default() }),
            bytes_per_s: rate(Demand { bytes: WORK, ..Demand::default() }),
        }
    }

    /// What the chip draws between runs, if that is known.
    fn idle_power(&self) -> Option<Watts> {
        None
    }

    /// The time that inputs of this size take from the host to the chip's memory, if that is known.
    fn host_transfer(&self, _bytes: u64) -> Option<Seconds> {
        None
    }

    /// The fixed cost of starting a run. Only its latency and energy count.
    fn startup(&self) -> Cost;

    /// The capacity of the memory that holds weights and activations between kernels.
    fn memory_bytes(&self) -> u64;

    /// The room for tensors that stay on chip, beside a launch with its count, or while nothing runs.
    fn room(&self, _running: Option<(&Launch, &Count)>) -> Room {
        Room::default()
    }

    /// Which weights may use that room.
    fn retention(&self) -> Retention {
        Retention::default()
    }

    /// The cost of a launch under the plan that it has, if these buffers are read from or written to the chip's own
    /// memory. The host's launches are never repriced.
    ///
    /// The launch may come from a chip with other figures, since that is how a calibration tries them. So the answer
    /// must follow from the count, and not from the cost that the launch has.
    fn reprice(&self, launch: &Launch, count: &Count, resident: BufferSet, request: &Request) -> Cost;

    /// What loading at most `bytes` early, `during` one launch, gains the `next`. That would cost `at_best` if all
    /// that may come early were on chip.
    fn prefetch(&self, _during: &Cost, _next: &Cost, _at_best: &Cost, _bytes: u64) -> Prefetch {
        Prefetch::default()
    }

    /// What every estimate for this chip assumes, one sentence each.
    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }

    /// The figures that the user changed, each by its key, for a report to record.
    fn overrides(&self) -> &[(String, String)] {
        &[]
    }

    /// The measurements that the chip was fitted to. With none, it is datasheet-only.
    fn evidence(&self) -> &[Evidence] {
        &[]
    }
}

/// What a schedule is wanted for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Under `Strict`, every product of `f32` is costed at full precision.
    pub numerics: Numerics,
    /// What the [score](Self::score) is made of. By default it is the latency.
    pub weights: Weights,
    /// What the search may not choose.
    pub pinned: Pinned,
    /// The kind of code that the schedule must suit.
    pub codegen: Codegen,
}

/// The kind of code that carries out a schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Codegen {
    /// Whatever the chip's own libraries could do.
    #[default]
    Library,
    /// GPU programs on [`Blocks`](crate::Blocks), as Triton writes them. Any other chip refuses.
    Blocks,
}

/// What latency and energy count for. Energy is priced in time, so that scores keep one scale under every objective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights {
    /// The factor on the latency.
    pub latency: f64,
    /// The time that is worth one joule.
    pub seconds_per_joule: f64,
}

/// How closely the optimised program follows the written one's roundings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Numerics {
    /// May reassociate and keep intermediates wider than written, never narrower.
    #[default]
    Relaxed,
    /// Keeps every rounding.
    Strict,
}

/// One launch of a body under a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// What is computed.
    pub body: Arc<Body>,
    /// How it is tiled.
    pub plan: Plan,
    /// What it costs.
    pub cost: Cost,
    /// The family's other choices in a few words, such as `3 stages` or `row-stationary`.
    pub mapping: String,
    /// The tiles of one operand that a GPU's loop has in flight or in use.
    pub stages: u8,
    /// What this launch's estimate approximates, such as an emulated type.
    pub warnings: Vec<String>,
    /// What the caller fixed. It still holds when the launch is repriced.
    pub pinned: Pinned,
    /// The launch that computes the values, if this one's body is only a stand-in for costing.
    pub(crate) stands_for: Option<Box<Self>>,
}

/// The least work of a kernel, however it is tiled.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Demand {
    /// Bytes read and written.
    pub bytes: f64,
    /// Multiply-accumulates of products and convolutions.
    pub macs: f64,
    /// The operand type and precision of the products, if there are any.
    pub product: Option<(DType, Precision)>,
    /// Element-wise and reducing operations.
    pub vector_ops: f64,
    /// The name of the op if it has no body, such as `sort`. A chip that lacks it sends it to its host.
    pub op: Option<&'static str>,
}

/// The roofs of a chip's roofline.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Peaks {
    /// Multiply-accumulates, over all cores.
    pub macs_per_s: f64,
    /// Off-chip traffic.
    pub bytes_per_s: f64,
}

/// A collective, as its cost depends on it. Devices with neighbouring numbers are taken to be neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Exchange {
    /// How the data moves.
    pub pattern: Pattern,
    /// The larger of one device's operand and its result.
    pub bytes: u64,
    /// The devices in one group. For a permute, 2.
    pub members: u64,
    /// The greatest difference between the numbers of two members that follow each other, or of a permute's pair.
    pub stride: u64,
    /// All the devices that run the program.
    pub devices: u64,
}

impl Exchange {
    /// That of a collective, given the larger of its operand and its result.
    pub fn of(collective: &Collective, bytes: u64) -> Self {
        let members = collective.groups().map_or(2, |groups| groups.members() as u64);
        let (stride, devices) = (collective.stride().max(1) as u64, collective.devices() as u64);
        Self { pattern: collective.pattern(), bytes, members, stride, devices }
    }

    /// One among all of `devices`.
    pub fn among(devices: u64, pattern: Pattern, bytes: u64) -> Self {
        Self { pattern, bytes, members: if pattern == Pattern::Permute { 2 } else { devices }, stride: 1, devices }
    }
}

/// Why a body has no schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Even the smallest tiles tried are too large.
    #[error("its smallest tiles need {needed} bytes on chip, and the chip has {capacity}")]
    TooLarge {
        /// The least footprint found.
        needed: u64,
        /// What the chip holds.
        capacity: u64,
    },
    /// Every plan tried has too many tiles that differ, under a window or a mask, to count them.
    #[error("its windows or masks are over the limit on the tiles that can be counted")]
    TooIntricate,
    /// The chip cannot run these operations in one kernel.
    #[error("{0}")]
    Unsupported(String),
}

impl Request {
    /// The same request with these pins.
    pub fn pinning(&self, pinned: &Pinned) -> Self {
        Self { pinned: pinned.clone(), ..self.clone() }
    }

    /// What a search minimises. Scores of launches add up.
    pub fn score(&self, cost: &Cost) -> Seconds {
        cost.latency * self.weights.latency + Seconds(cost.energy.total().0 * self.weights.seconds_per_joule)
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self { latency: 1.0, seconds_per_joule: 0.0 }
    }
}

impl Launch {
    /// A launch with no mapping and no warning.
    pub fn new(body: Arc<Body>, plan: Plan, cost: Cost) -> Self {
        Self {
            body,
            plan,
            cost,
            mapping: String::new(),
            stages: 1,
            warnings: Vec::new(),
            pinned: Pinned::default(),
            stands_for: None,
        }
    }

    /// Searches one half of a split again, under a request that pins something.
    pub fn reschedule(&mut self, target: &dyn Target, request: &Request) -> Result<(), Refusal> {
        for found in target.schedule(&self.body, request)?.into_iter().take(1) {
            (self.plan, self.cost, self.mapping, self.stages) = (found.plan, found.cost, found.mapping, found.stages);
        }
        Ok(())
    }

    /// The launch to execute: this one, unless it is priced on a [stand-in](Body::schedule).
    pub fn executed(&self) -> &Self {
        self.stands_for.as_deref().unwrap_or(self)
    }
}
