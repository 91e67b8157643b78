//! Follows data through a schedule: what each kernel computes, whose results it reads, and what is live meanwhile.

use fusewright_graph::DType;
use fusewright_kernel::{Counter, Launch, Product};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::memory;
use crate::program::{Action, Program, Slot};

/// What a profiler would show of a schedule, beside its costs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trace {
    /// One for each of [`Compilation::kernels`](super::Compilation::kernels), in that order.
    pub kernels: Vec<Traced>,
    /// The weights that the run needs.
    pub weight_bytes: u64,
    /// The inputs and the state.
    pub input_bytes: u64,
}

/// One launch in a [`Trace`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Traced {
    /// Its multiply-accumulates, without skipped tiles and padding, and at most those of its ops as they are written.
    pub macs: u64,
    /// Its element-wise and reducing operations. An op that is not tiled counts none.
    pub vector_ops: u64,
    /// The wider operand type of its largest product.
    pub product: Option<DType>,
    /// The positions of the kernels whose results it reads, all before its own. A loop is followed for one trip.
    pub producers: Vec<usize>,
    /// The computed tensors that are live while it runs.
    pub live_bytes: u64,
}

/// The kernels that a value comes from.
type Producers = Vec<usize>;

#[derive(Default)]
struct Tracer {
    kernels: Vec<Traced>,
    /// The work of each launch seen so far, by its address: the price list shares them.
    launches: FxHashMap<usize, Traced>,
}

impl Trace {
    pub(super) fn of(program: &Program) -> Self {
        let mut tracer = Tracer::default();
        tracer.follow(program, &[], 0);
        let [weight_bytes, input_bytes] = memory::parameter_bytes(program);
        Self { kernels: tracer.kernels, weight_bytes, input_bytes }
    }
}

impl Tracer {
    /// Gives the producers of each output. `arguments` end with those of the parameters, since a conditional's
    /// operands start with its index. `around` is the memory that the enclosing programs hold meanwhile.
    fn follow(&mut self, program: &Program, arguments: &[Producers], around: u64) -> Vec<Producers> {
        let parameters = program.graph.parameters().iter().map(|parameter| Slot::written(parameter.id));
        let mut origins: FxHashMap<_, _> = parameters.rev().zip(arguments.iter().rev().cloned()).collect();
        for (step, live) in program.steps.iter().zip(memory::live_bytes(program)) {
            let operands = step.reads.iter().map(|slot| origins.get(slot).cloned().unwrap_or_default()).collect_vec();
            let live_bytes = around.saturating_add(live);
            let mut producers = operands.iter().flatten().copied().sorted().dedup().collect_vec();
            for launch in 0..step.action.launches() {
                let work = self.work(&step.action, launch);
                let written: u128 = step.ops().iter().map(|&op| program.graph.product_macs(op)).sum();
                let macs = work.macs.min(written.try_into().unwrap_or(u64::MAX));
                self.kernels.push(Traced { producers, live_bytes, macs, ..work });
                producers = vec![self.kernels.len() - 1];
            }
            let mut results = Vec::new();
            for (region, _) in step.action.regions().into_iter().filter(|&(_, runs)| runs > 0) {
                results = self.follow(region, &operands, live_bytes);
            }
            for &slot in &step.writes {
                origins.insert(slot, results.get(slot.position(&program.graph)).unwrap_or(&producers).clone());
            }
        }
        let outputs = program.graph.outputs().iter().map(|output| origins.get(&Slot::written(output.value)));
        outputs.map(|producers| producers.cloned().unwrap_or_default()).collect()
    }

    fn work(&mut self, action: &Action, launch: usize) -> Traced {
        let Action::Kernel { scheduled, .. } = action else { return Traced::default() };
        let launch = &scheduled.launches[launch];
        self.launches.entry(std::ptr::from_ref(launch).addr()).or_insert_with(|| count(launch)).clone()
    }
}

fn count(Launch { body, plan, .. }: &Launch) -> Traced {
    let mut counter = Counter::new(body);
    let count = counter.count(plan);
    let largest = count.products.iter().max_by_key(|product| product.macs.total);
    Traced {
        macs: count.products.iter().map(|product| product.unpadded_macs(body)).fold(0, u64::saturating_add),
        vector_ops: count.work.iter().map(|work| work.elements.total).fold(0, u64::saturating_add),
        product: largest.map(Product::dtype),
        ..Traced::default()
    }
}
