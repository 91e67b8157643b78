//! Lowers a schedule's steps to the rows of a table.
//!
//! Regions are laid out in line, so each place inside one resolves to an address of the whole program. A weight that
//! a loop carries unchanged is thus still known to be a weight, and is packed once.

use std::rc::Rc;

use fusewright_graph::{DType, Op, Scalar, Tensor};
use fusewright_kernel::Launch;
use fusewright_kernel::simd::Packing;
use fusewright_schedule::{Action, Content, Dispatch, Move, Place, Schedule, Step};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::kernel::{self, Operand};
use super::library::Library;
use super::memory::{Address, Constants, Held, Origin, reserve};
use super::routine::routine;
use super::table::{RowKind, Table};
use super::tasks::Tasks;
use crate::EmitError;

/// The bytes of a copy that make one task.
const COPY_TASK: u64 = 1 << 17;

/// What all of a file's programs share.
pub(super) struct Lowering {
    pub library: Library,
    pub functions: Tasks,
    pub constants: Constants,
    pub held: Held,
    pub scratch_bytes: u64,
    pub has_packing: bool,
    /// The names of the launches so far.
    pub launches: Vec<String>,
    /// Whether the steps are those of the load, which can read nothing that the model holds.
    pub is_at_load: bool,
    kernels: FxHashMap<*const Launch, Rc<Printed>>,
}

/// What one schedule's places stand for.
pub(super) struct Scope<'a> {
    pub schedule: &'a Schedule,
    pub parameters: &'a [Origin],
    pub prepared: &'a [Origin],
    pub outputs: &'a [Origin],
    /// The offset of its arena in the program's.
    pub arena: u64,
    /// The end of all arenas. Past it lie the operands that are packed for one launch only.
    pub spare: u64,
}

/// A kernel whose functions are in the file.
struct Printed {
    /// The function and the number of tasks of each nest.
    nests: Vec<(usize, u64)>,
    operands: Vec<Operand>,
}

impl Lowering {
    pub fn new(lanes: usize) -> Self {
        let (functions, constants, held, scratch_bytes, has_packing, launches, is_at_load, kernels) =
            Default::default();
        let library = Library::new(lanes);
        Self { library, functions, constants, held, scratch_bytes, has_packing, launches, is_at_load, kernels }
    }

    pub fn schedule(&mut self, scope: &Scope, table: &mut Table) -> Result<(), EmitError> {
        self.moves(&scope.schedule.entry, scope, table);
        for step in &scope.schedule.steps {
            self.moves(&step.moves, scope, table);
            self.step(step, scope, table)?;
        }
        self.moves(&scope.schedule.exit, scope, table);
        Ok(())
    }

    pub fn copy(&mut self, from: Address, to: Address, bytes: u64, table: &mut Table) {
        if bytes > 0 && from != to {
            let statements = format!(
                "    int64_t start = first * {COPY_TASK}, stop = end * {COPY_TASK}, bytes = (intptr_t)buffers[2];\n    \
                 memcpy((char *)buffers[1] + start, (char *)buffers[0] + start, (size_t)((stop < bytes ? stop : bytes) - start));"
            );
            let kind =
                RowKind::Move { function: self.functions.add("copy", statements), tasks: bytes.div_ceil(COPY_TASK) };
            table.push(kind, vec![from, to, Address::Number(bytes)]);
        }
    }

    /// The step that packs its first operand into its second.
    pub fn packer(&mut self, packing: &Packing, launch: usize) -> RowKind {
        self.has_packing = true;
        let statement = format!("    {}", kernel::pack(packing, "buffers[0]", "buffers[1]"));
        RowKind::Launch { function: self.functions.add("pack", statement), tasks: 1, launch }
    }

    fn moves(&mut self, moves: &[Move], scope: &Scope, table: &mut Table) {
        for &Move { from, to, bytes } in moves {
            let [from, to] = [from, to].map(|place| self.address(place, scope));
            self.copy(from, to, bytes, table);
        }
    }

    fn step(&mut self, step: &Step, scope: &Scope, table: &mut Table) -> Result<(), EmitError> {
        let [parameters, outputs] = [&step.arguments, &step.results]
            .map(|places| places.iter().map(|&it| self.origin(it, scope)).collect_vec());
        let arena = scope.arena + step.region_arena;
        let inner = |schedule| Scope { schedule, parameters: &parameters, outputs: &outputs, arena, ..*scope };
        let opened = match &step.action {
            Action::Rename => return Ok(()),
            Action::Launch(_) => {
                let buffers = [parameters, outputs].concat();
                return step.dispatches.iter().try_for_each(|it| self.dispatch(it, step, &buffers, scope, table));
            }
            Action::Repeat(trips, body) => {
                let opened = table.push(RowKind::Repeat { trips: *trips }, Vec::new());
                self.schedule(&inner(body), table)?;
                opened
            }
            Action::While(condition, body) => {
                let opened = table.push(RowKind::Repeat { trips: u64::MAX }, Vec::new());
                self.schedule(&inner(condition), table)?;
                table.push(RowKind::While, vec![self.plain(outputs[0])]);
                self.schedule(&inner(body), table)?;
                opened
            }
            Action::Branch(branches) => {
                let selector = &scope.schedule.buffers[step.reads[0]];
                let (dtype, address) = (selector.ty.dtype, self.address(selector.place, scope));
                let opened = table.push(RowKind::Switch { bits: dtype.bits() }, vec![address]);
                for (choice, branch) in (0..).zip(branches) {
                    // The bits of a negative selector must match no case but the last.
                    if Scalar::from_i64(choice, dtype).as_int() == choice || choice as usize + 1 == branches.len() {
                        let case = table.push(RowKind::Case { choice: choice as u64 }, Vec::new());
                        self.schedule(&inner(branch), table)?;
                        table.close(case);
                    }
                }
                opened
            }
            _ => return Err(EmitError::unsupported(scope.schedule, step, "C has no form for this kind of step")),
        };
        table.close(opened);
        Ok(())
    }

    fn dispatch(
        &mut self,
        dispatch: &Dispatch,
        step: &Step,
        buffers: &[Origin],
        scope: &Scope,
        table: &mut Table,
    ) -> Result<(), EmitError> {
        let launch = self.launches.len();
        self.launches.push(dispatch.name.clone());
        let printed = match (dispatch.launch(), scope.schedule.op(step)) {
            (Some(kernel), _) => self.kernel(&dispatch.name, kernel),
            (None, Op::Opaque(opaque)) => {
                return Err(EmitError::opaque(&opaque.name, scope.schedule.graph.source(scope.schedule.node(step))));
            }
            (None, _) => {
                let routine = routine(&scope.schedule.graph, scope.schedule.node(step), &mut self.library)
                    .map_err(|reason| EmitError::unsupported(scope.schedule, step, &reason))?;
                Rc::new(self.print(&dispatch.name, routine))
            }
        };
        let (mut operands, mut spare) = (Vec::new(), scope.spare);
        for operand in &printed.operands {
            operands.push(match operand {
                &Operand::Buffer(buffer) => self.plain(buffers[buffer]),
                Operand::Packed(packing) => match buffers[packing.buffer] {
                    origin @ (Origin::AtLoad(..) | Origin::At(Address::Constant(_))) if !self.is_at_load => {
                        self.held.copy(origin, Some(packing), packing.bytes())
                    }
                    origin => {
                        let packed = Address::Arena(reserve(&mut spare, packing.bytes()));
                        table.push(self.packer(packing, launch), vec![self.plain(origin), packed]);
                        packed
                    }
                },
            });
        }
        table.arena_bytes = table.arena_bytes.max(spare);
        for &(function, tasks) in printed.nests.iter().filter(|&&(_, tasks)| tasks > 0) {
            table.push(RowKind::Launch { function, tasks, launch }, operands.clone());
        }
        Ok(())
    }

    fn kernel(&mut self, name: &str, launch: &Launch) -> Rc<Printed> {
        let key = std::ptr::from_ref(launch);
        if !self.kernels.contains_key(&key) {
            let kernel = kernel::kernel(&launch.body, &launch.plan, &mut self.library);
            let printed = self.print(name, kernel);
            self.kernels.insert(key, Rc::new(printed));
        }
        Rc::clone(&self.kernels[&key])
    }

    fn print(&mut self, name: &str, kernel: kernel::Kernel) -> Printed {
        self.scratch_bytes = self.scratch_bytes.max(kernel.scratch_bytes as u64);
        let add = |nest: kernel::Nest| (self.functions.add(name, self.library.using(nest.body)), nest.tasks);
        Printed { nests: kernel.nests.into_iter().map(add).collect(), operands: kernel.operands }
    }

    fn address(&mut self, place: Place, scope: &Scope) -> Address {
        let origin = self.origin(place, scope);
        self.plain(origin)
    }

    fn plain(&mut self, origin: Origin) -> Address {
        match origin {
            Origin::At(address) => address,
            Origin::AtLoad(_, bytes) => self.held.copy(origin, None, bytes),
        }
    }

    fn origin(&mut self, place: Place, scope: &Scope) -> Origin {
        match place {
            Place::Parameter(position) => scope.parameters[position],
            Place::Prepared(position) => scope.prepared[position],
            Place::Output(position) => scope.outputs[position],
            Place::Arena(offset) => Origin::At(Address::Arena(scope.arena.saturating_add(offset))),
            Place::Constant(buffer) => Origin::At(match &scope.schedule.buffers[buffer].content {
                Content::Constant(tensor) => self.constants.add(tensor),
                // The number of the only device.
                _ => self.constants.add(&Tensor::scalar(DType::I32, Scalar::ZERO)),
            }),
        }
    }
}

impl EmitError {
    fn unsupported(schedule: &Schedule, step: &Step, reason: &str) -> Self {
        let place = schedule.graph.source(schedule.node(step)).mention();
        Self { what: format!("`{}`{place}", schedule.op(step).name()), reason: reason.to_owned() }
    }
}
