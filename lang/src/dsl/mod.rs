//! The `.fw` language, which `docs/language.md` describes.
//!
//! A program is run, not translated: numbers, lists, loops and calls are evaluated here, and each operation on
//! tensors adds nodes to a graph. Built-ins are declared in `prelude.fw`, and all but the primitives are written
//! there. Whatever the input, lowering ends soon and in little stack: see [`limits`].
//!
//! ```
//! use fusewright_lang::Options;
//! use fusewright_lang::dsl::{NoImports, lower};
//!
//! let text = "dim n = 8; fn main(a: f16[n, n]) { return relu(a @ a); }";
//! let program = lower("square.fw", text, &Options::default().with_dim("n", 4), &mut NoImports)?;
//! assert_eq!(program.graph.macs(1), 64);
//! # Ok::<(), fusewright_lang::Diagnostic>(())
//! ```

mod eval;
mod index;
mod library;
pub mod limits;
mod module;
mod operator;
mod primitive;
pub mod rules;
mod signature;
mod syntax;
mod tracer;
mod value;

pub use rules::{Rule, parse_rules};
pub(crate) use {eval::call_builtin, library::Library};
pub use {tracer::Tracer, value::Value};

use crate::{Diagnostic, Options, Program};

/// Lowers the program whose `main` is in `text`. Nodes name their source by the last part of `file_name`.
pub fn lower(file_name: &str, text: &str, options: &Options, imports: &mut dyn Imports) -> Result<Program, Diagnostic> {
    eval::lower(&module::load(file_name, text, syntax::Kind::Program, imports)?, options)
}

/// The signature of each built-in function, such as `softmax(x, axis=-1)`.
pub fn builtins() -> impl Iterator<Item = &'static str> {
    module::prelude().exports().map(|function| module::prelude().signature(function))
}

/// Finds the files that a program imports.
pub trait Imports {
    /// Reads what `import "path";` means in the file named `importer`, or says why it cannot.
    fn resolve(&mut self, importer: &str, path: &str) -> Result<Imported, String>;
}

/// A file that [`Imports`] found.
#[derive(Clone, Debug)]
pub struct Imported {
    /// The one name of this file, by whichever path it was reached.
    pub name: String,
    /// Its content.
    pub text: String,
}

/// Refuses every import.
#[derive(Clone, Copy, Debug)]
pub struct NoImports;

impl<F: FnMut(&str, &str) -> Result<Imported, String>> Imports for F {
    fn resolve(&mut self, importer: &str, path: &str) -> Result<Imported, String> {
        self(importer, path)
    }
}

impl Imports for NoImports {
    fn resolve(&mut self, _: &str, _: &str) -> Result<Imported, String> {
        Err("this program has no other files".to_owned())
    }
}
