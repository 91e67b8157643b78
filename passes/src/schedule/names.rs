//! Names every launch of a program, those that a report leaves out included.

use std::marker::PhantomData;

use rustc_hash::FxHashMap;

use super::KernelRun;
use crate::program::{Program, Step};

/// An identifier for each launch of one schedule.
#[derive(Debug, Default)]
pub struct LaunchNames<'a> {
    /// By the step's address, which the borrow keeps valid.
    names: FxHashMap<usize, Vec<String>>,
    unlisted: usize,
    program: PhantomData<&'a Program>,
}

impl<'a> LaunchNames<'a> {
    pub(super) fn of(program: &'a Program, listed: &[KernelRun]) -> Self {
        let mut names = Self::default();
        names.add(program, &mut listed.iter().map(|kernel| kernel.name.clone()));
        names
    }

    /// The names of a step's launches, in order. The step belongs to the schedule's program or to a region of it.
    pub fn of_step(&self, step: &'a Step) -> &[String] {
        &self.names[&std::ptr::from_ref(step).addr()]
    }

    /// Walks as the listing does, so that `listed` comes in step.
    fn add(&mut self, program: &Program, listed: &mut dyn Iterator<Item = String>) {
        for step in &program.steps {
            let mut unlisted = || {
                self.unlisted += 1;
                format!("uncosted_{}", self.unlisted - 1)
            };
            let own = (0..step.action.launches()).map(|_| listed.next().unwrap_or_else(&mut unlisted)).collect();
            self.names.insert(std::ptr::from_ref(step).addr(), own);
            let costed = step.action.regions();
            for region in step.action.every_region() {
                let is_listed = costed.iter().any(|&(it, runs)| runs > 0 && std::ptr::eq(it, region));
                if is_listed { self.add(region, listed) } else { self.add(region, &mut std::iter::empty()) }
            }
        }
    }
}
