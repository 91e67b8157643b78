//! The variables of a call, and the path that names its weights.

use std::fmt::Write;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::Diagnostic;
use crate::dsl::module::Module;
use crate::dsl::syntax::ast::Function;
use crate::dsl::value::Value;

/// One call under way.
pub struct Frame<'p> {
    pub module: &'p Module,
    pub function: Option<&'p Function>,
    pub variables: FxHashMap<&'p str, Variable>,
    /// Each binding in order, with the variable that it hid.
    hidden: Vec<(&'p str, Option<Variable>)>,
}

pub struct Variable {
    pub value: Value,
    /// The position of the state parameter that assignments update.
    pub state: Option<usize>,
}

/// The loops and calls under way, as in `layer.3.attend.0.`.
#[derive(Default)]
pub struct Path<'p> {
    text: String,
    /// How often the innermost of them has called each function.
    calls: FxHashMap<&'p str, i64>,
}

/// What [`Path::leave`] restores.
pub struct Outer<'p>(usize, FxHashMap<&'p str, i64>);

/// The longest path worth showing. Deep recursion gives longer ones.
const READABLE_BYTES: usize = 100;

impl<'p> Frame<'p> {
    pub fn new(module: &'p Module, function: Option<&'p Function>) -> Self {
        Self { module, function, variables: FxHashMap::default(), hidden: Vec::new() }
    }

    pub fn bind(&mut self, name: &'p str, value: Value, state: Option<usize>) {
        self.hidden.push((name, self.variables.insert(name, Variable { value, state })));
    }

    pub fn sorted_names(&self) -> impl Iterator<Item = &'p str> {
        self.variables.keys().copied().sorted()
    }

    /// Starts a block, and returns what [`Self::close`] needs.
    pub fn open(&self) -> usize {
        self.hidden.len()
    }

    /// Undoes a block's bindings.
    pub fn close(&mut self, start: usize) {
        for (name, hidden) in self.hidden.drain(start..).rev() {
            match hidden {
                Some(variable) => self.variables.insert(name, variable),
                None => self.variables.remove(name),
            };
        }
    }
}

impl<'p> Path<'p> {
    pub fn enter_iteration(&mut self, variable: &str, index: i64) -> Outer<'p> {
        let outer = Outer(self.text.len(), std::mem::take(&mut self.calls));
        write!(self.text, "{variable}.{index}.").expect("a string grows");
        outer
    }

    pub fn enter_call(&mut self, function: &'p str) -> Outer<'p> {
        let count = self.calls.entry(function).or_default();
        *count += 1;
        let ordinal = *count - 1;
        self.enter_iteration(function, ordinal)
    }

    pub fn leave(&mut self, Outer(length, calls): Outer<'p>) {
        self.text.truncate(length);
        self.calls = calls;
    }

    /// The full name of something declared here.
    pub fn of(&self, name: &str) -> String {
        [&self.text, name].concat()
    }

    /// Says which iteration and call an error arose in.
    pub fn explain(&self, error: Diagnostic) -> Diagnostic {
        match self.text.strip_suffix('.').filter(|path| path.len() <= READABLE_BYTES) {
            Some(path) => error.note(format!("in {path}")),
            None => error,
        }
    }
}
