//! The passes, in order.

use std::sync::Arc;

use fusewright_graph::{Graph, Op, Source};
use fusewright_kernel::Target;
use itertools::Itertools;

use crate::canonicalise::{Hoisted, hoist};
use crate::fusion::{PriceList, choose_steps};
use crate::schedule::{Action, Program};
use crate::{Fusion, Options, Schedule, TooLarge, canonicalise};

/// Why a graph has no schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    /// The program is at the edge of the IR's limits.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The chip cannot run an op, alone or fused.
    #[error("{target} cannot run `{op}`: {reason}")]
    Unschedulable {
        /// The chip's name.
        target: String,
        /// The op's name.
        op: String,
        /// What the chip or the kernel builder said.
        reason: String,
        /// Where the op came from.
        place: Source,
    },
}

impl CompileError {
    /// Where in the program the cause lies.
    pub fn place(&self) -> &Source {
        match self {
            Self::TooLarge(TooLarge { place, .. }) | Self::Unschedulable { place, .. } => place,
        }
    }
}

/// Optimises a graph for a target, and schedules it.
pub fn compile(graph: &Graph, target: &dyn Target, options: &Options) -> Result<Schedule, CompileError> {
    let Hoisted { load, run } = hoist(&canonicalise(graph)?);
    let (run, mut prices) = (Arc::new(run), PriceList::new(target, options));
    let unfused = plan(&run, Fusion::None, &mut prices, options)?;
    let unfused_latency = unfused.latency();
    let program = match options.fusion {
        Fusion::None => unfused,
        // A search by estimates could lose to its own baseline, in which case the baseline stands.
        Fusion::Saturate => Program::faster(plan(&run, Fusion::Saturate, &mut prices, options)?, unfused),
        fusion => plan(&run, fusion, &mut prices, options)?,
    };
    Ok(Schedule::new(load, program, unfused_latency, target))
}

/// The steps of a graph. A region is planned once, however often it runs.
fn plan(
    graph: &Arc<Graph>,
    fusion: Fusion,
    prices: &mut PriceList,
    options: &Options,
) -> Result<Program, CompileError> {
    let mut steps = choose_steps(graph, fusion, prices, options)?;
    for step in steps.iter_mut().filter(|step| matches!(step.action, Action::Control)) {
        let mut plan = |region| plan(region, fusion, prices, options);
        step.action = match &graph[step.op()].op {
            Op::Loop { body, trips: Some(trips), .. } => Action::Repeat { body: plan(body)?, trips: *trips },
            Op::Loop { condition, body, trips: None } => {
                Action::While { condition: plan(condition)?, body: plan(body)?, assumed_trips: options.trips }
            }
            op => Action::Branch(op.regions().into_iter().map(plan).try_collect()?),
        };
    }
    Ok(Program { graph: graph.clone(), steps })
}
