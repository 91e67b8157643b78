//! The function `prepare`: the work at load, the views of an arena, and the steps of a run.

use fusewright_graph::{Graph, Id, Role};
use fusewright_schedule::{Module, Place, Schedule};
use itertools::Itertools;

use super::launcher::{Launcher, Statements};
use super::library::words_of;
use super::memory::{Memory, Scope};
use super::pytorch;
use super::syntax::{Lines, tuple};
use crate::EmitError;

/// A CUDA graph unrolls loops, and takes time and memory for each launch. A longer run has none.
const MOST_LAUNCHES: u64 = 1 << 16;

pub(super) fn prepare<'a>(module: &'a Module, launcher: &mut Launcher<'a>) -> Result<String, EmitError> {
    let (load, run) = (&*module.load_graph, &module.run);
    let (weights, inputs): (Vec<_>, Vec<_>) = (0..load.parameters().len()).partition(|&at| is_weight(load, at));
    let names = |prefix: char, positions: &[usize]| positions.iter().map(|at| format!("{prefix}{at}")).collect_vec();
    let hoisted = names('h', &(0..load.outputs().len()).collect_vec());

    let mut lines = Lines::default();
    lines.open("def prepare(*weights, device=None, graph=True):");
    lines.push("device = _device(device, weights)");
    lines.open("with _own_settings(device):");
    lines.push(format!("{} = map(_aligned, _checked(weights, \"weights\", device))", tuple(names('w', &weights))));
    if !hoisted.is_empty() {
        let reads = weights.iter().map(|&position| load.parameters()[position].id).collect_vec();
        let writes = load.outputs().iter().map(|output| output.value).collect_vec();
        launcher.definitions.push(pytorch::function("_at_load", load, &reads, &writes)?);
        let arguments = std::iter::once("device".to_owned()).chain(names('w', &weights)).join(", ");
        lines.push(format!("{} = map(_aligned, _at_load({arguments}))", tuple(&hoisted)));
    }
    let steps = steps(module, launcher)?;
    launcher.tensors.constants.define(&mut lines);
    lines.close();
    lines.push("launch = _launcher()");
    lines.push("");

    lines.open("def steps_in(arena):");
    launcher.tensors.views.define(&mut lines);
    lines.push("");
    let fresh = (0..run.outputs.len()).filter(|&output| updated_state(run, output).is_none()).collect_vec();
    let mut body = std::mem::take(&mut launcher.regions);
    body.append(&steps.lines);
    lines.define(&format!("steps({})", [names('x', &inputs), names('y', &fresh)].concat().join(", ")), &body);
    lines.push("");
    lines.push("return steps");
    lines.close();
    lines.push("");

    // Once a weight is packed, its wider form is freed unless a step reads that too.
    let body = body.into_text();
    let is_kept = |name: &String| !launcher.packed.contains(name) || words_of(&body).any(|word| word == name);
    let held = names('w', &weights).into_iter().chain(hoisted).chain(launcher.tensors.constants.names());
    let held = tuple(held.filter(is_kept));
    let states = inputs.iter().enumerate().filter_map(|(input, &at)| Some((input, run.graph.replacement(at)?)));
    let successors = states.clone().map(|(input, output)| format!("{input}: {output}")).join(", ");
    let in_place = tuple(states.filter_map(|(input, output)| updated_state(run, output).and(Some(input))));
    let has_graph = !steps.waits && steps.launches <= MOST_LAUNCHES;
    let launches = if has_graph { format!("{} if graph else 0", steps.launches) } else { "0".to_owned() };
    lines.push(format!("held, successors, in_place = {held}, {{{successors}}}, {in_place}"));
    lines.push(format!("arena_bytes, launches = {}, {launches}", launcher.arena_bytes));
    lines.push("return _Run(steps_in, device, held, arena_bytes, successors, in_place, launches)");
    Ok(lines.into_text())
}

/// The statements of one run, which leave each state with its next value.
fn steps<'a>(module: &'a Module, launcher: &mut Launcher<'a>) -> Result<Statements, EmitError> {
    let (load, run) = (&*module.load_graph, &module.run);
    let ty = |id: Id| load[id].ty.clone();
    let parameters = load.parameters().iter().enumerate().map(|(at, parameter)| match is_weight(load, at) {
        true => Memory::Held(format!("w{at}"), ty(parameter.id)),
        false => Memory::Given(format!("x{at}"), ty(parameter.id)),
    });
    let prepared = load.outputs().iter().enumerate().map(|(at, it)| Memory::Held(format!("h{at}"), ty(it.value)));
    let (parameters, prepared) = (parameters.collect_vec(), prepared.collect_vec());
    let outputs = run.outputs.iter().enumerate().map(|(at, &buffer)| match updated_state(run, at) {
        Some(state) => parameters[state].clone(),
        None => Memory::Given(format!("y{at}"), run.buffers[buffer].ty.clone()),
    });
    let outputs = outputs.collect_vec();
    let scope = Scope { schedule: run, parameters: &parameters, prepared: &prepared, outputs: &outputs, arena: 0 };
    let mut steps = launcher.schedule(&scope)?;
    for (output, memory) in run.graph.outputs().iter().zip(&outputs) {
        if let Some(state) = output.replaces {
            launcher.copy(memory, &parameters[state], run.graph[output.value].ty.held_bytes(), &mut steps);
        }
    }
    Ok(steps)
}

fn is_weight(load: &Graph, position: usize) -> bool {
    load.parameters()[position].role == Role::Weight
}

/// The state whose own memory a result has, because steps update it in place or leave it alone. The successor of a
/// state that is computed anew has memory of its own, like any other result.
fn updated_state(run: &Schedule, output: usize) -> Option<usize> {
    let is_updated = run.entry.iter().any(|it| it.to == Place::Output(output));
    let place = run.buffers[run.outputs[output]].place;
    run.graph.outputs()[output].replaces.filter(|&state| is_updated || place == Place::Parameter(state))
}
