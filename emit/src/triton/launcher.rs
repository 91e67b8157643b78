//! A schedule's steps as Python statements.

use std::sync::Arc;

use fusewright_graph::{Id, Op};
use fusewright_kernel::{BlockOrder, Body, Buffer, Launch, Layout, Plan};
use fusewright_schedule::{Action, Module, Schedule, Step};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::frame::{Frame, overwritten};
use super::kernel::{self, Dialect, Kernel};
use super::syntax::{Lines, Printed, Unprintable, place, torch_type, tuple};
use super::{filters, pytorch};
use crate::EmitError;

pub(super) struct Launcher<'a> {
    /// The module's functions.
    pub definitions: Vec<String>,
    /// What `prepare` defines for every run: constants, and a function for each region.
    pub preamble: Lines,
    pub warnings: IndexSet<String>,
    module: &'a Module,
    kernels: FxHashMap<Form<'a>, Printed<Arc<Kernel>>>,
    /// By a kernel's text, the name under which it was first defined.
    defined: FxHashMap<String, String>,
    /// The expressions whose values the preamble holds, by number.
    constants: IndexSet<String>,
    regions: usize,
}

/// What a kernel's text depends on.
type Form<'a> = (&'a Body, &'a Plan, Option<(u8, u8, BlockOrder)>, Vec<Layout>);

impl<'a> Launcher<'a> {
    pub fn new(module: &'a Module) -> Self {
        let (definitions, preamble, warnings, kernels, defined, constants) = Default::default();
        Self { definitions, preamble, warnings, module, kernels, defined, constants, regions: 0 }
    }

    /// The statements of one run.
    pub fn run(&mut self, arguments: &[String]) -> Result<Lines, EmitError> {
        self.statements(&self.module.run, arguments, |_, _, _| false)
    }

    /// The variables of the preamble that hold tensors.
    pub fn constants(&self) -> impl Iterator<Item = String> {
        (0..self.constants.len()).map(|number| format!("c{number}"))
    }

    /// The steps, and the return of the outputs. Those that `need_copy`, by their position and buffer, are copied.
    fn statements(
        &mut self,
        schedule: &'a Schedule,
        arguments: &[String],
        need_copy: impl Fn(&Frame, usize, usize) -> bool,
    ) -> Result<Lines, EmitError> {
        let mut frame = Frame::new(schedule, arguments);
        for step in &schedule.steps {
            self.step(&mut frame, step)?;
            let computed = step.last_uses.iter().filter(|&&buffer| frame.is_computed(buffer));
            let dying = computed.map(|&buffer| frame.variable(buffer)).join(", ");
            if !dying.is_empty() {
                frame.lines.push(format!("del {dying}"));
            }
        }
        let mut results = Vec::new();
        for (position, &buffer) in schedule.outputs.iter().enumerate() {
            let copy = if need_copy(&frame, position, buffer) { ".clone()" } else { "" };
            results.push(self.read(&frame, buffer)? + copy);
        }
        frame.lines.push(format!("return {}", tuple(results)));
        Ok(frame.lines)
    }

    fn step(&mut self, frame: &mut Frame, step: &'a Step) -> Result<(), EmitError> {
        let mut x: Vec<String> = step.reads.iter().map(|&buffer| self.read(frame, buffer)).try_collect()?;
        let (schedule, graph, op) = (frame.schedule, &frame.schedule.graph, frame.schedule.node(step));
        if let Action::Launch(_) = step.action {
            frame.own.extend(&step.writes);
            let launches = step.dispatches.iter().filter_map(|dispatch| dispatch.launch()).collect_vec();
            let Some(first) = launches.first() else {
                return self.call_pytorch(frame, step, &Unprintable("it has no kernel body".to_owned()), &x);
            };
            let layouts = self.lay_filters(frame, step, first, &mut x);
            return match launches.iter().map(|launch| self.kernel(launch, &layouts)).try_collect() {
                Ok(kernels) => self.launch(frame, step, &first.body, kernels, x),
                Err(why) => self.call_pytorch(frame, step, &why, &x),
            };
        }
        let carried = step.action.body().map(overwritten).unwrap_or_default();
        for &position in carried.iter().filter(|&&position| !frame.may_give_away(step.reads[position])) {
            x[position] += ".clone()";
        }
        let mut regions: Vec<String> =
            step.action.regions().into_iter().map(|region| self.region(region)).try_collect()?;
        if let Action::Repeat(..) = step.action {
            // Its condition is never called.
            regions.insert(0, String::new());
        }
        let value = pytorch::expression(graph, op, &x, &regions).map_err(|why| why.at(graph, op))?;
        if graph[op].op.is_variadic() {
            let mut names = vec!["_".to_owned(); graph.result_types(op).len()];
            step.writes.iter().for_each(|&buffer| names[schedule.position(buffer)] = frame.variable(buffer));
            frame.lines.push(format!("{} = {value}", tuple(names)));
        } else {
            frame.lines.push(format!("{} = {value}", frame.variable(step.writes[0])));
        }
        // What comes out may be what went in.
        step.reads.iter().for_each(|buffer| _ = frame.own.remove(buffer));
        Ok(())
    }

    /// Defines a function for a region, and returns its name.
    fn region(&mut self, region: &'a Schedule) -> Result<String, EmitError> {
        let parameters = (0..region.graph.parameters().len()).map(|position| format!("p{position}")).collect_vec();
        let carried = overwritten(region);
        let is_shared = |frame: &Frame, position, buffer| {
            let is_only = frame.own.contains(&buffer) && region.outputs.iter().filter(|&&it| it == buffer).count() == 1;
            carried.contains(&position) && !is_only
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
        let is_outermost = std::ptr::eq(frame.schedule, &self.module.run);
        let layout = |(buffer, &input): (usize, &usize)| {
            let mut layout = launch.body.buffers()[buffer].layout.clone();
            if let Some(order) =
                filters::order_at_load(launch, buffer).filter(|_| is_outermost && !frame.is_computed(input))
            {
                x[buffer] = self.at_load(format!("_laid({}, {})", x[buffer], tuple(&order)));
                layout.order = order;
            }
            layout
        };
        frame.schedule.inputs(step).iter().enumerate().map(layout).collect()
    }

    fn kernel(&mut self, launch: &'a Launch, layouts: &[Layout]) -> Printed<Arc<Kernel>> {
        let dialect = self.dialect();
        let print = || kernel::print(launch, layouts, dialect).map(Arc::new);
        let configuration = launch.mapping.grid().map(|grid| (grid.warps, grid.stages, grid.order));
        self.kernels.entry((&launch.body, &launch.plan, configuration, layouts.to_vec())).or_insert_with(print).clone()
    }

    fn dialect(&self) -> Dialect {
        Dialect { numerics: self.module.request.numerics, architecture: self.module.architecture }
    }

    fn launch(
        &mut self,
        frame: &mut Frame,
        step: &'a Step,
        body: &Body,
        kernels: Vec<Arc<Kernel>>,
        mut x: Vec<String>,
    ) -> Result<(), EmitError> {
        let (schedule, graph) = (frame.schedule, &frame.schedule.graph);
        let mut tables = x.split_off(schedule.inputs(step).len()).into_iter();
        for (write, buffer) in body.buffers()[x.len()..].iter().enumerate() {
            let written = step.writes.get(write).copied();
            let name = written.map_or_else(|| format!("partial{}", write - step.writes.len()), |it| frame.variable(it));
            let value = match written.and_then(|it| Some((schedule.table(step, it)?, tables.next()?))) {
                Some((table, name)) if frame.may_overwrite(table) => name,
                Some((_, name)) => name + ".clone()",
                None => allocation(buffer).map_err(|why| why.at(graph, schedule.node(step)))?,
            };
            frame.lines.push(format!("{name} = {value}"));
            x.push(name);
        }
        for (name, _) in x.iter_mut().zip(body.buffers()).filter(|(_, it)| self.dialect().holds_as_bytes(it.ty.dtype)) {
            *name += ".view(torch.uint8)";
        }
        for (name, kernel) in step.dispatches.iter().map(|dispatch| &dispatch.name).zip(kernels) {
            let first = self.defined.entry(kernel.text.clone()).or_insert_with(|| name.clone());
            self.definitions.push(match first == name {
                true => format!("@triton.jit\ndef {name}{}", kernel.text),
                false => format!("{name} = {first}"),
            });
            frame.lines.push(format!("{name}[({},)]({}, {})", kernel.blocks, x.join(", "), kernel.options));
            if kernel.is_racy {
                let op = place(graph, main_op(schedule, step));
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
        let (schedule, graph, name) = (frame.schedule, &frame.schedule.graph, &step.dispatches[0].name);
        let (reads, x): (Vec<Id>, Vec<_>) =
            step.reads.iter().map(|&buffer| frame.value(buffer)).zip(x).unique_by(|(value, _)| *value).unzip();
        let writes = step.writes.iter().map(|&buffer| frame.value(buffer)).collect_vec();
        self.definitions.push(pytorch::function(name, graph, &reads, &writes)?);
        self.warnings.insert(format!(
            "`{name}` calls PyTorch for {}: {}",
            place(graph, main_op(schedule, step)),
            why.0
        ));
        let arguments = std::iter::once("device").chain(x.into_iter().map(String::as_str)).join(", ");
        let results = step.writes.iter().map(|&buffer| frame.variable(buffer)).collect_vec();
        frame.lines.push(format!("{} = {name}({arguments})", tuple(&results)));
        for (result, &buffer) in results.iter().zip(&step.writes) {
            frame.lines.push(format!("{result} = _laid({result}, {})", tuple(&schedule.buffers[buffer].order)));
        }
        Ok(())
    }

    /// The variable that holds a value.
    fn read(&mut self, frame: &Frame, buffer: usize) -> Result<String, EmitError> {
        let (graph, id) = (&frame.schedule.graph, frame.value(buffer));
        Ok(match graph[id].op {
            _ if frame.is_computed(buffer) => frame.variable(buffer),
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
fn main_op(schedule: &Schedule, step: &Step) -> Id {
    let mut values = step.writes.iter().map(|&buffer| schedule.buffers[buffer].value);
    values.find(|&value| schedule.graph[value].op.writes_in_place()).unwrap_or(schedule.node(step))
}

fn allocation(buffer: &Buffer) -> Printed<String> {
    let (shape, rest) = (tuple(&buffer.ty.shape), format!("dtype={}, device=device", torch_type(buffer.ty.dtype)?));
    Ok(match buffer.layout.is_as_written() {
        true => format!("torch.empty({shape}, {rest})"),
        false => format!("torch.empty_permuted({shape}, {}, {rest})", tuple(&buffer.layout.order)),
    })
}
