//! Runs one program on several devices. Each has a thread, and all of them meet at every collective.
//!
//! Results do not depend on the threads' timing, and nothing waits for ever: a meeting that some device will never
//! reach is an error for those at it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use itertools::Itertools;

use super::RunError;
use super::exchange::exchange;
use crate::{Collective, Source, TensorType, Unpacked, limits};

/// One of the devices of a run. The default is the only one.
#[derive(Clone, Default)]
#[doc(hidden)]
pub struct Device {
    number: usize,
    meeting: Arc<Meeting>,
}

#[derive(Default)]
struct Meeting {
    /// The devices beside any one.
    others: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// What the first to arrive came for, and the operand of each that has arrived.
    purpose: Option<(Collective, TensorType)>,
    operands: Vec<(usize, Unpacked)>,
    /// The meetings held so far, and by device the results of the last, until they are taken.
    held: u64,
    results: Vec<Option<Unpacked>>,
    /// Whether some device has ended, or has come for another collective.
    is_over: bool,
}

/// Ends all meetings when a device's thread ends, however it does.
struct Attendance<'a>(&'a Meeting);

impl Device {
    /// What `run` gives on each of `count` devices. Of several errors, one that is a cause and not an effect is returned.
    pub fn run_each<T: Send, E: Send + From<RunError>>(
        count: usize,
        is_effect: impl Fn(&E) -> bool,
        run: impl Fn(&Self) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        if count <= 1 {
            return Ok(vec![run(&Self::default())?]);
        }
        Self::check_count(count)?;
        let (meeting, run) = (&Arc::new(Meeting { others: count - 1, ..Meeting::default() }), &run);
        let outcomes = thread::scope(|scope| {
            let start = |number| {
                let attendance = Attendance(meeting);
                thread::Builder::new().spawn_scoped(scope, move || {
                    let _attendance = attendance;
                    run(&Self { number, meeting: Arc::clone(meeting) })
                })
            };
            let threads: Vec<_> = (0..count).map(start).try_collect().ok()?;
            let outcomes = threads.into_iter().map(|thread| thread.join());
            Some(outcomes.map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect_vec())
        });
        let (results, errors): (Vec<T>, Vec<E>) =
            outcomes.ok_or(RunError::Threads(count))?.into_iter().partition_result();
        errors.into_iter().min_by_key(is_effect).map_or(Ok(results), Err)
    }

    /// Its number, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    pub(super) fn count(&self) -> usize {
        self.meeting.others + 1
    }

    pub(super) fn check_count(count: usize) -> Result<(), RunError> {
        if count > limits::INTERPRETED_DEVICES { Err(RunError::TooManyDevices(count)) } else { Ok(()) }
    }

    /// Waits for all the others, and gives this device's result, of the type `ty`.
    pub(super) fn meet(
        &self,
        collective: &Collective,
        operand: &Unpacked,
        ty: &TensorType,
        place: Option<&Source>,
    ) -> Result<Unpacked, RunError> {
        let mut state = self.meeting.lock();
        let (purpose, held) = ((collective.clone(), operand.ty().clone()), state.held);
        let agrees = *state.purpose.get_or_insert_with(|| purpose.clone()) == purpose;
        state.is_over |= !agrees;
        state.operands.push((self.number, operand.clone()));
        if !state.is_over && state.operands.len() == self.count() {
            let operands = state.operands.drain(..).sorted_by_key(|(number, _)| *number).map(|(_, x)| x).collect_vec();
            state.results = exchange(collective, &operands, ty).into_iter().map(Some).collect();
            (state.purpose, state.held) = (None, held + 1);
        }
        let is_open = |state: &mut State| state.held == held && !state.is_over;
        if !is_open(&mut state) {
            self.meeting.changed.notify_all();
        }
        let mut state = self.meeting.changed.wait_while(state, is_open).unwrap_or_else(PoisonError::into_inner);
        let result = state.results.get_mut(self.number).and_then(Option::take);
        result.ok_or_else(|| RunError::Stranded {
            pattern: collective.pattern(),
            place: place.cloned().unwrap_or_default(),
        })
    }
}

impl Meeting {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        self.0.lock().is_over = true;
        self.0.changed.notify_all();
    }
}
