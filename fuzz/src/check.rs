//! What must hold of a refusal, a program and a schedule. Each function panics where it does not.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex};

use fusewright_graph::testing::{assert_close, random_arguments};
use fusewright_graph::{Graph, Id, Op, Tensor, interpret};
use fusewright_kernel::{Counted, Numerics};
use fusewright_lang::{Diagnostic, ir, stablehlo};
use fusewright_passes::{Annotated, Backend, Compilation, CompileError, Options, SideError, compile};
use fusewright_targets::Chip;

/// One of each family.
static CHIPS: LazyLock<[Chip; 3]> =
    LazyLock::new(|| ["h100", "tpu-v5e", "edge-npu"].map(|name| Chip::builtin(name).unwrap()));

/// The hashes of the programs that have passed. Most mutants that parse mean what their parent did.
static PASSED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// The most nodes of a program that is compiled, and the most work of one that is run.
const NODES: u128 = 150;
const WORK: u128 = 50_000;

/// Whatever a front end makes of a file.
pub fn reading(outcome: Result<Graph, Diagnostic>) {
    match outcome {
        Ok(graph) => program(&graph),
        Err(error) => refusal(error),
    }
}

/// An error renders, in a short message that holds nothing that a terminal would act on.
pub fn refusal(error: impl Into<SideError>) {
    // The front door shows other errors as the titles of diagnostics.
    let message = error.into().downcast().map_or_else(|other| Diagnostic::new(other.to_string()), |it| *it).to_string();
    assert!((1..10_000).contains(&message.len()), "a message of {} bytes", message.len());
    assert!(!message.contains(|it: char| it.is_control() && it != '\n'), "a control character in {message:?}");
}

/// A program prints as IR that parses back. A small one compiles, and a tiny one runs as it is interpreted.
fn program(graph: &Graph) {
    if total(graph, &|_, _| 1) > 20 * NODES {
        return;
    }
    let text = printing(graph);
    let mut hasher = DefaultHasher::new();
    graph.hash(&mut hasher);
    let hash = hasher.finish();
    if total(graph, &|_, _| 1) > NODES || PASSED.lock().unwrap().contains(&hash) {
        return;
    }
    // Any program may be ill-conditioned, so every rounding stays.
    let mut options = Options::default();
    options.numerics = Numerics::Strict;
    let position = hash as usize % CHIPS.len();
    options.backend = (position == 0).then_some(Backend::Triton);
    match compile(graph, &CHIPS[position], &options) {
        Ok(schedule) => {
            estimates(&schedule);
            if is_tiny(graph) {
                execution(graph, &schedule, &random_arguments(graph, 0));
            }
            emission(graph, &schedule, options.backend);
        }
        Err(error @ CompileError::TooLarge(_)) => refusal(error),
        // Not every chip has links, or so many.
        Err(error) if graph.devices().is_some() => refusal(error),
        Err(error) => panic!("{error}\n{text}"),
    }
    PASSED.lock().unwrap().insert(hash);
}

fn printing(graph: &Graph) -> String {
    let text = ir::print(graph);
    let parsed = ir::parse("printed.fwir", &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert!(parsed == *graph, "it parses back as another program:\n{text}");
    text
}

/// Estimates are finite, and every launch takes time.
pub fn estimates(schedule: &Compilation) {
    let (latency, energy) = (schedule.latency().0, schedule.energy().0);
    let totals = [latency, energy, schedule.unfused_latency().0, schedule.timeline().overlap().0];
    assert!(totals.iter().all(|total| (0.0..f64::INFINITY).contains(total)), "the totals are {totals:?}");
    for kernel in schedule.kernels() {
        assert!(kernel.cost.latency.0 > 0.0 || kernel.io_bytes == 0, "no time for {kernel:?}");
        assert!(kernel.cost.floor.0 <= kernel.cost.latency.0 * (1.0 + 1e-9), "faster than its floor: {kernel:?}");
    }
    schedule.module().verify().unwrap();
    assert!(!schedule.module().to_string().is_empty() || schedule.kernels().is_empty());
}

/// A schedule gives the interpreter's values, and launches and moves what it reports.
pub fn execution(graph: &Graph, schedule: &Compilation, arguments: &[Tensor]) {
    let Ok(expected) = interpret(graph, arguments) else { return };
    let (values, Counted { kernels, tile_bytes, .. }) = schedule.run(arguments).unwrap();
    assert_close(&values, &expected, "executed");
    let warns_of = |words| schedule.warnings().iter().any(|warning| warning.contains(words));
    if !["dearest branch", "trip count", "uniform routing"].into_iter().any(warns_of) {
        let reported = schedule.kernels().iter().fold((0, 0), |(launches, bytes), kernel| {
            (launches + kernel.count, bytes + kernel.count * kernel.tile_bytes)
        });
        assert_eq!((kernels, tile_bytes), reported, "the launches and bytes, counted and reported");
    }
}

/// The optimised IR and the emitted StableHLO read back, with the same values. Triton is emitted or refused.
pub fn emission(graph: &Graph, schedule: &Compilation, backend: Option<Backend>) {
    if let Some(Err(error)) = (backend == Some(Backend::Triton)).then(|| fusewright_emit::triton(schedule.module())) {
        refusal(error);
    }
    let optimised = Annotated::scheduled(schedule, true).unwrap().graph;
    printing(&optimised);
    let text = match fusewright_emit::stablehlo(schedule.module()) {
        Ok(emitted) => emitted.text,
        Err(error) => return refusal(error),
    };
    if is_tiny(graph) && !graph.outputs().is_empty() {
        let read = stablehlo::lower("emitted.mlir", &text, &Default::default());
        let read = read.unwrap_or_else(|error| panic!("{error}\n{text}")).graph;
        let arguments = random_arguments(graph, 0);
        if let Ok(expected) = interpret(graph, &arguments) {
            assert_close(&interpret(&read, &arguments).unwrap(), &expected, "emitted");
            assert_close(&interpret(&optimised, &arguments).unwrap(), &expected, "optimised");
        }
    }
}

/// Whether a program runs on one device in a few milliseconds.
pub fn is_tiny(graph: &Graph) -> bool {
    let work = |graph: &Graph, id: Id| {
        let (node, types) = (&graph[id], graph.result_types(id));
        let elements = types.iter().map(|ty| ty.shape.iter().map(|&it| it.max(1) as f64).product::<f64>()).sum::<f64>();
        let each = match &node.op {
            Op::ReduceWindow { windows, .. } | Op::ReduceWith { windows, .. } => {
                windows.iter().map(|window| window.size as f64).product()
            }
            Op::Loop { trips, .. } => trips.map_or(f64::INFINITY, |trips| (trips as f64).powi(3)),
            _ => 1.0,
        };
        (elements * each + graph.product_macs(id) as f64) as u128
    };
    graph.devices().is_none() && total(graph, &work) <= WORK
}

/// The sum of a measure over all nodes, with those in regions.
fn total(graph: &Graph, measure: &dyn Fn(&Graph, Id) -> u128) -> u128 {
    let inside = graph.ids().flat_map(|id| graph[id].op.regions()).map(|region| total(region, measure));
    graph.ids().map(|id| measure(graph, id)).chain(inside).fold(0, u128::saturating_add)
}
