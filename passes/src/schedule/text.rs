//! A schedule as text that changes only when a choice does. It holds no cost, no float and no source line.
//!
//! ```text
//! dot_0: dot+add+max
//!   read x: f16[256, 784]
//!   read w: f16[784, 512]
//!   write t0: f16[256, 512] as [1,0], on chip
//!   tile 64x32/64, 4 stages
//! return t0
//! ```

use fusewright_graph::{Id, Op};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{LaunchNames, Schedule};
use crate::program::{Action, AxisOrder, Program, Slot};

pub(super) struct Describer<'a> {
    pub launches: LaunchNames<'a>,
    /// Whether to say what the plan of memory chose.
    pub shows_memory: bool,
}

impl Schedule {
    /// Each step with its ops, buffers, layouts and tiles, for a snapshot test or a diff.
    pub fn to_text(&self) -> String {
        let describer = Describer { launches: self.launch_names(), shows_memory: true };
        let graph = &self.program.graph;
        let hoisted = graph.parameters()[self.load.parameters().len()..].iter();
        let hoisted = hoisted.map(|it| format!("at load {}: {}", it.name.escape_debug(), graph[it.id].ty));
        hoisted.chain(describer.program(&self.program)).map(|line| line + "\n").collect()
    }
}

impl<'a> Describer<'a> {
    /// What a step writes is named by its place among the program's writes.
    fn program(&self, program: &'a Program) -> Vec<String> {
        let graph = &program.graph;
        let written = program.steps.iter().flat_map(|step| &step.writes).map(|slot| slot.value).unique();
        let places: FxHashMap<Id, usize> = written.zip(0..).collect();
        let name = |value: Id| match (&graph[value].op, places.get(&value)) {
            (&Op::Parameter(position), _) => match graph.parameters()[position].name.as_str() {
                "" => format!("arg{position}"),
                name => name.escape_debug().to_string(),
            },
            (_, Some(place)) => format!("t{place}"),
            (op, None) => op.name().to_owned(),
        };
        let results = format!("return {}", graph.outputs().iter().map(|output| name(output.value)).format(", "));
        (0..program.steps.len()).flat_map(|position| self.step(program, position, &name)).chain([results]).collect()
    }

    /// A heading, and the lines under it.
    pub fn step(&self, program: &'a Program, position: usize, name: &dyn Fn(Id) -> String) -> Vec<String> {
        let (graph, step) = (&program.graph, &program.steps[position]);
        let (op, launches) = (graph[step.op()].op.name(), self.launches.of_step(step).join(", "));
        let heading = match &step.action {
            Action::Kernel { .. } if step.is_copy() => format!("{launches}: relayout"),
            Action::Kernel { ops, .. } => {
                format!("{launches}: {}", ops.iter().map(|&op| graph[op].op.name()).join("+"))
            }
            Action::Routine(_) | Action::Exchange(_) => format!("{launches}: {op}"),
            Action::Alias => return vec![format!("{} is {op} of {}", name(step.op()), name(step.reads[0].value))],
            Action::Repeat { trips, .. } => format!("{op} of {trips} trips"),
            _ => op.to_owned(),
        };
        let mut details = self.buffers(program, position, name);
        if let Action::Kernel { scheduled, .. } = &step.action {
            details.extend(scheduled.launches.iter().map(|launch| {
                let tile = format!("tile {}", launch.plan.describe(&launch.body));
                [&tile, &launch.mapping].into_iter().filter(|part| !part.is_empty()).join(", ")
            }));
        }
        let is_prefetched = program.placement(position).is_some_and(|placement| placement.prefetch.bytes > 0);
        details.extend((self.shows_memory && is_prefetched).then(|| "its loads start early".to_owned()));
        for (number, region) in step.action.every_region().into_iter().enumerate() {
            details.push(match (&step.action, number) {
                (Action::Branch(_), _) => format!("branch {number}"),
                (Action::While { .. }, 0) => "condition".to_owned(),
                _ => "body".to_owned(),
            });
            details.extend(self.program(region).into_iter().map(indent));
        }
        [heading].into_iter().chain(details.into_iter().map(indent)).collect()
    }

    fn buffers(&self, program: &Program, position: usize, name: &dyn Fn(Id) -> String) -> Vec<String> {
        let step = &program.steps[position];
        let reads = step.inputs().iter().map(|slot| ("read", slot, None));
        let writes = step.writes.iter().enumerate().map(|(write, slot)| ("write", slot, step.table(write)));
        let line = |(buffer, (verb, slot, table)): (usize, (_, &Slot, Option<Slot>))| {
            let ty = program.graph[slot.value].ty.with_dtype(program.storage.dtype(slot.value));
            let mut line = format!("{verb} {}: {ty}", name(slot.value));
            if let Action::Kernel { scheduled, .. } = &step.action {
                let order = &scheduled.body.buffers()[buffer].layout.order;
                line.extend((!order.is_sorted()).then(|| format!(" as {}", AxisOrder::new(order))));
            }
            line.extend(table.map(|table| format!(", into {}", name(table.value))));
            let is_resident = program.placement(position).is_some_and(|placement| placement.resident.contains(buffer));
            line.extend((self.shows_memory && is_resident).then_some(", on chip"));
            line
        };
        reads.chain(writes).enumerate().map(line).collect()
    }
}

fn indent(line: String) -> String {
    format!("  {line}")
}
