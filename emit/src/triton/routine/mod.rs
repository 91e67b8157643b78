//! Sorts and scans, which have no body, as Triton functions. Their launches are those that the estimate prices.

mod scan;
mod sort;

use fusewright_graph::{DType, Op, TensorType};
use fusewright_schedule::{Schedule, Step};
use itertools::Itertools;

use super::kernel::{Dialect, WIDE};
use super::syntax::{Lines, Printed, Unprintable};

/// A function of the step's reads, then its writes, then any scratch.
pub(super) struct Routine {
    /// The definition, from just after the function's name.
    pub text: String,
    /// The size of the grid.
    pub blocks: usize,
    /// What one launch hands to the next.
    pub scratch: Option<TensorType>,
    /// The keyword arguments of each launch.
    pub launches: Vec<String>,
}

/// The tensors of a routine, which have one shape, as lines along one axis.
struct Printer<'a> {
    schedule: &'a Schedule,
    step: &'a Step,
    shape: &'a [usize],
    axis: usize,
    dialect: Dialect,
    lines: Lines,
}

pub(super) fn print(schedule: &Schedule, step: &Step, dialect: Dialect) -> Printed<Routine> {
    let node = &schedule.graph[schedule.node(step)];
    let printer = |axis| Printer { schedule, step, shape: &node.ty.shape, axis, dialect, lines: Lines::default() };
    match &node.op {
        Op::Sort { axis, before } => printer(*axis).sort(&node.operands, before),
        Op::Cumulative { reducer, axis } => Ok(printer(*axis).scan(*reducer, node.ty.dtype)),
        _ => Unprintable::because("it has no kernel body"),
    }
}

impl Printer<'_> {
    /// Opens the function, and binds `block` in a type that can count the `padded` elements.
    fn open(&mut self, has_scratch: bool, settings: &[&str], padded: usize) {
        let buffers = (0..self.step.reads.len() + self.step.writes.len()).map(|buffer| format!("b{buffer}"));
        let settings = settings.iter().map(|name| format!("{name}: tl.constexpr"));
        let parameters = buffers.chain(has_scratch.then(|| "scratch".to_owned())).chain(settings);
        self.lines.open(format!("({}):", parameters.format(", ")));
        self.lines.push(format!("block = tl.program_id(0){}", if padded >= WIDE { ".to(tl.int64)" } else { "" }));
    }

    /// The pointers to one of the function's tensors, at a `place` in the variable `line`.
    fn pointer(&self, buffer: usize, place: &str) -> String {
        let own = self.step.reads.iter().chain(&self.step.writes).nth(buffer).expect("the step has this buffer");
        let order = &self.schedule.buffers[*own].order;
        let extents = |axes: &mut dyn Iterator<Item = &usize>| axes.map(|&axis| self.shape[axis]).product::<usize>();
        let term = |index: &str, axis: usize| match extents(&mut order.iter().rev().take_while(|&&it| it != axis)) {
            1 => format!(" + {index}"),
            stride => format!(" + {index} * {stride}"),
        };
        let others = (0..self.shape.len()).filter(|&axis| axis != self.axis && self.shape[axis] > 1).collect_vec();
        let digits = others.iter().enumerate().map(|(position, &axis)| {
            let unit = extents(&mut others[position + 1..].iter());
            let quotient = if unit > 1 { format!("line // {unit}") } else { "line".to_owned() };
            term(&if position > 0 { format!("{quotient} % {}", self.shape[axis]) } else { quotient }, axis)
        });
        // With one line, this term still gives the pointers the shape of a block.
        let lines = if others.is_empty() { " + line".to_owned() } else { digits.collect() };
        format!("b{buffer}{lines}{}", term(place, self.axis))
    }

    /// The unsigned type with the bits of a block of this type, in which sums move elements unchanged.
    fn carrier(dtype: DType) -> String {
        match dtype.holder() {
            DType::Bool => "tl.int1".to_owned(),
            held => format!("tl.uint{}", held.bits()),
        }
    }
}
