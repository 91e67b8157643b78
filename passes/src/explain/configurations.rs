//! The launch configurations nearest to a kernel's own, for a tuner to time.

use fusewright_kernel::{Launch, Tile};
use fusewright_schedule::Span;
use itertools::Itertools;

use super::rivals::tiles;
use super::{Explainer, locate};
use crate::Pin;
use crate::pin::{self, Choice};
use crate::program::{Action, Program};

impl Explainer<'_> {
    /// The best few other configurations of a kernel on a GPU, from the best by the model. Each changes the tile, the
    /// warps, the stages, the split or the kind of grid by a step, and has the rest searched again. Pins fix all five.
    pub fn configurations(&mut self, kernel: &Span, most: usize) -> Vec<Vec<Pin>> {
        let name = &kernel.name;
        let Some((own, steps)) = self.steps_from(name) else { return Vec::new() };
        let pin = |choice| Pin { kernels: name.clone(), choice };
        let priced = steps.into_iter().filter_map(|step| {
            let mut stepped = self.pinned(&[pin(step)])?;
            let choices = with_launch(&mut stepped, name, |launch, _| choices(launch)).filter(|it| *it != own)?;
            let pins = choices.map(pin).to_vec();
            Some((self.trial(self.pinned(&pins)?, name).extra_score.0, pins))
        });
        let ranked = priced.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pins)| pins);
        ranked.unique_by(|pins| pins.iter().join(" ")).take(most).collect()
    }

    /// The program under these pins, if they hold.
    fn pinned(&self, pins: &[Pin]) -> Option<Program> {
        let mut changed = self.program.clone();
        pin::apply(pins, &mut changed, self.target, self.request).ok().map(|_| changed)
    }

    /// A kernel's own configuration, and each change by one step.
    fn steps_from(&mut self, name: &str) -> Option<([Choice; 5], Vec<Choice>)> {
        with_launch(&mut self.program, name, |launch, tiles| {
            let grid = launch.mapping.grid()?;
            let warps = [grid.warps / 2, grid.warps * 2].into_iter().filter(|it| (1..=16).contains(it));
            let stages = [grid.stages - 1, grid.stages + 1].into_iter().filter(|it| (1..=16).contains(it));
            let splits = [1, grid.split / 2, grid.split * 2].into_iter().filter(|&it| it > 0);
            let steps = warps.map(Choice::Warps).chain(stages.map(Choice::Stages)).chain(splits.map(Choice::Split));
            Some((choices(launch)?, steps.chain([Choice::Persistent(!grid.is_persistent)]).chain(tiles).collect()))
        })
    }
}

/// Asks something of the launch of this name and of the tiles nearest to its own.
fn with_launch<T>(program: &mut Program, name: &str, ask: impl Fn(&Launch, Vec<Choice>) -> Option<T>) -> Option<T> {
    let (region, step, launch) = locate(program, name)?;
    let Action::Kernel { scheduled, .. } = &region.steps[step].action else { return None };
    ask(&scheduled.launches[launch], tiles(scheduled, launch))
}

fn choices(launch: &Launch) -> Option<[Choice; 5]> {
    let (grid, tile) = (launch.mapping.grid()?, Tile::of(&launch.plan, &launch.body));
    Some([
        Choice::Split(grid.split),
        Choice::Tile(tile),
        Choice::Persistent(grid.is_persistent),
        Choice::Warps(grid.warps),
        Choice::Stages(grid.stages),
    ])
}
