//! The passes, in order.

use std::sync::Arc;

use fusewright_graph::{DType, Graph, Op, Source};
use fusewright_kernel::{Request, Target};
use itertools::Itertools;

use crate::canonicalise::{Hoisted, hoist};
use crate::fusion::{PriceList, choose_steps};
use crate::schedule::{Action, Program};
use crate::storage::{self, Storage};
use crate::{Fusion, Options, Retype, Schedule, TooLarge, canonicalise};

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
    /// A choice of type covers nothing.
    #[error("`{0}` matches no floating-point input, weight or state")]
    NothingToRetype(Retype),
}

impl CompileError {
    /// Where in the program the cause lies, if it lies there.
    pub fn place(&self) -> Option<&Source> {
        match self {
            Self::TooLarge(TooLarge { place, .. }) | Self::Unschedulable { place, .. } => Some(place),
            Self::NothingToRetype(_) => None,
        }
    }
}

/// The schedule of the least score under a request.
pub(crate) fn solve(
    graph: &Graph,
    target: &dyn Target,
    options: &Options,
    request: &Request,
) -> Result<Schedule, CompileError> {
    options.observer.begin("simplifying");
    let mut stored = storage::of_parameters(graph, &options.retypes)?;
    let Hoisted { load, run, made_of } = hoist(&canonicalise(graph)?);
    for (weight, hoisted) in made_of.into_iter().zip(load.outputs()) {
        let (written, own) = (graph[graph.parameters()[weight].id].ty.dtype, load[hoisted.value].ty.dtype);
        stored.push(if own.is_float() && stored[weight] != written { stored[weight] } else { own });
    }
    let (run, mut planner) = (Arc::new(run), Planner { prices: PriceList::new(target, options, request), options });
    let unfused = planner.plan(&run, &stored, Fusion::None)?;
    let unfused_latency = unfused.latency();
    let program = match options.fusion {
        Fusion::None => unfused,
        // A search by estimates could lose to its own baseline, in which case the baseline stands.
        Fusion::Saturate => {
            let saturated = planner.plan(&run, &stored, Fusion::Saturate).ok();
            saturated.filter(|saturated| saturated.score(request) < unfused.score(request)).unwrap_or(unfused)
        }
        fusion => planner.plan(&run, &stored, fusion)?,
    };
    Ok(Schedule::new(load, program, unfused_latency, target, options))
}

struct Planner<'a> {
    prices: PriceList<'a>,
    options: &'a Options,
}

impl Planner<'_> {
    /// The steps of a graph whose parameters are `stored` in these types. A region is planned once, however often it runs.
    fn plan(&mut self, graph: &Arc<Graph>, stored: &[DType], fusion: Fusion) -> Result<Program, CompileError> {
        let (storage, assumed_trips) =
            (Storage::new(graph, stored, storage::for_all_floats(&self.options.retypes)), self.options.trips);
        let mut program = choose_steps(graph, &storage, fusion, &mut self.prices, self.options)?;
        for step in program.steps.iter_mut().filter(|step| matches!(step.action, Action::Control)) {
            let node = &graph[step.op()];
            let stored = node.operands.iter().map(|&operand| storage.dtype(operand)).collect_vec();
            // A conditional's first operand is not passed on.
            let mut plan =
                |region: &Arc<Graph>| self.plan(region, &stored[stored.len() - region.parameters().len()..], fusion);
            step.action = match &node.op {
                Op::Loop { body, trips: Some(trips), .. } => Action::Repeat { body: plan(body)?, trips: *trips },
                Op::Loop { condition, body, trips: None } => {
                    Action::While { condition: plan(condition)?, body: plan(body)?, assumed_trips }
                }
                op => Action::Branch(op.regions().into_iter().map(plan).try_collect()?),
            };
        }
        Ok(program)
    }
}
