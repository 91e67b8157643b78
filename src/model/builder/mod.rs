//! Builds a model call by call, as a framework walks its own graph.

mod argument;

use std::sync::atomic::{AtomicU64, Ordering};

use fusewright_graph::{DType, Id, Op, Role, Source, Tensor, TensorType};
use fusewright_lang::dsl::{self, Tracer};
use indexmap::IndexMap;
use itertools::Itertools;

pub use self::argument::Argument;
use crate::{Diagnostic, Error, Model, Result};

/// Builds a [`Model`] from calls of the language's functions and operators.
///
/// ```
/// use fusewright::graph::{DType, Tensor, TensorType};
/// use fusewright::{Argument, Builder, Options, load_chip};
///
/// let mut builder = Builder::new("layer");
/// let x = builder.input("x", DType::F32, &[4, 8])?;
/// let w = builder.weight("w", DType::F32, &[8, 8])?;
/// let scores = builder.at("dense").call("@", [x, w])?;
/// let y = builder.at("softmax").call("softmax", [scores.into(), Argument::keyword("axis", -1)])?;
/// let compiled = builder.finish([y])?.compile(&load_chip("h100", &[])?, &Options::default())?;
/// assert_eq!(compiled.report().kernels[0].sources, ["dense", "softmax"]);
///
/// let ones = |rows| Tensor::from_f64(TensorType::new(DType::F32, &[rows, 8]), vec![1.0; rows * 8]);
/// assert_eq!(compiled.run(&[ones(4), ones(8)])?.0[0].to_f64(), [0.125; 32]);
/// # Ok::<(), fusewright::Error>(())
/// ```
///
/// A step that is refused gives an [`Error::Build`] and changes nothing, so the caller can try another.
pub struct Builder {
    name: String,
    identity: Identity,
    tracer: Tracer,
    /// Each parameter by its name, with its next value if it is state that has one.
    parameters: IndexMap<String, Option<Id>>,
}

/// A tensor of the model that one [`Builder`] builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    builder: Identity,
    id: Id,
}

/// Tells builders apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Identity(u64);

impl Builder {
    /// An empty model, which reports and errors will know by this name.
    pub fn new(name: &str) -> Self {
        static BUILDERS: AtomicU64 = AtomicU64::new(0);
        let identity = Identity(BUILDERS.fetch_add(1, Ordering::Relaxed));
        Self { name: name.to_owned(), identity, tracer: Tracer::default(), parameters: IndexMap::new() }
    }

    /// Names the caller's own node that the next steps belong to. Kernels list it in their `sources`, and errors hold it.
    pub fn at(&mut self, node: impl ToString) -> &mut Self {
        self.tracer.set_source(Source::new(&node.to_string()));
        self
    }

    /// Declares a tensor that is given for each run.
    pub fn input(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<Value> {
        self.parameter(name, Role::Input, TensorType::new(dtype, shape))
    }

    /// Declares a tensor that is given once. Work on weights alone is done at load.
    pub fn weight(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<Value> {
        self.parameter(name, Role::Weight, TensorType::new(dtype, shape))
    }

    /// Declares an input that a run may [overwrite](Self::assign), such as a cache.
    pub fn state(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<Value> {
        self.parameter(name, Role::State, TensorType::new(dtype, shape))
    }

    /// Adds a tensor whose elements are part of the model. A number needs none: it is an [`Argument`] as it is.
    pub fn constant(&mut self, tensor: Tensor) -> Result<Value> {
        let source = self.tracer.source().clone();
        let id = self.tracer.graph_mut().push(Op::Constant(tensor), &[], source);
        id.map(|id| self.value(id)).map_err(|cause| self.error(cause))
    }

    /// Adds functions that are written in the language, from a text that holds nothing else.
    ///
    /// They can call the built-ins and the functions defined before, and hide any of the same name. Their work and their
    /// errors belong to the [node](Self::at) that calls them.
    pub fn define(&mut self, file_name: &str, text: &str) -> Result<()> {
        Ok(self.tracer.define(file_name, text)?)
    }

    /// Calls a function by its name, such as `conv2d`, or an operator by its symbol, such as `@` or `as`.
    pub fn call(&mut self, name: &str, arguments: impl IntoIterator<Item = impl Into<Argument>>) -> Result<Value> {
        match self.call_all(name, arguments)?[..] {
            [only] => Ok(only),
            ref all => {
                Err(self.error(Diagnostic::new(format!("`{name}` gives {} tensors", all.len())).help("use `call_all`")))
            }
        }
    }

    /// As [`Builder::call`], for a function that may give several tensors, such as `split`.
    pub fn call_all(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<Argument>>,
    ) -> Result<Vec<Value>> {
        self.trace(name, arguments.into_iter().map_into().collect()).map_err(|cause| self.error(cause))
    }

    /// The element type and shape of a value.
    pub fn type_of(&self, value: Value) -> Result<&TensorType> {
        Ok(&self.tracer.graph()[self.id(value)?].ty)
    }

    /// Says what a [state](Self::state) holds after a run.
    pub fn assign(&mut self, state: Value, next: Value) -> Result<()> {
        let (graph, state, next) = (self.tracer.graph(), self.id(state)?, self.id(next)?);
        let (Op::Parameter(position), Some(Role::State)) = (&graph[state].op, graph.role(state)) else {
            return Err(self.error(Diagnostic::new("only state can be assigned").help("declare it with `state`")));
        };
        let (name, old, new) = (&graph.parameters()[*position].name, &graph[state].ty, &graph[next].ty);
        if old != new {
            return Err(self.error(Diagnostic::new(format!("the state `{name}` is {old}, so it cannot become {new}"))));
        }
        self.parameters[*position] = Some(next).filter(|&next| next != state);
        Ok(())
    }

    /// The model that returns these values, then the next value of each state that was assigned.
    ///
    /// It takes its parameters in the order of their declaration. Work that no result needs is left out.
    pub fn finish(mut self, outputs: impl IntoIterator<Item = Value>) -> Result<Model> {
        for output in outputs {
            let id = self.id(output)?;
            self.tracer.graph_mut().output(id);
        }
        for (position, &next) in self.parameters.values().enumerate() {
            let Some(next) = next else { continue };
            self.tracer.graph_mut().output_replacing(next, position).map_err(Diagnostic::from)?;
        }
        if self.tracer.graph().outputs().is_empty() {
            return Err(Diagnostic::new("the model returns nothing").in_file(&self.name).into());
        }
        Ok(Model::built(&self.name, self.tracer.finish()?))
    }

    fn parameter(&mut self, name: &str, role: Role, ty: TensorType) -> Result<Value> {
        if self.parameters.contains_key(name) {
            let error = Diagnostic::new(format!("`{name}` is declared twice"));
            return Err(self.error(error.help("use the first one's value again, or choose another name")));
        }
        let source = self.tracer.source().clone();
        let id = self.tracer.graph_mut().parameter(name, role, ty, source).map_err(|cause| self.error(cause))?;
        self.parameters.insert(name.to_owned(), None);
        Ok(self.value(id))
    }

    fn trace(&mut self, name: &str, arguments: Vec<Argument>) -> Result<Vec<Value>, Diagnostic> {
        let (mut positional, mut keywords) = (Vec::new(), Vec::new());
        for argument in &arguments {
            let value = argument.value_in(self.identity)?;
            match &argument.keyword {
                Some(keyword) => keywords.push((keyword.as_str(), value)),
                None => positional.push(value),
            }
        }
        let results = self.tracer.call(name, &positional, &keywords)?;
        let tensor = |result: &dsl::Value| {
            let other = || Diagnostic::new(format!("`{name}` gives a compile-time value here, not a tensor"));
            Ok(self.value(result.tensor().ok_or_else(other)?))
        };
        results.spread().iter().map(tensor).collect()
    }

    fn value(&self, id: Id) -> Value {
        Value { builder: self.identity, id }
    }

    fn id(&self, value: Value) -> Result<Id> {
        if value.builder == self.identity { Ok(value.id) } else { Err(self.error(argument::foreign())) }
    }

    fn error(&self, cause: impl Into<Diagnostic>) -> Error {
        let node = self.tracer.source().as_str();
        let place = if node.is_empty() { self.name.clone() } else { format!("{}, at {node}", self.name) };
        Error::Build { node: node.to_owned(), cause: Box::new(cause.into().in_file(&place)) }
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").field("name", &self.name).finish_non_exhaustive()
    }
}
