//! Merges any two kernels of a finished program, whether or not the search would, to find what that costs.

use std::rc::Rc;

use fusewright_kernel::Kernel;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::dataflow::Dataflow;
use super::glue;
use super::group::{Group, Roots};
use super::job::Job;
use super::layouts::Layouts;
use super::pick::Pick;
use super::price_list::{Obstacle, PriceList};
use super::prices::Pricer;
use crate::LayoutMode;
use crate::program::{Action, Order, Program, Slot, Step};

/// A program's steps, with two kernels as one.
pub(crate) struct Merged {
    pub steps: Vec<Step>,
    /// Where the one is.
    pub position: usize,
    /// Whether the search considers kernels of its size.
    pub is_within_limits: bool,
}

/// Why two kernels cannot be one.
pub(crate) enum Unmerged {
    /// The step at this position needs the first, and the second needs it.
    Separated(usize),
    /// They store one value in two layouts.
    StoredTwice,
    Unscheduled(Obstacle),
}

/// Merges the kernels at two positions, given in order, neither of which only copies. The result stores whatever
/// another step needs of theirs, and keeps their layouts.
pub(crate) fn merge_on_trial(program: &Program, pair: [usize; 2], prices: &mut PriceList) -> Result<Merged, Unmerged> {
    let (graph, both) = (&*program.graph, pair.map(|position| &program.steps[position]));
    let ops = both.iter().flat_map(|step| step.all_ops(graph)).sorted().dedup().collect_vec();
    let order_read = |value| both.iter().flat_map(|step| step.inputs()).find(|slot| slot.value == value).copied();
    let inputs = Kernel::inputs(graph, &ops).into_iter().filter_map(order_read).collect_vec();
    let tables = both.iter().flat_map(|step| &step.reads[step.inputs().len()..]);
    let reads = inputs.iter().chain(tables).copied().collect_vec();
    let (before, after) = others_around(program, pair, &reads)?;

    // Readers come later, so walking back finds what is still needed, such as a copy that was between the two.
    let mut needed: FxHashSet<Slot> = graph.outputs().iter().map(|output| Slot::written(output.value)).collect();
    let after = still_needed(after, &mut needed);
    let writes = both.iter().flat_map(|step| &step.writes).filter(|slot| needed.contains(slot));
    let writes = writes.copied().sorted_by_key(|slot| slot.value).collect_vec();
    if !writes.iter().map(|slot| slot.value).all_unique() {
        return Err(Unmerged::StoredTwice);
    }
    needed.extend(reads);
    let before = still_needed(before, &mut needed);

    let flow = Dataflow::new(graph, &program.storage, glue::free_nodes(graph, true));
    let layouts = layouts_of(both, &flow, prices);
    let roots: Roots = writes.iter().map(|slot| slot.value).collect();
    let is_within_limits = Group::within_limits(&flow, ops.clone(), roots.clone()).is_some();
    let group = Group::new(&flow, ops, roots);
    let pricer = &mut Pricer::new(&flow, &layouts, prices, true);
    let quote = pricer.quote(Job::Merged(Rc::new(group), inputs.iter().chain(&writes).map(|it| it.order).collect()));
    pricer.schedule(&quote).map_err(Unmerged::Unscheduled)?;
    let mut merged = Pick::Kernel(quote).into_step(pricer).expect("it has just been scheduled");
    merged.numbers = both[0].numbers[..1].to_vec();
    Ok(Merged { position: before.len(), steps: [before, vec![merged], after].concat(), is_within_limits })
}

/// The other steps: those that run before a merged kernel with these reads, and those that must wait for it.
fn others_around<'p>(
    program: &'p Program,
    [first, second]: [usize; 2],
    reads: &[Slot],
) -> Result<(Vec<&'p Step>, Vec<&'p Step>), Unmerged> {
    let (mut before, mut after) = (program.steps[..first].iter().collect_vec(), Vec::new());
    let mut late: FxHashSet<Slot> = program.steps[first].writes.iter().copied().collect();
    for (position, step) in program.steps.iter().enumerate().take(second).skip(first + 1) {
        if !step.reads.iter().any(|slot| late.contains(slot)) {
            before.push(step);
        } else if step.writes.iter().any(|slot| reads.contains(slot)) {
            return Err(Unmerged::Separated(position));
        } else {
            late.extend(&step.writes);
            after.push(step);
        }
    }
    after.extend(&program.steps[second + 1..]);
    Ok((before, after))
}

/// The steps that write something needed, whose reads then are.
fn still_needed(steps: Vec<&Step>, needed: &mut FxHashSet<Slot>) -> Vec<Step> {
    let mut kept = Vec::new();
    for step in steps.into_iter().rev() {
        if step.writes.iter().any(|slot| needed.contains(slot)) {
            needed.extend(&step.reads);
            kept.push(step.clone());
        }
    }
    kept.reverse();
    kept
}

fn layouts_of<'a, 't: 'a>(steps: [&Step; 2], flow: &'a Dataflow, prices: &PriceList<'t>) -> Layouts<'a> {
    let mut layouts = Layouts::new(flow, prices, LayoutMode::Fixed);
    for step in steps {
        let Action::Kernel { scheduled, .. } = &step.action else { continue };
        let buffers = step.inputs().iter().chain(&step.writes).zip(scheduled.body.buffers());
        for (slot, buffer) in buffers.filter(|(slot, _)| slot.order == Order::Preferred) {
            layouts.prefer(slot.value, buffer.layout.order.clone());
        }
    }
    layouts
}
