//! Tensors in memory, and where they lie.

use fusewright_graph::{DType, Graph, Id, Source, Tensor, TensorType};

/// A whole tensor in memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Buffer {
    /// Its type, with the axes as written.
    pub ty: TensorType,
    /// Its axes as they lie in memory, outermost first.
    pub order: Vec<usize>,
    /// The elements of padding after each row along the minor axis. Only Triton's intermediates have any.
    pub row_padding: usize,
    /// The memory that it takes, with the chip's padding.
    pub bytes: u64,
    /// What it holds.
    pub content: Content,
    /// Where it lies.
    pub place: Place,
    /// The line or node that it came from.
    pub source: Source,
    /// Its node in the schedule's graph. A value that is held in two axis orders has two buffers.
    pub value: Id,
    /// The type in which it is costed: its own, unless the caller asked what another would cost.
    pub stored_as: DType,
}

/// Where a buffer's data comes from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// The model's parameter at this position. In a loop or a branch, the value that is passed in there.
    Parameter(usize),
    /// The result at this position of the work at load.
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

/// Where some memory starts, as seen from inside one schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// What the schedule is given for its parameter at this position.
    Parameter(usize),
    /// The result at this position of the work at load. Only a module's `run` names it; regions get it as a parameter.
    Prepared(usize),
    /// Read-only memory with the content of this buffer: a literal, or the device's number.
    Constant(usize),
    /// What the schedule is given for its result at this position. A loop's body has none.
    Output(usize),
    /// This many bytes into the schedule's own arena.
    Arena(u64),
}

/// A plain copy. Its two ranges are either apart or the same, and in that case there is nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// What is read.
    pub from: Place,
    /// What is written.
    pub to: Place,
    /// How much.
    pub bytes: u64,
}

impl Buffer {
    /// A value in its written axis order, at the start of the arena.
    #[doc(hidden)]
    pub fn new(graph: &Graph, value: Id, content: Content) -> Self {
        let (ty, source) = (graph[value].ty.clone(), graph.source(value).clone());
        let (order, bytes, stored_as) = ((0..ty.rank()).collect(), ty.bytes(), ty.dtype);
        Self { ty, order, row_padding: 0, bytes, content, place: Place::Arena(0), source, value, stored_as }
    }

    /// Whether a step writes it. The rest is there from the start.
    pub fn is_computed(&self) -> bool {
        matches!(self.content, Content::Computed | Content::InPlaceOf(_))
    }
}
