//! Lowers the nodes of graphs and functions in order, and keeps track of what their names mean.
//!
//! Everything goes into one flat graph: a function is inlined at each call, and a subgraph is lowered in place, so
//! that what is known outside it is known inside.

use std::mem;

use fusewright_graph::{Id, Op, Opaque, Role, Source};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{Context, Node};
use super::dims::Dimensions;
use super::known::SMALL;
use super::ops::{Callee, Ops};
use super::proto::{self, Attribute, Function, ValueInfo};
use super::tensor::Stored;
use super::{WeightData, library, limits, unread};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

/// Where the walk is.
pub struct Walk<'m> {
    ops: Ops<'m>,
    pub dims: Dimensions,
    frame: Frame<'m>,
    /// How many weights have asked for each name.
    weight_names: FxHashMap<String, usize>,
    nodes: usize,
    nesting: usize,
}

/// The model's graph, or one call of a function.
#[derive(Default)]
struct Frame<'m> {
    opset: i64,
    /// The names of the calls that lead here.
    path: String,
    attributes: Vec<(&'m str, &'m Attribute)>,
    /// A subgraph's scope follows that of the graph around it.
    scopes: Vec<Scope<'m>>,
}

struct Scope<'m> {
    /// A function's input that the call leaves out has no value.
    values: FxHashMap<&'m str, Option<Id>>,
    declared: FxHashMap<&'m str, &'m ValueInfo>,
    read: FxHashSet<&'m str>,
}

impl<'m> Walk<'m> {
    pub fn new(ops: Ops<'m>, dims: Dimensions, opset: i64) -> Self {
        let frame = Frame { opset, ..Frame::default() };
        Self { ops, dims, frame, weight_names: FxHashMap::default(), nodes: 0, nesting: 0 }
    }

    fn lookup(&self, name: &str) -> Result<Option<Id>> {
        match self.frame.scopes.iter().rev().find_map(|scope| scope.values.get(name)) {
            Some(&value) => Ok(value),
            None if name.is_empty() => Ok(None),
            None => bail!("`{name}` is read, but no input, initializer or earlier node gives it"),
        }
    }

    fn scope(&mut self) -> &mut Scope<'m> {
        self.frame.scopes.last_mut().expect("a node is in a graph or a function")
    }
}

/// The nodes that `outputs` need, in order, and every name that is read on the way.
pub fn live<'m>(nodes: &'m [proto::Node], outputs: &[&'m str]) -> (Vec<&'m proto::Node>, FxHashSet<&'m str>) {
    let (mut live, mut read) = (Vec::new(), outputs.iter().copied().collect::<FxHashSet<_>>());
    for node in nodes.iter().rev() {
        if node.outputs.iter().any(|name| read.contains(name.as_str())) {
            read.extend(node.reads());
            live.push(node);
        }
    }
    live.reverse();
    (live, read)
}

pub fn names(values: &[ValueInfo]) -> Vec<&str> {
    values.iter().map(|value| value.name.as_str()).collect()
}

impl<'m> Context<'m> {
    /// Lowers as much of a graph as these of its tensors need, given its inputs.
    pub fn graph(&mut self, graph: &'m proto::Graph, inputs: &[(&'m str, Id)], outputs: &[&'m str]) -> Result<Vec<Id>> {
        let (nodes, read) = live(&graph.nodes, outputs);
        let mut values: FxHashMap<_, _> = inputs.iter().map(|&(name, value)| (name, Some(value))).collect();
        let dense = graph.initializers.iter().map(|tensor| (&tensor.name, Stored::dense(tensor)));
        let sparse = graph.sparse_initializers.iter().map(|tensor| (&tensor.values.name, Stored::sparse(tensor)));
        let source = self.builder.source.clone();
        for (name, stored) in dense.chain(sparse).filter(|(name, _)| read.contains(name.as_str())) {
            self.builder.source = Source::new(name);
            let value = stored.and_then(|stored| self.stored(name, stored, 1));
            let value = value.map_err(|error| error.note(format!("in the initializer `{name}`")))?;
            values.entry(name).or_insert(Some(value));
        }
        self.builder.source = source;
        let declared = graph.outputs.iter().chain(&graph.value_info).map(|info| (info.name.as_str(), info)).collect();
        self.body(Scope { values, declared, read }, &nodes, outputs)
    }

    /// Lowers a subgraph of the current node.
    pub fn inline(&mut self, graph: &'m proto::Graph, arguments: &[Id]) -> Result<Vec<Id>> {
        let (expected, given) = (graph.inputs.len(), arguments.len());
        ensure!(expected == given, "the number of inputs is {given}, but its subgraph takes {expected}");
        let inputs = names(&graph.inputs).into_iter().zip(arguments.iter().copied()).collect_vec();
        self.graph(graph, &inputs, &names(&graph.outputs))
    }

    /// A stored tensor: a constant if it is a few integers or at most `floats` floats, and else a weight.
    pub fn stored(&mut self, name: &str, stored: Stored, floats: usize) -> Result<Id> {
        let most = if stored.ty.dtype.is_float() { floats } else { SMALL };
        if let (Some(WeightData::Inline(data)), true) = (&stored.data, stored.ty.elements() <= most) {
            return self.literal(data.read()?);
        }
        let mut name = format!("{}{name}", self.walk.frame.path);
        while let uses @ 2.. = *self.walk.weight_names.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
            name = format!("{name}.{uses}");
        }
        self.known.weights.extend(stored.data.map(|data| (name.clone(), data)));
        Ok(self.builder.graph.parameter(&name, Role::Weight, stored.ty, Source::new(&name))?)
    }

    fn body(&mut self, scope: Scope<'m>, nodes: &[&'m proto::Node], outputs: &[&str]) -> Result<Vec<Id>> {
        self.walk.nesting += 1;
        ensure!(
            self.walk.nesting <= limits::NESTING,
            "functions and subgraphs nest deeper than the limit of {}",
            limits::NESTING
        );
        self.walk.frame.scopes.push(scope);
        let outer = (mem::take(&mut self.node), self.builder.source.clone());
        for node in nodes {
            self.lower(node).map_err(|error| placed(error, node))?;
        }
        (self.node, self.builder.source) = outer;
        let lacking = |name| Diagnostic::new(format!("the output `{name}` has no value"));
        let results = outputs.iter().map(|name| self.walk.lookup(name)?.ok_or_else(|| lacking(name))).collect();
        self.walk.frame.scopes.pop();
        self.walk.nesting -= 1;
        results
    }

    fn lower(&mut self, node: &'m proto::Node) -> Result<()> {
        self.walk.nodes += 1;
        limits::check_nodes(self.walk.nodes)?;
        self.builder.source = Source::new(&format!("{}{}", self.walk.frame.path, node.label()));
        self.node = self.resolve(node)?;
        let first = match self.walk.ops.find(node) {
            Some(Callee::Lowering(lowering)) => {
                let first = lowering(self)?;
                unread::refuse(&self.node, &node.op_type)?;
                first
            }
            Some(Callee::Library(op)) => library::lower(self, op)?,
            Some(Callee::Function(function)) => self.call_function(function)?,
            None => self.opaque(node)?,
        };
        let mut results: FxHashMap<_, _> = self.node.further.drain(..).collect();
        results.insert(0, first);
        for (position, name) in node.outputs.iter().enumerate() {
            if !self.walk.scope().read.contains(name.as_str()) {
                continue;
            }
            let Some(&value) = results.get(&position) else { bail!("output {position}, `{name}`, is not supported") };
            let value = self.folded(value)?;
            let earlier = self.walk.scope().values.insert(name, Some(value));
            ensure!(earlier.is_none(), "`{name}` is given a value twice");
        }
        Ok(())
    }

    fn resolve(&self, node: &'m proto::Node) -> Result<Node<'m>> {
        let frame = &self.walk.frame;
        let attribute = |own: &'m Attribute| match own.reference.as_str() {
            "" => Some((own.name.as_str(), own)),
            reference => frame.attributes.iter().find(|outer| outer.0 == reference).map(|outer| (&*own.name, outer.1)),
        };
        Ok(Node {
            opset: frame.opset,
            inputs: node.inputs.iter().map(|name| self.walk.lookup(name)).try_collect()?,
            outputs: &node.outputs,
            attributes: node.attributes.iter().filter_map(attribute).collect(),
            ..Node::default()
        })
    }

    fn folded(&mut self, value: Id) -> Result<Id> {
        if !self.known.is_foldable(&self.builder.graph, value) || self.dequantised.contains_key(&value) {
            return Ok(value);
        }
        let constant = self.known.value(&self.builder.graph, value)?;
        self.literal(constant)
    }

    fn call_function(&mut self, function: &'m Function) -> Result<Id> {
        let (most, given) = (function.inputs.len(), self.node.inputs.len());
        ensure!(given <= most, "the number of inputs is {given}, but the function takes at most {most}");
        let values = function.inputs.iter().enumerate().map(|(at, name)| (name.as_str(), self.optional(at))).collect();
        let declared = function.value_info.iter().map(|info| (info.name.as_str(), info)).collect();
        let defaults = function.defaults.iter().map(|default| (default.name.as_str(), default));
        let frame = Frame {
            opset: super::standard_opset(&function.opsets).unwrap_or(self.node.opset),
            path: format!("{}/", self.builder.source.as_str()),
            attributes: self.node.attributes.iter().copied().chain(defaults).collect(),
            scopes: Vec::new(),
        };
        let outputs = function.outputs.iter().take(self.node.outputs.len()).map(String::as_str).collect_vec();
        let caller = mem::replace(&mut self.walk.frame, frame);
        let (nodes, read) = live(&function.nodes, &outputs);
        let results = self.body(Scope { values, declared, read }, &nodes, &outputs)?;
        self.walk.frame = caller;
        self.set_outputs(results)
    }

    /// Stands in for an unknown op, with the result types that the file declares.
    fn opaque(&mut self, node: &'m proto::Node) -> Result<Id> {
        let named = node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()).collect_vec();
        let mut results = Vec::new();
        for (_, name) in &named {
            let Some(&info) = self.walk.scope().declared.get(name.as_str()) else {
                bail!(
                    "the file does not give the type of `{name}`, so its op cannot be costed as opaque";
                    help: "add it to the graph's `value_info`, or cut the graph short with `--outputs`"
                );
            };
            results.extend(self.walk.dims.types(&[info])?);
        }
        // A subgraph also reads names of its own, which mean nothing here.
        let read = node.reads().into_iter().unique().filter_map(|name| self.walk.lookup(name).ok()?).collect_vec();
        let op = Op::Opaque(Box::new(Opaque { name: node.op(), results }));
        let values = self.builder.graph.push_all(op, &read, self.builder.source.clone())?;
        self.node.further.extend(named.iter().map(|&(position, _)| position).zip(values.iter().copied()));
        Ok(values[0])
    }
}

/// Names the node at fault, and drops advice that is in terms of the language.
fn placed(mut error: Diagnostic, node: &proto::Node) -> Diagnostic {
    error.help.take_if(|help| help.contains("`as "));
    error.note(format!("in the {} node `{}`", node.op(), node.label()))
}
