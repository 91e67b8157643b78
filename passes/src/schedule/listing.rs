//! Lists a program's launches for a report.

use fusewright_graph::{DType, Graph, Id, Op, Pattern, Source};
use fusewright_kernel::{Bound, Cost, Count, Counter, Exchange, Launch, Operation, Prefetch};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::program::{Action, AxisOrder, Placement, Program, Step, stem, telling_buffers};

/// A kernel of a schedule. Its figures are for one launch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelRun {
    /// An identifier that no other kernel of the schedule has.
    pub name: String,
    /// What it computes, such as `conv+add+max`.
    pub ops: String,
    /// The kind that measurements know it by, such as `16-bit convolution` or `element-wise`.
    pub kind: String,
    /// Where its ops came from, in order.
    pub sources: Vec<Source>,
    /// The number of results that it stores, or that its split does.
    pub outputs: usize,
    /// Its launches in one run.
    pub count: u64,
    /// The estimate, with the tensors that it finds or leaves on chip.
    pub cost: Cost,
    /// What of that is hidden behind the launch before.
    pub prefetch: Prefetch,
    /// The whole tensors that stay on chip while it runs.
    pub kept_bytes: u64,
    /// Each operand and result once.
    pub io_bytes: u64,
    /// What all its tiles load and store.
    pub tile_bytes: u64,
    /// Its tile sizes: those of the result's axes, then after a slash those of the folded ones.
    pub tile: String,
    /// The axis orders that it reads and stores, where they are not as written.
    pub layout: String,
    /// The target's other choices.
    pub mapping: String,
    /// Equal for kernels that do the same work under the same schedule.
    pub class: usize,
}

#[derive(Default)]
pub(super) struct Listing {
    pub kernels: Vec<KernelRun>,
    pub warnings: IndexSet<String>,
    /// The figures of each launch seen so far, by its address: the price list shares them.
    launches: FxHashMap<usize, KernelRun>,
    classes: IndexSet<(String, String, String, [u64; 2])>,
}

impl Listing {
    pub fn of(program: &Program) -> Self {
        let mut listing = Self::default();
        listing.add(program, 1);
        listing
    }

    fn add(&mut self, program: &Program, count: u64) {
        let graph = &*program.graph;
        for (place, step) in program.steps.iter().enumerate() {
            match &step.action {
                Action::Kernel { scheduled, ops, .. } => {
                    let ops = if ops.is_empty() { None } else { Some(&ops[..]) };
                    for (position, launch) in scheduled.launches.iter().enumerate() {
                        let mut figures = self
                            .launches
                            .entry(std::ptr::from_ref(launch).addr())
                            .or_insert_with(|| of_launch(launch))
                            .clone();
                        if let Some(placement) = program.placement(place) {
                            figures.place(placement, position);
                        }
                        // What combines a split belongs with what it combines.
                        if let Some(first) = self.kernels.last().filter(|_| position > 0) {
                            figures.kind.clone_from(&first.kind);
                        }
                        let part = (scheduled.launches.len() > 1).then(|| ["partial", "combine"][position.min(1)]);
                        self.warnings.extend(launch.warnings.iter().cloned());
                        self.push(figures, Names::of(graph, step, ops, part), step, position, count);
                    }
                }
                Action::Routine(cost) => {
                    let (op, bytes) = (&graph[step.op()].op, program.storage.bytes_around(graph, step.op()));
                    let figures = KernelRun { cost: *cost, io_bytes: bytes, tile_bytes: bytes, ..untiled(op) };
                    self.push(figures, Names::of(graph, step, Some(&[step.op()]), None), step, 0, count);
                    self.warnings.insert(roughness(op, graph.source(step.op()), cost.bound));
                }
                Action::Exchange(priced) => {
                    let (op, cost, bytes) = (&graph[step.op()].op, priced.cost, priced.io_bytes);
                    let mapping = participants(&priced.exchange);
                    let mut figures = KernelRun { cost, io_bytes: bytes, tile_bytes: bytes, mapping, ..untiled(op) };
                    if cost.uses_network {
                        figures.kind += " between nodes";
                    }
                    self.push(figures, Names::of(graph, step, Some(&[step.op()]), None), step, 0, count);
                    self.warnings.extend(priced.warnings.iter().cloned());
                }
                action => {
                    self.warnings.extend(assumption(action, graph.source(step.op())));
                    for (region, runs) in action.regions().into_iter().filter(|&(_, runs)| runs > 0) {
                        self.add(region, count.saturating_mul(runs));
                    }
                }
            }
        }
    }

    fn push(
        &mut self,
        figures: KernelRun,
        Names { stem, ops, sources }: Names,
        step: &Step,
        launch: usize,
        count: u64,
    ) {
        let amounts = [figures.cost.latency.0.to_bits(), figures.tile_bytes];
        let (class, _) = self.classes.insert_full((ops.clone(), figures.tile.clone(), figures.layout.clone(), amounts));
        let name = format!("{stem}_{}", step.numbers.get(launch).copied().unwrap_or(self.kernels.len()));
        self.kernels.push(KernelRun { name, ops, sources, outputs: step.writes.len(), count, class, ..figures });
    }
}

impl KernelRun {
    fn place(&mut self, placement: &Placement, launch: usize) {
        (self.cost, self.kept_bytes) = (placement.costs[launch], placement.kept_bytes);
        self.cost.onchip_bytes += placement.core_bytes;
        if launch == 0 {
            self.prefetch = placement.prefetch;
        }
    }
}

fn untiled(op: &Op) -> KernelRun {
    KernelRun { kind: op.name().into(), tile: "untiled".into(), layout: "as written".into(), ..KernelRun::default() }
}

fn participants(&Exchange { pattern, members, stride, devices, .. }: &Exchange) -> String {
    if pattern == Pattern::Permute || members == devices {
        return format!("{devices} devices");
    }
    format!("{members} of {devices} devices, {stride} apart")
}

fn of_launch(Launch { body, plan, cost, mapping, .. }: &Launch) -> KernelRun {
    let order = |buffer: usize| AxisOrder::new(&body.buffers()[buffer].layout.order);
    let mut counter = Counter::new(body);
    let count = counter.count(plan);
    KernelRun {
        kind: if cost.bound == Bound::Host { "host work".to_owned() } else { kind(count) },
        cost: *cost,
        io_bytes: body.io_bytes(),
        tile_bytes: count.tile_bytes(),
        tile: plan.describe(body),
        layout: telling_buffers(body).into_iter().flatten().map(order).dedup().join(" to "),
        mapping: mapping.clone(),
        ..KernelRun::default()
    }
}

fn kind(count: &Count) -> String {
    let Some(bits) = count.products.iter().flat_map(|product| product.dtypes).map(DType::bits).max() else {
        let reduces = count.work.iter().any(|work| matches!(work.operation, Operation::Reduce(_)));
        return if reduces { "reduction" } else { "element-wise" }.to_owned();
    };
    let is_convolution = count.products.iter().any(|product| !product.axes.taps.is_empty());
    let product = if count.is_attention() { "attention" } else { "matmul" };
    format!("{bits}-bit {}", if is_convolution { "convolution" } else { product })
}

fn roughness(op: &Op, place: &Source, bound: Bound) -> String {
    match op {
        Op::Opaque(opaque) => {
            format!("`{}`{} is opaque: it is costed by its bytes alone", opaque.name, place.mention())
        }
        _ if bound == Bound::Host => format!("`{}` runs on the host, and is costed by its roofline", op.name()),
        _ => format!(
            "`{}` is not tiled: it is costed by a roofline, as one pass over its operands and results",
            op.name()
        ),
    }
}

fn assumption(action: &Action, place: &Source) -> Option<String> {
    let at = place.mention();
    match action {
        Action::While { assumed_trips: Some(trips), .. } => {
            Some(format!("the trip count of the loop{at} is unknown, and assumed to be {trips}"))
        }
        Action::While { assumed_trips: None, .. } => {
            Some(format!("the trip count of the loop{at} is unknown, so it counts once; set one with `--trips N`"))
        }
        Action::Branch(_) => Some(format!("the conditional{at} is costed as its dearest branch")),
        _ => None,
    }
}

struct Names {
    stem: &'static str,
    ops: String,
    sources: Vec<Source>,
}

impl Names {
    /// A kernel with no ops changes a layout. `part` says which launch of a split this is.
    fn of(graph: &Graph, step: &Step, ops: Option<&[Id]>, part: Option<&str>) -> Self {
        let Some(ops) = ops else {
            return Self { stem: "relayout", ops: "relayout".into(), sources: vec![graph.source(step.op()).clone()] };
        };
        let (stem, listed) = (stem(graph, ops), ops.iter().map(|&op| graph[op].op.name()).join("+"));
        let sources = ops.iter().map(|&op| graph.source(op)).filter(|source| !source.as_str().is_empty());
        let ops = part.map(|part| format!("({part}) {listed}")).unwrap_or(listed);
        Self { stem, ops, sources: sources.unique().cloned().collect() }
    }
}
