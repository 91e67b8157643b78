//! The results of the later passes, as text.

use fusewright_passes::{Annotated, CompileError, TooLarge};

use crate::{Compiled, Model, Result};

impl Model {
    /// The IR of a canonical model, with the work on weights alone at its front.
    #[cfg(feature = "cli")]
    pub(crate) fn to_hoisted_ir(&self) -> Result<String> {
        self.print(Annotated::hoisted(self.graph()))
    }

    fn print(&self, annotated: Result<Annotated, TooLarge>) -> Result<String> {
        let annotated = annotated.map_err(|cause| self.error(CompileError::from(cause)))?;
        Ok(fusewright_lang::ir::print_with_comments(&annotated.graph, &annotated.remarks))
    }
}

impl Compiled {
    /// Each kernel with its ops, buffers, layouts and tiles, for a snapshot test or a diff.
    ///
    /// It holds no cost, no float and no source line, so it changes only when a choice does.
    ///
    /// ```
    /// use fusewright::{LoadOptions, Model, Options, load_chip};
    ///
    /// let model = Model::parse("f.fw", "fn main(x: f32[64]) { return exp(x) * x; }", &LoadOptions::default())?;
    /// let text = model.compile(&load_chip("h100", &[])?, &Options::default())?.to_text();
    /// assert!(text.starts_with("mul_0: exp+mul\n  read x: f32[64]\n  write t0: f32[64]"), "{text}");
    /// # Ok::<(), fusewright::Error>(())
    /// ```
    pub fn to_text(&self) -> String {
        self.module().to_string()
    }

    /// The optimised program as IR that parses back, with each kernel's ops under a comment like [`Self::to_text`].
    pub fn to_ir(&self) -> Result<String> {
        self.to_ir_showing(true)
    }

    pub(crate) fn to_ir_showing(&self, memory: bool) -> Result<String> {
        self.model.print(Annotated::scheduled(&self.compilation, memory))
    }
}
