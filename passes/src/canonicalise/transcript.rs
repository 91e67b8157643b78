//! Copies chosen nodes of a graph into a new one that has the same parameters.

use fusewright_graph::{Graph, Id, Op, Parameter, TypeError};
use smallvec::SmallVec;

pub(crate) struct Transcript<'a> {
    original: &'a Graph,
    pub graph: Graph,
    counterparts: Vec<Option<Id>>,
}

impl<'a> Transcript<'a> {
    pub fn new(original: &'a Graph) -> Self {
        Self::of_first_parameters(original, original.parameters().len())
    }

    /// The caller declares the other parameters, and binds them.
    pub fn of_first_parameters(original: &'a Graph, count: usize) -> Self {
        let (mut graph, mut counterparts) = (Graph::default(), vec![None; original.len()]);
        for parameter in &original.parameters()[..count] {
            counterparts[parameter.id.index()] = Some(copy_parameter(&mut graph, original, parameter));
        }
        Self { original, graph, counterparts }
    }

    /// What stands in the new graph for a node of the original.
    pub fn counterpart(&self, id: Id) -> Id {
        self.counterparts[id.index()].expect("operands are copied before their users")
    }

    pub fn bind(&mut self, id: Id, counterpart: Id) {
        self.counterparts[id.index()] = Some(counterpart);
    }

    /// Moves ids of the original to their counterparts. One that has none is lost.
    pub fn follow(&self, ids: &mut [Option<Id>]) {
        ids.iter_mut().for_each(|id| *id = id.and_then(|id| self.counterparts[id.index()]));
    }

    /// Copies a node, unless something already stands for it.
    pub fn copy(&mut self, id: Id) -> Result<(), TypeError> {
        match self.counterparts[id.index()] {
            Some(_) => Ok(()),
            None => self.copy_as(id, self.original[id].op.clone()),
        }
    }

    /// Copies a node with another op.
    pub fn copy_as(&mut self, id: Id, op: Op) -> Result<(), TypeError> {
        let operands: SmallVec<[_; 3]> = self.original[id].operands.iter().map(|&x| self.counterpart(x)).collect();
        let counterpart = self.graph.push(op, &operands, self.original.source(id).clone())?;
        self.bind(id, counterpart);
        Ok(())
    }

    /// The new graph, with the original's outputs.
    pub fn with_outputs(mut self) -> Graph {
        for output in self.original.outputs() {
            let value = self.counterpart(output.value);
            copy_output(&mut self.graph, value, output.replaces);
        }
        self.graph
    }
}

pub(super) fn outputs(graph: &Graph) -> impl Iterator<Item = Id> {
    graph.outputs().iter().map(|output| output.value)
}

pub(crate) fn copy_parameter(into: &mut Graph, of: &Graph, parameter: &Parameter) -> Id {
    let (ty, source) = (of[parameter.id].ty.clone(), of.source(parameter.id).clone());
    into.parameter(&parameter.name, parameter.role, ty, source).expect("another graph holds as many")
}

pub(crate) fn copy_output(into: &mut Graph, value: Id, replaces: Option<usize>) {
    match replaces {
        Some(position) => into.output_replacing(value, position).expect("it replaces the same state as before"),
        None => into.output(value),
    }
}
