//! Functions in the language that an importer brings with it. Programs cannot see them.

use super::eval;
use super::module::Module;
use super::value::Value;
use crate::build::Builder;
use crate::{Diagnostic, Result};

/// Like the prelude's, its nodes take the builder's source, and its errors have no place.
pub(crate) struct Library(Module);

impl Library {
    /// Parses text that is part of the compiler, so an error in it is a panic.
    pub fn new(name: &str, text: &str) -> Self {
        Self(Module::builtin(name, text))
    }

    /// The functions whose names do not start with `_`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.exports().map(|function| &*function.name.text)
    }

    /// The names of a function's parameters.
    pub fn parameters(&self, name: &str) -> Result<Vec<&str>> {
        Ok(self.0.function(name)?.1.parameters.iter().map(|parameter| &*parameter.name.text).collect())
    }

    /// An error keeps only its message, since the rest is advice in terms of the language.
    pub fn call(
        &self,
        builder: &mut Builder,
        name: &str,
        positional: &[Value],
        keywords: &[(&str, Value)],
    ) -> Result<Value> {
        eval::call_in(&self.0, builder, name, positional, keywords).map_err(|error| Diagnostic::new(error.message))
    }
}
