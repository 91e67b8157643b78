//! The kinds of chip, each with a model of its own.

use std::fmt;
use std::sync::Arc;

use fusewright_kernel::Target;

use crate::{BuiltinModel, Fields};

/// A name for a chip file's `family`, and the function that makes a model of the file's figures.
#[derive(Clone)]
pub struct Family {
    name: Arc<str>,
    read: Arc<Reader>,
}

type Reader = dyn Fn(&mut Fields) -> Arc<dyn Target> + Send + Sync;

impl Family {
    /// `read` asks for every field that the model takes. It runs again for each override and each step of a fit.
    pub fn new<T: Target + 'static>(name: &str, read: impl Fn(&mut Fields) -> T + Send + Sync + 'static) -> Self {
        Self { name: name.into(), read: Arc::new(move |fields| Arc::new(read(fields))) }
    }

    /// `gpu`, `systolic`, `dataflow` and `cpu`.
    #[doc(hidden)]
    pub fn builtin() -> [Self; 4] {
        [
            Self::new("gpu", BuiltinModel::gpu),
            Self::new("systolic", BuiltinModel::systolic),
            Self::new("dataflow", BuiltinModel::dataflow),
            Self::new("cpu", BuiltinModel::cpu),
        ]
    }

    /// As a chip file spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn read(&self, fields: &mut Fields) -> Arc<dyn Target> {
        (self.read)(fields)
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Family").field(&self.name).finish()
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
