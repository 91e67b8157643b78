//! A chip: a file's figures, given to the model of its family.

use std::sync::Arc;

use fusewright_graph::{DType, Dims, TensorType};
use fusewright_kernel::units::{Bytes, BytesPerSecond, Seconds, Watts};
use fusewright_kernel::{
    Body, BufferSet, Codegen, Cost, Count, Demand, Evidence, Exchange, Keeper, Launch, Prefetch, Refusal, Request,
    Retention, Room, Target,
};
use itertools::Itertools;

use crate::dataflow::Dataflow;
use crate::file::{ChipError, Fault, Fields, Figure, Fit, Provenance, closest, range, read_evidence, rewrite};
use crate::gpu::Gpu;
use crate::links::Links;
use crate::platform::Platform;
use crate::systolic::Systolic;

/// An accelerator, ready to schedule and price kernels.
#[derive(Clone, Debug)]
pub struct Chip {
    name: String,
    description: String,
    figures: Vec<Figure>,
    not_modelled: Vec<String>,
    evidence: Vec<Evidence>,
    /// The file, and what was changed after reading it.
    text: Arc<str>,
    overrides: Vec<(String, String)>,
    model: Model,
    host_link: Option<BytesPerSecond>,
    links: Option<Links>,
}

/// The kinds of chip, each with a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Family {
    /// Many small cores behind a cache, which run a grid of independent blocks.
    Gpu,
    /// A few cores, each with large systolic arrays and a scratchpad.
    Systolic,
    /// An array of processing elements, onto which loops can be mapped in several ways.
    Dataflow,
}

#[derive(Clone, Debug)]
enum Model {
    Gpu(Gpu),
    Systolic(Systolic),
    Dataflow(Dataflow),
}

macro_rules! builtin {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../chips/", $name, ".toml")))),*] };
}

const BUILTIN: &[(&str, &str)] = builtin! {
    // GPUs, and chips of many cores behind a cache.
    "a100", "a100-40gb", "h100", "h200", "b200", "v100", "t4", "mi300x", "xeon-8480",
    // Systolic arrays.
    "tpu-v4", "tpu-v5e", "tpu-v5p", "tpu-v6e", "trainium", "inferentia2", "gaudi2", "groq-lpu",
    // Dataflow NPUs.
    "edge-npu", "eyeriss", "hexagon-v75", "apple-ane", "edge-tpu", "ethos-u65", "tesla-fsd", "cerebras-wse3"
};

const HOST_LINK: &str = "host_link_bytes_per_s";

/// The version of the file format.
const FORMAT: f64 = 1.0;

impl Chip {
    /// The names of the built-in chips.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> + Clone {
        BUILTIN.iter().map(|&(name, _)| name)
    }

    /// The file of a built-in chip, whose name may be in any letter case.
    pub fn builtin_text(name: &str) -> Result<&'static str, ChipError> {
        let found = BUILTIN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|&(_, text)| text).ok_or_else(|| {
            let all = || Self::builtin_names().map(str::to_owned).collect();
            let nearest = closest(name, Self::builtin_names()).map_or_else(all, |near| vec![near]);
            Fault::UnknownChip { name: name.to_owned(), nearest }.at(None)
        })
    }

    /// A built-in chip, whose name may be in any letter case.
    pub fn builtin(name: &str) -> Result<Self, ChipError> {
        Self::parse(name, Self::builtin_text(name)?, &[])
    }

    /// The chip that a TOML text describes. Each override is a dotted key and the text of its value.
    pub fn parse(file_name: &str, text: &str, overrides: &[(String, String)]) -> Result<Self, ChipError> {
        let mut fields = Fields::parse(file_name, text, overrides)?;
        fields.version("format", FORMAT);
        let families = [Family::Gpu, Family::Systolic, Family::Dataflow].map(|family| (family.to_string(), family));
        let family = fields.choice("family", &families);
        fields.check()?;

        let (name, description) = (fields.text("name"), fields.text("description"));
        let platform = Platform::read(&mut fields);
        let model = match family {
            Family::Gpu => Model::Gpu(Gpu::read(&mut fields, platform)),
            Family::Systolic => Model::Systolic(Systolic::read(&mut fields, platform)),
            Family::Dataflow => Model::Dataflow(Dataflow::read(&mut fields, platform)),
        };
        let host_link = fields.has(HOST_LINK).then(|| BytesPerSecond(fields.number(HOST_LINK, range::BANDWIDTH)));
        let links = Links::read(&mut fields, host_link);
        let not_modelled = if fields.has("not_modelled") { fields.lines("not_modelled") } else { Vec::new() };
        let (evidence, text, overrides) = (read_evidence(&mut fields), text.into(), overrides.to_vec());
        Ok(Self {
            name,
            description,
            figures: fields.finish()?,
            not_modelled,
            evidence,
            text,
            overrides,
            model,
            host_link,
            links,
        })
    }

    /// The same chip with further overrides.
    pub fn with(&self, overrides: impl IntoIterator<Item = (String, String)>) -> Result<Self, ChipError> {
        Self::parse(&self.name, &self.text, &self.overrides.iter().cloned().chain(overrides).collect::<Vec<_>>())
    }

    /// The chip's file, without overrides, after a fit of its [free](Figure::freedom) figures.
    pub fn fitted_text(&self, fit: &Fit) -> String {
        let free = self.figures.iter().filter(|figure| figure.freedom.is_some());
        rewrite(&self.text, free.map(|figure| figure.key.as_str()), fit)
    }

    /// The name that reports show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which model prices its kernels.
    pub fn family(&self) -> Family {
        match self.model {
            Model::Gpu(_) => Family::Gpu,
            Model::Systolic(_) => Family::Systolic,
            Model::Dataflow(_) => Family::Dataflow,
        }
    }

    /// What the chip is, in one line.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Whether it was fitted to any measurement. If not, it is datasheet-only.
    pub fn calibrated(&self) -> bool {
        !self.evidence.is_empty()
    }

    /// Every number that describes the chip, with where it comes from.
    pub fn figures(&self) -> &[Figure] {
        &self.figures
    }

    fn platform(&self) -> &Platform {
        match &self.model {
            Model::Gpu(gpu) => &gpu.platform,
            Model::Systolic(systolic) => &systolic.platform,
            Model::Dataflow(dataflow) => &dataflow.platform,
        }
    }
}

impl Target for Chip {
    fn name(&self) -> &str {
        &self.name
    }

    fn schedule(&self, body: &Arc<Body>, request: &Request) -> Result<Vec<Launch>, Refusal> {
        match &self.model {
            Model::Gpu(gpu) => gpu.schedule(body, request),
            _ if request.codegen == Codegen::Blocks => {
                Err(Refusal::Unsupported("Triton kernels need a GPU, so choose one such as `h100`".to_owned()))
            }
            Model::Systolic(systolic) => Ok(vec![systolic.schedule(body, request)?]),
            Model::Dataflow(dataflow) => Ok(vec![dataflow.schedule(body, request)?]),
        }
    }

    fn roofline(&self, demand: &Demand, request: &Request) -> Cost {
        match &self.model {
            Model::Dataflow(dataflow) => dataflow.roofline(demand, request),
            _ => self.platform().roofline(demand, request),
        }
    }

    fn preferred_order(&self, ty: &TensorType, channels: Option<usize>) -> Option<Dims> {
        let others = |minor: usize| (0..ty.rank()).filter(move |&axis| axis != minor);
        let order = match (&self.model, channels) {
            // Every family's matrix unit wants a convolution's channels side by side.
            (_, Some(channels)) => others(channels).chain([channels]).collect(),
            (Model::Systolic(systolic), None) => systolic.least_padded_order(ty)?,
            _ => return None,
        };
        Some(order).filter(|order: &Dims| !order.is_sorted())
    }

    fn native_tile(&self, _dtype: DType) -> Option<[usize; 2]> {
        if let Model::Systolic(systolic) = &self.model { Some(systolic.native_tile()) } else { None }
    }

    fn dataflows(&self) -> Vec<String> {
        match &self.model {
            Model::Gpu(_) => Vec::new(),
            Model::Systolic(systolic) => systolic.dataflows(),
            Model::Dataflow(dataflow) => dataflow.dataflows(),
        }
    }

    fn exchange(&self, exchange: &Exchange) -> Result<(Cost, Vec<String>), Refusal> {
        let lack = || Refusal::Unsupported("its file has no `[links]`, so it runs programs for one device".to_owned());
        self.links.as_ref().ok_or_else(lack)?.price(exchange, self.platform())
    }

    fn idle_power(&self) -> Option<Watts> {
        Some(self.platform().idle)
    }

    fn host_transfer(&self, bytes: u64) -> Option<Seconds> {
        self.host_link.map(|bandwidth| Bytes(bytes as f64) / bandwidth)
    }

    fn startup(&self) -> Cost {
        self.platform().startup()
    }

    fn memory_bytes(&self) -> u64 {
        self.platform().dram.capacity
    }

    fn room(&self, running: Option<(&Launch, &Count)>) -> Room {
        match &self.model {
            Model::Gpu(gpu) => gpu.room(running),
            Model::Systolic(systolic) => systolic.room(running.map(|(launch, _)| launch)),
            Model::Dataflow(dataflow) => dataflow.room(running.map(|(_, count)| count)),
        }
    }

    fn retention(&self) -> Retention {
        if let Model::Dataflow(dataflow) = &self.model { dataflow.retention } else { Retention::default() }
    }

    fn reprice(&self, launch: &Launch, count: &Count, resident: BufferSet, request: &Request) -> Cost {
        let request = &request.pinning(&launch.pinned);
        let cost = match &self.model {
            Model::Gpu(gpu) => gpu.reprice(&launch.body, count, resident, request),
            Model::Systolic(systolic) => systolic.reprice(&launch.body, count, resident, request),
            Model::Dataflow(dataflow) => dataflow.reprice(&launch.body, count, resident, request),
        };
        cost.unwrap_or(launch.cost)
    }

    fn prefetch(&self, during: &Cost, next: &Cost, at_best: &Cost, bytes: u64) -> Prefetch {
        match &self.model {
            Model::Gpu(_) => Prefetch::default(),
            Model::Systolic(systolic) => systolic.platform.prefetch(during, next, at_best, bytes),
            Model::Dataflow(dataflow) => dataflow.prefetch(during, next, at_best, bytes),
        }
    }

    fn caveats(&self) -> Vec<String> {
        let assumed = self.figures.iter().filter(|figure| matches!(figure.provenance, Provenance::Assumed(_))).count();
        let (name, all) = (&self.name, self.figures.len());
        let basis = if self.calibrated() { "is calibrated" } else { "is datasheet-only" };
        let mut caveats = vec![format!("{name} {basis}, and {assumed} of its {all} figures are assumed")];
        if self.calibrated() && !self.overrides.is_empty() {
            let keys = self.overrides.iter().map(|(key, _)| format!("`{}`", key.trim())).unique().join(", ");
            caveats.push(format!("the measured errors are those of {name} before changing {keys}"));
        }
        if !self.not_modelled.is_empty() {
            caveats.push(format!("not modelled on {name}: {}", self.not_modelled.join("; ")));
        }
        if matches!(self.room(None).keeper, Keeper::Scratchpads(2..)) {
            caveats.push("a tensor that stays on chip is taken to be as near to each core as its own tiles".to_owned());
        }
        caveats
    }

    fn evidence(&self) -> &[Evidence] {
        &self.evidence
    }
}
