//! Orders the work in each scope, and decides which tiles have buffers and for how long.
//!
//! Everything but a fold happens as late as it can, so that an epilogue's operands do not occupy the chip during
//! the product before it.

use super::place::{LAST, Placement, Time};
use super::{Nest, Step};
use crate::Body;
use crate::body::{Fold, Node, Term};

/// The order of the steps of one time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Operands,
    Start,
    Work,
    Loop,
    Finish,
}

pub(super) fn sequence(body: &Body, mut placement: Placement) -> Nest {
    let times = time_and_hold(body, &mut placement);
    let mut agenda: Vec<(usize, Time, Phase, Step)> = Vec::with_capacity(2 * times.len());
    for (id, tile) in placement.nest.tiles.iter().enumerate().filter(|(_, tile)| tile.held) {
        let (owner, scope, time) = (tile.owner, tile.at.scope, times[id]);
        let start = placement.time_within(owner, scope, time);
        match body.node(tile.value) {
            Node::Fold(fold) => {
                agenda.push((owner, start, Phase::Start, Step::Start(id)));
                agenda.push((scope, time, Phase::Work, Step::Accumulate(id)));
                agenda.extend(fold.rescaled_by.map(|_| (owner, start, Phase::Finish, Step::Finish(id))));
            }
            Node::RunningMax(..) => {
                agenda.push((owner, start, Phase::Operands, Step::Start(id)));
                agenda.push((scope, time, Phase::Operands, Step::Accumulate(id)));
            }
            _ => agenda.push((scope, time, Phase::Operands, Step::Compute { tile: id, reusing: None })),
        }
    }
    let Placement { mut nest, times } = placement;
    agenda.extend(nest.writes.iter().enumerate().map(|(id, write)| (write.scope, LAST, Phase::Work, Step::Store(id))));
    for (id, scope) in nest.scopes.iter().enumerate() {
        agenda.extend(scope.within.map(|(parent, _)| (parent, times[id], Phase::Loop, Step::Loop(id))));
    }
    // The sort is stable, so within a phase operands still precede their users.
    agenda.sort_by_key(|&(scope, time, phase, _)| (scope, time, phase));
    agenda.into_iter().for_each(|(scope, _, _, step)| nest.scopes[scope].steps.push(step));
    free_after_last_use(body, nest)
}

/// Returns when each tile is computed within its scope, and marks those that need a buffer.
fn time_and_hold(body: &Body, placement: &mut Placement) -> Vec<Time> {
    let count = placement.nest.tiles.len();
    let mut first_use: Vec<Option<Time>> = vec![None; count];
    let mut outlives = vec![false; count];
    let mut note_use = |first_use: &mut [Option<Time>], tile: usize, scope: usize, time: Time, as_a_whole: bool| {
        let home = placement.nest.tiles[tile].at.scope;
        if !matches!(body.node(placement.nest.tiles[tile].value), Node::Fold(_)) {
            let time = placement.time_within(home, scope, time);
            let first = first_use[tile].get_or_insert(time);
            outlives[tile] |= as_a_whole || home != scope || *first != time;
            *first = time.min(*first);
        }
    };
    for write in &placement.nest.writes {
        write.operands.iter().for_each(|&tile| note_use(&mut first_use, tile, write.scope, LAST, false));
    }
    let mut times = vec![LAST; count];
    for (id, tile) in placement.nest.tiles.iter().enumerate().rev() {
        let node = body.node(tile.value);
        if tile.owner == tile.at.scope || !matches!(node, Node::Fold(_)) {
            times[id] = first_use[id].unwrap_or(body.facts(tile.value).wave);
        }
        let as_a_whole = matches!(
            node,
            Node::Window { .. } | Node::RunningMax(..) | Node::Fold(Fold { term: Term::Product { .. }, .. })
        );
        tile.at.operands.iter().for_each(|&x| note_use(&mut first_use, x, tile.at.scope, times[id], as_a_whole));
    }
    for (tile, outlives) in placement.nest.tiles.iter_mut().zip(outlives) {
        tile.held = match body.node(tile.value) {
            Node::Load(_) | Node::Fold(_) | Node::RunningMax(..) => true,
            Node::Map(..) => outlives,
            Node::Constant(..) | Node::Index(..) | Node::Window { .. } => false,
        };
    }
    times
}

impl Placement {
    /// When, within `outer`, something happens that happens at `time` within `scope`.
    fn time_within(&self, outer: usize, scope: usize, time: Time) -> Time {
        let inner_loops = self.nest.loops_around(scope).take_while(|&(scope, _)| scope != outer);
        inner_loops.last().map_or(time, |(scope, _)| self.times[scope])
    }
}

fn free_after_last_use(body: &Body, mut nest: Nest) -> Nest {
    let (tiles, scopes) = (nest.tiles.len(), nest.scopes.len());
    let mut uses = Uses { nest: &nest, current: vec![0; scopes], last: vec![0; tiles], seen: vec![0; tiles], clock: 0 };
    nest.tops().for_each(|top| uses.visit(top));
    let last = uses.last;

    let mut dying: Vec<usize> = (0..tiles).filter(|&tile| nest.tiles[tile].held).collect();
    dying.sort_by_key(|&tile| std::cmp::Reverse((nest.tiles[tile].owner, last[tile], tile)));
    for tile in dying {
        let facts = |tile: usize| body.facts(nest.tiles[tile].value);
        let steps = &mut nest.scopes[nest.tiles[tile].owner].steps;
        match &mut steps[last[tile]] {
            Step::Compute { tile: result, reusing: reusing @ None }
                if matches!(body.node(nest.tiles[*result].value), Node::Map(..))
                    && facts(*result).axes == facts(tile).axes =>
            {
                *reusing = Some(tile);
            }
            _ => steps.insert(last[tile] + 1, Step::Free(tile)),
        }
    }
    nest
}

/// Finds, for each buffer, the last step of its owner that reads it or holds a loop that does.
struct Uses<'a> {
    nest: &'a Nest,
    /// By scope, the position of the step being visited.
    current: Vec<usize>,
    last: Vec<usize>,
    /// By tile, the `clock` of the last step that reached it.
    seen: Vec<usize>,
    clock: usize,
}

impl Uses<'_> {
    fn visit(&mut self, scope: usize) {
        for (position, step) in self.nest.scopes[scope].steps.iter().enumerate() {
            self.current[scope] = position;
            self.clock += 1;
            match *step {
                Step::Compute { tile, .. } | Step::Accumulate(tile) => self.read(&self.nest.tiles[tile].at.operands),
                Step::Finish(tile) => self.read(&[self.nest.running_maximum(tile)]),
                Step::Store(store) => self.read(&self.nest.writes[store].operands),
                Step::Loop(inner) => self.visit(inner),
                Step::Start(_) | Step::Free(_) => {}
            }
        }
    }

    fn read(&mut self, tiles: &[usize]) {
        for &tile in tiles {
            if self.nest.tiles[tile].held {
                self.last[tile] = self.current[self.nest.tiles[tile].owner];
            } else if std::mem::replace(&mut self.seen[tile], self.clock) != self.clock {
                self.read(&self.nest.tiles[tile].at.operands);
            }
        }
    }
}
