//! Chooses the tensors that stay on chip.
//!
//! An activation stays from its writer to as many of its readers as there is room for. If that is all of them, and it
//! is no result, it never leaves the chip. Otherwise it is also stored. Inputs always come from off chip.

use fusewright_kernel::{Bound, BufferSet, Keeper, Prefetch, Retention, Room};
use itertools::Itertools;

use super::kernels::{KernelId, Kernels};
use super::liveness::{Liveness, Origin, Tensor, Use};
use crate::program::{Action, Program, Step};

/// The most steps for which an activation stays. It keeps the planner linear.
const LONGEST_STAY: usize = 256;

pub(super) struct Residence<'a> {
    /// By step.
    pub stages: Vec<Stage>,
    tensors: &'a [Tensor],
}

/// The chip during one step.
#[derive(Default)]
pub(super) struct Stage {
    /// None for a step that reaches only off-chip memory: a routine, a loop, or work for the host.
    pub kernel: Option<KernelId>,
    /// What is still free.
    pub room: Room,
    /// The kernel's buffers that are on chip.
    pub resident: BufferSet,
    pub kept_bytes: u64,
    /// What has been loaded early for this step, and is being for the next.
    pub early_bytes: u64,
    pub early: Option<(BufferSet, u64)>,
    pub prefetch: Prefetch,
}

impl<'a> Residence<'a> {
    pub fn new(program: &Program, liveness: &'a Liveness, kernels: &mut Kernels) -> Self {
        let idle = kernels.target.room(None);
        let stages = program.steps.iter().map(|step| Stage::new(step, program, idle, kernels)).collect();
        Self { stages, tensors: &liveness.tensors }
    }

    /// Offers the room first to those that gain most for each byte and step.
    pub fn keep_activations(&mut self, kernels: &mut Kernels) {
        let candidates = self.tensors.iter().filter_map(|tensor| {
            let Origin::Written(write) = tensor.origin else { return None };
            let writer = self.stages[write.step].kernel.filter(|_| !tensor.is_updated)?;
            let steps = self.near_reads(tensor, write).last()?.step - write.step;
            let readers =
                self.near_reads(tensor, write).filter_map(|read| Some((self.stages[read.step].kernel?, read)));
            let stored = tensor.death().map(|_| (writer, write));
            let gain: f64 = readers.chain(stored).map(|(kernel, used)| kernels.gain(kernel, used.buffer)).sum();
            Some((gain / (tensor.bytes.max(1) as f64 * steps as f64), tensor, write))
        });
        for (_, tensor, write) in candidates.sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            self.keep(tensor, write);
        }
    }

    /// Keeps weights from one run to the next, in the room that is free at every step. If only some can stay, those
    /// that gain most for each byte come first.
    pub fn keep_weights(&mut self, kernels: &mut Kernels) {
        let Some(room) = self.stages.iter().map(|stage| stage.room).reduce(Room::meet) else { return };
        let stages = &self.stages;
        let readers =
            |weight: &'a Tensor| weight.reads.iter().filter_map(|read| Some((stages[read.step].kernel?, read.buffer)));
        let is_read_on_chip = |&tensor: &&'a Tensor| readers(tensor).next().is_some();
        let mut weights =
            self.tensors.iter().filter(|it| it.origin == Origin::Weight).filter(is_read_on_chip).collect_vec();
        let mut bytes = weights.iter().map(|weight| weight.bytes).fold(0, u64::saturating_add);
        match (kernels.target.retention(), room.holds(0, bytes)) {
            (Retention::AllOrNothing | Retention::AsManyAsFit, true) => {}
            (Retention::AsManyAsFit, false) => {
                let ranked = weights.iter().map(|&weight| {
                    let gain: f64 = readers(weight).map(|(kernel, buffer)| kernels.gain(kernel, buffer)).sum();
                    (gain / weight.bytes.max(1) as f64, weight)
                });
                weights = ranked.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, weight)| weight).collect();
                bytes = 0;
                weights.retain(|weight| {
                    let fits = room.holds(0, bytes.saturating_add(weight.bytes));
                    bytes += if fits { weight.bytes } else { 0 };
                    fits
                });
            }
            _ => return,
        }
        for stage in &mut self.stages {
            stage.room = stage.room.less(0, bytes);
            stage.kept_bytes += bytes;
        }
        weights.iter().flat_map(|weight| &weight.reads).for_each(|&read| self.serve(read));
    }

    fn near_reads(&self, tensor: &Tensor, write: Use) -> impl Iterator<Item = Use> {
        let near = tensor.reads.iter().copied().take_while(move |read| read.step - write.step <= LONGEST_STAY);
        near.filter(|read| self.stages[read.step].kernel.is_some())
    }

    fn keep(&mut self, tensor: &Tensor, write: Use) {
        let (mut next, mut served) = (write.step, 0);
        for read in self.near_reads(tensor, write).collect_vec() {
            // A cache already has room for what a kernel touches.
            let need = |step: usize, stage: &Stage| {
                let is_touched = step == write.step || step == read.step;
                if is_touched && stage.room.keeper == Keeper::Cache { 0 } else { tensor.bytes }
            };
            if !(next..=read.step).all(|step| self.stages[step].room.holds(need(step, &self.stages[step]), 0)) {
                break;
            }
            for (step, stage) in (next..).zip(&mut self.stages[next..=read.step]) {
                stage.room = stage.room.less(need(step, stage), 0);
                stage.kept_bytes += tensor.bytes;
            }
            self.serve(read);
            (next, served) = (read.step + 1, served + 1);
        }
        if served == tensor.reads.len() && !tensor.is_result {
            self.serve(write);
        }
    }

    fn serve(&mut self, Use { step, buffer }: Use) {
        self.stages[step].resident = self.stages[step].resident.with(buffer);
    }
}

impl Stage {
    fn new(step: &Step, program: &Program, idle: Room, kernels: &mut Kernels) -> Self {
        let (kernel, room) = match &step.action {
            Action::Kernel { scheduled, .. } if scheduled.launches[0].cost.bound != Bound::Host => {
                let kernel = kernels.intern(scheduled);
                (Some(kernel), kernels.room(kernel))
            }
            // It has no tiles, so it is taken to hold all that it touches.
            Action::Routine(cost) if cost.bound != Bound::Host => {
                (None, idle.less(program.storage.bytes_around(&program.graph, step.op()), 0))
            }
            Action::Kernel { .. } | Action::Routine(_) | Action::Exchange(_) | Action::Alias => (None, idle),
            _ => (None, Room::default()),
        };
        Self { kernel, room, ..Self::default() }
    }
}
