//! Finds the stretch of a graph that repeats.

use fusewright_graph::{Graph, Id};
use rustc_hash::FxHashMap;

use super::{ATTEMPTS, KEPT, Repeat};
use crate::storage::Storage;

/// The fewest nodes of a copy, so that few kernels span two. A shorter block is taken several at a time.
const SHORTEST: usize = 24;

pub(super) fn longest<'a>(graph: &'a Graph, storage: &Storage) -> Option<Repeat<'a>> {
    let mut is_output = vec![false; graph.len()];
    graph.outputs().iter().for_each(|output| is_output[output.value.index()] = true);
    let finder = Finder { graph, storage, is_output, ids: graph.ids().collect() };
    let middle = graph.parameters().len().midpoint(graph.len());
    let periods = (SHORTEST..=graph.len() / (KEPT + 1)).filter(|&period| finder.repeats_once(middle, period));
    let stretches = periods.take(ATTEMPTS).filter_map(|period| finder.stretch(middle, period));
    stretches.min_by_key(|repeat| graph.len() - repeat.dropped())
}

struct Finder<'a, 's> {
    graph: &'a Graph,
    storage: &'s Storage,
    is_output: Vec<bool>,
    ids: Vec<Id>,
}

impl<'a> Finder<'a, '_> {
    /// Whether the node at `index` is like the one a period later. Their operands are as far apart, or are one value,
    /// or are parameters of a kind.
    fn is_alike(&self, index: usize, period: usize) -> bool {
        let (Some(&a), Some(&b)) = (self.ids.get(index), self.ids.get(index + period)) else { return false };
        let graph = self.graph;
        let kind = |id: Id| (&graph[id].ty, graph.role(id), self.storage.dtype(id), self.is_output[id.index()]);
        let correspond = |(&x, &y): (&Id, &Id)| {
            x == y || (graph.role(x).is_some() || x.index() + period == y.index()) && kind(x) == kind(y)
        };
        let (first, second) = (&graph[a].operands, &graph[b].operands);
        graph[a].op == graph[b].op
            && kind(a) == kind(b)
            && first.len() == second.len()
            && first.iter().zip(second).all(correspond)
    }

    fn repeats_once(&self, from: usize, period: usize) -> bool {
        (from..from + period).all(|index| self.is_alike(index, period))
    }

    fn stretch(&self, middle: usize, period: usize) -> Option<Repeat<'a>> {
        let first = middle - (0..middle).rev().take_while(|&index| self.is_alike(index, period)).count();
        let end = middle + period + (middle..).take_while(|&index| self.is_alike(index, period)).count();
        let pairs = |from: usize, to: usize| {
            let operands = |index: usize| self.graph[self.ids[index]].operands.iter().copied();
            (from..to.saturating_sub(period)).flat_map(move |index| operands(index).zip(operands(index + period)))
        };
        // What all copies share must come before them.
        let start = pairs(first, end).filter(|(x, y)| x == y).map(|(x, _)| x.index() + 1).fold(first, usize::max);
        let copies = end.saturating_sub(start) / period;
        let (mut successors, mut predecessors) = (FxHashMap::default(), FxHashMap::default());
        for (x, y) in pairs(start, start + copies * period).filter(|(x, _)| x.index() < start) {
            if *successors.entry(x).or_insert(y) != y || *predecessors.entry(y).or_insert(x) != x {
                return None;
            }
        }
        // A parameter that moves with the copies must be theirs alone, or work outside them would move with it.
        let moves = |id: &Id| {
            id.index() < self.graph.parameters().len()
                && successors.get(id).or(predecessors.get(id)).is_some_and(|other| other != id)
        };
        let mut outside = self.ids[..start].iter().chain(self.ids.iter().skip(start + copies * period));
        let is_apart = !outside.any(|&id| self.graph[id].operands.iter().any(moves));
        (copies > KEPT && is_apart).then(|| Repeat {
            graph: self.graph,
            start,
            period,
            copies,
            successors,
            ids: self.ids.clone(),
        })
    }
}
