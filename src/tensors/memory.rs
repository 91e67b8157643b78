//! Arrays that a caller holds, and that no file does.

use std::io;

use fusewright_graph::Tensor;
use indexmap::IndexMap;

use super::{Archive, Array, damaged};
use crate::Fault;

pub struct Memory(pub IndexMap<String, Tensor>);

impl Archive for Memory {
    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn array(&mut self, name: &str) -> Result<Array<'_>, Fault> {
        let tensor = self.0.get(name).ok_or_else(|| damaged(name, io::ErrorKind::NotFound))?;
        Ok(Array::Held(tensor.clone()))
    }
}
