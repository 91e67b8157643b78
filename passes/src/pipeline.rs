//! The passes, in order.

use std::sync::Arc;

use fusewright_graph::Graph;
use fusewright_kernel::{Request, Target};
use fusewright_schedule::Module;
use itertools::Itertools;

use crate::canonicalise::{Hoisted, hoist};
use crate::fusion::PriceList;
use crate::memory::{MemoryPlanner, pad_rows};
use crate::planner::Planner;
use crate::program::Program;
use crate::{Compilation, CompileError, Fusion, LayoutMode, Options, Pass, Pin, Statistics, pin, simplify, storage};

/// The schedule of the least score under a request, then changed as the pins say.
pub(crate) fn solve(
    graph: &Graph,
    target: &dyn Target,
    options: &Options,
    request: &Request,
    pins: &[Pin],
) -> Result<Compilation, CompileError> {
    options.observer.begin("simplifying");
    let mut stored = storage::of_parameters(graph, &options.retypes)?;
    let mut statistics = Statistics::default();
    let simplified = statistics.timed(Pass::Algebra, |statistics| simplify(graph, options, statistics))?;
    let Hoisted { load, run, made_of } = statistics.timed(Pass::Hoist, |_| hoist(&simplified));
    drop(simplified);
    for (weight, hoisted) in made_of.into_iter().zip(load.outputs()) {
        let (written, own) = (graph[graph.parameters()[weight].id].ty.dtype, load[hoisted.value].ty.dtype);
        stored.push(if own.is_float() && stored[weight] != written { stored[weight] } else { own });
    }
    let (run, mut planner) = (Arc::new(run), Planner::new(PriceList::new(target, options, request), options));
    *planner.statistics() = statistics;
    let subject = planner.subject(&run, &stored);
    let mut memory = MemoryPlanner::new(target, request.clone());
    let mut plan = |fusion| {
        let program = planner.plan(&subject, fusion);
        program.map(|program| planner.statistics().timed(Pass::Memory, |_| memory.plan(program)))
    };
    let (mut program, mut winner) = (plan(Fusion::None)?, Fusion::None);
    let unfused_latency = program.latency();
    // Each mode follows the same others, whose searches correct its estimates, so it gives the same result as a rival
    // as on its own. A search by estimates could lose to a rival, the more so once memory is planned.
    let modes = [Fusion::Greedy, Fusion::GreedyAll, Fusion::Saturate, Fusion::Exact];
    let mut failure = None;
    for fusion in modes.into_iter().filter(|&fusion| fusion <= options.fusion) {
        match plan(fusion) {
            Ok(next) if options.fusion < Fusion::Saturate || next.score(request) <= program.score(request) => {
                (program, winner) = (next, fusion)
            }
            Err(error) if fusion == options.fusion => {
                failure = Some(format!("{fusion} fusion failed, so a simpler mode stands: {error}"))
            }
            _ => {}
        }
    }
    let mut statistics = std::mem::take(planner.statistics());
    statistics.winner = winner;
    if statistics.timed(Pass::Memory, |_| pad_rows(&mut program, target, request)) != Ok(false) {
        program = statistics.timed(Pass::Memory, |_| memory.plan(program));
    }
    let mut pinned = Vec::new();
    if !pins.is_empty() {
        pinned = statistics.timed(Pass::Pin, |_| pin::apply(pins, &mut program, target, request))?;
        program = statistics.timed(Pass::Memory, |_| memory.plan(program));
    }
    let schedule =
        statistics.timed(Pass::List, |_| Compilation::new(load, program, unfused_latency, target, options, request));
    let warnings = pinned.into_iter().chain(statistics.warnings()).chain(planner.warnings).chain(failure);
    let mut schedule = schedule.warning_of(warnings);
    schedule.statistics = statistics;
    Ok(schedule)
}

/// The steps of a module's work at load. They run once, so they get the cheapest search that fuses at all.
pub(crate) fn plan_load(module: &Module, target: &dyn Target, options: &Options) -> Result<Program, CompileError> {
    let (graph, observer) = (&module.load_graph, options.observer.clone());
    let options = Options {
        fusion: Fusion::Greedy,
        layout: LayoutMode::Fixed,
        numerics: options.numerics,
        observer,
        ..Options::default()
    };
    let stored = graph.parameters().iter().map(|parameter| graph[parameter.id].ty.dtype).collect_vec();
    let mut planner = Planner::new(PriceList::new(target, &options, &module.request), &options);
    planner.plan(&planner.subject(graph, &stored), options.fusion)
}
