//! A schedule's steps as Python statements. They allocate nothing but what a call of PyTorch does.

mod sequences;

use std::sync::Arc;

use fusewright_graph::{DType, Id, TensorType};
use fusewright_kernel::{BlockOrder, Body, BufferSet, Launch, Layout, Plan};
use fusewright_schedule::{Action, Module, Move, Place, Schedule, Step};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::kernel::{self, Dialect, Inputs, Kernel};
use super::memory::{Memory, Scope, Tensors};
use super::syntax::{Lines, Printed, Unprintable, place, tuple};
use super::{filters, nibbles, pytorch};
use crate::EmitError;

pub(super) struct Launcher<'a> {
    /// The module's functions.
    pub definitions: Vec<String>,
    pub tensors: Tensors,
    /// A function for each region. Python allows only 20 nested loops.
    pub regions: Lines,
    pub warnings: IndexSet<String>,
    /// The size of the arena, with the steps' scratch.
    pub arena_bytes: u64,
    /// The held tensors of which kernels read a packed copy.
    pub packed: IndexSet<String>,
    module: &'a Module,
    kernels: FxHashMap<Form<'a>, Printed<Arc<Kernel>>>,
    /// By a kernel's text, the name under which it was first defined.
    defined: FxHashMap<String, String>,
    region_count: usize,
}

/// The statements of one schedule.
#[derive(Default)]
pub(super) struct Statements {
    pub lines: Lines,
    /// The kernels and copies that they queue, if none waits.
    pub launches: u64,
    /// Whether the host may wait for a value from the GPU, which no CUDA graph can hold.
    pub waits: bool,
}

/// What a kernel's text depends on.
type Form<'a> = (&'a Body, &'a Plan, Option<(u8, u8, BlockOrder, bool)>, Inputs);

impl<'a> Launcher<'a> {
    pub fn new(module: &'a Module) -> Self {
        let (definitions, regions, warnings, kernels, defined, packed) = Default::default();
        let arena_bytes = module.run.arena_bytes;
        Self {
            definitions,
            tensors: Tensors::new(),
            regions,
            warnings,
            arena_bytes,
            packed,
            module,
            kernels,
            defined,
            region_count: 0,
        }
    }

    pub fn schedule(&mut self, scope: &Scope<'a, '_>) -> Result<Statements, EmitError> {
        let mut out = Statements::default();
        self.moves(&scope.schedule.entry, scope, &mut out)?;
        for step in &scope.schedule.steps {
            self.moves(&step.moves, scope, &mut out)?;
            match step.action {
                Action::Rename => {}
                Action::Launch(_) => self.dispatch(step, scope, &mut out)?,
                _ => self.control(step, scope, &mut out)?,
            }
        }
        self.moves(&scope.schedule.exit, scope, &mut out)?;
        Ok(out)
    }

    pub fn copy(&mut self, from: &Memory, to: &Memory, bytes: u64, out: &mut Statements) {
        if bytes > 0 && from != to {
            let ty = TensorType::new(DType::U8, &[bytes as usize]);
            let [from, to] = [from, to].map(|it| self.tensors.tensor(it, &ty, &[]));
            out.queue(format!("{to}.copy_({from})"), 1);
        }
    }

    fn moves(&mut self, moves: &[Move], scope: &Scope, out: &mut Statements) -> Result<(), EmitError> {
        for &Move { from, to, bytes } in moves {
            let memory = self.memories(&[from, to], scope)?;
            self.copy(&memory[0], &memory[1], bytes, out);
        }
        Ok(())
    }

    /// A loop or a conditional.
    fn control(&mut self, step: &'a Step, scope: &Scope<'a, '_>, out: &mut Statements) -> Result<(), EmitError> {
        let (parameters, outputs) = (self.memories(&step.arguments, scope)?, self.memories(&step.results, scope)?);
        let (mut names, mut launches) = (Vec::new(), 0);
        for schedule in step.action.regions() {
            let arena = scope.arena.saturating_add(step.region_arena);
            let region =
                self.schedule(&Scope { schedule, parameters: &parameters, outputs: &outputs, arena, ..*scope })?;
            let name = format!("region{}", self.region_count);
            self.region_count += 1;
            self.regions.define(&format!("{name}()"), &region.lines);
            self.regions.push("");
            (launches, out.waits) = (region.launches, out.waits || region.waits);
            names.push(name);
        }
        out.waits |= !matches!(step.action, Action::Repeat(..));
        let (graph, op) = (&scope.schedule.graph, scope.schedule.node(step));
        match step.action {
            Action::Repeat(trips, _) => {
                out.lines.open(format!("for _ in range({trips}):"));
                out.queue(format!("{}()", names[0]), launches.saturating_mul(trips));
                out.lines.close();
            }
            Action::While(..) => {
                let goes_on = self.tensors.tensor(&outputs[0], &TensorType::scalar(DType::Bool), &[]);
                out.lines.push(format!("{}()", names[0]));
                out.lines.open(format!("while {goes_on}.item():"));
                names.iter().rev().for_each(|name| out.lines.push(format!("{name}()")));
                out.lines.close();
            }
            Action::Branch(_) => {
                let choice = self.buffer(step.reads[0], scope)?;
                out.lines.push(format!("_branch({}, {choice})", tuple(names)));
            }
            _ => return Err(Unprintable("Triton has no form for this kind of step".to_owned()).at(graph, op)),
        }
        Ok(())
    }

    /// A step's kernels, or else a call of PyTorch.
    fn dispatch(&mut self, step: &'a Step, scope: &Scope, out: &mut Statements) -> Result<(), EmitError> {
        let launches = step.dispatches.iter().filter_map(|dispatch| dispatch.launch()).collect_vec();
        let Some(first) = launches.first() else {
            return self.routine(step, scope, out);
        };
        let memory = self.memories(&[&step.arguments[..], &step.results].concat(), scope)?;
        let layouts = (0..step.arguments.len()).map(|input| layout(first, input, &memory[input])).collect_vec();
        let is_packed = |&input: &usize| matches!(&memory[input], Memory::Held(_, ty) if nibbles::is_nibble(ty.dtype));
        let packed = (0..step.arguments.len()).filter(is_packed).fold(BufferSet::EMPTY, BufferSet::with);
        let inputs = Inputs { layouts, packed, tile_axis: None };
        if let Some(grouping) = &first.grouping {
            let x = self.arguments(&first.body, &memory, &inputs).join(", ");
            let queued = self.grouped(&step.dispatches[0].name, grouping, &inputs, &x, out);
            return queued.or_else(|why| self.call_pytorch(step, &why, scope, out));
        }
        let kernels: Vec<_> = match launches.iter().map(|launch| self.kernel(launch, &inputs)).try_collect() {
            Ok(kernels) => kernels,
            Err(why) => return self.call_pytorch(step, &why, scope, out),
        };
        let (schedule, graph) = (scope.schedule, &scope.schedule.graph);
        let x = self.arguments(&first.body, &memory, &inputs);
        for (name, kernel) in step.dispatches.iter().map(|dispatch| &dispatch.name).zip(kernels) {
            self.define(name, &kernel.text);
            let x = x.iter().cloned().chain(kernel.descriptors.iter().map(|it| kernel::described(it, &x))).join(", ");
            out.queue(format!("launch({name}, {}, {x}, {})", kernel.blocks, kernel.options), 1);
            if kernel.is_racy {
                let op = place(graph, main_op(schedule, step));
                self.warnings.insert(format!("where positions repeat in {op}, any one of their blocks is kept"));
            }
        }
        Ok(())
    }

    fn kernel(&mut self, launch: &'a Launch, inputs: &Inputs) -> Printed<Arc<Kernel>> {
        let dialect = self.dialect();
        let print = || kernel::print(launch, inputs, dialect).map(Arc::new);
        let configuration = launch.mapping.grid().map(|grid| (grid.warps, grid.stages, grid.order, grid.is_persistent));
        self.kernels.entry((&launch.body, &launch.plan, configuration, inputs.clone())).or_insert_with(print).clone()
    }

    fn dialect(&self) -> Dialect {
        Dialect { numerics: self.module.request.numerics, architecture: self.module.architecture }
    }

    /// Equal kernels share one function, which Triton compiles once.
    fn define(&mut self, name: &str, text: &str) {
        let first = self.defined.entry(text.to_owned()).or_insert_with(|| name.to_owned());
        self.definitions.push(match first == name {
            true => format!("@triton.jit\ndef {name}{text}"),
            false => format!("{name} = {first}"),
        });
    }

    /// The tensor for each of a body's buffers. An input that is packed, or whose layout is not the body's own, is
    /// copied at load.
    fn arguments(&mut self, body: &Body, memory: &[Memory], inputs: &Inputs) -> Vec<String> {
        let argument = |(position, memory): (usize, &Memory)| {
            let buffer = &body.buffers()[position];
            let tensor = |launcher: &mut Self| launcher.addressed(memory, &buffer.ty, &buffer.layout.order);
            let order = inputs.layouts.get(position).filter(|&it| *it != buffer.layout).map(|it| tuple(&it.order));
            let copy = match (memory, order) {
                (Memory::Held(name, _), order) if inputs.packed.contains(position) => {
                    self.packed.insert(name.clone());
                    let x = order.map_or(name.clone(), |order| format!("{}.permute({order})", tensor(self)));
                    format!("_packed({})", if buffer.ty.dtype == DType::F4 { format!("_encode_f4({x})") } else { x })
                }
                (_, Some(order)) => format!("_laid({}, {order})", tensor(self)),
                (_, None) => return tensor(self),
            };
            self.tensors.constants.name(copy)
        };
        memory.iter().enumerate().map(argument).collect()
    }

    /// A tensor in the type in which kernels address it.
    fn addressed(&mut self, memory: &Memory, ty: &TensorType, order: &[usize]) -> String {
        let dtype = if self.dialect().holds_as_bytes(ty.dtype) { DType::U8 } else { ty.dtype };
        self.tensors.tensor(memory, &ty.with_dtype(dtype), order)
    }

    fn call_pytorch(
        &mut self,
        step: &Step,
        why: &Unprintable,
        scope: &Scope,
        out: &mut Statements,
    ) -> Result<(), EmitError> {
        let (schedule, graph, name) = (scope.schedule, &scope.schedule.graph, &step.dispatches[0].name);
        let value = |buffer: &usize| schedule.buffers[*buffer].value;
        let reads = step.reads.iter().copied().unique_by(value).collect_vec();
        let [from, to] = [&reads, &step.writes].map(|buffers| buffers.iter().map(value).collect_vec());
        self.definitions.push(pytorch::function(name, graph, &from, &to)?);
        let op = place(graph, main_op(schedule, step));
        self.warnings.insert(format!("`{name}` calls PyTorch for {op}: {}", why.0));
        let mut tensors = |buffers: &[usize]| -> Result<Vec<_>, _> {
            buffers.iter().map(|&buffer| self.buffer(buffer, scope)).collect()
        };
        let arguments = std::iter::once("device".to_owned()).chain(tensors(&reads)?).join(", ");
        out.lines.push(format!("_store({}, {name}({arguments}))", tuple(tensors(&step.writes)?)));
        out.waits = true;
        Ok(())
    }

    fn memories(&mut self, places: &[Place], scope: &Scope) -> Result<Vec<Memory>, EmitError> {
        places.iter().map(|&place| self.tensors.memory(place, scope)).collect()
    }

    /// The tensor of one of a schedule's buffers.
    fn buffer(&mut self, buffer: usize, scope: &Scope) -> Result<String, EmitError> {
        let buffer = &scope.schedule.buffers[buffer];
        let memory = self.tensors.memory(buffer.place, scope)?;
        Ok(self.tensors.unpadded(&memory, buffer))
    }
}

impl Statements {
    fn queue(&mut self, statement: String, launches: u64) {
        self.lines.push(statement);
        self.launches = self.launches.saturating_add(launches);
    }
}

/// The layout in which a kernel reads an input. A filter that `prepare` holds is laid out there.
fn layout(launch: &Launch, input: usize, memory: &Memory) -> Layout {
    let own = launch.body.buffers()[input].layout.clone();
    match filters::order_at_load(launch, input) {
        Some(order) if matches!(memory, Memory::Held(..)) => Layout { order, ..own },
        _ => own,
    }
}

/// The op that a warning about a step names.
fn main_op(schedule: &Schedule, step: &Step) -> Id {
    let mut values = step.writes.iter().map(|&buffer| schedule.buffers[buffer].value);
    values.find(|&value| schedule.graph[value].op.writes_in_place()).unwrap_or(schedule.node(step))
}
