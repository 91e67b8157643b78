//! What the caller chooses about how a file is read.

use indexmap::IndexMap;

/// The options of every front end. One that a format has no use for is for the caller to refuse.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Values for named dimensions. A name that the program lacks is an error.
    pub dims: IndexMap<String, i64>,
    /// For StableHLO, which does not mark weights: the positions of the arguments that are inputs.
    pub input_args: Option<Vec<usize>>,
    /// Whether an unknown op becomes an opaque one, costed by its bytes, instead of an error.
    pub opaque: bool,
    /// The values to return in place of the file's own results, by name. What they do not need is not read.
    pub outputs: Vec<String>,
    /// Whether the outputs become the sum of the first, and then its gradient for each floating-point parameter.
    /// No front end acts on this: whoever has read the program does.
    pub grad: bool,
}

impl Options {
    /// Binds one dimension.
    pub fn with_dim(mut self, name: &str, value: i64) -> Self {
        self.dims.insert(name.to_owned(), value);
        self
    }
}
