//! Runs a program's steps: kernels through the tile executor, and the ops that have no body through the interpreter.

use fusewright_graph::{DType, Device, Graph, Observer, Op, Scalar, Tensor, limits};
use fusewright_kernel::{Counted, ExecuteError, Launch, Layout, Memory, execute};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::program::{Action, Program, Scheduled, Slot, Step};

/// Why a schedule did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The arguments are wrong, or the program is past the interpreter's limits.
    #[error(transparent)]
    Interpreter(#[from] fusewright_graph::RunError),
    /// The schedule was made with [`Options::retypes`](crate::Options::retypes).
    #[error("a program that is costed in other types cannot be run")]
    Retyped,
    /// A launch failed.
    #[error(transparent)]
    Kernel(#[from] ExecuteError),
}

impl RunError {
    /// Whether another device's error may be the cause of it.
    pub fn is_stranded(&self) -> bool {
        matches!(self, Self::Interpreter(error) if error.is_stranded())
    }
}

pub(super) fn run(
    program: &Program,
    device: &Device,
    arguments: &[Tensor],
    observer: &Observer,
) -> Result<(Vec<Tensor>, Counted), RunError> {
    let mut runner = Runner { device: device.clone(), observer: observer.clone(), ..Runner::default() };
    let outputs = runner.program(program, arguments)?;
    Ok((outputs, runner.counted))
}

#[derive(Default)]
struct Runner {
    counted: Counted,
    trips: u64,
    device: Device,
    /// The outermost program takes it, so that regions report nothing.
    observer: Observer,
}

/// The values that a program's steps have written and will still read.
struct Frame<'a> {
    graph: &'a Graph,
    arguments: &'a [Tensor],
    device: usize,
    slots: FxHashMap<Slot, Stored>,
}

enum Stored {
    /// As a kernel left it. The next kernel must expect the same layout.
    Laid(Memory),
    Plain(Tensor),
}

impl Runner {
    fn program(&mut self, program: &Program, arguments: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
        let device = self.device.number();
        let mut frame = Frame { graph: &program.graph, arguments, device, slots: FxHashMap::default() };
        let observer = std::mem::take(&mut self.observer);
        for (done, (step, dying)) in program.steps.iter().zip(program.deaths()).enumerate() {
            observer.reach("running kernels", done, program.steps.len());
            if let Action::Kernel { scheduled, tables, .. } = &step.action {
                self.kernel(scheduled, tables, step, &mut frame)?;
            } else {
                let operands = step.reads.iter().map(|&slot| frame.tensor(slot)).collect();
                let results = self.other(step, frame.graph, operands)?;
                for &slot in &step.writes {
                    frame.slots.insert(slot, Stored::Plain(results[slot.position(frame.graph)].clone()));
                }
            }
            dying.iter().for_each(|slot| drop(frame.slots.remove(slot)));
        }
        Ok(frame.graph.outputs().iter().map(|output| frame.tensor(Slot::written(output.value))).collect())
    }

    fn kernel(
        &mut self,
        scheduled: &Scheduled,
        tables: &[Option<Slot>],
        step: &Step,
        frame: &mut Frame,
    ) -> Result<(), RunError> {
        let inputs = step.inputs();
        let mut contents = inputs.iter().copied().map(Some).chain(tables.iter().copied());
        let memories =
            scheduled.launches[0].executed().body.buffers().iter().map(|buffer| match contents.next().flatten() {
                Some(slot) => frame.take(slot, &buffer.layout),
                None => Memory::zeroed(&buffer.ty, &buffer.layout),
            });
        let mut memories = memories.collect_vec();
        for launch in scheduled.launches.iter().map(Launch::executed) {
            self.counted += execute(&launch.body, &launch.plan, launch.cost.onchip_bytes, &mut memories)?;
        }
        frame.slots.extend(inputs.iter().chain(&step.writes).copied().zip(memories.into_iter().map(Stored::Laid)));
        Ok(())
    }

    fn other(&mut self, step: &Step, graph: &Graph, mut values: Vec<Tensor>) -> Result<Vec<Tensor>, RunError> {
        let holds = |verdict: Vec<Tensor>| verdict[0].elements()[0] != Scalar::ZERO;
        let too_long = || fusewright_graph::RunError::Trips { place: graph.source(step.op()).clone() };
        match &step.action {
            Action::Repeat { body, trips } => {
                self.count_trips(*trips).ok_or_else(too_long)?;
                (0..*trips).try_fold(values, |carried, _| self.program(body, &carried))
            }
            Action::While { condition, body, .. } => {
                while holds(self.program(condition, &values)?) {
                    self.count_trips(1).ok_or_else(too_long)?;
                    values = self.program(body, &values)?;
                }
                Ok(values)
            }
            Action::Branch(branches) => {
                let choice = usize::try_from(values[0].elements()[0].as_int()).unwrap_or(usize::MAX);
                self.program(&branches[choice.min(branches.len() - 1)], &values[1..])
            }
            action => {
                let (op, place) = (&graph[step.op()].op, graph.source(step.op()));
                let results = self.device.evaluate(op, &values.iter().collect_vec(), Some(place))?;
                if matches!(action, Action::Routine(_) | Action::Exchange(_)) {
                    self.counted.kernels += 1;
                    self.counted.tiles += 1;
                    self.counted.tile_bytes += values.iter().chain(&results).map(|it| it.ty().bytes()).sum::<u64>();
                }
                Ok(results)
            }
        }
    }

    fn count_trips(&mut self, trips: u64) -> Option<()> {
        self.trips = self.trips.saturating_add(trips);
        (self.trips <= limits::INTERPRETED_TRIPS).then_some(())
    }
}

impl Frame<'_> {
    fn tensor(&self, slot: Slot) -> Tensor {
        match (self.slots.get(&slot), &self.graph[slot.value].op) {
            (Some(Stored::Laid(memory)), _) => memory.to_tensor(),
            (Some(Stored::Plain(tensor)), _) | (None, Op::Constant(tensor)) => tensor.clone(),
            (None, &Op::Parameter(position)) => self.arguments[position].clone(),
            (None, Op::Device(_)) => Tensor::scalar(DType::I32, Scalar::from_i64(self.device as i64, DType::I32)),
            _ => unreachable!("a step reads only what an earlier one wrote, and none has overwritten"),
        }
    }

    fn take(&mut self, slot: Slot, layout: &Layout) -> Memory {
        match self.slots.remove(&slot) {
            Some(Stored::Laid(memory)) => memory,
            Some(Stored::Plain(tensor)) => Memory::new(&tensor, layout),
            None => Memory::new(&self.tensor(slot), layout),
        }
    }
}
