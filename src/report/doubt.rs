//! What undermines an estimate, so that it has no likely range and meets no limit for sure.

use fusewright_graph::Op;
use fusewright_kernel::{Codegen, Quantity};
use fusewright_schedule::{Action, Kind, Schedule, Work};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Compiled, Target};

/// One reason not to rely on an estimate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Doubt {
    /// What sort of reason it is.
    pub kind: DoubtKind,
    /// The share of the kernels' time that it touches. It is 1 where the estimate does not bound what is at stake.
    pub share: f64,
    /// The same in words, which are among the report's warnings.
    pub message: String,
}

/// The sorts of [`Doubt`]. Later versions may add others.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DoubtKind {
    /// The peak exceeds the chip's memory.
    #[strum(to_string = "does not fit")]
    DoesNotFit,
    /// A loop's trips are unknown, and the user gave none.
    #[strum(to_string = "unknown trips")]
    UnknownTrips,
    /// A conditional is costed as its dearest branch, and another is much cheaper.
    #[strum(to_string = "unknown branch")]
    UnknownBranch,
    /// An unknown op is costed by its bytes, or an importer put other work in an op's place.
    #[strum(to_string = "placeholder")]
    Placeholder,
    /// An op with no kernel, such as a sort, is costed by a roofline.
    #[strum(to_string = "untiled op")]
    UntiledOp,
    /// Products are costed in another type, since the chip lacks theirs.
    #[strum(to_string = "missing type")]
    MissingType,
    /// Figures of the chip were set after it was calibrated.
    #[strum(to_string = "changed chip")]
    ChangedChip,
    /// Collectives leave their node, and none that does was measured.
    #[strum(to_string = "unmeasured network")]
    UnmeasuredNetwork,
    /// No kernel of this kind was measured on the chip.
    #[strum(to_string = "unmeasured kind")]
    UnmeasuredKind,
    /// Kernels chain products, as none that was measured does.
    #[strum(to_string = "unmeasured fusion")]
    UnmeasuredFusion,
    /// Kernels of this kind were measured only in other types.
    #[strum(to_string = "unmeasured type")]
    UnmeasuredType,
}

/// The share of the time up to which a rough price is let pass, since the usual range is about as wide.
const ROUGH_SHARE: f64 = 0.1;

/// The same for all unmeasured kernels together. They share the chip's fitted constants, so their error is moderate.
const UNMEASURED_SHARE: f64 = 1.0 / 3.0;

/// Sums the time that each doubt touches.
pub(super) struct Doubts<'a> {
    compiled: &'a Compiled,
    total_s: f64,
    shares: IndexMap<(DoubtKind, String), f64>,
}

impl<'a> Doubts<'a> {
    /// Those that hold whatever was measured.
    pub fn of_program(compiled: &'a Compiled, does_not_fit: Option<String>) -> Vec<Doubt> {
        let (Compiled { model, target, compilation, .. }, mut doubts) = (compiled, Self::new(compiled));
        let unbounded = [
            (DoubtKind::DoesNotFit, Vec::from_iter(does_not_fit)),
            (DoubtKind::Placeholder, model.placeholders().to_vec()),
            (DoubtKind::ChangedChip, Vec::from_iter(changes(&**target))),
        ];
        for (kind, messages) in unbounded {
            messages.into_iter().for_each(|message| doubts.add(kind, message, f64::INFINITY));
        }
        doubts.add_steps(&compilation.module().run, 1.0);
        for span in compilation.kernels().iter().filter(|span| span.kind != Kind::Host) {
            let types = span.products.iter().map(|&(dtype, _)| dtype).unique();
            for message in types.filter_map(|dtype| target.lacks(dtype, &compilation.module().request)) {
                doubts.add(DoubtKind::MissingType, message, span.duration.0);
            }
        }
        doubts.beyond(ROUGH_SHARE)
    }

    /// Those of the kernels that a calibrated chip's measurements of one quantity do not cover.
    pub fn of_unmeasured(compiled: &'a Compiled, quantity: Quantity, measured: &[String]) -> Vec<Doubt> {
        let (target, spans) = (&*compiled.target, compiled.compilation.kernels());
        let (mut network, mut doubts) = (Self::new(compiled), Self::new(compiled));
        let mut names = IndexMap::<DoubtKind, IndexMap<String, f64>>::new();
        for span in spans {
            let name = compiled.measured_as(span);
            if span.cost.uses_network && !measured.contains(&name) {
                let message = "some collectives span nodes and use the network, which no measurement checks";
                network.add(DoubtKind::UnmeasuredNetwork, message.to_owned(), span.duration.0);
            }
            if !measured.contains(&name) {
                let plain = span.kind.to_string();
                let is_known = measured
                    .iter()
                    .any(|known| !known.starts_with("gated") && without_width(known) == without_width(&plain));
                let kind = match compiled.is_unmeasured_chain(span) {
                    true => DoubtKind::UnmeasuredFusion,
                    false if is_known => DoubtKind::UnmeasuredType,
                    false => DoubtKind::UnmeasuredKind,
                };
                *names.entry(kind).or_default().entry(name).or_default() += span.duration.0;
            }
        }
        let unmeasured_s: f64 = names.values().flat_map(IndexMap::values).sum();
        for (kind, names) in names.into_iter().filter(|_| unmeasured_s > UNMEASURED_SHARE * network.total_s) {
            let what = if kind == DoubtKind::UnmeasuredType { "types" } else { "kinds of kernel" };
            let whose = if quantity == Quantity::Energy { " whose energy was" } else { "" };
            let longest_s = names.values().copied().fold(0.0, f64::max);
            let main = names.iter().filter(|&(_, &time_s)| time_s >= ROUGH_SHARE * longest_s).map(|(name, _)| name);
            let (chip, listed) = (target.name(), main.sorted().format(", "));
            let code = if compiled.codegen() == Codegen::Blocks { " in Triton" } else { "" };
            let message = format!("time is spent in {what}{whose} never measured{code} on {chip}: {listed}");
            let fusions = compiled.unmeasured_fusions().filter(|_| kind == DoubtKind::UnmeasuredFusion);
            doubts.add(kind, fusions.unwrap_or(message), names.values().sum());
        }
        [network.beyond(ROUGH_SHARE), doubts.beyond(ROUGH_SHARE)].concat()
    }

    fn new(compiled: &'a Compiled) -> Self {
        let total_s = compiled.compilation.kernels().iter().map(|span| span.duration.0).sum();
        Self { compiled, total_s, shares: IndexMap::new() }
    }

    fn add(&mut self, kind: DoubtKind, message: String, time_s: f64) {
        if time_s > 0.0 {
            let share = self.shares.entry((kind, message)).or_default();
            *share = (*share + time_s / self.total_s).min(1.0);
        }
    }

    /// A branch that is not costed runs 0 times, yet may be the dearest if it holds an unknown loop or op.
    fn add_steps(&mut self, schedule: &Schedule, runs: f64) {
        for step in &schedule.steps {
            let regions = step.action.regions();
            let doubt = match (&step.action, step.dispatches.first()) {
                (Action::While(..), _) if self.compiled.options.trips.is_none() => {
                    Some((DoubtKind::UnknownTrips, f64::INFINITY))
                }
                (Action::Branch(branches), _) => {
                    let (least, most) = branches.iter().map(time_s).minmax().into_option().unwrap_or_default();
                    Some((DoubtKind::UnknownBranch, runs * (most - least)))
                }
                (_, Some(first)) if first.work == Work::Routine => Some(match schedule.op(step) {
                    Op::Opaque(_) => (DoubtKind::Placeholder, f64::INFINITY),
                    _ => (DoubtKind::UntiledOp, runs * first.cost.latency.0),
                }),
                _ => None,
            };
            if let Some(((kind, time_s), message)) = doubt.zip(step.assumption.clone()) {
                self.add(kind, message, time_s);
            }
            regions.into_iter().for_each(|region| self.add_steps(region, runs * region.runs as f64));
        }
    }

    /// The doubts of each kind that touches more than this share in all, the gravest kind first.
    fn beyond(self, least: f64) -> Vec<Doubt> {
        let all = self.shares.into_iter().map(|((kind, message), share)| Doubt { kind, share, message }).collect_vec();
        let totals = all.iter().map(|doubt| (doubt.kind, doubt.share)).into_grouping_map().sum();
        all.into_iter().filter(|doubt| totals[&doubt.kind] > least).sorted_by_key(|doubt| doubt.kind).collect()
    }
}

fn without_width(kind: &str) -> &str {
    kind.split_once("-bit ").map_or(kind, |(_, name)| name)
}

/// Of one pass through a schedule.
fn time_s(schedule: &Schedule) -> f64 {
    let launches = schedule.steps.iter().flat_map(|step| &step.dispatches).map(|it| it.cost.latency.0);
    let regions = schedule.steps.iter().flat_map(|step| step.action.regions()).filter(|region| region.runs > 0);
    launches.chain(regions.map(|region| region.runs as f64 * time_s(region))).sum()
}

/// What was set in a chip since it was calibrated.
fn changes(target: &dyn Target) -> Option<String> {
    let keys = target.overrides().iter().map(|(key, _)| format!("`{}`", key.trim())).unique().join(", ");
    let is_stale = !keys.is_empty() && !target.evidence().is_empty();
    is_stale.then(|| format!("the measured errors are those of {} before changing {keys}", target.name()))
}
