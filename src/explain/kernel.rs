//! The explanation of some kernels.

use std::collections::HashMap;

use fusewright_passes::explain::{self as found, Explainer, Explanation, Trial};
use serde::Serialize;

use super::subject;
use crate::report::{Class, Kernel, SCHEMA, Trust};
use crate::{Compiled, Result};

/// The kernels that a name or a line stands for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExplainedKernels {
    /// [`SCHEMA`].
    pub schema: u32,
    /// The chip's name.
    pub target: String,
    /// What the search minimised, and so what alternatives are ranked by.
    pub objective: String,
    /// The latency of the whole run.
    pub latency_s: f64,
    /// The energy of the whole run.
    pub energy_j: f64,
    /// What measurements stand behind the estimates.
    pub trust: Trust,
    /// Everything that was approximated or assumed.
    pub warnings: Vec<String>,
    /// One of each class, the dearest first.
    pub kernels: Vec<ExplainedKernel>,
    /// One of each class that was past the limit.
    pub unexplained: Vec<String>,
}

/// One kernel, and the alternatives to it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExplainedKernel {
    /// What the report says of it, with each term of its time and energy.
    #[serde(flatten)]
    pub figures: Kernel,
    /// The other kernels that do the same work under the same schedule.
    pub alike: Vec<String>,
    /// The other launch, if it is one of a split's two.
    pub other_half: Option<String>,
    /// Its ops in order, without reshapes, broadcasts and scalars.
    pub holds: Vec<Op>,
    /// The rules that led to it, in order.
    pub derivation: Vec<String>,
    /// The rules that offered another form of its ops, which lost.
    pub lost_rules: Vec<LostRule>,
    /// Its axes and loops. An untiled op has none, and nor has work on the host.
    pub nest: Option<String>,
    /// What it reads and writes.
    pub buffers: Vec<Buffer>,
    /// The nearest steps that it shares a tensor with, in the order of launch.
    pub neighbours: Vec<Neighbour>,
    /// How many more there are.
    pub further_neighbours: usize,
    /// The other tiles, layouts and dataflows that were priced.
    pub runners_up: Vec<RunnersUp>,
}

/// An op of a kernel.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Op {
    /// Such as `dot`.
    pub op: String,
    /// The type and shape of its result.
    pub result: String,
    /// Its source line or node name.
    pub source: String,
}

/// What the whole run would cost with a rule forced wherever it applies. The explanation has its cost as it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LostRule {
    /// As `--force-rule` takes it.
    pub rule: String,
    /// It is `None` if the chip cannot run that form.
    pub latency_s: Option<f64>,
    /// Likewise.
    pub energy_j: Option<f64>,
}

/// A tensor that a kernel reads or writes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Buffer {
    /// What the nest calls it.
    pub name: String,
    /// A parameter's name, or where the value comes from.
    pub holds: String,
    /// Its type and shape, as it is stored.
    pub tensor: String,
    /// Its axis order and blocks.
    pub layout: String,
    /// Whether the kernel writes it.
    pub written: bool,
    /// Whether it stays on chip between kernels.
    pub on_chip: bool,
    /// Its size, without padding.
    pub bytes: u64,
    /// The most that one tile holds of it.
    pub one_tile_bytes: u64,
    /// What all tiles move of it, with re-reads.
    pub tile_bytes: u64,
}

/// Why a kernel is apart from a step beside it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its kernel's name, or for a loop or a conditional, its op and place.
    pub name: String,
    /// `producer`, `consumer`, or `sibling` if both read one tensor.
    pub relation: String,
    /// What the two would be as one kernel: `illegal`, `too-large`, `worse`, `tied`, or better and so `passed-over`.
    pub verdict: String,
    /// What the verdict and the figures do not say. It may be empty.
    pub reason: String,
    /// The latency of the two as they are, if they could be one.
    pub apart_s: Option<f64>,
    /// Their price as one.
    pub merged: Option<Price>,
}

/// The other values of one key of a pin.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunnersUp {
    /// `tile`, `layout` or `dataflow`.
    pub key: String,
    /// Those that the chip can run, the best by the objective first.
    pub priced: Vec<RunnerUp>,
    /// How many more do not fit on chip.
    pub too_large: usize,
}

/// A schedule that was not chosen.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunnerUp {
    /// The [pin](crate::Pin) that asks for it.
    pub pin: String,
    /// What it costs.
    #[serde(flatten)]
    pub price: Price,
}

/// What an alternative costs, once memory is planned around it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Price {
    /// The kernel's latency, with both launches of a split and without what prefetch hides.
    pub latency_s: f64,
    /// What it adds to the latency of the whole run.
    pub extra_latency_s: f64,
    /// What it adds to the energy of the whole run.
    pub extra_energy_j: f64,
}

impl Compiled {
    /// Explains a kernel by its name, or those that come from a line (`mlp.fw:8`, or `8`) or from a node.
    ///
    /// Each takes some dozens of searches, so only one of each class is explained, and only the `most` dearest.
    pub fn explain(&self, subject: &str, most: usize) -> Result<ExplainedKernels> {
        let report = self.report();
        let kernels = &report.kernels;
        let meant = subject::find(subject, kernels, self.model.path()).map_err(|fault| self.model.error(fault))?;
        let classes = Class::group(meant.into_iter().map(|position| (position, &kernels[position])));
        let (wanted, others) = classes.split_at(most.min(classes.len()));
        let mut explainer = Explainer::new(&self.compilation, &*self.target, &self.options);
        let mut forced = HashMap::new();
        let explain = |(done, class): (usize, &Class<'_>)| {
            self.options.observer.reach("pricing alternatives", done, wanted.len());
            let (position, kernel) = class.members[0];
            let explanation = explainer.explain(&self.compilation.kernels()[position])?;
            let price = |rule: &String| forced.entry(rule.clone()).or_insert_with(|| self.forcing(rule)).clone();
            // A rule that leads to the same schedule as another has not lost.
            let differs = |lost: &LostRule| lost.latency_s != Some(report.latency_s);
            let lost_rules = explanation.lost_rules.iter().map(price).filter(differs).collect();
            Some(ExplainedKernel::new(kernel, kernels, explanation, lost_rules))
        };
        Ok(ExplainedKernels {
            kernels: wanted.iter().enumerate().filter_map(explain).collect(),
            unexplained: others.iter().map(|class| class.first().name.clone()).collect(),
            schema: SCHEMA,
            target: report.target,
            objective: report.objective,
            latency_s: report.latency_s,
            energy_j: report.energy_j,
            trust: report.trust,
            warnings: report.warnings,
        })
    }

    fn forcing(&self, rule: &str) -> LostRule {
        let mut options = self.options.clone();
        options.rules.force(rule);
        options.pins.clear();
        let forced = fusewright_passes::compile(self.model.graph(), &*self.target, &options).ok();
        let (latency_s, energy_j) = forced.map(|it| (it.latency().0, it.energy().0)).unzip();
        LostRule { rule: rule.to_owned(), latency_s, energy_j }
    }
}

impl ExplainedKernel {
    fn new(kernel: &Kernel, all: &[Kernel], explanation: Explanation, lost_rules: Vec<LostRule>) -> Self {
        let Explanation { anatomy, derivation, neighbours, further_neighbours, rivals, .. } = explanation;
        let alike = all.iter().filter(|other| other.class == kernel.class && other.name != kernel.name);
        Self {
            figures: kernel.clone(),
            alike: alike.map(|other| other.name.clone()).collect(),
            other_half: anatomy.other_half,
            holds: anatomy.ops.iter().map(Op::new).collect(),
            derivation,
            lost_rules,
            nest: anatomy.nest,
            buffers: anatomy.buffers.into_iter().map(Buffer::new).collect(),
            neighbours: neighbours.into_iter().map(Neighbour::new).collect(),
            further_neighbours,
            runners_up: rivals.iter().map(RunnersUp::new).collect(),
        }
    }
}

impl Op {
    fn new(op: &found::HeldOp) -> Self {
        Self { op: op.name.to_owned(), result: op.ty.to_string(), source: op.source.as_str().to_owned() }
    }
}

impl Buffer {
    fn new(buffer: found::UsedBuffer) -> Self {
        Self {
            name: format!("b{}", buffer.number),
            holds: buffer.holds,
            tensor: buffer.ty.to_string(),
            layout: buffer.layout,
            written: buffer.is_written,
            on_chip: buffer.is_on_chip,
            bytes: buffer.ty.bytes(),
            one_tile_bytes: buffer.tile_bytes,
            tile_bytes: buffer.moved_bytes,
        }
    }
}

impl Neighbour {
    fn new(neighbour: found::Neighbour) -> Self {
        Self {
            name: neighbour.name,
            relation: neighbour.relation.to_string(),
            verdict: neighbour.verdict.to_string(),
            reason: neighbour.reason,
            apart_s: neighbour.merged.map(|(apart, _)| apart.0),
            merged: neighbour.merged.map(|(_, trial)| Price::new(trial)),
        }
    }
}

impl RunnersUp {
    fn new(rivals: &found::Rivals) -> Self {
        let priced = rivals.priced.iter().map(|it| RunnerUp { pin: it.pin.to_string(), price: Price::new(it.trial) });
        Self { key: rivals.key.to_owned(), priced: priced.collect(), too_large: rivals.too_large }
    }
}

impl Price {
    fn new(trial: Trial) -> Self {
        Self {
            latency_s: trial.latency.0,
            extra_latency_s: trial.extra_latency.0,
            extra_energy_j: trial.extra_energy.0,
        }
    }
}
