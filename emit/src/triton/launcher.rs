//! A program's steps as Python statements.

use std::sync::Arc;

use fusewright_graph::{Graph, Id, Op};
use fusewright_kernel::{Body, Buffer, Launch, Layout, Plan};
use fusewright_passes::{Action, LaunchNames, Program, Schedule, Scheduled, Slot, Step};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::frame::{Frame, overwritten, variable};
use super::kernel::{self, Kernel};
use super::syntax::{Lines, Printed, Unprintable, place, torch_type, tuple};
use super::{filters, pytorch};
use crate::EmitError;

pub(super) struct Launcher<'a> {
    /// The module's functions.
    pub definitions: Vec<String>,
    /// What `prepare` defines for every run: constants, and a function for each region.
    pub preamble: Lines,
    pub warnings: IndexSet<String>,
    schedule: &'a Schedule,
    names: LaunchNames<'a>,
    kernels: FxHashMap<Form<'a>, Printed<Arc<Kernel>>>,
    /// By a kernel's text, the name under which it was first defined.
    defined: FxHashMap<String, String>,
    /// The expressions whose values the preamble holds, by number.
    constants: IndexSet<String>,
    regions: usize,
}

/// What a kernel's text depends on.
type Form<'a> = (&'a Body, &'a Plan, Vec<Layout>);

impl<'a> Launcher<'a> {
    pub fn new(schedule: &'a Schedule) -> Self {
        let (definitions, preamble, warnings, kernels, defined, constants) = Default::default();
        Self {
            definitions,
            preamble,
            warnings,
            schedule,
            names: schedule.launch_names(),
            kernels,
            defined,
            constants,
            regions: 0,
        }
    }

    /// The statements that run a whole program. An argument or a constant that it returns is copied.
    pub fn program(&mut self, program: &'a Program, arguments: &[String]) -> Result<Lines, EmitError> {
        let is_given = |_: &Frame, _, value: Id| matches!(program.graph[value].op, Op::Parameter(_) | Op::Constant(_));
        self.statements(program, arguments, is_given)
    }

    /// The steps, and the return of the outputs, of which those that `need_copy` are copied.
    fn statements(
        &mut self,
        program: &'a Program,
        arguments: &[String],
        need_copy: impl Fn(&Frame, usize, Id) -> bool,
    ) -> Result<Lines, EmitError> {
        let mut frame = Frame::new(program, arguments);
        for (step, dying) in program.steps.iter().zip(program.deaths()) {
            self.step(&mut frame, step)?;
            let dying = dying.into_iter().filter(|&slot| frame.is_computed(slot)).map(variable).join(", ");
            if !dying.is_empty() {
                frame.lines.push(format!("del {dying}"));
            }
        }
        let mut results = Vec::new();
        for (position, output) in program.graph.outputs().iter().enumerate() {
            let copy = if need_copy(&frame, position, output.value) { ".clone()" } else { "" };
            results.push(self.read(&frame, Slot::written(output.value))? + copy);
        }
        frame.lines.push(format!("return {}", tuple(results)));
        Ok(frame.lines)
    }

    fn step(&mut self, frame: &mut Frame, step: &'a Step) -> Result<(), EmitError> {
        let mut x: Vec<String> = step.reads.iter().map(|&slot| self.read(frame, slot)).try_collect()?;
        let (graph, op) = (&frame.program.graph, step.op());
        match &step.action {
            Action::Kernel { scheduled, .. } => {
                frame.own.extend(&step.writes);
                let layouts = self.lay_filters(frame, step, &scheduled.launches[0], &mut x);
                return match scheduled.launches.iter().map(|launch| self.kernel(launch, &layouts)).try_collect() {
                    Ok(kernels) => self.launch(frame, step, scheduled, kernels, x),
                    Err(why) => self.call_pytorch(frame, step, &why, &x),
                };
            }
            Action::Routine(_) | Action::Exchange(_) => {
                frame.own.extend(&step.writes);
                return self.call_pytorch(frame, step, &Unprintable("it has no kernel body".to_owned()), &x);
            }
            _ => {}
        }
        let carried = match &step.action {
            Action::Repeat { body, .. } | Action::While { body, .. } => overwritten(body),
            _ => Vec::new(),
        };
        for &position in carried.iter().filter(|&&position| !frame.may_give_away(step.reads[position])) {
            x[position] += ".clone()";
        }
        let mut regions: Vec<String> =
            step.action.every_region().into_iter().map(|region| self.region(region)).try_collect()?;
        if let Action::Repeat { .. } = step.action {
            // Its condition is never called.
            regions.insert(0, String::new());
        }
        let value = pytorch::expression(graph, op, &x, &regions).map_err(|why| why.at(graph, op))?;
        if graph[op].op.is_variadic() {
            let mut names = vec!["_".to_owned(); graph.result_types(op).len()];
            step.writes.iter().for_each(|&slot| names[slot.position(graph)] = variable(slot));
            frame.lines.push(format!("{} = {value}", tuple(names)));
        } else {
            frame.lines.push(format!("{} = {value}", variable(step.writes[0])));
        }
        // What comes out may be what went in.
        step.reads.iter().for_each(|slot| _ = frame.own.remove(slot));
        Ok(())
    }

    /// Defines a function for a region, and returns its name.
    fn region(&mut self, region: &'a Program) -> Result<String, EmitError> {
        let parameters = (0..region.graph.parameters().len()).map(|position| format!("p{position}")).collect_vec();
        let (outputs, carried) = (region.graph.outputs(), overwritten(region));
        let is_shared = |frame: &Frame, position, value| {
            let is_own = frame.own.contains(&Slot::written(value));
            carried.contains(&position) && !(is_own && outputs.iter().filter(|it| it.value == value).count() == 1)
        };
        let statements = self.statements(region, &parameters, is_shared)?;
        let name = format!("region{}", self.regions);
        self.regions += 1;
        self.preamble.push("");
        self.preamble.open(format!("def {name}({}):", parameters.join(", ")));
        self.preamble.append(&statements);
        self.preamble.close();
        Ok(name)
    }

    /// The layouts of a kernel's inputs `x`, once the filters among them that `prepare` can reach are laid out there.
    fn lay_filters(&mut self, frame: &Frame, step: &Step, launch: &Launch, x: &mut [String]) -> Vec<Layout> {
        let is_outermost = std::ptr::eq(frame.program, self.schedule.program());
        let layout = |(buffer, &slot): (usize, &Slot)| {
            let mut layout = launch.body.buffers()[buffer].layout.clone();
            if let Some(order) =
                filters::order_at_load(launch, buffer).filter(|_| is_outermost && !frame.is_computed(slot))
            {
                x[buffer] = self.at_load(format!("_laid({}, {})", x[buffer], tuple(&order)));
                layout.order = order;
            }
            layout
        };
        step.inputs().iter().enumerate().map(layout).collect()
    }

    fn kernel(&mut self, launch: &'a Launch, layouts: &[Layout]) -> Printed<Arc<Kernel>> {
        let print = || kernel::print(launch, layouts, self.schedule.request().numerics).map(Arc::new);
        self.kernels.entry((&launch.body, &launch.plan, layouts.to_vec())).or_insert_with(print).clone()
    }

    fn launch(
        &mut self,
        frame: &mut Frame,
        step: &'a Step,
        scheduled: &Scheduled,
        kernels: Vec<Arc<Kernel>>,
        mut x: Vec<String>,
    ) -> Result<(), EmitError> {
        let graph = &frame.program.graph;
        let mut tables = x.split_off(step.inputs().len()).into_iter();
        for (write, buffer) in scheduled.launches[0].body.buffers()[x.len()..].iter().enumerate() {
            let slot = step.writes.get(write);
            let name = slot.map_or_else(|| format!("partial{}", write - step.writes.len()), |&slot| variable(slot));
            let value = match slot.and_then(|_| step.table(write)).and_then(|table| Some((table, tables.next()?))) {
                Some((table, name)) if frame.may_overwrite(table) => name,
                Some((_, name)) => name + ".clone()",
                None => allocation(buffer).map_err(|why| why.at(graph, step.op()))?,
            };
            frame.lines.push(format!("{name} = {value}"));
            x.push(name);
        }
        for (name, kernel) in self.names.of_step(step).iter().zip(kernels) {
            let first = self.defined.entry(kernel.text.clone()).or_insert_with(|| name.clone());
            self.definitions.push(match first == name {
                true => format!("@triton.jit\ndef {name}{}", kernel.text),
                false => format!("{name} = {first}"),
            });
            frame.lines.push(format!("{name}[({},)]({}, {})", kernel.blocks, x.join(", "), kernel.options));
            if kernel.is_racy {
                let op = place(graph, main_op(graph, step));
                self.warnings.insert(format!("where positions repeat in {op}, any one of their blocks is kept"));
            }
        }
        Ok(())
    }

    fn call_pytorch(
        &mut self,
        frame: &mut Frame,
        step: &'a Step,
        why: &Unprintable,
        x: &[String],
    ) -> Result<(), EmitError> {
        let (graph, name) = (&frame.program.graph, &self.names.of_step(step)[0]);
        let (reads, x): (Vec<Id>, Vec<_>) =
            step.reads.iter().map(|slot| slot.value).zip(x).unique_by(|(value, _)| *value).unzip();
        let writes = step.writes.iter().map(|slot| slot.value).collect_vec();
        self.definitions.push(pytorch::function(name, graph, &reads, &writes)?);
        self.warnings.insert(format!("`{name}` calls PyTorch for {}: {}", place(graph, main_op(graph, step)), why.0));
        let arguments = std::iter::once("device").chain(x.into_iter().map(String::as_str)).join(", ");
        frame.lines.push(format!("{} = {name}({arguments})", tuple(step.writes.iter().copied().map(variable))));
        for (write, &slot) in step.writes.iter().enumerate() {
            let order = step.layout(write).map_or_else(|| tuple(0..graph[slot.value].ty.rank()), |it| tuple(&it.order));
            frame.lines.push(format!("{0} = _laid({0}, {order})", variable(slot)));
        }
        Ok(())
    }

    /// The variable that holds a value.
    fn read(&mut self, frame: &Frame, slot: Slot) -> Result<String, EmitError> {
        let (graph, id) = (&frame.program.graph, slot.value);
        Ok(match graph[id].op {
            _ if frame.is_computed(slot) => variable(slot),
            Op::Parameter(position) => frame.arguments[position].clone(),
            _ => self.at_load(pytorch::expression(graph, id, &[], &[]).map_err(|why| why.at(graph, id))?),
        })
    }

    /// The variable that holds a value which `prepare` computes.
    fn at_load(&mut self, value: String) -> String {
        let (number, is_new) = self.constants.insert_full(value);
        if is_new {
            self.preamble.push(format!("c{number} = {}", self.constants[number]));
        }
        format!("c{number}")
    }
}

/// The op that a warning about a step names.
fn main_op(graph: &Graph, step: &Step) -> Id {
    step.writes.iter().map(|slot| slot.value).find(|&value| graph[value].op.writes_in_place()).unwrap_or(step.op())
}

fn allocation(buffer: &Buffer) -> Printed<String> {
    let (shape, rest) = (tuple(&buffer.ty.shape), format!("dtype={}, device=device", torch_type(buffer.ty.dtype)?));
    Ok(match buffer.layout.is_as_written() {
        true => format!("torch.empty({shape}, {rest})"),
        false => format!("torch.empty_permuted({shape}, {}, {rest})", tuple(&buffer.layout.order)),
    })
}
