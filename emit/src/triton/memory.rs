//! The tensor behind each of a schedule's places.
//!
//! Regions are resolved in line, so each place inside one is some memory of the whole program.

use fusewright_graph::TensorType;
use fusewright_schedule::{Buffer, Place, Schedule};
use indexmap::IndexSet;

use super::pytorch;
use super::syntax::{Lines, torch_type, tuple};
use crate::EmitError;

/// Where some data starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    /// A row-major tensor of this name and type that `prepare` holds.
    Held(String, TensorType),
    /// The same, for an input or a result of one call.
    Given(String, TensorType),
    Arena(u64),
}

/// What one schedule's places stand for.
pub(super) struct Scope<'a, 'b> {
    pub schedule: &'a Schedule,
    pub parameters: &'b [Memory],
    pub prepared: &'b [Memory],
    pub outputs: &'b [Memory],
    /// The offset of its arena in the program's.
    pub arena: u64,
}

/// The tensors that are made before any call, each once.
pub(super) struct Tensors {
    /// What `prepare` computes.
    pub constants: Variables,
    /// The views of an arena.
    pub views: Variables,
}

/// Numbered variables, one for each expression.
pub(super) struct Variables {
    prefix: char,
    values: IndexSet<String>,
}

impl Tensors {
    pub fn new() -> Self {
        let [constants, views] = ['c', 'a'].map(|prefix| Variables { prefix, values: IndexSet::new() });
        Self { constants, views }
    }

    pub fn memory(&mut self, place: Place, scope: &Scope) -> Result<Memory, EmitError> {
        Ok(match place {
            Place::Parameter(position) => scope.parameters[position].clone(),
            Place::Prepared(position) => scope.prepared[position].clone(),
            Place::Output(position) => scope.outputs[position].clone(),
            Place::Arena(offset) => Memory::Arena(scope.arena.saturating_add(offset)),
            Place::Constant(buffer) => {
                let (graph, buffer) = (&scope.schedule.graph, &scope.schedule.buffers[buffer]);
                let value = pytorch::expression(graph, buffer.value, &[], &[]);
                Memory::Held(self.constants.name(value.map_err(|why| why.at(graph, buffer.value))?), buffer.ty.clone())
            }
        })
    }

    /// An expression for a buffer's own elements, without the padding of its rows.
    pub fn unpadded(&mut self, memory: &Memory, buffer: &Buffer) -> String {
        let minor = buffer.order.iter().rev().find(|&&axis| buffer.ty.shape[axis] > 1);
        let Some(&axis) = minor.filter(|_| buffer.row_padding > 0) else {
            return self.tensor(memory, &buffer.ty, &buffer.order);
        };
        let mut ty = buffer.ty.clone();
        ty.shape[axis] += buffer.row_padding;
        format!("{}.narrow({axis}, 0, {})", self.tensor(memory, &ty, &buffer.order), buffer.ty.shape[axis])
    }

    /// An expression for the tensor that starts at some memory, with its axes in this order.
    pub fn tensor(&mut self, memory: &Memory, ty: &TensorType, order: &[usize]) -> String {
        let laid = if order.is_sorted() { String::new() } else { format!(", {}", tuple(order)) };
        let form = format!("{}, {}{laid}", torch_type(ty.dtype), tuple(&ty.shape));
        match memory {
            Memory::Held(name, own) | Memory::Given(name, own) if own == ty && order.is_sorted() => name.clone(),
            Memory::Held(name, _) => self.constants.name(format!("_view({name}, 0, {form})")),
            Memory::Given(name, _) => format!("_view({name}, 0, {form})"),
            Memory::Arena(offset) => self.views.name(format!("_view(arena, {offset}, {form})")),
        }
    }
}

impl Variables {
    /// The variable that holds an expression's value.
    pub fn name(&mut self, value: String) -> String {
        format!("{}{}", self.prefix, self.values.insert_full(value).0)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        (0..self.values.len()).map(|number| format!("{}{number}", self.prefix))
    }

    pub fn define(&self, lines: &mut Lines) {
        self.names().zip(&self.values).for_each(|(name, value)| lines.push(format!("{name} = {value}")));
    }
}
