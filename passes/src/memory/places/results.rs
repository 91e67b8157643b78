//! Brings each result to the memory that it must end up in, by a step's own write where that is safe, or else by a copy.

use fusewright_graph::Graph;
use fusewright_schedule::{Move, Place, Schedule};
use rustc_hash::FxHashMap;

use super::cells::{Cell, CellId, Tensors};
use super::{CellMove, Placer};

/// The parameter whose memory a result may have.
fn predecessor(graph: &Graph, is_body: bool, output: usize) -> Option<usize> {
    if is_body { Some(output) } else { graph.outputs()[output].replaces }
}

/// By tensor that leads to a successor, the position of that result and of its predecessor.
///
/// A successor leads to itself, and so does the operand that it can take over, and that one's in turn. Element-wise
/// work and loops on a state then need no other memory than the state's.
pub(super) fn successions(schedule: &Schedule, tensors: &Tensors, is_body: bool) -> Vec<Option<(usize, usize)>> {
    let mut successions = vec![None; schedule.buffers.len()];
    for (output, &buffer) in schedule.outputs.iter().enumerate().rev() {
        if let Some(parameter) = predecessor(&schedule.graph, is_body, output) {
            successions[tensors.first(buffer)] = Some((output, parameter));
        }
    }
    for (now, step) in schedule.steps.iter().enumerate().rev() {
        let inputs = schedule.inputs(step);
        for (write, &buffer) in step.writes.iter().enumerate() {
            let Some(succession) = successions[buffer] else { continue };
            let is_overwritable = |&read: &usize| match &step.dispatches[..] {
                [only] => only.launch().is_some_and(|it| it.body.may_overwrite(read, inputs.len() + write)),
                _ => step.action.body().is_some() && read == schedule.position(buffer),
            };
            let operands = (0..inputs.len()).filter(is_overwritable).map(|read| tensors.first(inputs[read]));
            let is_spare = |&it: &usize| {
                schedule.buffers[it].is_computed() && successions[it].is_none() && tensors.end(it) == now + 1
            };
            // The youngest is the likeliest to be born after the predecessor's death.
            if let Some(donor) = operands.filter(is_spare).max() {
                successions[donor] = Some(succession);
            }
        }
    }
    successions
}

impl Placer<'_> {
    /// The memory in which a successor must end up, if this step may write a tensor that leads to it there. It may if
    /// what lies there is dead, or dies here and the step `may_overwrite` it.
    pub(super) fn succeed(
        &mut self,
        buffer: usize,
        now: usize,
        may_overwrite: impl Fn(CellId) -> bool,
    ) -> Option<CellId> {
        let (output, parameter) = self.successions[buffer]?;
        let old = self.occupants[parameter];
        let is_free = self.cells[old].end <= now || self.cells[old].dies_at(now) && may_overwrite(old);
        let cell = is_free.then(|| self.cells.add(Cell::at(self.destination(output), true)))?;
        self.occupants[parameter] = cell;
        Some(cell)
    }

    /// A state that steps overwrite lies in its successor's memory throughout, so the caller's own is only read.
    pub(super) fn entry(&mut self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (position, &cell) in self.parameters.iter().enumerate().filter(|_| !self.is_body) {
            let cell = &mut self.cells[cell];
            if let Some(output) = self.schedule.graph.replacement(position).filter(|_| cell.written_at.is_some()) {
                cell.place = Some(Place::Output(output));
                moves.push(Move { from: Place::Parameter(position), to: Place::Output(output), bytes: cell.bytes });
            }
        }
        moves
    }

    /// Gives results their caller's memory, and copies those that lie elsewhere.
    pub(super) fn exit(&mut self) -> Vec<CellMove> {
        let (schedule, mut strays) = (self.schedule, Vec::new());
        for (output, &buffer) in schedule.outputs.iter().enumerate() {
            let (cell, destination) = (self.home(buffer), self.destination(output));
            if predecessor(&schedule.graph, self.is_body, output).is_none() {
                self.cells[cell].place.get_or_insert(destination);
            }
            if self.cells[cell].place != Some(destination) {
                strays.push((output, cell, schedule.buffers[buffer].bytes));
            }
        }
        // Where two values swap, one copy would overwrite what another has still to read. Such a source is saved first.
        let predecessors =
            strays.iter().filter_map(|&(it, ..)| Some((predecessor(&schedule.graph, self.is_body, it)?, it)));
        let overwriters: FxHashMap<_, _> =
            predecessors.map(|(parameter, it)| (self.occupants[parameter], it)).collect();
        let (mut saves, mut moves) = (Vec::new(), Vec::new());
        for (output, mut from, bytes) in strays {
            if overwriters.get(&from).is_some_and(|&overwriter| overwriter != output) {
                let saved = self.cells.scratch(bytes, schedule.steps.len());
                saves.push((std::mem::replace(&mut from, saved), saved, bytes));
            }
            moves.push((from, self.cells.add(Cell::at(self.destination(output), true)), bytes));
        }
        [saves, moves].concat()
    }

    fn destination(&self, output: usize) -> Place {
        if self.is_body { Place::Parameter(output) } else { Place::Output(output) }
    }
}
