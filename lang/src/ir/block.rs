//! A graph or a region: a line for each node, then its results. Each has its own names for values.

use fusewright_graph::{Graph, Id, Op, Output, Role, Source};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::attribute::{Attribute, Attributes, Spelling};
use super::ops;
use super::syntax::{self, Block, Statement, Text};
use crate::Result;
use crate::fold::fold;
use crate::trips::TripCounter;

pub fn write(graph: &Graph) -> String {
    lines(graph).join("\n")
}

/// An item for each node, and one for the results.
pub fn lines(graph: &Graph) -> impl Iterator<Item = String> {
    let output = |output: &Output| match output.replaces {
        Some(state) => format!(" {} replaces {}", output.value, graph.parameters()[state].id),
        None => format!(" {}", output.value),
    };
    let results = format!("return{}", graph.outputs().iter().map(output).format(","));
    graph.ids().map(|id| write_node(graph, id)).chain([results])
}

pub fn read(block: &Block<'_>, is_region: bool) -> Result<Graph> {
    let mut reader =
        Reader { graph: Graph::default(), values: FxHashMap::default(), counter: block.counter, is_region };
    block.statements.iter().try_for_each(|statement| reader.statement(statement))?;
    block.outputs.iter().try_for_each(|output| reader.output(output))?;
    Ok(reader.graph)
}

fn write_node(graph: &Graph, id: Id) -> String {
    let node = &graph[id];
    let Spelling { name, attributes } = match &node.op {
        &Op::Parameter(position) => {
            let parameter = &graph.parameters()[position];
            Spelling::new(parameter.role).with("name", &parameter.name)
        }
        op => ops::write(op),
    };
    let operands =
        if node.operands.is_empty() { String::new() } else { format!("({})", node.operands.iter().format(", ")) };
    let source = match graph.source(id).as_str() {
        "" => String::new(),
        source => format!("  @ {}", source.to_owned().write()),
    };
    format!("{id} = {name}{operands}{attributes} : {}{source}", node.ty)
}

struct Reader<'a> {
    graph: Graph,
    values: FxHashMap<&'a str, Id>,
    counter: &'a TripCounter,
    is_region: bool,
}

impl<'a> Reader<'a> {
    fn statement(&mut self, statement: &Statement<'a>) -> Result<()> {
        let Statement { value, name, .. } = statement;
        let operands: Vec<_> = statement.operands.iter().map(|operand| self.value(operand)).try_collect()?;
        let source = Source::new(&statement.source.as_ref().map(String::read).transpose()?.unwrap_or_default());
        let mut attributes = Attributes::of(statement)?;
        let claimed = attributes.ty.clone();
        let added = match name.as_str().parse() {
            Ok(role) if !operands.is_empty() => return Err(name.error(format!("`{role}` takes no operands"))),
            Ok(role) => {
                // Passes move work on a weight to load time and overwrite state. Only they can tell whether a region's
                // operands allow that.
                let role = if self.is_region { Role::Input } else { role };
                self.graph.parameter(&attributes.get::<String>("name")?, role, claimed.clone(), source)
            }
            Err(_) => {
                let op = self.recounted(ops::read(name, &mut attributes)?, &operands, &mut attributes)?;
                self.graph.push(op, &operands, source)
            }
        };
        // A misspelt attribute is the likelier cause of whatever else is wrong.
        attributes.finish()?;
        let id = added.map_err(|error| name.error(error.to_string()))?;
        if self.graph[id].ty != claimed {
            let ty = Text { file: name.file, span: statement.dtype.text.span.start..statement.shape.text.span.end };
            return Err(ty.error(format!("`{}` gives {}, not {claimed}", name.as_str(), self.graph[id].ty)));
        }
        match self.values.insert(value.as_str(), id) {
            Some(_) => Err(value.error(format!("`{}` is defined twice", value.as_str()))),
            None => Ok(()),
        }
    }

    /// Keeps a loop's count of trips only if its condition bears it out.
    fn recounted(&self, op: Op, operands: &[Id], attributes: &mut Attributes<'_>) -> Result<Op> {
        let Op::Loop { condition, body, trips: Some(stated) } = op else { return Ok(op) };
        let trips = self.counter.count(&condition, &body, |position| fold(&self.graph, *operands.get(position)?));
        if let Some(made) = trips.filter(|&made| made != stated) {
            let message = format!("the loop says `trips={stated}`, but its condition gives {made}");
            return Err(attributes.literal("trips")?.text.error(message).help("correct the count, or leave it out"));
        }
        Ok(Op::Loop { condition, body, trips })
    }

    fn output(&mut self, output: &syntax::Output<'_>) -> Result<()> {
        let value = self.value(&output.value)?;
        let Some(state) = &output.replaces else {
            self.graph.output(value);
            return Ok(());
        };
        let Op::Parameter(position) = self.graph[self.value(state)?].op else {
            return Err(state.error(format!("`{}` is not state, so no result can replace it", state.as_str())));
        };
        self.graph.output_replacing(value, position).map_err(|error| state.error(error.to_string()))
    }

    fn value(&self, name: &Text<'_>) -> Result<Id> {
        self.values.get(name.as_str()).copied().ok_or_else(|| {
            name.error(format!("cannot find the value `{}`", name.as_str()))
                .note("a value is defined before it is used, and a region sees only its own")
        })
    }
}
