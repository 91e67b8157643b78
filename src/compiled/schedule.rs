//! A compiled program as plain data, for a framework to walk: its buffers, and the steps that read and write them.
//!
//! ```
//! use fusewright::schedule::{Action, Content};
//! use fusewright::{LoadOptions, Model, Options, load_chip};
//!
//! let text = "fn main(x: f32[64, 64]) { weight w: f32[64, 64]; return relu(x @ tanh(w)); }";
//! let model = Model::parse("layer.fw", text, &LoadOptions::default())?;
//! let compiled = model.compile(&load_chip("tpu-v5e", &[])?, &Options::default())?;
//! let schedule = compiled.schedule();
//! let [step] = &schedule.steps[..] else { panic!("one kernel") };
//! assert!(matches!(&step.action, Action::Launch(names) if names == &["dot_0"]));
//! // `tanh(w)` is computed once, at load.
//! assert_eq!(schedule.buffers[step.reads[1]].content, Content::Prepared(0));
//! assert_eq!(compiled.load_time_work().outputs().len(), 1);
//! # Ok::<(), fusewright::Error>(())
//! ```

use fusewright_graph::{Graph, Op, Source, Tensor, TensorType};
use fusewright_passes::{self as passes, LaunchNames, Program, Slot};
use indexmap::IndexMap;

use super::Compiled;

/// One run, one trip of a loop, or one branch. A buffer is named by its position in `buffers`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Schedule {
    /// Every tensor that lies in memory between steps, in order of first use.
    pub buffers: Vec<Buffer>,
    /// In the order in which they run.
    pub steps: Vec<Step>,
    /// The buffer of each result.
    pub outputs: Vec<usize>,
}

/// A whole tensor in memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Buffer {
    /// Its type, with the axes as written.
    pub ty: TensorType,
    /// Its axes as they lie in memory, outermost first.
    pub order: Vec<usize>,
    /// The memory that it takes, with the chip's padding.
    pub bytes: u64,
    /// What it holds.
    pub content: Content,
    /// The line or node that it came from.
    pub source: Source,
}

/// Where a buffer's data comes from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// The model's parameter at this position. In a loop or a branch, the value that is passed in there.
    Parameter(usize),
    /// The result at this position of [`Compiled::load_time_work`].
    Prepared(usize),
    /// A literal.
    Constant(Tensor),
    /// The device's own number.
    Device,
    /// A step writes it.
    Computed,
    /// A step writes it in the memory of that buffer, or only renames that.
    InPlaceOf(usize),
}

/// Something done to buffers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// What is done.
    pub action: Action,
    /// The buffers that it reads.
    pub reads: Vec<usize>,
    /// The buffers that it writes.
    pub writes: Vec<usize>,
    /// The buffers that no later step reads, and that are no results.
    pub last_uses: Vec<usize>,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// Launches a kernel, or the two of a split, under the names that the [report](crate::Report::kernels) gives.
    Launch(Vec<String>),
    /// Gives a buffer another shape or name, and moves nothing.
    Rename,
    /// Runs a body this often. It takes the step's reads, and then its own results.
    Repeat(u64, Schedule),
    /// Runs the second schedule while the first gives true.
    While(Schedule, Schedule),
    /// Runs the branch that the first read numbers, or else the last, on the other reads.
    Branch(Vec<Schedule>),
}

impl Compiled {
    /// The buffers and the steps of one run on one device.
    pub fn schedule(&self) -> Schedule {
        Schedule::of(self.schedule.program(), self.model.graph().parameters().len(), &self.schedule.launch_names())
    }

    /// The work on weights alone, which no estimate counts. It has the model's parameters, and reads only weights.
    pub fn load_time_work(&self) -> &Graph {
        self.schedule.load()
    }
}

impl Schedule {
    /// The program's parameters after the first `written` were prepared at load.
    fn of<'a>(program: &'a Program, written: usize, names: &LaunchNames<'a>) -> Self {
        let mut buffers = Buffers { program, written, by_slot: IndexMap::new() };
        let region = |region| Self::of(region, usize::MAX, names);
        let step = |(step, dying): (&'a passes::Step, Vec<Slot>)| {
            let action = match &step.action {
                passes::Action::Alias => Action::Rename,
                passes::Action::Repeat { body, trips } => Action::Repeat(*trips, region(body)),
                passes::Action::While { condition, body, .. } => Action::While(region(condition), region(body)),
                passes::Action::Branch(branches) => Action::Branch(branches.iter().map(region).collect()),
                _ => Action::Launch(names.of_step(step).to_vec()),
            };
            let reads = step.reads.iter().map(|&slot| buffers.of(slot)).collect();
            let writes = (0..step.writes.len()).map(|write| buffers.written_by(step, write)).collect();
            Step { action, reads, writes, last_uses: dying.into_iter().map(|slot| buffers.of(slot)).collect() }
        };
        let steps = program.steps.iter().zip(program.deaths()).map(step).collect();
        let outputs = program.graph.outputs().iter().map(|output| buffers.of(Slot::written(output.value))).collect();
        Self { buffers: buffers.by_slot.into_values().collect(), steps, outputs }
    }
}

struct Buffers<'a> {
    program: &'a Program,
    written: usize,
    by_slot: IndexMap<Slot, Buffer>,
}

impl Buffers<'_> {
    fn of(&mut self, slot: Slot) -> usize {
        let (graph, entry) = (&self.program.graph, self.by_slot.entry(slot));
        let position = entry.index();
        entry.or_insert_with(|| {
            let content = match &graph[slot.value].op {
                &Op::Parameter(at) => at.checked_sub(self.written).map_or(Content::Parameter(at), Content::Prepared),
                Op::Constant(tensor) => Content::Constant(tensor.clone()),
                Op::Device(_) => Content::Device,
                _ => Content::Computed,
            };
            let (ty, source) = (graph[slot.value].ty.clone(), graph.source(slot.value).clone());
            Buffer { order: (0..ty.rank()).collect(), ty, bytes: self.program.bytes(slot), content, source }
        });
        position
    }

    fn written_by(&mut self, step: &passes::Step, write: usize) -> usize {
        let renamed = matches!(step.action, passes::Action::Alias).then(|| step.reads[0]);
        let content = renamed.or(step.table(write)).map_or(Content::Computed, |old| Content::InPlaceOf(self.of(old)));
        let position = self.of(step.writes[write]);
        self.by_slot[position].content = content;
        if let Some(layout) = step.layout(write) {
            self.by_slot[position].order = layout.order.to_vec();
        }
        position
    }
}
