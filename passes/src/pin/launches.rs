//! Pins a tile, a launch configuration or a dataflow, which concerns one kernel alone.

use std::sync::Arc;

use fusewright_kernel::{GridMapping, Launch, OrderKind, Pinned, Refusal, Tile};
use rustc_hash::FxHashMap;

use super::{Misfit, Pinning, for_each_region};
use crate::program::{Action, Program, Scheduled};

/// A kernel's launches under a pin, or how to say why not, given its name.
type Outcome = Result<Arc<Scheduled>, Unsuited>;

#[derive(Clone)]
enum Unsuited {
    TileAxes(Tile),
    NoProduct,
    NoGrid,
    NoOrder,
    Refused(Refusal),
}

impl Pinning<'_> {
    pub(super) fn tile(&mut self, program: &mut Program, tile: &Tile) {
        self.change(program, |pinning, scheduled, position| {
            let launch = &scheduled.launches[position];
            let (present, mut pinned) = (Tile::of(&launch.plan, &launch.body), launch.pinned.clone());
            pinned.tile = Some(tile.clone());
            // A tile with no size for the parts asks for the kernel in one piece, unless its split is meant to stay.
            let keeps_split = present == *tile || pinned.split.is_some() || tile.sizes_the_parts(&launch.body);
            if position == 0 && scheduled.launches.len() > 1 && !keeps_split && tile.suits(&scheduled.body) {
                pinning.search(scheduled, pinned)
            } else if tile.suits(&launch.body) {
                pinning.relaunch(scheduled, position, pinned, present == *tile)
            } else {
                Err(Unsuited::TileAxes(present))
            }
        });
    }

    /// Pins the warps or the stages.
    pub(super) fn grid(
        &mut self,
        program: &mut Program,
        fix: impl Fn(&mut Pinned),
        is_met: impl Fn(&GridMapping) -> bool,
    ) {
        self.change(program, |pinning, scheduled, position| {
            let launch = &scheduled.launches[position];
            let mut pinned = launch.pinned.clone();
            fix(&mut pinned);
            pinning.relaunch(scheduled, position, pinned, is_met(launch.mapping.grid().ok_or(Unsuited::NoGrid)?))
        });
    }

    pub(super) fn order(&mut self, program: &mut Program, order: OrderKind) {
        self.change(program, |pinning, scheduled, position| {
            let launch = &scheduled.launches[position];
            let mut pinned = launch.pinned.clone();
            pinned.order = Some(order);
            pinning.relaunch(scheduled, position, pinned, launch.order().ok_or(Unsuited::NoOrder)? == order)
        });
    }

    pub(super) fn split(&mut self, program: &mut Program, parts: usize) {
        self.change(program, |pinning, scheduled, _| {
            let first = &scheduled.launches[0];
            let (grid, mut pinned) = (first.mapping.grid().ok_or(Unsuited::NoGrid)?, first.pinned.clone());
            pinned.split = Some(parts);
            if grid.split == parts {
                pinning.relaunch(scheduled, 0, pinned, true)
            } else {
                pinning.search(scheduled, pinned)
            }
        });
    }

    pub(super) fn dataflow(&mut self, program: &mut Program, dataflow: &String) {
        let known = self.target.dataflows();
        if !known.contains(dataflow) {
            return self.misfits.push(Misfit::NoSuchDataflow { target: self.target.name().to_owned(), known });
        }
        let is_used = |launch: &Launch| launch.mapping.dataflows() == std::slice::from_ref(dataflow);
        self.change(program, |pinning, scheduled, position| {
            let launch = &scheduled.launches[position];
            let mut pinned = launch.pinned.clone();
            pinned.dataflow = Some(dataflow.clone());
            let changed = pinning.relaunch(scheduled, position, pinned, is_used(launch))?;
            if is_used(&changed.launches[position]) { Ok(changed) } else { Err(Unsuited::NoProduct) }
        });
    }

    /// Applies `pin` to each launch that is named. Layers share their schedules, and so the search.
    fn change(&mut self, program: &mut Program, pin: impl Fn(&Self, &Scheduled, usize) -> Outcome) {
        // An entry keeps its schedule alive, so that no other takes the address.
        let mut known: FxHashMap<(usize, usize), (Arc<Scheduled>, Outcome)> = FxHashMap::default();
        for_each_region(program, &mut |region| {
            for step in 0..region.steps.len() {
                for (position, kernel) in self.matches(region, &region.steps[step]) {
                    let Action::Kernel { scheduled, .. } = &mut region.steps[step].action else { continue };
                    let entry = known.entry((Arc::as_ptr(scheduled).addr(), position));
                    let (_, outcome) = entry.or_insert_with(|| (scheduled.clone(), pin(self, scheduled, position)));
                    let outcome = outcome.clone().map(|changed| *scheduled = changed);
                    self.record(kernel.clone(), outcome.map_err(|unsuited| unsuited.of(kernel)));
                }
            }
        });
    }

    /// One launch under these pins. If it already meets them it stays as it is, to the last bit of its cost.
    fn relaunch(&self, scheduled: &Scheduled, position: usize, pinned: Pinned, is_met: bool) -> Outcome {
        if !is_met && scheduled.launches.len() == 1 {
            return self.search(scheduled, pinned);
        }
        let mut launches = scheduled.launches.clone();
        let launch = &mut launches[position];
        if !is_met {
            launch.reschedule(self.target, &self.request.pinning(&pinned)).map_err(Unsuited::Refused)?;
        }
        launch.pinned = pinned;
        Ok(Arc::new(Scheduled { body: scheduled.body.clone(), launches }))
    }

    fn search(&self, scheduled: &Scheduled, pinned: Pinned) -> Outcome {
        let launches = scheduled.body.schedule(self.target, &self.request.pinning(&pinned));
        let mut launches = launches.map_err(Unsuited::Refused)?;
        launches[0].pinned = pinned;
        Ok(Arc::new(Scheduled { body: scheduled.body.clone(), launches }))
    }
}

impl Unsuited {
    fn of(self, kernel: String) -> Misfit {
        match self {
            Self::TileAxes(present) => Misfit::TileAxes { kernel, present: present.to_string() },
            Self::NoGrid => Misfit::NoGrid { kernel },
            Self::NoOrder => Misfit::NoOrder { kernel },
            Self::NoProduct => Misfit::NoProduct { kernel },
            Self::Refused(Refusal::TooLarge { needed, capacity }) => Misfit::TooLarge { kernel, needed, capacity },
            Self::Refused(refusal) => Misfit::Refused { kernel, reason: refusal.to_string() },
        }
    }
}
